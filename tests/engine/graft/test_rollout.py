"""`spec.rollout` and `spec.suspend` are read, checked, and change no plan."""

import pytest

from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.engine.graft.rollout import CanarySize, OnFailure, RolloutSpec


def graft(**spec):
    return parse_graft(
        {"apiVersion": "podgraft.dev/v1", "kind": "Graft", "metadata": {"name": "g"}, "spec": spec}
    )


def test_nothing_is_assumed_when_nothing_is_written():
    assert (graft().rollout, graft().suspend) == (RolloutSpec(), False)


def test_every_field_is_read():
    selector = {"matchLabels": {"tier": "test"}}
    written = {"canary": "10%", "canarySelector": selector, "soak": "1m30s", "onFailure": "Rollback"}
    parsed = graft(rollout=written, suspend=True)
    assert parsed.suspend
    assert parsed.rollout == RolloutSpec(
        canary=CanarySize(10, percent=True), canary_selector=selector, soak=90, on_failure=OnFailure.ROLLBACK
    )


@pytest.mark.parametrize(
    ("canary", "workloads", "expected"), [(2, 50, 2), ("10%", 50, 5), ("1%", 3, 1), ("0%", 3, 0)]
)
def test_a_percentage_is_rounded_up(canary, workloads, expected):
    assert graft(rollout={"canary": canary}).rollout.canary.of(workloads) == expected


@pytest.mark.parametrize(
    ("rollout", "complaint"),
    [
        ({"canary": -1}, "spec.rollout.canary: write a number"),
        ({"canary": "101%"}, "spec.rollout.canary: write a number"),
        ({"canary": "some"}, "spec.rollout.canary: write a number"),
        ({"soak": "30"}, "spec.rollout.soak: write a duration"),
        ({"soak": 30}, "spec.rollout.soak: expected text"),
        ({"onFailure": "rollback"}, "did you mean 'Rollback'"),
        ({"canarySelector": {"matchLabels": {"a": "b"}}}, "set canary to 1 or more"),
        ({"canaries": 1}, "unknown field 'canaries'"),
    ],
)
def test_a_mistake_is_named(rollout, complaint):
    with pytest.raises(GraftError, match=complaint):
        graft(rollout=rollout)
