"""Times two matched filters and a corner turn against PyTorch and the bus, and checks the result.

Usage: range_azimuth.py GPIPE [PULSES SAMPLES]      It needs a GPU and PyTorch.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

TAPS = (1349, 1025)
PIPELINE = """
stages:
  - matched_filter: {replica: range.npy}
  - corner_turn
  - matched_filter: {replica: azimuth.npy}
"""


def median_ms(work: Callable[[], object], calls: int = 5) -> float:
    times = []
    for _ in range(7):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3 / calls)
    return statistics.median(times[2:])


def two_way_ms(frame: torch.Tensor) -> float:
    """A frame up and a frame down at once, from and to pinned memory."""
    sent, received = frame.cpu().pin_memory(), frame.cpu().pin_memory()
    arrived, up, down = torch.empty_like(frame), torch.cuda.Stream(), torch.cuda.Stream()

    def both() -> None:
        with torch.cuda.stream(up):
            arrived.copy_(sent, non_blocking=True)
        with torch.cuda.stream(down):
            received.copy_(frame, non_blocking=True)

    return median_ms(both)


def pytorch_ms(frame: torch.Tensor) -> float:
    """Circular filters at the frame's own size, which is a little less work than gpipe's."""
    down, across = (torch.randn(n, dtype=frame.dtype, device="cuda") for n in frame.shape)

    def circular(lines: torch.Tensor, spectrum: torch.Tensor) -> torch.Tensor:
        return torch.fft.ifft(torch.fft.fft(lines).mul_(spectrum), norm="forward")

    return median_ms(lambda: circular(circular(frame, across).T.contiguous(), down))


def correlate(lines: torch.Tensor, replica: torch.Tensor) -> torch.Tensor:
    length = lines.shape[1] + len(replica)
    spectrum = torch.fft.fft(replica.cdouble(), length).conj()
    return torch.fft.ifft(torch.fft.fft(lines.cdouble(), length) * spectrum)[:, : lines.shape[1]]


def main() -> None:
    gpipe = Path(sys.argv[1]).resolve()
    shape = [int(size) for size in sys.argv[2:]] or [20000, 6500]
    frame, first, second = (
        torch.randn(size, dtype=torch.complex64, device="cuda") for size in (shape, *TAPS)
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def call(*arguments: str) -> bytes:
            command = [str(gpipe), *arguments, "p.yaml", "--device=cuda"]
            return subprocess.check_output(command, cwd=folder)

        (folder / "p.yaml").write_text(PIPELINE)
        for stem, array in ("in", frame), ("range", first), ("azimuth", second):
            np.save(folder / stem, array.cpu().numpy())
        call("run", "-i", "in.npy", "-o", "out.npy")
        result = torch.from_numpy(np.load(folder / "out.npy")).cuda()
        expected = correlate(correlate(frame, first).T, second)
        error = float(torch.linalg.norm(result - expected) / torch.linalg.norm(expected))
        if not error < 1e-5:
            sys.exit(f"the result is wrong: its relative error is {error:.2g}")
        bench = ["bench", "--json", "--dtype=complex64", f"--shape={shape[0]},{shape[1]}"]
        timing, one_slot = json.loads(call(*bench)), json.loads(call(*bench, "--slots=1"))

    peer, bus = pytorch_ms(frame), two_way_ms(frame)
    resident, streamed = timing["resident_ms"], timing["streamed_ms"]
    print(f"{timing['description']}; {shape[0]} x {shape[1]}; relative error {error:.2g}")
    print(f"resident {resident:.2f} ms; PyTorch {peer:.2f} ms, {peer / resident:.2f} times as long")
    print("  " + ", ".join(f"{stage['id']} {stage['ms']:.2f}" for stage in timing["stages"]))
    print(f"streamed {streamed:.2f} ms, {streamed / bus:.2f} times the bus's {bus:.2f} ms")
    print(f"  with one slot {one_slot['streamed_ms']:.2f} ms")


if __name__ == "__main__":
    main()
