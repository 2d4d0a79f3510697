"""The answer that is kept for a workload's replicas is the one that each would have got by itself."""

import json

import pytest

from podgraft import Facts, parse_graft
from podgraft.server.state.static import View
from podgraft.server.webhook import admission
from podgraft.server.webhook.admission import AdmissionRequest, mutate
from tests.server.harness import graft
from tests.support import workloads

OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
SIDECAR = {"name": "shipper", "image": "shipper", "inherit": {"env": True, "volumeMounts": True}}
INHERITS = graft(sidecars=[SIDECAR], env={"NS": "$(podgraft.namespace)"})


def replica(token="aaaaa", value="1", time="1"):
    volume = f"kube-api-access-{token}"
    app = workloads.container(
        env=[{"name": "A", "value": value}], volumeMounts=[{"name": volume, "mountPath": "/token"}]
    )
    pod = workloads.pod(containers=[app], volumes=[{"name": volume, "projected": {}}])
    pod["metadata"] |= {"ownerReferences": [OWNER], "managedFields": [{"time": time}]}
    return pod


def view_of(document):
    return View([parse_graft(document)], Facts())


def answer(view, pod, namespace="shop"):
    verdict = mutate(view, AdmissionRequest("u", "CREATE", namespace, object=pod))
    return json.dumps([verdict.patch, verdict.warnings, verdict.refusal])


@pytest.fixture
def plans(monkeypatch):
    made, plan_with = [], admission.plan_with
    monkeypatch.setattr(admission, "plan_with", lambda *args: made.append(args) or plan_with(*args))
    return made


def test_replicas_are_planned_once_and_each_gets_its_own_token_volume(plans):
    view = view_of(INHERITS)
    answer(view, replica())
    second = answer(view, replica("bbbbb", time="2"))
    assert len(plans) == 1
    assert "kube-api-access-bbbbb" in second
    assert second == answer(view_of(INHERITS), replica("bbbbb"))


@pytest.mark.parametrize(("pod", "namespace"), [(replica(value="2"), "shop"), (replica(), "other")])
def test_any_other_difference_is_planned_anew(pod, namespace):
    view = view_of(INHERITS)
    first = answer(view, replica())
    assert first != answer(view, pod, namespace) == answer(view_of(INHERITS), pod, namespace)


def test_a_finding_that_names_the_token_volume_is_not_kept():
    careless = graft(remove={"spec": {"volumes": True}})
    view = view_of(careless)
    for token in ("aaaaa", "bbbbb"):
        assert f"named kube-api-access-{token}" in answer(view, replica(token))


def test_a_graft_that_names_a_token_volume_tells_replicas_apart():
    view = view_of(graft(remove={"spec": {"volumes": [{"name": "kube-api-access-aaaaa"}]}}))
    assert ["invalid-result" in answer(view, replica(token)) for token in ("bbbbb", "aaaaa")] == [False, True]


def test_the_answer_used_longest_ago_is_dropped(plans):
    view = view_of(INHERITS)
    for value in [*range(257), 256, 1, 0]:
        answer(view, replica(value=str(value)))
    assert len(plans) == 258


def test_text_that_only_looks_like_the_token_volume_is_a_difference():
    view = view_of(graft(match={"annotations": {"role": "*-aaaaa"}}, env={"B": "1"}))
    chosen, other = replica("ccccc"), replica("ccccc")
    chosen["metadata"]["annotations"] = {"role": "kube-api-access-aaaaa"}
    other["metadata"]["annotations"] = {"role": "kube-api-access-bbbbb"}
    assert '"name": "B"' in answer(view, chosen)
    assert answer(view, other) == '[[], [], ""]'
