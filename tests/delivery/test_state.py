"""What makes a revision, and reading a delivery from a status."""

from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.state import (
    UNKNOWN_REVISION,
    Delivery,
    Outcome,
    delivery_of,
    read_delivery,
    revision_name,
    spec_of,
    with_spec,
)

SPEC = {"target": "Workloads", "priority": 1}


def test_suspend_rollout_and_exclude_are_no_part_of_a_revision():
    steered = SPEC | {"suspend": False, "rollout": {"canary": 1}, "match": {"exclude": {"names": ["a"]}}}
    assert revision_name(steered) == revision_name(SPEC) != revision_name(SPEC | {"match": {"names": ["a"]}})
    delivery = with_spec(Delivery(), SPEC)
    assert spec_of(delivery, delivery.revision, steered | {"priority": 2}) | {"suspend": False} == steered


def test_an_edit_waits_while_the_graft_is_suspended():
    delivery = with_spec(Delivery(), SPEC)
    assert with_spec(delivery, SPEC | {"priority": 2, "suspend": True}) == delivery
    assert with_spec(Delivery(), SPEC | {"suspend": True}).revision == ""


def test_what_the_first_release_had_delivered_is_good():
    def status(applied, generation):
        return {"conditions": [{"type": "Applied", "status": applied, "observedGeneration": generation}]}

    assert delivery_of(SPEC, status("True", 3), 3).good
    for unfinished in (status("False", 3), status("True", 2)):
        delivery = delivery_of(SPEC, unfinished, 3)
        assert (delivery.good, delivery.fallback) == (False, UNKNOWN_REVISION)


def test_the_stored_format_opens():
    turn = {"workload": ["Deployment", "shop", "web"], "revision": "r2", "purpose": "Trial", "wasWell": True}
    failure = {"workload": turn["workload"], "code": "rollout-stuck", "message": "It crashes."}
    stored = {"revision": "r2", "fallback": "r1", "fallbackIn": {"lab": ""}, "addedLater": 1}
    delivery = read_delivery(
        {"rollout": stored | {"turns": [turn | {"outcome": "Failed"}], "failures": [failure]}}, 2
    )
    assert [delivery.fallback_for(namespace) for namespace in ("shop", "lab")] == ["r1", ""]
    assert delivery.turns[0].outcome is Outcome.FAILED
    assert delivery.failures[0].workload == ObjectKey("Deployment", "shop", "web")
    assert revision_name(SPEC) == "d877489ebb"
