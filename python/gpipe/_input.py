"""Describes a caller's array as the library's gpipe_frame."""

import ctypes
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _dlpack
from ._arrays import library_of
from ._library import CUDA, DTYPES, FRAME, HOST, LAYOUT
from ._masks import MaskFiller, is_masked
from ._message import Layout, plain


class Shape:
    """A frame's type, shape, axes and strides, packed. Frames that are alike share one."""

    def __init__(
        self, dtype: str, shape: Sequence[int], strides: Sequence[int], axes: str, iq: bool
    ) -> None:
        if dtype not in (*DTYPES, "bool"):
            raise TypeError(f"gpipe has no type {dtype}; use one of {', '.join(DTYPES[1:])}")
        layout = Layout.of_iq(dtype, shape) if iq else Layout.of(dtype, shape)
        self.has_parted_pairs = iq and bool(strides) and strides[-1] != np.dtype(dtype).itemsize
        sizes = [*layout.shape, *[0] * (8 - len(layout.shape))]
        self.layout = LAYOUT.pack(
            DTYPES.index(layout.dtype), len(layout.shape), *sizes, axes.encode()
        )
        self._strides = (ctypes.c_int64 * len(strides))(*strides)
        self.strides = ctypes.addressof(self._strides) if strides else 0


@functools.lru_cache(256)
def _shape_on_host(
    dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...], axes: str, iq: bool
) -> Shape:
    return Shape(dtype.name if dtype.kind in "biufc" else str(dtype), shape, strides, axes, iq)


@functools.lru_cache(256)
def _shape_on_gpu(dtype: bytes, shape: bytes, strides: bytes, axes: str, iq: bool) -> Shape:
    return Shape(*_dlpack.unpack(dtype, shape, strides), axes, iq)


class Input:
    """`frame` is the struct. It points to what this keeps alive."""

    __slots__ = "_data", "_meta", "frame", "gpu", "is_masked", "library", "shape"

    def __init__(
        self,
        array: Any,
        axes: str | None,
        meta: Mapping[str, Any] | None,
        seq: int,
        iq: bool,
        masks: MaskFiller,
        copies: bool = False,
    ) -> None:
        """With `copies`, the caller may change a host array while it is in flight."""
        self.library = library = library_of(array)
        self.gpu: int | None = None
        self.is_masked = False
        if library.is_on_gpu(array):
            self._data: Any = library.capsule(library.contiguous(array) if iq else array)
            address, self.gpu, *described = _dlpack.read(self._data)
            self.shape = _shape_on_gpu(*described, axes or "", iq)
            memory, stream = CUDA, library.stream(self.gpu)
            if self.shape.has_parted_pairs:
                raise ValueError("iq needs I and Q side by side; copy the array first")
        else:
            if is_masked(array):
                self.is_masked, copies = True, False
                array, meta = masks.fill(array, meta, iq)
            values = library.to_numpy(array)
            if copies or not values.dtype.isnative or (iq and not values.flags.c_contiguous):
                values = values.astype(values.dtype.newbyteorder("="), "C")
            self.shape = _shape_on_host(values.dtype, values.shape, values.strides, axes or "", iq)
            self._data, address, memory, stream = values, values.ctypes.data, HOST, 0
        text = 0
        if meta:
            self._meta = ctypes.create_string_buffer(json.dumps(plain(meta)).encode())
            text = ctypes.addressof(self._meta)
        layout, strides = self.shape.layout, self.shape.strides
        self.frame = FRAME.pack(FRAME.size, layout, address, strides, memory, stream, seq, text)
