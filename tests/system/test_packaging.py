"""What is generated from the option tables, the Debian packages, and builds for older systems."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROGRAM, ROOT, files_under, python_of


def test_the_manual_page_has_every_command_and_stage(gpipe):
    Path("gpipe.1").write_text(gpipe("generate", "man").stdout)
    command = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=500n", "gpipe.1"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    reference = gpipe("stages", "--markdown").stdout
    names = re.findall(r"^### (\w+)", reference, re.M) + re.findall(r"^\| `(\w+)`", reference, re.M)
    assert len(names) > 100
    for word in [*names, "gpipe serve", "--device-memory", "--repeat"]:
        assert word in shown.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("se", ["send", "serve"]),
        ("run p.yaml --device-m", ["--device-memory"]),
        ("stages mat", ["match", "matched_filter"]),
        ("ctl re", ["reload"]),
    ],
)
def test_completion(gpipe, typed, offered):
    script = gpipe("generate", "bash").stdout
    words = f"COMP_WORDS=(gpipe {typed}); COMP_CWORD={len(typed.split())}"
    call = '_gpipe gpipe "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"'
    printed = subprocess.check_output(["bash", "-c", f"{script}\n{words}; {call}"], text=True)
    assert sorted(printed.split()) == offered


@pytest.fixture
def schema(gpipe):
    jsonschema = pytest.importorskip("jsonschema")
    document = json.loads(gpipe("generate", "schema").stdout)
    kind = jsonschema.validators.validator_for(document)
    kind.check_schema(document)
    return kind(document)


def test_the_schema_takes_what_ships_and_what_the_docs_show(schema):
    yaml = pytest.importorskip("yaml")
    texts = [
        path.read_text() for path in [*ROOT.glob("pipelines/*.yaml"), ROOT / "conf/gpipe.yaml"]
    ]
    for page in ROOT / "README.md", *ROOT.glob("docs/**/*.md"):
        blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
        texts += [block for block in blocks if "source:" in block and "sinks:" in block]
    assert len(texts) > 10
    for text in texts:
        schema.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "stage",
    [
        "gausian",
        {"gaussian": {"sigm": 2}},
        {"median": {"size": 3, "border": "round"}},
        {"pca": {"components": 0}},
    ],
)
def test_the_schema_finds_mistakes(schema, stage):
    pipeline = {"source": {"file": "in.npy"}, "sinks": [{"file": "out.npy"}]}
    assert schema.is_valid(pipeline | {"stages": ["magnitude"]})
    assert not schema.is_valid(pipeline | {"stages": [stage]})


@pytest.mark.heavy
def test_the_debian_package_runs_the_example_by_itself(gpipe):
    subprocess.run([ROOT / "dev", "deb"], check=True)
    (package,) = (ROOT / "build/deb").glob("gpipe_*.deb")
    subprocess.run(["dpkg-deb", "--raw-extract", package, "root"], check=True)
    assert set(files_under("root")) > {
        "etc/gpipe/gpipe.yaml",
        "lib/systemd/system/gpipe.service",
        "usr/lib/sysusers.d/gpipe.conf",
        "usr/share/bash-completion/completions/gpipe",
        "usr/share/gpipe/gpipe.schema.json",
        "usr/share/man/man1/gpipe.1.gz",
    }
    tags = subprocess.check_output(["lintian", *package.parent.glob("*.deb")], text=True)
    # The project has yet to choose a licence.
    assert {line.split()[2] for line in tags.splitlines()} <= {"copyright-without-copyright-notice"}
    assert "systemd-sysusers" in Path("root/DEBIAN/postinst").read_text()
    example = ["run", "root/usr/share/gpipe/pipelines/sar.yaml", "--device=cpu"]
    subprocess.run(["root/usr/bin/gpipe", "check", "root/etc/gpipe/gpipe.yaml"], check=True)
    subprocess.run(["root/usr/bin/gpipe", *example], check=True)
    shutil.move("out", "packaged")
    subprocess.run([PROGRAM, *example], check=True)
    assert files_under("packaged") == files_under("out") == ["quicklook.png", "slc.tif"]


@pytest.mark.heavy
def test_the_oldest_cuda_and_libtiff_build_everything():
    subprocess.run([ROOT / "dev", "test-oldest"], check=True)


def test_the_program_calls_nothing_that_jansson_2_13_lacks():
    imported = subprocess.check_output(["nm", "--dynamic", "--undefined-only", PROGRAM], text=True)
    calls = set(re.findall(r"\bjson_\w+", imported))
    assert "json_object_get" in calls
    with_key_length = r"json_object_(getn|setn|deln|iter_key_len)"  # what 2.14 added
    assert [call for call in calls if re.match(with_key_length, call)] == []


@pytest.mark.heavy
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_the_command_and_the_library(gpipe, way, monkeypatch):
    if way == "wheel":
        subprocess.run([ROOT / "dev", "wheel"], check=True)
        (package,) = (ROOT / "build/wheel").glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    monkeypatch.delenv("GPIPE_LIBRARY")
    subprocess.run([sys.executable, "-m", "venv", "fresh"], check=True)
    subprocess.run(["fresh/bin/pip", "install", "--quiet", package], check=True)
    example = ["run", "fresh/share/gpipe/pipelines/sar.yaml", "--device=cpu"]
    subprocess.run(["fresh/bin/gpipe", *example], check=True)
    assert files_under("out") == ["quicklook.png", "slc.tif"]
    shutil.copytree("fresh/share/gpipe", ".", dirs_exist_ok=True)
    subprocess.run(["fresh/bin/python", "-c", python_of("docs/guide/python.md")], check=True)
    (library,) = Path("fresh").glob("lib/*/site-packages/gpipe/_native/libgpipe.so.1")
    outside = re.findall(
        r"(\w+)\S* => /(?:usr/)?lib", subprocess.check_output(["ldd", library], text=True)
    )
    assert way == "git" or set(outside) <= {
        "libc",
        "libm",
        "libmvec",
        "libpthread",
        "libresolv",
        "libgcc_s",
        "libstdc",
    }
