"""What a pod made now would get, by a dry run, and who is blamed for it."""

import itertools

import pytest

from tests.diagnose.why.asking import apply, cause, env, follow, mended, output, stage, why
from tests.support.pod_identity import add_pod_identity
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, deployment, pod, stateful_set

ROLE = "AWS_ROLE_ARN"
# The workloads that the webhook gives an identity, as a ServiceAccount's annotation would.
WITH_ROLE = {"losing"}
SERIAL = itertools.count()


def identity(made):
    name = made["metadata"]["labels"]["app"]
    if name == "random":
        made["spec"]["containers"][0]["env"] = env(NONCE=str(next(SERIAL)))
        made["spec"]["volumes"].append({"name": f"scratch-{next(SERIAL)}", "emptyDir": {}})
    if name == "named":
        made["spec"]["containers"][0]["env"] = env(SELF=made["metadata"].get("name", ""))
    return add_pod_identity(made) if name in WITH_ROLE else made


@pytest.fixture(scope="module")
def kube():
    with stage() as kube, mutating_webhook(kube, identity, name="identity"):
        # Any object that is no workload can stand for an operator's resource.
        owner = kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}})
        owned = pod("db-1")
        owned["metadata"]["ownerReferences"] = [
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "name": "db",
                "uid": owner["metadata"]["uid"],
                "controller": True,
            }
        ]
        kube.create(owned)
        names = ("uploader", "losing", "random", "shared")
        apply(kube, *map(deployment, names), deployment("idle", 0), stateful_set("named"))
        for name in names:
            kube.wait_ready("Deployment", name)
        kube.wait_ready("StatefulSet", "named")
        kube.wait_ready("Pod", "db-1")
        WITH_ROLE.symmetric_difference_update({"uploader", "losing", "idle", "db-1", "shared"})
        yield kube


def test_only_a_restart_is_needed(kube):
    found = cause(kube, "stale-admission", "deploy/uploader", ROLE)
    assert "Only a restart is needed. That is the work of webhook identity.example.com" in found["message"]
    assert f"env[{ROLE}]" in str(why(kube, "deploy/uploader", ROLE).findings)
    assert cause(kube, "stale-admission", "deploy/uploader")["fix"] == found["fix"]

    unsure = why(kube.user(cluster_role="view"), "deploy/uploader", ROLE)
    assert any("create pods (for a dry run)" in each["fix"] for each in unsure.findings)
    assert "usually comes from the EKS pod identity webhook" in unsure["not-applied"]["message"]

    follow(kube, found)
    mended(kube, "deploy/uploader", ROLE)


def test_of_two_webhooks_both_are_only_suspects(kube):
    with mutating_webhook(kube, lambda made: made, name="bystander"):
        message = cause(kube, "stale-admission", "deploy/shared", ROLE)["message"]
    assert "usually come from the EKS pod identity webhook" in message
    assert message.endswith("may be the cause: bystander.example.com and identity.example.com.")


def test_a_restart_is_not_advised_where_it_would_lose_the_variable(kube):
    found = cause(kube, "stale-admission", "deploy/losing", ROLE)
    assert (f"would lack {ROLE}" in found["message"], "rollout restart" in found["fix"]) == (True, False)
    assert why(kube, "deploy/losing").problems == []


@pytest.mark.parametrize("target", ["deploy/random", "deploy/random NONCE", "sts/named", "sts/named SELF"])
def test_what_differs_between_any_two_pods_is_not_staleness(kube, target):
    reply = why(kube, *target.split())
    assert (reply.problems, reply.notes) == ([], ["changed-at-admission"])


def test_a_workload_with_no_pods_is_not_told_to_set_what_admission_gives(kube):
    reply = why(kube, "deploy/idle", ROLE)
    assert (reply.problems, reply.notes) == ([], ["changed-at-admission"])


def test_a_pod_that_an_operator_owns(kube):
    assert "operator of ConfigMap/db" in cause(kube, "stale-admission", "pod/db-1", ROLE)["fix"]
    assert "owner's own settings" in cause(kube, "not-applied", "pod/db-1", "OTHER")["fix"]
    assert ", owned by ConfigMap/db\n" in output(kube, "pod/db-1")[1]
    assert f"Pod/{kube.namespace}/db-1 (1 pod)" in output(kube, "--env", ROLE)[1]


def test_the_namespace_changed_under_running_pods(kube):
    strict = kube.new_namespace()
    apply(strict, deployment(containers=[container()]))
    strict.wait_ready("Deployment", "web")
    limits = {"limits": [{"type": "Container", "default": {"memory": "64Mi"}}]}
    strict.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"}, "spec": limits})
    reply = why(strict, "deploy/web")
    assert (reply.problems, "A LimitRange sets" in reply["stale-admission"]["message"]) == ([], True)

    strict.kubectl("label", "namespace", strict.namespace, "pod-security.kubernetes.io/enforce=restricted")
    assert "would be refused" in cause(strict, "stale-admission", "deploy/web")["message"]
