"""The webhook beside an empty handler, Kopf, its own export and Kyverno, and the memory of a busy leader.

The webhook serves all the grafts. The export and Kyverno hold only the one that matches, which favours them.
If PODGRAFT_BENCH_BASELINE names the `src` folder of another podgraft, it takes part on a second API server.
"""

import base64
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from bench._serve_kyverno import POD_RULE, find_kyverno, only, start_kyverno
from bench._serve_load import Reviews, pod
from bench._serve_peers import NATIVE_SIDECAR, SIDECAR, TOLERATION, VARIABLE
from bench.figure import Figure, Size
from tests.server.harness import REGISTRATION, Server, graft, install_rights, labelled, wait_status
from tests.support import clusters, commands, workloads
from tests.support.certificates import self_signed
from tests.support.policies import install_policy
from tests.support.waiting import wait_for

CHANGE = {
    "template": {"spec": {"containers": [{"name": "*", "env": [VARIABLE]}], "tolerations": [TOLERATION]}},
    "sidecars": [SIDECAR],
}
MEMORY_LIMIT = 120
# Longer than the leader lets new pods collect, so that all of its work on them is counted.
AFTERMATH_SECONDS = 0.2


def measure(size: Size) -> list[Figure]:
    with clusters.private(clusters.V1_34_POLICIES) as kube, tempfile.TemporaryDirectory() as temporary:
        bench = Bench(kube, Path(temporary), size)
        return [*bench.throughput(), *bench.pod_creation(), *bench.memory()]


