"""HDF5 as h5py and hdf5plugin write it."""

import json
import os
import re
import struct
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
from helpers import assert_close

h5py = pytest.importorskip("h5py")
hdf5plugin = pytest.importorskip("hdf5plugin")

FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffle gzip fletcher": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "lz4": hdf5plugin.LZ4(nbytes=1000),
    "bslz4": hdf5plugin.Bitshuffle(),
    "bitshuffle": hdf5plugin.Bitshuffle(nelems=64, cname="none"),
    "bszstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "zstd": {**hdf5plugin.Zstd(), "shuffle": True},
    "blosc": hdf5plugin.Blosc("lz4", shuffle=2),
    "blosc zstd": hdf5plugin.Blosc("zstd"),
}


def save(path, array, name="data", libver=None, **options):
    with h5py.File(path, "w", libver=libver) as file:
        file.create_dataset(name, data=array, **options)


@pytest.mark.parametrize("name", FILTERS)
def test_random_layouts(gpipe, name):
    random = np.random.default_rng(list(name.encode()))
    for _ in range(8):
        shape, chunks = random_shapes(random)
        dtype = random.choice(["<", ">"]) + random.choice(DTYPES)
        array = compressible(random, shape, dtype)
        most = [None if random.random() < 0.3 else size for size in shape]
        libver = [None, "v110"][random.integers(2)]
        with h5py.File("a.h5", "w", libver=libver, userblock_size=random.choice([0, 1024])) as file:
            data = file.create_dataset(
                "g/d", shape, dtype, chunks=chunks, maxshape=most, **FILTERS[name]
            )
            first = random.integers(shape[0]) * random.integers(2)
            data[first:] = array[first:]
            expected = data[...]
        assert_reads(gpipe, "a.h5::/g/d", expected)


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 300, 400)}, {"chunks": (4, 170, 400)}])
@pytest.mark.parametrize("name", ["none", "zstd", "bslz4"])
def test_large_frames_whole_in_part_and_in_strips(gpipe, random, options, name):
    array = compressible(random, (9, 300, 400), "u4")
    save("a.h5", array, **options, **FILTERS[name])
    assert_reads(gpipe, "a.h5", array)
    assert_reads(gpipe, {"path": "a.h5", "frames": [3, 7]}, array[3:7])
    assert_reads(gpipe, {"path": "a.h5", "block": 77}, array)
    assert_reads(gpipe, {"path": "a.h5", "axes": "tbx", "stack": "z"}, array)
    copy(gpipe, {"path": "a.h5", "axes": "byx", "block": 77}, "out.npy")
    assert np.array_equal(np.load("out.npy"), array)


@pytest.mark.parametrize("more", ["none", "gzip", "zstd", "bslz4", "blosc", "lz4"])
def test_scale_offset(gpipe, random, more):
    with h5py.File("a.h5", "w") as file:
        for name, array, digits in (
            ("whole", random.integers(-900, 3000, (5, 33, 41), "i4"), 0),
            ("real", random.normal(size=(5, 33, 41)).astype("f4"), 2),
        ):
            options = {"chunks": (2, 20, 41), "scaleoffset": digits, **FILTERS[more]}
            file.create_dataset(name, data=array, **options)
    with h5py.File("a.h5") as file:
        for name in file:
            assert_reads(gpipe, f"a.h5::{name}", file[name][...])


def test_types_and_kinds_of_storage(gpipe, random):
    pairs = random.integers(-100, 100, (3, 4, 2))
    values = pairs[..., 0] + 1j * pairs[..., 1]

    def compound(names, dtype, swapped=False):
        array = np.zeros((3, 4), [(name, dtype) for name in names[:: -1 if swapped else 1]])
        array[names[0]], array[names[1]] = pairs[..., 0], pairs[..., 1]
        return array

    cases = {
        "iq": (compound(("I", "Q"), ">i2"), pairs.astype("i2")),
        "half": (compound(("r", "i"), "f2"), values.astype("c8")),
        "swapped": (compound(("real", "imag"), "f8", True), values),
        "wide": (compound(("re", "im"), "i4"), values),
        "bool": (pairs > 0, (pairs > 0).astype("u1")),
        "enum": (pairs.astype(h5py.enum_dtype({"a": 1}, "i2")), pairs.astype("i2")),
    }
    with h5py.File("a.h5", "w") as file:
        for name, (stored, _) in cases.items():
            file[name] = stored
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=pairs, dcpl=compact)
        file.create_dataset("outside", data=pairs, external=[("a.bin", 16, h5py.h5f.UNLIMITED)])
        file.create_dataset("unwritten", (3, 4), "i2", fillvalue=-7)
        file["text"] = ["a", "b"]
    cases |= {"compact": (0, pairs), "outside": (0, pairs), "unwritten": (0, np.full(12, -7, "i2"))}
    for name, (_, expected) in cases.items():
        assert_reads(gpipe, f"a.h5::/{name}", expected)
    assert "not real or complex" in refusal(gpipe, "a.h5::/text")
    os.truncate("a.bin", 100)
    assert "a.bin is truncated" in refusal(gpipe, "a.h5::/outside")


