"""sam and pca."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import assert_close, tiff_meta

PCA_OUTPUTS = ["scores", "eigenvalues", "vectors", "mean", "reconstructed"]


def outputs(gpipe, stage, options, names, frames, **source):
    """For each name, its result for each frame."""
    for i, frame in enumerate(frames):
        np.save(f"in{i}.npy", frame)
    gpipe.run(
        {
            "source": {"file": {"path": [f"in{i}.npy" for i in range(len(frames))], **source}},
            "stages": [{stage: options}],
            "sinks": [{"file": {"from": f"{stage}.{n}", "path": n + "{seq}.npy"}} for n in names],
        }
    )
    return [[np.load(f"{name}{i}.npy") for i in range(len(frames))] for name in names]


def sam(gpipe, cube, library, options=None, **source):
    if not isinstance(library, str):
        np.save("library.npy", library)
    options = {"library": library if isinstance(library, str) else "library.npy", **(options or {})}
    return [
        r[0] for r in outputs(gpipe, "sam", options, ["class", "angle", "angles"], [cube], **source)
    ]


def angles_of(cube, library):
    a, b = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (cube.astype(float), library))
    a = a[..., None, :]
    return 2 * np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))


@pytest.mark.parametrize(
    ("axes", "dtype"), [("yxb", "i2"), ("ybx", "u1"), ("byx", "f8"), ("xb", "u2")]
)
def test_sam_in_any_interleave(gpipe, device, random, axes, dtype):
    cube = random.uniform(1, 250, (11, 13, 37)[-len(axes) :]).astype(dtype)
    library = random.uniform(0, 1, (5, 37))
    expected = angles_of(cube, library)
    stored = cube.transpose(["yxb"[-len(axes) :].index(axis) for axis in axes])
    classes, angle, angles = sam(gpipe, stored, library, {"max_angle": 0.65}, axes=axes)
    assert classes.dtype == np.uint16
    assert np.array_equal(classes, (expected.argmin(-1) + 1) * (expected.min(-1) <= 0.65))
    assert abs(angle - expected.min(-1)).max() < 1e-6
    assert abs(angles - expected).max() < 1e-4


@pytest.mark.parametrize(
    ("dtype", "nodata", "scale"),
    [("i2", None, 1), ("i4", -2147483648, 1e6), ("f4", None, 1e35), ("f4", -9999, 1e-35)],
)
def test_sam_on_pixels_that_overflow_are_zero_or_are_missing(gpipe, device, dtype, nodata, scale):
    line = np.array([[200, 100], [0, 0], [100, 200], [0, 0], [100, 0]]) * scale
    line[3] = [nodata, 1] if nodata else 0
    meta = {"gpipe": {"nodata": nodata}} if nodata else {}
    classes, angle, angles = sam(
        gpipe, line.astype(dtype), np.array([[2.0, 1], [1, 2]]), axes="xb", meta=meta
    )
    assert classes.tolist() == [1, 0, 2, 0, 1]
    assert angle == pytest.approx([0, np.nan, 0, np.nan, np.arctan(0.5)], abs=1e-6, nan_ok=True)
    assert np.array_equal(np.isnan(angles).all(1), classes == 0)


def test_sam_resamples_the_library_and_leaves_out_bad_bands(gpipe, device, random):
    theirs, ours = np.arange(400.0, 1001, 7), np.linspace(0.38, 1.04, 40)
    library = np.array([2 + np.sin(theirs / period) for period in (40, 90, 200)])
    rows = [f"{w},{a},{b},{c}" for w, a, b, c in zip(theirs, *library, strict=True)]
    Path("library.csv").write_text("\n".join(["wavelength (nm),soil,grass,water", *rows]))
    cube = random.uniform(1, 3, (6, 7, 40))
    cube[..., 9] = np.nan
    good = (ours * 1000 >= theirs[0]) & (ours * 1000 <= theirs[-1]) & (np.arange(40) != 9)
    resampled = np.array([np.interp(ours[good] * 1000, theirs, spectrum) for spectrum in library])
    tags = {"wavelengths": ours.tolist(), "wavelength_units": "Micrometers", "bad_bands": [9]}
    angles = sam(gpipe, cube, "library.csv", meta={"gpipe": tags})[2]
    assert abs(angles - angles_of(cube[..., good], resampled)).max() < 1e-4
    gpipe.apply([{"sam": "library.csv"}], cube, "class.tif", meta={"gpipe": tags})
    tags = tiff_meta("class.tif")["gpipe"]
    assert list(tags) == ["classes"]
    assert tags["classes"]["names"] == ["Unclassified", "soil", "grass", "water"]
    assert len({tuple(colour) for colour in tags["classes"]["colors"]}) == 4


def test_jasper(gpipe, device, real_data):
    folder = real_data / "jasper"
    gpipe.run(f"""
        source: {{file: '{folder}/jasper.hdr'}}
        stages: [sam: '{folder}/spectra.csv', pca: {{from: source, components: 10}}]
        sinks:
          - file: {{from: sam, path: class.npy}}
          - file: {{from: sam.angle, path: angle.npy}}
          - file: {{from: pca.eigenvalues, path: eigenvalues.npy}}
    """)
    assert np.array_equal(np.load("class.npy"), tifffile.imread(folder / "ref_sam_class.tif"))
    assert (
        abs(np.load("angle.npy") - tifffile.imread(folder / "ref_sam_min_angle.tif")).max() < 1e-6
    )
    expected = json.loads((folder / "expected.json").read_text())["pca_top10"]
    assert np.load("eigenvalues.npy") == pytest.approx(expected, rel=1e-4)


def test_berlin(gpipe, device, real_data):
    folder = real_data / "envi"
    stages = [{"sam": str(folder / "library_berlin.hdr")}]
    gpipe.run({"stages": stages}, "-i", folder / "envi.hdr", "-o", "class.npy")
    expected = json.loads((folder / "berlin_classes.json").read_text())
    assert np.load("class.npy").ravel().tolist() == expected


def fitted(cubes, components):
    pixels = np.concatenate([cube.reshape(-1, cube.shape[-1]) for cube in cubes]).astype(float)
    pixels = pixels[np.isfinite(pixels).all(1)]
    values, vectors = np.linalg.eigh(np.cov(pixels.T))
    vectors = vectors.T[::-1][:components]
    first = (abs(vectors) >= abs(vectors).max(1, keepdims=True) - 1e-4).argmax(1)
    vectors = vectors * np.sign(vectors[range(components), first])[:, None]
    return values[::-1][:components], vectors, pixels.mean(0)


def mixtures(random, shape, bands=12):
    sources = random.normal(size=(*shape, bands)) * 2.0 ** -np.arange(bands)
    rotation = np.linalg.qr(np.random.default_rng(5).normal(size=(bands, bands)))[0]
    return (100 * sources @ rotation + 5000 + 30 * random.normal()).astype("f4")


@pytest.mark.parametrize("whiten", [False, True])
def test_pca_of_a_frame_with_gaps(gpipe, device, random, whiten):
    cube = mixtures(random, (40, 50))
    cube[3, 4, 5] = cube[7, :, 0] = np.nan
    values, vectors, mean = fitted([cube], 4)
    scores = (cube - mean) @ vectors.T
    options = {"components": 4, "whiten": whiten}
    got = outputs(gpipe, "pca", options, PCA_OUTPUTS, [cube.transpose(0, 2, 1)], axes="ybx")
    restored = (scores @ vectors + mean).transpose(0, 2, 1)
    expected = [scores / np.sqrt(values) ** whiten, values, vectors, mean, restored]
    for (result,), reference in zip(got, expected, strict=True):
        assert_close(result, reference, 2e-5)


@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_pca_of_two_pixels_far_from_zero(gpipe, device, dtype):
    cube = np.array([[[10001, 10000], [10000, 10001]]], dtype)
    (values,), (vectors,) = outputs(gpipe, "pca", {}, ["eigenvalues", "vectors"], [cube])
    assert values == pytest.approx([1, 0], abs=1e-9)
    assert vectors == pytest.approx(np.array([[1, -1], [1, 1]]) / np.sqrt(2))


@pytest.mark.engine
@pytest.mark.parametrize("fit", ["frame", "first", "running"])
def test_pca_over_a_stream(gpipe, device, random, fit):
    cubes = [mixtures(random, (20 + i % 3, 30)) for i in range(9)]
    frames = [np.full_like(cubes[0], np.nan), *cubes]
    options = {"components": 3, "fit": fit, "save_model": "model.json"}
    scores, vectors = outputs(gpipe, "pca", options, ["scores", "vectors"], frames)
    assert np.isnan(scores[0]).all()
    for i, cube in enumerate(cubes):
        seen = {"frame": [cube], "first": cubes[:1], "running": cubes[: i + 1]}[fit]
        _, expected, mean = fitted(seen, 3)
        assert_close(vectors[i + 1], expected, 1e-5)
        assert_close(scores[i + 1], (cube - mean) @ expected.T, 2e-5)
    again = gpipe.apply([{"pca": {"model": "model.json", "components": 2}}], cubes[-1])
    assert_close(again, scores[-1][..., :2], 1e-6)


def test_pca_leaves_out_bad_bands(gpipe, device, random):
    cube = mixtures(random, (20, 30))
    values = fitted([np.delete(cube, 2, -1)], 3)[0]
    cube[..., 2] = np.nan
    meta = {"gpipe": {"bad_bands": [2]}}
    (got,), (restored,) = outputs(
        gpipe, "pca", {"components": 3}, ["eigenvalues", "reconstructed"], [cube], meta=meta
    )
    assert_close(got, values, 1e-5)
    assert_close(restored, cube, 0.01)


def test_a_model_saved_by_format_1_applies(gpipe):
    Path("m.json").write_text(
        '{"gpipe_pca": 1, "pixels": 9, "mean": [1, "nan", 2], '
        '"eigenvalues": [4], "vectors": [[0.6, 0, 0.8]]}'
    )
    got = gpipe.apply([{"pca": {"model": "m.json", "whiten": True}}], np.array([[[4.0, 99, 6]]]))
    assert got == pytest.approx(2.5)


def test_save_model_replaces_nothing_but_a_model(gpipe, random):
    np.save("in.npy", mixtures(random, (5, 5)))
    result = gpipe.run(
        "stages: [pca: {save_model: in.npy}]", "-i", "in.npy", "-o", "a.npy", status=1
    )
    assert "not a PCA model" in result.stderr
    assert np.load("in.npy").shape == (5, 5, 12)


@pytest.mark.parametrize("fit", ["first", "running"])
def test_pca_goes_on_after_frames_that_overflow(gpipe, device, random, fit):
    frames = random.normal(size=(4, 6, 7, 3)).astype(np.float32)
    frames[::2, 1, 1, 2] = -3.4e38
    for index, frame in enumerate(frames):
        np.save(f"in{index}.npy", frame)
    pipeline = {
        "source": {"file": "in*.npy"},
        "stages": [{"pca": {"fit": fit}}],
        "sinks": [{"file": {"from": "pca.eigenvalues", "path": "out{seq}.npy"}}],
    }
    assert "check that nodata is set" in gpipe.run(pipeline, status=1).stderr
    fitted = frames[1] if fit == "first" else frames[1::2]
    expected = np.linalg.eigvalsh(np.cov(fitted.reshape(-1, 3).T))[::-1]
    assert np.allclose(np.load("out3.npy"), expected, 1e-5, 0)
