"""Changes that are in the template and do not get into running pods."""

import json

import pytest

from tests.diagnose.why.asking import (
    app,
    apply,
    cause,
    config_map,
    follow,
    ladder,
    mended,
    output,
    stage,
    taken_from,
    why,
    with_spec,
)
from tests.live.helpers import gate
from tests.support.waiting import wait_for
from tests.support.workloads import container, daemon_set, deployment, job, stateful_set, template

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
ON_CONTROL_PLANE = {"kubernetes.io/hostname": "control-plane"}
GATE = gate('test -z "$HOLD" || test -e /tmp/go')
SOUND = [
    deployment("healthy", 2, **app(readinessProbe=GATE, resources={"limits": {"cpu": "0.5"}})),
    stateful_set("ordered", **app(readinessProbe=GATE)),
    daemon_set("daemon", hostNetwork=True, **app(readinessProbe=GATE)),
    job("finished", volumes=[{"name": "unmounted", "secret": {"secretName": "absent"}}]),
    daemon_set("nowhere", nodeSelector={"disk": "absent"}),
    deployment("paused"),
    deployment("bare") | {"kind": "ReplicaSet"},
    with_spec(daemon_set("manual"), updateStrategy={"type": "OnDelete"}),
    with_spec(stateful_set("held", 2), updateStrategy={"rollingUpdate": {"partition": 1}}),
    deployment("repeated", 0, tolerations=[{"key": "a", "operator": "Exists"}] * 3),
]
BROKEN = [
    deployment("tainted", nodeSelector=ON_CONTROL_PLANE),
    deployment("huge", **app(resources={"requests": {"cpu": "4000"}})),
    daemon_set(
        "mistolerant", nodeSelector=ON_CONTROL_PLANE, tolerations=[{"key": CONTROL_PLANE, "value": "x"}]
    ),
    deployment("no-image", **app(image="test.local/absent:1", imagePullPolicy="Never")),
    deployment("crashing", **app(script="exit 3")),
    deployment("no-key", **app(env=[taken_from("configMap", "settings", "ABSENT")])),
    deployment(
        "no-volume",
        volumes=[{"name": "tls", "secret": {"secretName": "absent"}}],
        **app(volumeMounts=[{"name": "tls", "mountPath": "/tls"}]),
    ),
    job("failed", **app(script="exit 1")),
    deployment(
        "endless", initContainers=[container("shipper", "trap 'exit 0' TERM; while true; do sleep 1; done")]
    ),
    deployment("daemon-in-init", initContainers=[container("shipper")]),
    stateful_set("refused", serviceAccountName="absent"),
]


@pytest.fixture(scope="module")
def kube():
    with stage(config_map("settings", A="1"), *BROKEN, *SOUND) as kube:
        yield kube


def change(kube, kind, name, *variables):
    kube.wait_ready(kind, name)
    kube.kubectl("set", "env", f"{kind}/{name}", *(variables or ["LEVEL=debug"]))


# First, since ten minutes after the stage is set the note becomes a warning.
def test_an_init_container_that_may_yet_end_is_a_note(kube):
    def noted():
        reply = why(kube, "deploy/daemon-in-init")
        assert (reply.problems, reply.notes) == ([], ["init-never-ends"])
        return reply["init-never-ends"]

    assert "init container shipper has run for" in wait_for(noted)["message"]


