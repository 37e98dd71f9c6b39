"""Other programs read the HDF5, Zarr, OME-TIFF and compressed TIFF that gpipe writes."""

import json
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from container_helpers import DTYPES, assert_reads, compressible, copy, info
from helpers import files_under

h5py = pytest.importorskip("h5py")
pytest.importorskip("hdf5plugin")
zarr = pytest.importorskip("zarr")

META = {
    "sample": "é <&>",
    "gpipe": {
        "spacing": {"unit": "um", "z": 2.0, "y": 0.5, "x": 0.25},
        "frame_interval": {"value": 30.0, "unit": "ms"},
        "band_names": ['a "<µ>"', "b"],
        "nodata": 9.0,
    },
}


def load(path, name=None):
    if path.endswith(".zarr"):
        return zarr.open(path, mode="r")[name or "0"][...]
    with h5py.File(path) as file:
        return file[f"entry/{name or 'data/data'}"][...]


def source_of(array, axes, **options):
    np.save("in.npy", array)
    return {"path": "in.npy", "axes": axes, **options}


@pytest.mark.parametrize(
    ("path", "compression"),
    [("a.h5", "bslz4")]
    + [(path, way) for path in ("a.h5", "a.zarr") for way in ("none", "deflate", "zstd", "blosc")],
)
def test_every_type_and_size(gpipe, random, path, compression):
    shapes = [(1, 1), (700, 53), (3, 7, 11), (2, 2, 3, 5, 7), (2, 701, 1009), (1, 3, 9001)]
    for number, dtype in enumerate(DTYPES):
        array = compressible(random, shapes[number % len(shapes)], dtype)
        axes = "t" + "bzyx"[1 - array.ndim :]
        copy(gpipe, source_of(array, axes), {"path": path, "compression": compression})
        assert load(path).tobytes() == array.tobytes()
        assert load(path, "frames/seq").tolist() == list(range(len(array)))
        assert_reads(gpipe, path, array)
    assert {name for name in files_under(".") if name.startswith(".")} == set()


@pytest.mark.parametrize("path", ["a.h5", "a.zarr", "a.tif", "a.ome.tif"])
def test_compression_shrinks(gpipe, random, path):
    array = random.poisson(1, (20, 100, 100)).astype("u4")
    copy(gpipe, source_of(array, "tyx"), {"path": path, "compression": "zstd"})
    files = Path(path).rglob("*") if path.endswith("zarr") else [Path(path)]
    assert sum(file.stat().st_size for file in files if file.is_file()) < array.nbytes / 5


@pytest.mark.parametrize("path", ["a.nxs", "a.zarr", "a.ome.tif"])
@pytest.mark.parametrize("axes", ["tzbyx", "tzyxb", "tbzxy"])
def test_frames_come_back_as_they_were(gpipe, random, path, axes):
    shape = [{"t": 3, "b": 2, "z": 4, "y": 5, "x": 6}[axis] for axis in axes]
    array = compressible(random, shape, "u2")
    copy(gpipe, source_of(array, axes, meta=META), path)
    assert_reads(gpipe, path, array)
    found = info(gpipe, path)
    assert (found["frames"], found["axes"], found["meta"]) == (3, axes[1:], META)


def test_nexus(gpipe, random):
    from nexusformat.nexus import nxload

    array = compressible(random, (3, 2, 5, 6), "i2")
    copy(gpipe, source_of(array, "tbyx", meta=META), {"path": "a.nxs", "compression": "deflate"})
    data = nxload("a.nxs").plottable_data
    assert (data.nxpath, data.nxclass) == ("/entry/data", "NXdata")
    assert np.array_equal(data.nxsignal.nxdata, array)
    assert data.nxaxes[3].nxdata.tolist() == [0, 0.25, 0.5, 0.75, 1, 1.25]
    with h5py.File("a.nxs") as file:
        stored = file["entry/data/data"]
        assert ([axis.label for axis in stored.dims], stored.fillvalue) == (list("tcyx"), 9)
        assert json.loads(file["entry/frames/meta"][...].tobytes()) == META


