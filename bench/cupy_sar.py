"""Raw echoes to quicklooks as a careful CuPy user would write it, by chirp scaling.

Filters are made once. Files are read ahead into pinned memory, and pictures are written by threads.
Usage: cupy_sar.py RADAR.json SAMPLES OUT_FOLDER FILE...
"""

import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cupy as cp
import cupyx
from PIL import Image

C, LOOKS, READ_AHEAD = 299792458.0, 4, 4


def fast_length(least: int) -> int:
    odd: list[int] = [3**i * 5**j for i in range(4) for j in range(3)]
    return min(n << max(math.ceil(math.log2(least / n)), 0) for n in odd)


def make_filters(radar: dict[str, float], pulses: int, samples: int) -> list[Any]:
    """For gpipe's output grid, with padding so that nothing wraps around."""
    rate, prf, carrier = radar["range_sample_rate_hz"], radar["prf_hz"], radar["carrier_hz"]
    speed, chirp = radar["effective_velocity_m_per_s"], radar["chirp_rate_hz_per_s"]
    taps = round(radar["pulse_length_s"] * rate)
    start = radar["first_sample_delay_s"] - taps // 2 / rate
    middle = start + samples / 2 / rate
    squint = math.asin(C * radar["doppler_centroid_hz"] / (2 * speed * carrier))
    row_shift = round(middle * C / 2 * math.tan(squint) / speed * prf)
    column_shift = -round(middle * rate * (1 / math.cos(squint) - 1))
    aperture = prf**2 * middle * C**2 / (4 * speed**2 * carrier)
    rows, columns = fast_length(pulses + int(aperture / 2)), fast_length(samples + taps // 2)

    doppler = cp.fft.fftfreq(rows, 1 / prf)[:, None]
    doppler += cp.rint((radar["doppler_centroid_hz"] - doppler) / prf) * prf
    cosine = cp.sqrt(1 - (C * doppler / (2 * speed * carrier)) ** 2)
    bent = chirp / (1 - chirp * middle * (1 - cosine**2) / (carrier * cosine**3))
    delay, frequency = start + cp.arange(samples) / rate, cp.fft.fftfreq(columns, 1 / rate)
    closest = delay + column_shift / rate

    def turn(cycles: Any) -> Any:
        return cp.exp(2j * math.pi * (cycles % 1).astype(cp.float32))

    scaling = turn(bent / 2 * (1 / cosine - 1) * (delay - middle / cosine) ** 2)
    shift = middle * (1 / cosine - 1) + column_shift / rate
    in_range = turn(frequency * (cosine / (2 * bent) * frequency + shift))
    in_range *= abs(frequency) < abs(chirp) * radar["pulse_length_s"] / 2
    residue = bent / 2 * (1 - cosine) / cosine**2 * (closest - middle) ** 2
    in_azimuth = turn(closest * carrier * (cosine - 1) - residue + doppler * row_shift / prf)
    return [scaling, in_range, in_azimuth]


def quicklook(echo: Any, scaling: Any, in_range: Any, in_azimuth: Any) -> Any:
    pulses, samples = echo.shape
    data = cp.fft.fft(echo, len(scaling), axis=0)
    data *= scaling
    data = cp.fft.fft(data, in_range.shape[1])
    data *= in_range
    data = cp.fft.ifft(data, norm="forward")[:, :samples] * in_azimuth
    power = abs(cp.fft.ifft(data, axis=0, norm="forward")[:pulses]) ** 2
    rows: Any = sum(power[i::LOOKS] for i in range(LOOKS))
    level = cp.log10(sum(rows[:, i::LOOKS] for i in range(LOOKS)))
    low, high = cp.percentile(level, [2, 99.8]).astype(cp.float32)
    return cp.rint(cp.clip((level - low) * (255 / (high - low)), 0, 255)).astype(cp.uint8)


def read(path: Path, buffer: Any) -> Any:
    with path.open("rb", buffering=0) as file:
        file.readinto(buffer)
    return buffer


def main() -> None:
    radar, samples = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
    out, paths = Path(sys.argv[3]), [Path(name) for name in sys.argv[4:]]
    shape = paths[0].stat().st_size // (2 * samples), 2 * samples
    with ThreadPoolExecutor() as pool:
        reads = [
            pool.submit(read, path, cupyx.empty_pinned(shape, "int8"))
            for path in paths[:READ_AHEAD]
        ]
        filters, writes = make_filters(radar, shape[0], samples), []
        for index, path in enumerate(paths):
            buffer = reads[index].result()
            picture = quicklook(cp.asarray(buffer).astype("float32").view("complex64"), *filters)
            save = Image.fromarray(cp.asnumpy(picture)).save
            writes.append(pool.submit(save, out / f"{path.stem}.png", compress_level=1))
            if index + READ_AHEAD < len(paths):
                reads.append(pool.submit(read, paths[index + READ_AHEAD], buffer))
        for write in writes:
            write.result()


if __name__ == "__main__":
    main()
