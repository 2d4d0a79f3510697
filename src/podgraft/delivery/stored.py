"""Reads the grafts that a cluster stores, and arranges them so that a review finds its own quickly."""

import re
from collections.abc import Iterable

import msgspec
from msgspec import Struct, structs

from podgraft.delivery.graft_index import GraftIndex
from podgraft.delivery.keys import ObjectKey, graft_key
from podgraft.delivery.serving import Serving, serving_of
from podgraft.delivery.state import Delivery, delivery_of, read_delivery, spec_of
from podgraft.diagnose.other_writers import writers_of
from podgraft.diagnose.rollout.pod_status import moment
from podgraft.engine.graft.model import Graft, GraftId, Source, TargetMode
from podgraft.engine.graft.parse import GraftError, parse_graft, parse_stored_graft
from podgraft.engine.match import MatchInput
from podgraft.kube.objects import Obj

_CONFIG_FIELD = re.compile(rb'"(configMap|secret)(Ref|KeyRef)?":\{')


class StoredGraft(Struct, frozen=True):
    """A Graft or ClusterGraft as the cluster has it."""

    # Empty for a ClusterGraft.
    namespace: str
    name: str
    uid: str
    generation: int
    created: str
    # None if it does not parse, and then `problem` says why.
    graft: Graft | None
    problem: str
    status: Obj
    delivery: Delivery = Delivery()
    serving: Serving = Serving()
    # The revisions that admission may serve, the newest first. None of a graft that was created suspended.
    served: dict[str, Graft] = {}
    # Whether a Graft may use CEL, in this revision and in those that its status has kept.
    namespaced_cel: bool = False
    # When its spec was last written, in seconds since the epoch.
    edited_at: float = 0

    @property
    def spec_version(self) -> tuple[str, int]:
        return self.uid, self.generation


def read_stored(
    obj: Obj, known: StoredGraft | None, *, allow_unknown_fields: bool, namespaced_cel: bool = False
) -> StoredGraft:
    """`known` spares the parsing when only the status or metadata changed."""
    metadata, status = obj["metadata"], obj.get("status") or {}
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    spec_version = metadata["uid"], metadata["generation"]
    if known and known.spec_version == spec_version:
        return _with_delivery(structs.replace(known, status=status))
    graft, problem = None, ""
    try:
        graft = parse_submitted(
            obj, allow_unknown_fields=allow_unknown_fields, namespaced_cel=namespaced_cel, is_stored=True
        )
    except GraftError as error:
        problem = str(error)
    created = metadata["creationTimestamp"]
    edited_at = max(map(moment, (created, *(entry.get("time") for entry in writers_of(obj, "f:spec")))))
    stored = StoredGraft(namespace, name, *spec_version, created, graft, problem, status)
    return _with_delivery(structs.replace(stored, namespaced_cel=namespaced_cel, edited_at=edited_at))


def _with_delivery(stored: StoredGraft) -> StoredGraft:
    """Read from the status which revisions to serve. Those that are served already are not parsed again."""
    newest = stored.graft
    if newest is None:
        return structs.replace(stored, delivery=read_delivery(stored.status, stored.generation))
    delivery = delivery_of(newest.raw.get("spec") or {}, stored.status, stored.generation)

    def parsed(revision: str) -> Graft | None:
        if revision == delivery.revision and not newest.suspend:
            return newest
        return stored.served.get(revision) or parse_revision(stored, delivery, revision)

    serving = serving_of(delivery, parsed(delivery.revision))
    served = {revision: graft for revision in serving.revisions if (graft := parsed(revision))}
    return structs.replace(stored, delivery=delivery, serving=serving, served=served)


def parse_submitted(
    obj: Obj, *, allow_unknown_fields: bool, namespaced_cel: bool = False, is_stored: bool = False
) -> Graft:
    """Parse what the API server holds or is about to. The metadata is the API server's to check."""
    metadata = obj.get("metadata") or {}
    identity = {"name": metadata.get("name") or "unnamed", "namespace": metadata.get("namespace")}
    bare = {key: obj[key] for key in ("apiVersion", "kind", "spec") if key in obj} | {"metadata": identity}
    parse = parse_stored_graft if is_stored else parse_graft
    try:
        graft = parse(bare, source=Source.CONTROLLER, allow_unknown_fields=allow_unknown_fields)
    except RecursionError:
        raise GraftError(("spec",), "it is nested too deeply") from None
    if not namespaced_cel:
        refuse_namespaced_cel(graft)
    return graft