@pytest.mark.parametrize("axes", ["tyx", "tyxb", "tzbyx"])
def test_ome_zarr(gpipe, random, axes):
    from ome_zarr_models.v05 import Image

    array = compressible(random, [2 if axis == "b" else 3 + n for n, axis in enumerate(axes)], "u2")
    copy(gpipe, source_of(array, axes, meta=META), "a.zarr")
    image = Image.from_zarr(zarr.open_group("a.zarr", mode="r")).attributes.ome.multiscales[0]
    order = "".join(axis.name for axis in image.axes).replace("c", "b")
    assert order == "".join(axis for axis in "tbzyx" if axis in axes)
    assert np.array_equal(load("a.zarr"), np.einsum(f"{axes}->{order}", array))
    scale = image.datasets[0].coordinateTransformations[0].scale
    assert (scale[0], scale[-1]) == (30, 0.25)
    assert (image.axes[0].unit, image.axes[-1].unit) == ("millisecond", "micrometer")


@pytest.mark.parametrize("path", ["a.h5", "a.zarr"])
def test_tables_groups_and_strips(gpipe, path):
    images = np.zeros((4, 9, 9), "u1")
    images[0, ::4, 1] = images[2, 2, ::2] = 1
    sinks = [{"file": {"from": "label.objects", "path": name}} for name in (path, "a.csv")]
    gpipe.run({"source": {"file": source_of(images, "tyx")}, "stages": ["label"], "sinks": sinks})
    assert np.array_equal(load(path), np.loadtxt("a.csv", delimiter=",", skiprows=1))
    assert [layout["shape"][0] for layout in info(gpipe, path)["layouts"]] == [3, 0, 5, 0]
    copy(gpipe, path, "b.csv")
    assert Path("b.csv").read_text() == Path("a.csv").read_text()
    copy(gpipe, source_of(images, "tyx"), path, [{"group": {"frames": 2}}])
    assert np.array_equal(load(path), images)
    copy(gpipe, source_of(images, "ytx"), path)
    assert info(gpipe, path)["axes"] == "ytx"
    copy(gpipe, source_of(images, "tyx", block=5), {"path": path, "compression": "zstd"})
    assert np.array_equal(load(path), images.reshape(1, 36, 9))


def test_complex_integers(gpipe):
    pairs = np.arange(-6, 6, dtype="i2")
    pairs.tofile("in.raw")
    for path in "a.h5", "a.zarr":
        copy(gpipe, {"path": "in.raw", "dtype": "cint16", "shape": [2, 3]}, path)
    assert load("a.h5")["i"].ravel().tolist() == pairs[1::2].tolist()
    assert_reads(gpipe, "a.h5", pairs)
    assert_reads(gpipe, "a.zarr", pairs.astype("f4"))


@pytest.mark.parametrize("path", ["a.h5", "a.zarr"])
def test_named_arrays_and_earlier_files(gpipe, path):
    source = source_of(np.ones((2, 3, 4), "u1"), "tyx")
    for _ in range(2):
        copy(gpipe, source, f"{path}::/entry/mine/result")
    assert load(path, "mine/result" if path == "a.h5" else "entry/mine/result").shape == (2, 3, 4)
    assert info(gpipe, path)["frames"] == 2
    assert "holds other data" in copy(gpipe, source, f"{path}::/other", status=1).stderr
    assert "exists" in copy(gpipe, source, {"path": path, "if_exists": "fail"}, status=1).stderr
    copy(gpipe, source, {"path": path, "if_exists": "number"})
    assert info(gpipe, path.replace("a.", "a_1.", 1))["frames"] == 2
    np.save("other.npy", np.ones((5, 5), "u1"))
    assert "cannot follow" in copy(gpipe, ["in.npy", "other.npy"], path, status=1).stderr
    assert [name for name in files_under(".") if name.startswith(".")] == []


@pytest.mark.parametrize("path", ["a.h5", "a.zarr", "a.ome.tif"])
@pytest.mark.parametrize("room", [0, 3000, 100000])
def test_a_full_disk_fails_the_frames_and_keeps_the_old_file(gpipe, random, path, room):
    copy(gpipe, source_of(old := np.ones((2, 3), "u2"), "yx"), path)
    source = source_of(compressible(random, (3, 400, 500), "u2"), "tyx")
    before = files_under(".")

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = copy(gpipe, source, path, status=1, preexec_fn=limit)
    assert result.report["frames"]["failed"] == 3
    assert f"{path}: cannot write: File too large" in result.stderr
    assert files_under(".") == before
    assert_reads(gpipe, path, old)


