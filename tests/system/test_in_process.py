"""gpipe.Pipeline and gpipe.run, on NumPy arrays."""

import ctypes
import gc
import json
import mmap
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.ndimage
from gpipe import Error, Pipeline, run
from helpers import ROOT, assert_close, noise, python_of
from service_helpers import endpoint, write

pytestmark = [pytest.mark.usefixtures("library"), pytest.mark.filterwarnings("error")]
BLUR = [{"gaussian": 2}]


def blurred(image):
    return scipy.ndimage.gaussian_filter(image.astype(float), (2, 2, 0)[: image.ndim])


def test_arrays_of_every_kind_are_blurred(device, random):
    blur, image = Pipeline(BLUR, device=device), noise(random, (211, 157, 3), "uint16")
    image.flags.writeable = False
    odd = np.frombuffer(b"x" + image.tobytes(), "uint16", offset=1).reshape(image.shape)
    for array in (
        *(image, odd, image[::-2, 3:, 1], image[..., 0].T, image.astype(">f4"), image > 9999),
        *(np.broadcast_to(image[0, :, 0], (9, 157)), image[:1, :1, 0], image.astype("f8")),
    ):
        result = blur(array)
        assert type(result) is np.ndarray
        assert_close(result, blurred(array), 1e-6)
    assert_close(blur([[1, 2], [3, 4]]), blurred(np.array([[1, 2], [3, 4]])), 1e-6)
    assert_close(blur(image.T, axes="bxy"), blurred(image).T, 1e-6)


