"""The limits that the help states are those that are enforced."""

import json
import re

import numpy as np
import pytest
from service_helpers import write

NEEDED = {
    "zmq": {"bind": "ipc://a"},
    "nats": {"subject": "a"},
    "watch": {"path": "."},
    "file": {"path": "in.npy"},
    "backproject": {
        "track": [[0, 0, 1]],
        "first_frequency_hz": 1,
        "frequency_step_hz": 1,
        "size": 1,
        "spacing_m": 1,
    },
    "deconvolve": {"psf": [[1]]},
    "morphology": {"op": "open"},
    "profile": {"by": "in.npy"},
    "group": {"frames": 1},
    "match": {"library": "in.npy"},
    "sam": {"library": "in.npy"},
}


def bounds_in(schema):
    """Each (keyword, value) that bounds a number, at any depth but that of a record's fields."""
    if isinstance(schema, list):
        return {bound for item in schema for bound in bounds_in(item)}
    if not isinstance(schema, dict) or "properties" in schema:
        return set()
    own = {(key, schema[key]) for key in ("minimum", "maximum") if key in schema}
    return own | bounds_in(list(schema.values()))


def bounded_options(gpipe):
    keys = json.loads(gpipe("generate", "schema").stdout)["else"]["properties"]
    for place in "source", "stages", "sinks":
        for name, kind in keys[place].get("items", keys[place])["then"]["properties"].items():
            for option, schema in kind["then"]["properties"].items():
                if option != "shape" and (bounds := bounds_in(schema)):
                    yield place, name, option, bounds


def test_help_and_refusals_state_every_bound(gpipe):
    np.save("in.npy", np.ones((4, 4)))
    options = list(bounded_options(gpipe))
    assert ("stages", "cfar", "rank", {("minimum", 0), ("maximum", 1)}) in options
    tried = set()
    for place, name, option, bounds in options:
        row = rf"^  {option}: (.*?) \((?:default|required|optional)"
        takes = re.search(row, gpipe("stages", name).stdout, re.M)[1]
        stated = [float(number) for number in re.findall(r"-?\d[\d.e+-]*", takes)]
        count = re.match(r"\d+", takes)
        for keyword, bound in bounds:
            assert bound in stated, (name, option)
            if (option, bound) in tried:
                continue
            tried.add((option, bound))
            beyond = int(bound) + (1 if keyword == "maximum" else -1)
            value = [beyond] * int(count[0]) if count else beyond
            entry = {name: NEEDED.get(name, {}) | {option: value}}
            pipeline = {"source": {"file": "in.npy"}, "sinks": [{"file": "{seq}.npy"}]}
            write("p.yaml", pipeline | {place: entry if place == "source" else [entry]})
            refusal = gpipe("check", "p.yaml", status=2).stderr
            assert f"{option} cannot be '{beyond}'; give {takes}" in refusal


@pytest.mark.parametrize(
    ("name", "option", "most", "too_much", "stated"),
    [
        ("median", "size", 181, 182, "32768"),
        ("median", "size", [128, 255], [129, 255], "32768"),
        ("zmq", "topic", "t" * 255, "t" * 256, "255"),
        ("zmq", "queue_bytes", "16T", "17T", "16T"),
    ],
)
def test_other_limits_are_in_the_help(gpipe, name, option, most, too_much, stated):
    np.save("in.npy", np.ones((4, 4)))
    assert stated in gpipe("stages", name).stdout
    for value, status in (most, 0), (too_much, 2):
        entry = [{name: NEEDED.get(name, {}) | {option: value}}]
        pipeline = {"source": {"file": "in.npy"}, "sinks": [{"file": "out.npy"}]}
        write("p.yaml", pipeline | {"sinks" if name == "zmq" else "stages": entry})
        assert (stated in gpipe("check", "p.yaml", status=status).stderr) == bool(status)
