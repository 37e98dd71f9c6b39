"""A producer or subscriber to be killed: `shm_peer.py ROLE ENDPOINT MEMORY`.

For each line of its input it forks a worker, and prints that one's process number. It starts many
times as quickly as a new Python would.
"""

import itertools
import os
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
from gpipe import Sender, Subscriber

RING_SLOTS = 4
SHAPE = 256, 512
RAMP = np.arange(np.prod(SHAPE), dtype="float32").reshape(SHAPE)


def pattern(seq):
    """Every value differs between two frames, so a mix of them shows."""
    return RAMP + np.float32(seq % (1 << 22))


def produce(endpoint, first):
    """Without end, since a subscriber to `pub` that starts late would otherwise get nothing."""
    sender = Sender(endpoint, shm=True, slots=RING_SLOTS, memory=sys.argv[3])
    for count, seq in enumerate(itertools.cycle(range(first, first + 10000))):
        if sys.argv[3] == "device":
            sender.send(pattern(seq), seq=seq)
        else:
            with sender.frame(SHAPE, "float32", seq=seq) as room:
                for rows in np.array_split(np.arange(SHAPE[0]), 4):
                    room[rows] = pattern(seq)[rows]
        if count == 0:
            print(os.getpid(), flush=True)


def subscribe(endpoint, socket):
    held = []
    for count, frame in enumerate(Subscriber(endpoint, socket=socket)):
        held = [*held[-2:], frame]
        if not all(np.array_equal(kept.array, 2 * pattern(kept.seq)) for kept in held):
            Path("torn").touch()
        if count == 0:
            print(os.getpid(), flush=True)


if __name__ == "__main__":
    role, endpoint = sys.argv[1:3]
    for line in sys.stdin:
        if os.fork() == 0:
            produce(endpoint, int(line)) if role == "produce" else subscribe(endpoint, role)
            os._exit(0)
        print(os.wait()[1], flush=True)
