"""The grafts in force, arranged for the request path."""

from collections.abc import Iterable

from msgspec import Struct, structs

from podgraft.engine.graft.model import Graft, GraftId, Source, TargetMode
from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.kube.objects import Obj
from podgraft.server.state.graft_index import GraftIndex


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

    @property
    def revision(self) -> tuple[str, int]:
        return self.uid, self.generation


def read_stored(obj: Obj, known: StoredGraft | None, *, allow_unknown_fields: bool) -> StoredGraft:
    """`known` spares the parsing when only the status or metadata changed."""
    metadata, status = obj["metadata"], obj.get("status") or {}
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    revision = metadata["uid"], metadata["generation"]
    if known and known.revision == revision:
        return structs.replace(known, status=status)
    graft, problem = None, ""
    try:
        graft = parse_submitted(obj, allow_unknown_fields=allow_unknown_fields)
    except GraftError as error:
        problem = str(error)
    return StoredGraft(namespace, name, *revision, metadata["creationTimestamp"], graft, problem, status)


def parse_submitted(obj: Obj, *, allow_unknown_fields: bool) -> Graft:
    """Parse what the API server holds or is about to. The metadata is the API server's to check."""
    metadata = obj.get("metadata") or {}
    identity = {"name": metadata.get("name") or "unnamed", "namespace": metadata.get("namespace")}
    bare = {key: obj[key] for key in ("apiVersion", "kind", "spec") if key in obj} | {"metadata": identity}
    try:
        return parse_graft(bare, source=Source.CONTROLLER, allow_unknown_fields=allow_unknown_fields)
    except RecursionError:
        raise GraftError(("spec",), "it is nested too deeply") from None


class Catalog:
    def __init__(self, grafts: Iterable[Graft]) -> None:
        active = [graft for graft in grafts if graft.target is not TargetMode.ON_REQUEST]
        on_templates = [graft for graft in active if graft.target is TargetMode.WORKLOADS]
        self.pods = GraftIndex(graft for graft in active if graft.target is TargetMode.PODS)
        self.workloads = GraftIndex(on_templates)
        self.enforced_on_workloads = GraftIndex(graft for graft in on_templates if graft.enforced)
        self.active = active
        self._on_templates = {(graft.namespace, graft.id): graft for graft in on_templates}

    def workload_graft(self, namespace: str | None, recorded: GraftId) -> Graft | None:
        """The graft that a workload's record names, if it still edits templates."""
        return self._on_templates.get((namespace, recorded)) or self._on_templates.get((None, recorded))
