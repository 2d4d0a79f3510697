"""How a plan's time grows with its input, and what one namespace's worst load costs another."""

import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench._serve_load import pod as ordinary_pod
from bench.figure import Figure, Size, best_time
from podgraft import Target, plan
from tests.engine import builders
from tests.server.harness import (
    HOME,
    Server,
    env_of,
    graft,
    http_get,
    install_rights,
    put_in_force,
    wait_grafted,
)
from tests.support import clusters, commands
from tests.support.kube import ApiError

P99_LIMIT_MS = 250
_FLOODERS = 8


def measure(size: Size) -> list[Figure]:
    if size is Size.TENFOLD:
        return []
    return [*growth(), *renders(), *neighbours(size)]


def variables(count, value="x"):
    return [{"name": f"V{n}", "value": value} for n in range(count)]


def unmountable(count):
    """Grafts that mount a volume which no pod has."""
    containers = (
        [{"name": "*", "volumeMounts": [{"name": f"v{n}", "mountPath": f"/v{n}"}]}] for n in range(count)
    )
    return [graft(f"mount-{n}", template={"spec": {"containers": each}}) for n, each in enumerate(containers)]


def inheriting(sidecars, count, name="big"):
    added = [{"name": f"s{n}", "image": "s:1", "inherit": {"env": True}} for n in range(sidecars)]
    return graft(
        name, sidecars=added, template={"spec": {"containers": [{"name": "*", "env": variables(count)}]}}
    )


def growth():
    """Ten times the input may take ten times as long, and half as much again."""
    scenes = {
        "grafts that are all refused": (50, lambda n: (unmountable(n), builders.pod())),
        "grafts that all apply": (
            100,
            lambda n: ([graft(f"g{k}", env={f"V{k}": "x"}) for k in range(n)], builders.pod()),
        ),
        "inherited variables": (1500, lambda n: ([inheriting(1, 1)], builders.pod({"env": variables(n)}))),
        "overridden variables": (
            500,
            lambda n: ([graft(env={f"V{k}": "y" for k in range(n)})], builders.pod({"env": variables(n)})),
        ),
    }
    for name, (usual, scene) in scenes.items():
        small, large = (_plan_time(*scene(count)) for count in (usual, 10 * usual))
        yield Figure(f"plan, {10 * usual:,} {name}", large, 10 * small, f"10 times {usual:,}", goal=1 / 1.5)


def _plan_time(documents, pod):
    grafts = [builders.graft(each["spec"], each["metadata"]["name"]) for each in documents]
    return best_time(lambda: plan(grafts, Target(pod)), runs=5)


def renders():
    inputs = {
        "usual": [graft(env={"A": "1"})],
        "100 refused grafts": unmountable(100),
        "50 sidecars that inherit 500 variables": [inheriting(50, 500)],
    }
    with tempfile.TemporaryDirectory() as folder:
        manifest, grafts, times = Path(folder, "pod.json"), Path(folder, "grafts.yaml"), {}
        manifest.write_text(json.dumps(builders.pod()))
        for name, documents in inputs.items():
            grafts.write_text("\n---\n".join(map(json.dumps, documents)))
            argv = [commands.PODGRAFT, "render", "-g", grafts, manifest]
            assert commands.run(argv, check=False).returncode == (name != "usual")
            times[name] = best_time(lambda argv=argv: commands.run(argv, check=False), runs=9)
    usual = times.pop("usual")
    return [
        Figure(f"render, {name}", taken, usual, "a usual render", goal=1 / 3) for name, taken in times.items()
    ]


def neighbours(size):
    """One namespace floods the API server with its heaviest pods and graft edits. Another creates pods."""
    with clusters.private() as kube, tempfile.TemporaryDirectory() as folder:
        server = Server(
            install_rights(kube), Path(folder), "--lease-duration=15", "--webhook-timeout=5"
        ).start()
        heavy = kube.new_namespace()
        put_in_force(kube, graft(env={"GRAFTED": "yes"}))
        for document in [*unmountable(size.of(998, 100)), inheriting(5, 3000)]:
            heavy.create(document)
        put_in_force(heavy, graft("last", env={"A": "1"}))
        wait_grafted(kube, ordinary_pod(0), GRAFTED="yes")
        lease = kube.in_namespace(HOME).get("Lease", "podgraft")["spec"]
        stop = threading.Event()
        with ThreadPoolExecutor(_FLOODERS + 1) as pool:
            floods = [pool.submit(_flood_pods, heavy, stop, n) for n in range(_FLOODERS)]
            floods.append(pool.submit(_flood_edits, heavy, stop))
            try:
                times = _create_pods(kube, server, seconds=size.of(40, 8))
            finally:
                stop.set()
        assert all(flood.result() for flood in floods) and server.metric("podgraft_slow_jobs_total")
        kept = kube.in_namespace(HOME).get("Lease", "podgraft")["spec"]
        assert (kept["holderIdentity"], kept["acquireTime"]) == (
            lease["holderIdentity"],
            lease["acquireTime"],
        )
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    return [Figure("pod creation beside a namespace's worst load, p99", p99, P99_LIMIT_MS, "limit", "ms", 1)]


def _create_pods(kube, server, seconds):
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        start = time.perf_counter()
        created = kube.create(ordinary_pod(len(times)))
        times.append((time.perf_counter() - start) * 1000)
        assert env_of(created).get("GRAFTED") == "yes"
        assert http_get(server.metrics_port, "/healthz")[0] == 200
        time.sleep(0.02)
    return times


def _flood_pods(kube, stop, number):
    """Every other flooder sends large pods. The leader plans those of the first."""
    pod, sent = ordinary_pod(number), 0
    pod["spec"]["containers"][0]["env"] = variables(3000 if number % 2 else 5)
    while not stop.is_set():
        with suppress(ApiError):
            kube.create(pod, dry_run=number > 0)
        sent += 1
    return sent


def _flood_edits(kube, stop):
    sent = 0
    while not stop.is_set():
        sent += 1
        with suppress(ApiError):
            kube.apply(graft("last", env={f"E{n}": str(sent) for n in range(7000)}))
    return sent
