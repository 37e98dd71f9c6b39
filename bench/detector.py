#!/usr/bin/env python3
"""Times Eiger 4M frames from HDF5 in the page cache to 1000-bin profiles, beside h5py and CuPy.

The frames are Poisson counts of mean 1 in bitshuffle-LZ4, behind a master file. gpipe is timed from
start to exit, less a run of one frame. It needs h5py, bitshuffle and CuPy.
"""

import argparse
import ctypes
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"  # the peer has a thread for each core already

import bitshuffle
import h5py
import numpy as np

SHAPE, BINS, FRAMES_IN_FILE, BLOCK = (2162, 2068), 1000, 1000, 2048
FRAMES = np.random.default_rng(1).poisson(1, (7, *SHAPE)).astype(np.uint32)
RADIUS = np.hypot(*np.ix_(np.arange(SHAPE[0]) - 1081.3, np.arange(SHAPE[1]) - 1033.6))
RING = (RADIUS * ((BINS - 0.5) / RADIUS.max())).astype(np.int32)


# A sparse matrix of ones times the frame, with a block for each row, as pyFAI integrates.
MEANS = """
extern "C" __global__ void means(const unsigned *frame, const int *starts, const int *pixels,
                                 float *out) {
    __shared__ unsigned total;
    unsigned sum = 0;
    int first = starts[blockIdx.x], end = starts[blockIdx.x + 1];
    total = 0;
    __syncthreads();
    for (int i = first + threadIdx.x; i < end; i += blockDim.x) sum += frame[pixels[i]];
    atomicAdd(&total, sum);
    __syncthreads();
    out[blockIdx.x] = float(total) / (end - first);
}"""


def write_files(files: int) -> None:
    """The master links to one data file many times, which is far larger than any cache."""
    head = FRAMES[0].nbytes.to_bytes(8, "big") + (4 * BLOCK).to_bytes(4, "big")
    chunks = [head + bitshuffle.compress_lz4(frame, BLOCK).tobytes() for frame in FRAMES]
    with h5py.File("data.h5", "w") as file:
        data = file.create_dataset(
            "data",
            (FRAMES_IN_FILE, *SHAPE),
            "u4",
            chunks=(1, *SHAPE),
            compression=32008,
            compression_opts=(0, 4, 4, BLOCK, 2),
            allow_unknown_filter=True,
        )
        for index in range(FRAMES_IN_FILE):
            data.id.write_direct_chunk((index, 0, 0), chunks[index % len(chunks)])
    with h5py.File("master.h5", "w") as master:
        for number in range(1, files + 1):
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink("data.h5", "/data")
    np.save("ring.npy", RING)


def check(profiles: Any) -> None:
    rings = RING.ravel()
    means = np.array([np.bincount(rings, frame.ravel()) for frame in FRAMES]) / np.bincount(rings)
    expected = means[np.arange(len(profiles)) % FRAMES_IN_FILE % len(FRAMES)]
    if not np.allclose(profiles, expected, 1e-4):
        raise SystemExit("a result is wrong")


def time_gpipe(gpipe: Path, device: str, count: int) -> float:
    times: dict[int, list[float]] = {1: [], count: []}
    for end in [1, count] * 2:
        pipeline = {
            "source": {"file": {"path": "master.h5", "frames": [0, end]}},
            "stages": [{"profile": {"by": "ring.npy", "bins": BINS, "range": [0, BINS]}}],
            "sinks": [{"file": "out.h5"}],
        }
        Path("p.yaml").write_text(json.dumps(pipeline))
        start = time.perf_counter()
        subprocess.run([gpipe, "run", "p.yaml", "--device", device], check=True)
        times[end].append(time.perf_counter() - start)
    with h5py.File("out.h5") as file:
        check(file["entry/data/data"][...].reshape(count, BINS))
    return min(times[count]) - min(times[1])


def time_peer(count: int) -> float:
    """Each thread reads a raw chunk, decodes it into pinned memory outside the GIL, uploads it on
    its own stream, and integrates it there."""
    import cupy
    import cupyx

    decode = ctypes.CDLL(bitshuffle.ext.__file__).bshuf_decompress_lz4
    decode.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 3
    rings, threads = RING.ravel(), len(os.sched_getaffinity(0))
    starts = cupy.asarray(np.cumsum([0, *np.bincount(rings)]).astype("i4"))
    pixels = cupy.asarray(np.argsort(rings, kind="stable").astype("i4"))
    means = cupy.RawKernel(MEANS, "means")
    means.compile()
    pinned = [cupyx.empty_pinned(rings.size, "u4") for _ in range(threads)]
    profiles, data = np.zeros((count, BINS), "f4"), h5py.File("data.h5")["data"].id

    def work(thread: int, end: int) -> None:
        chunk, resident = np.empty(FRAMES[0].nbytes, "u1"), cupy.empty(rings.size, "u4")
        out = cupy.empty(BINS, "f4")
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for index in range(thread, end, threads):
                data.read_direct_chunk((index % FRAMES_IN_FILE, 0, 0), out=chunk)
                decode(chunk.ctypes.data + 12, pinned[thread].ctypes.data, rings.size, 4, BLOCK)
                resident.set(pinned[thread], stream)
                means((BINS,), (256,), (resident, starts, pixels, out))
                out.get(stream, out=profiles[index])

    with ThreadPoolExecutor(threads) as pool:
        for end in 2 * threads, count:
            start = time.perf_counter()
            list(pool.map(work, range(threads), [end] * threads))
            seconds = time.perf_counter() - start
    check(profiles)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--frames", type=int, default=12000)
    arguments = parser.parse_args()
    gpipe, count = arguments.gpipe.resolve(), arguments.frames
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files(-(-count // FRAMES_IN_FILE))
        rate = count / time_gpipe(gpipe, arguments.device, count)
        print(f"Eiger 4M from HDF5 to profiles: {rate:.0f} frames/s", flush=True)
        if arguments.device != "cpu":
            peer = count // 4 / time_peer(count // 4)
            print(
                f"  h5py and CuPy: {peer:.0f} frames/s, so gpipe is {rate / peer:.1f} times as fast"
            )


if __name__ == "__main__":
    main()
