"""Reads DLPack's capsules, and makes them for memory that gpipe owns."""

import ctypes
import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _cuda

CPU, CUDA, CUDA_MANAGED = 1, 2, 13

# DLTensor: data, device type and number, rank, type (code, bits, lanes), shape, strides, offset
TENSOR = struct.Struct("Piii4sPPQ")
_DEVICE_OFFSET = 8
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6

_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Device, _Tensor = ctypes.c_int64, ctypes.c_char * TENSOR.size
_Sizes = ctypes.c_char * 1024


def read(capsule: object) -> tuple[int, int, bytes, bytes, bytes]:
    """The address, the GPU, and the packed type, shape and strides. Keep the capsule meanwhile."""
    tensor = _Tensor.from_address(_pointer_of(capsule, b"dltensor"))
    data, _, gpu, rank, dtype, shape, strides, offset = TENSOR.unpack_from(tensor)
    sizes: Any = _Sizes.from_address(shape)[: 8 * rank] if rank else b""
    steps: Any = _Sizes.from_address(strides)[: 8 * rank] if strides else b""
    return data + offset, gpu, dtype, sizes, steps


def unpack(dtype: bytes, shape: bytes, strides: bytes) -> tuple[str, list[int], list[int]]:
    """The type's name, the shape, and the strides in bytes, which are absent for C order."""
    code, bits, lanes = struct.unpack("BBH", dtype)
    name = "uint8" if code == _BOOL else f"{_KINDS.get(code, f'code {code} of ')}{bits}"
    steps = [stride * bits // 8 for stride in memoryview(strides).cast("q")]
    return name if lanes == 1 else f"{name} x {lanes}", list(memoryview(shape).cast("q")), steps


Memory = tuple[int, tuple[int, ...], np.dtype[Any], object]
"""An array in C order: its address, its shape, its type, and what keeps it alive."""


class _Interface:
    __slots__ = "__array_interface__", "owner"
    __array_interface__: dict[str, Any]
    owner: object


def view(address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: object) -> NDArray[Any]:
    """An array that keeps `owner` alive. On a GPU it only describes the memory."""
    memory = _Interface()
    memory.owner = owner
    memory.__array_interface__ = {
        "data": (address, False),
        "shape": shape,
        "typestr": dtype.str,
        "version": 3,
    }
    return np.asarray(memory)


def capsule_on(gpu: int, described: NDArray[Any]) -> Any:
    """NumPy makes the capsule, since its deleter is safe on any thread and at exit."""
    capsule = described.__dlpack__()
    _Device.from_address(_pointer_of(capsule, b"dltensor") + _DEVICE_OFFSET).value = (
        gpu << 32 | CUDA
    )
    return capsule


class DeviceArray:
    """An array in device memory, for `from_dlpack` in CuPy, PyTorch or JAX.

    Its values are ready for any stream. The memory stays until this and the arrays that were made
    from it have gone. With gpipe on the CPU, it is the host's memory.
    """

    __slots__ = "_described", "_gpu"

    def __init__(self, described: NDArray[Any], gpu: int | None) -> None:
        self._described, self._gpu = described, gpu

    @property
    def shape(self) -> tuple[int, ...]:
        return self._described.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._described.dtype

    def __repr__(self) -> str:
        where = "cpu" if self._gpu is None else f"cuda:{self._gpu}"
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={where})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._gpu is None else (CUDA, self._gpu)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if self._gpu is None:
            return self._described.__dlpack__(**options)
        if options.get("copy") or options.get("dl_device") not in (None, (CUDA, self._gpu)):
            raise BufferError("a DeviceArray is only shared where it is; copy it afterwards")
        return capsule_on(self._gpu, self._described)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy on the host."""
        if copy is False:
            raise ValueError("an array in device memory must be copied to the host")
        values = np.empty(self.shape, self.dtype)
        if self._gpu is None:
            values[...] = self._described
        else:
            _cuda.copy(self._gpu, values.ctypes.data, self._described.ctypes.data, values.nbytes)
        return np.asarray(values, dtype)
