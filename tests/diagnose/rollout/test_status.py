"""The verdicts that depend on the clock, or on a state too brief to catch in a cluster."""

import copy

import pytest

from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import sort_pods
from podgraft.diagnose.rollout.status import RolloutState, judge_rollout
from podgraft.diagnose.why.inputs import Question, WhyInputs
from podgraft.diagnose.why.stages import answer
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.kube.config import ConfigRef
from tests.support.pod_identity import add_pod_identity
from tests.support.workloads import container, daemon_set, job, stateful_set

EPOCH = "1970-01-01T00:00:00Z"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
RUNNING = {
    "containerStatuses": [{"name": "app", "state": {"running": {"startedAt": "1970-01-01T00:00:01Z"}}}]
}
UNSCHEDULABLE = {
    "conditions": [
        {"type": "PodScheduled", "reason": "Unschedulable", "message": "0/1 nodes are available: x"}
    ]
}


def workload(**spec):
    made = stateful_set(**spec)
    made["metadata"] |= {"uid": "w", "namespace": "shop", "generation": 2}
    return made | {"status": {"observedGeneration": 2, "updateRevision": "new"}}


def pod_of(owner, status, revision="new"):
    pod = copy.deepcopy(owner["spec"]["template"]) | {"kind": "Pod", "status": status}
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "w", "controller": True}
    pod["metadata"] |= {"name": "web-0", "uid": "p", "ownerReferences": [owner]}
    pod["metadata"]["labels"]["controller-revision-hash"] = revision
    return pod


def verdict(status, now, revision="new", **more):
    owner = workload()
    rollout = judge_rollout(Evidence(workload=owner, now=now, pods=[pod_of(owner, status, revision)], **more))
    return rollout.state, [finding.code for finding in rollout.findings]


def test_ready_pods_prove_nothing_until_the_controller_has_seen_the_change():
    owner = workload()
    evidence = Evidence(workload=owner, now=0, pods=[pod_of(owner, READY)])
    assert judge_rollout(evidence).state is RolloutState.DONE
    owner["metadata"]["generation"] = 3
    assert judge_rollout(evidence).state is RolloutState.PROGRESSING


def test_a_pod_with_no_node_is_stuck_only_after_a_while_and_if_none_is_coming():
    assert verdict(UNSCHEDULABLE, 29) == (RolloutState.PROGRESSING, ["rollout-stuck"])
    assert verdict(UNSCHEDULABLE, 30) == (RolloutState.STUCK, ["rollout-stuck"])
    scale_up = {"reason": "TriggeredScaleUp", "involvedObject": {"uid": "p"}}
    assert verdict(UNSCHEDULABLE, 300, events=[scale_up])[0] is RolloutState.PROGRESSING


def test_an_old_broken_pod_holds_a_stateful_set_up():
    assert verdict({}, 59, "old")[0] is RolloutState.PROGRESSING
    assert verdict({}, 60, "old") == (RolloutState.STUCK, ["rollout-stuck"])
    assert verdict(READY, 60, "old") == (RolloutState.PROGRESSING, [])


@pytest.mark.parametrize(
    ("reason", "code"),
    [("InitContainerRestartPolicyForbidden", "sidecar-unsupported"), ("SysctlForbidden", "rollout-stuck")],
)
def test_a_kubelets_refusal_counts_until_the_template_is_mended(reason, code):
    refused = {"phase": "Failed", "reason": reason}
    assert verdict(refused, 0) == (RolloutState.STUCK, [code])
    assert verdict(refused, 0, "old") == (RolloutState.PROGRESSING, [])


def waiting(reason, message="", **more):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"containerStatuses": [{"name": "app", "state": state, **more}]}