@pytest.mark.parametrize(
    ("kind", "name"), [("Deployment", "healthy"), ("StatefulSet", "ordered"), ("DaemonSet", "daemon")]
)
def test_a_healthy_workload_gives_no_warning_at_any_moment_of_a_rollout(kube, kind, name):
    target = f"{kind}/{name}"
    kube.wait_ready(kind, name)
    assert [code for code in why(kube, target).notes if kind != "DaemonSet"] == []
    change(kube, kind, name, "HOLD=1")
    seen_under_way, opened = [], set()

    def is_over():
        status, text = output(kube, target, "HOLD")
        if status or why(kube, target).problems:
            raise RuntimeError(text)
        seen_under_way.append("~ pods" in text)
        for pod in kube.pods(f"app={name}"):
            is_new = pod["spec"]["containers"][0].get("env") and pod["status"]["phase"] == "Running"
            if is_new and any(seen_under_way) and pod["metadata"]["uid"] not in opened:
                kube.exec(pod["metadata"]["name"], "touch", "/tmp/go")
                opened.add(pod["metadata"]["uid"])
        return text.endswith("No fault found.\n")

    wait_for(is_over, "the rollout")
    assert any(seen_under_way)
    assert ladder(kube, target, "HOLD")["pods"].startswith('✓ "1" in ')


def test_a_finished_job_and_its_pod_give_no_finding(kube):
    kube.wait_ready("Job", "finished")
    name = kube.pods("app=finished")[0]["metadata"]["name"]
    assert why(kube, "job/finished").findings == why(kube, f"pod/{name}").findings == []


