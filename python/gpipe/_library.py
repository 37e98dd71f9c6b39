"""libgpipe through ctypes, which releases the GIL for each call."""

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeVar

from ._message import Error

T = TypeVar("T")

HOST, CUDA = 0, 1
DTYPES = (
    *("", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64", "cint8", "cint16", "complex64", "complex128"),
)

# gpipe_layout and gpipe_frame. Packing bytes takes a tenth of the time of filling a Structure.
LAYOUT = struct.Struct("ii8q16s")
FRAME = struct.Struct(f"N{LAYOUT.size}sPPiPQP")

Warn = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
ShouldStop = ctypes.CFUNCTYPE(c_bool, c_void_p)


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("yaml", c_char_p),
        ("device", c_char_p),
        ("set", POINTER(c_char_p)),
        ("outputs", POINTER(c_char_p)),
        ("warn", Warn),
        ("should_stop", ShouldStop),
        ("user_data", c_void_p),
    )


_OUT = POINTER(c_void_p)
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "error_code": (c_int, c_void_p),
    "error_message": (c_char_p, c_void_p),
    "error_free": (None, c_void_p),
    "pipeline_new": (c_void_p, POINTER(Options), _OUT),
    "pipeline_describe": (c_char_p, c_void_p),
    "pipeline_free": (None, c_void_p),
    "submit": (c_void_p, c_void_p, c_char_p, _OUT),
    "flush": (c_bool, c_void_p, c_void_p, _OUT, _OUT),
    "job_wait": (c_bool, c_void_p, _OUT),
    "job_result": (c_void_p, c_void_p, c_size_t),
    "job_free": (None, c_void_p),
    "run": (c_bool, POINTER(Options), _OUT, _OUT),
}


@functools.cache
def load() -> ctypes.CDLL:
    """$GPIPE_LIBRARY, the package's own library, or else the system's."""
    folder = Path(__file__).parent / "_native"
    own, reason = folder / "libgpipe.so.1", folder / "missing.txt"
    try:
        library = ctypes.CDLL(
            os.environ.get("GPIPE_LIBRARY") or (str(own) if own.exists() else own.name)
        )
    except OSError as error:
        why = f" It was not built with the package: {reason.read_text()}" if reason.exists() else ""
        raise Error(
            f"running a pipeline needs libgpipe, which does not load ({error}).{why} Install "
            "gpipe's wheel or its Debian package, or name the library in GPIPE_LIBRARY."
        ) from None
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, f"gpipe_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def take_error(error: c_void_p, folder: str) -> Error:
    """Frees the error. Paths in `folder` are shortened again to what the user gave."""
    library = load()
    message = library.gpipe_error_message(error).decode(errors="replace")
    library.gpipe_error_free(error)
    return Error(message.replace(folder, "") if folder else message)


def text_list(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))


def in_thread(function: Callable[[], T]) -> "Future[T]":
    """Python answers Ctrl-C while it waits for a thread, but not while it is in a C call."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name="gpipe", daemon=True).start()
    return future
