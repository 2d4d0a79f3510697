"""The controller with many grafts and workloads: time to converge, writes, and API calls when idle.

Its peer is another podgraft, if PODGRAFT_BENCH_BASELINE names the `src` folder of its checkout.
"""

import os
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.figure import Figure, Size
from tests.server.harness import Server, condition, graft, install_rights, labelled
from tests.support import clusters, workloads
from tests.support.waiting import wait_for

MEMORY_LIMIT = 150
# Renewing the Lease takes one call a second.
IDLE_CALLS_LIMIT = 1.2
_REQUESTS = re.compile(
    r'(?m)^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".* (\S+)$'
)


def measure(size: Size) -> list[Figure]:
    count, grafts, most = size.of(1000, 60), 10 if size is Size.QUICK else 100, size.of(5000, 120)
    name = f"controller, {count:,} workloads, {grafts} grafts"
    with clusters.private() as kube, tempfile.TemporaryDirectory() as folder:
        server = Server(install_rights(kube), Path(folder), "--lease-duration=15")
        seconds, writes = converge(kube, server, count, grafts)
        figures = [
            Figure(f"{name}: writes to each workload", writes, 1, "limit", "writes", 1),
            Figure(f"{name}: idle", idle_calls(kube, size), IDLE_CALLS_LIMIT, "limit", "calls/s", 1),
        ]
        create_workloads(kube, range(count, most), grafts)
        server.stop()
        kube.patch("Graft", "g0", {"status": None}, subresource="status")
        server.start()
        wait_applied(kube, most)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
        figures.append(
            Figure(
                f"controller, {most:,} workloads: peak memory", peak / 1024, MEMORY_LIMIT, "limit", "MiB", 1
            )
        )
    if baseline := os.environ.get("PODGRAFT_BENCH_BASELINE"):
        with clusters.private() as kube, tempfile.TemporaryDirectory() as folder:
            server = Server(install_rights(kube), Path(folder), "--lease-duration=15", source=baseline)
            peer = converge(kube, server, count, grafts)[0]
        return [Figure(f"{name}: converge", seconds, peer, "baseline", goal=0.95), *figures]
    with clusters.private() as kube:
        return [
            Figure(f"{name}: converge", seconds, bare_patches(kube, count, grafts), "bare patches"),
            *figures,
        ]


def create_workloads(kube, numbers, grafts):
    def create(number):
        workload = workloads.deployment(f"web-{number}")
        workload["spec"]["template"]["metadata"]["labels"] |= {"group": str(number % grafts), "all": "yes"}
        kube.create(workload)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, numbers))


def converge(kube, server, count, grafts):
    """From the start of a leader to the last status. One graft reaches all, so each workload gets two."""
    create_workloads(kube, range(count), grafts - 1)
    kube.create(graft("g0", env={"ALL": "1"}, target="Workloads", match=labelled(all="yes")))
    for n in range(grafts - 1):
        kube.create(
            graft(f"g{n + 1}", env={"GROUP": str(n)}, target="Workloads", match=labelled(group=str(n)))
        )
    began = time.perf_counter()
    server.start(wait=False)
    wait_applied(kube, count)
    seconds = time.perf_counter() - began
    return seconds, max(each["metadata"]["generation"] for each in kube.list("Deployment")) - 1


def wait_applied(kube, count):
    def applied(stored):
        return condition(stored, "Applied").get("status") == "True"

    wait_for(
        lambda: applied(g := kube.get("Graft", "g0")) and g["status"]["workloads"] == count, timeout=3000
    )
    wait_for(lambda: all(map(applied, kube.list("Graft"))), timeout=3000)


def idle_calls(kube, size):
    """As the API server counts them. Only podgraft uses a service account there."""

    def calls():
        return sum(map(float, _REQUESTS.findall(kube.request("GET", "/metrics"))))

    seconds = 10 if size is Size.QUICK else 180
    time.sleep(6)
    before = calls()
    time.sleep(seconds)
    return (calls() - before) / seconds


def bare_patches(kube, count, grafts):
    """What the writes alone cost, four at a time as in the controller."""
    create_workloads(kube, range(count), grafts)
    patch = [
        {"op": "add", "path": "/spec/template/spec/containers/0/env", "value": [{"name": "A", "value": "1"}]}
    ]
    began = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: kube.patch("Deployment", f"web-{number}", patch), range(count)))
    return time.perf_counter() - began
