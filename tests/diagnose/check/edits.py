"""Pods and Jobs, and seeded edits of them: some that an update may make, and some that it may not."""

import copy
from contextlib import suppress
from random import Random

from tests.support.workloads import container, job, pod

APPARMOR = "container.apparmor.security.beta.kubernetes.io/app"
NODE_AFFINITY = "spec affinity nodeAffinity"
TERMS = f"{NODE_AFFINITY} requiredDuringSchedulingIgnoredDuringExecution nodeSelectorTerms"
DROP = object()

_ZONE = {"key": "zone", "operator": "In", "values": ["a"]}
_DISK = {"key": "disk", "operator": "Exists"}
_TOLERATIONS = [
    {"key": "a", "value": "b", "effect": "NoSchedule"},
    {"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"},
    {"key": "c", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10},
    {"operator": "Exists"},
    {"key": "node.kubernetes.io/not-ready", "operator": "Exists"},
]
_IN_CONTAINER = {
    "image": ["busybox:2", "busybox:latest", "busybox", DROP],
    "imagePullPolicy": ["Always", "IfNotPresent", DROP],
    "env +": [{"name": "NEW", "value": "1"}, {"name": "A", "value": "1"}],
    "env 0 value": ["1", "2", DROP],
    "env 1 value": ["", "2"],
    "env 0": [DROP],
    "envFrom": [[], [{"configMapRef": {"name": "c"}}]],
    "args": [[], ["x"], DROP],
    "workingDir": ["", "/w"],
    "stdin": [False, True],
    "securityContext": [{}, {"runAsUser": 1}, DROP],
    "resources limits cpu": ["500m", "0.5", 0.5, "1"],
    "resources requests cpu": ["500m", "100m"],
    "resources requests": [DROP],
    "ports 0 protocol": ["TCP", "UDP", DROP],
    "readinessProbe periodSeconds": [10, 5, DROP],
    "terminationMessagePath": ["/dev/termination-log", "/other", DROP],
}
# A path, with `+` to append and `~` to reverse, and the values to put there.
EDITS = {
    **{f"spec containers 0 {path}": values for path, values in _IN_CONTAINER.items()},
    "spec containers 0 env ~": [None],
    "spec containers ~": [None],
    "spec containers +": [container("extra")],
    "spec containers 1": [DROP],
    "spec initContainers 0 image": ["busybox:2", "busybox:3"],
    "spec initContainers": [DROP, []],
    "metadata labels tier": ["web", "not valid!"],
    "metadata annotations note": ["x"],
    f"metadata annotations {APPARMOR}": ["runtime/default", "unconfined", DROP],
    "spec tolerations +": [*_TOLERATIONS, {"key": "bad", "operator": "Exists", "value": "x"}],
    "spec tolerations": [[], DROP, _TOLERATIONS[:1], _TOLERATIONS[1:3], _TOLERATIONS[:4]],
    "spec tolerations ~": [None],
    "spec tolerations 0": [DROP],
    "spec tolerations 0 operator": ["Equal", DROP],
    "spec tolerations 1 tolerationSeconds": [5, 500, DROP],
    "spec activeDeadlineSeconds": [50, 100, 200, DROP],
    "spec terminationGracePeriodSeconds": [1, 30, DROP],
    "spec nodeSelector disk": ["ssd", "hdd", DROP],
    "spec nodeSelector zone": ["a"],
    "spec nodeSelector": [{}, DROP],
    "spec nodeName": ["", "worker"],
    "spec serviceAccountName": ["default", DROP],
    "spec priority": [0, DROP],
    "spec preemptionPolicy": ["PreemptLowerPriority", DROP],
    "spec enableServiceLinks": [True, False, DROP],
    "spec dnsPolicy": ["ClusterFirst", "Default", DROP],
    "spec hostNetwork": [False],
    "spec securityContext": [{}, {"runAsUser": 1}, DROP],
    "spec volumes +": [{"name": "more", "emptyDir": {}}],
    "spec volumes ~": [None],
    "spec affinity": [{}, DROP],
    f"{TERMS} +": [{"matchExpressions": [_DISK]}],
    f"{TERMS}": [[{"matchExpressions": both}] for both in ([_ZONE, _DISK], [_DISK, _ZONE], [_ZONE])],
    f"{NODE_AFFINITY} preferredDuringSchedulingIgnoredDuringExecution +": [
        {"weight": 1, "preference": {"matchExpressions": [_DISK]}}
    ],
    "spec affinity podAffinity requiredDuringSchedulingIgnoredDuringExecution +": [{"topologyKey": "zone"}],
}
GATE_EDITS = {
    "spec schedulingGates 0": [DROP],
    "spec schedulingGates ~": [None],
    "spec schedulingGates +": [{"name": "z"}],
}
JOB_EDITS = {
    "spec parallelism": [1, 2, 3],
    "spec completions": [1, 2, 3],
    "spec completionMode": ["Indexed", "NonIndexed"],
    "spec backoffLimit": [5],
    "spec suspend": [True, False],
}


