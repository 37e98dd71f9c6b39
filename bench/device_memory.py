#!/usr/bin/env python3
"""Moves 64 MiB frames from PyTorch through a 7 x 7 convolution to PyTorch, all in device memory.

The producer and the subscriber are processes of their own. It needs a GPU, PyTorch and SciPy.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from service import INTO, KERNEL, OUT, check, random_frame

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from gpipe import Sender, Subscriber

SHAPE, SLOTS = (4096, 4096), 8
FRAME = random_frame(*SHAPE)
SHARED: dict[str, Any] = {"shm": True, "memory": "device"}

# The sink's socket, and whether the two peers run a kernel on each frame
WAYS = ("push", False), ("pub", False), ("push", True)


def produce(count: int) -> None:
    frame = torch.from_numpy(FRAME).cuda()
    for _, works in WAYS:
        with Sender(INTO, slots=SLOTS, timeout=60, **SHARED) as sender:
            for seq in range(count):
                with sender.frame(SHAPE, "float32") as room:
                    if works or seq < SLOTS:
                        torch.from_dlpack(room).copy_(frame)
            sender.end()
        time.sleep(1)  # until that gpipe has gone


def arrivals(socket: str, works: bool) -> Iterator[float]:
    total = torch.zeros((), device="cuda")
    with Subscriber(OUT, socket="pull" if socket == "push" else "sub", timeout=60) as results:
        for result in results:
            image = torch.from_dlpack(result.array)
            if works:
                total += image.sum()
            yield time.perf_counter()
    check(image.cpu().numpy(), FRAME)


def measure(gpipe: Path, count: int, socket: str, works: bool) -> None:
    sink = {"bind": OUT, "socket": socket, "queue_bytes": "2G", "wait_for": int(socket == "pub")}
    pipeline = {
        "source": {"zmq": {"bind": INTO, **SHARED}},
        "stages": [{"convolve": {"kernel": KERNEL.tolist()}}],
        "sinks": [{"zmq": sink | SHARED}],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(pipeline, file)
        file.flush()
        with subprocess.Popen([gpipe, "run", file.name, "--device", "cuda"]) as run:
            try:
                times = list(arrivals(socket, works))
            except BaseException:
                run.kill()
                raise
    if run.returncode or (socket == "push" and len(times) != count):
        raise SystemExit("frames were lost")
    steady = times[len(times) // 4 :]
    rate = FRAME.nbytes * (len(steady) - 1) / (steady[-1] - steady[0]) * 1e-9
    how = "each frame written and summed" if works else "slots filled beforehand"
    print(f"{socket}, {how}: {rate:.0f} GB/s; {len(times)} of {count} frames came", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("--frames", type=int, default=6000)
    arguments = parser.parse_args()
    producer = multiprocessing.get_context("spawn").Process(
        target=produce, args=(arguments.frames,), daemon=True
    )
    producer.start()
    for socket, works in WAYS:
        measure(arguments.gpipe, arguments.frames, socket, works)
    producer.join()


if __name__ == "__main__":
    main()
