"""Follows one workload through its turn: from the write, over the soak, to a while after it."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import structs

from podgraft.delivery.health import PROGRESS_SECONDS, UNWELL_SECONDS, Health, HealthState
from podgraft.delivery.policy import RolloutPolicy
from podgraft.delivery.state import Outcome, Purpose, Turn

# For how long after its soak a workload's failure is still laid on the revision.
WATCH_SECONDS = 600
# Statuses lag behind an edit that mends them, so a failure must last a moment.
_CONFIRM_SECONDS = 2
# A write whose answer was lost shows in the watch within this time.
_LANDING_SECONDS = 5
# Time to evict the pod that holds a StatefulSet up.
_EVICTION_SECONDS = 10


class Work(Enum):
    """What a graft still wants of a workload."""

    DELIVER = auto()
    ROLL_BACK = auto()
    # Nothing for now: the graft is suspended, or halted there.
    HELD = auto()
    # It cannot be written: the graft is refused, or a ConfigMap is missing.
    BLOCKED = auto()


class Need(NamedTuple):
    """The work that is left on one workload, and what planning it has shown."""

    work: Work
    may_be_canary: bool = True
    # False when only the pods' configuration has changed, which is not the revision's doing.
    by_revision: bool = True
    # Whether the workload has some revision of the graft now.
    carries_graft: bool = False


class Observation(NamedTuple):
    """What has been seen of a workload. Times are in seconds since the epoch."""

    health: Health
    # Since when its state, its template and its progress are as they are now.
    since: float
    # When it was last well, or first seen.
    last_well: float
    # A digest of its pod template.
    template: str
    replaces_pods: bool = True
    # Whether old pods keep serving while new ones fail, which makes it the safest to try.
    surges: bool = False
    progress_seconds: int = PROGRESS_SECONDS
    # A StatefulSet's name for its present template.
    pod_revision: str = ""
    # Since when this leader has watched it without a break.
    watched_since: float = 0

    @property
    def is_well(self) -> bool:
        return self.health.state is HealthState.WELL


def is_trial(turn: Turn, policy: RolloutPolicy) -> bool:
    """Workloads that were found rolling with the revision are its first wave, but nobody's canaries."""
    return turn.purpose is Purpose.TRIAL or (turn.purpose is Purpose.INHERITED and not policy.has_canaries)


def awaits_write(turn: Turn, revision: str, need: Need | None) -> bool:
    """Whether the write that the turn was given for is still to be made."""
    if need is None or turn.outcome or turn.revision != revision or turn.purpose is Purpose.INHERITED:
        return False
    return need.work is (Work.ROLL_BACK if turn.purpose is Purpose.ROLLBACK else Work.DELIVER)


def follow_rolling(turn: Turn, need: Need | None, seen: Observation, soak: float, now: float) -> Turn | None:
    """The next state of a turn that awaits no write. None when there is nothing left to remember."""
    state, lasted = seen.health.state, now - seen.since
    if state is HealthState.NO_PODS:
        return None
    if seen.template == turn.before:
        refused = need is not None and need.work is Work.BLOCKED
        never_written = refused or now - turn.started > _LANDING_SECONDS
        # Until the watch has caught up after an outage, it may just not show the write yet.
        return None if never_written and lasted >= 0 else turn
    first_well = turn.first_well or (int(now) if seen.is_well else 0)
    turn = structs.replace(turn, after=seen.template, first_well=first_well)
    can_pass = turn.was_well or turn.purpose is Purpose.INHERITED
    gets_whole_deadline = can_pass or turn.should_recover or turn.purpose is Purpose.ROLLBACK
    if seen.is_well and lasted >= (soak if can_pass else 0):
        return _ended(turn, Outcome.PASSED, now) if can_pass else None
    deadline = seen.progress_seconds if gets_whole_deadline else UNWELL_SECONDS
    stalled = state is HealthState.ROLLING and lasted >= deadline
    if stalled or (seen.health.is_broken and lasted >= _CONFIRM_SECONDS):
        return _ended(turn, Outcome.FAILED if turn.was_well else Outcome.UNPROVEN, now)
    held = state is HealthState.HELD and lasted >= (_EVICTION_SECONDS if turn.taken_back else 0)
    # One that scales all the time is never well for a whole soak.
    restless = first_well and now - max(first_well, seen.watched_since) > soak + seen.progress_seconds
    return _ended(turn, Outcome.UNPROVEN, now) if held or restless else turn


def follow_ended(turn: Turn, seen: Observation, now: float) -> Turn | None:
    """A workload that passed is watched for a while. Any other is remembered until it is well."""
    if turn.outcome is not Outcome.PASSED:
        return None if seen.health.state in (HealthState.WELL, HealthState.NO_PODS) else turn
    if not turn.was_well or seen.template != turn.after or now - turn.ended > WATCH_SECONDS:
        return None
    if seen.health.is_broken and now - seen.since >= _CONFIRM_SECONDS:
        return _ended(turn, Outcome.FAILED, now)
    return turn


def _ended(turn: Turn, outcome: Outcome, now: float) -> Turn:
    return structs.replace(turn, outcome=outcome, ended=int(now))