def test_settings_and_folders_that_are_refused(gpipe):
    source = source_of(np.ones((3, 4), "u8"), "yx")
    for sink, cause in (
        ({"path": "a.zarr", "compression": "bslz4"}, "give deflate or zstd or blosc"),
        ({"path": "a.npy", "compression": "zstd"}, "write .tif, .h5 or .zarr"),
        ({"path": "a.tif", "tile": 100}, "multiple of 16"),
        ("a.tif::/data", "only HDF5 and Zarr"),
    ):
        assert cause in copy(gpipe, source, sink, status=2).stderr
    copy(gpipe, source, "a.ome.tif")
    assert (gpipe.warnings, tifffile.imread("a.ome.tif").dtype) == (["not_ome"], "u8")
    for path in "a.h5", "a.zarr":
        np.save("empty.npy", np.ones((0, 3)))
        assert "no empty frames" in copy(gpipe, "empty.npy", path, status=1).stderr
        assert not Path(path).exists()
    Path("mine.zarr").mkdir()
    Path("mine.zarr/notes").write_text("kept")
    assert "not a Zarr folder" in copy(gpipe, source, "mine.zarr", status=1).stderr
    assert files_under("mine.zarr") == ["notes"]


@pytest.mark.parametrize("compression", ["none", "deflate"])
def test_ome_tiff(gpipe, random, compression):
    array = compressible(random, (3, 4, 5, 6, 2), "u2")
    sink = {"path": "a.ome.tif", "compression": compression}
    copy(gpipe, source_of(array, "tzyxb", meta=META), sink)
    with tifffile.TiffFile("a.ome.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == ("ome", "TZCYX")
        assert np.array_equal(file.asarray(), np.moveaxis(array, -1, 2))
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [channel["Name"] for channel in pixels["Channel"]] == META["gpipe"]["band_names"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (0.25, "µm")
    assert (pixels["TimeIncrement"], pixels["TimeIncrementUnit"]) == (30, "ms")
    colors = {"gpipe": {"color_interpretation": ["red", "green", "blue"]}}
    copy(
        gpipe, source_of(picture := compressible(random, (5, 6, 3), "u1"), "yxb", meta=colors), sink
    )
    assert np.array_equal(tifffile.imread("a.ome.tif"), picture)
    assert b"Size is 6, 5" in subprocess.check_output(["gdalinfo", "a.ome.tif"])


@pytest.mark.parametrize(("compression", "tile"), [("deflate", 0), ("zstd", 32), ("none", 16)])
def test_tiff_compression_and_tiles(gpipe, random, compression, tile):
    sink = {"path": "a.tif", "compression": compression, "tile": tile}
    for dtype, axes in ("u1", "yxb"), ("i2", "byx"), ("u4", "ybx"), ("f4", "yxb"), ("c8", "byx"):
        array = compressible(random, [{"y": 301, "x": 257, "b": 3}[axis] for axis in axes], dtype)
        copy(gpipe, source_of(array, axes), sink)
        assert_reads(gpipe, "a.tif", array)
        convert = ["gdal_translate", "-q", "-of", "ENVI", "-co", "INTERLEAVE=BSQ", "a.tif", "b.img"]
        subprocess.run(convert, check=True)
        assert Path("b.img").read_bytes() == np.einsum(f"{axes}->byx", array).tobytes()
    copy(gpipe, source_of(array[0], "yx", block=50), sink)
    assert_reads(gpipe, "a.tif", array[0])


def test_a_large_compressed_image_has_tiles(gpipe):
    array = np.resize(np.arange(251, dtype="u1"), (600, 4100))
    copy(gpipe, source_of(array, "yx"), {"path": "a.tif", "compression": "deflate"})
    with tifffile.TiffFile("a.tif") as file:
        assert file.pages[0].is_tiled
        assert np.array_equal(file.asarray(), array)
