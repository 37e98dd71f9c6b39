#!/usr/bin/env python3
"""Times a 7 x 7 convolution as a service on loopback, beside a bare ZeroMQ relay.

It needs NumPy, SciPy and pyzmq.
"""

import argparse
import itertools
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
import zmq
from numpy.typing import NDArray

INTO, OUT, HEAVY = (f"tcp://127.0.0.1:{port}" for port in (15555, 15556, 15557))
KERNEL = np.random.default_rng(1).normal(size=(7, 7))
Frame = NDArray[np.float32]


def random_frame(*shape: int) -> Frame:
    return np.random.default_rng(2).random(shape, np.float32)


def header_of(frame: Frame) -> bytes:
    return json.dumps({"dtype": "float32", "shape": frame.shape}).encode()


@contextmanager
def connected(kind: int, endpoint: str) -> Iterator[Any]:
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.hwm, socket.rcvtimeo, socket.linger = 8, 30000, 30000
        if kind == zmq.SUB:
            socket.subscribe(b"")
        socket.connect(endpoint)
        yield socket


def run_relay(contexts: int) -> None:
    """With two contexts each side has an I/O thread, as in gpipe."""
    made = [zmq.Context() for _ in range(contexts)]
    pull, push = made[0].socket(zmq.PULL), made[-1].socket(zmq.PUSH)
    for socket, endpoint in (pull, INTO), (push, OUT):
        socket.hwm = 8
        socket.bind(endpoint)
    zmq.proxy(pull, push)


@contextmanager
def in_background(work: Callable[..., None], *arguments: Any) -> Iterator[None]:
    process = multiprocessing.Process(target=work, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def heavy_pipeline(folder: Path) -> dict[str, Any]:
    """Deconvolves one frame over and over, from a socket that `keep_busy` feeds."""
    np.save(folder / "psf.npy", np.outer(*[np.hanning(31)] * 2))
    deconvolve = {"psf": "psf.npy", "method": "richardson_lucy", "iterations": 100}
    return {
        "source": {"zmq": {"bind": HEAVY}},
        "stages": [{"deconvolve": deconvolve}, "stats"],
        "sinks": [{"file": "heavy.csv"}],
    }


def keep_busy() -> None:
    frame = random_frame(2048, 2048)
    with connected(zmq.PUSH, HEAVY) as push:
        while True:
            push.send_multipart([header_of(frame), frame], copy=False)


@contextmanager
def daemon(
    gpipe: Path, device: str, socket: str, is_busy: bool = False
) -> Iterator[list[str | Path]]:
    """Gives the command that prints its status. If `is_busy`, a heavy pipeline runs too."""
    sink = {"bind": OUT, "socket": socket, "wait_for": int(socket == "pub")}
    pipeline = {
        "source": {"zmq": {"bind": INTO}},
        "stages": [{"convolve": {"kernel": KERNEL.tolist()}}],
        "sinks": [{"zmq": sink}],
    }
    with tempfile.TemporaryDirectory() as name:
        files = ["p.yaml", "heavy.yaml"][: 1 + is_busy]
        config = {"pipelines": files, "http": "off", "control": f"{name}/control"}
        Path(name, "heavy.yaml").write_text(json.dumps(heavy_pipeline(Path(name))))
        Path(name, "p.yaml").write_text(json.dumps(pipeline))
        Path(name, "gpipe.yaml").write_text(json.dumps(config))
        command: list[str | Path] = [gpipe, "serve", f"{name}/gpipe.yaml", "--device", device]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                with in_background(keep_busy) if is_busy else nullcontext():
                    yield [gpipe, "ctl", "status", "--json", f"--control={name}/control"]
            finally:
                process.terminate()


def check(payload: Any, frame: Frame) -> None:
    expected = scipy.ndimage.convolve(frame.astype(float), KERNEL)
    error = np.frombuffer(payload, np.float32).reshape(frame.shape) - expected
    if not np.linalg.norm(error) < 1e-5 * np.linalg.norm(expected):
        raise SystemExit("a result is wrong")


def send_frames(frame: Frame, count: int) -> None:
    with connected(zmq.PUSH, INTO) as push:
        for _ in range(count):
            push.send_multipart([header_of(frame), frame], copy=False)


def stream(frame: Frame, count: int) -> tuple[float, Any]:
    """GB/s after the first quarter, and the last payload."""
    sender = multiprocessing.Process(target=send_frames, args=(frame, count))
    sender.start()
    times = []
    with connected(zmq.PULL, OUT) as pull:
        for _ in range(count):
            payload = pull.recv_multipart(copy=False)[1]
            times.append(time.perf_counter())
    sender.join()
    steady = times[count // 4 :]
    return frame.nbytes * (len(steady) - 1) / (steady[-1] - steady[0]) * 1e-9, payload


def round_trips(frame: Frame, kind: int) -> tuple[float, Any]:
    """One frame at a time, with a pause for every thread to fall asleep. The median, in µs."""
    times = []
    with connected(zmq.PUSH, INTO) as push, connected(kind, OUT) as results:
        for _ in range(4000):
            time.sleep(0.0005)
            start = time.perf_counter()
            push.send_multipart([header_of(frame), frame], copy=False)
            payload = results.recv_multipart(copy=False)[1]
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6, payload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--frames", type=int, default=600)
    arguments = parser.parse_args()
    large, small, relayed = random_frame(1024, 2048), random_frame(256, 256), []
    for contexts in 1, 2:
        with in_background(run_relay, contexts):
            relayed.append(stream(large, arguments.frames)[0])
    with daemon(arguments.gpipe, arguments.device, "push"):
        rate, payload = stream(large, arguments.frames)
    check(payload, large)
    print(f"8 MiB frames: {rate:.2f} GB/s, {rate / max(relayed):.0%} of the better relay")
    print(f"  a relay with one I/O thread carries {relayed[0]:.2f}, and with two {relayed[1]:.2f}")
    with in_background(run_relay, 2):
        print(f"256 x 256: a round trip through a relay {round_trips(small, zmq.PULL)[0]:.0f} µs")
    for is_busy, socket in itertools.product((False, True), ("pub", "push")):
        with daemon(arguments.gpipe, arguments.device, socket, is_busy) as status:
            round_trip, payload = round_trips(small, zmq.SUB if socket == "pub" else zmq.PULL)
            pipelines = json.loads(subprocess.check_output(status))["pipelines"]
        check(payload, small)
        inside = {row["name"]: row["latency_ms"] for row in pipelines}
        times = ", ".join(
            f"{key} {inside['p'][key] * 1e3:.0f}" for key in ("median", "p99", "p999")
        )
        beside = f", beside frames of {inside['heavy']['median']:.0f} ms" if is_busy else ""
        print(f"  {socket}{beside}: inside gpipe, in µs, {times}; a round trip {round_trip:.0f}")


if __name__ == "__main__":
    main()
