"""Under caps on memory and processor time, gpipe finishes or says what it lacks."""

import gzip
import io
import os
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import PROGRAM, assert_close
from service_helpers import TIMEOUT_S, endpoint, write

ENVI = "ENVI\nsamples = {0}\nlines = {0}\nbands = 1\ndata type = 1\n"


def cap(limit, mib):
    """A preexec_fn. The cap on processor time ends a process that spins."""
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("AddressSanitizer reserves terabytes of addresses")

    def apply():
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        resource.setrlimit(limit, (int(mib * 2**20),) * 2)

    return apply


@pytest.fixture
def refusal(gpipe):
    roomy = cap(resource.RLIMIT_AS, 3072)
    return lambda pipeline, status: (
        gpipe.run(pipeline, "-o", "out.npy", status=status, preexec_fn=roomy).stderr
    )


def doubling(template, first, levels):
    return "vars:\n  v0: " + first + "".join(template.format(i + 1, i) for i in range(levels))


PIPELINES = {
    "size": ("#" * (5 << 20), "4 MiB"),
    "depth": ("name: " + "[" * 10000, "nest"),
    "aliases": (doubling("\n  v{0}: &a{0} [*a{1}, *a{1}]", "&a0 1", 25), "values"),
    "long aliases": (doubling("\n  v{0}: &a{0} [*a{1}, *a{1}]", "&a0 " + "x" * 10**6, 15), "MiB"),
    "variables": (
        doubling("\n  v{0}: $v{1}$v{1}", "x" * 1000, 25) + "\nname: $v25",
        "expands too far",
    ),
    "stages": ("stages: [" + "magnitude, " * 257 + "]", "256"),
    "formula": ("stages: [expr: '" + "(" * 5000 + "1" + ")" * 5000 + "']", "nest"),
    "terms": ("stages: [expr: '" + "m = v + v + v; " * 2000 + "m']", "too involved"),
    "plugins": ("plugins: [" + "absent.so, " * 9999 + "]\nstages: []", "absent.so"),
    "kernel": ("stages: [gaussian: 1e9]", "sigma"),
    "window": ("stages: [median: 1000001]", "size"),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines(refusal, name):
    text, cause = PIPELINES[name]
    np.save("in.npy", np.ones((4, 4)))
    assert cause in refusal("source: {file: in.npy}\n" + text, 2)


def test_a_vast_file_of_code(refusal):
    with open("code.c", "wb") as file:
        file.truncate(1 << 33)
    assert "1 MiB" in refusal("source: {file: in.npy}\nstages: [kernel: {file: code.c}]", 2)


def npy(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": shape}
    )
    return header.getvalue() + b"1"


def tiff(side, tile):
    """One deflated tile."""
    data = zlib.compress(bytes(256))
    tags = {256: side, 257: side, 258: 8, 259: 8, 262: 1, 322: tile, 323: tile, 324: 8}
    tags[325] = len(data)
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


def png(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(b"1")) + chunk(b"IEND", b"")


FILES = {
    "png": ({"a.png": lambda: png(1 << 19)}, "too short for"),
    "sigmf": ({"a.sigmf-meta": lambda: b" " * (65 << 20), "a.sigmf-data": lambda: b"1"}, "64 MiB"),
    "zarr": ({"a.zarr": None, "a.zarr/zarr.json": lambda: b" " * (17 << 20)}, "16 MiB"),
    "axes": ({"a.npy": lambda: npy((1,) * 10)}, "axes"),
    "bytes": ({"a.npy": lambda: npy((1 << 40, 1 << 40))}, "large"),
    "npy header": ({"a.npy": lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff"}, "header"),
    "image": ({"a.tif": lambda: tiff(1 << 17, 1 << 17)}, "memory"),
    "tile": ({"a.tif": lambda: tiff(16, 1 << 15)}, "far larger than the image"),
    "cells": ({"a.csv": lambda: b"1," * 21_000_000}, "20000000 cells"),
    "envi header": ({"a.hdr": lambda: b"ENVI\n" * (4 << 20), "a.img": lambda: b"1"}, "16 MiB"),
    "stated": (
        {"a.hdr": ENVI.format(1 << 17).encode, "a.img.gz": lambda: gzip.compress(b"1")},
        "memory",
    ),
    "expansion": (
        {"a.hdr": ENVI.format(4).encode, "a.img.gz": lambda: gzip.compress(bytes(1 << 24)) * 600},
        "expands to at least twice",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_files(refusal, name):
    files, cause = FILES[name]
    for path, make in files.items():
        Path(path).write_bytes(make()) if make else Path(path).mkdir()
    assert cause in refusal({"source": {"file": next(iter(files))}}, 1)


def test_a_vast_sidecar_is_left_out(gpipe):
    Path("a.tif").write_bytes(tiff(16, 16))
    with open("a.tif.aux.xml", "wb") as file:
        file.truncate(1 << 33)
    roomy = cap(resource.RLIMIT_AS, 3072)
    done = gpipe.run({"source": {"file": "a.tif"}}, "-o", "out.npy", preexec_fn=roomy)
    assert gpipe.warnings == ["sidecar_ignored"]
    assert "16 MiB" in done.stderr


def test_endless_empty_rows(gpipe):
    Path("a.npy").write_bytes(npy((1 << 40, 0))[:-1])
    write("p.yaml", {"source": {"file": "a.npy"}})
    assert "no values" in gpipe("run", "p.yaml", "-o", "a.jsonl", status=1).stderr


def run_capped(limit, mib, *arguments, **variables):
    return subprocess.run(
        [PROGRAM, *arguments],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        preexec_fn=cap(limit, mib),
        env=os.environ | variables,
    )


def least_cap(limit):
    """In MiB: enough for the loader, which is all that --version needs."""
    return next(
        mib for mib in range(16, 1024, 16) if run_capped(limit, mib, "--version").returncode == 0
    )


@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
@pytest.mark.parametrize("stage", ["pca", {"sam": "library.npy"}])
def test_any_memory_cap_gives_the_result_or_a_message(gpipe, random, limit, stage):
    np.save("library.npy", random.random((40, 60)))
    expected = gpipe.apply(
        [stage], random.random((64, 64, 60), "f4") * np.arange(1, 61, dtype="f4")
    )
    pipeline = {"source": {"file": "in.npy"}, "stages": [stage]}
    write("p.yaml", pipeline | {"sinks": [{"file": "out.npy"}, {"zmq": {"bind": endpoint()}}]})
    least, causes = least_cap(limit), ""
    for mib in range(least + 16, least + 1000, 24):
        Path("out.npy").unlink(missing_ok=True)
        done = run_capped(limit, mib, "run", "p.yaml", "--device=cpu", GPIPE_THREADS="4")
        if done.returncode == 0:
            break
        assert done.returncode == 1, done.stderr
        assert "memory" in done.stderr
        causes += done.stderr
    assert "OpenBLAS's work buffer" in causes
    assert_close(np.load("out.npy"), expected, 1e-3)


def test_a_small_stack_limit_does_not_reach_the_threads(gpipe, random):
    expected = gpipe.apply(["pca"], random.random((9, 9, 3), "f4"))
    command = "run", "p.yaml", "--device=cpu", "-o", "capped.npy"
    assert run_capped(resource.RLIMIT_STACK, 0.4, *command).returncode == 0
    assert_close(np.load("capped.npy"), expected, 1e-5)


def test_every_allowed_processor_is_used(gpipe, monkeypatch):
    monkeypatch.delenv("GPIPE_THREADS", raising=False)
    assert f" {min(len(os.sched_getaffinity(0)), 256)} thread" in gpipe("devices").stdout
