"""Reading and writing files, checked with other software."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import files_under, noise, tiff_meta
from PIL import Image

DTYPES = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]


def relay(source, *sinks):
    return {"source": {"file": source}, "sinks": [{"file": sink} for sink in sinks]}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_is_relayed_untouched(gpipe, random, dtype):
    array = noise(random, (5, 7), dtype)
    np.save("in.npy", array)
    gpipe.run(relay({"path": "in.npy"}, {"path": "a.npy"}, {"path": "a.tif"}, {"path": "a.raw"}))
    for got in np.load("a.npy"), tifffile.imread("a.tif"):
        assert got.dtype == array.dtype
        assert np.array_equal(got, array)
    assert Path("a.raw").read_bytes() == array.tobytes()


@pytest.mark.parametrize(("dtype", "part"), [("cint8", "int8"), ("cint16", "int16")])
@pytest.mark.parametrize("axes", ["yxb", "byx"])
def test_complex_integers(gpipe, random, dtype, part, axes):
    parts = noise(random, (2, 300, 40, 2), part)
    parts.tofile("in.bin")
    source = {"path": "in.bin", "dtype": dtype, "shape": [2, 300, 40], "axes": axes}
    gpipe.run(relay(source, {"path": "a.npy"}, {"path": "a.tif"}))
    expected = parts[..., 0] + 1j * parts[..., 1]
    assert np.array_equal(np.load("a.npy"), expected)
    assert np.array_equal(tifffile.imread("a.tif"), expected)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24, dtype=">i4").reshape(2, 3, 4),
        np.asfortranarray(np.arange(24.0).reshape(2, 3, 4)),
        (np.arange(6) * (1 + 2j)).astype(">c8"),
        np.array([[True, False]]),
        np.zeros((0, 3)),
    ],
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_as_numpy_writes_it(gpipe, array, version):
    with open("no_extension", "wb") as file:
        np.lib.format.write_array(file, array, version)
    gpipe.run(relay({"path": "no_extension"}, {"path": "a.npy"}))
    assert np.array_equal(np.load("a.npy"), array)


@pytest.mark.parametrize(("shape", "frames"), [(["auto", 1000], 1), ([1000, 1000], 3)])
def test_raw_with_headers_and_big_endian(gpipe, random, shape, frames):
    rows = np.zeros(3000, [("header", "V5"), ("samples", ">i2", 1000)])
    rows["samples"] = noise(random, (3000, 1000), "int16")
    Path("in.dat").write_bytes(b"file header" + rows.tobytes())
    source = {"path": "in.dat", "dtype": "int16", "shape": shape}
    source |= {"offset": 11, "row_header": 5, "byte_order": "big"}
    assert gpipe.run(relay(source, {"path": "a.raw"})).report["frames"]["out"] == frames
    assert np.array_equal(np.fromfile("a.raw", "<i2"), rows["samples"].ravel())


@pytest.mark.parametrize(
    ("axes", "stored"), [("yxb", "yxb"), ("byx", "byx"), ("ybx", "byx"), ("xyb", "xyb")]
)
def test_tiff_bands(gpipe, random, axes, stored):
    array = noise(random, (5, 600, 700), "float32")
    gpipe.apply([], array, "a.tif", axes=axes, meta={"note": 'é <b> "q"'})
    assert np.array_equal(
        tifffile.imread("a.tif"), array.transpose([axes.index(a) for a in stored])
    )
    assert tiff_meta("a.tif") == {"note": 'é <b> "q"'}


@pytest.mark.parametrize(
    ("dtype", "shape", "axes"),
    [
        ("uint8", (9, 7), "yx"),
        ("uint16", (9, 7), "yx"),
        ("uint8", (3, 9, 7), "byx"),
        ("uint16", (2101, 4099), "yx"),
        ("uint8", (2, 300000), "yx"),
    ],
)
def test_png(gpipe, random, dtype, shape, axes):
    array = noise(random, shape, dtype)
    gpipe.apply([], array, "a.png", axes=axes)
    expected = np.moveaxis(array, 0, -1) if axes == "byx" else array
    assert np.array_equal(np.asarray(Image.open("a.png")), expected)


def save_numbered(*numbers):
    for number in numbers:
        np.save(f"in{number}.npy", np.full((2, 3), number, "uint8"))


@pytest.mark.engine
def test_a_glob_fills_one_tiff_in_natural_order(gpipe):
    save_numbered(10, 9, 100, 1)
    gpipe.run(relay({"path": "in*.npy"}, {"path": "a/b/all.tif"}, {"path": "{seq:02}-{stem}.png"}))
    assert tifffile.imread("a/b/all.tif", key=range(4))[:, 0, 0].tolist() == [1, 9, 10, 100]
    assert np.asarray(Image.open("02-in10.png"))[0, 0] == 10


def test_a_path_written_twice_fails_the_later_frame(gpipe):
    save_numbered(1, 2)
    result = gpipe.run(relay({"path": "in*.npy"}, {"path": "a.npy"}), status=1)
    assert [failure["input"] for failure in result.report["failures"]] == ["in2.npy"]
    assert "{seq}" in result.stderr
    assert np.load("a.npy")[0, 0] == 1


@pytest.mark.parametrize("path", ["in2.npy", "new/../in2.npy", "link/in2.npy"])
def test_an_input_is_never_overwritten(gpipe, path):
    save_numbered(1, 2)
    Path("link").symlink_to(".")
    result = gpipe.run(relay({"path": "in*.npy"}, {"path": path}), status=1)
    assert "is an input" in result.stderr
    assert np.load("in2.npy")[0, 0] == 2


@pytest.mark.parametrize(
    ("if_exists", "status", "contents"),
    [
        ("replace", 0, {"a.raw": b"\1" * 6}),
        ("skip", 0, {"a.raw": b"old"}),
        ("fail", 1, {"a.raw": b"old"}),
        ("number", 0, {"a.raw": b"old", "a_1.raw": b"\1" * 6}),
    ],
)
def test_if_exists(gpipe, if_exists, status, contents):
    save_numbered(1)
    Path("out").mkdir()
    Path("out/a.raw").write_bytes(b"old")
    sink = {"path": "out/a.raw", "if_exists": if_exists, "sync": True}
    gpipe.run(relay({"path": "in1.npy"}, sink), status=status)
    assert {name: Path("out", name).read_bytes() for name in files_under("out")} == contents


def test_a_raw_file_takes_only_rows_like_its_first(gpipe):
    for index, (shape, dtype) in enumerate(
        [((2, 3), "u1"), ((3, 2), "u1"), ((2, 3), "i1"), ((1, 3), "u1")]
    ):
        np.save(f"in{index}.npy", np.full(shape, index, dtype))
    error = gpipe.run(relay({"path": "in*.npy"}, {"path": "a.raw"}), status=1).stderr
    assert error.count("cannot follow") == 2
    assert np.fromfile("a.raw", "u1").tolist() == [0] * 6 + [3] * 3


@pytest.mark.parametrize("name", ["out.raw", "out.tif", "out{seq}.npy"])
def test_large_frames_are_written_whole_in_either_way(gpipe, random, name):
    """Writes of over 4 MiB take turns between a mapping and plain calls."""
    frames = random.integers(0, 256, (17, 2053, 2063), np.uint8)
    np.save("in.npy", frames)
    gpipe.run({"source": {"file": {"path": "in.npy", "axes": "tyx"}}, "stages": []}, "-o", name)
    if name == "out.raw":
        assert Path(name).read_bytes() == frames.tobytes()
    elif name == "out.tif":
        assert np.array_equal(tifffile.imread(name, key=range(17)), frames)
        assert Path(name).stat().st_size < frames.nbytes + 9999
    else:
        assert np.array_equal([np.load(f"out{i}.npy") for i in range(17)], frames)