def parse_revision(stored: StoredGraft, delivery: Delivery, revision: str) -> Graft | None:
    """A revision that the graft's status has kept. None if there is none, or it no longer parses."""
    newest = stored.graft
    if newest is None or revision not in delivery.specs:
        return None
    spec = spec_of(delivery, revision, newest.raw.get("spec") or {})
    try:
        return parse_submitted(
            newest.raw | {"spec": spec},
            allow_unknown_fields=True,
            namespaced_cel=stored.namespaced_cel,
            is_stored=True,
        )
    except GraftError:
        return None


class Catalog:
    """A set of grafts, indexed for planning.

    `staged` are the stored grafts of which admission serves different revisions to different workloads.
    """

    def __init__(self, grafts: Iterable[Graft], staged: Iterable[StoredGraft] = ()) -> None:
        grafts = list(grafts)
        self._by_key = {_key(graft): graft for graft in grafts}
        self._staged = {(item.namespace, item.name): item for item in staged}
        serves = self.serves if self._staged else None
        active = [graft for graft in grafts if graft.target is not TargetMode.ON_REQUEST]
        on_templates = [graft for graft in active if graft.target is TargetMode.WORKLOADS]
        self.pods = GraftIndex((graft for graft in active if graft.target is TargetMode.PODS), serves)
        self.workloads = GraftIndex(on_templates, serves)
        self.enforced_on_workloads = GraftIndex((graft for graft in on_templates if graft.enforced), serves)
        self._naming_configs: dict[int, bool] = {}
        self._on_templates: dict[tuple[str | None, GraftId], list[Graft]] = {}
        for graft in on_templates:
            self._on_templates.setdefault((graft.namespace, graft.id), []).append(graft)

    def stored_as(self, key: tuple[str, str]) -> Graft | None:
        """By namespace and name, in a catalog that has one revision of each graft."""
        return self._by_key.get(key)

    def names_configs(self, graft: Graft) -> bool:
        if id(graft) not in self._naming_configs:
            self._naming_configs[id(graft)] = names_configs(graft)
        return self._naming_configs[id(graft)]

    def serves(self, graft: Graft, subject: MatchInput) -> bool:
        """Whether this is the revision of the graft that the object gets."""
        item = self._staged.get(_key(graft))
        return item is None or item.served.get(item.serving.revision_for(_workload(subject))) is graft

    def takes_back(self, subject: MatchInput, recorded: GraftId) -> bool:
        """Whether a graft in a workload's record is halted, with no good revision to serve in its place."""
        item = self._staged.get(graft_key(recorded, subject.namespace or ""))
        return item is not None and item.serving.takes_back(_workload(subject))

    def workload_graft(self, subject: MatchInput, recorded: GraftId) -> Graft | None:
        """The graft that a workload's record names, if it still edits templates."""
        known = self._on_templates.get((subject.namespace, recorded)) or self._on_templates.get(
            (None, recorded), []
        )
        return next((graft for graft in known if self.serves(graft, subject)), None)


def names_configs(graft: Graft) -> bool:
    """Whether the graft may refer to a ConfigMap or Secret. A needless yes costs only a watch."""
    return _CONFIG_FIELD.search(msgspec.json.encode(graft.raw.get("spec"))) is not None


def _key(graft: Graft) -> tuple[str, str]:
    return graft.namespace or "", graft.name


def _workload(subject: MatchInput) -> ObjectKey:
    return ObjectKey(subject.kind, subject.namespace or "", subject.name)


def refuse_namespaced_cel(graft: Graft) -> None:
    """Raise GraftError for CEL in a namespace's own Graft.

    The library does not limit the memory of an expression, so its author could stop a process that all
    namespaces share.
    """
    dynamic = None if graft.id.cluster else graft.dynamic
    if dynamic and dynamic.uses_cel:
        reason = "only a ClusterGraft may use CEL here: an administrator can set namespacedCel in the chart"
        raise GraftError((dynamic.when or dynamic.expressions[0]).position, reason)
