"""The verdict on one workload, from objects written out here: no cluster."""

import copy

import pytest
from msgspec import structs

from podgraft.delivery.dropped_values import earlier_revision
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.settings import ServeSettings
from podgraft.delivery.state import Delivery, Failure, revision_name, with_spec, write_delivery
from podgraft.delivery.stored import Catalog, read_stored
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.wording import whole_lists
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.kube.codes import Code
from podgraft.live.status import plans
from podgraft.live.status.judge import judge_workload
from podgraft.live.status.model import GraftContext, KnownGraft, Reason
from tests.server.harness import graft
from tests.support import workloads

MADE = "2026-01-01T00:00:00Z"


def placed(obj):
    name = obj["metadata"]["name"]
    obj["metadata"] |= {"namespace": "shop", "uid": name, "generation": 1, "creationTimestamp": MADE}
    return obj


def stored(status=None, **spec):
    obj = placed(graft(**{"env": {"MODE": "on"}, **spec})) | {"status": status or {}}
    kept = read_stored(obj, None, allow_unknown_fields=False, namespaced_cel=True)
    assert kept.graft, kept.problem
    return KnownGraft(kept.graft, kept, since=2e9)


def context(*known, **fields):
    return GraftContext(
        grafts={each.graft.id: each for each in known},
        catalog=Catalog(each.graft for each in known),
        facts=Facts(namespace="shop"),
        settings=ServeSettings(),
        tells_replicas_apart=any(plans.can_tell_replicas_apart(each.graft) for each in known),
        **{"is_registered": True, **fields},
    )


def replica_set():
    return placed(workloads.deployment() | {"kind": "ReplicaSet"})


def replicas(owner, number=1):
    """They differ as real ones do: in name, node and token volume."""
    made = []
    for index in range(number):
        pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(owner["spec"]["template"])}
        reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "name": "web", "uid": "web"}
        pod["metadata"] |= {"name": f"web-{index}", "ownerReferences": [reference | {"controller": True}]}
        pod["spec"]["nodeName"] = f"node-{index}"
        pod["spec"]["volumes"] = [{"name": f"kube-api-access-{index:05}", "emptyDir": {}}]
        made.append(placed(pod))
    return made


def verdict(around, workload, pods=None):
    pods = replicas(workload) if pods is None else pods
    (status,) = judge_workload(around, Evidence(workload=workload, now=2e9, pods=pods), lambda refs: {})
    return status


@pytest.mark.parametrize("target", ["Pods", "Workloads"])
@pytest.mark.parametrize("number", [0, 1])
def test_a_graft_that_is_not_in_force_is_stale_even_with_no_pods(target, number):
    web, known = replica_set(), stored(target=target)
    cases = {
        Reason.SUSPENDED: context(stored(target=target, suspend=True)),
        Reason.NOT_SERVED: context(known, is_registered=False),
        Reason.NOT_STORED: context(KnownGraft(known.graft)),
    }
    for reason, around in cases.items():
        assert verdict(around, web, replicas(web, number)).cause.reason is reason


def test_with_no_pods_a_graft_in_force_is_current():
    assert verdict(context(stored()), replica_set(), []).cause is None


def test_a_template_waits_for_the_controller():
    for status, rollout, words in [
        ({}, {}, "may be down"),
        ({"observedGeneration": 1}, {"rollout": {"canary": 1}}, "once the canaries have passed"),
    ]:
        cause = verdict(context(stored(status, target="Workloads", **rollout)), replica_set()).cause
        assert cause.reason is Reason.WAITING and words in cause.finding.message


def test_a_halted_rollout_names_the_workload_that_failed():
    fields = {"target": "Workloads", "rollout": {"onFailure": "Halt"}}
    spec = graft(env={"MODE": "on"}, **fields)["spec"]
    failure = Failure(ObjectKey("Deployment", "shop", "cart"), Code.ROLLOUT_STUCK, "It crashes.")
    delivery = structs.replace(with_spec(Delivery(), spec), failures=(failure,))
    assert delivery.revision == revision_name(spec)
    known = stored({"observedGeneration": 1, "rollout": write_delivery(delivery)}, **fields)
    cause = verdict(context(known), replica_set()).cause
    assert cause.reason is Reason.HALTED and "shop/cart failed with it: It crashes." in cause.finding.message


