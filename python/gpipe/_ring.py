"""A producer's slots in gpipe's pinned or device memory."""

import hashlib
import json
import os
import socket
from collections import deque

import numpy as np
from numpy.typing import NDArray

from ._fd_channel import FdChannel, SharedMemory
from ._message import Error
from ._sockets import Deadline


def channel_name(endpoint: str) -> str:
    scheme, _, address = endpoint.partition("://")
    if scheme == "ipc":
        path = address if address.startswith("@") else os.path.realpath(address)
        return f"ipc/{hashlib.sha256(os.fsencode(path)).hexdigest()}"
    host, _, port = address.rpartition(":")
    try:
        with socket.socket(socket.AF_INET6 if "[" in host else socket.AF_INET) as probe:
            probe.bind((host.strip("[]"), 0))
        return f"tcp/{int(port)}"
    except (OSError, ValueError):
        raise ValueError(f"shm needs an endpoint on this host, and {endpoint} is none") from None


class Ring:
    """ConnectionError or EOFError from any call means that gpipe is not there."""

    def __init__(
        self, name: str, slots: int, slot_bytes: int, on_device: bool, deadline: Deadline
    ) -> None:
        self._channel = FdChannel(name)
        self._channel.send(slots=slots, slot_bytes=max(slot_bytes, 1), device=on_device)
        grant, descriptor = self._channel.receive(deadline)
        if descriptor is None:
            raise Error("shared memory: this process has no descriptor left")
        try:
            memory = SharedMemory(descriptor, grant, writable=True)
        finally:
            os.close(descriptor)
        if on_device and not memory.is_device:
            raise Error("shared memory: this gpipe cannot share device memory; upgrade it")
        self.gpu = memory.gpu
        self.slot_bytes: int = grant["slot_bytes"]
        self.slots: NDArray[np.uint8] = memory.view(grant["slots"] * self.slot_bytes).reshape(
            -1, self.slot_bytes
        )
        self.free = deque(range(grant["slots"]))
        self.sent: set[int] = set()
        self._token = grant["ring"]

    def descriptor(self, slot: int) -> bytes:
        return json.dumps({"ring": self._token, "slot": slot}).encode()

    def collect(self, seconds: float) -> None:
        """Takes back the slots that gpipe has finished with, waiting `seconds` for the first."""
        while self._channel.is_readable(seconds):
            slot = self._channel.receive(Deadline(None, ""))[0]["free"]
            if slot in self.sent:
                self.sent.remove(slot)
                self.free.append(slot)
            seconds = 0
