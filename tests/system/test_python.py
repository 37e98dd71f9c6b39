"""The Python package and the C example, against the real program."""

import json
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zmq
from gpipe import End, Error, Keys, Sender, Subscriber
from helpers import ROOT, noise
from service_helpers import END, TIMEOUT_S, endpoint, message, relay

WAIT = {"timeout": TIMEOUT_S}
TYPES = ["uint8", "int16", "uint32", "int64", "float16", "float32", "float64", "complex64"]


@pytest.mark.parametrize("shm", [False, True])
def test_arrays_and_their_keys_come_back(background, random, shm):
    into, out = endpoint(), endpoint()
    run = background.run(relay({"bind": into, "shm": shm}, {"bind": out, "shm": shm}))
    shapes = [(1,), (7, 13), (3, 5, 2), (2, 3, 5, 7), (301, 211)]
    sent = [noise(random, shapes[i % 5], dtype) for i, dtype in enumerate(TYPES)]
    sent += [sent[4].T, sent[1].astype(">i2"), sent[5][::2] > 0]
    pairs = noise(random, (5, 3, 2), "int16")
    with Subscriber(out, socket="pull", **WAIT) as results:
        with Sender(into, shm=shm, **WAIT) as sender:
            frames = []
            for array in sent:
                sender.send(array)
                frames.append(results.receive())
            meta = {"gain": np.float32(2), "bad": np.nan, "name": "é", "list": np.arange(2)}
            sender.send(pairs, iq=True, axes="xy", seq=20, time_ns=5, meta=meta)
            sender.end()
            (last,) = results
        for seq, (frame, array) in enumerate(zip(frames, sent, strict=True)):
            assert (frame.seq, frame.missed, frame.skipped) == (seq, 0, 0)
            assert np.array_equal(frame.array, array)
            assert not frame.array.flags.writeable
    assert np.array_equal(last.array, pairs)
    assert (last.dtype, last.axes, last.seq, last.time_ns) == ("cint16", "xy", 20, 5)
    assert last.skipped == 20 - len(sent)
    assert last.meta == {"gain": 2, "bad": "nan", "name": "é", "list": [0, 1]}
    run.wait()


def test_gaps_and_ends_are_told_apart_by_topic(peer):
    out = endpoint()
    publisher = peer(zmq.XPUB, bind=out)
    with Subscriber(out, **WAIT) as results:
        publisher.recv()
        for topic, n, seq in ("a", 0, 0), ("b", 0, 0), ("a", 3, 4), ("b", 1, 1):
            publisher.send_multipart(message([1.0], topic, n=n, seq=seq))
        for topic, frames in (b"a", 6), (b"b", 2):
            publisher.send_multipart([topic, b'{"end": true, "frames": %d}' % frames, b""])
        publisher.send_multipart(message([1.0], "a", n=7, seq=0))
        publisher.send_multipart([b"a", b'{"end": true, "frames": 2}', b""])
        seen = [(frame.topic, frame.missed, frame.skipped) for frame in results]
        assert seen == [("a", 0, 0), ("b", 0, 0), ("a", 2, 3), ("b", 0, 0)]
        assert results.missed == 4
        assert results.receive().missed == 1
        assert results.receive() == End("a", 2, 0)


def test_a_subscriber_goes_on_after_a_bad_message_or_a_timeout(peer):
    out = endpoint()
    push = peer(zmq.PUSH, bind=out)
    with Subscriber(out, socket="pull", timeout=0.05) as results:
        with pytest.raises(TimeoutError, match=out):
            results.receive()
        results.timeout = TIMEOUT_S
        short = [message([1.0, 2.0])[0], bytes(8)]
        for bad in [b"one part"], [b"[]", b""], short, message([1], gpipe=2):
            push.send_multipart(bad)
            with pytest.raises(Error):
                results.receive()
        push.send_multipart(message([1.5]))
        assert results.receive().array.tolist() == [1.5]


@pytest.mark.parametrize("shm", [False, True])
def test_a_request_learns_of_a_refusal(background, shm):
    into, out = endpoint(), endpoint()
    source = {"bind": into, "socket": "rep", "max_frame_bytes": 100, "shm": shm}
    run = background.run(relay(source, {"bind": out, "socket": "req", "shm": shm}))
    with Subscriber(out, socket="rep", **WAIT) as results:
        with Sender(into, socket="req", shm=shm, slots=1, **WAIT) as sender:
            for _ in range(3):
                with pytest.raises(Error, match="max_frame_bytes"):
                    sender.send(np.zeros(101, "uint8"))
            sender.send(np.arange(3))
            sender.end()
        assert [frame.array.tolist() for frame in results] == [[0, 1, 2]]
    run.wait(1)


