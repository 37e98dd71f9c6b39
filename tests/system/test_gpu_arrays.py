"""gpipe.Pipeline and shared device memory, with CuPy's, PyTorch's and JAX's arrays on a GPU."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.ndimage
from conftest import why_no_cuda
from gpipe import Error, Pipeline, Sender, Subscriber
from helpers import assert_close, noise
from service_helpers import TIMEOUT_S, endpoint, relay

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
pytestmark = pytest.mark.usefixtures("library")


class CuPy:
    def __init__(self, cupy):
        self.xp, self.upload, self.download, self.kind = (
            cupy,
            cupy.asarray,
            cupy.asnumpy,
            cupy.ndarray,
        )
        self.new_stream = lambda: cupy.cuda.Stream(non_blocking=True)
        code = """extern "C" __global__ void spin() {
            for (long long start = clock64(); clock64() - start < 40000000;) {}
        }"""
        self.spin = cupy.RawKernel(code, "spin")

    def delayed(self, array):
        """A copy that is written only after the stream has been busy for a while."""
        copy = self.xp.zeros_like(array)
        self.spin((1,), (1,), ())
        copy += array
        return copy


class PyTorch:
    def __init__(self, torch):
        self.xp, self.kind = torch, torch.Tensor
        self.upload, self.download = lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy()
        self.new_stream = lambda: torch.cuda.stream(torch.cuda.Stream())

    def delayed(self, array):
        copy = self.xp.zeros_like(array)
        self.xp.cuda._sleep(40000000)
        return copy.add_(array)


class Jax:
    """Its own stream is not the default one."""

    def __init__(self, jax):
        self.xp, self.upload, self.download, self.kind = (
            jax.numpy,
            jax.numpy.asarray,
            np.array,
            jax.Array,
        )
        self.new_stream = contextlib.nullcontext
        self.delayed = jax.jit(lambda a: jax.lax.fori_loop(0, 2000, lambda _, x: x[::-1], a))


@pytest.fixture(params=["cupy", "torch", "jax"], ids=lambda name: f"cuda-{name}")
def gpu(request):
    if why_no_cuda() or not importlib.util.find_spec(request.param):
        pytest.skip("it needs a GPU and its array library")
    kind = {"cupy": CuPy, "torch": PyTorch, "jax": Jax}[request.param]
    return kind(importlib.import_module(request.param))


def test_work_takes_its_place_on_a_busy_stream(gpu, random):
    blur, images = Pipeline([{"gaussian": 2}]), noise(random, (6, 301, 403), "float32")
    blur(gpu.upload(images[0]))
    for changes_stream in False, True:
        copies, streams = [], [gpu.new_stream() for _ in range(6)]
        for i, image in enumerate(images):
            with streams[i * changes_stream]:
                result = blur(gpu.delayed(gpu.upload(image)))
                assert isinstance(result, gpu.kind)
                copies.append(gpu.delayed(result))
                del result  # while the copy has yet to read it
        for i, image in enumerate(images):
            with streams[i * changes_stream]:
                got = gpu.download(copies[i])
            assert_close(got, scipy.ndimage.gaussian_filter(image.astype(float), 2), 1e-6)


@pytest.mark.parametrize(
    "stages",
    [
        [{"fft": {"axes": "yx"}}],  # cuFFT, for sizes that are prime
        [{"pca": {"components": 2}}],
        [{"mix": {"matrix": np.arange(70 * 67).reshape(70, 67) % 7}}],  # cuBLAS
        [{"deconvolve": {"psf": np.ones((3, 5))}}],
        [{"keep": {"if": "seq % 2 == 0"}}, "delay"],
        ["stretch"],
    ],
    ids=["fft", "pca", "mix", "deconvolve", "keep", "stretch"],
)
def test_a_stream_may_go_after_its_call(gpu, random, stages):
    cubes = random.random((5, 131, 149, 67), "f4") * np.arange(1, 68, dtype="f4") ** 3
    on_host, on_gpu = Pipeline(stages), Pipeline(stages)
    for i, cube in enumerate(cubes):
        expected = on_host(cube)
        with gpu.new_stream() if i != 2 else contextlib.nullcontext():
            result = on_gpu(gpu.delayed(gpu.upload(cube)))
            assert (result is None) == (expected is None)
            if expected is not None:
                scale = np.abs(np.nan_to_num(expected)).max()
                assert np.allclose(gpu.download(result), expected, 0, 1e-4 * scale, equal_nan=True)


def test_views_tables_series_and_options(gpu, random):
    values = noise(random, (37, 41), "complex64")
    array, negate = gpu.upload(values), Pipeline([{"expr": "-v"}])
    for view in (
        lambda a: a.T,
        lambda a: a[1:],
        lambda a: a[::2, 3::5],
        lambda a: a.conj(),
        lambda a: a.imag,
    ):
        assert np.array_equal(gpu.download(negate(view(array))), -view(values))
    assert np.array_equal(gpu.download(array), values)
    assert np.array_equal(negate(values), -values)
    table = Pipeline(["label"]).result(array.real > 1, "label.objects")
    assert len(gpu.download(table.array)) == scipy.ndimage.label(values.real > 1)[1]
    assert len(Pipeline(["label"])(array.real > 99, outputs="label.objects")) == 0
    means = Pipeline([{"average": {"frames": 2}}]).map(array.real * 0 + i for i in range(5))
    assert [gpu.download(mean)[3, 3] for mean in means] == [0.5, 2.5, 4]
    less = Pipeline([{"calibrate": {"dark": array.real}}])(array.real)
    assert not gpu.download(less).any()
    with pytest.raises(Error, match="the array is on cuda:0, and the pipeline on cpu"):
        Pipeline([], device="cpu")(array)


@pytest.mark.parametrize("name", ["torch", "jax"], ids=lambda name: f"cuda-{name}")
def test_their_host_arrays_come_back_as_such(name):
    if not importlib.util.find_spec(name):
        pytest.skip("it needs a GPU and its array library")
    module, values = importlib.import_module(name), np.arange(40000, dtype="f4")
    array = (
        module.tensor(values, requires_grad=True)
        if name == "torch"
        else module.device_put(values, module.devices("cpu")[0])
    )
    result = Pipeline([{"expr": "-v"}])(array)
    assert (type(result), result.device) == (type(array), array.device)
    assert np.array_equal(result, -values)


def test_the_threads_context_is_left_as_it_was(device):
    def work():
        Pipeline([{"expr": "-v"}], device=device).flush()
        pipeline = Pipeline([{"expr": "-v"}], device=device)
        assert [pipeline([i])[0] for i in range(5)] == [0, -1, -2, -3, -4]
        del pipeline
        context = ctypes.c_void_p()
        assert (
            device == "cpu"
            or ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        )
        assert not context

    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def test_frames_stay_on_the_gpu_between_processes(background, gpipe, gpu, random):
    into, out, gpipe.device = endpoint(), endpoint(), "cuda"
    shared = {"shm": True, "memory": "device"}
    run = background.run(relay({"bind": into, **shared}, {"bind": out, **shared}, [{"expr": "-v"}]))
    images, copies = noise(random, (12, 301, 403), "float32"), []
    with (
        Subscriber(out, socket="pull", timeout=TIMEOUT_S) as results,
        Sender(into, slots=2, timeout=TIMEOUT_S, **shared) as sender,
        gpu.new_stream(),
    ):
        for i, image in enumerate(images):
            late = gpu.delayed(gpu.upload(image))
            if i % 2 or isinstance(gpu, Jax):
                sender.send(late)
            else:
                with sender.frame(image.shape, "float32") as room:
                    gpu.xp.from_dlpack(room)[...] = late
            copies.append(gpu.delayed(gpu.xp.from_dlpack(results.receive().array)))
        sender.end()
        assert list(results) == []
        assert np.array_equal([gpu.download(copy) for copy in copies], -images)
    run.wait()
