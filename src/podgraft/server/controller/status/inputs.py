"""What a graft's status is made from, and which of the cluster's troubles are that graft's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.pod_state import SyncState
from podgraft.delivery.policy import Halt, Phase
from podgraft.delivery.state import Delivery, Purpose
from podgraft.delivery.turns import Need
from podgraft.engine.graft.model import FailurePolicy, Graft, TargetMode
from podgraft.kube.findings import Finding
from podgraft.server.controller.object_states import ObjectState


class StatusInputs(Struct, frozen=True, kw_only=True):
    """All that the leader knows which bears on one graft's status."""

    # For each workload and pod that the graft matches.
    states: Mapping[ObjectKey, ObjectState] = {}
    needs: Mapping[ObjectKey, Need] = {}
    delivery: Delivery = Delivery()
    halt: Halt = Halt()
    phase: Phase | None = None
    # Whether every object has been looked at since the graft last changed.
    complete: bool = True
    # StatefulSets that wait for a pod with what was taken back.
    stuck: Sequence[Finding] = ()
    # These three are of the whole cluster, as `HealthMonitor` has them.
    failing_pods: Mapping[ObjectKey, Finding] = {}
    unready_pods: Collection[ObjectKey] = ()
    refused: Mapping[ObjectKey, Finding] = {}
    # The resources that podgraft may not watch.
    unreadable: Sequence[str] = ()


class Tally(NamedTuple):
    """A graft's `states`, summed up in one pass: there may be thousands, and reviews wait meanwhile."""

    # For each state, the workloads that are in it or have a pod that is.
    in_state: dict[SyncState, set[ObjectKey]]
    workloads: set[ObjectKey]
    pods: Counter[str]
    # A workload's pods all have the same findings, so each is here once for its workload.
    findings: set[tuple[ObjectKey, Finding]]


def tally_of(states: Mapping[ObjectKey, ObjectState]) -> Tally:
    in_state: dict[SyncState, set[ObjectKey]] = {sync: set() for sync in SyncState}
    pods: list[str] = []
    findings: set[tuple[ObjectKey, Finding]] = set()
    for key, (sync, workload, its_findings) in states.items():
        in_state[sync].add(workload)
        if key.kind == "Pod":
            pods.append(sync)
        for found in its_findings:
            findings.add((workload, found))
    return Tally(in_state, set().union(*in_state.values()), Counter(pods), findings)


class Troubles(NamedTuple):
    """What is wrong with the pods of one graft's workloads."""

    # Pods that have the graft and fail, and their workloads, each with one cause.
    failing_pods: set[ObjectKey]
    failing: dict[ObjectKey, Finding]
    # Workloads whose pods cannot be created.
    refused: dict[ObjectKey, Finding]
    # Those of them that were unwell without the graft too.
    unwell_before: set[ObjectKey]
    # Workloads where pods have the graft, and none of those is ready yet.
    starting: set[ObjectKey]


def troubles_of(graft: Graft, inputs: StatusInputs) -> Troubles:
    states, on_pods = inputs.states, graft.target is TargetMode.PODS
    unwell_before = {
        turn.workload
        for turn in inputs.delivery.turns
        if turn.purpose is Purpose.DELIVERY and not turn.was_well
    }
    failing_pods, failing = set(), dict[ObjectKey, Finding]()
    for pod in sorted(inputs.failing_pods.keys() & states.keys()):
        if states[pod].sync is SyncState.CURRENT:
            failing_pods.add(pod)
            failing.setdefault(states[pod].workload, inputs.failing_pods[pod])
        elif on_pods:
            unwell_before.add(states[pod].workload)
    # Where it is not in force yet, as in an audit, pods are refused for other reasons.
    in_force = bool(inputs.delivery.revision)
    enforced = graft.failure_policy is FailurePolicy.FAIL
    refused = {
        workload: cause
        for workload, cause in inputs.refused.items()
        if in_force and workload in states and (enforced or states[workload].sync is SyncState.CURRENT)
    }
    return Troubles(failing_pods, failing, refused, unwell_before, _starting(states, inputs.unready_pods))


def _starting(states: Mapping[ObjectKey, ObjectState], unready: Collection[ObjectKey]) -> set[ObjectKey]:
    current = SyncState.CURRENT
    waiting = {states[pod].workload for pod in unready if pod in states and states[pod].sync is current}
    for key, state in states.items() if waiting else ():
        if key.kind == "Pod" and state.sync is current and key not in unready:
            waiting.discard(state.workload)
    return waiting