def test_mistakes_are_named_before_anything_is_sent():
    with Sender(endpoint(), socket="req", timeout=0.05) as sender:
        for array, keys, cause in [
            (np.array(["a"]), {}, "no type"),
            (np.float32(1), {}, "1 to 8 sizes"),
            (np.zeros((2, 2)), {"iq": True}, "int8 or int16"),
            (np.zeros(2), {"meta": {"a": 2**64}}, "64 bits"),
            (np.zeros(2), {"meta": {"a": "b" * 2**20}}, "1 MiB"),
        ]:
            with pytest.raises((TypeError, ValueError), match=cause):
                sender.send(array, **keys)
        with pytest.raises(TimeoutError, match="did not take a message"):
            sender.send([1])
    with pytest.raises(OSError, match="cannot connect to localhost"):
        Sender("localhost:5555")


def test_frames_are_not_lost_when_a_script_just_ends(background):
    into = endpoint()
    script = f"""import gpipe, numpy
sender = gpipe.Sender({into!r})
for i in range(3):
    sender.send(numpy.full(1 << 20, i, "uint8"))
sender.end()
print(flush=True)"""
    command = [sys.executable, "-B", "-c", script]
    with subprocess.Popen(command, cwd=ROOT / "python", stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        run = background.run({"source": {"zmq": {"bind": into}}, "sinks": [{"file": "out.raw"}]})
    assert program.returncode == 0
    run.wait()
    assert np.array_equal(np.fromfile("out.raw", "uint8"), np.arange(3).repeat(1 << 20))


def test_keys(gpipe, background):
    gpipe("keygen", "server")
    gpipe("keygen", "client")
    into, out = endpoint(), endpoint()
    guard = {"secret_key": "server.key_secret", "allow": "client.key"}
    run = background.run(relay({"bind": into, **guard}, {"bind": out, **guard}))
    keys = Keys("client.key_secret", "server.key")
    with Subscriber(out, socket="pull", keys=keys, **WAIT) as results:
        with Sender(into, keys=keys, **WAIT) as sender:
            sender.send([7])
            sender.end()
        assert [frame.array.tolist() for frame in results] == [[7]]
    run.wait()


def test_pip_installs_it_from_a_wheel_and_from_a_git_url(gpipe):
    pytest.importorskip("hatchling")
    shutil.copytree(ROOT / "python", "repository/python", copy_function=shutil.copyfile)
    shutil.copyfile(ROOT / "pyproject.toml", "repository/pyproject.toml")
    Path("repository/.gitignore").write_text("/gpipe\n")  # as in a checkout
    git = ["git", "-C", "repository", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]:
        subprocess.run([*git, *arguments], check=True)

    def pip(command, *arguments):
        offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
        subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)

    pip("wheel", "./repository/python")
    (wheel,) = Path().glob("*.whl")
    assert wheel.name.split("-")[1] == gpipe("--version").stdout.split()[1]
    assert "gpipe/py.typed" in zipfile.ZipFile(wheel).namelist()
    pip("install", "--target=a", wheel)
    pip("install", "--target=b", f"git+{Path('repository').resolve().as_uri()}")
    (first,), (second,) = (Path(name).glob("*.dist-info/METADATA") for name in "ab")
    assert first.read_text() == second.read_text()
    assert not Path("b/bin").exists()  # or it would hide a gpipe that is installed
    script = [sys.executable, "-c", "import gpipe; gpipe.Pipeline([])"]
    done = subprocess.run(script, cwd="b", env={"GPIPE_LIBRARY": "/none.so"}, capture_output=True)
    assert b"It was not built with the package: autoreconf " in done.stderr
    for name in "ab":
        script = "import gpipe; print(gpipe.Sender.__module__, gpipe.__file__)"
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=name, text=True)
        assert f"/{name}/gpipe/" in printed


def test_the_c_example(background, peer):
    libraries = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libzmq", "jansson"])
    build = ["cc", "-Wall", "-Wextra", "-Werror", ROOT / "examples/subscriber.c", "-o", "example"]
    subprocess.run([*build, *libraries.split()], check=True)
    into, out = endpoint(), endpoint()
    sink = {"bind": out, "socket": "pub", "topic": "image", "wait_for": 1}
    run = background.run(relay({"bind": into}, sink))
    push = peer(zmq.PUSH, into)
    for parts in message(np.float32([1, 2]), seq=4), message(np.uint8([1])), END:
        push.send_multipart(parts)
    printed = subprocess.check_output(["./example", out, "image"], text=True, **WAIT)
    assert printed == "frame 4: float32, 8 bytes, mean 1.5\nframe 5: uint8, 1 bytes\n"
    run.wait()
    assert json.loads(run.output)["frames"]["out"] == 2


@pytest.mark.parametrize(
    "keys",
    [None, Keys("stranger.key_secret", "server.key"), Keys("client.key_secret", "stranger.key")],
)
def test_a_client_that_is_not_let_in_says_so(gpipe, background, keys):
    for name in "server", "client", "stranger":
        gpipe("keygen", name)
    into, out = endpoint(), endpoint()
    guard = {"secret_key": "server.key_secret", "allow": "client.key"}
    background.run(relay({"bind": into, **guard}, {"bind": out, **guard}))
    errors = Error if keys else (Error, TimeoutError)  # the server may hang up before it says why
    with pytest.raises(errors, match="check the keys"), Sender(into, keys=keys, **WAIT) as sender:
        sender.send([1.0])
    results = Subscriber(out, socket="pull", keys=keys, **WAIT)
    with pytest.raises(errors, match="check the keys"), results:
        results.receive()