def fenced(array):
    """A read-only copy that ends where unreadable memory begins."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), "u1")
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    for start, length, protection in (0, size, mmap.PROT_READ), (size, mmap.PAGESIZE, 0):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(length), protection) == 0
    return copy


@pytest.mark.parametrize(
    ("stage", "dtype"),
    [
        *[({"gaussian": sigma}, "f4") for sigma in (1, 9)],
        *[({"convolve": {"kernel": np.ones((n, n)) + np.eye(n)}}, "f4") for n in (3, 11, 31)],
        *[({"median": size}, "f4") for size in (3, 9)],
        *[
            ({"deconvolve": {"psf": np.ones((3, 3)), "method": m}}, "f4")
            for m in ("wiener", "richardson_lucy")
        ],
        *[(stage, "c8") for stage in ({"fft": {"axes": "yx"}}, "range_doppler", "corner_turn")],
        ({"matched_filter": np.ones(9, "c8")}, "c8"),
        ({"sam": np.eye(3) + 1}, "f4"),
        ({"pca": {"components": 2}}, "f4"),
        ({"mix": {"matrix": np.ones((40, 3))}}, "f4"),
        ({"scan": {"axes": "yx"}}, "f4"),
        ({"reduce": {"op": "median", "axes": "y"}}, "f4"),
        *[(stage, "f4") for stage in ("stats", "stretch", {"threshold": "otsu"}, "register")],
    ],
)
def test_the_cpu_reads_an_input_in_place_and_no_further(random, stage, dtype):
    frame = np.abs(noise(random, (37, 52, 3), "f4")).astype(dtype)
    safe = fenced(frame)
    assert safe.ctypes.data % 16 == 0
    assert safe.ctypes.data % 32 != 0 or dtype == "c8"
    results = [Pipeline([stage], device="cpu")(array) for array in (safe, frame[::-1].copy()[::-1])]
    assert_close(*results, 1e-6)


def test_masks_go_in_and_come_out(device, random):
    image = np.ma.array(noise(random, (9, 11), "int16"), mask=random.random((9, 11)) < 0.3)
    doubled = Pipeline([{"expr": "2 * v"}], device=device)(image)
    assert np.array_equal(doubled.mask, image.mask)
    assert np.ma.allequal(doubled, 2.0 * image)
    means = Pipeline([{"reduce": {"op": "mean", "axes": "y"}}], device=device)(image)
    assert_close(means.data, image.mean(0).data, 1e-6)


def test_options_take_arrays_and_outputs_have_names(device, random):
    spectra, dark = random.random((5, 6)), random.random((7, 6), "f4")
    cube = random.random((8, 7, 6), "f4") + 1
    stages = [{"calibrate": {"dark": "$dark"}}, {"gaussian": np.array([0, 0])}, {"sam": spectra}]
    classify = Pipeline(stages, device=device, set={"dark": dark[None]})
    both = classify(cube, outputs=["sam.class", "sam.angle"])
    units = [
        x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (cube - dark.astype(float), spectra)
    ]
    angles = np.arccos(units[0] @ units[1].T)
    assert list(both) == ["sam.class", "sam.angle"]
    assert np.array_equal(both["sam.class"], angles.argmin(-1) + 1)
    assert_close(both["sam.angle"], angles.min(-1), 1e-5)
    assert_close(classify(cube, outputs="calibrate"), cube - dark.astype(float), 1e-6)


def test_a_result_has_axes_meta_and_columns(device):
    image, find = np.zeros((6, 8), "u1"), Pipeline(["label"], device=device)
    assert find(image, outputs="label.objects").shape[0] == 0
    image[1:3, 1:4] = image[5, 7] = 1
    table = find.result(image, "label.objects", seq=7, meta={"who": "é", "gain": np.nan})
    assert (table.axes, table.dtype, table.seq, table.meta["who"]) == ("yx", "float64", 7, "é")
    assert table.array[:, table.columns.index("area")].tolist() == [6, 1]
    pairs = np.int16([[[3, 4], [5, 12]]])
    turned = Pipeline(["corner_turn"], device=device).result(pairs[:, ::-1], iq=True)
    assert (turned.dtype, turned.array.tolist()) == ("cint16", [[[5, 12]], [[3, 4]]])


def test_a_file_gives_its_sources_axes_and_meta_from_any_folder(device, random):
    source = {"file": {"path": "none.npy", "axes": "tbyx", "meta": {"gain": 3}}}
    stages = [{"convolve": "taps.npy"}, {"expr": "v * meta.gain * $k"}]
    write(
        "job/p.yaml",
        {"vars": {"k": 1}, "source": source, "stages": stages, "sinks": [{"file": "o.npy"}]},
    )
    np.save("job/taps.npy", np.ones((3, 1)))
    pipeline, cube = (
        Pipeline(Path("job/p.yaml"), device=device, set={"k": 2}),
        random.random((2, 5, 4)),
    )
    os.chdir("/")
    assert_close(pipeline(cube), 6 * scipy.ndimage.convolve1d(cube, np.ones(3), 1), 1e-6)


def test_map_keeps_order_flushes_and_lets_a_buffer_be_refilled(device):
    def frames(count):
        buffer = np.empty((300, 300), "f4")
        for value in range(count):
            buffer[...] = value
            yield buffer

    def firsts(stages, count):
        return [r.flat[-1] for r in list(Pipeline(stages, device=device).map(frames(count)))]

    assert firsts([{"median": 9}], 30) == list(range(30))
    assert firsts([{"average": {"frames": 4}}], 10) == [1.5, 5.5, 8.5]
    assert firsts([{"keep": {"if": "seq % 3 == 0"}}], 7) == [0, 3, 6]
    with pytest.warns(RuntimeWarning, match="group: a group ended with 1 of its 2"):
        assert firsts([{"group": 2}], 5) == [1, 3]
    mean = Pipeline(["average"], device=device)
    results = Pipeline(["magnitude"], device=device).map([[1], [2], [], [4]])
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(Error, match="empty"):
        next(results)
    with pytest.raises(Error, match="empty"):
        list(mean.map([[100], []]))
    assert [mean([1]), mean([3]), mean.flush(), mean.flush()] == [None, None, [2], []]


def test_failures_have_the_commands_message(gpipe, device):
    write("p.yaml", "stages:\n  - gaussian: {sigm: 2}")
    with pytest.raises(Error) as refusal:
        Pipeline("p.yaml")
    assert f"{refusal.value}\n" == gpipe("check", "p.yaml", "-i", "a.npy", status=2).stderr
    with pytest.raises(Error, match=r"^<stages>:2:\d+: unknown stage 'medain'"):
        Pipeline(["magnitude", "medain"])
    median = Pipeline([{"median": 3}], device=device)
    for array, keys, kind, cause in [
        (np.ones(3, "c8"), {}, Error, "median on complex64 3 .*needs real values"),
        (np.ones(3), {"axes": "yx"}, Error, "axes 'yx' do not fit"),
        (np.ones(3), {"axes": "x" * 20}, Error, "too many letters"),
        (np.ones(3), {"outputs": ["medain"]}, Error, "did you mean 'median'"),
        (np.array(["a"]), {}, TypeError, "no type"),
        (np.float32(1), {}, ValueError, "1 to 8 sizes"),
    ]:
        with pytest.raises(kind, match=cause):
            median(array, **keys)
    assert median(np.float32([1, 9, 2])).tolist() == [1, 2, 2]
    with pytest.warns(RuntimeWarning, match="convert: .* equal to nodata"):
        Pipeline([{"convert": {"dtype": "uint8", "nodata": 1}}], device=device)([1.0])


def test_results_are_the_callers_own(device):
    add, image = Pipeline([{"expr": "v + seq"}], device=device), np.zeros((200, 200), "f4")
    kept = [add(image) for _ in range(12)]
    kept[0] += 100
    same = Pipeline([], device=device)(image)
    same += 1
    del add
    gc.collect()
    assert [array.mean() for array in kept] == [100, *range(1, 12)]
    assert not image.any()


def test_threads_pickles_and_forks(device, random):
    blur, images = (
        Pipeline(BLUR, device=device),
        [noise(random, (90 + i % 3, 99), "f4") for i in range(40)],
    )
    with ThreadPoolExecutor(4) as pool:
        for image, result in zip(images, pool.map(blur, images), strict=True):
            assert_close(result, blurred(image), 1e-6)
    assert np.array_equal(pickle.loads(pickle.dumps(blur))(images[0]), blur(images[0]))
    if device == "cpu":
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_close(blur(images[0]), blurred(images[0]), 1e-6), daemon=True
        )
        child.start()
        child.join(60)
        assert child.exitcode == 0


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored, and Python leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_is_answered_while_a_frame_is_being_computed(interruptible):
    """The kernel spins until the test, which needs the GIL for that, changes its input."""
    flag = np.zeros(1, "i4")
    stages = [
        {
            "kernel": {
                "code": f"*(volatile int *){flag.ctypes.data} |= 1;"
                f"while (*(volatile int *){flag.ctypes.data} == 1) {{}} return 7;"
            }
        }
    ]
    spin = Pipeline(stages, device="cpu")

    def interrupt():
        while not flag[0]:
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        spin([1])
    flag[0] = 2
    assert spin([1]) == [7]


def test_a_notebook_gets_a_diagram():
    stages = [
        {"box": {"size": 3, "id": "smooth"}},
        {"median": {"size": 3, "from": "source"}},
        {"expr": "smooth - v"},
    ]
    pipeline = Pipeline(stages, device="cpu")
    assert repr(pipeline) == "<gpipe.Pipeline on cpu: smooth, median, expr>"
    picture = ElementTree.fromstring(pipeline._repr_svg_())
    assert list(picture.itertext()) == ["source", "smooth", "box", "median", "expr"]
    assert len(picture.findall("{*}path")) == 4
    assert len({(box.get("x"), box.get("y")) for box in picture.findall("{*}rect")}) == 4


def test_run_does_what_the_command_does(gpipe, device):
    report = run(ROOT / "pipelines/edges.yaml", device=device, set={"out": Path("mine")})
    command = gpipe("run", ROOT / "pipelines/edges.yaml", "--set", "out=its", "--report", "-")
    assert report["frames"] == json.loads(command.stdout)["frames"]
    assert (
        {p.name: p.read_bytes() for p in Path("mine").glob("*.png")}
        == {p.name: p.read_bytes() for p in Path("its").glob("*.png")}
        != {}
    )
    np.save("a.npy", [1])
    Path("b.npy").write_text("no")
    with pytest.raises(Error, match=r"^b.npy: .*1 of 2 frames failed") as failure:
        run({"source": {"file": "*.npy"}, "sinks": [{"file": "o/{stem}.npy"}]}, device=device)
    assert failure.value.report["frames"]["out"] == 1


def test_ctrl_c_ends_a_run_on_a_socket(interruptible):
    pipeline = {"source": {"zmq": {"bind": endpoint()}}, "sinks": [{"file": "o.npy"}]}
    for _ in range(2):  # so the first has closed its socket
        threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            run(pipeline, device="cpu")


def test_the_manuals_examples():
    for name in "pipelines", "data":
        Path(name).symlink_to(ROOT / name)
    exec(python_of("docs/guide/python.md"), {})


def resources():
    gc.collect()
    resident = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return np.array([resident, *(len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task"))])


@pytest.mark.parametrize(("calls", "pipelines"), [(100000, 1), (1, 1000)])
def test_memory_stays_flat(device, calls, pipelines):
    image = np.ones((16, 16), "f4")

    def work(calls, pipelines):
        for _ in range(pipelines):
            pipeline = Pipeline([{"convolve": np.ones((3, 3))}], device=device)
            for seq in range(calls):
                assert pipeline(image, meta={"n": seq})[0, 0] == 9
        del pipeline
        return resources()

    before = work(-(-calls // 20), -(-pipelines // 20))
    assert (work(calls, pipelines) - before <= [2048, 0, 1]).all()


def test_without_the_library_it_says_what_is_missing():
    script = "import gpipe; gpipe.Sender; gpipe.Pipeline([])"
    variables = {"GPIPE_LIBRARY": "/none.so", "PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(
        [sys.executable, "-Bc", script], env=os.environ | variables, capture_output=True
    )
    assert b"needs libgpipe, which does not load (/none.so" in done.stderr
