"""Whole deliveries, played through the pure step function on a clock and a fleet of the test's own."""

import random

import msgspec
import pytest

from podgraft.delivery.fleet import Fleet
from podgraft.delivery.health import Health, HealthState
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.policy import Phase, controller_policy
from podgraft.delivery.progress import advance
from podgraft.delivery.serving import serving_of
from podgraft.delivery.state import (
    Delivery,
    as_removal,
    in_case_of_deletion,
    read_delivery,
    revision_name,
    with_spec,
    write_delivery,
)
from podgraft.delivery.turns import Need, Observation, Work, awaits_write
from podgraft.engine.graft.parse import parse_graft
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from tests.server.harness import graft

CRASH = Health(HealthState.FAILING, Finding(Code.ROLLOUT_STUCK, Severity.ERROR, "", "", "It crashes."))
WELL, ROLLING = Health(HealthState.WELL), Health(HealthState.ROLLING)


def keys(namespaces="a", each=10):
    return [ObjectKey("Deployment", namespace, f"w{n}") for namespace in namespaces for n in range(each)]


class World:
    """`fate(workload, revision, age)` gives a workload's health that long after it got the revision."""

    def __init__(self, workloads, width=3):
        self.now, self.width, self.delivery = 1000.0, width, Delivery()
        self.has, self.written_at = dict.fromkeys(workloads, ""), dict.fromkeys(workloads, 0.0)
        self.seen, self.writes, self.most_rolling, self.blind_at = {}, [], 0, 0
        self.bad, self.selected, self.excluded = {}, set(workloads), set()

    def store(self, value, breaks=(), after=0, health=CRASH, **spec):
        document = graft(kind="ClusterGraft", env={"A": value}, target="Workloads", **spec)
        self.graft, self.writes = parse_graft(document), []
        self.delivery = with_spec(self.delivery, document["spec"])
        self.bad[self.delivery.revision] = set(breaks), after, health
        return revision_name(document["spec"])

    def delete(self, workload):
        del self.has[workload]

    def observe(self, workload):
        if workload not in self.has:
            return None
        age, revision = self.now - self.written_at[workload], self.has[workload]
        breaks, after, bad = self.bad.get(revision, ((), 0, None))
        health = ROLLING if age < 2 else bad if workload in breaks and age >= after else WELL
        last = self.seen.get(workload)
        if not last or (last.health, last.template) != (health, revision):
            watched = last.watched_since if last else self.now
            self.seen[workload] = Observation(health, self.now, self.now, revision, watched_since=watched)
        return self.seen[workload]

    def needs(self):
        halt, delivery, needs = self.delivery.halt(self.policy), self.delivery, {}
        for workload, has in self.has.items():
            if halt.covers(workload.namespace) and workload not in self.excluded:
                if has != delivery.revision or halt.rolls_back:
                    needs[workload] = Need(Work.ROLL_BACK if has == delivery.revision else Work.HELD)
            elif has != ("" if workload in self.excluded else delivery.revision):
                needs[workload] = Need(Work.DELIVER, workload in self.selected)
        return needs

    @property
    def policy(self):
        return controller_policy(self.graft, self.width)

    def run(self, seconds, new_leader_every=0):
        for second in range(seconds):
            if new_leader_every and second % new_leader_every == 0:
                stored = msgspec.json.decode(msgspec.json.encode({"rollout": write_delivery(self.delivery)}))
                self.delivery, self.seen = read_delivery(stored, 1), {}
            needs = self.needs()
            current = {each: each in self.selected for each in self.has if each not in needs}
            fleet = Fleet(needs, current, self.observe, self.excluded.__contains__, blind_at=self.blind_at)
            self.delivery, self.phase = advance(self.delivery, self.policy, fleet, self.now)
            needs = self.needs()
            for turn in self.delivery.rolling:
                workload = turn.workload
                if awaits_write(turn, self.delivery.revision, needs.get(workload)):
                    back = needs[workload].work is Work.ROLL_BACK
                    wanted = (
                        self.delivery.fallback_for(workload.namespace) if back else self.delivery.revision
                    )
                    self.has[workload] = "" if workload in self.excluded else wanted
                    self.written_at[workload] = self.now
                    self.writes.append(workload)
            rolling = sum(self.now - at < 2 for at in self.written_at.values())
            self.most_rolling, self.now = max(self.most_rolling, rolling), self.now + 1

    def having(self, revision):
        return [workload for workload, has in self.has.items() if has == revision]

    def served(self, workload):
        return serving_of(self.delivery, self.graft).revision_for(workload)


def test_a_good_revision_reaches_each_workload_once():
    world = World(keys())
    revision = world.store("1")
    world.run(60)
    assert sorted(world.writes) == world.having(revision) == keys()
    assert world.delivery.good and world.most_rolling == 3


@pytest.mark.parametrize("health", [CRASH, ROLLING], ids=["crashes", "never ready"])
def test_by_default_only_the_first_wave_is_touched(health):
    world = World(keys())
    revision = world.store("1", breaks=keys(), health=health)
    world.run(2000)
    assert len(world.having(revision)) == 3 and world.phase is Phase.HALTED
    assert world.served(keys()[9]) == ""