def test_a_timeout_names_a_server_that_only_hangs_up():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT_S)
        with Subscriber(
            f"tcp://127.0.0.1:{server.getsockname()[1]}", socket="pull", timeout=0.1
        ) as results:
            for _ in range(7):
                with server.accept()[0] as connection:
                    connection.recv(1)
            with pytest.raises(TimeoutError, match=r"hangs up.*check the keys"):
                results.receive()


def test_a_run_stays_for_its_last_answer_to_be_read(background, peer):
    into = endpoint()
    run = background.run(
        relay({"bind": into, "socket": "rep"}, {"bind": endpoint(), "socket": "pub"})
    )
    sender = peer(zmq.REQ, into, immediate=1)
    sender.send_multipart(END)
    time.sleep(0.15)
    assert sender.poll(5000)
    assert sender.recv() == b"OK"
    sender.close()
    assert run.process.wait(TIMEOUT_S) == 0


def test_a_slow_receiver_over_ipc_gets_the_last_frames(gpipe, peer):
    receiver = peer(zmq.PULL, bind="ipc://in", rcvhwm=1, rcvtimeo=5000)
    with ThreadPoolExecutor() as pool:
        got = pool.submit(lambda: time.sleep(1) or [receiver.recv_multipart() for _ in range(100)])
        with Sender("ipc://in", **WAIT) as sender:
            for _ in range(100):
                sender.send(np.zeros(100, "u1"))
        assert len(got.result()) == 100


def test_a_sender_outlasts_thousands_of_connections(peer):
    into = endpoint()
    with Sender(into, bind=True, timeout=20) as sender:
        for _ in range(2100):
            with socket.create_connection(("127.0.0.1", int(into.split(":")[2])), 20) as connection:
                connection.recv(1)
        receiver = peer(zmq.PULL, into)
        sender.send([1.0])
        assert len(receiver.recv_multipart()) == 2


def masked_cases(random):
    mask = random.random((16, 32)) < 0.2
    for dtype in "float32", "complex64", "int16", ">u2", "int32", "uint64", "int64":
        yield np.ma.array(noise(random, mask.shape, np.dtype(dtype).name).astype(dtype), mask=mask)
    yield np.ma.array(mask[::-1], mask=mask)
    yield np.ma.array([[7, 7, 255, 254]], "uint8", mask=[[1, 0, 0, 0]], fill_value=7)
    yield np.ma.array(np.arange(257).astype("uint8"), mask=np.arange(257) == 256)
    yield np.ma.array([1, 2], "int8")


@pytest.mark.parametrize("shm", [False, True])
def test_masks_come_back(background, random, shm):
    into, out = endpoint(), endpoint()
    background.run(relay({"bind": into, "shm": shm}, {"bind": out}))
    with Subscriber(out, socket="pull", **WAIT) as results, Sender(into, shm=shm, **WAIT) as sender:
        for array in masked_cases(random):
            before = array.data.copy()
            sender.send(array)
            assert results.receive().masked().tolist() == array.tolist()
            assert np.array_equal(array.data, before)
        sender.send([np.ma.masked_equal([1, 2], 2), np.ma.masked_equal([2, 3], 3)])
        assert results.receive().masked().tolist() == [[1, None], [2, None]]
        sender.send(np.ma.masked_equal(np.int16([[1, 2], [3, 4]]), 4), iq=True)
        assert results.receive().masked().tolist() == [[1, 2], [None, None]]
        sender.send(np.ma.masked_equal([1.0, 2], 2), meta={"a": 1, "gpipe": {"nodata": -1}})
        frame = results.receive()
        assert (frame.array.tolist(), frame.meta) == ([1, -1], {"a": 1, "gpipe": {"nodata": -1}})
        with pytest.raises(ValueError, match="cannot hold"):
            sender.send(np.ma.masked_equal(np.uint8([1, 2]), 2), meta={"gpipe": {"nodata": -1}})


def test_stages_leave_out_what_was_masked(background, device, random):
    into, out = endpoint(), endpoint()
    background.run(relay({"bind": into}, {"bind": out}, ["magnitude"]))
    with Subscriber(out, socket="pull", **WAIT) as results, Sender(into, **WAIT) as sender:
        for array in masked_cases(random):
            sender.send(array)
            assert np.array_equal(np.isnan(results.receive().array), np.ma.getmaskarray(array))
        sender.send(np.ma.masked_equal(np.int16([[3, 4], [5, 6]]), 6), iq=True)
        assert results.receive().masked().tolist() == [5, None]
