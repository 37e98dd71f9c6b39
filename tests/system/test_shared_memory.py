"""Frames in and out through shared memory, with peers that misbehave."""

import json
import mmap
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import zmq
from gpipe import Error, Sender, Subscriber
from helpers import assert_close, noise
from service_helpers import END, TIMEOUT_S, endpoint, relay, wait_until, write
from shm_peer import RING_SLOTS, pattern

pytestmark = pytest.mark.engine
WAIT = {"timeout": TIMEOUT_S}
DOUBLE = [{"convert": {"dtype": "float32", "scale": 2}}]
NOBODY = 65534


def shared(into, out, stages=(), source=None, **sink):
    return relay(
        {"bind": into, "shm": True, **(source or {})}, {"bind": out, "shm": True, **sink}, stages
    )


def open_channel(name):
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    channel.settimeout(TIMEOUT_S)
    channel.connect(f"\0gpipe-shm/{name}")
    return channel


def ask(channel, **packet):
    with suppress(BrokenPipeError):
        channel.send(json.dumps(packet).encode())
    try:
        text, descriptors, *_ = socket.recv_fds(channel, 1024, 1)
    except ConnectionResetError:
        text, descriptors, *_ = socket.recv_fds(channel, 1024, 1)
    return json.loads(text), descriptors[0] if descriptors else None


def channel_name(into):
    return f"tcp/{into.rpartition(':')[2]}"


def shared_mappings(daemon):
    return Path(f"/proc/{daemon.process.pid}/maps").read_text().count("memfd:gpipe")


@pytest.mark.parametrize(("kind", "other"), [("pub", "sub"), ("push", "pull"), ("req", "rep")])
def test_frames_of_changing_size_are_convolved(background, device, random, kind, other):
    into, out, kernel = endpoint(), endpoint(), random.normal(size=(7, 7))
    stages = [{"convolve": {"kernel": kernel.tolist()}}]
    run = background.run(shared(into, out, stages, socket=kind, wait_for=int(kind == "pub")))
    sent = [noise(random, shape, "float32") for shape in [(17, 31), (600, 701), (9, 8)] * 8]

    def produce():
        with Sender(into, shm=True, slots=3, **WAIT) as sender:
            for array in sent:
                sender.send(array)
            sender.end()

    (producer := threading.Thread(target=produce)).start()
    with Subscriber(out, socket=other, **WAIT) as results:
        frames = list(results)
    producer.join()
    run.wait()
    for frame, array in zip(frames, sent, strict=True):
        assert_close(frame.array, scipy.ndimage.convolve(array.astype(float), kernel), 1e-6)


def test_gpipe_reads_what_another_gpipe_shares(gpipe, background, random):
    into, middle, out = f"ipc://{Path('in').resolve()}", endpoint(), endpoint()
    first = background.run(shared(into, middle))
    second = background.run(relay({"connect": middle, "shm": True}, {"bind": out, "shm": True}))
    saver = background.call("sub", out, "--socket=pull", "-o", "out.raw")
    sent = noise(random, (12, 100, 101), "int16")
    with Sender("ipc://in", shm=True, **WAIT) as sender:
        for array in sent:
            sender.send(array)
        sender.end()
    for process in first, second, saver:
        process.wait()
    assert Path("out.raw").read_bytes() == sent.tobytes()


def test_a_stalled_producer_or_subscriber_holds_up_no_other(background, device):
    into, out = endpoint(), endpoint()
    pipeline = shared(into, out, DOUBLE, socket="pub", wait_for=2, queue_bytes="1M")
    daemon = background.serve({"p": pipeline})
    with ExitStack() as stack:
        stalled, active = (stack.enter_context(Sender(into, shm=True, **WAIT)) for _ in "ab")
        slow, quick = (stack.enter_context(Subscriber(out, **WAIT)) for _ in "ab")
        with stalled.frame((4,), "float32", seq=100) as room:
            for seq in range(100):
                active.send(pattern(seq))
                assert np.array_equal(quick.receive().array, 2 * pattern(seq))
                if seq == 0:
                    kept = slow.receive()
            room[:] = 1
        assert quick.receive().array.tolist() == [2] * 4
        assert np.array_equal(kept.array, 2 * pattern(0))
        late = slow.receive()
        assert late.missed == late.seq - 1 > 80
        assert np.array_equal(late.array, 2 * pattern(late.seq))
    daemon.wait_for(out=101)


