"""A stored graft that an earlier release took goes on working, though it would be refused now."""

import pytest
import yaml

from podgraft import GraftError
from podgraft.delivery.stored import parse_revision, parse_submitted, read_stored
from podgraft.engine.inputs import Facts
from podgraft.kube.fields.patch import apply_patch
from podgraft.server.controller.status.build import status_of
from podgraft.server.controller.status.inputs import StatusInputs
from podgraft.server.registration.sync import InForce
from podgraft.server.state.static import View
from podgraft.server.webhook.mutation import mutate
from podgraft.server.webhook.review import AdmissionRequest
from tests.engine.builders import pod, variables

MARK = {"name": "*", "env": [{"name": "GRAFTED", "value": "1"}]}


def document(pod_spec="{}", container="{}", **spec):
    template = {"spec": yaml.safe_load(pod_spec) | {"containers": [MARK | yaml.safe_load(container)]}}
    return {
        "apiVersion": "podgraft.dev/v1",
        "kind": "ClusterGraft",
        "metadata": {"name": "old", "uid": "u", "generation": 1, "creationTimestamp": "then"},
        "spec": {"failurePolicy": "Fail", "template": template, **spec},
    }


def stored_as(obj):
    return read_stored(obj, None, allow_unknown_fields=False)


def admit(obj, minor):
    view = View(list(stored_as(obj).served.values()), Facts(kube_version=(1, minor)))
    return mutate(view, AdmissionRequest("u", "CREATE", "shop", object=pod()))


WORKED = {
    "glob under remove": document(remove={"spec": {"volumes": [{"name": "tmp-*"}]}}),
    "glob under images": document(images=[{"from": "docker.io/*", "to": "mirror.io/*"}]),
    "wrong value in a gated field": document("schedulingGates: [{name: not valid}]"),
    "wrong choice in a gated field": document(
        container="resizePolicy: [{resourceName: cpu, restartPolicy: Never}]"
    ),
    "too large": document(container=f"args: [{'x' * 300_000}]"),
}


@pytest.mark.parametrize("name", WORKED)
def test_it_still_reaches_pods_and_its_status_names_the_mistake(name):
    obj = WORKED[name]
    with pytest.raises(GraftError) as refused:
        parse_submitted(obj, allow_unknown_fields=False)
    verdict = admit(obj, 26 if "value" in name else 29)
    assert variables(apply_patch(pod(), verdict.patch)) == ["GRAFTED=1"]

    stored = stored_as(obj)
    inputs = StatusInputs(states={}, delivery=stored.delivery)
    status, _ = status_of(stored, inputs, InForce(frozenset({("u", 1)})), (), "now")
    assert status["conditions"][0]["reason"] == "Registered"
    assert [found["code"] for found in status["findings"]] == ["invalid"]
    assert status["findings"][0]["message"].endswith(str(refused.value))
    assert parse_revision(stored, stored.delivery, stored.delivery.revision)


@pytest.mark.parametrize("name", ["wrong value in a gated field", "wrong choice in a gated field"])
def test_where_the_field_is_kept_the_pod_is_refused_and_does_not_escape(name):
    assert "has failurePolicy: Fail" in admit(WORKED[name], 34).refusal


def test_one_that_makes_every_pod_invalid_is_left_out_with_a_warning():
    verdict = admit(document("hostname: Web", failurePolicy="Ignore"), 34)
    assert not verdict.patch and not verdict.refusal and "'Web' must be" in verdict.warnings[0]


def test_a_field_that_the_cluster_does_not_have_yet_costs_only_that_field():
    verdict = admit(document("securityContext: {appArmorProfile: {type: RuntimeDefault}}"), 29)
    assert variables(apply_patch(pod(), verdict.patch)) == ["GRAFTED=1"]
    assert "feature-gate" in verdict.warnings[0] and "came with Kubernetes 1.30" in verdict.warnings[0]
    # Without its only action, the hook would be invalid.
    assert admit(document(container="lifecycle: {preStop: {sleep: {seconds: 5}}}"), 28).refusal


@pytest.mark.parametrize("obj", [document("hostnme: web"), document(container="image: 'mirror.io/*'")])
def test_one_that_never_worked_is_not_used(obj):
    stored = stored_as(obj)
    assert stored.graft is None and stored.problem.startswith("spec.template.spec.")


@pytest.mark.parametrize("allowed", [False, True])
def test_a_namespaced_graft_with_cel_is_in_force_only_where_that_is_allowed(allowed):
    obj = document(match={"when": "size(pod.spec.containers) == 1"}) | {"kind": "Graft"}
    obj["metadata"]["namespace"] = "shop"
    stored = read_stored(obj, None, allow_unknown_fields=False, namespaced_cel=allowed)
    assert (stored.graft is not None) == allowed
