"""The Debian package's service, under a systemd that is booted in namespaces of its own.

The tests are one story, and run in order on one machine, which has no network but its loopback.
"""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from helpers import ROOT
from service_helpers import wait_until

pytestmark = pytest.mark.heavy
FIRST_RELEASE = "4add959"
PACKAGES = "systemd,dbus,gcc,libc6-dev,python3-numpy,python3-zmq"
INTO, OUT = "tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556"

WATCH = {
    "source": {"watch": {"path": "/srv/in/*.npy", "done": "done.txt", "settle_ms": 50}},
    "stages": [{"expr": "v + 1"}],
    "sinks": [{"file": "out/{stem}.npy"}],
}
STREAM = {
    "source": {"zmq": {"bind": INTO, "shm": True, "shm_group": "camera"}},
    "stages": [{"kernel": {"code": "return 3 * v(0);"}}],
    "sinks": [{"zmq": {"bind": OUT, "socket": "push", "shm": True, "shm_group": "camera"}}],
}
ROUND_TRIP = f"""
import gpipe
with gpipe.Subscriber("{OUT}", socket="pull", timeout=30) as results:
    for shm in False, True:
        with gpipe.Sender("{INTO}", shm=shm, timeout=30) as sender:
            sender.send([1, 2])
            print(*results.receive().array)
"""


def build_package(checkout):
    own = os.environ | {"GPIPE_CONFIGURE": "--without-cuda"}
    subprocess.run([checkout / "dev", "deb"], check=True, env=own)
    return next((checkout / "build/deb").glob("gpipe_*.deb"))


class Machine:
    def __init__(self, root, init):
        self.root, self.init = root, init

    def __call__(self, script, user="root", status=0):
        enter = ["nsenter", "--all", "--root", "--wd", f"--target={self.init}"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        command = [*enter, *become, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=200)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def python(self, script):
        (self.root / "opt/script.py").write_text(script)
        return self("PYTHONPATH=/opt python3 -B /opt/script.py", "camera")

    def write(self, name, content):
        (self.root / "etc/gpipe" / name).write_text(json.dumps(content))

    def show(self, name):
        return self(f"systemctl show --value -p {name} gpipe")

    def frames(self, name):
        status = json.loads(self("gpipe ctl status --json --config /etc/gpipe/gpipe.yaml"))
        return next(each["frames"] for each in status["pipelines"] if each["name"] == name)

    def journal(self):
        return self("journalctl -o cat -t gpipe")

    def drop_file(self, name):
        self.python(f"import numpy; numpy.save('/srv/in/{name}', [1.0])")
        wait_until((self.root / f"var/lib/gpipe/out/{name}.npy").exists)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    folder = tmp_path_factory.mktemp("systemd")
    root, first = folder / "root", folder / "first"
    first.mkdir()
    subprocess.run(
        f"git -C '{ROOT}' archive {FIRST_RELEASE} | tar -x", shell=True, cwd=first, check=True
    )
    packages = {"first": build_package(first), "this": build_package(ROOT)}
    needs = [
        subprocess.check_output(["dpkg-deb", "-f", p, "Depends"], text=True)
        for p in packages.values()
    ]
    wanted = ",".join([PACKAGES, *(item.split()[0] for text in needs for item in text.split(","))])
    suite = subprocess.check_output(
        ". /etc/os-release; echo $VERSION_CODENAME", shell=True, text=True
    )
    subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=minbase", f"--include={wanted}", suite.strip(), root],
        check=True,
    )
    for name, path in packages.items():
        (root / f"opt/{name}.deb").write_bytes(path.read_bytes())
    subprocess.run(["cp", "-r", ROOT / "python/gpipe", root / "opt"], check=True)
    boot = [
        "systemd-nspawn",
        "-qbD",
        root,
        "--private-network",
        "--register=no",
        "--keep-unit",
        "--link-journal=no",
    ]
    with subprocess.Popen([*boot, "--console=passive"]) as container:
        try:
            children = Path(f"/proc/{container.pid}/task/{container.pid}/children")

            def init():
                assert container.poll() is None
                names = {pid: Path(f"/proc/{pid}/comm") for pid in children.read_text().split()}
                return next(
                    (p for p, n in names.items() if n.exists() and n.read_text() == "systemd\n"),
                    None,
                )

            made = Machine(root, wait_until(init))
            wait_until(
                lambda: made("systemctl is-system-running", status=None) in ("running", "degraded")
            )
            made("useradd camera; install -d -o camera /srv/in")
            yield made
            print(made.journal())
        finally:
            container.terminate()


