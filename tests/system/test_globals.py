"""The code that a host program links keeps its state in a GpContext, not in global variables."""

import re
import subprocess
from pathlib import Path

from helpers import PROGRAM, ROOT

BUILD = Path(PROGRAM).parent
COMMAND_ONLY = ("src/cli/", "src/daemon/")

ALLOWED = {
    # OpenBLAS has one table of work buffers in a process.
    "kernels/cpu/blas.c": {"buffers"},
    # FFTW has one planner in a process for each precision.
    "kernels/cpu/fft.c": {"once"},
    "kernels/host_fft.c": {"planner_lock"},
    "src/plan/plan.c": {"turn"},
    # libhdf5 has one table of filters in a process.
    "src/formats/hdf5/library.c": {"once"},
    # Before 4.5, libtiff's error handlers are process-wide. They leave each thread its message.
    "src/formats/tiff/handle.c": {"once", "message", "dislike", "system_error"},
}

# Calls that change a setting of the whole process, which is the host program's to choose.
PROCESS_SETTERS = {
    *("chdir", "umask", "setrlimit", "setrlimit64", "setlocale", "signal", "sigaction"),
    *("setenv", "putenv", "g_setenv", "openblas_set_num_threads"),
}

# .data.rel.ro holds constants with addresses in them, which only the loader writes.
WRITABLE_SECTION = re.compile(r"\.[lst]?(data|bss)(?!\.rel\.ro)|\*COM\*")
INSTRUMENTATION = ("__odr_asan", "__asan", "__unnamed", "__gcov", "__sancov", ".L")


def symbols(source):
    """The name and the section of each symbol in a C file's object."""
    table = subprocess.run(
        ["nm", "--format=sysv", (BUILD / source).with_suffix(".o")],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    rows = [line.split("|") for line in table.splitlines() if "|" in line]
    return [(name.strip(), section) for name, *_, section in rows]


def writable_variables(source):
    """The names of the variables in a C file's object that can change at run time."""
    # For `x` in function `f`, GCC writes x.0 and Clang f.x.
    return {
        re.sub(r"\.\d+$", "", name).rpartition(".")[2]
        for name, section in symbols(source)
        if WRITABLE_SECTION.match(section) and not name.startswith(INSTRUMENTATION)
    }


def process_setters(source):
    return PROCESS_SETTERS & {name for name, section in symbols(source) if section == "*UND*"}


def library_sources():
    paths = [*ROOT.glob("src/**/*.c"), *ROOT.glob("kernels/**/*.c")]
    sources = {path.relative_to(ROOT).as_posix() for path in paths}
    sources = {source for source in sources if not source.startswith(COMMAND_ONLY)}
    built = {source for source in sources if (BUILD / source).with_suffix(".o").exists()}
    optional = "src/io/nats/", "src/formats/hdf5/"  # which are built depends on the libraries
    assert {source for source in sources - built if not source.startswith(optional)} == set()
    return built


def test_only_the_commands_have_writable_globals():
    assert "signal_pipe" in writable_variables("src/daemon/daemon.c")
    found = {
        source: writable_variables(source) - ALLOWED.get(source, set())
        for source in library_sources()
    }
    assert {source: names for source, names in found.items() if names} == {}


def test_only_the_commands_change_the_settings_of_the_process():
    assert "umask" in process_setters("src/cli/remote/keygen.c")
    found = {source: process_setters(source) for source in library_sources()}
    assert {source: names for source, names in found.items() if names} == {}