class Bench:
    def __init__(self, kube, folder, size):
        self.kube, self.folder, self.size, self.quick = kube, folder, size, size is Size.QUICK
        self.certificate, self.key = self_signed(folder)
        self.tls_flags = [f"--tls-cert={self.certificate}", f"--tls-key={self.key}"]
        self.reviews = Reviews(kube.create(pod("serial"), dry_run=True))
        self.grafts = [
            graft(f"g{n}", match=labelled(app=f"app-{n}"), **CHANGE) for n in range(size.of(200, 20))
        ]
        self.server = self.start_leader(kube)
        self.peers = {}
        self.empty_port = self.start_peer("empty")

    def start_leader(self, kube, source=None):
        home = install_rights(kube)
        for document in self.grafts:
            kube.create(document)
        server = Server(home, self.folder, *self.tls_flags, source=source).start()
        for document in self.grafts:
            wait_status(kube, document, reason="NoMatch")
        return server

    def start_peer(self, name):
        port = self.kube.free_port()
        argv = [sys.executable, "-m", "bench._serve_peers", name, port, self.certificate, self.key]
        self.peers[name] = self.kube.popen(argv, cwd=commands.ROOT, stderr=subprocess.DEVNULL)
        wait_for(lambda: self.reviews.patched_spec(port, self.certificate), f"{name} to answer")
        return port

    def start_with_files(self, count):
        port, path = self.kube.free_port(), self.folder / f"{count}.yaml"
        path.write_text("\n---\n".join(map(json.dumps, self.grafts[:count])))
        argv = [commands.PODGRAFT, "serve", "-g", path, "--host=127.0.0.1", f"--port={port}", *self.tls_flags]
        self.kube.popen(argv, stderr=subprocess.DEVNULL)
        wait_for(lambda: self.reviews.patched_spec(port, self.certificate), "podgraft to answer")
        return port

    def throughput(self):
        loaded = len(self.grafts)
        ports = {"ours": self.server.port, "kopf": self.start_peer("kopf")}
        ports |= {count: self.start_with_files(count) for count in (1, loaded)}
        specs = [self.reviews.patched_spec(port, self.certificate) for port in ports.values()]
        assert is_changed(specs[0]) and all(spec == specs[0] for spec in specs), specs
        ports["empty"] = self.empty_port
        rates = {"unit": "req/s", "higher_is_better": True}
        rate, name = self.best_rates(self.reviews, ports), f"webhook, {loaded:,} grafts, pods that all differ"
        unmatched = f"webhook, {loaded - 1:,} grafts that don't match"
        return [
            Figure(name, rate["ours"], rate["empty"], "empty handler", goal=0.4, **rates),
            Figure(name, rate["ours"], rate["kopf"], "Kopf", goal=2, **rates),
            Figure(unmatched, rate[loaded], rate[1], "none", goal=0.85, **rates),
        ]

    def best_rates(self, reviews, ports):
        count = 200 if self.quick else 1000
        rounds = [
            {name: reviews.per_second(port, self.certificate, count) for name, port in ports.items()}
            for _ in range(1 if self.quick else 5)
        ]
        return {name: max(each[name] for each in rounds) for name in ports}

    def pod_creation(self):
        """Each contender has a namespace, and they take turns."""
        names = ("empty handler", "constant patch", "its export", "no admission")
        contenders = {"ours": self.kube} | {name: self.kube.new_namespace() for name in names}
        processes = {"ours": self.server.process}
        for name, path in (("empty handler", "/mutate"), ("constant patch", "/patch")):
            self.register(contenders[name], path)
            processes[name] = self.peers["empty"]
        self.export(contenders["its export"])
        # These would compete with what is measured next.
        with ExitStack() as stopped_after:
            if program := find_kyverno():
                kyverno, namespaces = start_kyverno(program, self.kube)
                stopped_after.callback(kyverno.kill)
                contenders |= namespaces
                processes |= dict.fromkeys(namespaces, kyverno)
            if source := os.environ.get("PODGRAFT_BENCH_BASELINE"):
                kube = stopped_after.enter_context(clusters.private(clusters.V1_34_POLICIES))
                contenders["baseline"], processes["baseline"] = kube, self.start_leader(kube, source).process
            for name in contenders.keys() - {"empty handler", "no admission"}:
                dry_run = partial(contenders[name].create, pod(0), dry_run=True)
                wait_for(lambda dry_run=dry_run: is_changed(dry_run()["spec"]), name, 90)
            self.check_reinvocation()
            return [*self.creation_times(contenders), *self.cpu_times(contenders, processes)]

    def check_reinvocation(self):
        """Our figures must include the call that follows the API server's token mount in the sidecar."""
        before = self.server.metric("podgraft_review_seconds_count")
        self.kube.create(pod(0), dry_run=True)
        assert self.server.metric("podgraft_review_seconds_count") == before + 2

    def export(self, namespace):
        path = self.folder / "exported.json"
        document = self.grafts[0]
        path.write_text(json.dumps(document | {"metadata": {"name": "g0", "namespace": namespace.namespace}}))
        done = commands.podgraft(
            "export", "-g", path, "--kube-version=1.34", "--assume=limits-met", "-ojson", check=True
        )
        policy, binding = json.loads(done.stdout)["objects"]
        # Otherwise the other contenders' pods would pay for its test of the namespace.
        binding["spec"]["matchResources"]["namespaceSelector"] = only(namespace)
        install_policy(namespace, [policy, binding])

    def cpu_times(self, contenders, processes):
        """What the API server and the contender's own process spend on a pod, in runs of one contender."""
        rounds, count = (1, 20) if self.quick else (4, 150)
        own, total = dict.fromkeys(contenders, 0.0), dict.fromkeys(contenders, 0.0)
        for turn in range(rounds):
            for name in random.Random(turn).sample(list(contenders), len(contenders)):
                pids = [api_server_pid(contenders[name])]
                pids += [processes[name].pid] if name in processes else []
                time.sleep(AFTERMATH_SECONDS)
                before = list(map(cpu_seconds, pids))
                for number in range(count):
                    contenders[name].create(pod(number + count * turn))
                time.sleep(AFTERMATH_SECONDS)
                spent = [
                    (cpu_seconds(pid) - start) * 1000 / (rounds * count)
                    for pid, start in zip(pids, before, strict=True)
                ]
                own[name] += sum(spent[1:])
                total[name] += sum(spent)
        goals = {("in the webhook", "baseline"): 2}
        return [
            Figure(f"CPU per pod, {where}", times["ours"], times[name], name, "ms", goals.get((where, name)))
            for where, times, names in (
                ("with the API server", total, contenders),
                ("in the webhook", own, processes),
            )
            for name in names
            if name != "ours"
        ]

    def creation_times(self, contenders):
        times = {name: [] for name in contenders}
        for number in range(20 if self.quick else 300):
            # What a pod sets off in the background falls on the next request, so the order changes.
            for name in random.Random(number).sample(list(contenders), len(contenders)):
                document, start = pod(number), time.perf_counter()
                contenders[name].create(document)
                times[name].append((time.perf_counter() - start) * 1000)
        median = {name: statistics.median(taken) for name, taken in times.items()}
        goals = {"empty handler": 1 / 1.15}
        return [
            Figure(
                f"pod creation, {len(self.grafts):,} grafts, pods that all differ",
                median["ours"],
                median[name],
                name,
                "ms",
                goals.get(name),
            )
            for name in contenders
            if name != "ours"
        ]

    def register(self, namespace, path):
        bundle = base64.b64encode(self.certificate.read_bytes()).decode()
        webhook = {
            "name": "peer.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{self.empty_port}{path}", "caBundle": bundle},
            "rules": [POD_RULE],
            "namespaceSelector": only(namespace),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": REGISTRATION}
        namespace.create(kind | {"metadata": {"name": namespace.namespace}, "webhooks": [webhook]})

    def memory(self):
        """Of a leader that has just listed the workloads, all of which carry a graft."""
        count, requests = 200 if self.quick else 5000, self.size.of(20_000, 2000)
        namespace, document = self.kube.new_namespace(), graft(target="Workloads", **CHANGE)
        namespace.apply(document)
        wait_for(
            lambda: is_changed(namespace.create(deployment(0), dry_run=True)["spec"]["template"]["spec"])
        )
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: namespace.create(deployment(number)), range(count)))
        self.server.stop()
        namespace.patch("Graft", "g", {"status": None}, subresource="status")
        self.server.start()
        wait_status(namespace, document, workloads=count)

        batch = requests // 20
        sizes = []
        for _ in range(21):
            self.reviews.per_second(self.server.port, self.certificate, batch)
            sizes.append(self.resident("VmRSS"))
        return [
            Figure(
                f"leader's peak memory, {count:,} workloads",
                self.resident("VmHWM"),
                MEMORY_LIMIT,
                "limit",
                "MiB",
                1,
            ),
            Figure(
                f"memory after {requests:,} more reviews", sizes[-1], sizes[0], "before them", "MiB", 0.97
            ),
        ]

    def resident(self, field):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def is_changed(spec):
    sidecars = [{key: each[key] for key in NATIVE_SIDECAR} for each in spec.get("initContainers", [])]
    return (
        sidecars == [NATIVE_SIDECAR]
        and VARIABLE in spec["containers"][0]["env"]
        and TOLERATION in spec["tolerations"]
    )


def deployment(number):
    return workloads.deployment(f"web-{number}", **pod(number)["spec"])


def api_server_pid(kube):
    flag = f"--secure-port={kube.server.rpartition(':')[2]}".encode()
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if flag in path.read_bytes().split(b"\0"):
                return int(path.parent.name)
    raise LookupError("the API server's process is not to be seen")


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
