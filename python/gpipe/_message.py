"""Frames, and their headers and payloads."""

import functools
import json
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._masks import MaskedArray, mask_nodata

Array = NDArray[Any]

_PAIRS = {"cint8": "int8", "cint16": "int16"}
_NAMES = {
    *(f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128", *_PAIRS),
}
_MOST_AXES = 8
_MOST_HEADER_BYTES = 1 << 20


class Error(Exception):
    """gpipe refused something, or a message makes no sense."""

    report: dict[str, Any] | None = None
    """From `run`, if the run had started."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A result. Its array is read-only, and stays as it is for as long as it is kept."""

    array: Array
    """From a sink with `memory: device`, it is a DeviceArray."""
    dtype: str
    """gpipe's name for the type. The array of cint8 or cint16 has I and Q along an extra axis."""
    axes: str
    seq: int
    time_ns: int
    meta: dict[str, Any]
    topic: str
    missed: int
    """How many of this topic's messages were lost just before this one."""
    skipped: int
    """How many values of `seq` are absent just before this one, whatever the cause."""
    row: int | None
    """The number of its first row, if it is part of a strip."""

    def masked(self) -> MaskedArray:
        """The array with its missing pixels masked: NaN, and those equal to meta.gpipe.nodata."""
        return mask_nodata(np.asarray(self.array), self.meta, self.dtype in _PAIRS)


@dataclass(frozen=True)
class End:
    """The end of a topic's series."""

    topic: str
    frames: int | None
    """How many were sent in the series, if the sender says."""
    missed: int
    """How many were lost after the last that arrived."""


@functools.cache
def _stored_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(_PAIRS.get(name, name)).newbyteorder("<")


@dataclass(frozen=True)
class Layout:
    """A frame's type and shape, as a header states them."""

    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, dtype: DTypeLike, shape: Sequence[int]) -> "Layout":
        name = dtype if isinstance(dtype, str) and dtype in _NAMES else np.dtype(dtype).name
        name = "uint8" if name == "bool" else name
        sizes = tuple(map(operator.index, shape))
        if name not in _NAMES:
            raise TypeError(f"gpipe has no type {name}; use one of {', '.join(sorted(_NAMES))}")
        if not 1 <= len(sizes) <= _MOST_AXES or min(sizes) < 0:
            raise ValueError(f"a frame cannot have the shape {sizes}; give 1 to 8 sizes")
        return cls(name, sizes)

    @classmethod
    def of_iq(cls, dtype: str, shape: Sequence[int]) -> "Layout":
        """For an array whose last axis holds I and Q."""
        if dtype not in _PAIRS.values() or tuple(shape[-1:]) != (2,):
            raise ValueError("iq needs int8 or int16 values, with a last axis of 2")
        return cls.of(f"c{dtype}", shape[:-1])

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return _stored_dtype(self.dtype)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (*self.shape, 2) if self.dtype in _PAIRS else self.shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.stored_shape) * self.stored_dtype.itemsize

    def view(self, data: NDArray[np.uint8]) -> Array:
        return data.view(self.stored_dtype).reshape(self.stored_shape)


def describe(values: ArrayLike, iq: bool) -> tuple[Array, Layout]:
    array = np.asarray(values)
    if not iq:
        return array, Layout.of(array.dtype, array.shape)
    return array, Layout.of_iq(array.dtype.name, array.shape)


def plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so gpipe spells them as text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError(f"{value} does not fit in 64 bits; send it as text")
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def encode_header(layout: Layout, **keys: Any) -> bytes:
    given = {key: value for key, value in keys.items() if value is not None}
    header = {"gpipe": 1, "dtype": layout.dtype, "shape": layout.shape, **given}
    text = json.dumps(plain(header), ensure_ascii=False).encode()
    if len(text) > _MOST_HEADER_BYTES:
        raise ValueError(f"the header would have {len(text)} bytes; keep meta within 1 MiB")
    return text
