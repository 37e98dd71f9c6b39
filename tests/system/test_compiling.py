"""The cache of compiled code, life without a compiler, and what `check --explain` says."""

import json
import os
import shlex
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import PROGRAM, assert_close
from scipy import ndimage

STAGES = [{"gaussian": 1}, {"expr": "v * 2"}, {"convert": "float64"}]


@pytest.fixture
def blur(gpipe, random):
    """Runs a pipeline with a compiler that notes its calls, checks it, and gives their number."""
    np.save("in.npy", image := random.random((200, 300)))
    Path("cc").write_text('#!/bin/sh\necho >>calls\nexec cc "$@"\n')
    Path("cc").chmod(0o700)
    Path("calls").touch()
    Path("p.yaml").write_text(json.dumps({"source": {"file": "in.npy"}, "stages": STAGES}))
    own = {"GPIPE_CACHE_DIR": "cache", "GPIPE_CC": str(Path("cc").resolve()), "GPIPE_CODEGEN": ""}

    def run(output="out.npy", **environment):
        run.said = gpipe("run", "p.yaml", "-o", output, env=os.environ | own | environment).stderr
        assert_close(np.load(output), 2 * ndimage.gaussian_filter(image, 1), 1e-6)
        return len(Path("calls").read_text())

    return run


def test_code_is_compiled_once_for_each_compiler(blur):
    assert blur() == blur() == 1
    (entry,) = Path("cache").iterdir()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (entry.parent, entry)] == [0o700, 0o600]
    os.utime("cc", (1, 1))
    assert blur() == 2


@pytest.mark.parametrize("damage", ["empty", "short", "flipped", "writable"])
def test_a_damaged_entry_is_made_again(blur, damage):
    blur()
    (entry,) = Path("cache").iterdir()
    content = entry.read_bytes()
    flipped = content[:999] + bytes([content[999] ^ 1]) + content[1000:]
    entry.write_bytes(
        {"empty": b"", "short": content[:5000], "flipped": flipped}.get(damage, content)
    )
    entry.chmod(0o666 if damage == "writable" else 0o600)
    assert blur() == blur() == 2


def test_the_cache_is_bounded_and_spares_other_files(blur):
    Path("cache").mkdir(0o700)
    for i in range(2100):
        Path(name := f"cache/{i:064x}.code").touch()
        os.utime(name, (i, i))
    Path("cache/notes.code").touch()
    assert blur() == blur() == 1
    names = sorted(path.name for path in Path("cache").iterdir())
    assert (len(names), names[0], names[-1]) == (2049, f"{53:064x}.code", "notes.code")


def test_processes_share_the_cache(blur):
    with ThreadPoolExecutor() as pool:
        calls = max(pool.map(blur, [f"{i}.npy" for i in range(4)]))
    assert blur() == calls
    assert len(list(Path("cache").iterdir())) == 1


def test_a_cache_that_is_unusable_or_not_private_only_costs_time(blur):
    assert blur(GPIPE_CACHE_DIR="in.npy/cache") == 1
    Path("cache").mkdir()
    Path("cache").chmod(0o777)
    assert blur() == 2
    assert not list(Path("cache").iterdir())


def test_a_full_cache_disk_only_costs_time(blur):
    Path("cache").mkdir()
    full = "mount -t tmpfs -o size=4k,mode=700 none cache && head -c 4096 /dev/zero >cache/other"
    if subprocess.run(["unshare", "-Urm", "sh", "-c", full]).returncode:
        pytest.skip("only root can act as another user, or mount a disk here")
    script = f"{full} && {shlex.quote(PROGRAM)} run p.yaml --device=cpu -o full.npy && ls cache"
    own = os.environ | {"GPIPE_CACHE_DIR": "cache"}
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script], env=own, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"other\n", b"")
    blur()
    assert np.array_equal(np.load("full.npy"), np.load("out.npy"))


def test_a_compile_that_fails_once_costs_only_its_frame(gpipe):
    source = '"$(echo "$@" | grep -o "/[^ ]*[.]c")"'
    Path("cc").write_text(f'#!/bin/sh\ngrep -qs 777 {source} && kill -9 $$\nexec cc "$@"\n')
    Path("cc").chmod(0o700)
    for name, size in ("a", 5), ("b", 777), ("c", 6):
        np.save(name, np.ones(size, "f4"))
    stages = [{"kernel": {"code": "return 2 * v(0);"}}]
    pipeline = {
        "source": {"file": "?.npy"},
        "stages": stages,
        "sinks": [{"file": "out/{stem}.npy"}],
    }
    own = {"GPIPE_CACHE_DIR": "cache", "GPIPE_CC": str(Path("cc").resolve())}
    done = gpipe.run(pipeline, status=1, env=os.environ | own)
    assert [Path(failure["input"]).name for failure in done.report["failures"]] == ["b.npy"]
    assert "the C compiler failed" in done.stderr
    assert [np.load(f"out/{name}.npy").tolist() for name in "ac"] == [[2] * 5, [2] * 6]


@pytest.mark.parametrize(
    "fault", [{"GPIPE_CC": "absent"}, {"GPIPE_CC": "false"}, {"TMPDIR": "/dev/null"}]
)
def test_without_a_working_compiler_stages_are_interpreted(blur, fault):
    assert blur(**fault) == 0
    assert "interpreted" in blur.said


def explain(gpipe, stages, *flags):
    source = {
        "zmq": {"bind": "ipc://unused", "dtype": "uint16", "shape": [512, 64, 512], "axes": "ybx"}
    }
    Path("p.yaml").write_text(json.dumps({"source": source, "stages": stages}))
    return gpipe("check", "p.yaml", "-o", "a.npy", *flags).stdout.split("after fusion:\n")[1]


def test_explain_shows_the_steps_their_bytes_and_their_code(gpipe):
    stages = [{"calibrate": {"dark": 1}}, {"expr": "b[50] - b[29]"}, "corner_turn", "stats"]
    lines = explain(gpipe, stages, "--explain").splitlines()
    assert lines[0] == "  upload 1.0 MiB of 32.0 MiB"
    assert (
        lines[1] == "  1. calibrate + expr + corner_turn (generated): reads 1.0 MiB, writes 1.0 MiB"
    )
    assert lines[2].startswith("  2. stats (built in): reads 1.0 MiB")
    assert "/* calibrate */" in explain(gpipe, stages, "--code")


def test_a_small_part_of_a_frame_is_read_where_it_is(gpipe, device, random):
    np.save("in.npy", cube := random.integers(0, 999, (64, 200, 128), "u2"))
    source = {"file": {"path": "in.npy", "axes": "ybx"}}
    stages = [{"expr": "v + 1"}, {"crop": {"bands": [150, 3, 77]}}, "corner_turn"]
    report = gpipe.run({"source": source, "stages": stages}, "-o", "out.npy", "--slots=1").report
    assert np.array_equal(np.load("out.npy"), cube[:, [150, 3, 77]].T + 1)
    assert report["memory"]["peak_device_bytes"] < cube.nbytes
    assert all(stage["ms"] > 0 for stage in report["stages"])