def test_an_upgrade_keeps_the_service_its_conf_and_its_done_list(machine):
    machine("dpkg -i /opt/first.deb")
    assert machine.show("ActiveState") == "inactive"
    machine.write("watch.yaml", WATCH)
    conf = {"pipelines": ["stream.yaml", "watch.yaml"], "device": "cpu", "drain_s": 2}
    machine.write("gpipe.yaml", conf)
    machine("systemctl enable --now gpipe")
    machine.drop_file("before")
    wait_until(lambda: machine.frames("watch")["out"] == 1)
    pid = machine.show("MainPID")
    machine("dpkg -i --force-confold /opt/this.deb")
    assert machine("gpipe --version") == "gpipe 0.2.0"
    assert (machine.show("ActiveState"), machine.show("UnitFileState")) == ("active", "enabled")
    assert machine.show("MainPID") != pid
    assert json.loads(machine("cat /etc/gpipe/gpipe.yaml")) == conf
    machine.drop_file("after")
    wait_until(lambda: machine.frames("watch")["out"] > 0)
    assert machine.frames("watch")["in"] == 1


def test_a_reload_compiles_a_kernel_for_sockets_and_shared_memory(machine):
    machine.write("stream.yaml", STREAM)
    machine("systemctl restart gpipe")
    assert machine.python(ROUND_TRIP).split() == ["3.0", "6.0"] * 2
    pid = machine.show("MainPID")
    machine.write("stream.yaml", STREAM | {"stages": [{"kernel": {"code": "return 5 * v(0);"}}]})
    machine("systemctl reload gpipe")
    assert machine.python(ROUND_TRIP).split() == ["5.0", "10.0"] * 2
    assert machine.show("MainPID") == pid
    assert ".code" in machine("ls -R /var/cache/gpipe")
    assert "interpreted" not in machine.journal()
    machine("cp /etc/gpipe/stream.yaml /opt; echo 'stages: [none]' >/etc/gpipe/stream.yaml")
    machine("systemctl reload gpipe", status=1)
    assert machine.python(ROUND_TRIP).split() == ["5.0", "10.0"] * 2
    machine("cp /opt/stream.yaml /etc/gpipe")


def send(machine, count):
    sends = f"[sender.send([i]) for i in range({count})]"
    machine.python(f"import gpipe\nwith gpipe.Sender('{INTO}') as sender: {sends}")


def test_a_stop_delivers_the_frames_in_flight(machine):
    machine("systemctl restart gpipe")
    send(machine, 20)
    wait_until(lambda: machine.frames("stream")["pending"] == 20)
    reader = f"""
import gpipe, os, time
while os.popen("systemctl is-active gpipe").read() != "deactivating\\n":
    time.sleep(0.01)
results = gpipe.Subscriber("{OUT}", socket="pull", timeout=10)
print(*(int(results.receive().array[0]) for _ in range(20)))
"""
    machine("systemd-run --on-active=2 --timer-property=AccuracySec=10ms systemctl stop gpipe")
    assert machine.python(reader).split() == [str(5 * i) for i in range(20)]
    wait_until(lambda: machine.show("ActiveState") == "inactive")
    assert machine.show("Result") == "success"


def test_the_watchdog_restarts_a_stalled_service(machine):
    folder = "/etc/systemd/system/gpipe.service.d"
    machine(f"mkdir {folder}; printf '[Service]\\nWatchdogSec=2\\n' >{folder}/quick.conf")
    machine("systemctl daemon-reload; systemctl start gpipe")
    time.sleep(5)
    assert machine.show("NRestarts") == "0"  # an idle service is fed
    send(machine, 3)
    wait_until(lambda: (machine.show("NRestarts"), machine.show("SubState")) == ("1", "running"))
    assert "3 frames in, 0 out, 0 dropped, 3 failed" in machine.journal()
    assert machine.python(ROUND_TRIP).split() == ["5.0", "10.0"] * 2


def test_a_purge_stops_it_and_keeps_the_results(machine):
    machine("dpkg --purge gpipe")
    assert machine.show("ActiveState") == "inactive"
    assert machine("ls /var/lib/gpipe/out").split() == ["after.npy", "before.npy"]
