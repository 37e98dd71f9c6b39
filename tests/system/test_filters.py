"""convolve, gaussian, box and median."""

import numpy as np
import pytest
from helpers import assert_close, noise
from scipy import ndimage, signal

PAD_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
METHODS = ["auto", "direct", "fft"]


def convolved(image, kernel, border="reflect"):
    """scipy.ndimage is wrong for kernels larger than the image."""
    pads = [((size - 1) // 2, size // 2) for size in kernel.shape]
    padded = np.pad(image.astype(np.result_type(image, float)), pads, PAD_MODES[border])
    return signal.convolve(padded, kernel, "valid", "direct")


def branches(gpipe, image, stages, **source):
    """Each stage's result for the same image, from one run."""
    np.save("in.npy", image)
    gpipe.run(
        {
            "source": {"file": {"path": "in.npy", **source}},
            "stages": [
                {name: {**options, "id": f"s{i}", "from": "source"}}
                for i, (name, options) in enumerate(stages)
            ],
            "sinks": [{"file": {"from": f"s{i}", "path": f"{i}.npy"}} for i in range(len(stages))],
        }
    )
    return [np.load(f"{i}.npy") for i in range(len(stages))]


@pytest.mark.parametrize(
    ("shape", "size", "separable"),
    [
        ((67, 131), (7, 7), False),
        ((67, 131), (4, 6), False),
        ((67, 131), (12, 15), True),
        ((5, 7), (18, 33), False),
        ((5, 7), (18, 33), True),
        ((40, 41), (35, 36), False),
        ((9, 11, 13), (4, 3, 5), False),
        ((9, 11, 13), (8, 7, 9), True),
    ],
)
def test_every_border_and_method(gpipe, device, random, shape, size, separable):
    image, kernel = noise(random, shape, "int16"), random.normal(size=size)
    if separable:
        kernel = np.prod(np.meshgrid(*(random.normal(size=n) for n in size), indexing="ij"), 0)
    np.save("kernel.npy", kernel)
    cases = [{"kernel": "kernel.npy", "border": b, "method": m} for b in PAD_MODES for m in METHODS]
    results = branches(
        gpipe, image, [("convolve", case) for case in cases], axes="zyx"[-len(shape) :]
    )
    for case, got in zip(cases, results, strict=True):
        assert got.dtype == np.float32
        assert_close(got, convolved(image, kernel, case["border"]), 1e-5)


@pytest.mark.parametrize(("axes", "dtype"), [("xyb", "f4"), ("ybx", "c8"), ("yzbx", "u1")])
def test_a_kernel_follows_the_letters(gpipe, device, random, axes, dtype):
    full = "".join(axis for axis in "zbyx" if axis in axes)
    array, kernel = noise(random, (2, 3, 19, 23)[-len(axes) :], dtype), random.normal(size=(2, 5))
    expected = convolved(array, kernel.reshape([1] * (len(axes) - 2) + [2, 5]))
    order = [full.index(axis) for axis in axes]
    stages = [("convolve", {"kernel": kernel.tolist(), "method": method}) for method in METHODS]
    for got in branches(gpipe, array.transpose(order), stages, axes=axes):
        assert_close(got, expected.transpose(order), 1e-5)


@pytest.mark.parametrize("kernel", [np.ones((3, 3)), np.eye(3), np.ones((9, 12)), np.zeros((2, 2))])
def test_a_nan_covers_the_kernels_rectangle(gpipe, device, random, kernel):
    image = random.normal(size=(60, 70))
    image[30, 40] = -9999
    stages = [("convolve", {"kernel": kernel.tolist(), "method": method}) for method in METHODS]
    for got in branches(gpipe, image, stages, meta={"gpipe": {"nodata": -9999}}):
        assert np.isnan(got).sum() == kernel.size
        reached = convolved((image == -9999) * 1.0, np.ones_like(kernel)) > 0
        assert_close(got, np.where(reached, np.nan, convolved(image, kernel)), 1e-5)


def test_one_pixel_mirrors_onto_itself(gpipe, device):
    stages = [
        ("convolve", {"kernel": [[1] * 3] * 3, "border": "mirror", "method": m}) for m in METHODS
    ]
    for got in branches(gpipe, np.array([[5]]), stages):
        assert got == pytest.approx(45, rel=1e-6)


@pytest.mark.parametrize("border", PAD_MODES)
def test_scipys_filters(gpipe, device, random, border):
    volume = noise(random, (14, 45, 52), "uint8")
    cases = [
        ("gaussian", "sigma", 0.6, ndimage.gaussian_filter),
        ("gaussian", "sigma", [3, 1.3], ndimage.gaussian_filter),
        ("gaussian", "sigma", [1, 0, 2], ndimage.gaussian_filter),
        ("box", "size", 3, ndimage.uniform_filter),
        ("box", "size", [10, 13], ndimage.uniform_filter),
        ("median", "size", 3, ndimage.median_filter),
        ("median", "size", [5, 5], ndimage.median_filter),
        ("median", "size", [2, 4, 3], ndimage.median_filter),
    ]
    stages = [(name, {key: value, "border": border}) for name, key, value, _ in cases]
    for (_, key, value, function), got in zip(
        cases, branches(gpipe, volume, stages, axes="zyx"), strict=True
    ):
        whole = [int(key == "size"), *value] if np.size(value) == 2 else value
        assert_close(got, function(volume.astype(float), whole, mode=border), 1e-6)


def test_a_bare_value_is_the_first_option_and_a_signal_is_one_row(gpipe, device, random):
    line = random.normal(size=300)
    expected = ndimage.gaussian_filter(line, 2.5, mode="constant")
    got = gpipe.apply([{"box": 1}, {"gaussian": {"sigma": 2.5, "border": "constant"}}], line)
    assert_close(got, expected, 1e-6)
