"""The Unix socket over which gpipe passes the file descriptors of shared memory."""

import json
import mmap
import os
import select
import socket
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _cuda, _dlpack
from ._message import Error
from ._sockets import Deadline

_PACKET_BYTES = 1024


class FdChannel:
    """A connection to the channel `name`. It closes when it is garbage-collected."""

    def __init__(self, name: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        weakref.finalize(self, self._socket.close)
        self._socket.setblocking(False)
        self._socket.connect(f"\0gpipe-shm/{name}")
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._owner = os.getpid()

    def send(self, **packet: int | bool) -> None:
        """Sends a packet, except in a forked child. Errors show in the next `receive`."""
        if os.getpid() == self._owner:
            with suppress(OSError):
                self._socket.send(json.dumps(packet).encode(), socket.MSG_NOSIGNAL)

    def is_readable(self, seconds: float) -> bool:
        return bool(self._poller.poll(seconds * 1000))

    def receive(self, deadline: Deadline) -> tuple[dict[str, Any], int | None]:
        """A packet, and any descriptor that came with it. EOFError if gpipe has gone."""
        while not self.is_readable(deadline.left()):
            deadline.check()
        try:
            text, descriptors, *_ = socket.recv_fds(self._socket, _PACKET_BYTES, 1)
        except ConnectionResetError:  # it comes once, ahead of what gpipe did send
            return self.receive(deadline)
        if not text:
            raise EOFError
        packet = json.loads(text)
        if "error" in packet:
            raise Error(f"shared memory: {packet['error']}")
        return packet, descriptors[0] if descriptors else None


class SharedMemory:
    """A mapped descriptor, which `packet` came with. It lasts while this or a view of it does."""

    def __init__(self, descriptor: int, packet: dict[str, Any], writable: bool) -> None:
        self.is_device: bool = "gpu" in packet
        self.gpu: int | None = None
        """None for the host's memory, which stands in for a device's with gpipe on the CPU."""
        self._mapping: _cuda.Mapping | mmap.mmap
        if packet.get("gpu"):
            self._mapping = _cuda.Mapping(packet["gpu"], descriptor, packet["bytes"], writable)
            self.gpu, self._nbytes = self._mapping.gpu, packet["bytes"]
        else:
            self._mapping = _map_all(descriptor, writable)
            self._nbytes = len(self._mapping)

    def view(self, nbytes: int) -> NDArray[np.uint8]:
        """The first bytes. On a GPU the array only describes them, and must not be read."""
        if nbytes > self._nbytes:
            raise ValueError(f"the shared memory has less than {nbytes} bytes")
        if isinstance(self._mapping, mmap.mmap):
            return np.frombuffer(self._mapping, np.uint8, nbytes)
        return _dlpack.view(self._mapping.address, (nbytes,), np.dtype("u1"), self._mapping)


def _map_all(descriptor: int, writable: bool) -> mmap.mmap:
    """Maps a whole file and populates it, which is quicker than a fault for each page."""
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    return mmap.mmap(descriptor, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, protection)
