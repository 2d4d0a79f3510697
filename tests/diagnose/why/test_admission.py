"""Changes that a webhook makes or undoes."""

import pytest

from podgraft.diagnose.other_writers import writers_of
from tests.diagnose.why.asking import app, apply, cause, env, ladder, output, stage, why
from tests.support.pod_identity import add_pod_identity
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, deployment, pod


def meddle(pod):
    """Each workload has its own trouble with this one webhook."""
    name, spec = pod["metadata"]["labels"]["app"], pod["spec"]
    if name == "stripped":
        spec["containers"][0]["env"] = env(OTHER="2", OPTS="-a -b")
    elif name == "old-structs":
        del spec["initContainers"][0]["restartPolicy"]
    return add_pod_identity(pod) if name in ("identity", "half") else pod


@pytest.fixture(scope="module")
def kube():
    with stage(deployment("half"), pod("early")) as kube:
        kube.wait_ready("Deployment", "half")
        with mutating_webhook(kube, meddle, name="meddler"):
            apply(
                kube,
                deployment("identity"),
                pod("stripped", schedulerName="none", **app(env=env(LEVEL="debug"))),
                deployment("stripped", **app(env=env(LEVEL="debug", OTHER="1", OPTS="-a"))),
                deployment("old-structs", initContainers=[container("proxy", restartPolicy="Always")]),
            )
            kube.kubectl("scale", "deploy/half", "--replicas=2")
            for name in ("identity", "stripped", "half"):
                kube.wait_ready("Deployment", name)
            yield kube


def test_what_admission_adds_is_a_note(kube):
    reply = why(kube, "deploy/identity")
    assert (reply.problems, reply.notes) == ([], ["changed-at-admission"])
    assert "env[AWS_STS_REGIONAL_ENDPOINTS]" in reply["changed-at-admission"]["message"]
    assert "meddler.example.com" in reply["changed-at-admission"]["message"]
    assert why(kube, "deploy/identity", "AWS_REGION").problems == []
    assert why(kube, "deploy/stripped", "OPTS").problems == []


def test_what_admission_takes_away_or_overwrites(kube):
    assert (
        "removed containers[app].env[LEVEL]"
        in cause(kube, "changed-at-admission", "deploy/stripped")["message"]
    )
    assert 'changed "1" to "2"' in cause(kube, "changed-at-admission", "deploy/stripped", "OTHER")["message"]
    assert "removed LEVEL" in cause(kube, "changed-at-admission", "pod/stripped", "LEVEL")["message"]
    rungs = ladder(kube, "deploy/stripped", "LEVEL")
    assert (rungs["revision"][:9], rungs["pods"][:9]) == ('✓ "debug"', "✗ not set")

    reply = why(kube.user(cluster_role="view"), "deploy/stripped", "LEVEL")
    assert reply.problems == ["changed-at-admission"]
    assert "list mutatingwebhookconfigurations" in reply["not-checked"]["fix"]


def test_a_pod_that_the_webhook_missed(kube):
    assert (
        "It missed pod half-" in cause(kube, "changed-at-admission", "deploy/half", "AWS_REGION")["message"]
    )


def test_a_webhook_that_drops_the_sidecars_restart_policy(kube):
    assert "has lost `restartPolicy" in cause(kube, "sidecar-unsupported", "deploy/old-structs")["message"]


def test_a_webhook_that_injects_on_update(kube):
    def inject(pod):
        pod["spec"]["containers"][0]["env"] = env(TOKEN="injected-s3cret")
        return pod

    before = kube.wait_ready("Pod", "early")
    assert why(kube, "pod/early").findings == []
    with mutating_webhook(kube, inject, name="injector", operations=["UPDATE"]) as webhook:
        message = cause(kube, "webhook-breaks-updates", "pod/early")["message"]
        assert "s3cret" not in output(kube, "pod/early")[1]
        assert all(review["dryRun"] for review in webhook.reviews)
        assert kube.kubectl("label", "pod/early", "a=b", check=False).returncode
    assert "pod updates may not change fields" in message
    assert message.endswith("may be the cause: injector.example.com.")
    # The kubelet may write the status again at any time.
    assert writers_of(kube.get("Pod", "early")) == writers_of(before)
