"""Taking back a container, volume or other part that a graft made, after someone else has edited it.

Undoing the recorded edits leaves only the other's fields in such a part, which alone are often invalid. So it
either goes whole, or stays whole with a `changed-since` warning.
"""

from collections.abc import Collection, Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import Claim, Op, is_container_path
from podgraft.engine.record.format import Edit, EditKind
from podgraft.engine.record.undo import is_unit
from podgraft.kube.codes import Code
from podgraft.kube.fields.compare import identities
from podgraft.kube.fields.lists import insert_in_order
from podgraft.kube.fields.paths import Path, get, is_under, is_under_any, put
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj, containers

_VOLUMES = ("spec", "volumes")


def without_dropped_containers(
    context: PlanContext, wanted: Collection[str], collector: FindingCollector
) -> Obj:
    """The undone template without the containers that no graft adds any more, except those edited by hand."""
    template = context.undone.template
    for path in context.undone.remnants:
        if is_container_path(path) and path[-1] not in wanted:
            own = [(*path, "image"), *(stale for stale in context.undone.stale if is_under(stale, path))]
            if any(get(template, field) is not None for field in own):
                template = put(template, path, get(context.lifted, path))
                _warn_that_it_stays(context, collector, path, "someone else has changed this container")
            else:
                template = put(template, path, None)
    return template


def settle_remnants(
    context: PlanContext, template: Obj, satisfied: Sequence[Claim], collector: FindingCollector
) -> tuple[Obj, list[Edit]]:
    """Restore each half-undone part that no graft claims. Also gives the edits that record the others."""
    if not context.record.edits:
        return template, []
    claimed = {claim.path for claim in satisfied if claim.op is not Op.REMOVE}
    around_claims = {path[:depth] for path in claimed for depth in range(1, len(path) + 1)}
    inserted = {claim.path for claim in satisfied if claim.op is Op.INSERT}
    carried: list[Edit] = []
    settled: set[Path] = set()
    for path in context.undone.remnants:
        if is_under_any(path, settled):
            continue
        if is_container_path(path) and path not in inserted:
            settled.add(path)
        elif path in around_claims:
            carried.append(Edit(path, EditKind.MADE))
        elif get(template, path) == []:
            template = put(template, path, None)
        elif is_unit(path) and get(template, path) is not None:
            template = put(template, path, get(context.lifted, path))
            settled.add(path)
            _warn_that_it_stays(context, collector, path, "someone else has changed it")
    return _with_mounted_volumes(context, template, claimed, collector), carried


def _with_mounted_volumes(
    context: PlanContext, template: Obj, claimed: set[Path], collector: FindingCollector
) -> Obj:
    """A volume that we made stays for as long as a mount that is not ours needs it."""
    made = [
        edit.path
        for edit in context.record.edits
        if edit.kind is EditKind.MADE and edit.path[:-1] == _VOLUMES
    ]
    for path in made:
        volume = get(context.lifted, path)
        if volume and get(template, path) is None and _has_foreign_mount(template, path[-1], claimed):
            shape = TEMPLATE.at(_VOLUMES)
            order = identities(get(context.lifted, _VOLUMES), shape)
            volumes = insert_in_order(get(template, _VOLUMES) or [], {path[-1]: volume}, order, shape)
            template = put(template, _VOLUMES, volumes)
            _warn_that_it_stays(context, collector, path, "a container still mounts it")
    return template


def _has_foreign_mount(template: Obj, volume: str, claimed: set[Path]) -> bool:
    return any(
        mount.get("name") == volume
        # A graft that gave the owner's mount another volume claims only the mount's name.
        and (path := ("spec", field, container["name"], "volumeMounts", mount.get("mountPath")))
        not in claimed
        and (*path, "name") not in claimed
        for field, container in containers(template)
        for mount in container.get("volumeMounts") or ()
    )


def _warn_that_it_stays(context: PlanContext, collector: FindingCollector, path: Path, reason: str) -> None:
    message = f"No graft wants this any more, but it stays: {reason}"
    makers = (claim.graft for claim in context.record.claims if is_under(claim.path, path))
    fix = "delete it by hand if it should go"
    collector.add(Code.CHANGED_SINCE, Severity.WARNING, path, message, fix, grafts=makers)
