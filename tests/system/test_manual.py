"""The manual's commands and code run, its links lead somewhere, and all of it is installed."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import PROGRAM, ROOT, files_under
from PIL import Image
from service_helpers import TIMEOUT_S, free_port, wait_until

PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
# The `reader` fixture stands in for the commands that build and install.
SETUP_COMMAND = re.compile(r"\./dev |pip |python3 -m venv |source |export ")


def words(text):
    """Leaves out the status's rates and times, which differ from run to run."""
    return re.sub(r"\d+\.\d+|\b\d* *(B|KiB|MiB)\b", "", text).split()


class Reader:
    """Follows a page as a person would, in the working directory."""

    def __init__(self, background):
        self.background = background
        self.jobs = []

    def follow(self, page):
        text = (ROOT / page).read_text()
        for address in set(re.findall(r"127\.0\.0\.1:\d+", text)):
            text = re.sub(rf"{re.escape(address)}\b", f"127.0.0.1:{free_port()}", text)
        parts = FENCE.split(text)
        for prose, language, block in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            if name := re.search(r"Save [\w ]+ as `(.+?)`", prose):
                Path(name[1]).write_text(block)
                for command in re.findall(r"and run `(.+?)`", prose):
                    self.enter(command)
            elif language == "python":
                self.enter(shlex.join(["python", "-c", block]))
            elif language == "console":
                for command, output in re.findall(r"^\$ (.*)\n([^$]*)", block, re.M):
                    self.expect(command, output)
            else:
                assert language == "sh", f"{page} does not say what to do with:\n{block}"
                for command in block.splitlines():
                    self.enter(command)
        assert not self.jobs, f"{page} leaves gpipe running"

    def enter(self, command):
        if SETUP_COMMAND.match(command):
            return
        if command.startswith("cd "):
            os.chdir(command.removeprefix("cd "))
        elif command.endswith(" &"):
            self.jobs.append(job := self.background.call(*shlex.split(command)[1:-1]))
            wait_until(lambda: "ready on" in job.log or job.process.poll() is not None)
            assert job.process.poll() is None, job.log
        elif command == "kill %1":
            self.jobs.pop(0).stop()
        else:
            result = self.shell(command)
            assert result.returncode == 0, f"{command}\n{result.stderr}"

    def expect(self, command, output):
        """A command that only looks is repeated, since the daemon may still be at work."""
        if command.startswith(("ls ", "gpipe ctl status")) and self.jobs:
            wait_until(lambda: words(self.shell(command).stdout) == words(output))
        else:
            result = self.shell(command)
            assert (result.returncode, words(result.stdout)) == (0, words(output)), result.stderr

    @staticmethod
    def shell(command):
        return subprocess.run(
            ["bash", "-c", command], capture_output=True, text=True, timeout=TIMEOUT_S
        )


@pytest.fixture
def reader(library, background, monkeypatch):
    """The test's folder is like a checkout that has been built, with the package installed."""
    Path("data").symlink_to(ROOT / "data")
    Path("build").mkdir()
    Path("build/gpipe").symlink_to(PROGRAM)
    Path("build/python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -B "$@"\n')
    Path("build/python").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("build").resolve()), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"), prepend=os.pathsep)
    return Reader(background)


def test_the_readme_can_be_followed(reader):
    reader.follow("README.md")
    assert tifffile.imread("out/blurred.tif").shape == (192, 256)


def test_the_tutorial_gives_one_picture_in_python_in_a_batch_and_in_a_service(reader):
    reader.follow("docs/guide/tutorial.md")
    preview = tifffile.imread("preview.tif")
    np.testing.assert_array_equal(Image.open("served/new.png"), preview)
    reader.enter("gpipe run clean.yaml")  # the page's last run has another sigma
    np.testing.assert_array_equal(Image.open("results/third.png"), preview)


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    """The names that GitHub gives to the headings, where a repeat gains -1, -2 and so on."""
    names = [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in re.findall(r"^#+ (.*)", prose_of(page), re.M)
    ]
    repeats = [names[:i].count(name) for i, name in enumerate(names)]
    return {f"{name}-{n}" if n else name for name, n in zip(names, repeats, strict=True)}


def links_of(page):
    """Each relative link's file, and its anchor or an empty string."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links_of(ROOT / page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken


def test_the_index_lists_every_page():
    listed = {target for target, _ in links_of(ROOT / "docs/README.md")}
    assert set(ROOT.glob("docs/*/*.md")) <= listed


def test_every_file_is_distributed():
    listed = re.findall(r"\bdocs/(\S+)", (ROOT / "docs/sources.am").read_text())
    files = [name for name in files_under(ROOT / "docs") if "__pycache__" not in name]
    assert sorted([*listed, "sources.am"]) == files


def test_the_gallery_shows_each_example_as_it_is():
    """If this fails, run docs/make_gallery.py."""
    page = (ROOT / "docs/guide/gallery.md").read_text()
    shown = dict(re.findall(r"`pipelines/(\w+\.yaml)`:\n\n```yaml\n(.*?)```", page, re.S))
    examples = {path.name: path.read_text() for path in ROOT.glob("pipelines/*.yaml")}
    assert shown == {name: text for name, text in examples.items() if "source:\n  file:" in text}
    assert all(name in page for name in examples)


@pytest.mark.parametrize(
    ("page", "source"),
    [("new-format.md", "formats/npy.c"), ("stage-with-state.md", "stages/time/delay.c")],
)
def test_a_walk_through_quotes_the_real_code(page, source):
    blocks = FENCE.findall((ROOT / "docs/internals" / page).read_text())
    code = (ROOT / "src" / source).read_text()
    assert blocks
    assert [block for _, block in blocks if block not in code] == []
