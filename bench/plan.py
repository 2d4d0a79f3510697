"""`plan` beside that of version 0.1, and how often the project's own grafts take the short way."""

import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

from bench._released import released_source
from bench._serve_load import pod
from bench._serve_peers import SIDECAR, TOLERATION, VARIABLE
from bench.figure import Figure, Size
from podgraft import Facts, Target, parse_graft, plan
from podgraft.engine import one_pass
from podgraft.engine.graft.parse import is_graft
from podgraft.kube.objects import pod_template
from podgraft.manifests.documents import read_objects
from tests.server.harness import graft
from tests.support import clusters, commands
from tests.support.commands import ROOT

GOAL = 4


def measure(size: Size) -> list[Figure]:
    if size is Size.TENFOLD:
        return []
    with clusters.shared() as kube:
        pods = [kube.create(pod(number), dry_run=True) for number in range(size.of(300, 30))]
    return [*against_the_release(pods), *shares_of_short_way(pods[0])]


def ordinary(sidecar=SIDECAR, **more):
    spec = {"containers": [{"name": "*", "env": [VARIABLE]}], "tolerations": [TOLERATION]}
    return graft(template={"spec": spec}, sidecars=[sidecar], **more)


def cases(pods):
    """For each case: the grafts, the same for a version without params, and the pods."""
    mount = {"name": "*", "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca", "readOnly": True}]}
    volume = {"containers": [mount], "volumes": [{"name": "ca", "configMap": {"name": "ca"}}]}
    several = [
        ordinary(),
        graft("ca", template={"spec": volume}),
        graft("proxy", env={"HTTPS_PROXY": "p:3128"}),
    ]
    params = {"image": {"annotation": "example.com/image", "default": SIDECAR["image"], "pattern": ".+"}}
    tunable = ordinary(SIDECAR | {"image": "$(podgraft.params.image)"}, params=params)
    appending = {"containers": [{"name": "*", "env": [{"name": "NO_PROXY", "append": ".svc"}]}]}
    appended = [ordinary(), graft("no-proxy", template={"spec": appending})]
    general = [ordinary(images=[{"from": "example.com/", "to": "mirror.example.com/"}])]
    tuned = [
        each | {"metadata": each["metadata"] | {"annotations": {"example.com/image": f"shipper:{number}"}}}
        for number, each in enumerate(pods)
    ]
    # Results are compared on the first pod, so that one keeps the default.
    tuned[0] = pods[0]
    grafted = [plan([parse_graft(ordinary())], Target(each)).result for each in pods]
    return {
        "a variable, a toleration and a sidecar": ([ordinary()], [ordinary()], pods),
        "the same on a pod that has them": ([ordinary()], [ordinary()], grafted),
        "three grafts with a volume": (several, several, pods),
        "the sidecar's image from a param's default": ([tunable], [ordinary()], pods),
        "the param with another value on every pod": ([tunable], [ordinary()], tuned),
        "with an append as well": (appended, appended, pods),
        "with an image rule, by the general merge": (general, general, pods),
    }


def against_the_release(pods):
    with tempfile.TemporaryDirectory() as temporary:
        folder, chosen = Path(temporary), cases(pods)
        sources, times, results = (ROOT / "src", released_source(folder)), ([], []), [None, None]
        for side in (0, 1):
            own = {name: {"grafts": case[side], "pods": case[2]} for name, case in chosen.items()}
            (folder / f"{side}.json").write_text(json.dumps(own))
        for side in (0, 1) * 4:
            argv = [sys.executable, ROOT / "bench/_plan_time.py", folder / f"{side}.json"]
            output = commands.run(argv, env={"PYTHONPATH": sources[side]}).stdout
            taken, results[side] = map(json.loads, output.splitlines())
            times[side].append(taken)
    assert results[0] == results[1]
    for number, name in enumerate(chosen):
        ours, old = (min(taken[name] for taken in side) for side in times)
        yield Figure(f"plan, {name}", ours, old, "version 0.1", "µs", None if number else GOAL)


def shares_of_short_way(defaulted_pod):
    """On each workload under examples/: the ordinary graft, and then each of the grafts there."""
    paths = [
        str(path) for path in sorted((ROOT / "examples").rglob("*.yaml")) if path.name != "kustomization.yaml"
    ]
    objects = [located.object for located in read_objects(paths)]
    workloads = [defaulted_pod, *(obj for obj in objects if pod_template(obj))]
    yield share("plans of the ordinary graft", [ordinary()], workloads)
    yield share("plans of the examples' grafts", filter(is_graft, objects), workloads)


def share(name, grafts, workloads):
    """Counts only the plans that change something."""
    general = changed = 0
    for each in map(parse_graft, grafts):
        for workload in workloads:
            with mock.patch.object(one_pass, "best_attempt", wraps=one_pass.best_attempt) as merge:
                if plan([each], Target(workload), Facts(namespace="shop")).patch:
                    changed, general = changed + 1, general + merge.called
    return Figure(
        f"{name} that take the short way", changed - general, changed, "all", "plans", higher_is_better=True
    )
