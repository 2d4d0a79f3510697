"""The conditions of a graft's status: Ready, Applied and Degraded. docs/serve.md lists their reasons."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from podgraft.delivery.failures import DELETED_SECONDS
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.pod_state import SyncState
from podgraft.delivery.policy import Phase
from podgraft.delivery.state import Purpose
from podgraft.delivery.stored import StoredGraft
from podgraft.delivery.turns import Work
from podgraft.diagnose.wording import count, some, span
from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.server.controller.status.inputs import StatusInputs, Tally, Troubles
from podgraft.server.registration.sync import InForce

# The reasons of Degraded that last until somebody acts.
STALLING_REASONS = ("Halted", "RolledBack")


class Condition(NamedTuple):
    """One condition, without its type and times."""

    status: str
    reason: str
    message: str


def ready_condition(stored: StoredGraft, in_force: InForce, excluded: Collection[str]) -> Condition:
    if stored.graft is None:
        return Condition("False", "Invalid", stored.problem)
    if stored.graft.target is TargetMode.ON_REQUEST:
        return Condition("True", "OnRequest", "Only a caller that names this graft applies it.")
    if stored.namespace in excluded:
        return Condition(
            "False", "NamespaceExcluded", f"podgraft leaves the namespace {stored.namespace} out."
        )
    if stored.spec_version not in in_force.spec_versions:
        return Condition("False", "NotRegistered", in_force.error or "The registration is being written.")
    if reason := in_force.unenforced.get(stored.uid):
        return Condition(
            "False", "NotEnforced", f"It is applied, but an outage would let pods through: {reason}."
        )
    if stored.graft.suspend:
        return Condition(
            "True", "Registered", "It is suspended: the webhook keeps the revision in force, if any."
        )
    return Condition("True", "Registered", "The webhook applies this graft.")


def degraded_condition(inputs: StatusInputs, troubles: Troubles) -> Condition:
    if inputs.halt:
        return _halted(inputs)
    for reason, causes, what in (
        ("PodsRefused", troubles.refused, "cannot be created"),
        ("PodsFailing", troubles.failing, "fail with it"),
    ):
        if new := {each: cause for each, cause in causes.items() if each not in troubles.unwell_before}:
            return Condition("True", reason, f"Pods of {_names(new)} {what}. {_first_cause(new)}")
    if inputs.stuck:
        return Condition("True", "PodsFailing", _commands(inputs.stuck).strip())
    return Condition("False", "NoFailure", "No workload that was well fails with it.")


def applied_condition(
    graft: Graft,
    inputs: StatusInputs,
    tally: Tally,
    troubles: Troubles,
    degraded: Condition,
    findings: Sequence[Finding],
) -> Condition:
    if degraded.status == "True":
        return degraded._replace(status="False")
    if not inputs.complete:
        return Condition("Unknown", "Progressing", "Workloads and pods are being looked at.")
    pending, stale = tally.in_state[SyncState.PENDING] | inputs.needs.keys(), tally.in_state[SyncState.STALE]
    if graft.suspend and (left := pending | stale | tally.in_state[SyncState.REFUSED]):
        return Condition("False", "Suspended", f"It is suspended, and would change {_names(left)}.")
    for sync, reason in ((SyncState.REVERTED, "Reverted"), (SyncState.REFUSED, "Refused")):
        if names := _names(tally.in_state[sync]):
            cause = next((f" {found.message}" for found in findings if found.severity is Severity.ERROR), "")
            return Condition("False", reason, f"{reason} for {names}.{cause}")
    for code, reason in ((Code.WRONG_TARGET, "WrongTarget"), (Code.MISSING_CONFIG, "MissingConfig")):
        if found := next((found for found in findings if found.code is code), None):
            return Condition("False", reason, f"{found.object}: {found.message.rstrip('.')}; {found.fix}.")
    if pending and inputs.phase is Phase.NO_CANARY:
        message = (
            f"rollout.canarySelector picks no workload that is well and has pods. Waiting: {_names(pending)}."
        )
        return Condition("False", "NoCanary", message)
    # A suspended graft's turns never end, so only its pods can tell whether it has rolled out.
    rolling = [] if graft.suspend else [turn.workload for turn in inputs.delivery.rolling]
    if pending or rolling:
        parts = (("Still to do", pending), ("Rolling out", rolling))
        return Condition(
            "False", "Progressing", " ".join(f"{lead}: {_names(each)}." for lead, each in parts if each)
        )
    if unwell := troubles.failing | troubles.refused:
        message = f"{_names(unwell)} was unwell before, and still is. {_first_cause(unwell)}"
        return Condition("False", "UnwellBefore", message)
    if stale:
        remedy = "Only new pods are grafted" if graft.target is TargetMode.PODS else "Their templates have it"
        return Condition("False", "StalePods", f"Pods of {_names(stale)} lack it. {remedy}.")
    if troubles.starting:
        return Condition(
            "False", "Progressing", f"No pod of {_names(troubles.starting)} is ready with it yet."
        )
    if not inputs.states:
        return Condition("True", "NoMatch", "No workload or pod matches.")
    return Condition("True", "Applied", f"It is applied to {count(len(tally.workloads), 'workload')}.")


def _halted(inputs: StatusInputs) -> Condition:
    halt, causes = inputs.halt, {each.workload: each.finding for each in inputs.delivery.failures}
    where = "" if halt.everywhere else f" in namespace {some(sorted(halt.namespaces))}"
    message = f"{_names(causes)} failed with revision {inputs.delivery.revision}. {_first_cause(causes)}"
    more = _commands(inputs.stuck)
    if all(each.deleted for each in inputs.delivery.failures):
        how = "the rest go on" if inputs.delivery.good else "a new trial begins if a workload is well"
        more += f" What failed has been deleted: {span(DELETED_SECONDS)} after that, {how}."
    if not halt.rolls_back:
        way_on = "Mend the graft, or list what failed in match.exclude."
        return Condition("True", "Halted", f"{message} No further workload is begun{where}. {way_on}{more}")
    returning = {workload for workload, need in inputs.needs.items() if need.work is Work.ROLL_BACK}
    returning |= {turn.workload for turn in inputs.delivery.rolling if turn.purpose is Purpose.ROLLBACK}
    progress = f" Still returning: {_names(returning)}." if returning else ""
    return Condition("True", "RolledBack", f"{message} It is taken back{where}.{progress}{more}")


def _names(workloads: Iterable[ObjectKey]) -> str:
    return some(map(str, sorted(workloads)))


def _first_cause(causes: Mapping[ObjectKey, Finding]) -> str:
    return causes[min(causes)].message


def _commands(stuck: Sequence[Finding]) -> str:
    return "".join(f" {found.object}: {found.message} Run: {found.fix}" for found in stuck[:3])
