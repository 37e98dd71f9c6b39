"""The daemon's page: what it serves, and what a browser makes of that."""

import base64
import http.client
import io
import json
import re
import shutil
from functools import partial
from urllib.parse import urlencode

import numpy as np
import pytest
import zmq
from PIL import Image
from service_helpers import endpoint, message, relay, wait_until, write

MARKUP = '<img src=x onerror="document.title=1">'
# Two fused steps, with a stage that filters between them. Every result is NaN, which warns.
EVENTFUL = [
    {"expr": {"id": "gain", "expression": "v * 2"}},
    {"expr": {"id": "offset", "expression": "v + 1"}},
    "fft",
    {"keep": "seq % 3 == 0"},
    {"expr": {"id": "zero", "expression": "abs(v) * 0"}},
    {"expr": {"id": "ratio", "expression": "v / 0"}},
]


def look(daemon, sink=0, pipeline="p", **more):
    status, text = daemon.get(
        f"/live/frame?{urlencode({'pipeline': pipeline, 'sink': sink} | more)}"
    )
    assert status == 200
    return json.loads(text)


def pixels_of(thumbnail):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(thumbnail["picture"]["url"][22:]))))


@pytest.fixture
def watched(background, peer):
    """A daemon, and a function that gives what it shows for an array."""
    into = endpoint()
    daemon = background.serve({"p": relay({"bind": into}, {"bind": endpoint(), "socket": "pub"})})
    push = peer(zmq.PUSH, into)

    def show(array, **keys):
        seen = look(daemon).get("mark", "")
        push.send_multipart(message(array, **keys))
        return wait_until(lambda: look(daemon, seen=seen))

    return daemon, push, show


@pytest.mark.engine
def test_each_kind_of_frame_is_shown(watched, random):
    _, _, show = watched
    ramp = np.tile(np.linspace(0, 1, 1200), (700, 1))
    ramp[:9, :9] = np.nan
    picture = pixels_of(show(ramp))
    assert picture.shape == (234, 400, 2)
    assert picture[0, 0, 1] == 0
    assert picture[100, :, 0] == pytest.approx(np.linspace(0, 255, 400), abs=5)
    cube = np.zeros((3, 4, 5), "uint8")
    cube[1] = 200
    assert pixels_of(show(cube, axes="byx"))[0, 0].tolist() == [0, 255, 0, 255]
    assert show(np.complex64([[1, 100j]]))["picture"]["white"] == pytest.approx(40)
    assert show(np.int16([3, 1, 2]))["line"] == [3, 1, 2]
    named = {"meta": {"gpipe": {"columns": ["a", "b"]}}}
    assert show([[1.5, np.inf]], **named)["table"] == {
        "columns": ["a", "b"],
        "rows": [[1.5, "inf"]],
    }
    assert show(np.zeros((0, 2)), **named)["table"]["rows"] == []
    assert pixels_of(show(np.full((2, 3, 4, 5), np.nan))).shape == (3, 4, 4)


def test_the_first_request_shows_the_last_frame(watched):
    daemon, push, show = watched
    push.send_multipart(message([[1.0]]))
    daemon.wait_for(out=1)
    assert look(daemon)["seq"] == 0
    assert show([[2.0]])["seq"] == 1


def test_the_status_has_fusion_warnings_and_filtered_frames(background, peer):
    into = endpoint()
    pipeline = relay({"bind": into}, {"bind": endpoint(), "socket": "pub"}, EVENTFUL)
    daemon, push = background.serve({"p": pipeline}), peer(zmq.PUSH, into)

    def status():
        return json.loads(daemon.get("/live/status")[1])["pipelines"][0]

    assert status()["fused"] == []
    for seq in range(6):
        push.send_multipart(message(np.ones((8, 8), "f4"), seq=seq))
    daemon.wait_for(out=6)
    shown = status()
    assert shown["fused"] == [[0, 1], [4, 5]]
    assert [stage["filtered"] for stage in shown["stages"]] == [0, 0, 0, 4, 0, 0]
    assert [(w["cause"], w["count"]) for w in shown["warnings"]] == [("all_missing", 2)]

    write("pipelines/p.yaml", pipeline | {"stages": EVENTFUL[:2]})
    daemon.ctl("reload")
    wait_until(lambda: status()["reloads"] == 1)
    assert status()["fused"] == []
    push.send_multipart(message(np.ones((8, 8), "f4"), seq=6))
    wait_until(lambda: status()["fused"] == [[0, 1]])


