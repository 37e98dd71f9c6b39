"""What differs between the libraries whose arrays gpipe takes. None of them is imported here."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack


class Library:
    """NumPy, and anything that it can make an array of."""

    shares_stream = False
    """Whether gpipe knows the stream that the library works on. If not, it waits for the GPU."""

    def is_on_gpu(self, array: Any) -> bool:
        return False

    def to_numpy(self, array: Any) -> NDArray[Any]:
        values: NDArray[Any] = np.asanyarray(array)
        return values

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return array

    def capsule(self, array: Any) -> object:
        return array.__dlpack__()

    def contiguous(self, array: Any) -> Any:
        return array

    def stream(self, gpu: int) -> int:
        return 0

    def from_gpu(self, memory: _dlpack.Memory, gpu: int) -> Any:
        return _dlpack.DeviceArray(_dlpack.view(*memory), gpu)


class _Other(Library):
    """Any other maker of DLPack's capsules, such as JAX."""

    def __init__(self, namespace: Any) -> None:
        self._namespace = namespace

    def is_on_gpu(self, array: Any) -> bool:
        return array.__dlpack_device__()[0] in (_dlpack.CUDA, _dlpack.CUDA_MANAGED)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return self._namespace.from_dlpack(array) if self._namespace else array

    def from_gpu(self, memory: _dlpack.Memory, gpu: int) -> Any:
        array = super().from_gpu(memory, gpu)
        return self._namespace.from_dlpack(array) if self._namespace else array


class _CuPy(Library):
    shares_stream = True

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def is_on_gpu(self, array: Any) -> bool:
        return True

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.get())

    def capsule(self, array: Any) -> object:
        return array.__dlpack__(stream=-1)

    def contiguous(self, array: Any) -> Any:
        return self._cupy.ascontiguousarray(array)

    def stream(self, gpu: int) -> int:
        return int(self._cupy.cuda.get_current_stream(gpu).ptr)

    def from_gpu(self, memory: _dlpack.Memory, gpu: int) -> Any:
        """Its `from_dlpack` takes longer than a small job, so this does what that would."""
        address, shape, dtype, owner = memory
        cuda = self._cupy.cuda
        unowned = cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, owner, gpu)
        return self._cupy.ndarray(shape, dtype, cuda.MemoryPointer(unowned, 0))


class _PyTorch(Library):
    """Its methods for streams and DLPack take tens of microseconds, so this uses what they call."""

    shares_stream = True

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    def is_on_gpu(self, array: Any) -> bool:
        return bool(array.is_cuda)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.numpy(force=True))

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return self._torch.from_numpy(array)

    def capsule(self, array: Any) -> object:
        if array.is_conj() or array.is_neg():
            array = array.resolve_conj().resolve_neg()
        return self._torch.to_dlpack(array)

    def contiguous(self, array: Any) -> Any:
        return array.contiguous()

    def stream(self, gpu: int) -> int:
        return int(self._torch._C._cuda_getCurrentRawStream(gpu))

    def from_gpu(self, memory: _dlpack.Memory, gpu: int) -> Any:
        return self._torch.from_dlpack(_dlpack.capsule_on(gpu, _dlpack.view(*memory)))


_known: dict[type, Library] = {}


def library_of(array: Any) -> Library:
    return _known.get(type(array)) or _known.setdefault(type(array), _find_library(array))


def _find_library(array: Any) -> Library:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return Library()
    packages = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
    if "cupy" in packages:
        return _CuPy()
    if "torch" in packages:
        return _PyTorch()
    return _Other(array.__array_namespace__() if hasattr(array, "__array_namespace__") else None)


def to_numpy(array: Any) -> NDArray[Any]:
    return library_of(array).to_numpy(array)
