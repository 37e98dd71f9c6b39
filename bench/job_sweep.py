"""The heavy jobs in other windows, types, orders of bands and sizes, which would show a cliff."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from job_list import RANDOM, counts, grown, lucy, range_doppler, saved
from job_peers import Job, in_cupy, in_jax, jnp


def median(shape: tuple[int, ...], size: tuple[int, ...], dtype: str, n: int) -> Job:
    frame = counts(*grown(n, *shape)).astype(dtype)
    peer = in_cupy(lambda ndimage, x: ndimage.median_filter(x, size), frame)
    return Job(frame, [{"median": {"size": size}}], {"cupy": peer}, axes="zyx"[-len(shape) :])


def cube(axes: str, bands: int, n: int) -> tuple[int, ...]:
    return tuple({"y": 500 + n, "x": 601 + n, "b": bands}[axis] for axis in axes)


def angles(axes: str, bands: int, dtype: str, references: int, n: int) -> Job:
    frame = counts(*cube(axes, bands, n)).astype(dtype)
    library = RANDOM.random((references, bands), np.float32)

    def work(stored: Any, units: Any) -> Any:
        x = stored.astype(jnp.float32)
        nearest = jnp.einsum(f"{axes},kb->yxk", x, units).max(-1)
        return jnp.arccos(nearest / jnp.linalg.norm(x, axis=axes.index("b")))

    peer = in_jax(work, frame, library / np.linalg.norm(library, axis=1, keepdims=True))
    stages = [{"sam": {"library": saved("library", library)}}]
    return Job(frame, stages, {"jax": peer}, axes=axes, output="sam.angle")


def components(axes: str, bands: int, dtype: str, n: int) -> Job:
    weights = RANDOM.standard_normal((500 + n, 601 + n, 12), np.float32) * np.arange(120, 0, -10)
    values = weights @ RANDOM.standard_normal((12, bands), np.float32) + 4000
    frame = np.ascontiguousarray(np.einsum(f"yxb->{axes}", values), dtype)

    def work(stored: Any) -> Any:
        x = jnp.einsum(f"{axes}->yxb", stored).astype(jnp.float32)
        x = x - x.mean((0, 1))
        vectors = jnp.linalg.eigh(jnp.einsum("yxb,yxc->bc", x, x))[1][:, :-6:-1]
        return x @ (vectors * jnp.sign(vectors[abs(vectors).argmax(0), jnp.arange(5)]))

    stages = [{"pca": {"components": 5}}, {"transpose": "yxb"}]
    return Job(frame, stages, {"jax": in_jax(work, frame)}, axes=axes, tolerance=1e-3)


SWEEP: dict[str, Callable[[int], Job]] = {
    "sweep: median 3 x 9 float32": partial(median, (2000, 2001), (3, 9), "float32"),
    "sweep: median 11 x 11 uint8": partial(median, (2000, 2001), (11, 11), "uint8"),
    "sweep: median 3 x 3 x 3 uint16": partial(median, (61, 251, 257), (3, 3, 3), "uint16"),
    "sweep: lucy 1009 x 1531": lambda n: lucy(grown(n, 1009, 1531), (15, 41)),
    "sweep: lucy 37 x 301 x 211": lambda n: lucy(grown(n, 37, 301, 211), (11, 9, 9)),
    "sweep: range-doppler 255 x 16 x 1000": lambda n: range_doppler(255 + n, 16, 1000 + n),
    "sweep: range-doppler 64 x 86 x 256": lambda n: range_doppler(64 + n, 86, 256 + n),
    "sweep: sam BSQ int16, 8 references": partial(angles, "byx", 224, "int16", 8),
    "sweep: sam BIL float32, 50 references": partial(angles, "ybx", 101, "float32", 50),
    "sweep: sam BIP float32, 16 references": partial(angles, "yxb", 224, "float32", 16),
    "sweep: sam BIP uint16, 16 references": partial(angles, "yxb", 425, "uint16", 16),
    "sweep: pca BSQ uint16, 224 bands": partial(components, "byx", 224, "uint16"),
    "sweep: pca BIL float32, 31 bands": partial(components, "ybx", 31, "float32"),
}
