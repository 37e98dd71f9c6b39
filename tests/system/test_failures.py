"""What goes wrong is named, has the right exit status, and leaves no partial file."""

import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import PROGRAM, ROOT, files_under

SAR = ROOT / "pipelines" / "sar.yaml"
ECHO = ROOT / "data/sar/echo.ci8"
RADAR = (ROOT / "data/sar/radar.yaml").read_text()


def fails(gpipe, *arguments, status, saying, **options):
    result = gpipe("run", *arguments, status=status, **options)
    assert saying in result.stderr
    assert files_under("out") == []


def test_a_truncated_raw_file(gpipe, device):
    Path("cut.ci8").write_bytes(ECHO.read_bytes()[:-1000])
    fails(gpipe, SAR, "-i", "cut.ci8", status=1, saying="3096 are left over; the file is truncated")


def test_a_wrong_shape(gpipe, device):
    fails(gpipe, SAR, "--set", "samples=2000", status=1, saying="do not fit cint8 auto x 2000")


def test_a_misspelt_key(gpipe, device):
    Path("radar.yaml").write_text(RADAR.replace("prf_hz", "prf_zh"))
    saying = "radar.yaml:4:1: unknown key 'prf_zh' in radar; did you mean 'prf_hz'?"
    fails(gpipe, SAR, "--set", "radar=radar.yaml", status=2, saying=saying)


def test_a_missing_radar_value(gpipe, device):
    Path("radar.yaml").write_text(RADAR.replace("prf_hz: 100\n", ""))
    saying = "radar.yaml:2:1: radar lacks 'prf_hz'; give a number above 0, in Hz"
    fails(gpipe, SAR, "--set", "radar=radar.yaml", status=2, saying=saying)


@pytest.mark.parametrize(
    ("right", "wrong", "saying"),
    [
        ("2.5e-6", "2.5", "pulse_length_s in seconds"),
        ("-34e12", "-34", "chirp_rate_hz_per_s in Hz/s"),
        ("5.3e9", "5.3", "carrier_hz is 5.3"),
        ("5.3e9", "5,3e9", "carrier_hz cannot be '5,3e9'"),
        ("230", "23000", "doppler_centroid_hz is 23000"),
    ],
)
def test_radar_values_in_other_units(gpipe, right, wrong, saying):
    Path("radar.yaml").write_text(RADAR.replace(right, wrong))
    fails(gpipe, SAR, "--set", "radar=radar.yaml", status=2, saying=saying)


def test_gains_for_another_number_of_pulses(gpipe):
    Path("radar.yaml").write_text(RADAR + "pulse_gain_file: gains.f32\n")
    np.ones(1000, "f4").tofile("gains.f32")
    saying = "has 1000 gains and the frame has 1024 pulses"
    fails(gpipe, SAR, "--set", "radar=radar.yaml", status=1, saying=saying)


def test_too_little_device_memory(gpipe, device):
    fails(gpipe, SAR, "--device-memory", "20M", status=1, saying="not enough device memory")


@pytest.fixture
def small_disk(gpipe):
    """A real file system of 64 KiB, where mounting is allowed; else a limit on file size."""
    Path("out").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "none", "out"]
    if subprocess.run(mount, capture_output=True, check=False).returncode == 0:
        yield {"saying": "No space left on device"}
        subprocess.run(["umount", "out"], check=True)
    else:
        yield {
            "saying": "File too large",
            "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (65536, 65536)),
        }


@pytest.mark.engine
@pytest.mark.parametrize("extension", ["tif", "npy", "raw", "png"])
def test_a_full_disk(gpipe, device, small_disk, extension):
    fails(gpipe, SAR, "-o", f"out/a.{extension}", status=1, **small_disk)


@pytest.mark.engine
def test_a_full_disk_fails_every_frame_of_the_shared_file(gpipe, small_disk):
    np.zeros(200_000, "uint8").tofile("in.bin")
    pipeline = "source: {file: {path: in.bin, dtype: uint8, shape: [100, 100]}}"
    saying = small_disk.pop("saying")
    result = gpipe.run(pipeline, "-o", "out/all.tif", status=1, **small_disk)
    assert result.report["frames"] == {"in": 20, "out": 0, "dropped": 0, "failed": 20}
    assert saying in result.report["failures"][0]["reason"]
    assert files_under("out") == []


@pytest.mark.engine
def test_bad_files_fail_alone(gpipe, device):
    for name in "adg":
        np.save(f"{name}.npy", np.ones((4, 4)))
    Path("b.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    np.save("c.npy", np.ones(4))
    np.save("e.npy", np.array(["text"]))
    Path("f.npy").touch()
    inputs = ["-i", "*.npy", "-i", "absent.npy", "-i", "none*.npy"]
    result = gpipe.run("stages: [corner_turn]", *inputs, "-o", "out/{stem}.npy", status=1)
    assert files_under("out") == ["a.npy", "d.npy", "g.npy"]
    causes = {
        "b.npy": "truncated",
        "c.npy": "no y axis",
        "e.npy": "plain numbers",
        "f.npy": "empty",
        "absent.npy": "No such file",
        "none*.npy": "no file matches",
    }
    reasons = {failure["input"]: failure["reason"] for failure in result.report["failures"]}
    assert reasons.keys() == causes.keys()
    for name, cause in causes.items():
        assert cause in reasons[name]
        assert cause in result.stderr


@pytest.mark.engine
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_only_whole_files(gpipe, number):
    with open("in.bin", "wb") as sparse:
        sparse.truncate(10_000 * 1_000_000)
    Path("p.yaml").write_text(
        "source: {file: {path: in.bin, dtype: uint8, shape: [100, 100]}}\n"
        "sinks: [file: {path: out/all.raw}, file: {path: 'out/{seq}.raw'}]"
    )
    with subprocess.Popen(
        [PROGRAM, "run", "p.yaml", "--device=cpu"], stderr=subprocess.PIPE
    ) as run:
        while not Path("out/5.raw").exists():
            assert run.poll() is None
            time.sleep(0.001)
        run.send_signal(number)
        message = run.communicate()[1]
    sizes = {name: Path("out", name).stat().st_size for name in files_under("out")}
    sizes = {name: size for name, size in sizes.items() if not name.endswith(".part")}
    if number == signal.SIGTERM:
        assert (run.returncode, b"interrupted" in message) == (1, True)
        assert sizes.pop("all.raw") == 10_000 * len(sizes)
    assert set(sizes.values()) == {10_000}
