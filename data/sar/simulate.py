"""Makes echo.ci8, a harbour as the radar in radar.yaml records it, from the echo equation.

Run `python3 simulate.py` with NumPy installed. The tests use the same equation for point targets.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LIGHT = 299_792_458.0
ROWS, COLUMNS = 1024, 2048

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]


@dataclass(frozen=True)
class Radar:
    """The keys of a radar file."""

    carrier_hz: float
    range_sample_rate_hz: float
    prf_hz: float
    chirp_rate_hz_per_s: float
    pulse_length_s: float
    first_sample_delay_s: float
    effective_velocity_m_per_s: float
    doppler_centroid_hz: float

    @staticmethod
    def read(path: Path) -> "Radar":
        lines = (line.partition("#")[0].partition(":") for line in path.read_text().splitlines())
        return Radar(**{key: float(value) for key, _, value in lines if value})

    @property
    def wavelength(self) -> float:
        return LIGHT / self.carrier_hz

    @property
    def squint(self) -> float:
        sine = self.wavelength * self.doppler_centroid_hz / (2 * self.effective_velocity_m_per_s)
        return float(np.arcsin(sine))

    def range_at(self, sample: float) -> float:
        return LIGHT / 2 * (self.first_sample_delay_s + sample / self.range_sample_rate_hz)

    def echo(self, range_m: float, pulses: Real, samples: Real, beam_hz: float) -> Complex:
        """A point's echo. It is closest, at range_m, at pulse 0, and lit over a Doppler band."""
        speed = self.effective_velocity_m_per_s
        along = speed * pulses[:, None] / self.prf_hz
        distance = np.hypot(range_m, along)
        doppler = -2 * speed * along / (self.wavelength * distance)
        delay = self.first_sample_delay_s + samples / self.range_sample_rate_hz
        u = delay - 2 * distance / LIGHT
        lit = (abs(doppler - self.doppler_centroid_hz) <= beam_hz / 2) & (u >= 0)
        lit &= u < self.pulse_length_s
        chirp = np.pi * self.chirp_rate_hz_per_s * (u - self.pulse_length_s / 2) ** 2
        return np.asarray(lit * np.exp(1j * (chirp - 4 * np.pi * distance / self.wavelength)))


def lettering(y: Real, x: Real) -> NDArray[np.bool_]:
    """The word gpipe, in units of a letter's radius from the middle of the g."""

    def ring(centre: float, level: float = 0) -> NDArray[np.bool_]:
        return abs(np.hypot(y - level, x - centre) - 1) < 0.17

    def stem(at: float, top: float, bottom: float) -> NDArray[np.bool_]:
        return (abs(x - at) < 0.17) & (y > top) & (y < bottom)

    g = ring(0) | stem(1, -1.15, 1.1) | (ring(0, 1.1) & (y > 1.1) & (x > -0.75))
    p = ring(2.9) | stem(1.9, -1.15, 2.25) | ring(6.6) | stem(5.6, -1.15, 2.25)
    i = stem(4.7, -1.15, 1.15) | (np.hypot(y + 1.7, x - 4.7) < 0.24)
    e = (ring(9.4) & ~((x > 9.4) & (y > 0.15) & (y < 0.55))) | (abs(y) < 0.15) & (abs(x - 9.4) < 1)
    return np.asarray(g | p | i | e)


def harbour(random: np.random.Generator) -> Complex:
    """Reflectivity on the image's grid: fields, a coast, piers, lettering and buoys."""
    y, x = np.mgrid[:ROWS, :COLUMNS].astype(float)
    coast = 640 + 45 * np.sin(x / 210) + 18 * np.sin(x / 67 + 1)
    parcels = random.uniform(0.5, 1.3, (32, 32))
    fields = parcels[((y + x / 5) // 110).astype(int), ((x - y / 5 + 300) // 150).astype(int)]
    level = np.where(y > coast, fields, 0.1)
    level[(y > coast) & (abs(y - 860 + x / 14) < 9)] = 0.12
    for pier in (1380, 1500, 1620):
        level[(abs(x - pier) < 10) & (y > 520) & (y <= coast)] = 1.6
    level[lettering((y - 270) / 84, (x - 620) / 84)] = 1.5
    scene = level * (random.normal(size=level.shape) + 1j * random.normal(size=level.shape))
    scene[150:480:100, 250] = scene[150:480:100, 1800] = scene[540, 400:1300:160] = 60
    return np.asarray(scene, dtype=np.complex128)


def record(radar: Radar, scene: Complex) -> Complex:
    """Every point of a column has the same echo, moved along the track: a convolution."""
    taps = round(radar.pulse_length_s * radar.range_sample_rate_hz)
    length = ROWS + 256
    pulses_per_metre = np.tan(radar.squint) * radar.prf_hz / radar.effective_velocity_m_per_s
    mid_swath = radar.range_at((COLUMNS - taps) / 2)
    beam_centre = round(mid_swath * pulses_per_metre)
    metres_per_sample = radar.range_at(1) - radar.range_at(0)
    migration = round(mid_swath * (1 / np.cos(radar.squint) - 1) / metres_per_sample)
    pulses = np.fft.fftfreq(length, 1 / length) - beam_centre
    spectra = np.zeros((length, COLUMNS), complex)
    for column in range(COLUMNS):
        sample = column - taps // 2 - migration
        first, end = max(sample, 0), min(sample + taps + 20, COLUMNS)
        samples = np.arange(first, end, dtype=float)
        echo = radar.echo(radar.range_at(sample), pulses, samples, 0.85 * radar.prf_hz)
        points = np.fft.fft(scene[:, column], length)
        spectra[:, first:end] += np.fft.fft(echo, axis=0) * points[:, None]
    return np.fft.ifft(spectra, axis=0)[:ROWS]


def main() -> None:
    folder = Path(__file__).parent
    echo = record(Radar.read(folder / "radar.yaml"), harbour(np.random.default_rng(1)))
    parts = echo.view(np.float64)
    # About four bits, as many radars have.
    np.rint(parts * (3 / parts.std())).clip(-127, 127).astype(np.int8).tofile(folder / "echo.ci8")


if __name__ == "__main__":
    main()
