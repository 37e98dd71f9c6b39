"""The command line."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from helpers import PROGRAM, ROOT

SAR = ROOT / "pipelines" / "sar.yaml"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage"),
        (["rnu"], "did you mean 'run'?"),
        (["run"], "too few arguments"),
        (["run", "absent.yaml"], "absent.yaml: cannot read"),
        (["run", SAR, "--fast"], "--fast"),
        (["run", SAR, "--set", "input"], "--set NAME=VALUE"),
        (["run", SAR, "--device", "gpu"], "use auto, cpu, cuda or cuda:N"),
        (["run", SAR, "--slots", "0"], "give 1 to 32"),
        (["run", SAR, "--device-memory", "much"], "512M"),
        (["run", SAR, "-i", "a", "b"], "quotes around a glob"),
        (["bench", SAR], "--shape"),
        (["bench", SAR, "--shape", "4,4", "--dtype", "flaot32"], "did you mean 'float32'?"),
        (["stages", "strech"], "did you mean 'stretch'?"),
    ],
)
def test_a_wrong_command_line(gpipe, arguments, message):
    assert message in gpipe(*arguments, status=2).stderr


def test_auto_says_why_it_uses_the_cpu_and_cuda_never_does(gpipe):
    hidden = os.environ | {"GPIPE_CUDA_MODULE": "/absent.so"}
    result = gpipe("run", SAR, "--device", "auto", "--report", "r.json", env=hidden)
    assert re.fullmatch(r"gpipe: using the CPU: there is no CUDA module at .*\n", result.stderr)
    assert json.loads(Path("r.json").read_text())["device"] == "cpu"
    assert "no CUDA module" in gpipe("run", SAR, "--device", "cuda", status=1, env=hidden).stderr
    assert re.match(r"cpu .*\ncuda +unavailable: there is no", gpipe("devices", env=hidden).stdout)


def test_the_report(gpipe, device):
    assert gpipe("run", SAR, "--report", "a/r.json").stderr == ""
    report = json.loads(Path("a/r.json").read_text())
    assert report["device"].startswith(device)
    assert report["frames"] == {"in": 1, "out": 1, "dropped": 0, "failed": 0}
    assert report["failures"] == []
    assert [stage["id"] for stage in report["stages"]][2:4] == ["azimuth_compress", "slc"]
    assert 0 < sum(stage["ms"] for stage in report["stages"]) < 1000 * report["seconds"]


def test_a_terminal_is_told_the_outcome(gpipe):
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, "run", SAR, "--device=cpu"], stderr=theirs, check=True)
    assert re.search(rb"gpipe: 1 frame in [\d.]+ s on cpu", os.read(ours, 1 << 16))
    os.close(ours)
    os.close(theirs)


def test_check_prints_shapes_and_writes_nothing(gpipe):
    printed = gpipe("check", SAR).stdout
    assert re.search(r"azimuth_compress +complex64 2048 x 1024 \(xy\) +16.0 MiB", printed)
    assert re.search(r"stretch +uint8 256 x 512 \(yx\)", printed)
    assert re.search(r"about [\d.]+ MiB on the device and 20.1 MiB pinned", printed)
    assert not Path("out").exists()


def test_check_plans_from_a_declared_shape_when_there_is_no_input_yet(gpipe):
    Path("p.yaml").write_text(
        "source: {file: {path: later.raw, dtype: int16, shape: [$rows, 9]}}\nstages: [corner_turn]"
    )
    assert "int16 9 x 5 (xy)" in gpipe("check", "p.yaml", "--set=rows=5", "-o", "a.tif").stdout
    assert "not checked" in gpipe("check", "p.yaml", "--set=rows=auto", "-o", "a.tif").stderr


def test_the_reference_page_is_current(gpipe):
    assert gpipe("stages", "--markdown").stdout == (ROOT / "docs/reference/stages.md").read_text()
    assert "percentiles: 2 numbers from 0 to 100 (default" in gpipe("stages", "stretch").stdout


def test_stages_are_listed_by_family(gpipe):
    sections = gpipe("stages").stdout.split("\n\n")[:-2]
    listed = [set(re.findall(r"^  (\w+)", section, re.M)) for section in sections]
    registered = re.findall(r"stages/(\w+)/(\w+)\.c", (ROOT / "src/stages/registry.am").read_text())
    folders = {folder for folder, _ in registered}
    families = [{name for own, name in registered if own == folder} for folder in folders]
    assert sorted(map(sorted, listed)) == sorted(map(sorted, families))
    assert sections[-1].startswith("Along time\n  average ")


@pytest.mark.engine
def test_bench(gpipe, device):
    printed = gpipe("bench", SAR, "--dtype", "cint8", "--shape", "64,512", "--json").stdout
    timing = json.loads(printed)
    assert timing["device"].startswith(device)
    assert min(timing["resident_ms"], timing["streamed_ms"]) > 0
    assert not Path("out").exists()
