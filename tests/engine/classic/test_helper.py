"""The helper's script under a real busybox, called with the very words that a lowered pod holds."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from podgraft.kube.pod.env import expand
from tests.engine.classic.grafting import grafted
from tests.support.requirements import require_program
from tests.support.waiting import wait_for
from tests.support.workloads import container, job, pod

TEXTS = [
    "two  spaces",
    'it\'s "quoted"',
    "$(touch hacked) `touch hacked` ${HOME}",
    "a; touch hacked; b && touch hacked | cat > hacked",
    "-- * \\ \\n ü",
]
ONE_SECOND = {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 30}


class Box:
    """The containers of a lowered pod as plain processes, with a folder in place of the volume."""

    def __init__(self, folder):
        self.folder = folder

    def lower(self, workload=None, **sidecar):
        result = grafted(workload or pod(), {**container("sidecar"), **sidecar})
        spec = result["spec"].get("template", result)["spec"]
        self.containers = {c["name"]: c for c in spec["initContainers"] + spec["containers"]}
        volume = self.folder / "volume"
        volume.mkdir(exist_ok=True)
        (volume / "helper.sh").write_text(expand(self.containers["podgraft-helper"]["args"][0], {}))
        (volume / "ip").write_text("127.0.0.1\n")
        shutil.copy(shutil.which("busybox"), volume / "busybox")
        for name in self.containers:
            (self.folder / name).unlink(missing_ok=True)
            (self.folder / name).symlink_to(volume)
        return self

    def start(self, words, **options):
        words = [word.replace("/.podgraft", str(self.folder)) for word in words]
        return subprocess.Popen(words, cwd=self.folder, text=True, start_new_session=True, **options)

    def hook(self, name="postStart"):
        process = self.start(self.containers["sidecar"]["lifecycle"][name]["exec"]["command"])
        return process.wait(120)


@pytest.fixture
def box(tmp_path):
    require_program("busybox")
    yield Box(tmp_path)
    assert not (tmp_path / "hacked").exists()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            self.send_response(server.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def recording(file, *words):
    return {"exec": {"command": ["sh", "-c", f'printf "%s\\0" "$@" > {file}', "sh", *words]}}


def test_the_words_of_a_probe_and_of_own_hooks_arrive_untouched(box):
    words = [*TEXTS, "", "line\nbreak"]
    hooks = {"postStart": recording("started", *words), "preStop": recording("stopped", *words)}
    box.lower(startupProbe={**recording("probed", *words), **ONE_SECOND}, lifecycle=hooks)
    assert (box.hook("postStart"), box.hook("preStop")) == (0, 0)
    for file in ("started", "probed", "stopped"):
        assert (box.folder / file).read_text().split("\0")[:-1] == words


@pytest.mark.parametrize("text", TEXTS)
def test_a_path_and_a_header_arrive_untouched(box, server, text):
    headers = [{"name": "X-Text", "value": text}, {"name": "Host", "value": "example.com"}]
    request = {"port": server.server_port, "path": f"/{text}?a=%20&b", "httpHeaders": headers}
    assert box.lower(startupProbe={"httpGet": request, **ONE_SECOND}).hook() == 0
    [(path, seen)] = server.requests
    assert unquote(path) == f"/{text}?a= &b"
    assert seen["X-Text"].encode("latin-1").decode() == text
    assert seen.get_all("Host") == ["example.com"]
    assert [agent.split("/")[0] for agent in seen.get_all("User-Agent")] == ["kube-probe"]


def test_variables_are_filled_into_a_probe_and_not_into_a_hook(box):
    words = ["$(NAME)", "$$(NAME)", "$(OTHER)"]
    probe = {**recording("probed", *words), **ONE_SECOND}
    hooks = {"postStart": recording("started", *words)}
    assert box.lower(env=[{"name": "NAME", "value": "x"}], startupProbe=probe, lifecycle=hooks).hook() == 0
    assert (box.folder / "probed").read_text() == "x\0$(NAME)\0$(OTHER)\0"
    assert (box.folder / "started").read_text() == "$(NAME)\0$$(NAME)\0$(OTHER)\0"


@pytest.mark.parametrize(("status", "exit_status"), [(204, 0), (304, 0), (404, 1), (503, 1)])
def test_http_statuses_count_as_they_do_for_the_kubelet(box, server, monkeypatch, status, exit_status):
    server.status = status
    # The kubelet uses no proxy. Through this one, the request would name the whole URL.
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    hooks = {"postStart": {"httpGet": {"port": server.server_port, "path": "hook"}}}
    probe = {"httpGet": {"port": server.server_port}, **ONE_SECOND}
    assert box.lower(startupProbe=probe, lifecycle=hooks).hook() == exit_status
    assert [path for path, _ in server.requests[:2]] == ["/hook", "/"]


@pytest.mark.parametrize("probe", ["tcpSocket", "grpc"])
def test_a_port_counts_once_it_listens(box, probe):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        box.lower(startupProbe={probe: {"port": listener.getsockname()[1]}, **ONE_SECOND})
        assert box.hook() == 1
        listener.listen()
        assert box.hook() == 0


def test_an_attempt_that_hangs_is_cut_short_and_tried_again(box):
    hangs_once = ["sh", "-c", "test -e tried || { touch tried; exec sleep 1000; }"]
    assert box.lower(startupProbe={"exec": {"command": hangs_once}}).hook() == 0


def test_a_failing_hook_of_its_own_still_fails(box):
    hooks = {"postStart": {"exec": {"command": ["sh", "-c", "exit 5"]}}}
    assert box.lower(startupProbe=recording("probed"), lifecycle=hooks).hook() == 5
    assert not (box.folder / "probed").exists()


def test_a_program_is_the_images_own_and_never_an_applet(box, monkeypatch):
    (box.folder / "bin").mkdir()
    (box.folder / "bin/false").write_text("#!/bin/sh\nexit 0\n")
    (box.folder / "bin/false").chmod(0o755)
    monkeypatch.setenv("PATH", f"{box.folder / 'bin'}:{os.environ['PATH']}")
    assert box.lower(startupProbe={"exec": {"command": ["false"]}, **ONE_SECOND}).hook() == 0


def wrapped_app(box, *command):
    app = {"name": "app", "image": "app", "command": list(command)}
    return box.lower(job(restartPolicy="OnFailure", containers=[app])).containers["app"]["command"]


def test_a_wrapped_program_keeps_its_arguments_input_and_variables(box):
    script = "import os, sys; print(sys.argv[1:], input(), os.environ['a.b-c'])"
    words = wrapped_app(box, sys.executable, "-c", script, *TEXTS)
    app = box.start(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"a.b-c": "odd"})
    assert app.communicate("typed\n", 120)[0] == f"{TEXTS} typed odd\n"
    assert app.returncode == 0


@pytest.mark.parametrize("status", [0, 3])
def test_a_wrapped_app_gets_its_signal_and_keeps_its_exit_status(box, status):
    script = f"trap 'exit {status}' TERM; echo up; while :; do sleep 0.1; done"
    app = box.start(wrapped_app(box, "sh", "-c", script), stdout=subprocess.PIPE)
    with app:
        assert app.stdout.readline() == "up\n"
        app.terminate()
    assert app.returncode == status
    assert (box.folder / "app/app.succeeded").exists() == (status == 0)


def test_a_jobs_sidecar_that_will_not_stop_does_not_fail_the_job(box):
    stubborn = ["sh", "-c", "trap '' TERM; touch up; exec sleep 1000"]
    box.lower(job(terminationGracePeriodSeconds=4), command=stubborn)
    wrapper = box.start(box.containers["sidecar"]["command"])
    try:
        wait_for((box.folder / "up").exists)
        wrapper.terminate()
        assert wrapper.wait(120) == 0
    finally:
        # In a pod, the container's end takes these along.
        os.killpg(wrapper.pid, signal.SIGKILL)