def test_the_dataset_is_chosen_by_convention(gpipe):
    def chosen(build):
        with h5py.File("a.h5", "w") as file:
            for number, name in enumerate(["entry/data/a", "entry/other/b", "exchange/more"]):
                file[name] = np.full((2, 3), number, "u1")
            build(file)
        copy(gpipe, "a.h5", "out.npy")
        return np.load("out.npy")[0, 0]

    def by_default(file):
        file.attrs["default"], file["entry"].attrs["default"] = "entry", np.bytes_("other")
        file["entry/other"].attrs["signal"] = "b"

    def old_nexus(file):
        file["entry"].attrs["NX_class"], file["entry/data"].attrs["NX_class"] = "NXentry", "NXdata"
        file["entry/data/a"].attrs["signal"] = 1

    assert chosen(by_default) == 1
    assert chosen(old_nexus) == 0
    assert chosen(lambda file: file.move("exchange/more", "exchange/data")) == 2
    with h5py.File("a.h5", "a") as file:
        file.move("exchange/data", "exchange/more")
        file["loop"] = h5py.SoftLink("/loop")
    for path in "a.h5", "a.h5::/entry/absent":
        assert "/entry/data/a (uint8 2 x 3), /entry/other/b" in refusal(gpipe, path)
    assert_reads(gpipe, "a.h5::/entry/other", np.full(6, 1, "u1"))
    assert "in a circle" in refusal(gpipe, "a.h5::/loop")
    np.save("b.npy", np.ones(3))
    assert "only HDF5 and Zarr" in refusal(gpipe, "b.npy::/data")


def test_axes_and_meta(gpipe):
    with h5py.File("a.nxs", "w") as file:
        group = file.create_group("entry/data")
        group.attrs.update(signal="counts", axes=["time", "wavelength", "y", "x"])
        data = group.create_dataset("counts", data=np.ones((3, 2, 4, 5), "i2"), fillvalue=-1)
        data.attrs.update(units="photons", scale_factor=0.5)
        for name, values, unit in (
            ("time", [1, 1.25, 1.5], "s"),
            ("wavelength", [500, 650], "nm"),
            ("y", np.arange(4) * 0.002, "mm"),
            ("x", np.arange(5) * 3, "um"),
        ):
            group[name] = values
            group[name].attrs["units"] = unit
        for rank in range(1, 7):
            file[f"rank{rank}"] = np.ones((2,) * rank)
        file["rank3"].dims[2].label = "c"
    found = info(gpipe, "a.nxs::/entry/data", "--axes=tzyx")
    assert (found["frames"], found["axes"]) == (3, "byx")
    assert found["meta"] == {
        "coordinates": {"time": 1},
        "gpipe": {
            "spacing": {"unit": "um", "x": 3, "y": pytest.approx(2)},
            "wavelengths": [500, 650],
            "wavelength_units": "nm",
            "frame_interval": {"value": 0.25, "unit": "s"},
            "nodata": -1,
            "band_units": ["photons"] * 2,
            "band_scales": [0.5] * 2,
            "band_offsets": [0] * 2,
        },
    }
    copy(gpipe, "a.nxs::/entry/data", "out.raw", [{"expr": "v * meta.coordinates.time"}])
    assert np.fromfile("out.raw", "f4")[::40].tolist() == [1, 1.25, 1.5]
    letters = [info(gpipe, f"a.nxs::/rank{rank}")["axes"] for rank in range(1, 6)]
    assert letters == ["x", "yx", "yb", "zyx", "bzyx"]
    assert info(gpipe, "a.nxs::/rank4", "--axes=zyxb")["frames"] == 1
    assert "give `axes`" in refusal(gpipe, "a.nxs::/rank6")