def test_a_container_that_cannot_be_created_is_stuck_unless_the_runtime_is_only_busy():
    no_profile = waiting("CreateContainerError", "cannot load seccomp profile")
    assert [verdict(no_profile, now)[0] for now in (29, 30)] == [RolloutState.PROGRESSING, RolloutState.STUCK]
    assert (
        verdict(waiting("CreateContainerError", "context deadline exceeded"), 300)[0]
        is RolloutState.PROGRESSING
    )


def test_a_volume_that_does_not_mount_is_told_and_waited_for():
    events = [{"reason": "FailedMount", "involvedObject": {"uid": "p"}, "message": "not a directory"}]
    creating = waiting("ContainerCreating")
    assert verdict(creating, 29, events=events) == (RolloutState.PROGRESSING, [])
    assert verdict(creating, 900, events=events) == (RolloutState.PROGRESSING, ["rollout-stuck"])


@pytest.mark.parametrize(("source", "shown"), [("secretRef", False), ("configMapRef", True)])
def test_a_start_error_is_not_quoted_where_it_may_hold_a_secret(source, shown):
    owner = workload(containers=[container(command=["run --key=$(KEY)"], envFrom=[{source: {"name": "a"}}])])
    said = 'exec: "run --key=hunter2": executable file not found in $PATH'
    ended = {"terminated": {"reason": "StartError", "exitCode": 128, "message": said}}
    status = waiting("RunContainerError", said, lastState=ended, restartCount=2)
    rollout = judge_rollout(Evidence(workload=owner, now=0, pods=[pod_of(owner, status)]))
    assert (rollout.state, "hunter2" in str(rollout.findings)) == (RolloutState.STUCK, shown)


@pytest.mark.parametrize(
    ("pods", "evicted"),
    [
        ("old old old", "web-2"),
        ("old old -", None),
        ("old old starting", None),
        ("old old new", "web-1"),
        ("broken broken broken", "web-0"),
        ("- broken broken", None),
        ("broken - -", "web-0"),
        ("new broken -", "web-1"),
    ],
)
def test_no_pod_is_evicted_that_a_stateful_set_would_not_make_again(pods, evicted):
    owner, made = workload(replicas=3), []
    states = {"old": (READY, "old"), "broken": ({}, "old"), "new": (READY, "new"), "starting": ({}, "new")}
    for number, state in enumerate(pods.split()):
        if state in states:
            made.append(pod_of(owner, *states[state]))
            made[-1]["metadata"]["name"] = f"web-{number}"
    pod = judge_rollout(Evidence(workload=owner, now=0, pods=made)).replaceable
    assert (pod and pod["metadata"]["name"]) == evicted


def asked(owner, pods=(), now=0, configs=None, **more):
    owner["metadata"] |= {"uid": "w", "namespace": "shop"}
    evidence = Evidence(workload=owner, now=now, pods=pods, **more)
    by_revision = sort_pods(evidence)
    case = WhyInputs(
        question=Question(),
        evidence=evidence,
        by_revision=by_revision,
        container="app",
        configs=configs or {},
    )
    return answer(case).findings


def test_a_probe_that_does_not_pass_is_noted_before_apply_times_out():
    owner = workload()
    pods = [pod_of(owner, RUNNING)]
    assert asked(owner, pods, 59) == []
    [note] = asked(owner, pods, 60)
    assert (note.severity, "Container app runs, but" in note.message) == ("note", True)


@pytest.mark.parametrize(
    ("strategy", "verb"),
    [
        ({}, "rollout restart"),
        ({"type": "OnDelete"}, "delete pod"),
        ({"rollingUpdate": {"partition": 1}}, "delete pod"),
    ],
)
def test_the_fix_for_a_changed_config_map_does_restart_the_pods(strategy, verb):
    owner = workload(containers=[container(envFrom=[{"configMapRef": {"name": "c"}}])])
    owner["spec"]["updateStrategy"] = strategy
    config = {"kind": "ConfigMap", "metadata": {"creationTimestamp": "1970-01-01T00:00:05Z"}}
    [note] = asked(owner, [pod_of(owner, READY | RUNNING)], 9, {ConfigRef("ConfigMap", "c"): config})
    assert note.fix.startswith(f"kubectl -n shop {verb} ")


