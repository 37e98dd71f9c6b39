"""What is timed: a pipeline, a random frame, a float64 reference and the peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import peers
import torch
from torch import Tensor


@dataclass
class Workload:
    stages: list[Any]
    frame: Tensor
    files: dict[str, Tensor]  # saved as NAME.npy
    reference: Callable[[], Tensor]
    peers: Callable[[], peers.Times]
    tolerance: float = 1e-5
    outputs: list[str] = field(default_factory=list)  # the first is checked; else the last stage


def uniform(*shape: int) -> Tensor:
    return torch.rand(shape, device="cuda")


def convolved(image: Tensor, kernel: Tensor) -> Tensor:
    """With the reflect border, for an odd kernel."""
    reach, image = len(kernel) // 2, image.double()
    for axis in 0, 1:
        first, last = image.narrow(axis, 0, reach), image.narrow(axis, -reach, reach)
        image = torch.cat([first.flip(axis), image, last.flip(axis)], axis)
    gains = torch.fft.rfft2(kernel.double(), image.shape)
    return peers.filtered(torch, image, gains)[2 * reach :, 2 * reach :]


def convolve(side: int) -> Workload:
    image, kernel = uniform(4096, 4096) - 0.5, uniform(side, side) - 0.5
    return Workload(
        [{"convolve": {"kernel": "kernel.npy"}}],
        image,
        {"kernel": kernel},
        lambda: convolved(image, kernel),
        lambda: peers.convolve(image, kernel),
    )


def gaussian(sigma: int) -> Workload:
    image = uniform(4096, 4096) - 0.5
    taps = torch.arange(-4 * sigma, 4 * sigma + 1, device="cuda").double()
    taps = torch.softmax(-0.5 * (taps / sigma) ** 2, 0)
    return Workload(
        [{"gaussian": {"sigma": sigma}}],
        image,
        {},
        lambda: convolved(image, torch.outer(taps, taps)),
        lambda: peers.gaussian(image, taps.float(), sigma),
    )


def deconvolve(side: int, **options: Any) -> Workload:
    image, psf = uniform(side, side) + 0.5, uniform(31, 31)
    placed = torch.nn.functional.pad(psf.double() / psf.double().sum(), (0, side - 31) * 2)
    response = torch.fft.rfft2(placed.roll((-15, -15), (0, 1)))
    adjoint = response.conj().resolve_conj()
    function: Callable[..., Tensor] = peers.richardson_lucy
    gains = [response, adjoint]
    if options["method"] == "wiener":
        function, gains = peers.filtered, [adjoint / (response.abs() ** 2 + options["noise"])]
    return Workload(
        [{"deconvolve": {"psf": "psf.npy", "border": "wrap", **options}}],
        image,
        {"psf": psf},
        lambda: function(torch, image.double(), *gains),
        lambda: peers.in_each_library(function, image, *(gain.cfloat() for gain in gains)),
    )


def range_azimuth(pulses: int, samples: int) -> Workload:
    echo, across, down = (
        torch.randn(size, dtype=torch.complex64, device="cuda")
        for size in ((pulses, samples), 1349, 1025)
    )

    def correlated(lines: Tensor, replica: Tensor) -> Tensor:
        length = lines.shape[1] + len(replica)
        gains = torch.fft.fft(replica.cdouble(), length).conj()
        return torch.fft.ifft(torch.fft.fft(lines.cdouble(), length) * gains)[:, : lines.shape[1]]

    return Workload(
        [{"matched_filter": "range.npy"}, "corner_turn", {"matched_filter": "azimuth.npy"}],
        echo,
        {"range": across, "azimuth": down},
        lambda: correlated(correlated(echo, across).T, down),
        lambda: peers.range_azimuth(echo),
    )


def random_cube() -> Tensor:
    return torch.randint(8000, (512, 614, 224), dtype=torch.int16, device="cuda")


def sam() -> Workload:
    cube, library = random_cube(), torch.randn(500, 224, device="cuda").abs()
    units = torch.nn.functional.normalize(library.double())

    def reference() -> Tensor:
        return (torch.nn.functional.normalize(cube.double(), dim=2) @ units.T).amax(2).acos()

    return Workload(
        [{"sam": "library.npy"}],
        cube,
        {"library": library},
        reference,
        lambda: peers.in_each_library(peers.spectral_angle, cube.flatten(0, 1), units.float()),
        outputs=["sam.angle", "sam.class"],
    )


def pca() -> Workload:
    """Noise has no definite components, so twelve of falling strength are added to it."""
    strengths = 2000 * 0.8 ** torch.arange(12, device="cuda")
    cube = random_cube() // 8 + ((uniform(512, 614, 12) * strengths) @ uniform(12, 224)).short()

    def reference() -> Tensor:
        centred = cube.double() - cube.double().mean((0, 1))
        vectors = torch.linalg.eigh(centred.flatten(0, 1).T.cov())[1].flip(1)[:, :10]
        leading = (vectors.abs() >= vectors.abs().amax(0) - 1e-4).byte().argmax(0, keepdim=True)
        return centred @ (vectors * vectors.gather(0, leading).sign())

    return Workload(
        [{"pca": {"components": 10}}],
        cube,
        {},
        reference,
        lambda: peers.in_each_library(peers.principal_components, cube.flatten(0, 1)),
        tolerance=1e-4,
    )


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "range-azimuth 20000 x 6500": partial(range_azimuth, 20000, 6500),
    "range-azimuth 26880 x 4912": partial(range_azimuth, 26880, 4912),
    **{f"convolve {side} x {side}": partial(convolve, side) for side in (3, 7, 15, 31)},
    "gaussian, sigma 3": partial(gaussian, 3),
    "Wiener": partial(deconvolve, 3072, method="wiener", noise=1e-3),
    "Richardson-Lucy": partial(deconvolve, 2048, method="richardson_lucy", iterations=20),
    "SAM": sam,
    "PCA": pca,
}
