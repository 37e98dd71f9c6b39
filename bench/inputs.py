#!/usr/bin/env python3
"""Times each kind of input at a large size and at ten times that, to show a cost that grows faster.

Each run is on the CPU with an empty cache of generated code, from start to exit, under a cap of
4 GiB of addresses. It needs NumPy, h5py, Pillow, tifffile and zarr, and the `time` program.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import PIL.Image
import tifffile
import zarr

TILE = np.arange(64, dtype="u2").reshape(8, 8)

# A pipeline without its sink, and how many frames it must give.
Case = tuple[dict[str, Any], int]


def reading(path: Any, frames: int = 1) -> Case:
    return {"source": {"file": path}}, frames


def running(*stages: Any) -> Case:
    np.save("a.npy", TILE)
    return {"source": {"file": "a.npy"}, "stages": stages}, 1


def formula(n: int) -> Case:
    return running({"expr": "; ".join(f"m{i} = v * {i} + 1" for i in range(n)) + "; m0 + m9"})


def sum_of_terms(n: int) -> Case:
    return running({"expr": " + ".join(f"v({i % 3}, {i % 2}) * {i}" for i in range(n))})


def kernel(n: int) -> Case:
    lines = "".join(f"sum = sum / 2 + v({i % 3 - 1}, 0) * {i};\n" for i in range(n))
    return running({"kernel": {"radius": 1, "code": f"float sum = 0;\n{lines}return sum;"}})


def stages(n: int) -> Case:
    return running(*({"expr": f"v + {i}"} if i % 5 else {"box": 3} for i in range(n)))


def spectra(n: int) -> Case:
    library = np.random.default_rng(1).random((200, n))
    names = ",".join(["wavelength", *(f"s{i}" for i in range(n))])
    table = np.c_[400 + 10 * np.arange(200), library]
    np.savetxt("library.csv", table, "%.5g", ",", header=names, comments="")
    np.save("a.npy", np.ones((8, 8, 200), "f4"))
    return {"source": {"file": "a.npy"}, "stages": [{"sam": "library.csv"}]}, 1


def png(n: int) -> Case:
    PIL.Image.fromarray(np.resize(TILE.astype("u1")[:7], (n * 1000, 1000))).save("a.png")
    return reading("a.png")


def tiff_stack(name: str, **options: Any) -> Callable[[int], Case]:
    def make(n: int) -> Case:
        tifffile.imwrite(name, np.resize(TILE, (n, 8, 8)), metadata={"axes": "TYX"}, **options)
        return reading(name, n)

    return make


def control_points(n: int) -> Case:
    tifffile.imwrite("a.tif", TILE)
    points = "".join(f'<GCP Pixel="{i}" Line="1" X="{i}" Y="2"/>' for i in range(n))
    Path("a.tif.aux.xml").write_text(f"<PAMDataset><GCPList>{points}</GCPList></PAMDataset>")
    return reading("a.tif")


def captures(n: int) -> Case:
    listed = [{"core:sample_start": 32 * i, "core:frequency": 1e9 + i} for i in range(n)]
    header = {"global": {"core:datatype": "ci16_le", "core:sample_rate": 1e6}, "captures": listed}
    Path("a.sigmf-meta").write_text(json.dumps(header))
    np.resize(TILE, 64 * n).tofile("a.sigmf-data")
    return reading({"path": "a.sigmf-meta", "shape": [32]}, n)


def data_files(n: int) -> Case:
    with h5py.File("a.h5", "w") as master:
        for i in range(n):
            with h5py.File(f"{i}.h5", "w") as file:
                file["data"] = TILE[None]
            master[f"entry/data/data_{i + 1:06}"] = h5py.ExternalLink(f"{i}.h5", "/data")
    return reading("a.h5", n)


def virtual_sources(n: int) -> Case:
    layout = h5py.VirtualLayout((n, 8, 8), "u2")
    with h5py.File("a.h5", "w") as file:
        for i in range(n):
            layout[i] = h5py.VirtualSource(file.create_dataset(f"parts/{i}", data=TILE))
        file.create_virtual_dataset("all", layout)
    return reading("a.h5::/all", n)


def hdf5_groups(n: int) -> Case:
    with h5py.File("a.h5", "w") as file:
        for i in range(n):
            file.create_group(f"g{i}").attrs["NX_class"] = "NXnote"
        file["data"] = TILE
    return reading("a.h5")


def zarr_groups(n: int) -> Case:
    root = zarr.create_group("a.zarr")
    for i in range(n):
        root.create_group(f"g{i}")
    root.create_array("data", data=TILE)
    return reading("a.zarr")


def files(n: int) -> Case:
    for i in range(n):
        np.save(f"{i}.npy", TILE)
    return reading("*.npy", n)


CASES: dict[str, tuple[Callable[[int], Case], int]] = {
    "names in a formula": (formula, 60),
    "neighbours in a formula": (sum_of_terms, 19),
    "lines of a kernel": (kernel, 100),
    "stages": (stages, 25),
    "spectra in a CSV library": (spectra, 1000),
    "megapixels of a PNG": (png, 10),
    "pages of an ImageJ stack": (tiff_stack("a.tif", imagej=True), 5000),
    "pages of an OME-TIFF": (tiff_stack("a.ome.tif"), 5000),
    "control points in an .aux.xml": (control_points, 10000),
    "captures of a SigMF recording": (captures, 10000),
    "data files of an HDF5 master": (data_files, 300),
    "sources of a virtual dataset": (virtual_sources, 1000),
    "groups in an HDF5 file": (hdf5_groups, 2000),
    "groups in a Zarr folder": (zarr_groups, 500),
    "files of a glob": (files, 3000),
}


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def measure(gpipe: Path, make: Callable[[int], Case], size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        pipeline, frames = make(size)
        Path("p.yaml").write_text(json.dumps(pipeline | {"sinks": [{"file": "out.raw"}]}))
        command: list[Any] = ["time", "-f", "%M", gpipe, "run", "p.yaml", "--device=cpu"]
        start = time.perf_counter()
        done = subprocess.run(
            [*command, "--report=-"],
            capture_output=True,
            text=True,
            preexec_fn=cap_memory,
            env=os.environ | {"GPIPE_CACHE_DIR": f"{folder}/cache"},
        )
        seconds = time.perf_counter() - start
    if done.returncode or json.loads(done.stdout)["frames"]["out"] != frames:
        raise SystemExit(f"the run failed: {done.stderr}")
    return f"{seconds:.2f} s, {int(done.stderr.split()[-1]) / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpipe", type=Path)
    parser.add_argument("words", nargs="*", help="only the inputs with one of these in the name")
    arguments = parser.parse_args()
    gpipe = arguments.gpipe.resolve()
    for name, (make, size) in CASES.items():
        if any(word in name for word in arguments.words or [""]):
            costs = (measure(gpipe, make, each) for each in (size, 10 * size))
            print(f"| {size:,} {name} |", *(f"{cost} |" for cost in costs), flush=True)


if __name__ == "__main__":
    main()
