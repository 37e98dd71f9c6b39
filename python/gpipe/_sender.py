import atexit
import json
import math
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Literal, cast

import numpy as np
import zmq

# At exit it frees the arrays being sent. Loaded here, it does that only after senders have closed.
import zmq.utils.garbage
from numpy.typing import ArrayLike, DTypeLike

from . import _cuda, _dlpack
from ._arrays import library_of
from ._link import Link
from ._masks import MaskFiller, is_masked
from ._message import Array, Error, Layout, describe, encode_header
from ._ring import Ring, channel_name
from ._sockets import Deadline, Keys, attach, open_socket

_KINDS = {"push": zmq.PUSH, "req": zmq.REQ}
_PAUSE_S = 0.05
_HINT_S = 2.0
_EXIT_S = 10.0


class Sender:
    """Sends arrays to a pipeline's `zmq` source. Use it from one thread, and close it.

    socket: "push" for a `pull` source. "req" for a `rep` source, which raises Error for a frame
        that gpipe refuses or drops.
    shm: pass frames through shared memory, in a ring of up to `slots`. The source needs
        `shm: true`, and must be on this host.
    memory: "device" puts that ring in device memory, for a source with `memory: device`.
    timeout: the seconds that any call may wait before it raises TimeoutError. None is for ever.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        shm: bool = False,
        socket: Literal["push", "req"] = "push",
        bind: bool = False,
        keys: Keys | None = None,
        slots: int = 8,
        memory: Literal["host", "device"] = "host",
        timeout: float | None = None,
    ) -> None:
        if shm and bind:
            raise ValueError("with shm, gpipe's source binds and the sender connects")
        if memory != "host" and not (shm and memory == "device"):
            raise ValueError('memory is "host", or with shm "device"')
        self._on_device = memory == "device"
        self.timeout = timeout
        self.lost = 0
        """Frames in shared memory that gpipe had not finished with when it went away."""
        self._endpoint, self._slots, self._seq = endpoint, slots, 0
        self._channel_name = channel_name(endpoint) if shm else None
        self._ring: Ring | None = None
        self._socket = open_socket(socket, _KINDS, keys)
        self._awaits_answers = socket == "req"
        self._socket.set(zmq.IMMEDIATE, shm or self._awaits_answers or keys is not None)
        if self._awaits_answers:  # so that it can go on after a request that was never answered
            self._socket.set(zmq.REQ_RELAXED, 1)
            self._socket.set(zmq.REQ_CORRELATE, 1)
        self._link = Link(self._socket, endpoint, bind)
        self._must_flush = False
        self._masks = MaskFiller()
        attach(self._socket, endpoint, bind)
        self._owner = os.getpid()
        atexit.register(self._close_at_exit)

    def send(
        self,
        array: ArrayLike,
        *,
        meta: Mapping[str, Any] | None = None,
        axes: str | None = None,
        seq: int | None = None,
        time_ns: int | None = None,
        row: int | None = None,
        iq: bool = False,
    ) -> None:
        """Sends a copy of the array, and waits only if gpipe is behind.

        `seq` counts up from 0 unless it is given. With `iq`, int8 or int16 values whose last axis
        holds I and Q go as cint8 or cint16. `row` is the number of its first row in a strip.
        Masked values go as nodata, which the frame's meta then states.
        """
        keys: dict[str, Any] = {"axes": axes, "seq": seq, "time_ns": time_ns, "row": row}
        library = library_of(array)
        if library.is_on_gpu(array):
            self._send_from_gpu(library.capsule(library.contiguous(array)), iq, meta=meta, **keys)
            return
        if is_masked(array):
            array, meta = self._masks.fill(array, meta, iq)
        values, layout = describe(library.to_numpy(array), iq)
        with self._room(layout, meta=meta, **keys) as (room, gpu):
            if gpu is None:
                room[...] = values
            else:
                values = np.ascontiguousarray(values, room.dtype)
                _cuda.copy(gpu, room.ctypes.data, values.ctypes.data, room.nbytes)

    def _send_from_gpu(self, capsule: object, iq: bool, **keys: Any) -> None:
        address, gpu, *described = _dlpack.read(capsule)
        dtype, shape, strides = _dlpack.unpack(*described)
        layout = Layout.of_iq(dtype, shape) if iq else Layout.of(dtype, shape)
        dense = (math.prod(shape[i + 1 :]) * np.dtype(dtype).itemsize for i in range(len(shape)))
        if any(n > 1 and a != b for n, a, b in zip(shape, strides, dense, strict=False)):
            raise ValueError("this array on a GPU is not in C order; copy it first")
        with self._room(layout, **keys) as (room, _):
            _cuda.copy(gpu, room.ctypes.data, address, room.nbytes)

    @contextmanager
    def frame(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        meta: Mapping[str, Any] | None = None,
        axes: str | None = None,
        seq: int | None = None,
        time_ns: int | None = None,
        row: int | None = None,
    ) -> Iterator[Array]:
        """Gives an array to fill in place, which saves a copy, and sends it at the block's end.

        It starts with any values. After the block it is gpipe's: do not write to it or its views.
        If the block raises, nothing is sent. The array has no mask; `send` takes masked ones.
        With `memory="device"` it is a DeviceArray, and the block's end waits for that GPU.
        """
        keys = {"meta": meta, "axes": axes, "time_ns": time_ns, "row": row}
        with self._room(Layout.of(dtype, shape), seq, **keys) as (array, gpu):
            yield cast(Array, _dlpack.DeviceArray(array, gpu)) if self._on_device else array

    @contextmanager
    def _room(
        self, layout: Layout, seq: int | None, **keys: Any
    ) -> Iterator[tuple[Array, int | None]]:
        """The frame's memory, and the GPU that it is on."""
        number = self._seq if seq is None else seq
        shared = True if self._channel_name else None
        header = encode_header(layout, seq=number, shm=shared, **keys)
        room = self._shared_room if shared else self._private_room
        with room(header, layout.nbytes) as data:
            array, gpu = layout.view(data), self._ring.gpu if self._ring else None
            try:
                yield array, gpu
            finally:
                if gpu is not None:
                    _cuda.synchronize(gpu)
            array.flags.writeable = False
        self._seq = number + 1
        self._await_answer()

    def end(self) -> None:
        """Ends the series, for all of the source's senders. `gpipe run` then finishes."""
        self._put(json.dumps({"gpipe": 1, "end": True}).encode(), b"")
        self._seq = 0
        self._await_answer()

    def close(self) -> None:
        """Waits until what was sent has left. It does not end the series."""
        self._close(self._deadline("take the last frames"))

    def __enter__(self) -> "Sender":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._ring, self._must_flush = None, False
            self._close(Deadline(None, ""), linger_s=1)

    def _close_at_exit(self) -> None:
        if os.getpid() == self._owner:
            self.timeout = _EXIT_S if self.timeout is None else self.timeout
            self.close()

    def _close(self, deadline: Deadline, linger_s: float | None = None) -> None:
        if self._socket.closed:
            return
        atexit.unregister(self._close_at_exit)
        try:
            self._drain(deadline)
            if self._must_flush:
                self._link.flush(deadline)
        except BaseException:
            linger_s = 0
            raise
        finally:
            if linger_s is None and self.timeout is not None:
                linger_s = deadline.left()
            self._link.close()
            self._socket.close(-1 if linger_s is None else math.ceil(linger_s * 1000) + 1)
            self._socket.context.term()
        deadline.check()

    def _deadline(self, action: str) -> Deadline:
        return Deadline(self.timeout, f"gpipe at {self._endpoint} did not {action} in time")

    def _put(self, header: bytes, payload: Any) -> None:
        deadline = self._deadline("take a message")
        while True:
            self._link.wait_for_room(deadline)
            if self._awaits_answers and self._link.was_cut_off():
                self._abandon_ring()
            try:
                self._socket.send_multipart([header, payload], zmq.DONTWAIT, copy=False)
            except zmq.Again:
                continue
            self._must_flush = not self._awaits_answers
            return

    def _await_answer(self) -> None:
        if not self._awaits_answers:
            return
        deadline, is_gone = self._deadline("answer"), False
        while not self._socket.poll(round(deadline.left(_PAUSE_S) * 1000)):
            deadline.check()
            if is_gone:
                self._abandon_ring()
                raise ConnectionError(f"gpipe at {self._endpoint} went away before it answered")
            is_gone = self._link.was_cut_off()
        if (answer := self._socket.recv()) != b"OK":
            raise Error(answer.decode(errors="replace").removeprefix("ERROR "))

    @contextmanager
    def _private_room(self, header: bytes, nbytes: int) -> Iterator[Array]:
        data = np.empty(nbytes, np.uint8)
        yield data
        self._put(header, data)

    @contextmanager
    def _shared_room(self, header: bytes, nbytes: int) -> Iterator[Array]:
        ring = self._ring_with_room(nbytes)
        slot = ring.free.popleft()
        try:
            yield ring.slots[slot, :nbytes]
            self._put(header, ring.descriptor(slot))
        except BaseException:
            ring.free.appendleft(slot)
            raise
        ring.sent.add(slot)

    def _abandon_ring(self) -> None:
        ring, self._ring = self._ring, None
        if ring and ring.sent:
            self.lost += len(ring.sent)
            message = f"gpipe went away with {len(ring.sent)} frames unfinished"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _collect(self, ring: Ring, seconds: float) -> None:
        """Collects free slots. After a disconnect, lost headers' slots would never come back."""
        try:
            ring.collect(seconds)
            if not ring.free and self._link.was_cut_off():
                ring.collect(_HINT_S)
                self._abandon_ring()
        except EOFError:
            self._abandon_ring()

    def _drain(self, deadline: Deadline) -> None:
        if self._ring:
            self._ring.free.clear()
        while self._ring and self._ring.sent:
            self._collect(self._ring, deadline.left(_PAUSE_S))
            if self._ring and self._ring.sent:
                self._ring.free.clear()
                deadline.check()
        self._ring = None

    def _attach(self, nbytes: int) -> Ring:
        assert self._channel_name
        self._link.wait_for_room(self._deadline("accept a connection"))
        deadline, connected = self._deadline("grant shared memory"), time.monotonic()
        while True:
            self._link.was_cut_off()
            try:
                return Ring(self._channel_name, self._slots, nbytes, self._on_device, deadline)
            except (ConnectionError, BlockingIOError, EOFError):
                time.sleep(deadline.left(_PAUSE_S))
            if not self._socket.poll(0, zmq.POLLOUT):
                connected = time.monotonic()
            if time.monotonic() - connected > _HINT_S:
                raise Error(f"the source at {self._endpoint} needs `shm: true`")
            deadline.check()

    def _ring_with_room(self, nbytes: int) -> Ring:
        deadline = self._deadline("free a slot")
        if self._ring and nbytes > self._ring.slot_bytes:
            nbytes = max(nbytes, self._ring.slot_bytes * 5 // 4)  # so that it grows seldom
            self._drain(deadline)
        seconds = 0.0
        while True:
            self._ring = self._ring or self._attach(nbytes)
            self._collect(self._ring, seconds)
            if self._ring and self._ring.free:
                return self._ring
            deadline.check()
            seconds = deadline.left(_PAUSE_S) if self._ring else 0
