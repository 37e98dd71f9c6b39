"""Writes the fuzzer's first inputs, a folder for each parser, and a dictionary beside each."""

import io
import json
import re
import sys
from pathlib import Path

import numcodecs
import numpy as np
import tifffile
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/system"))
from test_dectris import Tag, channel, compress, encode, image  # noqa: E402

ARRAY = np.arange(24, dtype="uint16").reshape(3, 8)
MANY_AXES = ARRAY.reshape(2, 1, 1, 2, 1, 1, 2, 3, 1)
HEADER = {"gpipe": 1, "dtype": "uint16", "shape": [3, 8], "axes": "yx", "seq": 1, "time_ns": 2}
META = {"gpipe": {"nodata": "nan", "wavelengths": [1, 2], "spacing": {"x": 0.5}}, "a": [None]}
ENVI = """ENVI
samples = 4
lines = 3
bands = 2
header offset = 0
data type = 4
interleave = bil
byte order = 1
"""
ENVI_EXTRAS = [
    "wavelength units = Micrometers\nwavelength = {0.4,\n 0.5}\nfwhm = {1, 2}\nbbl = {1, 0}\n",
    "map info = {UTM, 1, 1, 5e5, 4e6, 30, 30, 11, North, WGS-84, units=Meters, rotation=10}\n",
    "classes = 2\nclass names = {a, b}\nclass lookup = {0, 0, 0, 1, 2, 3}\n",
    "band names = {a, b}\ndata ignore value = -1\nreflectance scale factor = 10\n; note\n",
    "file type = ENVI Spectral Library\nspectra names = {a, b, c}\ndata gain values = {1, 2}\n",
]


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def tiff(array, **options):
    tifffile.imwrite(buffer := io.BytesIO(), array, photometric="minisblack", **options)
    return buffer.getvalue()


def tiffs():
    stack = np.arange(48, dtype="uint16").reshape(2, 2, 3, 4)
    geo = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
        (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32611)),
        (42112, "s", 0, '<GDALMetadata><Item name="a" sample="0">1</Item></GDALMetadata>'),
        (42113, "s", 0, "-1"),
    ]
    yield tiff(ARRAY, extratags=geo, rowsperstrip=1)
    yield tiff(ARRAY, compression="zlib", predictor=True, tile=(16, 16), bigtiff=True)
    yield tiff(stack[0], planarconfig="separate", byteorder=">")
    yield tiff(stack, imagej=True, metadata={"axes": "ZCYX", "spacing": 2, "unit": "um"})
    yield tiff(stack, ome=True, metadata={"axes": "TZYX", "PhysicalSizeX": 0.5, "UUID": "0" * 32})
    yield tiff(stack, metadata={"axes": "TCYX"})
    luts = [np.zeros((3, 256), "uint8")] * 2
    display = {"LUTs": luts, "Ranges": (0, 1, 2, 3), "finterval": 2, "cf": 0, "c0": 1, "c1": 2}
    yield tiff(stack, imagej=True, metadata={"axes": "TCYX", **display})
    for axes, sizes in ("tpqrszyx", [2, 1, 1, 1, 1, 2, 3, 4]), ("tx", [3, 4]):
        record = json.dumps({"gpipe": 1, "axes": axes, "sizes": sizes})
        yield tiff(stack.reshape(4, 3, 4), description=record, metadata=None)


def masked_tiff():
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        file.write(ARRAY.astype("uint8"), colormap=np.ones((3, 256), "uint16"), resolution=(2, 3))
        file.write(ARRAY > 4, photometric="mask", subfiletype=4)
    return buffer.getvalue()


def pngs():
    exif = Image.Exif()
    exif[274] = 6
    for mode, key in ("1", 0), ("P", 2), ("I;16", 3), ("RGB", (1, 1, 1)), ("LA", None):
        image = Image.fromarray(ARRAY.astype("uint8")).convert(mode)
        image.save(buffer := io.BytesIO(), "PNG", transparency=key, exif=exif, dpi=(72, 72))
        yield buffer.getvalue()


def words(*patterns):
    """The short string literals in those sources, which are the keys that they look for."""
    text = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    found = re.findall(r'"([\w <>|=.-]{1,24})"', text, re.ASCII) + re.findall(
        r"GP_OPTION\(\w+, (\w+)", text
    )
    return "".join(f'"{word}"\n' for word in sorted(set(found)))


