"""Judging the pods of known kinds that make them through another workload."""

import pytest

from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.other_kinds import judge_other_kind, pods_of, with_usual_status
from podgraft.diagnose.rollout.status import RolloutState
from podgraft.diagnose.wording import reference
from podgraft.kube.other_kinds import view_of


def template(image):
    return {"spec": {"containers": [{"name": "app", "image": image}]}}


def custom(api_version, kind, status, **spec):
    metadata = {"name": "web", "namespace": "shop", "uid": "u", "generation": 2}
    spec |= {"template": template("app:2")}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def pod(image, owner, **labels):
    references = [{"kind": "ReplicaSet", "name": owner, "uid": owner, "controller": True}]
    metadata = {"name": f"{owner}-x", "uid": f"{owner}-x", "labels": labels, "ownerReferences": references}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return {"kind": "Pod", "metadata": metadata, "status": status, **template(image)}


def judged(obj, pods):
    view = with_usual_status(view_of(obj, ("spec", "template")))
    status = judge_other_kind(Evidence(workload=view, now=0, pods=pods_of(view, pods)), template("app:1"), ())
    return status.state is RolloutState.DONE and not status.findings


@pytest.mark.parametrize(
    ("observed", "ready", "revisions", "proved"),
    [(2, "True", [2], True), (1, "True", [2], False), (2, "Unknown", [2], False), (2, "True", [1, 2], False)],
)
def test_knatives_pods_go_by_their_revision_whatever_it_makes_of_the_image(
    observed, ready, revisions, proved
):
    status = {"observedGeneration": observed, "latestCreatedRevisionName": "web-2"}
    service = custom(
        "serving.knative.dev/v1", "Service", status | {"conditions": [{"type": "Ready", "status": ready}]}
    )
    pods = [pod("app@sha256:0", f"rs-{n}", **{"serving.knative.dev/revision": f"web-{n}"}) for n in revisions]
    assert judged(service, pods) == proved


@pytest.mark.parametrize(
    ("pods", "proved"),
    [
        ([pod("app:2", "web-2"), pod("app:1", "another-1")], True),
        ([pod("app:2", "web-2"), pod("app:1", "web-1")], False),
        ([], False),
    ],
)
def test_a_deployment_config_needs_all_its_own_pods_updated(pods, proved):
    config = custom("apps.openshift.io/v1", "DeploymentConfig", {"observedGeneration": 2}, replicas=1)
    assert judged(config, pods) == proved


def test_a_fix_names_the_kind_with_its_group():
    assert reference(custom("example.com/v1", "Trainer", {})) == "trainer.example.com/web"
