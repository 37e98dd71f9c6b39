"""The source is laid out as the docs say."""

import graphlib
import re

from helpers import ROOT

# The front of `src/` is left off in includes.
LAYERS = """cli, daemon api, engine, exec, plan, pipeline, stages io, formats wire, codegen,
    kernels, config, frame, util"""
DEPTH = {name: depth for depth, names in enumerate(LAYERS.split(",")) for name in names.split()}


def includes():
    for path in [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("kernels/**/*.[ch]*")]:
        own = path.relative_to(ROOT).as_posix().removeprefix("src/")
        for named in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.M):
            yield own, named


def test_includes_point_down():
    pairs = {(own.split("/")[0], named.split("/")[0]) for own, named in includes()}
    assert ("cli", "util") in pairs
    assert {(a, b) for a, b in pairs if a != b and DEPTH[a] >= DEPTH[b]} == set()


def test_formats_have_no_cycles():
    """A module uses those that it includes, and those whose reader or writer its table lists."""
    sources = {
        path.relative_to(ROOT / "src").as_posix(): path.read_text()
        for path in ROOT.glob("src/formats/**/*.c")
    }
    homes = {
        name: own
        for own, text in sources.items()
        for name in re.findall(r"^const Gp\w+Type (gp_\w+) =", text, re.M)
    }
    listed = [
        (own, homes[name])
        for own, text in sources.items()
        for name in re.findall(r"&(gp_\w+_(?:reader|writer))\b", text)
    ]
    assert ("formats/reader.c", "formats/npy.c") in listed
    order = graphlib.TopologicalSorter()
    for own, used in [*includes(), *listed]:
        if own.startswith("formats/") and own[:-2] != used[:-2]:
            order.add(own[:-2], used[:-2])
    order.prepare()  # raises CycleError


def test_back_ends_are_private():
    for back_end in ("kernels/cpu/", "kernels/cuda/"):
        users = {own for own, named in includes() if named.startswith(back_end)}
        assert {own for own in users if not own.startswith(back_end)} == set()


def test_the_walk_through_quotes_the_real_stage():
    quoted = re.findall(r"```c\n(.*?)```", (ROOT / "docs/internals/new-stage.md").read_text(), re.S)
    source = (ROOT / "src/stages/pixel/magnitude.c").read_text()
    assert "\n".join(quoted) == source
