"""libgpipe as its users link it: what is released of it, and what it leaves alone in its host."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import LIBRARY, ROOT

SYMBOLS = """error_code error_free error_message flush job_free job_result job_wait
    pipeline_describe pipeline_free pipeline_new run submit version"""

# The size of each struct and the offset of each member. Only the sizes may grow, for new members.
LAYOUTS = {
    "layout": (88, "dtype 0 rank 4 shape 8 axes 72"),
    "frame": (
        144,
        "struct_size 0 layout 8 data 96 strides 104 memory 112 stream 120 seq 128 meta 136",
    ),
    "options": (
        72,
        """struct_size 0 path 8 yaml 16 device 24 set 32 outputs 40 warn 48 should_stop 56
        user_data 64""",
    ),
    "array": (112, "struct_size 0 layout 8 data 96 nodata 104"),
    "option": (
        72,
        """struct_size 0 name 8 help 16 type 24 required 28 offset 32 default_value 40 min 48
        max 56 choices 64""",
    ),
    "port": (32, "struct_size 0 name 8 axes 16 flags 24"),
    "setup": (
        88,
        """struct_size 0 self 8 message 16 inputs 24 outputs 32 halo_before 40 halo_after 48
        memory 56 scratch_bytes 64 host_scratch_bytes 72 state_bytes 80""",
    ),
    "work": (
        88,
        """struct_size 0 self 8 message 16 inputs 24 outputs 32 scratch 40 host_scratch 48 state 56
        stream 64 seq 72 first_row 80""",
    ),
    "stage": (
        112,
        """struct_size 0 name 8 help 16 flags 24 self_bytes 32 options 40 inputs 48 outputs 56
        shape 64 prepare 72 run_cpu 80 enqueue_cuda 88 complete 96 clear 104""",
    ),
    "plugin": (24, "struct_size 0 version 8 stages 16"),
    "host": (24, "struct_size 0 version 8 message 16"),
}

CONSTANTS = """ERROR_CONFIG 1 ERROR_DATA 2 ERROR_MEMORY 3 ERROR_DEVICE 4 ERROR_SYSTEM 5 UINT8 1
    INT8 2
    UINT16 3 INT16 4 UINT32 5 INT32 6 UINT64 7 INT64 8 FLOAT16 9 FLOAT32 10 FLOAT64 11 CINT8 12
    CINT16 13 COMPLEX64 14 COMPLEX128 15 MAX_AXES 8 HOST 0 CUDA 1 PLUGIN_VERSION 1 MESSAGE_BYTES 256
    OPTION_BOOL 1 OPTION_INTEGER 2 OPTION_REAL 3 OPTION_CHOICE 4 OPTION_TEXT 5 OPTION_PATH 6
    OPTION_ARRAY 7 INPUT_REAL 1 INPUT_AS_STORED 2 STAGE_ORDERED 1 STAGE_NEEDS_WHOLE 2"""

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT}/include"]


def pairs(text):
    return re.findall(r"(\w+) (\d+)", text)


def test_the_exported_symbols(library):
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    expected = ["GPIPE_1", *(f"gpipe_{name}@@GPIPE_1" for name in SYMBOLS.split())]
    assert sorted(line.split()[-1] for line in listed.splitlines()) == expected
    assert re.search(
        r"SONAME +libgpipe.so.1\n", subprocess.check_output(["objdump", "-p", LIBRARY], text=True)
    )


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++98"]])
def test_the_structs_and_constants(compiler):
    headers = "".join(path.read_text() for path in ROOT.glob("include/gpipe/*.h"))
    assert set(re.findall(r"struct gpipe_(\w+) {", headers)) == set(LAYOUTS)
    assert set(re.findall(r"GPIPE_(\w+) =", headers)) == {name for name, _ in pairs(CONSTANTS)}
    assert set(re.findall(r"#include (.*)", headers)) == {
        "<stdbool.h>",
        "<stddef.h>",
        "<stdint.h>",
        '"gpipe.h"',
    }
    facts = [f"GPIPE_{name} == {value}" for name, value in pairs(CONSTANTS)]
    for name, (size, members) in LAYOUTS.items():
        facts += [f"offsetof(gpipe_{name}, {member}) == {at}" for member, at in pairs(members)]
        facts.append(f"sizeof(gpipe_{name}) == {size}")
    source = "".join(f"typedef char t{i}[{fact} ? 1 : -1];\n" for i, fact in enumerate(facts))
    command = [*compiler, *STRICT, "-include", "gpipe/plugin.h", "-fsyntax-only", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_the_example_builds_against_an_installed_library(library):
    build, here = Path(LIBRARY).parent, Path.cwd()
    targets = ["install-pkgincludeHEADERS", "install-pkgconfigDATA", "install-sharedlibPROGRAMS"]
    install = ["make", "-sC", build, f"DESTDIR={here}", "-o", "libgpipe.so.1", "-o", "Makefile"]
    subprocess.run([*install, *targets], check=True)
    subprocess.run([*install, "install-data-hook"], check=True)
    (description,) = here.rglob("gpipe.pc")
    flags = f"$(PKG_CONFIG_SYSROOT_DIR={here} pkg-config --cflags --libs {description})"
    subprocess.run(f"cc -std=c99 {ROOT}/examples/blur.c {flags}", shell=True, check=True)
    done = subprocess.run(
        "./a.out", env={"LD_LIBRARY_PATH": description.parents[1]}, capture_output=True, check=True
    )
    assert (done.stdout, done.stderr) == (b"1\n", b"")


HOST = """
import ctypes, locale, os, re, sys
import gpipe, numpy as np

