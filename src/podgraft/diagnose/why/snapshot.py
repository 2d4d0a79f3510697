"""Holds what was read from a cluster, by namespace and by owner, and picks out one workload's part.

A question about one workload and a sweep of the whole cluster fill the same snapshot, the first by narrow
requests and the second by one list for each kind. Everything after that is pure, and the same for both.
"""

from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec.structs import replace

from podgraft.diagnose.pod_sources import (
    sources_of,
)
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import sort_pods
from podgraft.diagnose.values.surroundings import PlacedRef
from podgraft.diagnose.why.inputs import Question, WhyInputs, container_asked
from podgraft.diagnose.why.rules.file_to_template import file_template, find_written
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.kube.config import ConfigData, ConfigRef, config_data
from podgraft.kube.objects import Obj, controller_of, dig, pod_template, template_path, workload_of
from podgraft.kube.pod.service_links import ServiceLink, service_links

# The kind of object in which a workload keeps its past templates.
REVISION_KINDS = {
    "Deployment": "ReplicaSet",
    "Rollout": "ReplicaSet",
    "StatefulSet": "ControllerRevision",
    "DaemonSet": "ControllerRevision",
    "CronJob": "Job",
}


class ClusterSnapshot:
    """The cluster-wide objects that were read, and a snapshot of each namespace that was met."""

    def __init__(self, now: float) -> None:
        self.now = now
        # The kinds that could be listed. Only of these does an object's absence mean anything.
        self.listed: set[str] = set()
        # The uids of the workloads that a label selector picked. None stands for all.
        self.selected: set[str] | None = None
        self.namespaces: dict[str, NamespaceSnapshot] = {}
        self._sources: dict[ConfigRef, list[PlacedRef]] = {}
        self._objects: dict[str, list[Obj]] = {}

    def namespace(self, name: str) -> "NamespaceSnapshot":
        if name not in self.namespaces:
            self.namespaces[name] = NamespaceSnapshot(self, name)
        return self.namespaces[name]

    def add(self, obj: Obj) -> None:
        """Keep an object of any kind."""
        if namespace := namespace_of(obj):
            self.namespace(namespace).add(obj)
        elif obj["kind"] == "Namespace":
            self.namespace(name_of(obj)).labels = dig(obj, "metadata", "labels") or {}
        else:
            self._objects.setdefault(obj["kind"], []).append(_without_bulk(obj))

    def note_source(self, obj: Obj) -> None:
        """Note that a ConfigMap or Secret exists. Its metadata is enough."""
        placed = PlacedRef(ConfigRef(obj["kind"], name_of(obj)), namespace_of(obj))
        for name in (name_of(obj), name_of(obj).rpartition("-")[0]):
            self._sources.setdefault(ConfigRef(obj["kind"], name), []).append(placed)

    def sources_like(self, ref: ConfigRef) -> list[PlacedRef]:
        """The sources of all namespaces that have this name, with or without a suffix."""
        return self._sources.get(ref, [])

    def all_of(self, kind: str) -> list[Obj] | None:
        """The cluster-wide objects of a kind, or None if they were not read."""
        return self._objects.get(kind, []) if kind in self.listed else None


