"""SigMF recordings, pipes, and the choice of frames."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from container_helpers import assert_reads, copy, info, refusal
from helpers import noise


def record(samples, datatype, captures=({},), **more):
    samples.tofile("a.sigmf-data")
    stated = {"datatype": datatype, "sample_rate": 1000.0, "version": "1.0.0", **more}
    header = {
        "global": {f"core:{key}": value for key, value in stated.items()},
        "captures": [
            {f"core:{key}": value for key, value in ({"sample_start": 0} | capture).items()}
            for capture in captures
        ],
        "annotations": [],
    }
    Path("a.sigmf-meta").write_text(json.dumps(header))


@pytest.mark.parametrize(
    ("datatype", "stored", "wide", "zero"),
    [
        ("cf32_le", "<f4", "f4", 0),
        ("cf64_be", ">f8", "f8", 0),
        ("ci16_be", ">i2", "i2", 0),
        ("ci8", "i1", "i1", 0),
        ("cu8", "u1", "f4", 128),
        ("cu16_be", ">u2", "f4", 32768),
        ("ci32_le", "<i4", "f8", 0),
        ("ru16_le", "<u2", "u2", 0),
    ],
)
def test_sigmf_types(gpipe, random, datatype, stored, wide, zero):
    parts = noise(random, 2 * 1201, stored.lstrip("<>")).astype(stored)
    record(parts, datatype)
    for path in "a.sigmf-meta", "a.sigmf-data", "a.*":
        assert_reads(gpipe, path, parts.astype(wide) - np.array(zero, wide))


def test_sigmf_by_its_own_library(gpipe, random):
    sigmf = pytest.importorskip("sigmf")
    samples = noise(random, (50, 2), "c8")
    samples.tofile("a.sigmf-data")
    stated = {"core:datatype": "cf32_le", "core:sample_rate": 2e6, "core:num_channels": 2}
    recording = sigmf.SigMFFile(data_file="a.sigmf-data", global_info=stated)
    recording.add_capture(0, {"core:frequency": 915e6})
    recording.tofile("a.sigmf-meta")
    assert_reads(gpipe, "a.sigmf-meta", recording.read_samples())
    found = info(gpipe, "a.sigmf-data")
    assert (found["shape"], found["axes"]) == ([50, 2], "xb")
    assert (found["meta"]["sample_rate_hz"], found["meta"]["frequency_hz"]) == (2e6, 915e6)


def test_sigmf_frames_have_their_capture(gpipe):
    start = {"frequency": 1e6, "datetime": "2024-01-01T00:00:00.5Z"}
    record(np.ones(43, "c8"), "cf32_le", [start, {"sample_start": 20.0, "frequency": 2e6}])
    source = {"path": "a.sigmf-meta", "shape": [2, 5], "partial": "drop"}
    copy(
        gpipe,
        source,
        {"path": "a.jsonl", "add_columns": "time_ns"},
        [{"expr": "real(v) * meta.frequency_hz"}],
    )
    rows = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert [row["data"][0][0] for row in rows] == [1e6, 1e6, 2e6, 2e6]
    assert rows[1]["time_ns"] == 1704067200_510000000
    copy(gpipe, "a.sigmf-meta")
    assert gpipe.warnings == ["several_frequencies"]
    assert info(gpipe, "a.sigmf-data", "--dtype=uint8", "--shape=auto")["format"] == "raw"
    record(np.ones(4), "cf64_le", num_channels="2")
    assert "core:num_channels is not a number" in refusal(gpipe, "a.sigmf-data")
    record(np.ones(4), "cf128")
    assert "core:datatype" in refusal(gpipe, "a.sigmf-data")
    Path("a.sigmf-data").unlink()
    assert ".sigmf-data file is missing" in refusal(gpipe, "a.sigmf-meta")


def test_a_range_of_frames(gpipe, random):
    array = noise(random, (40, 3, 4), "u2")
    array.tofile("a.raw")
    tifffile.imwrite("a.tif", array, photometric="minisblack", metadata=None)
    for source in {"path": "a.raw", "dtype": "uint16", "shape": [3, 4]}, {"path": "a.tif"}:
        assert_reads(gpipe, source | {"frames": [5, 99]}, array[5:])
        assert_reads(gpipe, source | {"frames": [2, 4], "stack": "z"}, array[2:4])
        assert_reads(gpipe, source | {"frames": [2, 4], "block": 2}, array[2:4])
        assert "has 40 frames" in copy(gpipe, source | {"frames": [40, 41]}, status=1).stderr
        assert "after its start" in copy(gpipe, source | {"frames": [4, 4]}, status=2).stderr


@pytest.mark.parametrize("shape", [[3, 4], ["auto", 12]])
def test_an_unfinished_last_frame(gpipe, shape):
    np.arange(41, dtype="u2").tofile("a.raw")
    source = {"path": "a.raw", "dtype": "uint16", "shape": shape}
    assert "`partial: drop`" in copy(gpipe, source, status=1).stderr
    assert_reads(gpipe, source | {"partial": "drop"}, np.arange(36, dtype="u2"))
    assert gpipe.warnings == ["partial_frame"]


def test_a_pipe(gpipe, random):
    array = noise(random, (5, 300, 101), "i2")
    Path("in.raw").write_bytes(
        b"head" + np.pad(array, [(0, 0), (0, 0), (2, 0)]).astype(">i2").tobytes() + b"end"
    )
    source = {"path": "-", "dtype": "int16", "shape": [300, 101], "byte_order": "big"}
    source |= {"offset": 4, "row_header": 4}

    def run(expected, status=0, **more):
        with open("in.raw", "rb") as file:
            errors = copy(gpipe, source | more, stdin=file, status=status).stderr
        assert Path("out.raw").read_bytes() == expected.tobytes()
        return errors

    assert "ends after 3 of" in run(array, 1)
    run(array, partial="drop", block=77)
    run(array[1:3], frames=[1, 3])
    gpipe("check", "p.yaml")
    assert "needs a file source" in gpipe("run", "p.yaml", "--resume", status=2).stderr
    assert "whole shape" in copy(gpipe, source | {"shape": ["auto", 4]}, status=2).stderr
