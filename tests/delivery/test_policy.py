"""The policy's settings as `apply` and `hook` put them together, and the pace of a removal."""

from podgraft.delivery.fleet import Fleet
from podgraft.delivery.health import Health, HealthState
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import controller_policy, most_cautious
from podgraft.delivery.progress import advance
from podgraft.delivery.state import Delivery, as_removal
from podgraft.delivery.turns import Need, Observation, Work
from podgraft.engine.graft.rollout import CanarySize, OnFailure, parse_rollout
from podgraft.kube.syntax.selectors import selects
from tests.delivery.test_progress import CRASH, WELL
from tests.live.helpers import run


def test_of_several_grafts_the_most_cautious_settings_count():
    written = [
        {"canary": 2, "canarySelector": {"matchLabels": {"a": "1"}}, "onFailure": "Continue"},
        {"canary": "50%", "canarySelector": {"matchLabels": {"b": "1"}}, "soak": "1m"},
    ]
    merged = most_cautious([parse_rollout(each) for each in written], 10)
    assert (merged.canary, merged.soak, merged.on_failure) == (CanarySize(50, True), 60, OnFailure.HALT)
    assert [selects(merged.canary_selector, labels) for labels in ({"a": "1"}, {"a": "1", "b": "1"})] == [
        False,
        True,
    ]


def test_a_hook_passes_the_rollout_flags_on():
    flags = ["--canary=10%", "--soak=0s", "--on-failure=rollback"]
    printed = run("hook", "deploy/web", "--env=A=1", "--image=podgraft:1", "--for=plain", *flags).stdout
    assert [flag for flag in flags if flag in printed] == flags


def test_a_removal_frees_unwell_workloads_first_and_halts_while_one_fails_without_the_graft():
    a, b, broken = (ObjectKey("Deployment", "shop", name) for name in ("a", "b", "broken"))
    seen = {each: Observation(CRASH if each == broken else WELL, 0, 0, "with") for each in (a, b, broken)}
    needs, delivery, order = dict.fromkeys(seen, Need(Work.DELIVER)), as_removal(Delivery()), []

    def steps(start, end):
        nonlocal delivery
        for now in range(start, end):
            delivery = advance(delivery, controller_policy(None, 1), Fleet(needs, {}, seen.get), now)[0]
            for workload in (turn.workload for turn in delivery.rolling if turn.workload in needs):
                del needs[workload]
                order.append(workload)
                seen[workload] = Observation(CRASH if workload == a else WELL, now, now, "without")

    steps(100, 200)
    assert order == [broken, a]
    seen[a] = seen[a]._replace(health=Health(HealthState.NO_PODS))
    steps(200, 210)
    assert order == [broken, a, b]
