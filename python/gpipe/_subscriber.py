import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import zmq

from ._link import Link
from ._message import End, Error, Frame, Layout
from ._result_client import ResultClient
from ._sockets import Deadline, Keys, attach, open_socket

_KINDS = {"sub": zmq.SUB, "pull": zmq.PULL, "rep": zmq.REP}
_USUAL_AXES = {1: "x", 2: "yx", 3: "yxb", 4: "zyxb", 5: "tzyxb"}
_CLAIM_S = 1.0
_ANSWER_LINGER_MS = 200


def _axes_of(header: dict[str, Any], rank: int) -> str:
    """The frame's axes as gpipe reads them."""
    axes: str | None = header.get("axes") or _USUAL_AXES.get(rank)
    if axes is None:
        raise Error(f"a frame has {rank} axes and does not name them; send it with `axes`")
    return axes.replace("c", "b")


@dataclass
class _Count:
    """The numbers expected next on a topic. One that goes back means a restarted sender."""

    n: int | None = None
    seq: int | None = None
    first_n: int | None = None  # of the series, unless that was joined late

    def notice(self, n: int | None, seq: int | None) -> None:
        if n is not None and (self.n is None or n == 0):
            self.n, self.seq, self.first_n = n, seq, 0 if n == 0 else None

    def advance(self, n: int | None, seq: int | None) -> tuple[int, int, int]:
        """The frame's seq, and the gaps in n and seq before it."""
        self.notice(n, seq)
        missed = 0 if n is None or self.n is None else n - self.n
        seq = (self.seq or 0) if seq is None else seq
        skipped = 0 if self.seq is None else seq - self.seq
        self.first_n = None if missed < 0 else self.first_n
        self.n, self.seq = None if n is None else n + 1, seq + 1
        return seq, max(missed, 0), max(skipped, 0)

    def end(self, frames: int | None) -> int:
        after = None if self.first_n is None or frames is None else self.first_n + frames
        missed = -1 if after is None or self.n is None else after - self.n
        self.n = self.first_n = after if missed >= 0 else None
        self.seq = None
        return max(missed, 0)


class Subscriber:
    """Receives results from a pipeline's `zmq` sink. Use it from one thread.

    Results of a sink with `shm: true` are mapped, not copied; nothing here needs to change.

    topic: how the topics to take begin.
    socket: "sub" for a `pub` sink, "pull" for `push`, or "rep" for `req`.
    timeout: the seconds to wait for a message before TimeoutError. None is for ever.
    """

    def __init__(
        self,
        endpoint: str,
        topic: str = "",
        *,
        socket: Literal["sub", "pull", "rep"] = "sub",
        bind: bool = False,
        keys: Keys | None = None,
        timeout: float | None = None,
    ) -> None:
        if topic and socket != "sub":
            raise ValueError("only a sub socket can choose a topic; leave it out")
        self.timeout = timeout
        self.missed = 0
        """Messages lost on the way here so far."""
        self._endpoint, self._answers = endpoint, socket == "rep"
        self._counts: defaultdict[str, _Count] = defaultdict(_Count)
        self._open_topics: set[str] = set()
        self._results = ResultClient()
        self._socket = open_socket(socket, _KINDS, keys)
        if socket == "sub":
            self._socket.subscribe(topic)
        self._link = Link(self._socket, endpoint, bind)
        attach(self._socket, endpoint, bind)

    def __iter__(self) -> Iterator[Frame]:
        """One series: until each topic that has begun has ended. Iterate again for the next."""
        while True:
            message = self.receive()
            if isinstance(message, Frame):
                yield message
            elif not self._open_topics:
                return

    def receive(self) -> Frame | End:
        """The next message. After Error for a bad one, or TimeoutError, it can be called again."""
        deadline = Deadline(self.timeout, f"nothing came from {self._endpoint} in time")
        while True:
            self._link.wait(zmq.POLLIN, deadline)
            message = None
            try:
                message = self._decode(self._socket.recv_multipart(copy=False), deadline)
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise Error(f"a message from {self._endpoint} is not gpipe's: {error!r}") from None
            finally:
                if self._answers:
                    self._socket.send(b"OK" if message else b"ERROR the frame could not be read")
            if message:
                self.missed += message.missed
                return message

    def close(self) -> None:
        """Frames that were received stay valid."""
        self._results.clear()
        if not self._socket.closed:
            self._link.close()
        self._socket.context.destroy(_ANSWER_LINGER_MS if self._answers else 0)

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _decode(self, parts: list[zmq.Frame], deadline: Deadline) -> Frame | End | None:
        *labels, text, payload = parts
        topic = labels[0].bytes.decode(errors="replace") if labels else ""
        header: dict[str, Any] = json.loads(text.bytes)
        count, n, seq = self._counts[topic], header.get("n"), header.get("seq")
        if header.get("gpipe") not in (1, None):
            raise Error(f"the message is of version {header['gpipe']}; upgrade this package")
        if header.get("end"):
            self._open_topics.discard(topic)
            return End(topic, header.get("frames"), count.end(header.get("frames")))
        self._open_topics.add(topic)
        layout = Layout.of(header["dtype"], header["shape"])
        axes = _axes_of(header, len(layout.shape))
        if header.get("shm"):
            if count.n is None:
                count.notice(n, seq)
            claim_due = Deadline(max(deadline.left(), _CLAIM_S), "gpipe did not answer a claim")
            data = self._results.take(payload.bytes, layout, claim_due)
            if data is None:
                return None
        else:
            data = np.frombuffer(payload.buffer, np.uint8)
        array: Any = data
        if isinstance(data, np.ndarray):
            array = layout.view(data)
            array = array if array.flags.aligned else array.copy()
            array.flags.writeable = False
        seq, missed, skipped = count.advance(n, seq)
        time_ns = time.time_ns() if header.get("time_ns") is None else header["time_ns"]
        meta = header.get("meta") or {}
        row = header.get("row")
        return Frame(array, layout.dtype, axes, seq, time_ns, meta, topic, missed, skipped, row)
