"""Runs the examples in pipelines/, and writes guide/gallery.md and its pictures.

Usage: python docs/make_gallery.py build/gpipe
"""

import csv
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageDraw

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
WIDTH, HEIGHT = 384, 256  # a picture is scaled to fit in this
MAX_BYTES = 30_000
MARK_COLOR = (255, 80, 40)

Array = NDArray[Any]


def gray(values: Array, low: float = 1, high: float = 99) -> Image.Image:
    """Stretches between two percentiles. NaN is black."""
    black, white = np.nanpercentile(values, [low, high])
    scaled = np.nan_to_num((values - black) / (white - black)).clip(0, 1)
    return Image.fromarray(np.round(255 * scaled).astype(np.uint8))


def decibels(power: Array) -> Image.Image:
    """The median, which is noise or clutter, is black."""
    return gray(10 * np.log10(np.where(power > 0, power, np.nan)), 50, 100)


def fit(image: Image.Image) -> Image.Image:
    """Enlarges by a whole factor, so that pixels stay square, or else reduces."""
    scale = min(WIDTH / image.width, HEIGHT / image.height)
    if scale >= 1:
        size = image.width * int(scale), image.height * int(scale)
        return image.resize(size, Image.Resampling.NEAREST)
    size = round(image.width * scale), round(image.height * scale)
    return image.resize(size, Image.Resampling.BOX)


def detections(power_file: Path, table_file: Path) -> Image.Image:
    """A map of power, with a ring around each cell that the table lists."""
    lines = table_file.read_text().splitlines()
    is_csv = table_file.suffix == ".csv"
    rows = list(csv.DictReader(lines)) if is_csv else [json.loads(line) for line in lines]
    power = tifffile.imread(power_file)
    image = fit(decibels(power)).convert("RGB")
    scale = image.width / power.shape[1]
    for row in rows:
        x, y = ((float(row[key]) + 0.5) * scale for key in ("column", "row"))
        ImageDraw.Draw(image).ellipse((x - 9, y - 9, x + 9, y + 9), outline=MARK_COLOR)
    return image


def labels(path: Path) -> Image.Image:
    """The first frame, with a colour for each object."""
    numbers = tifffile.imread(path, key=0)
    colors = np.random.default_rng(1).integers(80, 256, (numbers.max() + 1, 3), dtype=np.uint8)
    colors[0] = 0
    return Image.fromarray(colors[numbers])


def curves(path: Path) -> Image.Image:
    """Plots each row of a table whose first column is the frame's number."""
    rows = np.loadtxt(path, delimiter=",")[:, 1:]
    image = Image.new("L", (WIDTH, HEIGHT // 2))
    xs = np.linspace(0, image.width - 1, rows.shape[1])
    for ys in (image.height - 1) * (1 - rows / np.nanmax(rows)):
        points = [(float(x), float(y)) for x, y in zip(xs, ys, strict=True) if np.isfinite(y)]
        ImageDraw.Draw(image).line(points, fill=255)
    return image


def bands_first(path: Path) -> Array:
    """A TIFF's cube as bands x rows x columns, whichever way its samples are stored."""
    with tifffile.TiffFile(path) as tiff:
        return np.moveaxis(tiff.asarray(), tiff.series[0].axes.index("S"), 0)


def side_by_side(*images: Image.Image) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(image) for image in images]))


@dataclass(frozen=True)
class Example:
    name: str
    title: str
    caption: str
    draw: Callable[[Path], Image.Image]  # from the folder that has the example's results