def test_dimension_scales_and_a_voxel_size(gpipe):
    with h5py.File("a.nc", "w") as file:
        data = file.create_dataset("heat", data=np.ones((2, 3, 4), "f4"))
        data.attrs["_FillValue"] = np.float32([-999])
        for axis, size, name in zip(data.dims, data.shape, ["depth", "lon", "lat"], strict=True):
            file[name] = np.arange(size) * 5.0
            file[name].attrs["units"] = "m" if name == "depth" else "degrees"
            file[name].make_scale(name)
            axis.attach_scale(file[name])
        file["cells"] = np.ones((2, 3, 4))
        file["cells"].attrs["element_size_um"] = [3, 0.5, 0.25]
    found = info(gpipe, "a.nc::heat")
    assert found["axes"] == "zxy"
    assert found["meta"]["gpipe"] == {"nodata": -999, "spacing": {"unit": "m", "z": 5}}
    spacing = info(gpipe, "a.nc::cells", "--axes=zyx")["meta"]["gpipe"]["spacing"]
    assert spacing == {"unit": "µm", "z": 3, "y": 0.5, "x": 0.25}


def write_master(array, lengths, folder="."):
    with h5py.File(f"{folder}/a_master.h5", "w") as master:
        master["entry/instrument/detector/detectorSpecific/nimages"] = len(array)
        for number, part in enumerate(np.split(array, np.cumsum(lengths)[:-1]), 1):
            name = f"a_data_{number:06}.h5"
            chunks = (1, *array.shape[1:])
            save(f"{folder}/{name}", part, "entry/data/data", chunks=chunks, **FILTERS["bslz4"])
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, "/entry/data/data")


def test_a_master_file_and_its_missing_data_files(gpipe, random):
    array = compressible(random, (32, 9, 13), "u2")
    Path("scan").mkdir()
    write_master(array, [3] * 10 + [2], "scan")
    assert_reads(gpipe, "scan/*.h5", array)
    assert info(gpipe, "scan/a_master.h5")["meta"]["gpipe"]["nodata"] == 65535
    assert "an input" in copy(gpipe, "scan/a_master.h5", "scan/a_data_000002.h5", status=1).stderr
    for number in 2, 11:
        Path(f"scan/a_data_{number:06}.h5").unlink()
    frames, errors = survivors(gpipe, "scan/a_master.h5")
    assert_survivors(frames, array, [0, 1, 2, *range(6, 30)])
    assert "a_data_000002.h5 is missing" in errors
    assert "5 of 32" in errors


def virtual(build, shape, dtype="i4"):
    layout = h5py.VirtualLayout(shape, dtype)
    build(layout)
    with h5py.File("v.h5", "w") as file:
        file.create_virtual_dataset("data", layout, fillvalue=-5)
    with h5py.File("v.h5") as file:
        return file["data"][...]


def test_virtual_datasets(gpipe, random):
    for number, dtype in enumerate(["i4", ">i4", "u2"]):
        array = random.integers(0, 60000, (6, 4, 5)).astype(dtype)
        save(f"{number}%.h5", array, chunks=(2, 3, 5), compression="gzip")
    sources = [h5py.VirtualSource(f"{number}%%.h5", "data", (6, 4, 5)) for number in range(3)]

    def modules(layout):
        layout[:, :4, :5], layout[:, 5:, :5], layout[1:, 2:6, 6:] = *sources[:2], sources[2][1:]

    def interleaved(layout):
        for number, source in enumerate(sources):
            layout[number::3] = source

    def reshaped(layout):
        layout[0:2] = sources[0]
        layout[2, 1] = sources[1][4]

    def sampled(layout):
        layout[:, ::2, 1:4] = sources[1][::2, 1:3, ::2]

    cases = (modules, (6, 9, 11)), (reshaped, (3, 3, 4, 5)), (sampled, (3, 4, 5))
    for build, shape in (*cases, (interleaved, (18, 4, 5))):
        expected = virtual(build, shape)
        assert expected.max() > 0
        assert_reads(gpipe, "v.h5", expected)
    Path("1%.h5").unlink()
    save("2%.h5", expected[2::3][:4])
    frames, errors = survivors(gpipe, "v.h5")
    assert_survivors(frames, expected, [0, 2, 3, 5, 6, 8, 9, 11, 12, 15])
    assert "1%.h5 is missing" in errors
    assert "fewer values" in errors