def test_a_job_that_failed_and_kept_no_pod():
    failure = {"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}
    [finding] = asked(job() | {"status": {"conditions": [failure]}})
    assert (finding.code, finding.severity) == ("pod-failed", "warning")


def test_a_jobs_completion_index_is_not_the_work_of_admission():
    owner = job()
    pod = pod_of(owner, READY)
    pod["spec"]["containers"][0]["env"] = [{"name": "JOB_COMPLETION_INDEX", "value": "0"}]
    assert asked(owner, [pod]) == []


def test_a_daemon_set_that_its_controller_has_not_seen_gets_no_warning():
    node = {"metadata": {"name": "n"}, "spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}
    assert [finding.severity for finding in asked(daemon_set(), nodes=[node])] == ["note"]


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (
            {"initContainerStatuses": [{"name": "restore", "state": {"running": {"startedAt": EPOCH}}}]},
            "init-never-ends",
        ),
        ({}, "rollout-stuck"),
    ],
)
def test_a_slow_pod_gets_a_warning_from_why_and_never_ends_a_wait(status, code):
    owner = workload(initContainers=[container("restore")])

    def problems(now):
        pods = [pod_of(owner, status)]
        assert judge_rollout(Evidence(workload=owner, now=now, pods=pods)).state is RolloutState.PROGRESSING
        return [finding.code for finding in asked(owner, pods, now) if finding.severity != "note"]

    assert (problems(599), problems(600)) == ([], [code])


def named(pod, name):
    spec = pod["spec"]
    return next(
        entry for entry in spec.get("initContainers", []) + spec["containers"] if entry["name"] == name
    )


@pytest.mark.parametrize("mode", ["Native", "Classic"])
@pytest.mark.parametrize(
    ("admit", "state"),
    [
        (lambda pod: pod.update(add_pod_identity(pod)), RolloutState.DONE),
        (lambda pod: named(pod, "app")["env"][0].update(value="not ours"), RolloutState.DONE),
        (lambda pod: named(pod, "proxy").update(image="mirror.example.com/proxy:1"), RolloutState.DONE),
        (lambda pod: named(pod, "proxy")["readinessProbe"]["httpGet"].update(port=15020), RolloutState.DONE),
        (lambda pod: named(pod, "app")["env"].pop(), RolloutState.STUCK),
        (lambda pod: named(pod, "app")["env"].append({"name": "DEBUG", "value": "1"}), RolloutState.STUCK),
        (lambda pod: named(pod, "proxy").update(image="other:2"), RolloutState.STUCK),
    ],
    ids=["added", "foreign", "mirrored", "mesh", "removed", "brought back", "replaced"],
)
def test_admission_fails_a_rollout_only_by_undoing_the_graft(mode, admit, state):
    spec = {
        "template": {"spec": {"containers": [{"name": "app", "env": [{"name": "NEW", "value": "1"}]}]}},
        "remove": {"spec": {"containers": [{"name": "app", "env": [{"name": "DEBUG"}]}]}},
        "sidecars": [{"name": "proxy", "image": "proxy:1", "readinessProbe": {"httpGet": {"port": 80}}}],
        "sidecarMode": mode,
    }
    graft = parse_graft(
        {"apiVersion": "podgraft.dev/v1", "kind": "Graft", "metadata": {"name": "g"}, "spec": spec}
    )
    own = [{"name": "OWN", "value": "1"}, {"name": "DEBUG", "value": "1"}]
    planned = plan([graft], Target(workload(containers=[container(env=own)]), live=True), Facts())
    pod = pod_of(planned.result, READY)
    admit(pod)
    assert judge_rollout(Evidence(workload=planned.result, now=0, pods=[pod]), planned.claims).state is state
