"""Makes blurred.tif, a test chart as a shaken camera sees it, and psf.csv, the shake."""

from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy import ndimage


def chart() -> NDArray[np.float64]:
    """A square, a star, bars that narrow, and dots."""
    y, x = np.mgrid[:192, :256]
    square = (abs(y - 44) < 28) & (abs(x - 52) < 28)
    star = (np.hypot(y - 70, x - 175) < 58) & (np.sin(12 * np.arctan2(y - 70, x - 175)) > 0)
    bars = (abs(y - 160) < 18) & (abs(x - 128) < 112) & (np.sin(x**2 / 520) > 0)
    dots = (abs(y - 108) < 20) & (abs(x - 56) < 40) & (x % 12 < 3) & (y % 12 < 3)
    return np.asarray(300.0 + 3000 * (square | star | bars | dots))


def shake() -> NDArray[np.float64]:
    time = np.linspace(-1, 1, 400)
    path = np.histogram2d(4 * np.sin(3 * time), 6 * time**3, 15, [[-7.5, 7.5]] * 2)[0]
    return np.asarray(path)


def main() -> None:
    folder = Path(__file__).parent
    np.savetxt(folder / "psf.csv", shake(), "%d", ",")
    light = ndimage.convolve(chart(), shake() / shake().sum())
    counts = np.random.default_rng(1).poisson(light).astype(np.uint16)
    tifffile.imwrite(folder / "blurred.tif", counts, compression="zlib", predictor=True)


if __name__ == "__main__":
    main()