def settings():
    status = open("/proc/self/status").read()
    handler = tiff.TIFFSetErrorHandler(0)
    tiff.TIFFSetErrorHandler(handler)
    masks = [int(mask, 16) % 2**31 for mask in re.findall(r"Sig(?:Blk|Ign|Cgt):\\s*(\\w+)", status)]
    return masks, handler, blas.openblas_get_num_threads(), locale.localeconv()["decimal_point"]

own = ctypes.CDLL(os.environ["GPIPE_LIBRARY"])
tiff = blas = own
tiff.TIFFSetErrorHandler.restype = ctypes.c_void_p
tiff.TIFFSetErrorHandler.argtypes = [ctypes.c_void_p]
blas.openblas_set_num_threads(2)
locale.setlocale(locale.LC_NUMERIC, "commas")
before = settings()
assert before[-1] == ","
stages = [{"convolve": "taps.tif"}, {"expr": "v * 0.25"}, {"mix": {"matrix": np.eye(40) / 2}}]
assert np.allclose(gpipe.Pipeline(stages, device="cpu")(np.ones((3, 3, 40))), 0.1875)
gpipe.run({"source": {"file": "taps.tif"}, "sinks": [{"file": "out.csv"}]}, device="cpu")
assert "1.5" in open("out.csv").read()
try:
    gpipe.Pipeline([{"convolve": "cut.tif"}])
except gpipe.Error:
    assert settings() == before
else:
    sys.exit("a damaged file was read")
"""


def test_it_changes_nothing_in_its_host_and_prints_nothing(library):
    tifffile.imwrite("taps.tif", np.float32([[1.5]]))
    Path("cut.tif").write_bytes(Path("taps.tif").read_bytes()[:40])
    Path("source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    Path("map").write_text("<escape_char> /\nCHARMAP\n<U002C> /x2c\nEND CHARMAP\n")
    subprocess.run(
        ["localedef", "-c", "-f", "./map", "-i", "./source", "./commas"], capture_output=True
    )
    variables = [f"LOCPATH={Path.cwd()}", f"PYTHONPATH={ROOT}/python"]
    done = subprocess.run(
        ["env", *variables, sys.executable, "-Bc", HOST], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
