"""Each call to the device fails in its turn."""

import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PROGRAM
from service_helpers import TIMEOUT_S, Process

FRAMES = 3


@pytest.mark.parametrize("source", [{}, {"block": {"rows": 4}}], ids=["frames", "blocks"])
def test_counts_add_up_and_no_result_is_wrong(gpipe, random, source):
    for i in range(FRAMES):
        np.save(f"in{i}.npy", random.integers(0, 99, (6, 5 + i // 2), "u2"))
    pipeline = {
        "source": {"file": {"path": "in*.npy", **source}},
        "stages": [{"box": 3}],
        "sinks": [{"file": "out/{stem}.npy"}],
    }
    gpipe.run(pipeline)
    Path("out").rename("right")
    module = str(Path(PROGRAM).with_name("faulty-device.so"))
    faults = set()
    for call in itertools.count(1):
        environment = {"GPIPE_CUDA_MODULE": module, "GPIPE_FAIL_CALL": str(call)}
        run = Process("run", "p.yaml", "--device=cuda", "--slots=2", "--report=-", env=environment)
        status = run.process.wait(TIMEOUT_S)
        if not (fault := re.search(r"\[fault in (\w+)\]", run.log)):
            break
        faults.add(fault[1])
        made = list(Path("out").glob("*"))
        assert status == (0 if len(made) == FRAMES and "injected" not in run.log else 1), run.log
        assert status == 0 or "an injected failure" in run.log
        counts = json.loads(run.output)["frames"]
        assert counts["in"] == counts["out"] + counts["dropped"] + counts["failed"], run.log
        assert counts["out"] <= len(made), run.log
        for path in made:
            assert path.read_bytes() == Path("right", path.name).read_bytes(), run.log
        shutil.rmtree("out", ignore_errors=True)
    assert status == 0
    assert faults >= {"allocate", "pin", "new_stream", "new_event", "copy", "finish", "correlate"}


@pytest.mark.parametrize("after", [[], [{"delay": {"fill": 0}}]], ids=["replayed", "with state"])
def test_a_fault_inside_a_batch_gives_no_wrong_result(gpipe, after):
    frames = np.arange(1, 41, dtype="f4")[:, None, None] * np.ones((4, 5), "f4")
    np.save("in.npy", frames)
    source = {"file": {"path": "in.npy", "axes": "tyx"}}
    sinks = [{"file": "out/{seq}.npy"}]
    gpipe.run({"source": source, "stages": [{"expr": "v * 2"}, *after], "sinks": sinks})
    module, faults = str(Path(PROGRAM).with_name("faulty-device.so")), set()
    for call in itertools.count(1, 1 + 2 * len(after)):
        shutil.rmtree("out", ignore_errors=True)
        environment = {"GPIPE_CUDA_MODULE": module, "GPIPE_FAIL_CALL": str(call)}
        flags = ["--device=cuda", "--slots=2", "--batch=16", "--report=-"]
        run = Process("run", "p.yaml", *flags, env=environment)
        status = run.process.wait(TIMEOUT_S)
        if not (fault := re.search(r"\[fault in (\w+)\]", run.log)):
            break
        faults.add(fault[1])
        made = {int(path.stem): np.load(path) for path in Path("out").glob("*")}
        counts = json.loads(run.output)["frames"]
        assert (counts["out"], counts["failed"]) == (len(made), counts["in"] - len(made)), run.log
        assert status == (0 if len(made) == 40 and "injected" not in run.log else 1), run.log
        for seq, result in made.items():
            # A frame that failed before `delay` never entered it.
            earlier = {2 * seq, 2 * max((s + 1 for s in made if s < seq), default=0)}
            assert len(set(result.flat)) == 1
            assert result[0, 0] in (earlier if after else {2 * seq + 2}), run.log
    assert faults >= ({"correlate", "copy"} if after else {"replay", "copy_rows", "correlate"})
