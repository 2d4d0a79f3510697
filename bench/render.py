"""`podgraft render` beside kustomize, each giving every Deployment a variable, a toleration and a sidecar."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest import SkipTest

import podgraft
from bench._released import released_source
from bench.figure import Figure, Size, best_time, peak_memory
from podgraft.kube.objects import display_name
from podgraft.manifests.editing.writer import dump
from tests.support.commands import PODGRAFT, ROOT
from tests.support.documents import load_all
from tests.support.programs import program

# Seconds, and the output.
Timed = tuple[float, bytes]

DOCUMENTS = (
    """\
# Service number NUMBER.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-NUMBER
  namespace: shop
  labels: {app: app-NUMBER, tier: "web"}
spec:
  replicas: 2  # one for each zone
  selector:
    matchLabels:
      app: app-NUMBER
  template:
    metadata:
      labels:
        app: app-NUMBER
    spec:
      serviceAccountName: app-NUMBER
      containers:
      - name: app
        image: "example.com/app:1.NUMBER"
        args: ["--port", "8080"]
        env:
        - name: LOG_LEVEL
          value: info
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        ports:
        - containerPort: 8080
          name: http
        readinessProbe:
          httpGet:
            path: /ready
            port: http
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits:
            memory: 256Mi
        volumeMounts:
        - name: config
          mountPath: /etc/app
      volumes:
      - name: config
        configMap:
          name: app-NUMBER
""",
    """\
apiVersion: v1
kind: Service
metadata:
  name: app-NUMBER
  namespace: shop
  labels:
    app: app-NUMBER
spec:
  selector:
    app: app-NUMBER
  ports:
    - name: http
      port: 80
      targetPort: 'http'
""",
    """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-NUMBER
  namespace: shop
data:
  # Read at start.
  mode: "production"
  app.conf: |
    listen 8080;
    upstream db-NUMBER.shop.svc;
    timeout 30s;
""",
)
VARIABLE = {"name": "REGION", "value": "north"}
TOLERATION = {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}
SIDECAR = {"name": "shipper", "image": "example.com/shipper:2"}
GRAFT = {
    "apiVersion": "podgraft.dev/v1",
    "kind": "Graft",
    "metadata": {"name": "bench"},
    "spec": {
        "template": {"spec": {"tolerations": [TOLERATION], "containers": [{"name": "*", "env": [VARIABLE]}]}},
        "sidecars": [SIDECAR],
    },
}
# A JSON patch, unlike a strategic merge, puts the variable last, so the two results can be compared.
PATCH = [
    {"op": "add", "path": f"/spec/template/spec/{path}", "value": value}
    for path, value in (
        ("containers/0/env/-", VARIABLE),
        ("tolerations", [TOLERATION]),
        ("initContainers", [SIDECAR | {"restartPolicy": "Always"}]),
    )
]
KUSTOMIZATION = {
    "resources": ["stream.yaml"],
    "patches": [{"target": {"kind": "Deployment"}, "patch": dump(PATCH)}],
}


def measure(size: Size) -> list[Figure]:
    # As pip does when it installs, which an editable install leaves to the first run, if it may write.
    compileall.compile_dir(podgraft.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "graft.yaml").write_text(dump(GRAFT))
        (folder / "kustomization.yaml").write_text(dump(KUSTOMIZATION))
        if size is Size.TENFOLD:
            return [_beside_kustomize(folder, 5_000, goal=50, runs=1), _check(folder, 5_000)]
        figures = [*_start_up(folder), _beside_kustomize(folder, 500, goal=4, runs=15), _check(folder, 500)]
        return figures + _growth(folder, size.of(5_000, 500))


def _render(folder: Path, documents: int) -> list[object]:
    """Write a stream of that size, and give the command that grafts it."""
    texts = (DOCUMENTS[index % 3].replace("NUMBER", str(index // 3)) for index in range(documents))
    (folder / "stream.yaml").write_text("---\n".join(texts))
    return [PODGRAFT, "render", "-g", folder / "graft.yaml", folder / "stream.yaml"]


def _timed(command: list[object], runs: int) -> Timed:
    outputs = []

    def run() -> None:
        outputs.append(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)

    return best_time(run, runs), outputs[-1]


def _in_turns(ours: list[object], peer: list[object], runs: int) -> tuple[Timed, Timed]:
    """The best run of each. They take turns, so that a busy moment weighs on both."""
    rounds = [(_timed(ours, 1), _timed(peer, 1)) for _ in range(runs)]
    return min(first for first, _ in rounds), min(second for _, second in rounds)


def _start_up(folder: Path) -> Iterator[Figure]:
    ours, bare = _in_turns(_render(folder, 3), [sys.executable, "-c", "pass"], 15)
    yield Figure("render, one small file", ours[0], bare[0], "python -c pass", goal=0.1)
    with suppress(SkipTest):
        old = released_source(folder)
        compileall.compile_dir(old, quiet=1)
        new, released = (["env", f"PYTHONPATH={path}", *_render(folder, 3)] for path in (ROOT / "src", old))
        ours, before = _in_turns(new, released, 15)
        yield Figure("render, one small file", ours[0], before[0], "version 0.1", goal=1)


def _beside_kustomize(folder: Path, documents: int, *, goal: float, runs: int) -> Figure:
    kustomize = [program("kustomize"), "build", folder]
    (ours, our_output), (peer, peer_output) = _in_turns(_render(folder, documents), kustomize, runs)
    if sorted(load_all(our_output.decode()), key=display_name) != sorted(
        load_all(peer_output.decode()), key=display_name
    ):
        raise AssertionError("podgraft and kustomize did not make the same change")
    return Figure(f"render, {documents:,} documents", ours, peer, "kustomize", goal=goal)


def _check(folder: Path, documents: int) -> Figure:
    ours, peer = _in_turns([PODGRAFT, "check", folder / "stream.yaml"], _render(folder, documents), 5)
    return Figure(f"check, {documents:,} documents", ours[0], peer[0], "render", goal=1)


def _growth(folder: Path, documents: int) -> list[Figure]:
    small = _timed(_render(folder, documents), 3)[0]
    command, name = _render(folder, 10 * documents), f"render, {10 * documents:,} documents"
    return [
        Figure(name, _timed(command, 2)[0], 10 * small, f"10 runs of {documents:,}", goal=0.8),
        Figure(f"{name}, memory", peak_memory(command), 300, "limit", unit="MiB", goal=1),
    ]