def test_one_failure_in_the_first_wave_keeps_the_others_places_empty():
    world = World(keys())
    world.store("1", breaks=keys()[:1], health=ROLLING)
    world.run(500)
    assert len(world.writes) == 3


@pytest.mark.parametrize(("canary", "touched"), [(1, 1), ("20%", 2), (5, 5)])
def test_canaries_go_alone_and_admission_waits_for_them(canary, touched):
    world = World(keys())
    revision = world.store("1", rollout={"canary": canary})
    world.run(60 if touched > 3 else 30)
    assert len(world.writes) == touched and world.most_rolling <= 3
    assert [world.served(each) for each in (world.writes[0], keys()[9])] == [revision, ""]
    world.run(90)
    assert world.having(revision) == keys() and world.served(keys()[9]) == revision


def test_a_failed_edit_returns_to_the_last_good_revision_and_not_to_a_bad_one():
    world, rollout = World(keys()), {"canary": 1, "onFailure": "Rollback"}
    good = world.store("1", rollout=rollout)
    world.run(90)
    for value in "23":
        world.store(value, breaks=keys(), rollout=rollout)
        world.run(90)
        assert world.writes == keys()[:1] * 2 and world.having(good) == keys()
        assert world.served(keys()[0]) == good


def test_a_second_bad_revision_goes_to_those_that_the_first_broke():
    world = World(keys())
    for value in "12":
        world.store(value, breaks=keys())
        world.run(60)
        assert world.writes == keys()[:3]


def test_a_failure_after_the_soak_halts_too():
    world = World(keys(each=30), width=1)
    world.store("1", breaks=keys()[:1], after=20)
    world.run(300)
    assert len(world.writes) < 6 and world.delivery.halt(world.policy).covers("a")


@pytest.mark.parametrize(("failing", "done"), [("b", "acde"), ("bc", "ade"), ("bcd", "")])
def test_a_good_revision_stops_only_where_it_fails_until_that_is_three_namespaces(failing, done):
    world = World(keys("abcde", 6))
    world.selected = set(keys("a", 1))
    rollout = {"canary": 1, "canarySelector": {"matchLabels": {"a": "b"}}, "onFailure": "Rollback"}
    revision = world.store("1", breaks=keys(failing, 6), rollout=rollout)
    world.run(300)
    assert world.having(revision) == keys(done, 6) and world.most_rolling <= 3


def test_a_namespace_where_the_last_good_revision_failed_does_not_fall_back_on_it():
    world, rollout = World(keys("ab", 2)), {"canary": 1, "onFailure": "Rollback"}
    first = world.store("1", breaks=keys("b", 2), rollout=rollout)
    world.run(90)
    world.store("2", breaks=keys("ab", 2), rollout=rollout)
    world.run(90)
    assert [world.served(each) for each in keys("ab", 1)] == [first, ""]


def test_excluding_the_workload_that_failed_lets_the_rest_go_on():
    world = World(keys())
    revision = world.store("1", breaks=keys()[:1], rollout={"canary": 1})
    world.run(60)
    world.excluded = {keys()[0]}
    world.run(90)
    assert world.having(revision) == keys()[1:] and world.delivery.good


def test_a_workload_that_was_unwell_goes_last_and_halts_nothing():
    world = World(keys())
    world.bad[""] = {keys()[0]}, 0, CRASH
    revision = world.store("1", breaks=keys()[:1])
    world.run(90)
    assert world.having(revision) == keys() and world.writes[-1] == keys()[0] and not world.delivery.failures


def test_continue_goes_on_but_the_revision_is_not_good():
    world = World(keys())
    revision = world.store("1", breaks=keys(), rollout={"canary": 1, "onFailure": "Continue"})
    world.run(90)
    assert (
        world.having(revision) == keys() and not world.delivery.good and world.served(keys()[0]) == revision
    )


def test_a_selector_that_picks_nothing_begins_nothing():
    world = World(keys())
    world.selected = set()
    world.store("1", rollout={"canary": 1, "canarySelector": {"matchLabels": {"a": "b"}}})
    world.run(90)
    assert (world.writes, world.phase) == ([], Phase.NO_CANARY)


def test_a_soak_during_an_outage_proves_nothing():
    world = World(keys())
    world.store("1", rollout={"canary": 1})
    world.run(20)
    world.blind_at = world.now + 60
    world.run(95)
    assert len(world.writes) == 1


def test_a_deadline_that_passes_during_an_outage_fails_nothing():
    world = World(keys())
    revision = world.store("1", breaks=keys(), health=ROLLING)
    world.run(10)
    world.blind_at = world.now + 700
    world.run(705)
    world.bad.clear()
    world.run(90)
    assert world.having(revision) == keys() and world.delivery.good


