"""Bitshuffle-LZ4 goes to a GPU compressed. The CPU stands in for one, with uploads like a GPU's."""

from pathlib import Path

import numpy as np
import pytest
import zmq
from container_helpers import assert_survivors, compressible, copy, survivors
from helpers import PROGRAM
from service_helpers import endpoint, receive_series, relay

h5py = pytest.importorskip("h5py")
bitshuffle = pytest.importorskip("bitshuffle")
SAME = [{"convert": "float64"}]


@pytest.fixture
def unpacking(gpipe, device, monkeypatch):
    """Makes gpipe log each frame that its device unpacks."""
    folder = Path(PROGRAM).parent
    monkeypatch.setenv("GPIPE_CUDA_MODULE", str(folder / "faulty-device.so"))
    monkeypatch.setenv("GPIPE_OWN_MEMORY", "1")
    if device == "cuda":
        monkeypatch.setenv("GPIPE_REAL_MODULE", str(folder / "gpipe-cuda.so"))
    gpipe.device = "cuda"


def compress(array, block):
    head = array.nbytes.to_bytes(8, "big") + (block * array.itemsize).to_bytes(4, "big")
    return head + bitshuffle.compress_lz4(array, block).tobytes()


def save(path, array, rows, block, spoil=lambda index, chunk: chunk):
    with h5py.File(path, "w") as file:
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_chunk((1, rows, array.shape[2]))
        added = 3 * h5py.h5z.filter_avail(32008)  # a loaded plugin puts in the first values
        creation.set_filter(32008, 1, (0, 4, array.itemsize, block, 2)[added:])
        space, kind = h5py.h5s.create_simple(array.shape), h5py.h5t.py_create(array.dtype)
        data = h5py.h5d.create(file.id, b"data", kind, space, dcpl=creation)
        for index, frame in enumerate(np.pad(array, [(0, 0), (0, rows), (0, 0)])):
            for top in range(0, array.shape[1], rows):
                chunk = compress(frame[top : top + rows], block)
                data.write_direct_chunk((index, top, 0), spoil(index, chunk))


@pytest.mark.parametrize(
    ("dtype", "rows", "block"),
    [("u4", 601, 2048), ("u1", 201, 8192), ("i2", 250, 8), ("f8", 601, 6144)],
)
def test_files(gpipe, unpacking, random, dtype, rows, block):
    array = compressible(random, (3, 601, 503), dtype)
    array[:, :200] = 0 if block > 8 else array[:, :200] % 2
    save("a.h5", array, rows, block)
    errors = copy(gpipe, "a.h5", "out.raw", SAME if dtype != "f8" else ["corner_turn"]).stderr
    expected = array.astype("f8") if dtype != "f8" else array.swapaxes(1, 2)
    assert np.array_equal(np.fromfile("out.raw"), expected.ravel())
    assert errors.count("[unpacked]") == (3 if block > 8 else 0)  # tiny blocks take more room


def spoil_second(index, chunk):
    return chunk[:16] + b"\xff" * 24 + chunk[40:] if index == 1 else chunk


def test_a_damaged_block_fails_alone_and_enters_no_state(gpipe, unpacking, random):
    array = random.poisson(1, (4, 601, 503)).astype("u4")
    save("a.h5", array, 601, 2048, spoil_second)
    frames, errors = survivors(gpipe, "a.h5", SAME)
    assert_survivors(frames, array, [0, 2, 3])
    assert "a compressed block is damaged" in errors
    assert errors.count("[unpacked]") == 4
    frames, _ = survivors(gpipe, "a.h5", [{"average": {"frames": 3}}])
    (mean,) = frames.values()
    assert np.allclose(mean, array[[0, 2, 3]].mean(0), 1e-6)


@pytest.mark.parametrize("stages", [SAME, []])
def test_dectris_streams(background, peer, unpacking, random, stages):
    from test_dectris import Tag, channel, encode, image

    into, out = endpoint(), endpoint()
    run = background.run(relay({"connect": into, "format": "dectris"}, {"bind": out}, stages))
    detector, results = peer(zmq.PUSH, bind=into), peer(zmq.PULL, out)
    array = random.poisson(1, (3, 2, 601, 503)).astype("u4")
    for index, pair in enumerate(array):
        chunks = [
            Tag(56500, ["bslz4", 4, spoil_second(index, compress(one, 2048))]) for one in pair
        ]
        detector.send(image(index, *map(channel, pair, chunks)))
    detector.send(encode("end"))
    assert np.array_equal([frame for _, frame in receive_series(results)[0]], array[::2])
    run.wait(1)
    assert "a compressed block is damaged" in run.log
    assert run.log.count("[unpacked]") == 3 * len(stages)