def test_virtual_datasets_without_an_end(gpipe, random):
    array, endless = random.integers(1, 99, (8, 3, 4), "i4"), h5py.h5s.UNLIMITED
    for number in range(4):
        save(f"{number}.h5", array[2 * number : 2 * number + 2], maxshape=(None, 3, 4))

    def create(path, mappings):
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        space = h5py.h5s.create_simple((0, 3, 4), (endless, 3, 4))
        for name, first, stride, block, source in mappings:
            space.select_hyperslab((first, 0, 0), (endless, 1, 1), (stride, 1, 1), (block, 3, 4))
            creation.set_virtual(space, name, b"data", source)
        with h5py.File(path, "w") as file:
            h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_INT32, space, dcpl=creation)

    create("numbered.h5", [(b"%b.h5", 0, 2, 2, h5py.h5s.create_simple((2, 3, 4)))])
    assert_reads(gpipe, "numbered.h5", array)
    growing = h5py.h5s.create_simple((2, 3, 4), (endless, 3, 4))
    growing.select_hyperslab((0, 0, 0), (1, 1, 1), None, (endless, 3, 4))
    create("turns.h5", [(b"0.h5", 0, 2, 1, growing), (b"1.h5", 1, 2, 1, growing)])
    assert_reads(gpipe, "turns.h5", array[[0, 2, 1, 3]])
    Path("1.h5").unlink()
    assert_survivors(survivors(gpipe, "numbered.h5")[0], array, [0, 1, 4, 5, 6, 7])


@pytest.mark.parametrize("name", ["gzip", "shuffle gzip fletcher", "bslz4", "zstd", "blosc", "lz4"])
@pytest.mark.parametrize("depth", [1, 3])
def test_a_damaged_chunk_fails_only_its_frames(gpipe, random, name, depth):
    array = random.poisson(1, (9, 40, 50)).astype("u2")
    save("a.h5", array, chunks=(depth, 20, 50), **FILTERS[name])
    with h5py.File("a.h5") as file:
        offset = file["data"].id.get_chunk_info_by_coord((3, 20, 0)).byte_offset
    flip_bytes("a.h5", offset)
    frames, errors = survivors(gpipe, "a.h5")
    assert_survivors(frames, array, [0, 1, 2, *range(3 + depth, 9)])
    assert "the chunk at (3, 20, 0)" in errors


def labelled(**options):
    """Its texts fill several collections of the global heap."""
    with h5py.File("a.h5", "w", **options) as file:
        data = file.create_dataset("d", data=np.ones((300, 2, 3), "u1"))
        data.attrs["channel_names"] = names = [f"µ{i}" * (i % 19) for i in range(300)]
        data.dims[0].label = "channel"
        file["x"] = [0.0, 2, 4]
        file["x"].attrs["units"] = "m"
        file["x"].make_scale()
        data.dims[2].attach_scale(file["x"])
    return names


@pytest.mark.parametrize("options", [{}, {"userblock_size": 1024}, {"libver": "v110"}])
def test_texts_of_variable_length(gpipe, options):
    names = labelled(**options)
    copy(gpipe, "a.h5", "out.h5")
    with h5py.File("out.h5") as file:
        tags = json.loads(file["entry/frames/meta"][:].tobytes())["gpipe"]
    assert tags["band_names"] == names
    assert tags["spacing"]["x"] == 2


@pytest.mark.parametrize(
    ("at", "value"),
    [(0, b"X"), (8, b"\0\0"), (13, b"\1"), (16, b"\0\0"), (24, b"\x77"), (31, b"\xff")],
    ids=["signature", "no size", "vast size", "free space", "wrong length", "vast length"],
)
def test_a_damaged_heap_fails_the_file(gpipe, at, value):
    labelled()
    stored = bytearray(Path("a.h5").read_bytes())
    for heap in re.finditer(b"GCOL", bytes(stored)):
        stored[heap.start() + at : heap.start() + at + len(value)] = value
    Path("a.h5").write_bytes(stored)
    assert "a.h5: its attributes are damaged" in refusal(gpipe, "a.h5")