def run_cron_job(kube, name, pod=(), **job_spec):
    """Make a CronJob that is never due, and start the Job `NAME-run` from it."""
    spec = {"template": template(name, restartPolicy="Never", **dict(pod)), **job_spec}
    schedule = {"schedule": "0 0 30 2 *", "jobTemplate": {"spec": spec}}
    apply(kube, {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": schedule})
    kube.kubectl("create", "job", f"--from=cronjob/{name}", f"{name}-run")


def test_a_cron_job_whose_pods_are_refused(kube):
    run_cron_job(kube, "refused", {"serviceAccountName": "absent"})
    assert "service account" in cause(kube, "rollout-stuck", "cj/refused")["message"]


def test_a_cron_job_whose_job_failed_and_left_no_pod(kube):
    run_cron_job(kube, "late", {"nodeSelector": {"disk": "absent"}}, activeDeadlineSeconds=1)
    assert "The latest Job late-run failed" in cause(kube, "pod-failed", "cj/late")["message"]


def test_a_failed_job_whose_only_remaining_pod_succeeded(kube):
    script = 'test "$JOB_COMPLETION_INDEX" = 0 || sleep 600'
    counts = {"completionMode": "Indexed", "completions": 2}
    run_cron_job(kube, "half", app(script=script) | {"terminationGracePeriodSeconds": 1}, **counts)
    wait_for(lambda: kube.get("Job", "half-run")["status"].get("succeeded"))
    kube.patch("Job", "half-run", {"spec": {"activeDeadlineSeconds": 1}})
    kube.kubectl("wait", "--for=condition=Failed", "job/half-run", "--timeout=180s")
    wait_for(lambda: [pod["status"]["phase"] for pod in kube.pods("app=half")] == ["Succeeded"])
    assert "The Job failed" in cause(kube, "pod-failed", "job/half-run")["message"]


def test_a_cron_jobs_running_job_keeps_its_template(kube):
    run_cron_job(kube, "nightly")
    [pod] = wait_for(lambda: kube.pods("app=nightly"))
    kube.wait_ready("Pod", pod["metadata"]["name"])
    assert why(kube, "cj/nightly").findings == []

    kube.kubectl("set", "env", "cronjob/nightly", "LEVEL=debug")
    reply = why(kube, "cj/nightly", "LEVEL")
    assert (reply.problems, reply.notes) == ([], ["needs-new-pod"])


def test_a_paused_deployment(kube):
    kube.wait_ready("Deployment", "paused")
    kube.kubectl("rollout", "pause", "deploy/paused")
    assert why(kube, "deploy/paused")["paused"]["severity"] == "note"
    change(kube, "Deployment", "paused")

    finding = cause(kube, "paused", "deploy/paused", "LEVEL")
    assert "by kubectl-rollout" in finding["message"]
    rungs = ladder(kube, "deploy/paused", "LEVEL")
    assert [text[:9] for text in rungs.values()][1:4] == ['✓ "debug"', "✗ not set", "· not set"]
    cause(kube, "paused", f"pod/{kube.pods('app=paused')[0]['metadata']['name']}", "LEVEL")
    without_pods = kube.user([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}])
    cause(without_pods, "paused", "deploy/paused")

    follow(kube, finding)
    mended(kube, "deploy/paused", "LEVEL", "--exec")


@pytest.mark.parametrize(("kind", "name"), [("DaemonSet", "manual"), ("ReplicaSet", "bare")])
def test_pods_that_are_replaced_only_on_delete(kube, kind, name):
    change(kube, kind, name)
    finding = cause(kube, "on-delete", f"{kind}/{name}", "LEVEL")
    assert ladder(kube, f"{kind}/{name}", "LEVEL")["pods"].startswith(f"✗ not set in {name}-")
    follow(kube, finding)
    mended(kube, f"{kind}/{name}", "LEVEL")


def test_a_partition(kube):
    change(kube, "StatefulSet", "held")
    finding = cause(kube, "partition", "sts/held")
    assert "holds pod held-0 " in finding["message"]
    follow(kube, finding)
    mended(kube, "sts/held", "LEVEL")


def test_a_quota_that_refuses_the_new_pod(kube):
    limited = kube.new_namespace()
    limited.kubectl("create", "quota", "pods", "--hard=pods=1")
    wait_for(lambda: limited.get("ResourceQuota", "pods").get("status"))
    apply(limited, deployment())
    change(limited, "Deployment", "web")
    assert "exceeded quota" in cause(limited, "rollout-stuck", "deploy/web", "LEVEL")["message"]


def test_repeated_tolerations(kube):
    kube.wait_ready("Deployment", "repeated")
    follow(kube, cause(kube, "duplicate-toleration", "deploy/repeated"))
    assert len(kube.get("Deployment", "repeated")["spec"]["template"]["spec"]["tolerations"]) == 1


def test_a_daemon_set_that_stays_off_a_tainted_node(kube):
    kube.wait_ready("DaemonSet", "daemon")
    reply = why(kube, "ds/daemon")
    assert (reply.problems, reply.notes) == ([], ["untolerated-taint"])
    assert reply["untolerated-taint"]["fix"].endswith(f"--toleration {CONTROL_PLANE}:NoSchedule")
    assert "another value" in cause(kube, "untolerated-taint", "ds/mistolerant")["message"]
    assert "list nodes" in why(kube.user(cluster_role="view"), "ds/daemon")["not-checked"]["fix"]


def test_a_daemon_set_that_fits_no_node(kube):
    wait_for(lambda: "no-pods" in why(kube, "ds/nowhere").notes, "the controller to count the nodes")
    assert why(kube, "ds/nowhere").problems == []


@pytest.mark.parametrize(
    ("target", "code", "words"),
    [
        ("deploy/no-image", "rollout-stuck", "cannot get its image test.local/absent:1"),
        ("sts/refused", "rollout-stuck", 'serviceaccount \\"absent\\" not found'),
        ("deploy/no-key", "missing-config", "couldn't find key ABSENT"),
        ("deploy/no-volume", "missing-config", "volume tls cannot be mounted"),
        ("deploy/endless", "init-never-ends", "init container shipper runs `while true`"),
        ("job/failed", "pod-failed", "exited with an error"),
        ("deploy/huge", "rollout-stuck", "Insufficient cpu"),
        ("deploy/crashing", "rollout-stuck", "crash loop (exit status 3"),
    ],
)
def test_pods_that_do_not_come_up_also_under_the_view_role(kube, target, code, words):
    for user in (kube.user(cluster_role="view"), kube):
        assert words in json.dumps(cause(user, code, target))


def test_a_taint_on_the_only_node_that_fits(kube):
    follow(kube, cause(kube, "untolerated-taint", "deploy/tainted"))
    mended(kube, "deploy/tainted")
