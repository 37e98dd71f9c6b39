"""Maps results from a sink's shared-memory pool. gpipe reuses none between claim and release."""

import json
import os
import socket
import time
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _cuda
from ._dlpack import DeviceArray
from ._fd_channel import FdChannel, SharedMemory
from ._message import Error, Layout
from ._sockets import Deadline

_MOST_HELD, _MOST_CLAIMS = 8, 16
# A mapping on the host keeps a descriptor. One on a GPU does not, and takes 0.5 ms to make again.
_MOST_MAPPINGS, _MOST_ON_GPU = 32, 256
_UNUSED_S = 10.0
_MOST_POOLS = 64


class _Pool:
    def __init__(self, name: str) -> None:
        self.channel = FdChannel(name)
        self.held: set[int] = set()

    def release(self, post: int, gpu: int | None = None) -> None:
        if gpu is not None:  # work that reads the result may still be queued
            _cuda.synchronize(gpu)
        self.channel.send(release=post)
        self.held.discard(post)


class ResultClient:
    def __init__(self) -> None:
        self._pools: dict[str, _Pool] = {}
        self._mappings: dict[object, tuple[SharedMemory, float]] = {}  # the latest used last

    def clear(self) -> None:
        """Closes connections and mappings, except those that live arrays still use."""
        self._pools.clear()
        self._mappings.clear()

    def take(
        self, payload: bytes, layout: Layout, deadline: Deadline
    ) -> NDArray[np.uint8] | DeviceArray | None:
        """Claims and maps the result that `payload` names, or returns None if it has gone.

        The claim is released when the last view of the array is freed.
        """
        place = json.loads(payload)
        name, post = place["board"], place["post"]
        if name in self._pools and len(self._pools[name].held) >= _MOST_CLAIMS:
            raise Error(f"{_MOST_CLAIMS} results in device memory are held; copy those to keep")
        try:
            pool = self._pools.pop(name, None) or _Pool(name)
            pool.channel.send(claim=post, device=True)
            answer, descriptor = pool.channel.receive(deadline)
        except (ConnectionError, BlockingIOError, EOFError):
            if place["host"] != socket.gethostname():
                raise Error(f"the frame is in shared memory on {place['host']}") from None
            return None
        self._pools[name] = pool  # only now, as a claim that timed out would still be answered
        if len(self._pools) > _MOST_POOLS:
            del self._pools[next(iter(self._pools))]
        if not answer["claimed"]:
            return None
        try:
            memory = self._map(name, descriptor, answer)
            data = memory.view(layout.nbytes)
        except BaseException:
            pool.release(post)
            raise
        weakref.finalize(data, pool.release, post, memory.gpu).atexit = False
        pool.held.add(post)
        if memory.is_device:
            return DeviceArray(layout.view(data), memory.gpu)
        return data.copy() if len(pool.held) > _MOST_HELD else data

    def _map(self, pool: str, descriptor: int | None, answer: dict[str, Any]) -> SharedMemory:
        if descriptor is None:
            raise Error("shared memory: this process has no descriptor left")
        try:
            is_device, now = "gpu" in answer, time.monotonic()
            key = (
                (pool, answer["gpu"], answer["buffer"])
                if is_device
                else os.fstat(descriptor).st_ino
            )
            known = self._mappings.pop(key, None)
            memory = known[0] if known else SharedMemory(descriptor, answer, writable=False)
        finally:
            os.close(descriptor)
        self._mappings[key] = memory, now
        most = _MOST_MAPPINGS if memory.gpu is None else _MOST_ON_GPU
        while True:
            oldest, (_, used) = next(iter(self._mappings.items()))
            if len(self._mappings) <= most and now - used < _UNUSED_S:
                break
            del self._mappings[oldest]
        return memory
