"""Workers on a JetStream queue."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zmq
from helpers import PROGRAM, ROOT
from nats_helpers import SERVER, Server, SlowLink, parse, work
from service_helpers import endpoint, receive, wait_until, write

DOUBLE = [{"expr": "source * 2"}]
ONE = np.float32([[1, 2, 3]])


@pytest.fixture
def start_server(gpipe):
    write("probe.yaml", {"source": {"nats": {"subject": "a"}}, "sinks": [{"file": "{seq}.npy"}]})
    probe = subprocess.run([PROGRAM, "check", "probe.yaml"], capture_output=True, text=True)
    if not SERVER or "without NATS" in probe.stderr:
        pytest.skip("it needs nats-server, and gpipe built with libnats")
    servers = []

    def start(*arguments):
        servers.append(Server(*arguments))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(start_server):
    return start_server("-js", "-sd", "store")


def worker(server, stages=DOUBLE, sinks=({"file": {"path": "out/{seq}.npy"}},), **options):
    usual = {"url": server.url, "subject": "frames", "until_empty": True, "retry_s": 0}
    return {"source": {"nats": usual | options}, "stages": stages, "sinks": list(sinks)}


def results():
    return sorted(os.listdir("out")) if Path("out").exists() else []


def reasons(server):
    return [aside.headers["Gpipe-Reason"] for aside in server.stored("gpipe.failed.frames")]


@pytest.mark.parametrize("stop_server", [Server.stop, Server.kill])
def test_every_result_exists_once_after_a_kill_and_a_restart(
    gpipe, background, server, random, device, stop_server
):
    frames = random.normal(size=(1000, 96, 80)).astype("f4")
    stages = [{"gaussian": {"sigma": 2}}]
    frames.tofile("in.raw")
    whole = {"path": "in.raw", "dtype": "float32", "shape": frames.shape[1:]}
    gpipe.run({"source": {"file": whole}, "stages": stages}, "-o", "alone.raw")
    expected = np.fromfile("alone.raw", "f4").reshape(frames.shape)
    server.submit(work(frame) for frame in frames[:500])
    pipeline = worker(server, stages, ack_wait_s=1)
    # A sink that nobody reads makes sure that it dies with results written and not acknowledged.
    unread = {"zmq": {"socket": "push", "bind": endpoint()}}
    victim = background.run(pipeline | {"sinks": [*pipeline["sinks"], unread]})
    wait_until(results)
    survivors = [background.run(pipeline) for _ in range(2)]
    wait_until(lambda: len(results()) >= 500 and server.consumer().num_waiting >= 2)
    for survivor in survivors:
        survivor.process.send_signal(signal.SIGSTOP)
    server.submit(work(frame) for frame in frames[500:])
    victim.kill()
    for survivor in survivors:
        survivor.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(results()) > 520)
    stop_server(server)
    server.start()
    for survivor in survivors:
        survivor.wait()
    assert results() == sorted(f"{seq}.npy" for seq in range(len(frames)))
    assert np.array_equal([np.load(f"out/{seq}.npy") for seq in range(len(frames))], expected)
    assert stop_server is Server.kill or server.left() == 0


@pytest.mark.engine
def test_work_is_held_and_extended_until_the_last_sink_has_it(background, server, peer):
    out = endpoint()
    sinks = [{"file": {"path": "out/{seq}.npy"}}, {"zmq": {"socket": "push", "bind": out}}]
    server.submit([work(ONE)])
    slow = background.run(worker(server, sinks=sinks, ack_wait_s=1))
    wait_until(results)
    idle = background.run(worker(server))
    time.sleep(2.5)
    info = server.consumer()
    assert (info.num_ack_pending, info.delivered.consumer_seq) == (1, 1)
    assert np.array_equal(receive(peer(zmq.PULL, out))[1], ONE * 2)
    slow.wait()
    idle.wait()
    assert json.loads(idle.output)["frames"]["in"] == 0


def test_a_frozen_workers_frame_goes_to_another(background, server):
    sinks = [{"zmq": {"socket": "push", "bind": endpoint()}}]
    server.submit([work(ONE, seq=7, meta={"a": 1})])
    frozen = background.run(worker(server, sinks=sinks, ack_wait_s=0.5))
    wait_until(lambda: server.with_jetstream(lambda js: js.consumers_info("frames")))
    wait_until(lambda: server.consumer().num_ack_pending)
    frozen.process.send_signal(signal.SIGSTOP)
    background.run(worker(server)).wait()
    assert results() == ["7.npy"]


@pytest.mark.parametrize("extension", ["npy", "tif", "hdr", "raw", "csv"])
def test_a_redelivery_overwrites_nothing(gpipe, server, extension):
    pipeline = worker(server, sinks=[{"file": {"path": f"out/{{seq}}.{extension}"}}])

    def state():
        return {p: (p.stat().st_ino, p.read_bytes()) for p in Path("out").iterdir()}

    server.submit([work(ONE, seq=0, time_ns=5)])
    gpipe.run(pipeline)
    first = state()
    server.submit([work(ONE, seq=0, time_ns=5)])
    gpipe.run(pipeline)
    server.submit([work(ONE + 1, seq=0, time_ns=5)])
    gpipe.run(pipeline, status=1)
    assert state() == first
    assert "exists with another result" in reasons(server)[0]


@pytest.mark.engine
def test_a_frame_that_keeps_failing_is_set_aside_with_its_reason(gpipe, server):
    bad = [b"", b"not json\n", work(ONE)[:-1], work(ONE, dtype="float7"), work(path="a.npy")]
    server.submit([work(ONE), *bad, work(ONE)])
    report = gpipe.run(worker(server, attempts=2), status=1).report
    assert report["frames"] == {"in": 12, "out": 2, "dropped": 0, "failed": 10}
    assert results() == ["0.npy", "6.npy"]
    aside = {m.data or b"": m.headers for m in server.stored("gpipe.failed.frames")}
    for body, cause in zip(bad, ["JSON", "JSON", "11", "float7", "root"], strict=True):
        assert cause in aside[body]["Gpipe-Reason"]
        assert (aside[body]["Gpipe-Subject"], aside[body]["Gpipe-Deliveries"]) == ("frames", "2")
    assert server.left() == 0


def test_a_transient_failure_is_tried_again(background, server):
    Path("shared").mkdir()
    server.submit([work(path="late.npy")])
    running = background.run(worker(server, root="shared", attempts=1000, retry_s=0.05))
    wait_until(lambda: "late.npy" in running.log)
    np.save("late.npy", ONE)
    Path("late.npy").rename("shared/late.npy")
    running.wait(1)
    assert np.array_equal(np.load("out/0.npy"), ONE * 2)


def test_a_message_that_is_never_answered_is_set_aside(gpipe, server):
    async def take_and_die(jetstream):
        subscription = await jetstream.pull_subscribe("frames", "gpipe")
        for _ in range(8):
            await (await subscription.fetch(timeout=30))[0].nak()

    server.submit([work(ONE)])
    server.with_jetstream(take_and_die)
    gpipe.run(worker(server), status=1)
    assert "may be what stops its workers" in reasons(server)[0]


def test_files_stay_under_the_root(gpipe, server):
    Path("shared").mkdir()
    Path("shared2").mkdir()
    for path in ("secret.npy", "shared2/a.npy", "shared/a.npy"):
        np.save(path, ONE)
    Path("shared/link.npy").symlink_to("../secret.npy")
    outside = ["../secret.npy", str(Path("secret.npy").resolve()), "link.npy", "../shared2/a.npy"]
    server.submit(work(path=path) for path in ["a.npy", *outside])
    gpipe.run(worker(server, root="shared", attempts=1), status=1)
    assert results() == ["0.npy"]
    assert ["outside the root" in reason for reason in reasons(server)] == [True] * len(outside)


def test_links_within_files_stay_under_the_root(gpipe, server):
    h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")
    Path("shared").mkdir()
    for path in "secret.h5", "shared/data.h5":
        with h5py.File(path, "w") as file:
            file["data"] = ONE
    ONE.tofile("secret.raw")
    with h5py.File("shared/a.h5", "w") as file:
        file["inside"] = h5py.ExternalLink("data.h5", "/data")
        file["outside"] = h5py.ExternalLink("../secret.h5", "/data")
        layout = h5py.VirtualLayout(ONE.shape, ONE.dtype)
        layout[...] = h5py.VirtualSource(str(Path("secret.h5").resolve()), "data", ONE.shape)
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset(
            "raw", ONE.shape, ONE.dtype, external=[("../secret.raw", 0, ONE.nbytes)]
        )
    zarr.create_array("shared/a.zarr", data=ONE, compressors=None, zarr_format=2)
    (chunk,) = Path("shared/a.zarr").glob("0*")
    chunk.unlink()
    chunk.symlink_to("../../secret.raw")
    Path("shared/link.h5").symlink_to("../secret.h5")
    outside = ["a.h5::outside", "a.h5::/virtual", "a.h5::raw", "link.h5::/data", "a.zarr"]
    server.submit(work(path=path) for path in ["a.h5::/inside", *outside])
    gpipe.run(worker(server, root="shared", attempts=1), status=1)
    assert results() == ["0.npy"]
    assert ["outside the root" in reason for reason in reasons(server)] == [True] * len(outside)


@pytest.mark.parametrize("flags", [[], ["--root", "shared"]])
@pytest.mark.parametrize("name", ["a.h5", "a.zarr"])
def test_send_submits_the_frames_of_a_container(gpipe, server, random, flags, name):
    np.save("a.npy", frames := random.normal(size=(3, 7, 5)).astype("f4"))
    source = {"file": {"path": "a.npy", "axes": "tyx"}}
    gpipe.run({"source": source, "sinks": [{"file": f"shared/{name}"}]})
    gpipe("send", server.url, f"shared/{name}", "--subject", "frames", *flags)
    gpipe.run(worker(server, root="shared"))
    assert np.array_equal([np.load(f"out/{seq}.npy") for seq in range(3)], frames * 2)


@pytest.mark.parametrize("flags", [[], ["--root", "shared"]])
def test_send_submits_each_frame(gpipe, server, random, flags):
    Path("shared/día 1").mkdir(parents=True)
    pages = random.normal(size=(3, 7, 5)).astype("f4")
    tifffile.imwrite("shared/día 1/a.tif", pages, photometric="minisblack", metadata=None)
    for _ in range(2):
        gpipe("send", server.url, "shared/día 1/a.tif", "--subject", "frames", *flags)
    header, _ = parse(server.stored("frames")[2].data)
    assert header.get("path") == ("día 1/a.tif" if flags else None)
    gpipe.run(worker(server, root="shared"))
    made = [np.load(f"out/{seq}.npy") for seq in range(6)]
    assert np.array_equal(made, np.tile(pages * 2, (2, 1, 1)))


def test_a_frame_too_large_for_the_server_is_refused(gpipe, server):
    np.save("large.npy", np.zeros((600, 600), "f4"))
    refusal = gpipe("send", server.url, "large.npy", "--subject", "frames", status=1).stderr
    assert "large.npy" in refusal
    assert "pass a file under a root" in refusal


def test_the_largest_message_can_be_set_aside(gpipe, server):
    server.submit([b"x" * 2**20])
    gpipe.run(worker(server, attempts=1), status=1)
    reason, body = server.stored("gpipe.failed.frames")
    assert (body.data, "Gpipe-Reason" in reason.headers) == (b"x" * 2**20, True)


@pytest.mark.engine
def test_a_sink_publishes_results_or_their_paths(gpipe, server):
    Path("shared").mkdir()
    inline = {"url": server.url, "subject": "inline"}
    named = {"url": server.url, "subject": "named", "root": "shared", "path": "r/{seq}.tif"}
    body = work(ONE, seq=4, time_ns=9, meta={"site": "é"})
    server.submit([body, body])
    gpipe.run(worker(server, sinks=[{"nats": inline}, {"nats": named}]))
    ((header, result),) = (parse(stored.data) for stored in server.stored("inline"))
    assert (header["seq"], header["time_ns"], header["meta"]["site"]) == (4, 9, "é")
    assert np.array_equal(result, ONE * 2)
    assert [parse(stored.data)[0]["path"] for stored in server.stored("named")] == ["r/4.tif"]
    gpipe.run(worker(server, subject="named", root="shared"))
    assert np.array_equal(np.load("out/4.npy"), ONE * 4)


@pytest.mark.engine
def test_a_daemon_rides_out_a_restart_and_a_reload(background, server, peer):
    into = endpoint()
    feeder = {
        "source": {"zmq": {"bind": into}},
        "sinks": [{"nats": {"url": server.url, "subject": "frames"}}],
    }
    daemon = background.serve({"feeder": feeder, "p": worker(server, until_empty=False)})
    sender = peer(zmq.PUSH, into)
    server.stop()
    sender.send_multipart(work(ONE).split(b"\n", 1))
    daemon.wait_for("feeder", **{"in": 1, "out": 0})
    server.start()
    daemon.wait_for("p", out=1)
    write("pipelines/p.yaml", worker(server, [{"expr": "source * 3"}], until_empty=False))
    daemon.ctl("reload")
    sender.send_multipart(work(ONE).split(b"\n", 1))
    wait_until(lambda: len(results()) == 2)
    assert np.array_equal([np.load(f"out/{seq}.npy") for seq in range(2)], [ONE * 2, ONE * 3])
    wait_until(lambda: server.left() == 0)


def test_a_large_file_is_processed_in_blocks(gpipe, server, random):
    Path("shared").mkdir()
    image, stages = random.normal(size=(200, 30)).astype("f4"), [{"gaussian": {"sigma": 2}}]
    np.save("shared/a.npy", image)
    server.submit([work(path="a.npy", meta={"name": "a"}), work(image, meta={"name": "b"})])
    sinks = [{"file": {"path": "out/{meta.name}.npy"}}]
    gpipe.run(worker(server, stages, sinks, root="shared", block={"rows": 64}))
    assert results() == ["a.npy", "b.npy"]
    for name in results():
        assert np.array_equal(np.load(f"out/{name}"), gpipe.apply(stages, image))


def test_the_example_runs(gpipe, background, server):
    image = next((ROOT / "data").glob("**/*.tif"))
    gpipe("send", server.url, image, "--subject", "frames", "--root", ROOT / "data")
    example = ROOT / "pipelines/worker.yaml"
    running = background.call("run", example, "--device=cpu", "--set", f"url={server.url}")
    wait_until(lambda: "000000.tif" in results())
    running.stop()
    assert tifffile.imread("out/000000.tif").size > 0


def test_tls_and_a_password(gpipe, start_server):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    guard = "--tlsverify --tlscert cert.pem --tlskey key.pem --tlscacert cert.pem"
    server = start_server("-js", "-sd", "store", "--user", "u", "--pass", "s3cret", *guard.split())
    url = f"tls://u:s3cret@127.0.0.1:{server.port}"
    tls = {"ca": "cert.pem", "certificate": "cert.pem", "key": "key.pem"}
    np.save("a.npy", ONE)
    gpipe("send", url, "a.npy", "--subject=frames", *(f"--{k}={v}" for k, v in tls.items()))
    for wrong in [tls | {"url": url.replace("u:", "v:")}, tls | {"url": url, "ca": None}]:
        given = {key: value for key, value in wrong.items() if value}
        refusal = gpipe.run(worker(server, **given), status=1)
        assert "cannot connect" in refusal.stderr
        assert "s3cret" not in refusal.stderr + refusal.stdout
    gpipe.run(worker(server, url=url, **tls))
    assert results() == ["0.npy"]
    assert "s3cret" not in gpipe("check", "p.yaml").stdout


def test_a_server_that_cannot_do_the_job_is_named(gpipe, start_server):
    server = start_server()
    assert "start it with -js" in gpipe.run(worker(server), status=1).stderr
    server.kill()
    assert f"{server.port}" in gpipe.run(worker(server), status=1).stderr


def test_a_consumer_that_could_lose_work_is_refused(gpipe, server):
    server.submit([])
    server.with_jetstream(lambda js: js.add_consumer("frames", durable_name="gpipe", max_deliver=2))
    assert "could lose work" in gpipe.run(worker(server), status=1).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"stages": [{"average": {"frames": 2}}]}, "state"),
        ({"sinks": [{"file": {"path": "all.tif"}}]}, "workers cannot share a file"),
        ({"sinks": [{"file": {"path": "{seq}.tif", "if_exists": "replace"}}]}, "can come twice"),
        ({"sinks": [{"nats": {"subject": "a.*"}}]}, "subject"),
        ({"sinks": [{"nats": {"subject": "a", "path": "{seq}.tif"}}]}, "path and root"),
        ({"subject": "a b"}, "subject"),
        ({"consumer": "a.b"}, "consumer's name"),
        ({"failed_subject": "frames"}, "taken again"),
        ({"certificate": "p.yaml"}, "key"),
    ],
)
def test_mistakes_are_refused_before_work_is_taken(gpipe, server, change, cause):
    assert cause in gpipe.run(worker(server, **change), status=2).stderr


@pytest.mark.parametrize(
    ("stream", "risk"),
    [
        ({"max_msgs": 5}, "discards its oldest"),
        ({"max_age": 3600}, "at its max_age"),
        ({"retention": "interest"}, "until it has a consumer"),
        ({"storage": "memory"}, "is in memory"),
        ({"max_msgs": 5, "discard": "new"}, None),
    ],
)
def test_a_stream_that_can_lose_work_is_named(gpipe, server, stream, risk):
    server.submit([], **stream)
    log = gpipe.run(worker(server)).stderr
    assert risk in log if risk else "stream frames" not in log


def test_wildcards_that_miss_work_or_take_back_failures(gpipe, server):
    server.with_jetstream(lambda jetstream: jetstream.add_stream(name="a", subjects=["a.x"]))
    assert "only some of these subjects" in gpipe.run(worker(server, subject="a.*")).stderr
    for options in {"subject": "a.*", "failed_subject": "a.bad"}, {"subject": "gpipe.>"}:
        assert "taken again" in gpipe.run(worker(server, **options), status=2).stderr


def test_a_full_queue_holds_up_its_sender(gpipe, background, server):
    server.submit([], max_msgs=2, discard="new")
    np.save("a.npy", ONE)
    sender = background.call("send", server.url, "a.npy", "--subject=frames", "--repeat=5")
    wait_until(lambda: "maximum messages exceeded; trying again" in sender.log)
    taker = background.run(worker(server, until_empty=False))
    sender.wait()
    wait_until(lambda: len(results()) == 5)
    taker.kill()


def test_a_message_may_take_long_to_publish(gpipe, server):
    np.save("a.npy", np.zeros(250_000, "u1"))
    gpipe("send", SlowLink(server, 100_000).url, "a.npy", "--subject=frames")
    assert len(server.stored("frames")) == 1


def test_a_slow_link_does_not_pile_up_work(background, server):
    server.submit([work(np.zeros(150_000, "u1"))] * 4)
    run = background.run(worker(server, url=SlowLink(server, 200_000).url, max_pending=1))
    held = set()
    wait_until(results)
    wait_until(lambda: held.add(server.consumer().num_ack_pending) or len(results()) == 4)
    run.wait()
    assert max(held) == 1


FULL_STORES = {
    "insufficient resources": "jetstream {store_dir: store, max_file_store: 1MB}",
    "exceeded for account": """jetstream {store_dir: store}
        accounts {A {jetstream {max_file: 1MB}, users [{user: u, password: p}]}}
        no_auth_user: u""",
}


@pytest.mark.parametrize("refusal", FULL_STORES)
def test_a_full_store_holds_up_its_sender(background, start_server, random, refusal):
    write("nats.conf", FULL_STORES[refusal])
    server = start_server("-c", "nats.conf")
    np.save("a.npy", frames := random.random((8, 250, 300), "f4"))
    sender = background.call("send", server.url, "a.npy", "--subject=frames", "--axes=tyx")
    wait_until(lambda: f"{refusal}; trying again" in sender.log)
    taker = background.run(worker(server, stages=[], until_empty=False))
    sender.wait()
    wait_until(lambda: len(results()) == 8)
    taker.stop()
    names = sorted(results(), key=lambda name: int(Path(name).stem))
    assert np.array_equal([np.load(f"out/{name}") for name in names], frames)


@pytest.mark.parametrize("holder", ["stream", "account"])
def test_a_message_that_can_never_fit_is_not_waited_for(gpipe, start_server, holder):
    write("nats.conf", FULL_STORES["exceeded for account"].replace("1MB", "100KB"))
    server = start_server("-c", "nats.conf")
    if holder == "stream":
        server.submit([], max_bytes=50_000, discard="new")
    np.save("a.npy", np.zeros(70_000 if holder == "stream" else 200_000, "u1"))
    failure = gpipe("send", server.url, "a.npy", "--subject=frames", status=1).stderr
    assert f"and the {holder} holds" in failure


def test_a_forbidden_subject_is_not_waited_for(gpipe, start_server):
    user = "{user: u, password: p, permissions {publish {deny: frames}}}"
    write("nats.conf", f"authorization {{users [{user}]}}\nno_auth_user: u")
    server = start_server("-c", "nats.conf", "-js", "-sd", "store")
    np.save("a.npy", ONE)
    assert (
        "no permission" in gpipe("send", server.url, "a.npy", "--subject=frames", status=1).stderr
    )
