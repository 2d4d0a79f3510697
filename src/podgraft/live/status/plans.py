"""Plans stored grafts for a pod or a template as `serve` would, once for pods that are alike. No I/O."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import msgspec

from podgraft.delivery.dropped_values import DroppedValues, EarlierRevision, dropped_values
from podgraft.delivery.graft_choice import pod_grafts
from podgraft.delivery.graft_index import GraftIndex
from podgraft.delivery.pod_state import PodState, judge_pod
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.engine.graft.model import Graft, GraftId
from podgraft.engine.inputs import Target
from podgraft.engine.match import match_input
from podgraft.engine.plan import Plan, plan
from podgraft.kube.config import UNREADABLE, ConfigData, ConfigRef
from podgraft.kube.objects import Obj, dig
from podgraft.live.preflight import LookUp, plan_with_configs
from podgraft.live.status.model import GraftContext

# Admission gives each pod's token volume a random name.
_TOKEN_VOLUME = re.compile(rb'"name":"kube-api-access-[a-z0-9]{5}"')
# Network plugins write a pod's address into these, after admission.
_NETWORK_NOTES = (
    "cni.projectcalico.org/containerID",
    "cni.projectcalico.org/podIP",
    "cni.projectcalico.org/podIPs",
    "k8s.ovn.org/pod-networks",
    "k8s.v1.cni.cncf.io/network-status",
)


def states_of_pods(
    context: GraftContext, pods: Sequence[Obj], look_up: LookUp
) -> list[tuple[Obj, dict[GraftId, PodState]]]:
    """The states of one workload's pods. Its replicas share one plan, unless a graft can tell them apart."""
    if not context.grafts:
        return [(pod, {}) for pod in pods]
    by_content: dict[bytes | str, dict[GraftId, PodState]] = {}
    found = []
    for pod in pods:
        key = name_of(pod) if context.tells_replicas_apart else _content(pod)
        if key not in by_content:
            by_content[key] = pod_states(context, pod, look_up)
        found.append((pod, by_content[key]))
    return found


def can_tell_replicas_apart(graft: Graft) -> bool:
    """Whether the graft may read or set something that `_content` leaves out."""
    if graft.dynamic and graft.dynamic.uses_cel:
        return True
    spec = msgspec.json.encode(graft.raw.get("spec")).decode()
    return any(word in spec for word in ("nodeName", "kube-api-access-", *_NETWORK_NOTES))


def _content(pod: Obj) -> bytes:
    """What a plan reads of a pod, less what differs between the replicas of one template."""
    annotations = dig(pod, "metadata", "annotations") or {}
    parts = (
        dig(pod, "metadata", "ownerReferences"),
        dig(pod, "metadata", "labels"),
        {key: value for key, value in annotations.items() if key not in _NETWORK_NOTES},
        pod["spec"] | {"nodeName": "nodeName" in pod["spec"]},
    )
    return _TOKEN_VOLUME.sub(b"", msgspec.json.encode(parts))


def pod_maker(workload: Obj) -> Obj:
    """The object that the webhook takes for the owner of this workload's pods: for a CronJob, a Job."""
    if workload["kind"] != "CronJob":
        return workload
    metadata = {"name": f"{name_of(workload)}-00000000", "namespace": namespace_of(workload)}
    return workload | {"kind": "Job", "metadata": metadata, "spec": workload["spec"]["jobTemplate"]["spec"]}


def pod_states(context: GraftContext, pod: Obj, look_up: LookUp) -> dict[GraftId, PodState]:
    """How one pod stands with each stored graft that matches it."""

    def plan_pod(grafts: Sequence[Graft], index: GraftIndex) -> Plan:
        return plan_as_server(context, grafts, Target(pod), index, look_up)

    return judge_pod(pod, context.catalog, context.facts, plan_pod)


def plan_new_pod(context: GraftContext, obj: Obj, look_up: LookUp) -> Plan:
    """What the webhook does to this pod, or to one that is made from this workload."""
    obj = pod_maker(obj)
    grafts = pod_grafts(context.catalog, match_input(obj, context.facts))
    return plan_as_server(context, grafts, Target(obj), context.catalog.pods, look_up)


def values_dropped_for(
    context: GraftContext, workload: Obj, earlier: EarlierRevision, look_up: LookUp
) -> DroppedValues:
    def plan_template(grafts: Sequence[Graft]) -> Plan:
        return plan_as_server(context, grafts, Target(workload), context.catalog.pods, look_up)

    grafts = pod_grafts(context.catalog, match_input(workload, context.facts))
    return dropped_values(earlier, grafts, plan_template)


def plan_as_server(
    context: GraftContext, grafts: Sequence[Graft], target: Target, index: GraftIndex, look_up: LookUp
) -> Plan:
    """Plan with the facts that `serve` has, which leave out the Secrets unless it may read them."""

    def as_the_server(refs: Collection[ConfigRef]) -> Mapping[ConfigRef, ConfigData | None]:
        hidden = [ref for ref in refs if ref.kind == "Secret" and not context.settings.read_secrets]
        return {**look_up([ref for ref in refs if ref not in hidden]), **dict.fromkeys(hidden, UNREADABLE)}

    if not grafts:
        return Plan([], (), (), target.object)
    make_plan = partial(plan, grafts, target, find_grafts=index.matching)
    return plan_with_configs(make_plan, context.facts, as_the_server)
