"""sam on cubes that it reads as stored, and pca's leading components."""

import numpy as np
import pytest
from test_spectral import angles_of, outputs


def classify(gpipe, stages, cube, axes, library, more_sinks=()):
    """The classes and angles of a cube that is given as yxb, and stored as `axes`."""
    np.save("in.npy", np.ascontiguousarray(cube.transpose(["yxb".index(axis) for axis in axes])))
    np.save("library.npy", library)
    sinks = [
        {"file": {"from": f"sam.{name}", "path": f"{name}.npy"}} for name in ("class", "angle")
    ]
    source = {"file": {"path": "in.npy", "axes": axes}}
    stages = [*stages, {"sam": "library.npy"}]
    gpipe.run({"source": source, "stages": stages, "sinks": [*sinks, *more_sinks]})
    return np.load("class.npy"), np.load("angle.npy")


def check(result, values, library):
    classes, angle = result
    with np.errstate(invalid="ignore"):
        expected = angles_of(values, library)
    valid = np.isfinite(expected).all(-1)
    assert np.array_equal(classes > 0, valid)
    assert np.array_equal(np.isfinite(angle), valid)
    assert abs(angle - expected.min(-1))[valid].max() < 2e-6
    chosen = np.take_along_axis(expected, np.maximum(classes, 1)[..., None] - 1, -1)[..., 0]
    assert abs(chosen - expected.min(-1))[valid].max() < 1e-6


def steps(gpipe):
    return gpipe("check", "p.yaml", "--explain").stdout.split("fusion:")[1]


@pytest.mark.parametrize(
    ("shape", "references", "axes", "dtype"),
    [
        ((1, 16, 2), 1, "ybx", "u2"),
        ((5, 37, 33), 9, "ybx", "i2"),
        ((67, 41, 224), 16, "byx", "f4"),
        ((3, 1031, 31), 64, "ybx", "u2"),
        ((7, 19, 512), 17, "byx", "i2"),
        ((300, 521, 7), 3, "ybx", "f4"),
        ((9, 131, 224), 16, "yxb", "u2"),
        ((3, 5, 45), 2, "yxb", "f4"),
        ((11, 1, 499), 33, "yxb", "i2"),
    ],
)
@pytest.mark.parametrize("reference_axes", ["", "b", "bx", "byx"])
def test_a_calibrated_cube(gpipe, device, random, shape, references, axes, dtype, reference_axes):
    cube = random.uniform(-500 if dtype == "i2" else 0, 4000, shape).astype(dtype)
    library, values, stages = random.normal(1, 1, (references, shape[2])), cube, []
    if reference_axes:
        sizes = [shape[i] if axis in reference_axes else 1 for i, axis in enumerate("yxb")]
        dark, flat = random.integers(0, 99, sizes, "u2"), random.uniform(3e3, 5e3, sizes)
        for name, array in ("dark", dark), ("flat", flat):
            stored = array.transpose(2, 0, 1)
            np.save(name, stored.reshape([shape["yxb".index(axis)] for axis in reference_axes]))
        stages = [{"calibrate": {"dark": "dark.npy", "flat": "flat.npy", "axes": reference_axes}}]
        values = (cube.astype(float) - dark) / (flat - dark)
    check(classify(gpipe, stages, cube, axes, library), values, library)
    assert "2. " not in steps(gpipe)


@pytest.mark.parametrize("scale", [1, 1e35, 1e-35])
def test_alike_opposite_zero_and_missing_spectra(gpipe, device, random, scale):
    library = random.uniform(1, 2, 70) + random.normal(0, 1e-4, (12, 70))
    library[7] = library[2]
    cube = library[random.integers(0, 12, (9, 50))] * random.uniform(0.5, 2, (9, 50, 1))
    cube[0, 0], cube[1, 1, 69], cube[2, 2, 0], cube[3] = 0, np.nan, np.inf, -cube[3]
    cube = (cube * scale).astype("f4")
    classes, angle = classify(gpipe, [], cube, "ybx", library)
    check((classes, angle), cube, library)
    assert (3 in classes, 8 in classes) == (True, False)


def test_bands_that_calibration_leaves_dead(gpipe, device, random):
    cube, library = random.integers(1, 999, (6, 45, 40), "u2"), random.random((5, 40))
    flat = random.uniform(1, 2, (40, 45))
    flat[[0, 33]], flat[5, 7] = 0, 0
    np.save("flat", flat)
    result = classify(
        gpipe, [{"calibrate": {"flat": "flat.npy", "axes": "bx"}}], cube, "ybx", library
    )
    live = flat.any(1)
    check(result, (cube / np.where(flat, flat, np.nan).T)[..., live], library[:, live])
    assert gpipe.warnings == ["dead_bands"]


@pytest.mark.parametrize(
    ("formulas", "function"),
    [
        (["(v - 7) * 0.01"], lambda v: (v - 7) * 0.01),
        (["v - 7", "2 * (v - 100)"], lambda v: 2 * (v - 107)),
        (["sqrt(v)", "v - 3"], lambda v: v**0.5 - 3),
        (["1000 / v"], lambda v: 1000 / v),
        (["50 - v"], lambda v: 50 - v),
    ],
)
def test_formulas_before_it_that_a_sink_reads_too(gpipe, device, random, formulas, function):
    cube, library = random.integers(1, 999, (6, 45, 40), "u2"), random.random((5, 40))
    stages = [
        {"expr": {"id": f"e{i}", "expression": formula}} for i, formula in enumerate(formulas)
    ]
    sink = {"file": {"from": f"e{len(formulas) - 1}", "path": "values.npy"}}
    values = function(cube.astype(float))
    check(classify(gpipe, stages, cube, "ybx", library, [sink]), values, library)
    assert np.allclose(np.load("values.npy"), values.transpose(0, 2, 1), 1e-6, 1e-5)


@pytest.mark.parametrize("bands", [128, 301])
@pytest.mark.parametrize("kind", ["falling", "rank 6", "noise", "repeated", "apart"])
def test_leading_components_of_many_bands(gpipe, device, random, bands, kind):
    """The GPU solves for the last bands' rows first, and must notice when that misses any."""
    basis, deviations = np.linalg.qr(random.normal(size=(bands, bands)))[0], np.ones(bands)
    if kind == "rank 6":
        deviations = np.maximum(6.0 - np.arange(bands), 0)
    elif kind != "noise":
        deviations = 0.7 ** np.arange(bands) + 1e-3
    if kind == "repeated":
        deviations[:4] = 1
    if kind == "apart":  # the strongest component shares no band with the others
        basis[0], basis[:, 0], basis[0, 0] = 0, 0, 1
    scores = random.normal(size=(1000, bands))
    scores = np.linalg.qr(scores - scores.mean(0))[0] * 30
    cube = ((scores * deviations) @ basis).astype("f4").reshape(25, 40, bands)
    (values,), (vectors,) = outputs(
        gpipe, "pca", {"components": 5}, ["eigenvalues", "vectors"], [cube]
    )
    covariance = np.cov(cube.reshape(-1, bands).T.astype(float))
    assert abs(values - np.linalg.eigvalsh(covariance)[:-6:-1]).max() < 1e-5
    assert abs(vectors @ covariance - values[:, None] * vectors).max() < 1e-5
    assert abs(vectors @ vectors.T - np.eye(5)).max() < 1e-9
