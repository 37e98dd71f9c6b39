#!/usr/bin/env python3
"""Times reading HDF5 and Zarr from the page cache on the CPU, beside h5py and zarr-python.

gpipe reads whole frames and stores a sample of each. It is timed from start to exit, less a run of
one frame. The peers only read, either frame by frame or all at once, whichever is quicker. The two
take turns, and each one's best time counts, since other work on the host can halve either speed.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import zarr
from zarr.codecs import BloscCodec, ZstdCodec

FRAMES = np.resize(
    np.random.default_rng(1).poisson(3, (5, 1024, 1024)).astype("u2"), (256, 1024, 1024)
)
WHOLE, CUBES = (1, 1024, 1024), (16, 128, 128)
BLOSC = BloscCodec(cname="lz4", shuffle="shuffle")
CASES: dict[str, dict[str, Any]] = {
    "contiguous.h5": {},
    "gzip.h5": {"chunks": WHOLE, "compression": "gzip", "compression_opts": 1, "shuffle": True},
    "bslz4.h5": {"chunks": WHOLE, **hdf5plugin.Bitshuffle()},
    "zstd.h5": {"chunks": WHOLE, **hdf5plugin.Zstd(1)},
    "blosc, across frames.h5": {"chunks": CUBES, **hdf5plugin.Blosc("lz4")},
    "plain, across frames.h5": {"chunks": CUBES},
    "zstd.zarr": {"chunks": WHOLE, "compressors": ZstdCodec(level=1)},
    "blosc, across frames.zarr": {"chunks": CUBES, "compressors": BLOSC},
    "blosc, sharded.zarr": {
        "chunks": (1, 256, 256),
        "shards": (16, 1024, 1024),
        "compressors": BLOSC,
    },
}


def store(path: str, array: Any, options: dict[str, Any]) -> Any:
    if path.endswith(".zarr"):
        zarr.create_array(path, data=array, overwrite=True, **options)
        return zarr.open(path, mode="r")
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=array, **options)
    return h5py.File(path)["data"]


def run(gpipe: Path, path: str, count: int) -> tuple[float, float]:
    """Seconds, and the most memory in MiB."""
    source = {"file": {"path": path, "frames": [0, count]}}
    stages = [{"crop": {"y": [0, 64, 7], "x": [0, 64, 7]}}]
    pipeline = {"source": source, "stages": stages, "sinks": [{"file": "out.raw"}]}
    Path("p.yaml").write_text(json.dumps(pipeline))
    start = time.perf_counter()
    command: list[Any] = ["time", "-f", "%M", gpipe, "run", "p.yaml", "--device", "cpu"]
    errors = subprocess.run(command, check=True, capture_output=True).stderr
    return time.perf_counter() - start, int(errors.split()[-1]) / 1024


def time_gpipe(gpipe: Path, path: str, array: Any) -> tuple[float, float]:
    first = min(run(gpipe, path, 1)[0] for _ in range(3))
    seconds, memory = min(run(gpipe, path, len(array)) for _ in range(3))
    if not np.array_equal(np.fromfile("out.raw", "u2"), array[:, :64:7, :64:7].ravel()):
        raise SystemExit("a result is wrong")
    return seconds - first, memory


def time_peer(stored: Any) -> float:
    step = (stored.chunks or WHOLE)[0]

    def in_steps() -> None:
        for first in range(0, stored.shape[0], step):
            stored[first : first + step]

    return min(
        min(timeit.repeat(way, number=1, repeat=2)) for way in (in_steps, lambda: stored[...])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("words", nargs="*", help="only the cases with one of these in the name")
    arguments = parser.parse_args()
    gpipe, gigabytes = arguments.gpipe.resolve(), FRAMES.nbytes / 1e9

    def is_chosen(name: str) -> bool:
        return any(word in name for word in arguments.words or [""])

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for path in filter(is_chosen, CASES):
            stored = store(path, FRAMES, CASES[path])
            os.sync()
            turns = [(time_peer(stored), time_gpipe(gpipe, path, FRAMES)[0]) for _ in range(3)]
            peer, own = np.min(turns, 0)
            print(f"| {path} | {gigabytes / own:.2f} | {gigabytes / peer:.2f} | {peer / own:.1f} |")
        for name, options in ("many.h5", {"compression": "gzip"}), ("many.zarr", {}):
            for count in (2000, 20000) if is_chosen(name) else ():
                array = np.resize(FRAMES[0], (count, 64, 64))
                store(path := f"{count} {name}", array, {"chunks": (1, 32, 64), **options})
                seconds, memory = time_gpipe(gpipe, path, array)
                print(f"{2 * count} chunks in {name}: {seconds:.3f} s, {memory:.0f} MiB")


if __name__ == "__main__":
    main()
