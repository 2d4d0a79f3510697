"""`podgraft why` on a Deployment with 500 pods, beside `kubectl get pods -o json`."""

from bench.figure import Figure, Size, best_time
from tests.diagnose.why.crowd import crowd
from tests.support import clusters


def measure(size: Size) -> list[Figure]:
    pods = size.of(500, 50)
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