def _rich_spec():
    app = container(
        env=[{"name": "A", "value": "1"}, {"name": "B"}],
        resources={"limits": {"cpu": "500m"}},
        ports=[{"containerPort": 80}],
        readinessProbe={"tcpSocket": {"port": 80}},
    )
    required = {"nodeSelectorTerms": [{"matchExpressions": [_ZONE]}]}
    return {
        "containers": [app, container("second")],
        "initContainers": [container("setup", "true")],
        "volumes": [{"name": "one", "emptyDir": {}}, {"name": "two", "configMap": {"name": "c"}}],
        "tolerations": [_TOLERATIONS[0], _TOLERATIONS[2]],
        "nodeSelector": {"disk": "ssd"},
        "activeDeadlineSeconds": 100,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
    }


def pods(gates: bool):
    made = [pod("bare"), pod("rich", **_rich_spec())]
    made[1]["metadata"]["annotations"] = {APPARMOR: "runtime/default"}
    if gates:
        held = {"schedulingGates": [{"name": "a"}, {"name": "b"}]}
        made += [pod("gated-bare", **held), pod("gated-rich", **_rich_spec(), **held)]
    return made


def jobs():
    made = [job("bare"), job("rich", **_rich_spec()), job("waiting", **_rich_spec()), job("indexed")]
    made[2]["spec"]["suspend"] = True
    made[3]["spec"] |= {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    return made


def edited(obj, chance: Random, gates: bool):
    """A copy that differs by one or two edits, and words for them."""
    while True:
        changed, done = copy.deepcopy(obj), []
        for _ in range(chance.choice([1, 1, 2])):
            in_job = obj["kind"] == "Job" and chance.random() < 0.25
            edits = JOB_EDITS if in_job else EDITS | (GATE_EDITS if gates else {})
            root = changed if in_job or obj["kind"] == "Pod" else changed["spec"]["template"]
            path = chance.choice(list(edits))
            value = chance.choice(edits[path])
            attempt = copy.deepcopy(root)
            with suppress(IndexError, KeyError):
                _edit(attempt, [int(step) if step.isdigit() else step for step in path.split()], value)
                root.update(attempt)
                done.append(f"{path}: {'drop' if value is DROP else value}")
        if changed != obj:
            return changed, done


def _edit(holder, path, value):
    step, *rest = path
    if rest:
        if isinstance(holder, dict) and value is not DROP and rest[0] != "~" and not isinstance(rest[0], int):
            holder.setdefault(step, [] if rest[0] == "+" else {})
        _edit(holder[step], rest, value)
    elif step == "+":
        holder.append(copy.deepcopy(value))
    elif step == "~":
        holder.reverse()
    elif value is DROP:
        del holder[step]
    else:
        holder[step] = copy.deepcopy(value)