def dectris_messages():
    times = {"series_date": Tag(0, "2024-01-01T01:00:00.25+01:00"), "start_time": [500, 1000]}
    yield encode("start", beam_center_x=1.5, pixel_mask={"threshold_1": channel(ARRAY)})
    yield image(0, channel(ARRAY), channel(ARRAY), user_data={"a": [None, -1]}, **times)
    yield from (image(1, channel(ARRAY, compress(ARRAY, way, 16))) for way in ("lz4", "bslz4"))
    yield encode("end")


def imagezmq_messages():
    header = {"msg": [np.nan, 2**70, 'a"'], "dtype": ">u2", "shape": [2, 4, 3]}
    yield json.dumps(header).encode() + b"\n" + ARRAY.tobytes()
    for kind, mode in ("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "LA"):
        Image.fromarray(ARRAY.astype("uint8")).convert(mode).save(file := io.BytesIO(), kind)
        yield b'{"msg": "a"}\n' + file.getvalue()


def zarr_folders():
    def seed(metadata, chunk=b""):
        return json.dumps({"node_type": "array", **metadata}).encode() + b"\0" + chunk

    old = {"zarr_format": 2, "shape": [3, 8], "chunks": [3, 8], "dtype": "<u2", "order": "F"}
    filters = [{"id": "delta", "dtype": "<u2"}, {"id": "shuffle", "elementsize": 2}]
    for codec in map(numcodecs.get_codec, [{"id": i} for i in ("zlib", "blosc", "lz4", "zstd")]):
        yield seed(
            old | {"compressor": codec.get_config(), "filters": filters}, codec.encode(ARRAY)
        )
    plain = [{"name": "bytes", "configuration": {"endian": "little"}}]
    turned = [{"name": "transpose", "configuration": {"order": [1, 0]}}, *plain]
    shard = {"chunk_shape": [3, 4], "codecs": turned, "index_codecs": plain}
    new = {
        "zarr_format": 3,
        "shape": [5, 8],
        "data_type": "float16",
        "fill_value": "0x7e00",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [3, 8]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [{"name": "sharding_indexed", "configuration": shard}],
        "dimension_names": ["t", "x"],
        "attributes": {"units": "m", "scale_factor": np.nan, "gpipe": {"log": "frames"}},
    }
    yield seed(new, ARRAY.tobytes() + np.uint64([0, 24, 24, 24]).tobytes())
    axes = [{"name": "c", "type": "channel"}, {"name": "y", "unit": "meter"}, "x"]
    level = {"path": "0", "coordinateTransformations": [{"scale": [1, 2, 3]}]}
    ome = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    ome |= {"omero": {"channels": [{"label": "a", "color": "00FF00"}] * 2}}
    for keys in ome, {"plate": {"wells": [{"path": "0"}]}}, {"bioformats2raw.layout": 3}:
        yield seed({"node_type": "group", "attributes": {"ome": keys}}, ARRAY.tobytes())


def sigmf_headers():
    capture = {"core:sample_start": 0, "core:frequency": 1, "core:datetime": "2024-01-01T00:00:00Z"}
    for datatype in "cu8", "ci32_be", "rf32_le":
        stated = {"core:datatype": datatype, "core:sample_rate": 5, "core:num_channels": 2}
        yield json.dumps({"global": stated, "captures": [capture, {"core:sample_start": 3}]})


SEEDS = {
    "zarr": list(zarr_folders()),
    "sigmf": list(sigmf_headers()),
    "unpack": [
        bytes([size]) + compress(np.arange(203, dtype=f"u{1 << size}") // 9, "bslz4", 64).value[2]
        for size in range(4)
    ],
    "pipeline": [
        *(path.read_text().replace("../", "") for path in sorted(ROOT.glob("pipelines/*.yaml"))),
        "vars: {a: &k [1, 2]}\nsource: &s {zmq: {bind: 'ipc://a', block: 4}}\n"
        "stages: [{box: {<<: {size: *k}}}]\nsinks: [file: '{time:%H}/{meta.a}{seq:03}.tif']\n",
        "source: {file: {path: a.raw, dtype: int8, axes: tpqrszyxc, stack: z,\n"
        "  shape: [auto, 1, 2, 1, 2, 1, 2, 1, 2]}}\nsinks: [file: a.tif]\n",
    ],
    "header": [
        json.dumps(HEADER | {"meta": META, "n": 0, "row": 4}),
        '{"dtype": ">c8", "shape": [3], "shm": true}',
        json.dumps(HEADER | {"shape": MANY_AXES.shape[:8], "axes": "tpqrzcyx"}),
        json.dumps(HEADER | {"shape": MANY_AXES.shape, "axes": "tpqrszyxb", "path": "a.npy"}),
        '{"end": true, "frames": 3}',
    ],
    "npy": [npy(ARRAY), npy(ARRAY.T), npy(ARRAY.astype(">c8")), npy(np.zeros(2, "i1,i1"))]
    + [npy(array) for array in (MANY_AXES, MANY_AXES.T, MANY_AXES[0], ARRAY.reshape(2, 3, 4).T)],
    "envi": [ENVI + extra for extra in ENVI_EXTRAS],
    "csv": [
        "1,2\n3,4e2\n",
        '\ufeff# a\r\nnm;"a ""b""";c\r\n400;0,5;1\r\n',
        "1+2j\t-inf\nnan\t3\n",
        "um,note,a,\n0.5,wet,1,x\n0.4,,-1.23e34\n",
        "500 1 near band 2\n400 2\n",
    ],
    "expr": [
        "(x[1] - x[-1]) / (meta.b + 1e-3)",
        "where(source > 2, sqrt(abs(a)), -2 ** min(a, b))",
        "m = v(0, -1) * k; m(x=2) + 1j * (index(x) & 3) // seq",
    ],
    "dectris": list(dectris_messages()),
    "imagezmq": list(imagezmq_messages()),
    "done": ["gpipe-done 1\n9 17 /a%20b\n", "gpipe-done 2 3\nreload 1f 2\n1f a0 b1 4 /in/a.tif\n"],
    "descriptor": [json.dumps(HEADER | {"ring": True, "slot": 2}), '{"slots":2,"slot_bytes":9}'],
    "tiff": [*tiffs(), masked_tiff()],
    "png": list(pngs()),
    "sidecar": [
        "10\n0\n0\n-10,5\n5e5\n4e6\n",
        "".join(f"{a}_OFF: 1\n{a}_SCALE: 2\n" for a in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT"))
        + "".join(f"{a}{b}Coef = ({'1,' * 20});" for a in ("line", "samp") for b in ("Num", "Den")),
        '<PAMDataset><SRS>GEOGCS["a"]</SRS><GeoTransform>1,2,0,3,0,-2</GeoTransform>'
        '<GCPList><GCP Pixel="1"/></GCPList><Metadata domain="RPC"><MDI key="a">1</MDI></Metadata>'
        '<PAMRasterBand band="2"><Scale>2</Scale></PAMRasterBand></PAMDataset>',
    ],
}
SOURCES = {
    "zarr": ["src/formats/zarr/*.c", "src/formats/chunked/series.c"],
    "sigmf": ["src/formats/sigmf.c"],
    "unpack": [],
    "pipeline": ["src/pipeline/*.c", "src/stages/*/*.c", "src/io/*/*_s*.c"],
    "header": ["src/wire/message.c"],
    "npy": ["src/formats/npy.c"],
    "sidecar": ["src/formats/geo/sidecars.c"],
    "envi": ["src/formats/envi/*.c"],
    "csv": ["src/formats/text/*.c", "src/formats/spectra*.c"],
    "expr": ["src/stages/formula/parser.c", "src/stages/formula/functions.h"],
    "dectris": ["src/wire/dectris.c"],
    "imagezmq": ["src/wire/imagezmq.c", "src/wire/message.c"],
    "done": ["src/io/file/done_text.c"],
    "descriptor": ["src/wire/message.c", "src/io/shm/rings.c"],
    "tiff": [f"src/formats/tiff/{name}.c" for name in ("imagej", "ome", "tags", "tifffile")],
    "png": ["src/formats/png*.c"],
}

for parser, seeds in SEEDS.items():
    folder = Path(sys.argv[1], parser)
    folder.mkdir(parents=True, exist_ok=True)
    folder.with_suffix(".dict").write_text(
        words("src/frame/[dt]*.c", "src/config/template.c", *SOURCES[parser])
    )
    for number, seed in enumerate(seeds):
        (folder / f"seed{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
