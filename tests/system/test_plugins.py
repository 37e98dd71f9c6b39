"""Stages from shared libraries: tests/plugin.c, and the template in examples/."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gpipe import Sender, Subscriber
from helpers import PROGRAM, ROOT, assert_close, noise
from service_helpers import TIMEOUT_S, endpoint, relay

NVCC = shutil.which("nvcc", path=os.environ["PATH"] + ":/usr/local/cuda/bin")


def build(path, *defines, device="cpu"):
    compiler = [NVCC, "-x", "cu", "-Xcompiler"] if device == "cuda" else ["cc"]
    flags = ["-fPIC", "-shared", f"-I{ROOT}/include", *(f"-D{text}" for text in defines)]
    subprocess.run([*compiler, *flags, ROOT / "tests/plugin.c", "-o", path], check=True)


@pytest.fixture
def plugin(gpipe, tmp_path_factory):
    built = tmp_path_factory.getbasetemp() / f"{gpipe.device}.so"
    if not built.exists():
        build(built, device=gpipe.device)
    shutil.copy(built, "libtest.so")


def run(gpipe, stages, frames, outputs=(None,), status=0, **source):
    np.save("in.npy", frames)
    pipeline = {
        "plugins": ["libtest.so"],
        "source": {"file": {"path": "in.npy", **source}},
        "stages": stages,
        "sinks": [{"file": {"path": f"{i}.npy", "from": port}} for i, port in enumerate(outputs)],
    }
    return gpipe.run(pipeline, status=status)


@pytest.mark.parametrize("block", [None, 1, 7])
def test_a_stage_gets_its_axes_its_halo_and_its_rows(gpipe, device, plugin, random, block):
    frame = noise(random, (31, 5, 3), "int16")
    run(gpipe, [{"expr": "2 * v"}, {"lower": 3}], frame, ["lower", "lower.row"], block=block)
    rows = np.arange(31)
    assert np.array_equal(np.load("0.npy"), 2.0 * frame[np.maximum(rows - 3, 0)])
    assert np.array_equal(np.load("1.npy"), np.broadcast_to(rows[:, None, None], frame.shape))


def test_cpu_code_gets_copies_on_a_device_with_its_own_memory(gpipe, plugin, random, monkeypatch):
    monkeypatch.setenv("GPIPE_CUDA_MODULE", str(Path(PROGRAM).with_name("faulty-device.so")))
    monkeypatch.setenv("GPIPE_OWN_MEMORY", "1")
    gpipe.device, frames = "cuda", np.abs(noise(random, (20, 9, 5), "float32"))
    run(gpipe, ["positive", {"lower": 1}, "total", "average"], frames, axes="tyx")
    assert_close(np.load("0.npy"), frames[:, [0, *range(8)]].astype(float).cumsum(0).mean(0), 1e-6)


def test_options_of_every_type_arrive(gpipe, device, plugin):
    np.save("w.npy", [[1, 2], [3, 4]])
    given = {"gain": 7, "label": "four", "file": "w.npy", "weights": "w.npy"}
    stages = [{"tell": given}, {"tell": {"from": "source"}}]
    run(gpipe, stages, np.uint16([1, 2]), ["tell", "tell_2"], meta={"gpipe": {"nodata": 9}})
    assert np.load("0.npy").tolist() == [7, 4, 1, 4, 3, 9, 1]
    assert np.load("1.npy").tolist() == [2.5, -1, 0, -1, 3, 9, 1]


@pytest.mark.engine
@pytest.mark.parametrize("when", ["at_once", "late"])
@pytest.mark.parametrize("after", [[], ["total"]])
def test_a_failure_costs_one_frame_and_reaches_no_state(background, device, plugin, when, after):
    into, out = endpoint(), endpoint()
    stages = [{"positive": {"when": when}}, *after]
    process = background.run(relay({"bind": into}, {"bind": out}, stages, plugins=["libtest.so"]))
    values = np.float32([-50 if i % 10 == 3 else i for i in range(100)])
    with Subscriber(out, socket="pull", timeout=TIMEOUT_S) as results, Sender(into) as sender:
        for value in values:
            sender.send(np.full(5, value))
        sender.end()
        got = [frame.array[4] for frame in results]
    good = values[values >= 0]
    assert got == (good.cumsum() if after else good).tolist()
    process.wait(1)
    assert "positive: frame 13 is negative" in process.log
    assert json.loads(process.output)["frames"]["failed"] == 10


def test_state_starts_afresh_and_a_reload_takes_a_new_build(background, device, plugin):
    into, out = endpoint(), endpoint()
    stages = ["tell", "total"]
    daemon = background.serve(
        {"p": relay({"bind": into}, {"bind": out}, stages, plugins=["../libtest.so"])}
    )
    with Subscriber(out, socket="pull", timeout=TIMEOUT_S) as results, Sender(into) as sender:

        def series():
            for _ in range(3):
                sender.send([1])
            sender.end()
            return [frame.array[-1] for frame in results]

        assert series() == series() == [1, 2, 3]
        build("libtest.so", "BUILD_NUMBER=5")
        daemon.ctl("reload")
        assert series() == [5, 10, 15]


@pytest.mark.parametrize(
    ("define", "cause"),
    [
        ("CLAIMED_VERSION=2", "it is for version 2 of the plugin interface, and this gpipe has 1"),
        ("CLAIMED_VERSION=0", "it will not work with 0."),
        ("gpipe_plugin_entry=other", "it does not export gpipe_plugin_entry"),
        ('SPOIL=stages[1].name="median"', "there is a stage 'median' already"),
        ('SPOIL=stages[1].name="lower"', "there is a stage 'lower' already"),
        ('SPOIL=stages[1].name="A b"', "'A b' cannot name a stage"),
        ("SPOIL=stages[1].struct_size=8", "gpipe_stage: give one whose struct_size"),
        ("SPOIL=stages[1].struct_size+=8", "gpipe_stage: it sets a member that gpipe"),
        ("SPOIL=stages[0].run_cpu=0", "lower: it needs run_cpu or enqueue_cuda"),
        ("SPOIL=stages[0].flags=64", "lower: it sets a flag that gpipe"),
        ('SPOIL=options[1].name="from"', "lower: the option 'from' is taken"),
        ("SPOIL=options[0].offset=4000", "'rows' has no aligned field within self_bytes"),
        ("SPOIL=options[0].type=99", "'rows' needs a known type"),
        ("SPOIL=options[2].choices=0", "and a choice its choices"),
        ('SPOIL=ports[0].axes="yy"', "axes cannot be 'yy'"),
        ("SPOIL=ports[2].name=0", "'' cannot name an output"),
        ("SPOIL=extern int absent(void); absent()", "it does not load: undefined symbol: absent"),
    ],
)
def test_a_faulty_plugin_is_refused(gpipe, define, cause):
    build("libtest.so", define)
    log = run(gpipe, [], np.ones(2), status=2).stderr
    assert "p.yaml:1:14: plugin libtest.so: " in log
    assert cause in log


def test_mistakes_in_the_pipeline_are_named(gpipe, plugin):
    for stages, source, status, cause in [
        (["lowr"], {}, 2, "did you mean 'lower'"),
        ([{"lower": 101}], {}, 2, "rows cannot be '101'; give a whole number from 0 to 100"),
        (["total"], {"block": 1}, 2, "total needs the whole frame"),
        (["gpu_only"], {}, 1, "its plugin has no code for the CPU"),
    ]:
        assert cause in run(gpipe, stages, np.ones((2, 2)), status=status, **source).stderr
    for plugins, cause in [
        ("libtest.so", "plugins is not a list"),
        (["none.so"], "there is no file none.so"),
        (["p.yaml"], "it does not load"),
        (["$which"], "with no variable or placeholder"),
    ]:
        pipeline = {
            "vars": {"which": "libtest.so"},
            "plugins": plugins,
            "source": {"file": "in.npy"},
        }
        assert cause in gpipe.run(pipeline, "-o", "out.npy", status=2).stderr


def test_check_stages_and_the_schema_know_it(gpipe, plugin):
    jsonschema = pytest.importorskip("jsonschema")
    run(gpipe, [{"lower": 1}], np.ones((4, 6)))
    assert "int32 4 x 6 (yx)" in gpipe("check", "p.yaml").stdout
    assert "From plugins\n  lower " in gpipe("stages", "--plugin", "libtest.so").stdout
    text = gpipe("stages", "lower", "--plugin", "libtest.so").stdout
    assert "rows: a whole number from 0 to 100 (required)" in text
    assert "the default first: image, row" in text
    schema = json.loads(gpipe("generate", "schema", "--plugin", "libtest.so").stdout)
    pipeline = {"plugins": ["libtest.so"], "stages": [{"lower": 1}, "total"]}
    assert jsonschema.Draft7Validator(schema).is_valid(pipeline)
    assert not jsonschema.Draft7Validator(schema).is_valid(pipeline | {"stages": [{"lower": 101}]})


def test_verify_finds_a_missing_halo(gpipe, device, plugin):
    def verify(stages, status):
        Path("p.yaml").write_text(json.dumps({"plugins": ["libtest.so"], "stages": stages}))
        lines = gpipe("verify", "p.yaml", "--shape", "23,9", status=status).stdout.splitlines()
        return [" ".join(line.split()) for line in lines if line.startswith(device)]

    assert [line for line in verify([{"lower": 2}], 0) if "strips lower.image 0.0e+00" in line]
    wrong = [
        line for line in verify([{"lower": {"rows": 2, "hides_halo": True}}], 1) if "DIF" in line
    ]
    assert [line.split()[1:3] for line in wrong] == [["strips", "lower.image"]]
    assert "total needs the whole frame" in verify(["total"], 0)[-1]


def test_the_template_builds_elsewhere_and_solves(gpipe, device, random):
    if subprocess.run(
        ["cc", "-E", "-include", "lapacke.h", "-"], input=b"", capture_output=True
    ).returncode:
        pytest.skip("the template needs LAPACKE's header")
    shutil.copytree(ROOT / "examples/plugin", "mine")
    shutil.copytree(ROOT / "include", "installed")
    settings = ["GPIPE_CFLAGS=-I../installed", "CFLAGS=-O2 -std=c99 -Wall -Wextra -Werror"]
    path = {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"}
    made = subprocess.check_output(
        ["make", "-sC", "mine", "check", *settings], env=os.environ | path
    )
    assert [
        line
        for line in made.decode().splitlines()
        if line.startswith(device) and "lu_solve" in line and "agrees" in line
    ]
    for shape, axes in ((1, 1), "ij"), ((13, 7, 5, 5), "yxij"), ((37, 37, 3), "jix"):
        np.save("in.npy", matrices := random.random(shape, "float32"))
        Path("mine/p.yaml").write_text(
            Path("mine/solve.yaml").read_text()
            + f"source: {{file: {{path: ../in.npy, axes: {axes}}}}}"
        )
        gpipe("run", "mine/p.yaml", "-o", "out.npy")
        a = np.einsum(f"{axes}->{axes.replace('i', '').replace('j', '')}ij", matrices).astype(float)
        expected = np.linalg.solve(a + 6 * np.eye(a.shape[-1]), a.sum(-1, keepdims=True))[..., 0]
        assert_close(np.load("out.npy"), expected.T if axes == "jix" else expected, 1e-5)
    np.save("in.npy", -6 * np.eye(2)[:, :, None] * [1, 0, 1])
    assert (
        "2 of the matrices are singular"
        in gpipe("run", "mine/p.yaml", "-o", "o.npy", status=1).stderr
    )
