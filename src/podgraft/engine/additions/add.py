"""Adding what compiled grafts give to one pod template, if that is all there is to do."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from podgraft.engine.additions.compile import CompiledGraft, Field, appended, compiled
from podgraft.engine.checks.errors import has_errors_after_adding
from podgraft.engine.checks.warnings import advise
from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import Claim, Leaf, Op
from podgraft.engine.graft.model import Graft, OnConflict
from podgraft.engine.inputs import NativeSidecars
from podgraft.engine.merge.expand import ContainerIndex
from podgraft.engine.merge.sidecar_form import classic_sidecars
from podgraft.engine.selection import GraftSelection
from podgraft.kube.fields.compare import identities, same
from podgraft.kube.fields.patch import Patch, escaped, format_pointer
from podgraft.kube.fields.paths import get, put
from podgraft.kube.fields.shapes import CONTAINER, TEMPLATE, Shape
from podgraft.kube.findings import Finding
from podgraft.kube.objects import CONTAINER_LISTS, Obj, default_container, is_native_sidecar, template_path
from podgraft.kube.pod.env import has_references

# With one of these, the API server judges a container or a volume by the pod around it.
_UNUSUAL = frozenset({"os", "resources", "hostUsers", "overhead"})
# Together with the limit on a compiled graft, these keep the work far below the limit of a plan.
_MOST_CONTAINERS_TIMES_PARTS = 64
_METADATA, _SPEC = TEMPLATE.child("metadata"), TEMPLATE.child("spec")


class Added(Struct, frozen=True):
    """The outcome of the short way: the new object, the patch that makes it, and the claims it meets."""

    result: Obj
    patch: Patch
    claims: list[Claim]
    # Only notes of which form a sidecar has.
    findings: list[Finding]


class _GiveUpError(Exception):
    pass


def add_directly(context: PlanContext, selection: GraftSelection) -> Added | None:
    """What the general merge would give, if it would have nothing to refuse or to warn of. Else None."""
    if not _is_ordinary(context, selection):
        return None
    grafts, version, tied = [], context.facts.kube_version, False
    for graft in selection.matched:
        if (parts := compiled(graft, version)) is None:
            return None
        grafts.append((graft, parts))
        tied |= parts.is_tied_to_pod
    try:
        template, containers, claims = _add(context, grafts)
    except _GiveUpError:
        return None
    obj = context.target.object
    path = template_path(obj) or ()
    patch: Patch = []
    if template != context.template:
        _list_additions(context.template, template, format_pointer(path) if path else "", patch)
    collector = FindingCollector()
    forms = _notes_on_sidecars(context, template, selection.matched)
    if forms is None:
        return None
    if not patch:
        template = context.template
    elif has_errors_after_adding(context, selection.given, template, collector, is_tied_to_pod=tied) or (
        selection.recheck and any(selection.recheck(template, template, selection.matched))
    ):
        return None
    if _may_need_advice(containers):
        advise(context, template, claims, collector)
    if collector.findings:
        return None
    return Added(put(obj, path, template) if patch else obj, patch, claims, forms)


def _may_need_advice(containers: Iterable[Obj]) -> bool:
    """No list that was added to has repeats, which leaves only references and `envFrom` to advise on."""
    for container in containers:
        if "envFrom" in container or ("env" in container and has_references(container["env"] or ())):
            return True
    return False


def _notes_on_sidecars(context: PlanContext, template: Obj, grafts: Sequence[Graft]) -> list[Finding] | None:
    """What there is to say of the sidecars' form. None unless they are all native."""
    facts = context.facts
    if facts.native_sidecars is not NativeSidecars.YES:
        return None if template["spec"].get("initContainers") else []
    if not facts.sidecar_reason:
        return []
    collector = FindingCollector()
    added_by = {new.name: graft for graft in grafts for new in graft.new_containers if new.sidecar}
    return None if classic_sidecars(context, template, added_by, collector) else collector.findings


def _is_ordinary(context: PlanContext, selection: GraftSelection) -> bool:
    target, spec = context.target, context.template.get("spec")
    return bool(
        spec
        and not (selection.keeps_record or selection.refused or target.live or target.previous)
        and context.lifted is context.template
        and context.received is None
        and _UNUSUAL.isdisjoint(spec)
        and context.subject.os != "windows"
        and spec.get("serviceAccount") in (None, spec.get("serviceAccountName"))
    )


