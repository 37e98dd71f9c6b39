"""Tracks the connections behind a socket, through ZeroMQ's monitor events."""

import fcntl
import select
import struct
import termios
import time

import zmq

from ._message import Error
from ._sockets import Deadline, Socket

_MONITOR = "inproc://monitor"
_OPENED = zmq.EVENT_CONNECTED | zmq.EVENT_ACCEPTED
_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_HANDSHAKES = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | _REFUSED
_READABLE = int(zmq.POLLIN)
_PAUSE_S = 0.004
# A CURVE server hangs up without a word on a client that has the wrong server key. A server that is
# just stopping does that too, but not this many times in a row. A client without keys may be hung
# up on as well, but it waits on, since a tunnel does the same until its far end has started.
_HANG_UPS_FOR_REFUSAL = 5


class Link:
    """The state of a socket's connections. Create it before the socket binds or connects."""

    def __init__(self, socket: Socket, endpoint: str, bind: bool) -> None:
        self._socket, self._endpoint, self._bind = socket, endpoint, bind
        self._descriptors: set[int] = set()
        self._was_cut_off = self._is_refused = self._had_handshake = False
        self._has_keys, self._hang_ups = socket.get(zmq.MECHANISM) == zmq.CURVE, 0
        socket.monitor(_MONITOR, _OPENED | _HANDSHAKES | zmq.EVENT_DISCONNECTED)
        self._events = socket.context.socket(zmq.PAIR)
        self._events.set(zmq.RCVHWM, 0)  # a full monitor would stop ZeroMQ's thread
        self._events.connect(_MONITOR)

    def was_cut_off(self) -> bool:
        """Whether a peer has disconnected since the last call."""
        self._read_events()
        was, self._was_cut_off = self._was_cut_off, False
        return was

    def wait_for_room(self, deadline: Deadline) -> None:
        self._check()
        self.wait(zmq.POLLOUT, deadline)

    def wait(self, event: int, deadline: Deadline) -> None:
        """Polls the socket for `event`, and raises Error if the peer refuses its keys."""
        if int(self._socket.get(zmq.EVENTS)) & int(event):  # this is much quicker than a poll
            return
        while not self._socket.poll(round(deadline.left(0.05) * 1000), event):
            self._check()
            deadline.check(self._hint())

    def flush(self, deadline: Deadline) -> None:
        """Waits until everything sent has left.

        Closing would discard ZeroMQ's last buffer, and over ipc what the receiver has not read.
        """
        quiet = 0
        while quiet < 2:
            self._check()
            is_clear = self._had_handshake and not any(map(self._is_behind, self._descriptors))
            if not is_clear:
                deadline.check(self._hint())
            quiet = quiet + 1 if is_clear else 0
            time.sleep(_PAUSE_S)

    def close(self) -> None:
        self._socket.monitor(None, 0)
        self._events.close(0)

    def _check(self) -> None:
        self._read_events()
        if self._is_refused:
            raise Error(f"gpipe at {self._endpoint} refused the handshake; check the keys")

    def _hint(self) -> str:
        is_shut_out = self._hang_ups >= _HANG_UPS_FOR_REFUSAL
        return "; it hangs up during the handshake, so check the keys" if is_shut_out else ""

    def _read_events(self) -> None:
        while int(self._events.get(zmq.EVENTS)) & _READABLE:
            event, value = struct.unpack("=Hi", self._events.recv_multipart()[0])
            if event & _OPENED:
                self._descriptors.add(value)
            elif event == zmq.EVENT_DISCONNECTED:
                self._descriptors.discard(value)
                self._was_cut_off = True
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._had_handshake, self._is_refused, self._hang_ups = True, False, 0
            elif not self._bind:
                self._hang_ups += 1
                self._is_refused |= bool(event & _REFUSED) or (
                    self._has_keys and self._hang_ups >= _HANG_UPS_FOR_REFUSAL
                )

    def _is_behind(self, descriptor: int) -> bool:
        """Whether a connection has unsent data. False if ZeroMQ has just closed it."""
        try:
            if self._endpoint.startswith("ipc://"):
                return any(fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)))
        except OSError:
            return False
        room = select.poll()
        room.register(descriptor, select.POLLOUT)
        return not room.poll(0)
