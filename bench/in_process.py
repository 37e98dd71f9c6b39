#!/usr/bin/env python3
"""Times gpipe.Pipeline: a blur of a NumPy array beside SciPy, and on a GPU, the whole jobs.

A job is called on CuPy's and PyTorch's arrays, and the table gives the microseconds that this adds
to its resident time: for one call and a wait, and for each of many calls in a row.
"""

import argparse
import os
import statistics
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from gpipe import Pipeline

HEADING = """
| job | resident, us | CuPy, one | in a row | PyTorch, one | in a row |
|---|---|---|---|---|---|"""


def time_blur() -> None:
    image = np.random.default_rng(1).random((512, 512), "f4")
    blurs = (
        Pipeline([{"gaussian": 2}], device="cpu"),
        partial(scipy.ndimage.gaussian_filter, sigma=2),
    )
    if not np.allclose(blurs[0](image), blurs[1](image), 1e-5):
        raise SystemExit("the blur is wrong")
    own, peer = (min(timeit.repeat(partial(blur, image), number=20)) * 50 for blur in blurs)
    print(f"512 x 512 blur on the CPU: {own:.2f} ms, and SciPy {peer:.2f}: {peer / own:.0f} times")


def call_us(call: Callable[[], Any], wait: Callable[[], None], calls: int, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        times.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(times)


def time_jobs(gpipe: Path, words: list[str]) -> None:
    import cupy
    import torch
    from job_list import FOLDER, JOBS
    from job_peers import error_of

    print(torch.cuda.get_device_name(), HEADING, sep="\n")
    wait = cupy.cuda.runtime.deviceSynchronize
    for name, make in JOBS.items():
        if not any(word in name for word in words or [""]):
            continue
        job = make(0)
        expected = job.run(gpipe, "cuda", FOLDER)
        resident = job.time(gpipe, "cuda", FOLDER, "--resident")["resident_ms"] * 1e3
        call = partial(
            Pipeline(job.stages), axes=job.axes, iq=bool(job.dtype), outputs=job.output or None
        )
        array, added = cupy.asarray(job.frame), []
        while call(array) is None:  # until a group is full
            pass
        for given in array, torch.from_dlpack(array):
            if not error_of(cupy.from_dlpack(call(given)).get(), expected) < job.tolerance:
                raise SystemExit(f"{name}: the result is wrong")
            for calls, rounds in (1, 101), (20, 5):
                rounds = rounds if resident < 5000 else rounds // 4
                added.append(call_us(partial(call, given), wait, calls, rounds) - resident)
        print(f"| {name} | {resident:.0f} |", *(f"{us:.0f} |" for us in added), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("words", nargs="*", help="only the jobs with one of these in the name")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_intermixed_args()
    gpipe = arguments.gpipe.resolve()
    os.environ.setdefault("GPIPE_LIBRARY", str(gpipe.with_name("libgpipe.so.1")))
    warnings.simplefilter("ignore", RuntimeWarning)
    time_blur()
    if arguments.device == "cuda":
        time_jobs(gpipe, arguments.words)


if __name__ == "__main__":
    main()
