"""Zarr as zarr-python and tensorstore write it."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from container_helpers import (
    DTYPES,
    assert_reads,
    assert_survivors,
    compressible,
    copy,
    flip_bytes,
    info,
    random_shapes,
    refusal,
    resume,
    survivors,
)

numcodecs = pytest.importorskip("numcodecs")
tensorstore = pytest.importorskip("tensorstore")
zarr = pytest.importorskip("zarr")


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def fill_part(random, store, array):
    """Leaves the first rows unwritten in half of all cases."""
    first = int(random.integers(len(array)) * random.integers(2))
    store[first:] = array[first:]


def fill_value(random, dtype):
    if dtype.kind in "iu":
        return pick(random, 0, 7, int(np.iinfo(dtype).max), int(np.iinfo(dtype).min))
    return pick(random, 0, 0.1, -np.inf, np.nan) if dtype.kind == "f" else pick(random, 0, 1 - 2j)


@pytest.mark.parametrize("seed", range(4))
def test_random_layouts_of_version_2(gpipe, seed):
    random = np.random.default_rng(seed)
    for _ in range(10):
        shape, chunks = random_shapes(random)
        dtype = np.dtype(random.choice(["<", ">"]) + random.choice(DTYPES))
        blosc = numcodecs.Blosc(pick(random, "lz4", "zstd", "zlib"), shuffle=pick(random, 0, 1, 2))
        others = numcodecs.Zstd(), numcodecs.Zlib(), numcodecs.GZip(), numcodecs.LZ4()
        filters = [numcodecs.Shuffle(dtype.itemsize)]
        if dtype.str in ("<i2", "<u4"):
            filters.insert(0, numcodecs.Delta(dtype.str))
        stored = zarr.create_array(
            "a.zarr",
            shape=shape,
            chunks=chunks,
            dtype=dtype,
            zarr_format=2,
            overwrite=True,
            order=pick(random, "C", "F"),
            fill_value=fill_value(random, dtype),
            compressors=pick(random, None, blosc, blosc, *others),
            filters=pick(random, None, filters),
            chunk_key_encoding={"name": "v2", "separator": pick(random, ".", "/")},
            attributes={"not JSON": [float("nan"), 'a\\"NaN']},
        )
        fill_part(random, stored, compressible(random, shape, dtype))
        assert_reads(gpipe, "a.zarr/", stored[...])


@pytest.mark.parametrize("seed", range(3))
def test_random_layouts_of_version_3(gpipe, seed):
    random, codecs = np.random.default_rng(seed), zarr.codecs
    for _ in range(8):
        (shape, chunks), dtype = random_shapes(random), np.dtype(random.choice(DTYPES))
        compressors = [codecs.ZstdCodec(), codecs.BloscCodec(), codecs.GzipCodec()]
        stored = zarr.create_array(
            "a.zarr",
            name="group/array",
            shape=shape,
            chunks=chunks,
            shards=pick(random, None, tuple(n * int(random.integers(1, 4)) for n in chunks)),
            dtype=dtype,
            overwrite=True,
            fill_value=fill_value(random, dtype),
            serializer=codecs.BytesCodec(endian=pick(random, "little", "big")),
            compressors=[pick(random, *compressors), codecs.Crc32cCodec()][: random.integers(3)],
        )
        fill_part(random, stored, compressible(random, shape, dtype))
        assert_reads(gpipe, "a.zarr::group/array", stored[...])


def tensorstore_codecs(random, chunks, depth):
    """A chain for chunks of this shape, with `depth` levels of shards."""
    order = pick(random, np.arange(len(chunks)), random.permutation(len(chunks))).tolist()
    endian = {"name": "bytes", "configuration": {"endian": pick(random, "little", "big")}}
    chain = [{"name": "transpose", "configuration": {"order": order}}]
    if depth == 0:
        names = random.permutation(["gzip", "zstd", "blosc", "crc32c"])[: random.integers(3)]
        return [*chain, endian, *({"name": str(name)} for name in names)]
    inner = [chunks[axis] // pick(random, 1, 2) for axis in order]
    shard = {
        "chunk_shape": inner,
        "codecs": tensorstore_codecs(random, inner, depth - 1),
        "index_codecs": [endian, {"name": "crc32c"}][: random.integers(1, 3)],
        "index_location": pick(random, "start", "end"),
    }
    return [*chain, {"name": "sharding_indexed", "configuration": shard}]


@pytest.mark.parametrize("depth", range(3))
def test_random_layouts_of_tensorstore(gpipe, depth):
    random = np.random.default_rng(depth)
    for _ in range(10):
        (shape, chunks), dtype = random_shapes(random), np.dtype(random.choice(DTYPES))
        chunks = [size * 2**depth for size in chunks]
        metadata = {
            "shape": shape,
            "data_type": dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
            "chunk_key_encoding": {"name": pick(random, "default", "v2")},
            "codecs": tensorstore_codecs(random, chunks, depth),
        }
        place = {"driver": "file", "path": "a.zarr"}
        spec = {"driver": "zarr3", "kvstore": place, "metadata": metadata}
        spec["context"] = {"file_io_sync": False}
        stored = tensorstore.open(spec, create=True, delete_existing=True).result()
        fill_part(random, stored, compressible(random, shape, dtype))
        assert_reads(gpipe, "a.zarr", stored.read().result())


def save(path, array, **options):
    zarr.create_array(path, data=array, overwrite=True, **options)


def test_damage_fails_only_the_frames_that_need_it(gpipe, random):
    array = random.poisson(2, (12, 30, 40)).astype("u2")
    save("a.zarr", array, chunks=(1, 15, 40), shards=(2, 30, 40))
    flip_bytes("a.zarr/c/0/0/0", Path("a.zarr/c/0/0/0").stat().st_size - 20)
    flip_bytes("a.zarr/c/2/0/0", 0)
    Path("a.zarr/c/4/0/0").write_bytes(b"")
    Path("a.zarr/c/5/0/0").unlink()
    Path("a.zarr/c/5/0/0").symlink_to("elsewhere")
    frames, errors = survivors(gpipe, "a.zarr")
    assert_survivors(frames, array, [2, 3, 5, 6, 7])
    for cause in "checksum is wrong", "zstd data is damaged", "truncated", "link to a file":
        assert cause in errors


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"chunks": [1 << 20, 1 << 20]}, "limit of 4 GiB"),
        ({"chunks": [0, 1]}, "not a list of 2 sizes"),
        ({"shape": [1 << 40, 1, 1], "chunks": [1, 1, 1]}, "limit of 2^32"),
        ({"shape": []}, "0 axes"),
        ({"dtype": "<U3"}, "not a number"),
        ({"compressor": {"id": "lzma"}}, "codec 'lzma' is unknown"),
        ({"fill_value": "many"}, "fill_value"),
        ({"zarr_format": 4}, "not 2 or 3"),
    ],
)
def test_bad_metadata(gpipe, change, cause):
    save("a.zarr", np.ones((2, 3), "u1"), zarr_format=2)
    path = Path("a.zarr/.zarray")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert cause in refusal(gpipe, "a.zarr")


def test_groups_names_and_coordinates(gpipe):
    group = zarr.open_group("a.zarr")
    names = ["time", "lat", "lon"]
    group.create_array("heat", data=np.ones((2, 3, 4), "i2"), dimension_names=names, fill_value=-9)
    group.create_array("time", data=np.array([5.0, 7.0]), attributes={"units": "h"})
    found = info(gpipe, "a.zarr")
    assert (found["frames"], found["axes"]) == (2, "yx")
    tags = {"nodata": -9, "frame_interval": {"value": 2, "unit": "h"}}
    assert found["meta"] == {"gpipe": tags, "coordinates": {"time": 5}}
    group.create_array("more/rain", data=np.ones((2, 2)))
    for path in "a.zarr", "a.zarr::absent":
        assert "/heat (int16 2 x 3 x 4), /more/rain" in refusal(gpipe, path)
    assert "leads out" in refusal(gpipe, "a.zarr::../a.zarr/heat")
    assert "an input" in copy(gpipe, "a.zarr/heat", "a.zarr", status=1).stderr


def add_image(group, array, position):
    group.create_array("s0", data=array)
    axes = [{"name": "t", "type": "time", "unit": "second"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    steps = [{"type": "scale", "scale": [3, 0.5, 0.25]}]
    steps += [{"type": "translation", "translation": [0, 0, position]}]
    level = {"path": "s0", "coordinateTransformations": steps}
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [level]}]


@pytest.mark.parametrize("kind", ["plate", "bioformats2raw", "axis"])
def test_stages_with_state_do_not_mix_positions(gpipe, device, random, kind):
    array = random.integers(0, 99, (2, 3, 4, 5)).astype("f4")
    root = zarr.open_group("a.zarr", zarr_format=3 if kind == "axis" else 2)
    if kind == "axis":
        root.create_array("all", data=array, dimension_names=["position", "t", "y", "x"])
    elif kind == "plate":
        root.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/1"}]}
        for row, images in zip("AB", array, strict=True):
            root.create_group(f"{row}/1").attrs["well"] = {"images": [{"path": "0"}]}
            add_image(root.create_group(f"{row}/1/0"), images, 100)
    else:
        root.attrs["bioformats2raw.layout"] = 3
        for number, images in enumerate(array):
            add_image(root.create_group(str(number)), images, 100)
    means = np.stack([array[:, :2].mean(1), array[:, 2]], 1)
    assert_reads(gpipe, "a.zarr", means, [{"average": {"frames": 2}}])
    copy(gpipe, "a.zarr", "series{meta.gpipe.series}.raw")
    assert Path("series1.raw").read_bytes() == array[1].tobytes()
    copy(gpipe, "a.zarr", "b.ome.tif")
    assert_reads(gpipe, "b.ome.tif", means, [{"average": {"frames": 2}}])
    if kind == "plate":
        meta = info(gpipe, "a.zarr")["meta"]
        assert (meta["series_name"], meta["position"]) == ("A/1/0", {"x": 100})
        assert meta["gpipe"]["spacing"] == {"unit": "micrometer", "y": 0.5, "x": 0.25}
        assert meta["gpipe"]["frame_interval"] == {"value": 3, "unit": "second"}
        shutil.rmtree("a.zarr/B/1/0")
        assert "B/1/0, which is missing" in refusal(gpipe, "a.zarr")


def test_globs_parameters_and_resuming(gpipe):
    for name in "a", "b":
        save(f"in/{name}.zarr", np.full((2, 3, 4), ord(name), "u1"))
    save("gain.zarr", np.full((1, 1), 2.0))
    stages = [{"convolve": {"kernel": "gain.zarr"}}]
    copy(gpipe, "in/*", "out/{stem}.zarr", stages)

    def run():
        return resume(gpipe), zarr.open("out/b.zarr")["0"][1, 0, 0]

    assert run() == (0, 196)
    zarr.open("in/b.zarr")[1] = 5
    assert run() == (2, 10)
    zarr.open("gain.zarr")[...] = 3
    assert run() == (4, 15)


def test_real_folders(gpipe, real_data):
    for name, level in ("5d_dataset_v4.ome.zarr", "0"), ("idr0062_6001240_v0.5.ome.zarr", "2"):
        path = real_data / "containers" / name
        assert_reads(gpipe, str(path), zarr.open(path, mode="r")[level][...])
    assert info(gpipe, f"{path}/2")["meta"]["gpipe"]["band_names"] == ["LaminB1", "Dapi"]


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize("spelling", ["uint16", "u2", "<u2"])
def test_delta_takes_any_spelling_of_its_type(gpipe, spelling):
    values = np.arange(60, dtype="u2").reshape(6, 10) ** 2
    delta = zarr.codecs.numcodecs.Delta(dtype=spelling)
    zarr.create_array("a.zarr", data=values, filters=[delta])
    copy(gpipe, "a.zarr", "out.npy")
    assert np.array_equal(np.load("out.npy"), values)


def test_xarrays_fill_value_is_nodata(gpipe):
    attributes = {"_FillValue": base64.b64encode(np.float64(-9999).tobytes()).decode()}
    zarr.create_array("a.zarr", data=np.float32([[1, -9999, 3]]), attributes=attributes)
    copy(gpipe, "a.zarr", "out.npy", [{"reduce": {"op": "mean"}}])
    assert np.load("out.npy") == [2]
