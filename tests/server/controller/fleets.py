"""Running workloads, and grafts that break them in the usual ways."""

from tests.live.helpers import gate
from tests.server.harness import condition, env_of, graft, pod_spec
from tests.support import workloads
from tests.support.waiting import wait_for

KINDS = ("Deployment", "StatefulSet", "DaemonSet")
# What the app does depends on MODE, which the grafts set.
_APP = f'[ "$MODE" != crash ] || exit 1; {workloads.IDLE}'
FAULTS = {
    "pull": {"sidecars": [{"name": "s", "image": "test.local/absent:1", "imagePullPolicy": "Never"}]},
    "crash": {"env": {"MODE": "crash"}},
    "unready": {"template": {"spec": {"readinessGates": [{"conditionType": "example.com/never"}]}}},
}
CANARY = {"canary": 1, "soak": "12s", "onFailure": "Rollback"}


def staged(**spec):
    return graft(target="Workloads", **spec)


def app(make, name, *, probed=False, **spec):
    probe = {"readinessProbe": gate("true") | {"periodSeconds": 30}} if probed else {}
    made = make(name, containers=[workloads.container(script=_APP, **probe)], terminationGracePeriodSeconds=1)
    made["spec"] |= spec
    return made


def ten_workloads():
    recreate = {"strategy": {"type": "Recreate"}}
    return [
        *(app(workloads.deployment, f"web-{n}", probed=n == 1) for n in range(6)),
        *(app(workloads.deployment, f"solo-{n}", probed=n == 1, **recreate) for n in range(2)),
        app(workloads.stateful_set, "db"),
        app(workloads.daemon_set, "agent"),
    ]


def start(kube, fleet):
    for workload in fleet:
        kube.create(workload)
    wait_well(kube)


def fleet_of(kube):
    return {each["metadata"]["name"]: each for kind in KINDS for each in kube.list(kind)}


def wait_well(kube):
    for name, workload in wait_for(lambda: fleet_of(kube), "the workloads").items():
        kube.wait_ready(workload["kind"], name, timeout=400)


def generations(kube):
    return {name: each["metadata"]["generation"] for name, each in fleet_of(kube).items()}


def touched_since(kube, before):
    return sorted(name for name, generation in generations(kube).items() if generation != before[name])


def modes(kube):
    return {name: env_of(each).get("MODE") for name, each in fleet_of(kube).items()}


def specs(kube):
    return {name: pod_spec(each) for name, each in fleet_of(kube).items()}


def wait_reason(kube, document, kind, reason, words=""):
    def reached():
        stored = kube.get(document["kind"], document["metadata"]["name"])
        found = condition(stored, kind)
        assert found.get("reason") == reason and words in found["message"], stored.get("status")
        return stored

    return wait_for(reached, f"{kind} to be {reason} in {kube.namespace}", timeout=500)


def wait_at_rest(kube, document, reason):
    """Until the graft is degraded for this reason, and no workload has a turn any more."""

    def at_rest():
        stored = wait_reason(kube, document, "Degraded", reason)
        assert "Still returning" not in condition(stored, "Degraded")["message"]
        assert all("outcome" in turn for turn in stored["status"]["rollout"].get("turns", ()))
        assert reason != "RolledBack" or not any(
            turn["purpose"] == "Trial" for turn in stored["status"]["rollout"].get("turns", ())
        )
        return stored

    return wait_for(at_rest, f"the rollout in {kube.namespace} to come to rest", timeout=500)