EXAMPLES = {
    "Images and volumes": [
        Example(
            "edges",
            "Edges",
            "The picture shows the strength of the edges in a blurred test chart.",
            lambda out: Image.open(out / "edges.png"),
        ),
        Example(
            "deconvolve",
            "Deconvolution",
            "The chart is on the left as a shaken camera saw it, and on the right restored.",
            lambda out: side_by_side(
                gray(tifffile.imread(ROOT / "data/chart/blurred.tif")),
                gray(tifffile.imread(out / "restored.tif")),
            ),
        ),
        Example(
            "cells",
            "Counting cells",
            "Each cell that was found in the first z-stack has a colour of its own.",
            lambda out: labels(out / "labels.tif"),
        ),
        Example(
            "diffraction",
            "Diffraction profiles",
            "Each curve is one frame's intensity against q, with a peak for each ring.",
            lambda out: curves(out / "intensity.csv"),
        ),
        Example(
            "wave",
            "The wave equation",
            "The picture shows the middle plane of the volume after the last step.",
            lambda out: gray(tifffile.imread(out / "wave.tif")[12], 0, 100),
        ),
    ],
    "Hyperspectral cubes": [
        Example(
            "ndvi",
            "A vegetation index",
            "Fields with more vegetation are brighter.",
            lambda out: gray(tifffile.imread(out / "ndvi.tif")),
        ),
        Example(
            "sam",
            "Classification",
            "Each colour stands for one spectrum of the library.",
            lambda out: Image.open(out / "classes.png"),
        ),
        Example(
            "pca",
            "Principal components",
            "The first three components are shown as red, green and blue.",
            lambda out: Image.open(out / "components.png"),
        ),
        Example(
            "unmix",
            "Unmixing",
            "The shares of the first three materials are shown as red, green and blue.",
            lambda out: gray(np.dstack(list(bands_first(out / "shares.tif")[:3]))),
        ),
    ],
    "Synthetic aperture radar": [
        Example(
            "sar",
            "Stripmap focusing",
            "The picture shows a simulated harbour, focused from its raw echoes.",
            lambda out: Image.open(out / "quicklook.png"),
        ),
        Example(
            "ships",
            "Ship detection",
            "The rings mark the detections in the same harbour.",
            lambda out: detections(out / "power.tif", out / "ships.csv"),
        ),
        Example(
            "speckle",
            "A speckle filter",
            "The filter is a few lines of C in the pipeline itself.",
            lambda out: Image.open(out / "filtered.png"),
        ),
        Example(
            "ground_range",
            "Ground range",
            "Five reflectors stand out once the interference has been removed.",
            lambda out: decibels(tifffile.imread(out / "ground_range.tif") ** 2),
        ),
        Example(
            "interferogram",
            "An interferogram",
            "The phase is on the left, and the modulus of the coherence on the right.",
            lambda out: side_by_side(
                gray(tifffile.imread(out / "phase.tif"), 0, 100),
                gray(abs(tifffile.imread(out / "coherence.tif")), 0, 100),
            ),
        ),
        Example(
            "common_band",
            "A common band",
            "The picture shows the modulus of the result, which has half as many columns.",
            lambda out: gray(abs(np.load(out / "common_band.npy"))),
        ),
        Example(
            "backproject",
            "Backprojection",
            "The picture shows the ground, imaged from a curved track.",
            lambda out: Image.open(out / "ground.png"),
        ),
    ],
    "Doppler radar": [
        Example(
            "fmcw",
            "Range-Doppler maps",
            "Range runs across the map and Doppler down it. The rings mark the detections.",
            lambda out: detections(out / "map.tif", out / "detections.jsonl"),
        ),
        Example(
            "mimo",
            "MIMO radar",
            "The rings mark the targets, for which the table has a range, a speed and an angle.",
            lambda out: detections(out / "map.tif", out / "targets.csv"),
        ),
        Example(
            "pulse_doppler",
            "Pulse-Doppler",
            "Each column is the Doppler spectrum of one range gate.",
            lambda out: decibels(tifffile.imread(out / "spectrum.tif")),
        ),
    ],
}

INTRODUCTION = """\
# Gallery

<!-- docs/make_gallery.py writes this page. -->

Each example is a file in `pipelines/`, and runs on small simulated data in `data/`.
`gpipe run pipelines/edges.yaml` writes its results into `out/`.
To use data of your own, give `-i FILE`, or change any of the `vars` with `--set NAME=VALUE`.
"""

SERVICES = """\
## Streams and queues

Three more examples wait for frames from other programs.

| example | does |
|---|---|
| `stream.yaml` | smooths frames from a socket, and [publishes two topics]({messages}) |
| `moving.yaml` | publishes [what moves in a stream](jobs.md#moving-things-in-a-stream) |
| `worker.yaml` | takes frames from [a queue that many hosts share](nats.md) |
""".format(messages="../reference/messages.md#an-example")


def encode(image: Image.Image) -> bytes:
    """A PNG with as many colours as fit in MAX_BYTES."""
    for colors in 256, 128, 64, 32, 16, 8:
        file = io.BytesIO()
        image.convert("RGB").quantize(colors, Image.Quantize.MAXCOVERAGE).save(
            file, "PNG", optimize=True
        )
        if file.tell() < MAX_BYTES:
            return file.getvalue()
    raise ValueError(f"the picture does not fit in {MAX_BYTES} bytes")


def make_section(program: str, example: Example) -> str:
    """Runs the example and saves its picture."""
    pipeline = f"pipelines/{example.name}.yaml"
    picture = f"pictures/gallery-{example.name}.png"
    with tempfile.TemporaryDirectory() as out:
        command = [program, "run", str(ROOT / pipeline), "--device=cpu", f"--set=out={out}"]
        subprocess.run(command, check=True)
        (DOCS / picture).write_bytes(encode(fit(example.draw(Path(out)))))
    return (
        f"### {example.title}\n\n![The result of {pipeline}](../{picture})\n\n"
        f"{example.caption} This is `{pipeline}`:\n\n"
        f"```yaml\n{(ROOT / pipeline).read_text()}```\n"
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    parts = [INTRODUCTION]
    for heading, examples in EXAMPLES.items():
        parts += [f"## {heading}\n", *(make_section(sys.argv[1], each) for each in examples)]
    (DOCS / "guide/gallery.md").write_text("\n".join([*parts, SERVICES]))


if __name__ == "__main__":
    main()
