"""Makes a hyperspectral scene as counts and as reflectance, with references and a library.

The spectra are smooth curves drawn to resemble the materials, not measurements.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float64]

ROWS, COLUMNS = 64, 96
WAVELENGTHS = np.linspace(400, 1020, 32)
MATERIALS = ["crop", "soil", "water", "road"]


def reflectances(nm: Real) -> Real:
    """One row for each material."""
    crop = 0.04 + 0.06 * np.exp(-(((nm - 550) / 35) ** 2)) + 0.45 / (1 + np.exp((715 - nm) / 12))
    soil = 0.08 + 0.3 * (nm - 400) / 600
    water = 0.01 + 0.12 * np.exp(-(((nm - 480) / 130) ** 2))
    return np.array([crop, soil, water, np.full_like(nm, 0.2)])


def fields() -> NDArray[np.int64]:
    """Each pixel's material."""
    y, x = np.mgrid[:ROWS, :COLUMNS]
    materials = ((y + x // 6) // 16 + x // 24) % 2
    materials[abs(y - 40 - 9 * np.sin(x / 13)) < 4] = 2
    materials[abs(x - 60 + y / 3) < 2] = 3
    return np.asarray(materials)


def write_cube(header: Path, cube: NDArray[np.generic]) -> None:
    cube.transpose(0, 2, 1).astype("<i2").tofile(header.with_suffix(".img"))
    header.write_text(
        f"ENVI\nsamples = {COLUMNS}\nlines = {ROWS}\nbands = {len(WAVELENGTHS)}\n"
        "data type = 2\ninterleave = bil\nbyte order = 0\nwavelength units = Nanometers\n"
        f"wavelength = {{{', '.join(f'{nm:g}' for nm in WAVELENGTHS)}}}\n"
    )


def main() -> None:
    folder, random = Path(__file__).parent, np.random.default_rng(1)
    dark = random.normal(200, 15, (COLUMNS, len(WAVELENGTHS)))
    lamp = 9000 * np.exp(-(((WAVELENGTHS - 650) / 400) ** 2)) * random.normal(1, 0.03, dark.shape)
    shade = random.uniform(0.8, 1.1, (ROWS, COLUMNS, 1))
    counts = random.poisson(dark + lamp * shade * reflectances(WAVELENGTHS)[fields()])
    write_cube(folder / "counts.hdr", counts)
    write_cube(folder / "reflectance.hdr", np.rint(1e4 * (counts - dark) / lamp))
    np.save(folder / "dark.npy", dark.astype(np.float32))
    np.save(folder / "white.npy", (dark + lamp).astype(np.float32))
    finer = np.arange(380.0, 1051, 5)
    table, title = (
        np.vstack([finer, reflectances(finer)]).T,
        ",".join(["wavelength (nm)", *MATERIALS]),
    )
    np.savetxt(folder / "library.csv", table, "%.4g", ",", header=title, comments="")


if __name__ == "__main__":
    main()
