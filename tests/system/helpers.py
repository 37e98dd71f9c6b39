import json
import os
import re
from pathlib import Path

import numpy as np
import tifffile

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(os.environ.get("GPIPE", ROOT / "build" / "gpipe")).resolve())
LIBRARY = str(Path(PROGRAM).with_name("libgpipe.so.1"))


def assert_close(got, expected, tolerance):
    """Relative error in the 2-norm. NaNs must be exactly where they are expected."""
    assert got.shape == expected.shape
    missing = np.isnan(expected)
    assert np.array_equal(np.isnan(got), missing)
    error = np.linalg.norm(got[~missing] - expected[~missing])
    assert error <= tolerance * np.linalg.norm(expected[~missing])


def noise(random, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    values = random.normal(size=shape)
    return (values + 1j * random.normal(size=shape) if dtype.kind == "c" else values).astype(dtype)


def results_of(gpipe, stages, array, outputs, **source):
    """The named outputs of one run."""
    np.save("in.npy", array)
    sinks = [{"file": {"from": name, "path": f"out.{name}.npy"}} for name in outputs]
    gpipe.run({"source": {"file": {"path": "in.npy", **source}}, "stages": stages, "sinks": sinks})
    return [np.load(f"out.{name}.npy") for name in outputs]


def tiff_meta(path):
    with tifffile.TiffFile(path) as file:
        return json.loads(file.pages[0].description)["meta"]


def files_under(folder):
    """Hidden ones too."""
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def python_of(page):
    """A page's Python examples as one script, but for those that need an array library."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    return "\n".join(block for block in blocks if not re.search("torch|cupy", block))
