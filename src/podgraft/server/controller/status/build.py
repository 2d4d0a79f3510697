"""Works out a graft's status from what the leader knows of its workloads and pods. No I/O."""

import heapq
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from podgraft.delivery.graft_warnings import idle_settings, tolerated_mistake, unchecked_rights
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.pod_state import SyncState
from podgraft.delivery.state import write_delivery
from podgraft.delivery.stored import StoredGraft
from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj
from podgraft.server.controller.status.conditions import (
    STALLING_REASONS,
    Condition,
    applied_condition,
    degraded_condition,
    ready_condition,
)
from podgraft.server.controller.status.inputs import StatusInputs, Tally, Troubles, tally_of, troubles_of
from podgraft.server.registration.sync import InForce

_MOST_MATCHES, _MOST_FINDINGS, _LONGEST_MESSAGE = 20, 10, 2000


class GraftCounts(NamedTuple):
    """How many workloads and pods are in each state. Each is counted once, under the worst that holds."""

    workloads: Counter[str]
    pods: Counter[str]


def status_of(
    stored: StoredGraft, inputs: StatusInputs, in_force: InForce, excluded: Collection[str], now: str
) -> tuple[Obj, GraftCounts]:
    graft, ready = stored.graft, ready_condition(stored, in_force, excluded)
    status: Obj = {"observedGeneration": stored.generation} | ({"target": str(graft.target)} if graft else {})
    counts = GraftCounts(Counter(), Counter())
    if graft is None or graft.target is TargetMode.ON_REQUEST or stored.namespace in excluded:
        applied = Condition("Unknown" if ready.status == "True" else "False", ready.reason, ready.message)
        degraded = Condition("False", ready.reason, ready.message)
    else:
        tally, troubles = tally_of(inputs.states), troubles_of(graft, inputs)
        counts, findings = _counts(tally, troubles), _gravest(graft, inputs, tally, troubles)
        lacking = (those for sync, those in tally.in_state.items() if sync is not SyncState.CURRENT)
        status |= {
            "workloads": len(tally.workloads),
            "pendingWorkloads": len(set(inputs.needs).union(*lacking)),
            "matches": list(map(str, heapq.nsmallest(_MOST_MATCHES, tally.workloads))),
            "currentPods": tally.pods[SyncState.CURRENT],
            "stalePods": tally.pods.total() - tally.pods[SyncState.CURRENT],
            "failingPods": len(troubles.failing_pods),
            "findings": [_shortened(found) for found in findings],
        }
        degraded = degraded_condition(inputs, troubles)
        applied = applied_condition(graft, inputs, tally, troubles, degraded, findings)
    conditions = {"Ready": ready, "Applied": applied, "Degraded": degraded}
    if degraded.reason in STALLING_REASONS:
        # Flux takes this condition's presence for a failure.
        conditions["Stalled"] = degraded
    status["conditions"] = [_written(kind, condition, stored, now) for kind, condition in conditions.items()]
    status["rollout"] = write_delivery(inputs.delivery)
    return status, counts


def _counts(tally: Tally, troubles: Troubles) -> GraftCounts:
    worst: dict[ObjectKey, str] = {}
    # The worst comes last.
    for state, those in (
        *tally.in_state.items(),
        ("failing", troubles.failing),
        ("refused", troubles.refused),
    ):
        worst |= dict.fromkeys(those, state)
    # Only a pod that has the graft counts as failing.
    failing = len(troubles.failing_pods)
    return GraftCounts(Counter(worst.values()), tally.pods + Counter(current=-failing, failing=failing))


def _gravest(graft: Graft, inputs: StatusInputs, tally: Tally, troubles: Troubles) -> list[Finding]:
    findings = {*idle_settings(graft, ()), *unchecked_rights(graft, inputs.unreadable), *inputs.stuck}
    findings.update(tolerated_mistake(graft))
    causes = (
        troubles.failing
        | troubles.refused
        | {each.workload: each.finding for each in inputs.delivery.failures}
    )
    for workload, found in (*causes.items(), *tally.findings):
        findings.add(msgspec.structs.replace(found, object=str(workload)))
    return heapq.nsmallest(
        _MOST_FINDINGS,
        {msgspec.structs.replace(found, grafts=()) for found in findings},
        key=lambda found: (found.severity is not Severity.ERROR, msgspec.structs.astuple(found)),
    )


def _shortened(finding: Finding) -> Obj:
    return {key: text[:_LONGEST_MESSAGE] for key, text in msgspec.to_builtins(finding).items() if text}


def _written(kind: str, condition: Condition, stored: StoredGraft, now: str) -> Obj:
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