def _add(
    context: PlanContext, grafts: Sequence[tuple[Graft, CompiledGraft]]
) -> tuple[Obj, Iterable[Obj], list[Claim]]:
    """The template with all additions, its containers, and the claims. It copies whatever it changes."""
    template = context.template.copy()
    spec = template["spec"] = template["spec"].copy()
    containers: dict[str, Obj] = {}
    for field in CONTAINER_LISTS:
        if spec.get(field):
            spec[field] = [container.copy() for container in spec[field]]
            for container in spec[field]:
                if containers.setdefault(container["name"], container) is not container:
                    raise _GiveUpError
    claims: list[Claim] = []
    added: dict[str, bool] = {}
    own, edits, appends, reads_env_from = set(containers), 0, False, False
    for graft, parts in grafts:
        appends |= parts.appends
        # The general merge looks there for a value that such a graft must respect.
        reads_env_from |= parts.appends or graft.on_conflict is not OnConflict.OVERRIDE
        claims += parts.claims
        edits += len(parts.edits)
        if parts.metadata:
            template["metadata"] = metadata = dict(template.get("metadata") or ())
            _extend(metadata, parts.metadata, _METADATA)
        for new in parts.containers:
            _insert(context, spec, containers, added, new.source.field, new.source.name, new.source.sidecar)
    if len(containers) * (len(grafts) + edits) > _MOST_CONTAINERS_TIMES_PARTS:
        raise _GiveUpError
    index = ContainerIndex(template, added)
    for graft, parts in grafts:
        _extend(spec, parts.spec, _SPEC)
        for new in parts.containers:
            name = new.source.name
            _extend(containers[name], new.fields, CONTAINER, is_new=name not in own)
            claims += new.claims
        for edit in parts.edits:
            source = edit.source
            if edit.is_glob:
                paths = index.glob(source.field, source.pattern, source.excepted)
                paths = [path for path in paths if path[2] not in parts.container_names]
            elif path := index.find(source.pattern):
                paths = [path]
            else:
                raise _GiveUpError
            for path in paths:
                _extend(containers[path[2]], edit.fields, CONTAINER)
                claims += [Claim(path + inner, value, graft.id, op) for inner, value, op in edit.leaves]
    # What several claims make of one variable does not follow from taking them in turn.
    if appends and len({claim.path for claim in claims}) < len(claims):
        raise _GiveUpError
    for container in containers.values():
        if "volumeDevices" in container or (reads_env_from and "envFrom" in container):
            raise _GiveUpError
        # Beside a Windows host process, a container that is valid by itself is not.
        if added and "windowsOptions" in (container.get("securityContext") or ()):
            raise _GiveUpError
    return template, containers.values(), claims


def _insert(
    context: PlanContext,
    spec: Obj,
    containers: dict[str, Obj],
    added: dict[str, bool],
    field: str,
    name: str,
    sidecar: bool,
) -> None:
    """Add a container with only its name, unless the pod has one of that name and kind."""
    if name in added or (field == "containers" and context.subject.kind in ("Job", "CronJob")):
        raise _GiveUpError
    added[name], present = sidecar, containers.get(name)
    if present is None:
        containers[name] = {"name": name}
        spec[field] = [*(spec.get(field) or ()), containers[name]]
    elif not any(present is container for container in spec.get(field) or ()):
        raise _GiveUpError
    elif field == "containers":
        if (default_container(context.template) or present)["name"] == name:
            raise _GiveUpError
    elif sidecar != is_native_sidecar(field, present):
        raise _GiveUpError


def _extend(holder: Obj, fields: list[Field], shape: Shape, *, is_new: bool = False) -> None:
    """Give `holder` what it lacks of these fields. What it has already must be what they ask for."""
    for field in fields:
        present: Any = holder.get(field.name)
        if present is None and (is_new or field.entries is not None):
            holder[field.name] = field.value
        elif field.entries is None:
            if present != field.value:
                _check_holds(holder, field.leaves, shape)
        elif isinstance(present, dict):
            if any(present.get(key, value) != value for key, value in field.entries.items()):
                raise _GiveUpError
            holder[field.name] = present | field.entries | present
        else:
            entries = dict(zip(identities(present, field.shape), present, strict=True))
            if len(entries) < len(present):
                raise _GiveUpError
            for key, entry in field.entries.items():
                if entries.setdefault(key, entry) != entry:
                    entries[key] = _entry_with_leaves(holder, field, shape, key, entries[key])
            if (extended := [*entries.values()]) != present:
                holder[field.name] = extended


def _entry_with_leaves(holder: Obj, field: Field, shape: Shape, key: str, entry: Obj) -> Any:
    """What becomes of an entry that the pod has, and that is not just as the graft would add it."""
    leaves = [leaf for leaf in field.leaves if leaf[0][1] == key]
    if leaves[0][2] is not Op.APPEND:
        _check_holds(holder, leaves, shape)
        return entry
    if not entry.get("value") or not isinstance(entry["value"], str) or "valueFrom" in entry:
        raise _GiveUpError
    return appended(entry, leaves[0][1])


def _check_holds(holder: Obj, leaves: list[Leaf], shape: Shape) -> None:
    """Give up unless `holder` differs from the leaves only in what they leave open."""
    for path, value, op in leaves:
        present = get(holder, path, shape)
        if present is None or (op is Op.SET and not same(present, value, shape.at(path))):
            raise _GiveUpError


def _list_additions(old: Any, new: Any, pointer: str, patch: Patch) -> None:
    """What `kube.diff` gives for a value that only gained fields, entries at its end, or appended text."""
    if isinstance(new, dict):
        for key, value in new.items():
            if old.get(key) is value:
                continue
            if old.get(key) is None:
                patch.append({"op": "add", "path": f"{pointer}/{escaped(key)}", "value": value})
            else:
                _list_additions(old[key], value, f"{pointer}/{key}", patch)
    elif isinstance(new, list):
        if new[: len(old)] != old:
            for index, before in enumerate(old):
                if before is not new[index]:
                    _list_additions(before, new[index], f"{pointer}/{index}", patch)
        for index in range(len(old), len(new)):
            patch.append({"op": "add", "path": f"{pointer}/{index}", "value": new[index]})
    else:
        patch.append({"op": "replace", "path": pointer, "value": new})
