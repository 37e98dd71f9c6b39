#!/usr/bin/env python3
"""Keeps a daemon busy with changing shapes, reloads, and clients that come and go.

Every result is checked. It prints the daemon's memory and descriptors in each fifth of the run,
and fails if they grow. It needs NumPy and pyzmq.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from gpipe import Frame, Sender, Subscriber

HTTP, PARTS, SLACK = "127.0.0.1:19470", 5, 1.1
RANDOM = np.random.default_rng(1)


def write_files(folder: Path, device: str) -> None:
    stages = [
        {"gaussian": {"sigma": 2}},
        {"convert": {"dtype": "float32", "scale": "$gain"}},
        {"average": {"running": True}},
        {"delay": 2},
    ]
    sinks = [
        {"zmq": {"bind": f"ipc://{folder}/out", "socket": "push", "shm": True, "from": "convert"}},
        {"zmq": {"bind": f"ipc://{folder}/view", "topic": "view"}},
    ]
    source = {"zmq": {"bind": f"ipc://{folder}/in", "shm": True}}
    pipeline = {"vars": {"gain": 1}, "source": source, "stages": stages, "sinks": sinks}
    # Only a pipeline with no shared-memory sink takes frames in batches.
    small = {
        "source": {"zmq": {"bind": f"ipc://{folder}/small"}},
        "stages": [{"box": 3}, {"expr": "v * 2"}],
        "sinks": [{"zmq": {"bind": f"ipc://{folder}/doubled", "socket": "push"}}],
    }
    (folder / "small.yaml").write_text(json.dumps(small))
    config = {
        "pipelines": ["p.yaml", "small.yaml"],
        "control": f"{folder}/control",
        "http": HTTP,
        "device": device,
    }
    (folder / "p.yaml").write_text(json.dumps(pipeline))
    (folder / "gpipe.yaml").write_text(json.dumps(config))


def visit(folder: Path, results: Subscriber, gain: int) -> int:
    """A new producer sends some frames, beside a viewer that reads none. Returns their number."""
    count = int(RANDOM.integers(1, 30))
    with (
        Sender(f"ipc://{folder}/in", shm=bool(RANDOM.integers(2)), timeout=60) as sender,
        Subscriber(f"ipc://{folder}/view"),
    ):
        for _ in range(count):
            shape, level = RANDOM.integers(1, 500, 2), int(RANDOM.integers(1, 200))
            sender.send(np.full(shape, level, RANDOM.choice(["uint8", "int16", "float32"])))
            result = results.receive()
            assert isinstance(result, Frame)
            assert result.array.shape == tuple(shape)
            np.testing.assert_allclose(result.array, level * gain, rtol=1e-5)
    return count


def burst(folder: Path, count: int = 100) -> int:
    """Small frames, all sent before the first result is read."""
    with Subscriber(f"ipc://{folder}/doubled", socket="pull", timeout=60) as results:
        with Sender(f"ipc://{folder}/small", timeout=60) as sender:
            for level in range(count):
                sender.send(np.full((32, 32), level, "uint16"))
            sender.end()
        np.testing.assert_allclose(
            [r.array[9, 9] for r in results], 2 * np.arange(count), rtol=1e-5
        )
    return count


def usage(pid: int) -> dict[str, float]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{HTTP}/metrics") as response:
        kinds = re.findall(
            r'^gpipe_memory_bytes{kind="(\w+)"} (\S+)', response.read().decode(), re.M
        )
    counts = {"descriptors": "fd", "threads": "task"}
    return {f"{kind}, MiB": float(size) / 2**20 for kind, size in kinds} | {
        name: len(list(Path(f"/proc/{pid}/{entry}").iterdir())) for name, entry in counts.items()
    }


def soak(gpipe: Path, folder: Path, pid: int, seconds: float) -> dict[str, list[float]]:
    """The median of each measure in each part of the run."""
    samples: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in range(PARTS)])
    start, frames, visits, gain = time.monotonic(), 0, 0, 1
    with Subscriber(f"ipc://{folder}/out", socket="pull", timeout=60) as results:
        while (part := int((time.monotonic() - start) / seconds * PARTS)) < PARTS:
            frames += visit(folder, results, gain) + burst(folder)
            for name, value in usage(pid).items():
                samples[name][part].append(value)
            if (visits := visits + 1) % 5 == 0:
                gain = gain % 7 + 1
                arguments = ["ctl", f"--control={folder}/control", "set", f"gain={gain}"]
                subprocess.run([gpipe, *arguments], check=True, stdout=subprocess.DEVNULL)
            time.sleep(0.2)
    print(f"{frames} frames, {visits} producers and viewers, {visits // 5} reloads")
    return {name: [float(np.median(part)) for part in parts] for name, parts in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=1200)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as log:
        write_files(folder := Path(name), given.device)
        with subprocess.Popen([given.gpipe, "serve", folder / "gpipe.yaml"], stderr=log) as daemon:
            try:
                while daemon.poll() is None and not (folder / "control").exists():
                    time.sleep(0.1)
                medians = soak(given.gpipe, folder, daemon.pid, given.seconds)
            finally:
                daemon.terminate()
                daemon.wait()
                log.seek(0)
                print(*log.readlines()[-2:], sep="", end="")
    for measure, parts in medians.items():
        print("|", " | ".join([measure, *(f"{value:.0f}" for value in parts)]), "|")
    grown = [measure for measure, parts in medians.items() if parts[-1] > parts[1] * SLACK + 2]
    if grown or daemon.returncode:
        raise SystemExit(f"status {daemon.returncode}; grown: {grown}")


if __name__ == "__main__":
    main()
