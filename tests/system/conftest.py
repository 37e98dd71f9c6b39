"""Fixtures that drive the real program, which $GPIPE names."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from helpers import LIBRARY, PROGRAM, ROOT
from service_helpers import TIMEOUT_S, Daemon, Process, write

# Generated code is kept out of the user's cache, and shared by all builds and runs.
os.environ.setdefault("GPIPE_CACHE_DIR", str(ROOT / "build" / "test-cache"))
os.environ["GPIPE_LIBRARY"] = LIBRARY


def fail_unexpected_skip(report):
    """With $GPIPE_EXPECTED_SKIPS set, a skip fails unless a line of it matches the reason."""
    expected = os.environ.get("GPIPE_EXPECTED_SKIPS")
    if expected is not None and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not any(re.search(pattern, reason) for pattern in expected.splitlines() if pattern):
            report.outcome = "failed"
            report.longrepr = f"GPIPE_EXPECTED_SKIPS does not allow this: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))


@functools.cache
def why_no_cuda():
    lines = subprocess.check_output([PROGRAM, "devices"], text=True).splitlines()
    return lines[1] if "unavailable" in lines[1] else None


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and why_no_cuda():
        (pytest.fail if os.environ.get("GPIPE_REQUIRE_CUDA") == "1" else pytest.skip)(why_no_cuda())
    return request.param


class Gpipe:
    """Runs in the test's own folder, on its `device` if it has one and else on the CPU."""

    def __init__(self, device):
        self.device = device
        self.warnings = []  # the causes of the last run's

    def __call__(self, *arguments, status=0, **options):
        command = [PROGRAM, *map(str, arguments)]
        if arguments[:1] in (("run",), ("bench",)) and "--device" not in arguments:
            command += ["--device", self.device]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=300, **options
        )
        assert result.returncode == status, result.stderr
        return result

    def run(self, pipeline, *arguments, **options):
        """Runs YAML text or a dict. The result also has the `report`."""
        Path("p.yaml").write_text(pipeline if isinstance(pipeline, str) else json.dumps(pipeline))
        result = self("run", "p.yaml", "--report", "-", *arguments, **options)
        result.report = json.loads(result.stdout) if result.stdout else None
        if result.report:
            frames = result.report["frames"]
            assert frames["in"] == frames["out"] + frames["dropped"] + frames["failed"]
            self.warnings = [warning["cause"] for warning in result.report["warnings"]]
        return result

    def apply(self, stages, array, output="out.npy", **source):
        """The last stage's result for one array."""
        np.save("in.npy", array)
        self.run({"source": {"file": {"path": "in.npy", **source}}, "stages": stages}, "-o", output)
        return np.load(output) if output.endswith(".npy") else None

    def check(self, stages, *arguments, status=0, **source):
        """What `check` prints for these stages, on the array that in.npy holds."""
        source = {"file": {"path": "in.npy", **source}}
        pipeline = {"source": source, "stages": stages, "sinks": [{"file": "out.npy"}]}
        Path("p.yaml").write_text(json.dumps(pipeline))
        result = self("check", "p.yaml", *arguments, status=status)
        return result.stdout + result.stderr


@pytest.fixture
def gpipe(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Gpipe(request.getfixturevalue("device") if "device" in request.fixturenames else "cpu")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """For a test that loads libgpipe into a program of its own, such as this one."""
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("only a program with AddressSanitizer can load this libgpipe")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def real_data():
    """Other people's recordings, which are not part of the project."""
    folder = Path(os.environ.get("GPIPE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"there is no real data in {folder}; GPIPE_TEST_DATA names its folder")
    return folder.resolve()


@pytest.fixture
def peer():
    """Makes pyzmq sockets. Other keywords are socket options."""
    context, sockets = zmq.Context(), []

    def make(kind, connect=None, bind=None, **options):
        sockets.append(made := context.socket(kind))
        timeouts = {"rcvtimeo": TIMEOUT_S * 1000, "sndtimeo": TIMEOUT_S * 1000}
        for name, value in (timeouts | options).items():
            setattr(made, name, value)
        made.bind(bind) if bind else made.connect(connect)
        return made

    yield make
    for made in sockets:
        made.close(0)
    context.term()


@pytest.fixture
def background(gpipe):
    """Starts gpipe with `call`, `run` or `serve`. A daemon that is left must stop cleanly."""
    started = []

    def keep(process):
        started.append(process)
        return process

    def run(pipeline, *arguments):
        write(path := f"p{len(started)}.yaml", pipeline)
        return keep(Process("run", path, "--report=-", "--device", gpipe.device, *arguments))

    yield SimpleNamespace(
        call=lambda *arguments, **options: keep(Process(*arguments, **options)),
        run=run,
        serve=lambda files, **config: keep(Daemon(files, **{"device": gpipe.device} | config)),
    )
    try:
        for process in started:
            if isinstance(process, Daemon) and process.process.returncode is None:
                process.stop()
    finally:
        for process in started:
            process.process.kill()
            process.process.wait()
            print(process.log[-3000:])
