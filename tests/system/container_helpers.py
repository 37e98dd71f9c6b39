"""Reading and writing HDF5 and Zarr through gpipe."""

import json
from pathlib import Path

import numpy as np
from helpers import noise

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]


def copy(gpipe, source, sink="out.raw", stages=(), *arguments, **options):
    pipeline = {"source": {"file": source}, "stages": list(stages), "sinks": [{"file": sink}]}
    return gpipe.run(pipeline, *arguments, **options)


def assert_reads(gpipe, source, expected, stages=(), **options):
    """gpipe's frames, one after another, must have just these bytes."""
    copy(gpipe, source, "out.raw", stages, **options)
    expected = np.asarray(expected)
    little = expected.astype(expected.dtype.newbyteorder("<"))
    assert Path("out.raw").read_bytes() == little.tobytes()


def resume(gpipe):
    """How many frames the last pipeline still has to do."""
    report = json.loads(gpipe("run", "p.yaml", "--resume", "--report=-").stdout)
    return report["frames"]["in"]


def info(gpipe, path, *flags):
    return json.loads(gpipe("info", "--json", path, *flags).stdout)


def refusal(gpipe, path):
    return copy(gpipe, str(path), status=1).stderr


def survivors(gpipe, source, stages=(), **options):
    """The frames that do not fail, by seq, and the errors of the others."""
    result = copy(gpipe, source, "good/{seq}.npy", stages, status=1, **options)
    paths = sorted(Path("good").glob("*.npy"), key=lambda path: int(path.stem))
    frames = {int(path.stem): np.load(path) for path in paths}
    for path in paths:
        path.unlink()
    return frames, result.stderr


def assert_survivors(frames, expected, seqs):
    assert list(frames) == list(seqs)
    for seq, frame in frames.items():
        assert np.array_equal(frame, expected[seq])


def compressible(random, shape, dtype):
    """Half small counts and half noise."""
    values = random.poisson(3, shape).astype(dtype)
    values.flat[: values.size // 2] = noise(random, values.size // 2, np.dtype(dtype).str[1:])
    return values


def random_shapes(random):
    """An array's shape, and one for chunks that need not divide it."""
    rank = int(random.integers(1, 6))
    shape = random.integers(1, [3000, 90, 23, 11, 7][rank - 1], rank)
    return tuple(map(int, shape)), tuple(int(random.integers(n // 8, n) + 1) for n in shape)


def flip_bytes(path, offset, count=8):
    with open(path, "r+b") as file:
        file.seek(offset)
        content = bytes(byte ^ 0xA5 for byte in file.read(count))
        file.seek(offset)
        file.write(content)
