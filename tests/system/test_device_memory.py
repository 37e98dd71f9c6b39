"""`memory: device`, through the Python package alone. test_gpu_arrays.py adds array libraries."""

import numpy as np
import pytest
import zmq
from gpipe import DeviceArray, Error, Sender, Subscriber
from helpers import noise
from service_helpers import TIMEOUT_S, endpoint, relay, wait_until, write

pytestmark = pytest.mark.engine
WAIT = {"timeout": TIMEOUT_S}
SHARED = {"shm": True, "memory": "device"}
NEGATE = [{"expr": "-v"}]


@pytest.mark.parametrize("stages", [[], NEGATE])
@pytest.mark.parametrize(("kind", "other"), [("pub", "sub"), ("push", "pull"), ("req", "rep")])
def test_every_kind_of_producer_reaches_it(background, device, random, kind, other, stages):
    into, out = endpoint(), endpoint()
    sink = {"bind": out, "socket": kind, "wait_for": int(kind == "pub"), **SHARED}
    daemon = background.serve({"p": relay({"bind": into, **SHARED}, sink, stages)})
    with Subscriber(out, socket=other, **WAIT) as results:
        kept = []
        for keys in SHARED, {"shm": True}, {}:
            with Sender(into, slots=2, **keys, **WAIT) as sender:
                for shape in (1,), (7, 13), (1031, 1021), (3, 5, 2):
                    sender.send(array := noise(random, shape, "float32"))
                    kept.append((results.receive().array, -array if stages else array))
        assert daemon.get("/metrics")[0] == 200
    daemon.stop()
    for got, expected in kept:
        assert (type(got), got.shape, got.dtype) == (DeviceArray, expected.shape, "float32")
        assert got.__dlpack_device__() == ((1, 0) if device == "cpu" else (2, 0))
        assert np.array_equal(got, expected)


def test_the_cpu_stands_in_with_dlpack_and_read_only_results(background):
    into, out = endpoint(), endpoint()
    run = background.run(relay({"bind": into, **SHARED}, {"bind": out, **SHARED}, NEGATE))
    with (
        Subscriber(out, socket="pull", **WAIT) as results,
        Sender(into, **SHARED, **WAIT) as sender,
    ):
        with sender.frame((2, 2), "int16") as room:
            np.from_dlpack(room)[...] = 5
        sender.end()
        (frame,) = results
        assert np.from_dlpack(frame.array).tolist() == frame.masked().tolist() == [[-5, -5]] * 2
        assert not np.from_dlpack(frame.array).flags.writeable
    run.wait()


def test_a_result_can_go_to_device_and_host_sinks_at_once(background, device, random):
    into, outs = endpoint(), [endpoint() for _ in range(5)]
    keys = [
        SHARED,
        SHARED,
        *({"from": "expr", **k} for k in (SHARED, {"shm": True})),
        {"from": "label.objects", **SHARED},
    ]
    sinks = [
        {"zmq": {"bind": out, "socket": "push", **k}} for out, k in zip(outs, keys, strict=True)
    ]
    stages = [{"label": {"values": "source"}}, {"expr": "-source"}, {"expr": "2 * v"}]
    run = background.run(
        {"source": {"zmq": {"bind": into, **SHARED}}, "stages": stages, "sinks": sinks}
    )
    frames = np.float32(random.random((20, 9, 11)) < 0.1)
    with Sender(into, **SHARED, **WAIT) as sender:
        for frame in frames:
            sender.send(frame)
        sender.end()
    got = []
    for out in outs:
        with Subscriber(out, socket="pull", **WAIT) as results:
            got.append([np.array(frame.array) for frame in results])
    run.wait()
    assert np.array_equal(got[:4], [-2 * frames, -2 * frames, -frames, -frames])
    assert [table[:, 2].sum() for table in got[4]] == frames.sum((1, 2)).tolist()


def test_a_subscriber_can_hold_sixteen_and_loses_none(background, device):
    into, out = endpoint(), endpoint()
    run = background.run(relay({"bind": into}, {"bind": out, **SHARED}))
    with Subscriber(out, socket="pull", **WAIT) as results, Sender(into) as sender:
        for i in range(20):
            sender.send([i])
        sender.end()
        held = [results.receive() for _ in range(16)]
        with pytest.raises(Error, match="16 results in device memory are held"):
            results.receive()
        held = [np.array(frame.array) for frame in held]
        assert [*held, *(np.array(frame.array) for frame in results)] == list(range(20))
    run.wait()


def test_results_that_were_announced_ahead_reach_the_next_consumers_in_order(background, device):
    into, out = endpoint(), endpoint()
    run = background.run(relay({"bind": into}, {"bind": out, **SHARED}))
    with Sender(into) as sender:
        for i in range(40):
            sender.send([i])
        sender.end()
    got = []
    for _ in range(8):
        with Subscriber(out, socket="pull", **WAIT) as results:
            got += [np.array(results.receive().array) for _ in range(5)]
            if len(got) == 40:
                assert list(results) == []
    assert got == list(range(40))
    run.wait()


def test_results_that_nobody_claims_are_counted_as_lost(background, peer):
    into, out = endpoint(), endpoint()
    daemon = background.serve({"p": relay({"bind": into}, {"bind": out, **SHARED})}, drain_s=0.2)
    stalled = peer(zmq.PULL, out)
    with Sender(into) as sender:
        for i in range(9):
            sender.send([i])
    stalled.recv()
    daemon.wait_for(pending=9)
    daemon.stop(1)
    assert daemon.final_counts() == {"in": 9, "out": 0, "dropped": 0, "failed": 9}


def test_a_reload_can_move_results_off_the_device(background, device):
    into, out = endpoint(), endpoint()
    daemon = background.serve(
        {"p": relay({"bind": into, **SHARED}, {"bind": out, **SHARED}, NEGATE)}
    )
    with (
        Subscriber(out, socket="pull", **WAIT) as results,
        Sender(into, **SHARED, **WAIT) as sender,
    ):
        for i, keys in enumerate([{"shm": True}, SHARED, {}]):
            write(
                "pipelines/p.yaml", relay({"bind": into, **SHARED}, {"bind": out, **keys}, NEGATE)
            )
            daemon.ctl("reload")
            sender.send([i])
            array = results.receive().array
            assert (isinstance(array, DeviceArray), np.array(array)) == (keys == SHARED, [-i])


def test_what_cannot_work_is_named(gpipe, background):
    into, out = endpoint(), endpoint()
    for source, sink, cause in [
        ({"memory": "device"}, {}, "needs shm: true"),
        ({}, {"memory": "device"}, "needs shm: true"),
        ({**SHARED, "block": 8}, {}, "leave out block or memory"),
    ]:
        assert (
            cause
            in gpipe.run(relay({"bind": into, **source}, {"bind": out, **sink}), status=2).stderr
        )
    with pytest.raises(ValueError, match="with shm"):
        Sender(into, memory="device")
    sink = {"bind": out, "socket": "pub", "wait_for": 1, **SHARED}
    background.serve({"p": relay({"bind": into, "shm": True}, sink)})
    with (
        Sender(into, **SHARED, **WAIT) as sender,
        pytest.raises(Error, match="needs memory: device"),
    ):
        sender.send([1])
    reader = background.call("sub", out)
    with Sender(into) as sender:
        sender.send([1])
    wait_until(lambda: "in device memory, which this reader cannot map" in reader.log)