def test_a_deleted_graft_is_withdrawn_only_if_its_kind_could_be_listed():
    known = stored(target="Workloads")
    web = plan([known.graft], Target(replica_set(), live=True)).result
    assert verdict(context(known), web).cause is None
    assert verdict(context(), web).cause.reason is Reason.WITHDRAWN
    assert verdict(context(unlisted_kinds=["ClusterGraft"]), web).cause.reason is Reason.WITHDRAWN
    assert verdict(context(unlisted_kinds=["Graft"]), web).cause is None


def test_replicas_share_a_plan_and_one_that_differs_does_not(monkeypatch):
    planned, real = [], plans.pod_states
    monkeypatch.setattr(plans, "pod_states", lambda *args: planned.append(args) or real(*args))
    web = replica_set()
    pods = replicas(web, 6)
    pods[3]["spec"]["containers"][0]["env"] = [{"name": "MODE", "value": "on"}]
    status = verdict(context(stored()), web, pods)
    assert len(planned) == 2
    assert (status.current_pods, status.stale_pods) == (1, ("web-0", "web-1", "web-2", "web-4", "web-5"))
    verdict(context(stored(match={"when": "true"})), web, pods)
    assert len(planned) == 2 + 6


def test_a_cause_can_name_every_pod():
    web = replica_set()
    assert "and 4 more" in verdict(context(stored()), web, replicas(web, 6)).cause.finding.message
    with whole_lists():
        assert "web-4 and web-5" in verdict(context(stored()), web, replicas(web, 6)).cause.finding.message


def edited(old, new):
    """A graft whose status has the revision before its last edit."""
    delivery = structs.replace(with_spec(Delivery(), graft(**old)["spec"]), good=True)
    known = stored({"rollout": write_delivery(delivery)}, **{"env": None, **new})
    return known._replace(earlier=earlier_revision(known.stored))


def pods_made_with(old, owner):
    return [plan([parse_graft(graft(**old))], Target(pod)).result for pod in replicas(owner)]


ON = {"env": {"MODE": "on"}}
VOLUME = {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}}


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ({"env": {"MODE": "on", "B": "2"}}, ON, "env[B]"),
        ({"env": {"MODE": "on", "B": "2"}}, ON | {"suspend": True}, "env[B]"),
        ({"template": VOLUME, "sidecars": [{"name": "s", "image": "s"}]}, {"template": VOLUME}, "[s].image"),
        ({"template": VOLUME | {"metadata": {"labels": {"a": "b"}}}}, {"template": VOLUME}, "labels"),
        (
            {"template": {"metadata": {"labels": {"a": "b"}}} | VOLUME},
            {"template": {"metadata": {"labels": {"a": "b"}}}},
            "volumes[scratch]",
        ),
        (ON | {"remove": {"spec": {"priorityClassName": True}}}, ON, "priorityClassName"),
    ],
)
def test_a_pod_that_has_what_the_last_edit_dropped_is_stale(old, new, place):
    web = replica_set()
    web["spec"]["template"]["spec"]["priorityClassName"] = "own"
    around = context(edited(old, new))
    status = verdict(around, web, pods_made_with(old, web))
    assert status.stale_pods == ("web-0",) and place in status.cause.finding.message
    assert status.cause.reason is (Reason.SUSPENDED if "suspend" in new else Reason.OLDER)
    assert verdict(around, web, pods_made_with(new, web)).cause is None


def test_a_dropped_value_that_a_new_pod_would_have_too_is_current():
    old, web = {"env": {"MODE": "on", "B": "2"}}, replica_set()
    known, [pod] = edited(old, ON), pods_made_with(old, web)

    later = pod | {"metadata": pod["metadata"] | {"creationTimestamp": "2026-01-01T00:00:01Z"}}
    assert verdict(context(known), web, [later]).cause is None

    other = stored(name="other", env={"B": "2"})
    evidence = Evidence(workload=web, now=2e9, pods=[pod])
    assert [each.cause for each in judge_workload(context(known, other), evidence, lambda refs: {})] == [
        None,
        None,
    ]

    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "B", "value": "2"}]
    assert verdict(context(known), web, [pod]).cause is None