@pytest.mark.parametrize("is_new_leader", [True, False], ids=["of the leader", "of the API server"])
def test_a_canary_that_broke_during_a_long_outage_fails(is_new_leader):
    world = World(keys())
    world.store("1", breaks=keys(), after=100, rollout={"canary": 1})
    world.run(10)
    if is_new_leader:
        world.now, world.seen = world.now + 700, {}
    else:
        world.blind_at = world.now + 700
        world.run(700)
    world.run(90)
    assert (world.writes, world.phase) == (keys()[:1], Phase.HALTED)


def test_workloads_without_pods_wait_for_a_trial_that_is_only_blocked():
    world = World(keys())
    world.store("1", rollout={"canary": 1})
    blocked = Fleet(dict.fromkeys(keys(), Need(Work.BLOCKED)), {}, world.observe)
    assert advance(world.delivery, world.policy, blocked, 1000)[1] is Phase.TRIAL


@pytest.mark.parametrize("reaction", ["Halt", "Rollback"])
@pytest.mark.parametrize("is_bad", [True, False])
def test_deleting_the_workload_that_failed_gives_the_revision_a_new_trial(reaction, is_bad):
    world = World(keys())
    revision = world.store(
        "1", keys() if is_bad else keys()[:1], rollout={"canary": 1, "onFailure": reaction}
    )
    world.run(60)
    world.delete(keys()[0])
    world.writes = []
    world.run(55, new_leader_every=20)
    assert world.writes == []
    world.run(20)
    assert set(world.writes) == {keys()[1]} and world.served(keys()[9]) == ""
    world.run(90)
    if is_bad:
        assert (set(world.writes), world.phase) == ({keys()[1]}, Phase.HALTED)
    else:
        assert world.having(revision) == keys()[1:] and world.delivery.good


def test_a_halt_stays_if_the_deleted_workload_comes_back_or_no_other_can_be_tried():
    world, (first, second, *_) = World(keys()), keys()
    world.store("1", breaks=[first], rollout={"canary": 1})
    world.run(60)
    world.delete(first)
    world.run(30)
    world.has[first] = ""
    world.run(300)
    world.delete(first)
    world.bad[""] = set(keys()), 0, CRASH
    world.run(300)
    assert (world.writes, world.phase) == ([first], Phase.HALTED)
    world.bad[""][0].remove(second)
    world.run(10)
    assert world.writes == [first, second]


def test_a_good_revision_goes_on_in_a_namespace_whose_failed_workload_is_deleted():
    world = World(keys(), width=1)
    revision = world.store("1", breaks=keys()[3:4])
    world.run(60)
    assert world.delivery.good and len(world.writes) == 4
    world.delete(keys()[3])
    world.run(120)
    assert len(world.having(revision)) == 9


def test_a_write_that_a_stale_watch_does_not_show_keeps_its_turn():
    """The write landed as the API server went down, and what followed it was refused."""
    world, (first, second) = World(keys(each=2), width=1), keys(each=2)
    world.store("1")
    fleet = Fleet(world.needs(), {}, world.observe)
    delivery, _ = advance(world.delivery, world.policy, fleet, 1000)
    stale = fleet._replace(needs=world.needs() | {first: Need(Work.BLOCKED)}, blind_at=1001)
    for now, rolling in ((1012, first), (1020, second)):
        delivery, _ = advance(delivery, world.policy, stale, now)
        assert [turn.workload for turn in delivery.rolling] == [rolling]


@pytest.mark.parametrize("removal", [as_removal, in_case_of_deletion], ids=["under a leader", "with none"])
@pytest.mark.parametrize("health", [CRASH, ROLLING], ids=["halted", "in mid-rollout"])
def test_workloads_that_start_slowly_without_a_deleted_graft_keep_their_turns(health, removal):
    world = World(keys())
    world.store("1")
    world.run(60)
    world.store("2", breaks=keys(), health=health)
    world.run(10)
    world.delivery, world.writes = removal(world.delivery), []
    world.bad[""] = set(keys()), 0, ROLLING
    world.needs = lambda: {each: Need(Work.DELIVER) for each, has in world.has.items() if has}
    world.run(120)
    assert world.writes == keys()[:3]
    world.bad.clear()
    world.run(60)
    assert world.having("") == keys()


def test_a_halt_lifts_once_the_workload_has_long_been_well_with_the_revision():
    world = World(keys())
    revision = world.store("1", breaks=keys())
    world.run(60)
    world.bad.clear()
    world.run(500)
    assert len(world.writes) == 3
    world.run(200)
    assert world.having(revision) == keys()


@pytest.mark.parametrize("seed", range(20))
def test_new_leaders_reach_the_same_outcome(seed):
    chance, outcomes = random.Random(seed), []
    rollout = {
        "canary": chance.choice([0, 1, 4]),
        "soak": "4s",
        "onFailure": chance.choice(["Halt", "Rollback"]),
    }
    breaks = chance.choice([[], keys()])
    for new_leader_every in (0, chance.randint(6, 12)):
        world = World(keys())
        world.store("1", breaks=breaks, rollout=rollout)
        world.run(150, new_leader_every)
        assert world.most_rolling <= 3
        outcomes.append((world.has, world.delivery.good, world.phase))
    assert outcomes[0] == outcomes[1]
