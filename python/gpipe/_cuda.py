"""The calls of NVIDIA's driver that map, copy and wait for device memory."""

import ctypes
import functools
import weakref
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p

from ._message import Error

_POSIX_FILE_DESCRIPTOR = _ON_DEVICE = 1
_READ, _READ_AND_WRITE = 1, 3


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Error(f"device memory needs NVIDIA's driver: {error}") from None


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        cause = c_char_p()
        _driver().cuGetErrorString(status, byref(cause))
        raise Error(f"{name} failed: {(cause.value or b'unknown error').decode()}")


@functools.cache
def find_gpu(uuid: str) -> int:
    """This process's number for a GPU, which CUDA_VISIBLE_DEVICES can make differ from gpipe's."""
    count, own = c_int(), ctypes.create_string_buffer(16)
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for gpu in range(count.value):
        _call("cuDeviceGetUuid_v2", own, gpu)
        if own.raw.hex() == uuid:
            return gpu
    raise Error(f"the memory is on the GPU {uuid}, which this process cannot see")


@functools.cache
def _primary_context(gpu: int) -> c_void_p:
    context = c_void_p()
    _call("cuInit", 0)
    _call("cuDevicePrimaryCtxRetain", byref(context), gpu)
    return context


class _On:
    """Makes a GPU the current one within a `with` block."""

    def __init__(self, gpu: int) -> None:
        self._context = _primary_context(gpu)

    def __enter__(self) -> None:
        _call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *exception: object) -> None:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def synchronize(gpu: int) -> None:
    """Waits for all that this process has queued there, on any stream."""
    with _On(gpu):
        _call("cuCtxSynchronize")


def copy(gpu: int, to: int, source: int, nbytes: int) -> None:
    """Between any kinds of memory, after all that has been queued."""
    with _On(gpu):
        _call("cuCtxSynchronize")
        _call("cuMemcpy", c_uint64(to), c_uint64(source), c_uint64(nbytes))
        _call("cuCtxSynchronize")


def _unmap(gpu: int, address: c_uint64, size: c_uint64) -> None:
    with suppress(Error):  # a broken context runs no more work
        synchronize(gpu)
    with suppress(Error):  # it may never have been mapped
        _call("cuMemUnmap", address, size)
    _call("cuMemAddressFree", address, size)


class Mapping:
    """Another process's device memory, which lasts until this is garbage-collected."""

    def __init__(self, uuid: str, descriptor: int, nbytes: int, writable: bool) -> None:
        self.gpu = gpu = find_gpu(uuid)
        handle, address, size, zero = c_uint64(), c_uint64(), c_uint64(nbytes), c_uint64()
        access = (c_int * 3)(_ON_DEVICE, gpu, _READ_AND_WRITE if writable else _READ)
        with _On(gpu):
            fd = c_void_p(descriptor)
            _call("cuMemImportFromShareableHandle", byref(handle), fd, _POSIX_FILE_DESCRIPTOR)
            try:
                _call("cuMemAddressReserve", byref(address), size, zero, zero, zero)
                weakref.finalize(self, _unmap, gpu, address, size).atexit = False
                _call("cuMemMap", address, size, zero, handle, zero)
                _call("cuMemSetAccess", address, size, access, c_uint64(1))
            finally:
                _call("cuMemRelease", handle)
        self.address = address.value
