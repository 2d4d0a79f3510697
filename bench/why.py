"""`podgraft why` on one large Deployment and on a whole cluster, beside `kubectl get pods -o json`."""

from bench.figure import Figure, Size, best_time, peak_memory
from tests.diagnose.why.crowd import crowd
from tests.support import clusters
from tests.support.commands import PODGRAFT

_PODS_EACH = 5
_WORKLOADS_PER_NAMESPACE = 50


def measure(size: Size) -> list[Figure]:
    return [*_one_workload(size.of(500, 50)), *_whole_cluster(size.of(2000, 60))]


def _one_workload(pods: int) -> list[Figure]:
    with clusters.shared() as kube:
        crowd(kube, "web", pods)
        peer = best_time(lambda: kube.kubectl("get", "pods", "-o", "json"))
        return [
            Figure(
                f"{' '.join(words)}, {pods:,} pods",
                ours=best_time(lambda words=words: kube.podgraft(*words, check=True)),
                peer=peer,
                peer_name="kubectl get pods -o json",
                unit="s",
                goal=0.5,
            )
            for words in (("why", "deploy/web"), ("why", "deploy/web", "VAR_3"))
        ]


def _whole_cluster(workloads: int) -> list[Figure]:
    with clusters.private() as kube:
        for number in range(workloads):
            if number % _WORKLOADS_PER_NAMESPACE == 0:
                namespace = kube.new_namespace()
            crowd(namespace, f"web{number}", _PODS_EACH)
        scale = f"{workloads:,} workloads, {workloads * _PODS_EACH:,} pods"
        peer = best_time(lambda: kube.kubectl("get", "pods", "-A", "-o", "json"))
        times = [
            Figure(
                f"{' '.join(words)}, {scale}",
                ours=best_time(lambda words=words: kube.podgraft(*words, check=True)),
                peer=peer,
                peer_name="kubectl get pods -A -o json",
                goal=1,
            )
            for words in (("why", "-A"), ("why", "-A", "--env", "VAR_3"))
        ]
        memory = peak_memory([PODGRAFT, "why", "-A"], kube.env)
        return [*times, Figure(f"why -A, {scale}, memory", memory, 300, "the limit", "MiB", goal=1)]
