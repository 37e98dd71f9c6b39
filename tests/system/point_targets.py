"""Measures the image of a point against theory."""

from dataclasses import dataclass

import numpy as np

HALF = 24  # of the patch that is interpolated
SINC_WIDTH = 0.8859  # at -3 dB, times the bandwidth


@dataclass
class Response:
    offset: np.ndarray  # of the peak, in rows and columns
    phase_degrees: float  # at the grid node, less -4 pi R0 / wavelength
    widths: np.ndarray  # over theory, in azimuth and range
    side_lobes_db: np.ndarray


def measure(image, row, column, radar, range_m, beam_hz):
    patch = image[row - HALF : row + HALF, column - HALF : column + HALF].astype(complex)
    rate, carrier = radar.range_sample_rate_hz, radar.carrier_hz
    sine, cosine = np.sin(radar.squint), np.cos(radar.squint)
    # Squint moves the spectrum off centre and shears it, in cycles per pixel.
    centre = np.array([radar.doppler_centroid_hz / radar.prf_hz, carrier * (cosine - 1) / rate])
    shear = -sine / cosine * carrier / rate * radar.prf_hz * radar.wavelength
    shear /= 2 * radar.effective_velocity_m_per_s
    grid = np.arange(-HALF, HALF)
    baseband = patch * np.exp(-2j * np.pi * (centre[0] * grid[:, None] + centre[1] * grid))
    spectrum = np.fft.fft2(np.fft.ifftshift(baseband))
    down, across = np.meshgrid(*[np.fft.fftfreq(2 * HALF)] * 2, indexing="ij")
    across = across + np.rint(shear * down - across)

    def power(points):
        turns = np.outer(points[:, 0], down.ravel()) + np.outer(points[:, 1], across.ravel())
        return abs(np.exp(2j * np.pi * turns) @ spectrum.ravel()) ** 2

    near = np.stack(np.mgrid[-0.3:0.3:25j, -0.3:0.3:25j], -1).reshape(-1, 2)
    peak = near[power(near).argmax()]

    # Each row of side lobes runs square to a pair of the spectrum's edges.
    directions = np.array([[1, 0], [-shear, 1]])
    sweep = abs(radar.chirp_rate_hz_per_s) * radar.pulse_length_s
    bands = np.array([beam_hz / radar.prf_hz, sweep / rate / cosine])
    steps = np.linspace(-3, 3, 601)
    widths, side_lobes = [], []
    for direction, band in zip(directions, bands, strict=True):
        cut = power(peak + np.outer(steps / band, direction))
        cut /= cut.max()
        half = np.interp(0.5, cut[220:301], steps[220:301])
        other = np.interp(0.5, cut[380:299:-1], steps[380:299:-1])
        widths.append((other - half) / SINC_WIDTH)
        side_lobes.append(10 * np.log10(cut[abs(steps) > 1].max()))
    phase = patch[HALF, HALF] * np.exp(4j * np.pi * range_m / radar.wavelength)
    return Response(peak, np.degrees(np.angle(phase)), np.array(widths), np.array(side_lobes))