class NamespaceSnapshot:
    """One namespace's workloads, revisions, pods and events, and the objects that the pods refer to.

    The first four are kept as JSON and decoded on use: as mappings, 10,000 pods take half a gigabyte.
    """

    def __init__(self, cluster: ClusterSnapshot, name: str) -> None:
        self.cluster, self.name = cluster, name
        self.labels: dict[str, str] | None = None
        # None marks a source that was asked for by name and does not exist.
        self.configs: dict[ConfigRef, Obj | None] = {}
        # The sources that the workloads and pods added so far refer to. No other's content is kept.
        self.used: set[ConfigRef] = set()
        # Every ConfigMap and Secret that was seen, used or not.
        self.config_names: set[ConfigRef] = set()
        self._summaries: dict[ConfigRef, ConfigData] = {}
        self._links: dict[str, ServiceLink] | None = None
        self._packed: dict[str, bytes] = {}
        # By uid, the uid of the controller of each object that has a pod template, and its kind.
        self._controllers: dict[str, tuple[str, str]] = {}
        # The uids of objects of one kind, by that kind and their owner's uid or name.
        self._owned: dict[tuple[str, str], list[str]] = {}
        self._others: dict[str, list[Obj]] = {}

    def add(self, obj: Obj) -> None:
        kind, owner = obj["kind"], controller_of(obj) or {}
        if kind in ("ConfigMap", "Secret"):
            ref = ConfigRef(kind, name_of(obj))
            self.config_names.add(ref)
            self.cluster.note_source(obj)
            if ref in self.used:
                self.configs[ref] = obj
        elif kind == "Event":
            self._pack(obj, dig(obj, "involvedObject", "uid"))
        elif kind == "ControllerRevision":
            self._pack(obj, owner.get("uid"))
        elif (template := pod_template(obj)) is not None:
            # Without the ReplicaSets, a pod can still be found by the name of its Deployment.
            self._pack(obj, owner.get("uid"), "/".join(workload_of(obj)) if kind == "Pod" else None)
            # Other projects have kinds of the same names, whose objects are not in the snapshot.
            owner_kind = "" if template_path(owner) is None else owner["kind"]
            self._controllers[obj["metadata"]["uid"]] = owner.get("uid", ""), owner_kind
            if kind != "ReplicaSet" or not owner:
                self.used.update(sources_of(template))
        else:
            self._others.setdefault(kind, []).append(_without_bulk(obj))

    def _pack(self, obj: Obj, *owners: str | None) -> None:
        uid, kind = obj["metadata"]["uid"], obj["kind"]
        # The writers of a workload explain who undid a change. Those of what it owns explain nothing.
        if kind == "Event" or dig(controller_of(obj), "kind") in ("ReplicaSet", "Job", *REVISION_KINDS):
            obj = _without_bulk(obj)
        if uid not in self._packed:
            for owner in filter(None, owners):
                self._owned.setdefault((kind, owner), []).append(uid)
        self._packed[uid] = msgspec.json.encode(obj)

    def _owned_by(self, kind: str, owners: list[str]) -> list[Obj] | None:
        if kind not in self.cluster.listed:
            return None
        uids = dict.fromkeys(uid for owner in owners for uid in self._owned.get((kind, owner), ()))
        return [msgspec.json.decode(self._packed[uid]) for uid in uids]

    def all_of(self, kind: str) -> list[Obj] | None:
        """The objects of a kind that has nothing to do with owners, such as Services. None if not read."""
        return self._others.get(kind, []) if kind in self.cluster.listed else None

    @property
    def links(self) -> dict[str, ServiceLink] | None:
        """The variables that the Services give. None if those were not read."""
        if self._links is None and (services := self.all_of("Service")) is not None:
            self._links = service_links(services)
        return self._links

    @cached_property
    def workload_uids(self) -> list[str]:
        """Ask for this only once all is added."""
        listed, selected = self.cluster.listed, self.cluster.selected
        # An owner of a listed kind that was not seen is being made or deleted just now.
        return [
            uid
            for uid, (owner, kind) in self._controllers.items()
            if owner not in self._controllers and kind not in listed
            if selected is None or uid in selected
        ]

    def workloads(self) -> Iterator[Obj]:
        """What no other workload controls: Deployments and their kin, bare pods, and operators' pods."""
        return (msgspec.json.decode(self._packed[uid]) for uid in self.workload_uids)

    def evidence_for(self, workload: Obj) -> Evidence:
        """The workload's own revisions, pods and events. Its ConfigMaps and Secrets are not filled in."""
        kind, uid = workload["kind"], workload["metadata"]["uid"]
        revisions = self._owned_by(REVISION_KINDS[kind], [uid]) if kind in REVISION_KINDS else None
        owners = [uid, *(revision["metadata"]["uid"] for revision in revisions or ())]
        pods = self._owned_by("Pod", [*owners, f"{kind}/{name_of(workload)}"])
        if kind in ("Pod", "PodTemplate"):
            pods = []
        events = self._owned_by("Event", [*owners, *(pod["metadata"]["uid"] for pod in pods or ())])
        return Evidence(
            workload=workload,
            now=self.cluster.now,
            pods=pods,
            revisions=revisions,
            events=events,
            nodes=self.cluster.all_of("Node"),
        )

    def configs_for(self, refs: set[ConfigRef]) -> dict[ConfigRef, Obj | None]:
        """Those of the sources that are known to exist, or not to."""
        absent = {ref for ref in refs if ref.kind in self.cluster.listed and ref not in self.config_names}
        return {ref: self.configs.get(ref) for ref in sorted(refs) if ref in self.configs or ref in absent}

    def summary_of(self, ref: ConfigRef) -> ConfigData | None:
        if (config := self.configs.get(ref)) is not None and ref not in self._summaries:
            self._summaries[ref] = config_data(config)
        return self._summaries.get(ref)


def _without_bulk(obj: Obj) -> Obj:
    """Less the parts that are large and that no rule reads."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    return obj | {"metadata": metadata} | ({"status": {}} if obj["kind"] == "Node" else {})


def sources_needed(inputs: WhyInputs) -> set[ConfigRef]:
    """The sources of the template, of the file, and of one new and one old pod."""
    by_revision = inputs.by_revision
    holders = [
        inputs.template,
        file_template(inputs) or {},
        *by_revision.current[:1],
        *by_revision.stale[:1],
    ]
    return {ref for holder in (*holders, *inputs.pods[:1]) for ref in sources_of(holder)}


def inputs_for(
    snapshot: NamespaceSnapshot, workload: Obj, question: Question, pod: Obj | None = None
) -> WhyInputs:
    """All that the snapshot knows about one workload. `pod` narrows the question to one of its pods."""
    evidence = snapshot.evidence_for(workload)
    inputs = WhyInputs(
        question=question,
        evidence=evidence,
        by_revision=sort_pods(evidence),
        container="",
        pod=pod,
        file=find_written(question.written or (), workload["kind"], name_of(workload), snapshot.name),
    )
    return refreshed(replace(inputs, container=container_asked(inputs)), snapshot)


def refreshed(inputs: WhyInputs, snapshot: NamespaceSnapshot) -> WhyInputs:
    """The inputs with the sources, webhooks, policies and grafts that the snapshot has by now."""
    cluster, configs = snapshot.cluster, snapshot.configs_for(sources_needed(inputs))
    return replace(
        inputs,
        evidence=replace(inputs.evidence, configs={ref: snapshot.summary_of(ref) for ref in configs}),
        configs=configs,
        webhooks=cluster.all_of("MutatingWebhookConfiguration"),
        policies=cluster.all_of("MutatingAdmissionPolicy"),
        grafts=[*(cluster.all_of("ClusterGraft") or ()), *(snapshot.all_of("Graft") or ())],
        namespace_labels=snapshot.labels,
        links=snapshot.links,
        similar_sources=[
            placed
            for ref, config in configs.items()
            if config is None
            for placed in cluster.sources_like(ref)
        ],
    )
