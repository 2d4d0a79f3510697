"""What params, defaults and a CEL condition add to the time of a plan."""

import time

from bench._serve_load import pod
from bench.figure import Figure, Size
from podgraft import Facts, Target, plan
from tests.engine.builders import graft

FACTS = Facts(namespace="shop", namespace_labels={}, namespace_annotations={})
ENV = {"name": "*", "env": [{"name": "TRACER", "value": "localhost:4317"}]}
REQUESTS = {"name": "*", "resources": {"requests": {"ephemeral-storage": "64Mi"}}}
PARAMS = {
    "tag": {"annotation": "example.com/tag", "default": "2.0", "pattern": "[0-9.]+"},
    "memory": {"annotation": "example.com/memory", "default": "128Mi"},
}
WHEN = {"when": "pod.spec.containers.exists(c, !c.image.startsWith('other/'))"}


def tracer(*edits, tag="2.1", memory="128Mi", **more):
    sidecar = {"name": "tracer", "image": f"tracer:{tag}", "resources": {"limits": {"memory": memory}}}
    return graft({"template": {"spec": {"containers": list(edits)}}, "sidecars": [sidecar], **more})


def measure(size: Size) -> list[Figure]:
    """Each graft stands beside one that gives the same pod without those features."""
    if size is Size.TENFOLD:
        return []
    tuned = {"tag": "$(podgraft.params.tag)", "memory": "$(podgraft.params.memory)", "params": PARAMS}
    defaults = {"spec": {"containers": [REQUESTS]}}
    pairs = {
        "params and defaults": (tracer(ENV, **tuned, defaults=defaults), tracer(ENV, REQUESTS), 1.3),
        "a CEL condition": (tracer(ENV, REQUESTS, match=WHEN), tracer(ENV, REQUESTS), 1.5),
        "params, in a graft that only adds": (tracer(ENV, **tuned), tracer(ENV), 1.3),
        "a CEL condition, in a graft that only adds": (tracer(ENV, match=WHEN), tracer(ENV), 1.5),
    }
    obj = pod(0)
    obj["metadata"]["annotations"] = {"example.com/tag": "2.1"}
    figures = []
    for name, (richer, plain, most) in pairs.items():
        ours, peer = (plan([each], Target(obj), FACTS) for each in (richer, plain))
        assert ours.patch and ours.result == peer.result
        times = _best_times([richer, plain], Target(obj), rounds=size.of(100, 20))
        figures.append(
            Figure(f"plan with {name}", *times, "the same graft without", unit="µs", goal=1 / most)
        )
    return figures


def _best_times(grafts, target, rounds, plans=20):
    """The least CPU time of one plan with each graft. They take turns, so that noise hits all alike."""
    best = [float("inf")] * len(grafts)
    for _ in range(rounds):
        for index, each in enumerate(grafts):
            start = time.process_time()
            for _ in range(plans):
                plan([each], target, FACTS)
            best[index] = min(best[index], (time.process_time() - start) / plans * 1e6)
    return best