def test_attributes_that_cannot_be_decoded_give_a_warning(gpipe):
    with h5py.File("a.h5", "w") as file:
        file["d"] = np.ones((2, 3), "u1")
        file["d"].attrs["odd one"] = 1
    stored = bytearray(Path("a.h5").read_bytes())
    stored[stored.index(b"odd one") + 8] = 0xF0  # its type's version
    Path("a.h5").write_bytes(stored)
    assert_reads(gpipe, "a.h5", np.ones((2, 3), "u1"))
    assert gpipe.warnings == ["attributes_ignored"]


def test_a_wrong_checksum_is_not_waited_out(gpipe):
    labelled(libver="latest")
    flip_bytes("a.h5", 28)
    assert "checksum" in refusal(gpipe, "a.h5")


def test_unknown_filters_vast_chunks_and_short_files(gpipe, random):
    save("a.h5", np.ones((2, 9, 9), "f4"), **hdf5plugin.Zfp())
    assert "filter 32013" in refusal(gpipe, "a.h5")
    with h5py.File("a.h5", "w") as file:
        data = file.create_dataset("d", (2, 8, 8), "u2", chunks=(1, 8, 8), **FILTERS["bslz4"])
        data.id.write_direct_chunk((0, 0, 0), struct.pack(">QI", 1 << 40, 1 << 30) + bytes(99))
        data.id.write_direct_chunk((1, 0, 0), bytes(1 << 20))
    errors = refusal(gpipe, "a.h5")
    assert "larger than its shape" in errors
    assert "claims 1048576 bytes" in errors
    save("a.h5", random.normal(size=(9, 99, 99)))
    os.truncate("a.h5", 99999)
    assert "truncated" in refusal(gpipe, "a.h5")


def test_parameter_files_shards_and_resuming(gpipe, random):
    scans = random.uniform(10, 20, (3, 4, 5, 6)).astype("f4")
    dark, kernel = random.random((7, 5, 6)), np.ones((1, 1))
    for number, scan in enumerate(scans):
        with h5py.File(f"s{number}.h5", "w") as file:
            file["data"], file["dark"], file["kernel"] = scan, dark, kernel * 2
    stages = [
        {"calibrate": {"dark": "{dir}/{stem}.h5::/dark"}},
        {"convolve": {"kernel": "s0.h5::kernel"}},
    ]

    shard = copy(gpipe, "s*.h5::/data", "out/{stem}.h5", stages, "--shard=1/2")
    assert [shard.report["frames"]["in"], resume(gpipe), resume(gpipe)] == [4, 8, 0]
    with h5py.File("s2.h5", "a") as file:
        file["data"][0] = scans[2, 0] = 11
    assert resume(gpipe) == 4
    for number, scan in enumerate(scans):
        with h5py.File(f"out/s{number}.h5") as file:
            assert_close(file["entry/data/data"][...], 2 * (scan - dark.mean(0)), 1e-6)


def test_resuming_notices_a_new_data_file(gpipe, random):
    array = compressible(random, (4, 9, 13), "u2")
    write_master(array, [2, 2])
    copy(gpipe, "a_master.h5", "out.zarr")
    assert resume(gpipe) == 0
    save("a_data_000002.h5", array[:2], "entry/data/data")
    assert resume(gpipe) == 4
    assert_reads(gpipe, "out.zarr", array[[0, 1, 0, 1]])


def test_real_files(gpipe, real_data):
    folder = real_data / "containers"
    for name, dataset in {
        "tooth.h5": "exchange/data",
        "dark_field.h5": "1-NoProcessPlugin-tomo/data",
        "chopper.nxs": "entry/data/data",
        "probabilities-2channels.h5": "exported_data",
    }.items():
        with h5py.File(folder / name) as file:
            assert_reads(gpipe, str(folder / name), file[dataset][...])
    assert info(gpipe, folder / "probabilities-2channels.h5")["axes"] == "yxb"
    missing = refusal(gpipe, folder / "DLS_i03_i04_NXmx_Therm_6_2.nxs")
    assert "Therm_6_2_000001.h5 is missing" in missing


def test_real_tomography(gpipe, device, real_data):
    path = real_data / "containers" / "tooth.h5"
    references = {"dark": f"{path}::/exchange/data_dark", "flat": f"{path}::/exchange/data_white"}
    stages = [
        {"calibrate": references},
        {"expr": "-log(v)"},
        {"reduce": {"op": "mean", "axes": "tyx"}},
    ]
    copy(gpipe, {"path": str(path), "stack": "t"}, "out.npy", stages)
    assert np.load("out.npy")[0] == pytest.approx(0.45167657, abs=2e-7)
