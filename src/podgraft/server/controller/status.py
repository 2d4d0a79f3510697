"""A graft's status, worked out from what is known of it. No I/O."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from podgraft.diagnose.wording import count, some
from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj
from podgraft.server.controller.object_states import ObjectState, SyncState
from podgraft.server.controller.snapshots import ObjectKey
from podgraft.server.registration.sync import InForce
from podgraft.server.state.graft_warnings import idle_settings
from podgraft.server.state.grafts import StoredGraft

_MOST_MATCHES, _MOST_FINDINGS, _LONGEST_MESSAGE = 20, 10, 2000


class StatusInputs(NamedTuple):
    marks: Mapping[ObjectKey, ObjectState]
    rolling: Sequence[ObjectKey]
    # Whether every object has been looked at since the graft last changed.
    complete: bool


class _Condition(NamedTuple):
    status: str
    reason: str
    message: str


def status_of(
    stored: StoredGraft, inputs: StatusInputs, in_force: InForce, excluded: Collection[str], now: str
) -> Obj:
    graft, ready = stored.graft, _ready(stored, in_force, excluded)
    status: Obj = {"observedGeneration": stored.generation} | ({"target": str(graft.target)} if graft else {})
    if graft is None or graft.target is TargetMode.ON_REQUEST or stored.namespace in excluded:
        applied = _Condition("Unknown" if ready.status == "True" else "False", ready.reason, ready.message)
    else:
        workloads = {mark.workload for mark in inputs.marks.values()}
        pods = Counter(mark.sync for key, mark in inputs.marks.items() if key.kind == "Pod")
        findings = _gravest(graft, inputs.marks)
        status |= {
            "workloads": len(workloads),
            "matches": list(map(str, heapq.nsmallest(_MOST_MATCHES, workloads))),
            "currentPods": pods[SyncState.CURRENT],
            "stalePods": pods.total() - pods[SyncState.CURRENT],
            "findings": [_shortened(found) for found in findings],
        }
        applied = _applied(graft, inputs, findings)
    status["conditions"] = [_written("Ready", ready, stored, now), _written("Applied", applied, stored, now)]
    return status


def _ready(stored: StoredGraft, in_force: InForce, excluded: Collection[str]) -> _Condition:
    if stored.graft is None:
        return _Condition("False", "Invalid", stored.problem)
    if stored.graft.target is TargetMode.ON_REQUEST:
        return _Condition("True", "OnRequest", "Only a caller that names this graft applies it.")
    if stored.namespace in excluded:
        return _Condition(
            "False", "NamespaceExcluded", f"podgraft leaves the namespace {stored.namespace} out."
        )
    if stored.revision not in in_force.revisions:
        return _Condition("False", "NotRegistered", in_force.error or "The registration is being written.")
    if reason := in_force.unenforced.get(stored.uid):
        return _Condition(
            "False", "NotEnforced", f"It is applied, but an outage would let pods through: {reason}."
        )
    return _Condition("True", "Registered", "The webhook applies this graft.")


def _applied(graft: Graft, inputs: StatusInputs, findings: Sequence[Finding]) -> _Condition:
    def those(standing: SyncState) -> str:
        return some(
            map(str, sorted({mark.workload for mark in inputs.marks.values() if mark.sync is standing}))
        )

    if not inputs.complete:
        return _Condition("Unknown", "Progressing", "Workloads and pods are being looked at.")
    for standing, reason in ((SyncState.REVERTED, "Reverted"), (SyncState.REFUSED, "Refused")):
        if names := those(standing):
            cause = next((f" {found.message}" for found in findings if found.severity is Severity.ERROR), "")
            return _Condition("False", reason, f"{reason} for {names}.{cause}")
    if wrong := next((found for found in findings if found.code is Code.WRONG_TARGET), None):
        return _Condition("False", "WrongTarget", f"{wrong.object}: {wrong.message}; {wrong.fix}.")
    if names := those(SyncState.PENDING):
        rolling = f" Rolling out: {some(map(str, inputs.rolling))}." if inputs.rolling else ""
        return _Condition("False", "Progressing", f"Still to do: {names}.{rolling}")
    if names := those(SyncState.STALE):
        remedy = "Only new pods are grafted" if graft.target is TargetMode.PODS else "Their templates have it"
        return _Condition("False", "StalePods", f"Pods of {names} lack it. {remedy}.")
    if not inputs.marks:
        return _Condition("True", "NoMatch", "No workload or pod matches.")
    workloads = len({mark.workload for mark in inputs.marks.values()})
    return _Condition("True", "Applied", f"It is applied to {count(workloads, 'workload')}.")


def _gravest(graft: Graft, marks: Mapping[ObjectKey, ObjectState]) -> list[Finding]:
    """A workload's pods all have the same findings, so those are told once, under its name."""
    findings = set(idle_settings(graft, ()))
    for mark in marks.values():
        findings.update(msgspec.structs.replace(found, object=str(mark.workload)) for found in mark.findings)
    return heapq.nsmallest(
        _MOST_FINDINGS,
        findings,
        key=lambda found: (found.severity is not Severity.ERROR, msgspec.structs.astuple(found)),
    )


def _shortened(finding: Finding) -> Obj:
    fields = msgspec.to_builtins(msgspec.structs.replace(finding, grafts=()))
    return {key: text[:_LONGEST_MESSAGE] for key, text in fields.items() if text}


def _written(kind: str, condition: _Condition, stored: StoredGraft, now: str) -> Obj:
    earlier = (entry for entry in stored.status.get("conditions") or () if entry.get("type") == kind)
    since = next(
        (entry.get("lastTransitionTime") for entry in earlier if entry["status"] == condition.status), None
    )
    return {
        "type": kind,
        **condition._replace(message=condition.message[:_LONGEST_MESSAGE])._asdict(),
        "observedGeneration": stored.generation,
        "lastTransitionTime": since or now,
    }
