"""The watch source."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import ROOT, files_under
from service_helpers import wait_until

pytestmark = pytest.mark.engine


def watching(path="../in", sink="out/{stem}.npy", **options):
    Path("in").mkdir(exist_ok=True)
    return {
        "p": {
            "source": {"watch": {"path": path, "settle_ms": 50, **options}},
            "sinks": [{"file": sink}],
        }
    }


@pytest.mark.parametrize("opened", ["before", "after"])
def test_a_file_is_not_taken_while_it_is_open(background, opened):
    pipelines = watching(dtype="uint8", shape=["auto"])
    daemon = background.serve(pipelines) if opened == "after" else None
    with open("in/slow.bin", "wb", buffering=0) as file:
        file.write(b"\1\2")
        daemon = daemon or background.serve(pipelines)
        for name in ".hidden", "b.part", "quick.bin":
            Path("in", name).write_bytes(b"\7")
        daemon.wait_for(out=1)
        time.sleep(0.3)
        assert files_under("out") == ["quick.npy"]
        file.write(b"\3")
    Path("in/b.part").rename("in/b.bin")
    daemon.wait_for(out=3, **{"in": 3})
    assert [np.load(f"out/{stem}.npy").tolist() for stem in ("slow", "b")] == [[1, 2, 3], [7]]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_picks_up_what_was_not_done(background, ending):
    pipelines = watching("../in/*.npy", "out/all.jsonl")
    for name, value in ("f10", 10), ("f2", 2), ("changed", 0), (os.fsdecode(b"z \n\xff"), 11):
        np.save(f"in/{name}.npy", [value])
    Path("in/notes.txt").write_text("not a frame")
    Path("in/bad.npy").write_text("not a frame")
    daemon = background.serve(pipelines)
    daemon.wait_for(out=4, failed=1)
    getattr(daemon, ending)()
    np.save("in/new.npy", [4])
    np.save("in/changed.npy", [3, 3])
    with open(".gpipe/p.done", "a") as done:
        done.write("136 17")
    background.serve(pipelines).wait_for(out=2, failed=1)
    time.sleep(0.2)
    data = [
        [line.split('"data":')[1] for line in Path("out", name).read_text().split()]
        for name in files_under("out")
    ]
    assert data == [["[0]}", "[2]}", "[10]}", "[11]}"], ["[3,3]}", "[4]}"]]


def test_a_list_in_format_1_is_honoured(background):
    pipelines = watching(done="state")
    for name in "a b", "c":
        np.save(f"in/{name}.npy", [1])
    os.utime("in/a b.npy", ns=(0, 1700000000123456789))
    Path("state").write_text(f"gpipe-done 1\n136 1700000000123456789 {Path.cwd()}/in/a%20b.npy\n")
    background.serve(pipelines).wait_for(out=1)
    assert files_under("out") == ["c.npy"]


def test_a_file_is_not_done_until_its_results_have_their_name(background):
    pipelines = watching(sink="out/stack.tif")
    tifffile.imwrite("in/a.tif", np.ones((5, 6, 7), "u1"))
    for ending in "kill", "stop":
        daemon = background.serve(pipelines)
        daemon.wait_for(pending=5)
        getattr(daemon, ending)()
    assert files_under("out") == ["stack.tif"]
    assert tifffile.imread("out/stack.tif", key=range(5)).sum() == 210


@pytest.mark.parametrize("order", [("hdr", "img"), ("img", "hdr")])
def test_an_envi_pair_is_one_input(background, order):
    daemon = background.serve(watching())
    for extension in order:
        shutil.copy(ROOT / "data" / "fields" / f"counts.{extension}", "in")
        time.sleep(0.3)
    assert daemon.wait_for(out=1)["frames"]["in"] == 1


def test_results_are_kept_out_of_the_watched_folder(background):
    daemon = background.serve(watching(sink="in/{stem}_out.npy"))
    np.save("in/a.npy", [1])
    daemon.wait_for(failed=1)
    assert "would read it again" in daemon.log
    assert files_under("in") == ["a.npy"]


def test_a_folder_that_goes_and_comes_back(background):
    daemon = background.serve(watching())
    Path("in").rmdir()
    wait_until(lambda: daemon.status()["state"] == "restarting")
    Path("in").mkdir()
    np.save("in/a.npy", [1])
    daemon.wait_for(out=1)


def test_run_watches_until_it_is_stopped(background):
    run = background.run(watching("in")["p"])
    np.save("in/a.npy", [1])
    wait_until(Path("out/a.npy").exists)
    run.stop()
    assert np.load("out/a.npy") == 1


def test_a_tiff_named_after_its_input_does_not_wait_for_the_next(background):
    daemon = background.serve(watching(sink="out/{stem}.tif"))
    pages = np.arange(24, dtype=np.uint8).reshape(2, 2, 6)
    with tifffile.TiffWriter("in/a.tif") as file:
        for page in pages:
            file.write(page, metadata=None)
    daemon.wait_for(out=2, pending=0)
    assert np.array_equal(tifffile.imread("out/a.tif", key=[0, 1]), pages)
