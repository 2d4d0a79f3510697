"""A graft's status, from given inputs and with no cluster."""

import pytest

from podgraft import Target, plan
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.pod_state import SyncState, findings_about, judge_pod
from podgraft.delivery.policy import Halt, Phase
from podgraft.delivery.state import Delivery, Failure, Outcome, Purpose, Turn
from podgraft.delivery.stored import Catalog, read_stored
from podgraft.delivery.turns import Need, Work
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.server.controller.object_states import ByGraft, ObjectState
from podgraft.server.controller.status.build import status_of
from podgraft.server.controller.status.inputs import StatusInputs
from podgraft.server.registration.sync import InForce
from tests.server.harness import graft
from tests.support import workloads

WEB, POD, OLD_POD = (
    ObjectKey(kind, "shop", name) for kind, name in (("Deployment", "web"), ("Pod", "a"), ("Pod", "b"))
)
CRASH = Finding(Code.ROLLOUT_STUCK, Severity.ERROR, "", "", "It crashes.", "kubectl delete pod a")
CURRENT, STALE, PENDING = (ObjectState(SyncState(sync), WEB) for sync in ("current", "stale", "pending"))
DELIVERED = {WEB: CURRENT, POD: CURRENT}
FAILED = Delivery(revision="r", failures=(Failure(WEB, CRASH.code, CRASH.message),))


def turn(**fields):
    return Delivery(
        revision="r", turns=(Turn(workload=WEB, revision="r", purpose=Purpose.DELIVERY, **fields),)
    )


def conditions(spec=(), **inputs):
    document = graft(env={"A": "1"}, namespace="shop", **dict(spec))
    document["metadata"] |= {"uid": "u", "generation": 1, "creationTimestamp": "then"}
    stored = read_stored(document, None, allow_unknown_fields=False)
    given = StatusInputs(**{"states": DELIVERED, "delivery": Delivery(revision="r"), **inputs})
    status, _ = status_of(stored, given, InForce(frozenset({("u", 1)})), (), "now")
    return {each["type"]: each for each in status["conditions"]}


@pytest.mark.parametrize(
    ("inputs", "applied", "degraded"),
    [
        ({}, "Applied", "NoFailure"),
        ({"states": {}}, "NoMatch", "NoFailure"),
        ({"states": DELIVERED | {OLD_POD: STALE}}, "StalePods", "NoFailure"),
        ({"states": {}, "needs": {WEB: Need(Work.DELIVER)}}, "Progressing", "NoFailure"),
        ({"states": {WEB: PENDING}, "phase": Phase.NO_CANARY}, "NoCanary", "NoFailure"),
        ({"states": {WEB: PENDING}, "spec": {"suspend": True}}, "Suspended", "NoFailure"),
        ({"spec": {"suspend": True}}, "Applied", "NoFailure"),
        ({"delivery": turn()}, "Progressing", "NoFailure"),
        ({"delivery": turn(), "spec": {"suspend": True}}, "Applied", "NoFailure"),
        ({"delivery": turn(), "spec": {"suspend": True}, "unready_pods": {POD}}, "Progressing", "NoFailure"),
        ({"unready_pods": {POD}}, "Progressing", "NoFailure"),
        ({"states": DELIVERED | {OLD_POD: CURRENT}, "unready_pods": {POD}}, "Applied", "NoFailure"),
        ({"failing_pods": {POD: CRASH}}, "PodsFailing", "PodsFailing"),
        ({"failing_pods": {OLD_POD: CRASH}}, "Applied", "NoFailure"),
        (
            {"failing_pods": {POD: CRASH}, "delivery": turn(outcome=Outcome.UNPROVEN)},
            "UnwellBefore",
            "NoFailure",
        ),
        (
            {"states": DELIVERED | {OLD_POD: STALE}, "failing_pods": {POD: CRASH, OLD_POD: CRASH}},
            "UnwellBefore",
            "NoFailure",
        ),
        ({"refused": {WEB: CRASH}}, "PodsRefused", "PodsRefused"),
        ({"delivery": FAILED, "halt": Halt(True), "complete": False}, "Halted", "Halted"),
        ({"delivery": FAILED, "halt": Halt(True, rolls_back=True)}, "RolledBack", "RolledBack"),
    ],
)
def test_the_reasons(inputs, applied, degraded):
    found = conditions(**inputs)
    assert (found["Applied"]["reason"], found["Degraded"]["reason"]) == (applied, degraded)
    assert (found["Applied"]["status"] == "True") == (applied in ("Applied", "NoMatch"))
    assert ("Stalled" in found) == (degraded in ("Halted", "RolledBack"))
    if degraded != "NoFailure":
        assert (
            "Deployment/shop/web" in found["Degraded"]["message"]
            and "It crashes." in found["Degraded"]["message"]
        )


def test_the_status_gives_the_command_for_a_stuck_stateful_set():
    found = conditions(delivery=FAILED, halt=Halt(True, rolls_back=True), stuck=[CRASH])
    assert found["Degraded"]["message"].endswith("Run: kubectl delete pod a")


def test_the_status_says_what_follows_once_the_failed_workload_is_deleted():
    deleted = Delivery(revision="r", failures=(Failure(WEB, CRASH.code, CRASH.message, deleted=1),))
    for halt in (Halt(True), Halt(True, rolls_back=True)):
        assert "a new trial begins" in conditions(delivery=deleted, halt=halt)["Degraded"]["message"]
        assert "deleted" not in conditions(delivery=FAILED, halt=halt)["Degraded"]["message"]


def test_a_finding_belongs_to_the_graft_that_caused_it():
    team = graft("team", template={"metadata": {"labels": {"team": "a"}}})
    grafts = [parse_graft(each) for each in (graft("url", env={"URL": "http://$(HOST)"}), team)]
    pod = workloads.pod()
    states = judge_pod(pod, Catalog(grafts), Facts(), lambda chosen, _: plan(chosen, Target(pod)))
    assert {each.name: [found.code for found in state.findings] for each, state in states.items()} == {
        "url": ["unresolved-reference"],
        "team": [],
    }
    mentions = Finding(Code.CONFLICT, Severity.ERROR, "", "", "Graft/team", grafts=("Graft/url",))
    assert findings_about(grafts[1].id, [mentions]) == ()


def test_entering_an_object_replaces_what_was_known_of_it_and_reports_only_changes():
    changed = []
    states = ByGraft(changed.append)
    for values in ({"a": 1, "b": 1}, {"a": 1, "b": 1}, {"a": 2}, {}):
        states.enter(WEB, values)
        assert {graft: states.of(graft)[WEB] for graft in "ab" if states.of(graft)} == values
    assert changed == ["a", "b", "b", "a", "a"]