def test_it_is_read_only_and_self_contained(watched):
    daemon, *_ = watched

    def request(method, path, **headers):
        connection = http.client.HTTPConnection(daemon.http)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.headers, response.read().decode()

    status, headers, page = request("GET", "/")
    assert status == 200
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "//" not in page
    for name in re.findall(r'"(\w+\.(?:js|css))"', page):
        assert request("GET", f"/{name}")[0] == 200
    assert request("POST", "/live/status")[0] == 405
    assert request("GET", "/live/status", Host="other.example")[0] == 421
    for path in "/../gpipe.yaml", "/live/frame", "/live/frame?pipeline=p&sink=1":
        assert request("GET", path)[0] == 404


def test_it_can_be_turned_off(background):
    daemon = background.serve({"p": relay({"bind": endpoint()}, {"bind": endpoint()})}, live=False)
    assert [daemon.get(path)[0] for path in ("/", "/live/status", "/healthz")] == [404, 404, 200]


@pytest.fixture
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in "headless=new", "no-sandbox", "no-proxy-server", "disable-background-networking":
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1200,900")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def each_in(browser, selector, what="e.textContent"):
    script = f"return [...document.querySelectorAll(arguments[0])].map(e => {what})"
    return browser.execute_script(script, selector)


@pytest.mark.heavy
def test_in_chromium(background, browser, peer):
    into, out = endpoint(), endpoint()
    pipeline = relay({"bind": into}, {"bind": out, "socket": "pub", "topic": MARKUP, "from": "box"})
    pipeline |= {"name": MARKUP, "stages": [{"box": {"size": 3}}, "stats"]}
    pipeline["sinks"].append({"zmq": {"bind": out, "topic": "stats"}})
    daemon, push = background.serve({"p": pipeline}), peer(zmq.PUSH, into)
    browser.get(f"http://{daemon.http}/")
    each = partial(each_in, browser)

    def comes_to_show(width):
        push.send_multipart(message(np.arange(20.0 * width).reshape(20, width)))
        return each(".output img", "e.naturalWidth") == [width] and each(".output td")

    wait_until(lambda: comes_to_show(30))
    wait_until(lambda: comes_to_show(45))
    push.send_multipart([b"bad", b""])
    wait_until(lambda: each(".lossy") == ["1 failed"])
    assert each("h2") == [MARKUP]
    assert each(".diagram .name") == ["zmq", "box", "stats", "zmq", "zmq"]
    assert all(float(text.removesuffix(" ms")) > 0 for text in each(".stage .detail"))
    wait_until(lambda: all("L" in path for path in each(".plot .trace", "e.getAttribute('d')")))
    assert len(each(".plot")) == 3
    assert browser.title == "gpipe"
    assert browser.get_log("browser") == []
    fetched = browser.execute_script("return performance.getEntriesByType('resource')")
    assert all(entry["name"].startswith(f"http://{daemon.http}/") for entry in fetched)
    daemon.stop()
    wait_until(lambda: each("#offline", "e.hidden") == [False])


@pytest.mark.heavy
def test_fusion_warnings_and_filtered_frames_in_chromium(background, browser):
    for name in "[x]", "x":  # a path that is also a glob gives a warning that quotes it
        np.save(f"{MARKUP}{name}.npy", np.ones((6, 8, 8), "f4"))
    pipeline = relay({}, {"bind": endpoint(), "socket": "pub"}, EVENTFUL)
    pipeline["source"] = {"file": {"path": f"../{MARKUP}[x].npy", "axes": "tyx"}}
    daemon = background.serve({"p": pipeline})
    daemon.wait_for(out=6)
    browser.get(f"http://{daemon.http}/")
    each = partial(each_in, browser)

    assert wait_until(lambda: each(".fusion b")) == ["gain + offset", "zero + ratio"]
    assert each(".stage:has(.fused) .name") == ["gain", "offset", "zero", "ratio"]
    assert each(".edge.fused") == ["gain", "zero"]
    filtered = [text.partition(" · ")[2] for text in each(".stage .detail")]
    assert filtered == ["", "", "", "4 filtered", "", ""]
    glob, missing = each(".warnings li")
    assert MARKUP in glob
    assert missing.startswith("2 \N{MULTIPLICATION SIGN} all_missing sink_0: every value")
    assert each(".warnings img") == []
    assert browser.title == "gpipe"
    assert browser.get_log("browser") == []
