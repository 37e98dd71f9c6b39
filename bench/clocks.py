"""Ways to time work on the GPU, and the card's own limits."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

Work = Callable[[], object]


def device_ms(work: Work) -> float:
    """The median time between events around one call on an idle stream, as `gpipe bench` takes."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(13):
        torch.cuda.synchronize()
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return statistics.median(times[2:])


def queued_ms(work: Work, wait: Callable[[Any], object], calls: int) -> float:
    """The time for each of several calls in a row, for work that has streams of its own."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(calls):
            result = work()
        wait(result)
        times.append((time.perf_counter() - start) * 1e3 / calls)
    return statistics.median(times[1:])


def bus_ms(bytes_up: int, bytes_down: int) -> float:
    """An upload and a download at once, from and to pinned memory."""

    def lane(size: int) -> tuple[torch.Tensor, torch.Tensor, torch.cuda.Stream]:
        host = torch.ones(size, dtype=torch.uint8, pin_memory=True)
        return host, host.cuda(), torch.cuda.Stream()

    (sent, arrived, up), (received, result, down) = lane(bytes_up), lane(bytes_down)

    def both() -> None:
        with torch.cuda.stream(up):
            arrived.copy_(sent, non_blocking=True)
        with torch.cuda.stream(down):
            received.copy_(result, non_blocking=True)

    return queued_ms(both, lambda _: torch.cuda.synchronize(), 4 if bytes_up > 1 << 29 else 16)


def ceilings() -> dict[str, float]:
    size, side = 1 << 30, 8192
    source, target = (torch.ones(size, dtype=torch.uint8, device="cuda") for _ in range(2))
    matrix = torch.rand(side, side, device="cuda")
    return {
        "device memory, GB/s": 2e-6 * size / device_ms(lambda: target.copy_(source)),
        "float32 matrix product, TFLOP/s": 2e-9 * side**3 / device_ms(lambda: matrix @ matrix),
        "upload, GB/s": 1e-6 * size / bus_ms(size, 1),
        "download, GB/s": 1e-6 * size / bus_ms(1, size),
        "each way at once, GB/s": 1e-6 * size / bus_ms(size, size),
    }
