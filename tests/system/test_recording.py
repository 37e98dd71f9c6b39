"""HDF5 and Zarr in a service: growing, being killed, watched and played back."""

import time
from pathlib import Path

import numpy as np
import pytest
import zmq
from container_helpers import assert_reads, compressible, info
from service_helpers import END, endpoint, message, receive_series, wait_until
from test_hdf5 import write_master

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")


def load(path):
    if path.endswith(".zarr"):
        return zarr.open(path, mode="r")["0"][...]
    with h5py.File(path, swmr=True) as file:
        return file["entry/data/data"][...]


def recorder(into, path, **options):
    return {"source": {"zmq": {"bind": into}}, "sinks": [{"file": {"path": path, **options}}]}


@pytest.mark.engine
@pytest.mark.parametrize("path", ["a.h5", "a.zarr"])
@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_series_is_read_while_it_grows_and_outlives_a_kill(
    gpipe, background, peer, random, path, compression
):
    frames, into = compressible(random, (400, 9, 11), "u2"), endpoint()
    daemon = background.serve({"p": recorder(into, path, compression=compression)})
    sender = peer(zmq.PUSH, into)
    for first, end in (0, 1), (1, 5):
        for frame in frames[first:end]:
            sender.send_multipart(message(frame))
        daemon.wait_for(out=end)
        assert np.array_equal(load(path), frames[:end])
        assert_reads(gpipe, path, frames[:end])
    for seq, frame in enumerate(frames[5:]):
        sender.send_multipart(message(frame, meta={"n": seq}))
    counted = daemon.status()["frames"]["out"]
    daemon.kill()
    kept = load(path)
    assert len(kept) >= counted
    assert np.array_equal(kept, frames[: len(kept)])
    assert_reads(gpipe, path, kept)


@pytest.mark.parametrize("path", ["a.h5", "a.zarr"])
def test_growing_tables_and_a_change_of_shape(gpipe, background, peer, path):
    into, meta = endpoint(), {"gpipe": {"columns": ["a", "b"]}}
    daemon = background.serve({"p": recorder(into, path, compression="deflate")})
    sender, rows = peer(zmq.PUSH, into), np.arange(3000.0).reshape(-1, 2)
    for table in np.split(rows, [0, 3, 3, 900]):
        sender.send_multipart(message(table, meta=meta))
    daemon.wait_for(out=5)
    assert np.array_equal(load(path), rows)
    sender.send_multipart(message(np.ones(3)))
    daemon.wait_for(out=6)
    daemon.stop()
    assert [layout["shape"][0] for layout in info(gpipe, path)["layouts"]] == [0, 3, 0, 897, 600]
    assert load(path.replace("a.", "a_1.", 1)).shape == (1, 3)
    if path == "a.h5":
        h5py.File(path).close()  # it no longer needs SWMR


@pytest.mark.parametrize("path", ["out/a.h5", "out/a.zarr"])
def test_a_killed_run_leaves_no_result(background, peer, path):
    into = endpoint()
    pipeline = recorder(into, path)
    pipeline["sinks"].append({"file": "{seq}.npy"})
    run, sender = background.run(pipeline), peer(zmq.PUSH, into)
    for _ in range(3):
        sender.send_multipart(message(np.ones((300, 300))))
    wait_until(lambda: Path("2.npy").exists() and Path("out").exists())
    run.kill()
    assert [file.name for file in Path("out").iterdir() if file.name[0] != "."] == []


@pytest.mark.parametrize("path", ["a.h5", "a.zarr", "a.tif"])
def test_a_recording_is_played_back(gpipe, background, peer, random, path):
    frames, into, out = compressible(random, (3, 4, 5), "i2"), endpoint(), endpoint()
    stated = [
        {"seq": seq, "time_ns": 17 * 10**17 + ms * 10**6, "meta": {"gain": gain}}
        for seq, ms, gain in [(7, 0, 1), (8, 100, 1), (12, 400, 2)]
    ]
    run, sender = background.run(recorder(into, path)), peer(zmq.PUSH, into)
    for frame, keys in zip(frames, stated, strict=True):
        sender.send_multipart(message(frame, **keys))
    sender.send_multipart(END)
    run.wait()
    receiver = peer(zmq.PULL, bind=out)

    def play(*flags):
        gpipe("send", out, path, *flags)
        return receive_series(receiver)[0]

    stored = ["--numbers=stored"] * (path == "a.tif")
    start, played = time.monotonic(), play("--timing", *stored)
    assert time.monotonic() - start > 0.4
    assert [{key: header[key] for key in stated[0]} for header, _ in played] == stated
    assert np.array_equal([frame for _, frame in played], frames)
    assert [header["seq"] for header, _ in play("--repeat=2", *stored)] == [7, 8, 12, 13, 14, 18]
    assert [header["seq"] for header, _ in play(*["--numbers=new"] * (not stored))] == [0, 1, 2]
    np.save("b.npy", frames)
    assert "no stored seq" in gpipe("send", out, "b.npy", "--timing", status=1).stderr


def watcher(pattern):
    source = {"watch": {"path": pattern, "settle_ms": 20}}
    return {"p": {"source": source, "sinks": [{"file": "out/{stem}.raw"}]}}


def test_a_watched_master_waits_for_its_data_files(background, random):
    array = compressible(random, (4, 5, 6), "u2")
    Path("in").mkdir()
    Path("new").mkdir()
    write_master(array, [2, 2], "new")
    write_master(array[::-1], [4], "in")
    Path("in/a_master.h5").rename("in/b_master.h5")
    Path("new/a_master.h5").rename("in/a_master.h5")
    daemon = background.serve(watcher("../in/*_master.h5::/entry/data"))
    assert daemon.wait_for(out=4)["frames"]["in"] == 4
    for name in "a_data_000001.h5", "a_data_000002.h5":
        Path("new", name).rename(Path("in", name))
    wait_until(Path("out/a_master.raw").exists)
    assert Path("out/a_master.raw").read_bytes() == array.tobytes()


def test_a_watched_zarr_folder(background, random):
    array = compressible(random, (4, 5, 6), "u2")
    Path("in").mkdir()
    daemon = background.serve(watcher("../in/*.zarr"))
    zarr.create_array("a.zarr", data=array, chunks=(1, 5, 6))
    Path("a.zarr").rename("in/a.zarr")
    daemon.wait_for(out=4)
    assert Path("out/a.raw").read_bytes() == array.tobytes()
