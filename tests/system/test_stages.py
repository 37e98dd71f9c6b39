"""The general stages, through the program, against NumPy in float64."""

import numpy as np
import pytest
from helpers import assert_close, noise, tiff_meta


def correlate(samples, replica, axis):
    def line(x):
        return np.correlate(np.append(x, np.zeros(len(replica) - 1)), replica, "valid")

    return np.apply_along_axis(line, axis, samples.astype(complex))


@pytest.mark.parametrize(
    ("dtype", "shape", "axes", "axis"),
    [
        ("complex64", (997,), "x", 0),
        ("int16", (5, 61, 3), "yxb", 1),
        ("complex128", (5, 3, 61), "ybx", 2),
        ("float32", (2, 40, 7), "bxy", 2),
        ("uint8", (2, 3, 50, 2), "zyxb", 2),
    ],
)
def test_matched_filter(gpipe, device, random, dtype, shape, axes, axis):
    samples, replica = noise(random, shape, dtype), noise(random, 13, "complex64")
    np.save("replica.npy", replica)
    got = gpipe.apply([{"matched_filter": {"replica": "replica.npy"}}], samples, axes=axes)
    assert got.dtype == np.complex64
    assert_close(got, correlate(samples, replica.astype(complex), axis), 1e-6)


def test_range_then_azimuth_filter(gpipe, device, random):
    samples = noise(random, (1201, 1500), "complex64")
    first, second = noise(random, 349, "complex64"), random.normal(size=125)
    np.save("first.npy", first[None])
    stages = [
        {"matched_filter": {"replica": "first.npy"}},
        "corner_turn",
        {"matched_filter": {"replica": second.tolist()}},
    ]
    expected = correlate(correlate(samples, first.astype(complex), 1).T, second, 1)
    assert_close(gpipe.apply(stages, samples), expected, 1e-6)


@pytest.mark.parametrize(
    ("dtype", "axes"),
    [("int64", "yx"), ("uint8", "yxb"), ("float16", "ybx"), ("complex128", "zbyx")],
)
def test_corner_turn_keeps_type_and_values(gpipe, device, random, dtype, axes):
    array = noise(random, (3, 5, 67, 33)[-len(axes) :], dtype)
    got = gpipe.apply(["corner_turn"], array, axes=axes, meta={"gpipe": {"nodata": 1}})
    assert got.dtype == array.dtype
    assert np.array_equal(got, array.swapaxes(axes.index("y"), axes.index("x")))


def test_magnitude_of_integers_does_not_overflow(gpipe, device):
    array = np.array([[-32768, 200, -9999]], "int16")
    got = gpipe.apply([{"magnitude": {"power": True}}], array, meta={"gpipe": {"nodata": -9999}})
    assert_close(got, np.array([[2.0**30, 40000, np.nan]]), 0)


@pytest.mark.parametrize("axes", ["yxb", "xyb", "ybx"])
def test_multilook_counts_by_letter(gpipe, device, random, axes):
    cube = noise(random, (23, 31, 2), "complex64")
    expected = (abs(cube[:22, :30].astype(complex)) ** 2).reshape(11, 2, 6, 5, 2).mean((1, 3))
    order = ["yxb".index(axis) for axis in axes]
    got = gpipe.apply([{"multilook": {"size": [2, 5]}}], cube.transpose(order), axes=axes)
    assert_close(got, expected.transpose(order), 1e-6)


def test_multilook_keeps_the_tags_true(gpipe):
    tags = {
        "row_offset": -10,
        "focused": {"rows": [3, 30], "columns": [0, 40]},
        "spacing": {"y": 2, "x": 0.5, "unit": "m"},
    }
    meta = {"site": "north", "gpipe": tags}
    gpipe.apply([{"multilook": {"size": [4, 2]}}], np.ones((32, 40)), "out.tif", meta=meta)
    assert tiff_meta("out.tif") == {
        "site": "north",
        "gpipe": {
            "row_offset": (-10 + 1.5) / 4,
            "focused": {"rows": [1, 7], "columns": [0, 20]},
            "spacing": {"y": 8, "x": 1, "unit": "m"},
        },
    }


def test_stretch_in_decibels(gpipe, device, random):
    image = noise(random, (201, 97), "complex64")
    level = 20 * np.log10(abs(image.astype(complex)))
    low, high = np.percentile(level, [5, 99.5])
    got = gpipe.apply([{"stretch": {"scale": "db", "percentiles": [5, 99.5]}}], image)
    assert got.dtype == np.uint8
    assert abs(got - np.clip(255 * (level - low) / (high - low), 0, 255)).max() <= 0.501