def test_a_pushed_result_outlives_the_consumer_that_was_told_of_it(background, peer):
    into, out = endpoint(), endpoint()
    daemon = background.serve({"p": shared(into, out)})
    with Sender(into, shm=True, **WAIT) as sender:
        sender.send([1, 2])
    careless = peer(zmq.PULL, out)
    assert json.loads(careless.recv_multipart()[0])["shm"] is True
    careless.close(0)
    assert daemon.status()["frames"]["out"] == 0
    with Subscriber(out, socket="pull", **WAIT) as results:
        assert results.receive().array.tolist() == [1, 2]
    daemon.wait_for(out=1)


def test_bad_descriptors_fail_alone_and_free_their_slots(background, peer):
    into = endpoint()
    source = {"bind": into, "socket": "rep", "shm": True, "shm_bytes": "16K"}
    run = background.run({"source": {"zmq": source}, "sinks": [{"file": "out.raw"}]})
    request = peer(zmq.REQ, into)

    def send(place, **header):
        header = {"dtype": "uint8", "shape": [4], "shm": True} | header
        request.send_multipart([json.dumps(header).encode(), json.dumps(place).encode()])
        return request.recv().decode()

    assert "names no place" in send([])
    assert "ring is gone" in send({"ring": "0" * 32, "slot": 0})
    for packet, cause in [({}, "ask for 1 to"), ({"slots": 1, "slot_bytes": 20000}, "shm_bytes")]:
        with open_channel(channel_name(into)) as channel:
            assert cause in ask(channel, **packet)[0]["error"]
    with open_channel(channel_name(into)) as channel:
        grant, descriptor = ask(channel, slots=64, slot_bytes=5000)
        assert (grant["slots"], grant["slot_bytes"]) == (2, 8192)
        with pytest.raises(PermissionError):
            os.ftruncate(descriptor, 0)
        mmap.mmap(descriptor, 0)[8192:8196] = b"abcd"
        os.close(descriptor)
        for slot in -1, 2, "1":
            assert "no such slot" in send({"ring": grant["ring"], "slot": slot})
        place = {"ring": grant["ring"], "slot": 1}
        for header, start in [({"shape": [8193]}, "ERROR"), ({"dtype": "?"}, "ERROR"), ({}, "OK")]:
            assert send(place, **header).startswith(start)
            assert json.loads(channel.recv(1024)) == {"free": 1}
    request.send_multipart(END)
    run.wait(1)
    assert Path("out.raw").read_bytes() == b"abcd"


def test_a_result_cannot_be_written_by_its_reader(background, peer):
    into, out = endpoint(), endpoint()
    background.serve({"p": shared(into, out)})
    with Sender(into, shm=True, **WAIT) as sender:
        sender.send(np.uint8([5]))
    place = json.loads(peer(zmq.PULL, out).recv_multipart()[1])
    with open_channel(place["board"]) as channel:
        assert ask(channel, claim=place["post"] + 1) == ({"claimed": False}, None)
        descriptor = ask(channel, claim=place["post"])[1]
        assert mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)[0] == 5
        with pytest.raises(PermissionError):
            mmap.mmap(descriptor, 0)
        os.close(descriptor)
        assert "release one that was claimed" in ask(channel, release=99)[0]["error"]


@contextmanager
def as_nobody(groups):
    before = os.getgroups()
    os.setgroups(groups)
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(before)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_only_permitted_users_attach(background):
    into, out = endpoint(), endpoint()
    group = {"shm_group": "4242"}
    daemon = background.serve({"p": shared(into, out, source=group, **group)})
    with (
        Sender(into, shm=True, **WAIT) as sender,
        Subscriber(out, socket="pull", **WAIT) as results,
    ):
        with as_nobody([4243]), pytest.raises(Error, match="65534 may not attach"):
            sender.send([1])
        with as_nobody([4242]):
            sender.send([2])
        with as_nobody([]), pytest.raises(Error, match="shm_group"):
            results.receive()
        with as_nobody([4242]):
            assert results.receive().array.tolist() == [2]
    assert "may not attach" in daemon.log


