"""The library's pipelines and jobs as Python objects, and their results as arrays."""

import ctypes
import functools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from . import _cuda, _dlpack
from ._arrays import Library
from ._definition import Definition
from ._input import Input
from ._library import CUDA, DTYPES, FRAME, LAYOUT, in_thread, load, take_error
from ._masks import mask_nodata
from ._message import Error, Layout

T = TypeVar("T")

# A smaller result on the host is copied, so that keeping many keeps no pinned page for each.
_SMALL_BYTES = 1 << 16
_Frame = ctypes.c_char * FRAME.size
_QUICK_S = 0.05
_MOST_QUICK_CALLS = 16

_process = os.getpid()


def _note_fork() -> None:
    global _process
    _process = os.getpid()


os.register_at_fork(after_in_child=_note_fork)


@dataclass(frozen=True, eq=False)
class Result:
    """A result with what describes it."""

    array: Any
    """Of the input's kind, and on its device."""
    dtype: str
    """gpipe's name for the type. The array of cint8 or cint16 has I and Q along an extra axis."""
    axes: str
    seq: int
    meta: dict[str, Any]

    @property
    def columns(self) -> list[str] | None:
        """The names of a table's columns."""
        names: list[str] | None = self.meta.get("gpipe", {}).get("columns")
        return names


@functools.lru_cache(256)
def _unpack_layout(packed: bytes) -> tuple[tuple[int, ...], np.dtype[Any], str, str]:
    """The shape and type of the array, and gpipe's names for the type and the axes."""
    dtype, rank, *shape, axes = LAYOUT.unpack(packed)
    layout = Layout(DTYPES[dtype], tuple(shape[:rank]))
    return layout.stored_shape, layout.stored_dtype, layout.dtype, axes.rstrip(b"\0").decode()


class _Results:
    """Owns a job, and so its results' memory."""

    __slots__ = "_free", "_process", "pointer"

    def __init__(self, pointer: int) -> None:
        self.pointer, self._free, self._process = pointer, load().gpipe_job_free, _process

    def __del__(self) -> None:
        if self._process == _process:
            self._free(self.pointer)


class Job:
    """A frame in flight. It keeps the input until the library has finished with it."""

    __slots__ = "_given", "_handle", "_is_masked", "_library", "_results"

    def __init__(self, handle: "Handle", pointer: int, given: Input | None) -> None:
        self._handle, self._results, self._given = handle, _Results(pointer), given
        self._library, self._is_masked = handle.library, handle.is_masked

    def __del__(self) -> None:
        del self._results  # before the input, since freeing the job waits for it

    def wait(self) -> "Job":
        error, handle = c_void_p(), self._handle
        if not handle.calls.gpipe_job_wait(self._results.pointer, error):
            raise take_error(error, handle.definition.folder)
        if handle.gpu is not None and handle.had_gpu_array and not self._library.shares_stream:
            _cuda.synchronize(handle.gpu)
        return self

    def result(self, output: int, with_details: bool) -> Any:
        """The array, a Result, or None if there is none."""
        handle = self._handle
        frame = handle.calls.gpipe_job_result(self._results.pointer, output)
        if not frame:
            return None
        _, layout, data, _, memory, _, seq, text = FRAME.unpack_from(_Frame.from_address(frame))
        shape, stored, dtype, axes = _unpack_layout(layout)
        needs_meta = text and (with_details or self._is_masked)
        meta = json.loads(ctypes.string_at(text)) if needs_meta else {}
        if memory == CUDA and handle.gpu is not None:
            array = self._library.from_gpu((data, shape, stored, self._results), handle.gpu)
        else:
            array = _dlpack.view(data, shape, stored, self._results)
            array = array.copy() if array.nbytes < _SMALL_BYTES else array
            array = self._library.from_numpy(array)
        if self._is_masked:
            array = mask_nodata(array, meta, dtype.startswith("cint"))
        return Result(array, dtype, axes, seq, meta) if with_details else array


class Handle:
    """A gpipe_pipeline: the stages on one device, with one choice of outputs."""

    def __init__(
        self, definition: Definition, device: str, outputs: Sequence[str] | None, notes: list[str]
    ) -> None:
        self._pointer, self._process, error = None, _process, c_void_p()
        self.calls, self.definition = load(), definition
        self._options = definition.options(device, outputs, notes)
        self._pointer = self.calls.gpipe_pipeline_new(self._options, error)
        if not self._pointer:
            raise take_error(error, definition.folder)
        self.description = json.loads(self.calls.gpipe_pipeline_describe(self._pointer))
        self.device: str = self.description["device"]
        self.gpu = int(self.device[5:]) if self.device.startswith("cuda:") else None
        self.library, self.is_masked = Library(), False  # of the latest frame
        self.had_gpu_array = self._has_unknown_stream = False
        self._quick_calls: set[object] = set()

    def __del__(self) -> None:
        if self._pointer and self._process == _process:
            self.calls.gpipe_pipeline_free(self._pointer)

    def is_inherited(self) -> bool:
        """Whether it is from before a fork, which has left its threads behind."""
        return self._process != _process

    def submit(self, given: Input) -> Job:
        self.library, self.is_masked = given.library, given.is_masked
        if given.gpu is not None:
            if given.gpu != self.gpu:
                raise Error(f"the array is on cuda:{given.gpu}, and the pipeline on {self.device}")
            self.had_gpu_array = True
            self._has_unknown_stream |= not given.library.shares_stream
        if self._has_unknown_stream and self.gpu is not None:  # it may be reading freed results
            _cuda.synchronize(self.gpu)
        error = c_void_p()
        if not (pointer := self.calls.gpipe_submit(self._pointer, given.frame, error)):
            raise take_error(error, self.definition.folder)
        return Job(self, pointer, given)

    def flush(self) -> Iterator[Job]:
        while True:
            job, error = c_void_p(), c_void_p()
            has_stream = self.gpu is not None and self.had_gpu_array
            stream = self.library.stream(self.gpu or 0) if has_stream else 0
            if not self.calls.gpipe_flush(self._pointer, stream, job, error):
                raise take_error(error, self.definition.folder)
            if not job.value:
                return
            yield Job(self, job.value, None).wait()

    def interruptibly(self, kind: object, function: Callable[[], T]) -> T:
        """Calls it on another thread, unless the last call of that kind was quick."""
        start, quick = time.perf_counter(), self._quick_calls
        try:
            result = function() if kind in quick else in_thread(function).result()
        except KeyboardInterrupt:
            quick.clear()  # the next call has to wait for this one
            raise
        if time.perf_counter() - start > _QUICK_S or len(quick) > _MOST_QUICK_CALLS:
            quick.clear()
        else:
            quick.add(kind)
        return result
