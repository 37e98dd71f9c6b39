"""Adds the program, libgpipe and the examples to the wheel that is built from the repository.

Where gpipe cannot be built, the wheel has the socket client alone, with a note of what is missing.
$GPIPE_WHEEL is `portable` for a wheel that also holds the libraries that gpipe links, and code for
every GPU; a failure then ends the build. $GPIPE_CONFIGURE adds arguments for configure.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# CUDA's libraries are looked for in NVIDIA's wheels first, where PyTorch and CuPy find them too.
NVIDIA = ("cu13", "cufft", "cublas", "cuda_nvrtc")
RUN_PATH = [
    "$ORIGIN",
    *(f"$ORIGIN/../../nvidia/{name}/lib" for name in NVIDIA),
    "/usr/local/cuda/lib64",
]

# The C and C++ runtimes, and CUDA's libraries
ON_HOST = re.compile(
    r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cufft|nvJitLink)\.so"
)

COMMAND = """#!python
import importlib.util, os, signal, sys

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
(package,) = importlib.util.find_spec("gpipe").submodule_search_locations
os.execv(os.path.join(package, "_native", "gpipe"), ["gpipe", *sys.argv[1:]])
"""


class CannotBuild(Exception):
    pass


def call(*command: str | Path, cwd: Path | None = None, **variables: str) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | variables,
            text=True,
            check=False,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise CannotBuild(f"{command[0]} cannot be run: {error.strerror}.") from None
    if done.returncode:
        cause = done.stdout[max(done.stdout.find("configure: error"), 0) :][-1000:]
        raise CannotBuild(f"{command[0]} failed: {' '.join(cause.split())}")
    return done.stdout


def install(source: Path, folder: Path, is_portable: bool) -> Path:
    """Builds gpipe in `folder`, and returns the prefix that it is installed under."""
    call("autoreconf", "--install", source)
    arguments = ["--prefix=/", "--libdir=/lib", "--with-cuda-arch=native"][
        : 2 if is_portable else 3
    ]
    arguments += shlex.split(os.environ.get("GPIPE_CONFIGURE", ""))
    call(source / "configure", "--quiet", *arguments, cwd=folder)
    make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "CUDA_LIBS=-lcufft"]
    call(
        *make, "install", f"DESTDIR={folder / 'prefix'}", cwd=folder, LD_RUN_PATH=":".join(RUN_PATH)
    )
    return folder / "prefix"


def bundle_libraries(native: Path) -> None:
    """Copies them under other names, so that they are not taken for the host program's own."""
    programs = list(native.iterdir())
    listed = re.findall(r"(\S+) => (/\S+)", call("ldd", *programs))
    found = {name: Path(path) for name, path in listed if not ON_HOST.match(name)}
    names = {name: name.replace(".so", "-gpipe.so", 1) for name in found}
    for name, path in found.items():
        shutil.copyfile(path, native / names[name])
        call("patchelf", "--set-soname", names[name], native / names[name])
        call("patchelf", "--set-rpath", "$ORIGIN", native / names[name])
    for path in native.iterdir():
        for name in names.keys() & call("patchelf", "--print-needed", path).split():
            call("patchelf", "--replace-needed", name, names[name], path)


class NativeParts(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        self._folder = Path(tempfile.mkdtemp(prefix="gpipe-"))
        (native := self._folder / "native").mkdir()
        build_data["force_include"][str(native)] = "gpipe/_native"
        is_portable = os.environ.get("GPIPE_WHEEL") == "portable"
        try:
            prefix = install(Path(self.root), self._folder, is_portable)
        except CannotBuild as error:
            if is_portable:
                raise
            (native / "missing.txt").write_text(str(error))
            return
        for path in prefix / "bin/gpipe", prefix / "lib/libgpipe.so.1", *prefix.glob("lib/gpipe/*"):
            call("strip", "--strip-debug", "-o", native / path.name, path)
        platform = "linux"
        if is_portable:
            bundle_libraries(native)
            platform = "manylinux_" + str(os.confstr("CS_GNU_LIBC_VERSION")).split()[1].replace(
                ".", "_"
            )
        (command := self._folder / "command").write_text(COMMAND)
        command.chmod(0o755)
        build_data["shared_scripts"][str(command)] = "gpipe"
        for name in "include", "share/gpipe":
            build_data["shared_data"][str(prefix / name)] = name
        build_data.update(pure_python=False, tag=f"py3-none-{platform}_{os.uname().machine}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            shutil.rmtree(self._folder)