def test_the_missing_word_is_named(gpipe, background):
    into = endpoint()
    background.serve({"p": relay({"bind": into}, {"bind": endpoint()})})
    with Sender(into, shm=True, **WAIT) as sender, pytest.raises(Error, match="needs `shm: true`"):
        sender.send([1])
    for source, cause in [
        ({"shm_group": "0"}, "needs shm: true"),
        ({"shm": True, "shm_group": "no such"}, "there is no group 'no such'"),
        ({"shm": True, "format": "imagezmq"}, "format: gpipe"),
    ]:
        write("bad.yaml", relay({"bind": into, **source}, {"bind": endpoint()}))
        assert cause in gpipe("check", "bad.yaml", status=2).stderr


def test_peers_go_on_through_a_reload_and_a_restart(background, device):
    into, out = endpoint(), endpoint()
    stages = [{"convert": {"dtype": "float32", "scale": "$gain"}}]
    files = {"p": shared(into, out, stages) | {"vars": {"gain": 1}}}
    daemon = background.serve(files)
    with (
        Sender(into, shm=True, **WAIT) as sender,
        Subscriber(out, socket="pull", **WAIT) as results,
    ):
        frames = []
        for gain in 2, 3, 1:
            if gain > 1:
                daemon.ctl("set", f"gain={gain}")
            else:
                daemon.kill()
                daemon = background.serve(files)
            sender.send(pattern(0))
            frames.append((gain, results.receive()))
            daemon.wait_for(pending=0)
        assert sender.lost == 0
    for gain, frame in frames:
        assert np.array_equal(frame.array, gain * pattern(0))


@pytest.mark.filterwarnings("ignore:gpipe went away")
def test_a_producer_learns_what_a_dead_daemon_lost(background):
    into = endpoint()
    daemon = background.serve({"p": shared(into, endpoint())})
    with Sender(into, shm=True, **WAIT) as sender:
        sender.send([1])
        daemon.wait_for(pending=1)
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WNOWAIT)
        sender.send([2])
        daemon.kill()
    assert sender.lost >= 1


class Victim:
    def __init__(self, role, where, memory):
        command = [sys.executable, "-B", Path(__file__).with_name("shm_peer.py"), role, where]
        command.append(memory)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.parent, self.lives = subprocess.Popen(command, start_new_session=True, **pipes), 0

    def start(self):
        print(self.lives * 10000, file=self.parent.stdin)
        self.lives += 1

    def await_work(self):
        assert select.select([self.parent.stdout], [], [], TIMEOUT_S)[0], "the peer has no frame"
        self.pid = int(self.parent.stdout.readline())

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        assert int(self.parent.stdout.readline()) == signal.SIGKILL

    def close(self):
        os.killpg(self.parent.pid, signal.SIGKILL)
        self.parent.communicate()


@pytest.mark.parametrize(("kind", "other"), [("pub", "sub"), ("push", "pull")])
@pytest.mark.parametrize("memory", ["host", "device"])
def test_a_hundred_kills_tear_no_frame_and_leave_nothing(
    background, device, random, kind, other, memory
):
    into, out = endpoint(), endpoint()
    pipeline = shared(
        into,
        out,
        DOUBLE,
        {"queue_bytes": "2M", "memory": memory},
        socket=kind,
        queue_bytes="2M",
        memory=memory,
    )
    daemon = background.serve({"p": pipeline})
    victims = Victim("produce", into, memory), Victim(other, out, memory)
    with ExitStack() as stack:
        for victim in victims:
            stack.callback(victim.close)
            victim.start()
        for victim in victims:
            victim.await_work()
        for victim in random.choice(victims, 100):
            time.sleep(random.uniform(0, 0.02))
            victim.kill()
            victim.start()
            victim.await_work()
        victims[0].kill()
        frames = daemon.wait_for(pending=0)["frames"]
    assert not Path("torn").exists()
    assert frames["out"] > 100
    assert frames["dropped"] == 0
    # Only the frames that were in a producer's ring when it died may fail, and only for that.
    assert frames["failed"] <= RING_SLOTS * victims[0].lives
    reasons = re.findall(r"^.*\(frame \d+.*\)$", daemon.log, re.M)
    assert bool(reasons) == (frames["failed"] > 0), daemon.log
    assert [reason for reason in reasons if "ring is gone" not in reason] == []
    wait_until(lambda: shared_mappings(daemon) < 40)
    wait_until(lambda: 0 < daemon.metric("memory_bytes", "device") < 80 << 20)
    assert "/dev/shm" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
