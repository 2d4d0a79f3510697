"""Findings about a result that is valid, but will not do what its author expects."""

import json
from collections.abc import Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import Claim, GraftId, Op
from podgraft.kube.codes import Code
from podgraft.kube.commands import kubectl
from podgraft.kube.config import ConfigRef
from podgraft.kube.env import unresolved
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj, dig, template_path
from podgraft.kube.patch import format_pointer
from podgraft.kube.paths import Key, Path, get
from podgraft.kube.tolerations import repeats

_TOLERATIONS = ("spec", "tolerations")


def advise(context: PlanContext, template: Obj, satisfied: Sequence[Claim], notes: FindingCollector) -> None:
    variables: dict[Path, dict[str, Claim]] = {}
    tolerating: list[GraftId] = []
    for claim in satisfied:
        path = claim.path
        if len(path) > 3 and path[3] in ("env", "envFrom"):
            claims = variables.setdefault(path[:3], {})
            if path[3] == "env" and claim.op is not Op.REMOVE:
                claims.setdefault(path[4], claim)
        elif path[:2] == _TOLERATIONS:
            tolerating.append(claim.graft)
    for path, claims in variables.items():
        if container := get(template, path):
            before = get(context.undone.template, path) or {}
            _unresolved_references(path, container, before, claims, notes)
            _shadowed(context, path, container, before, claims, notes)
    if tolerating:
        _duplicate_tolerations(context, get(template, _TOLERATIONS) or [], tolerating, notes)


def _unresolved_references(
    path: Path, container: Obj, before: Obj, claims: dict[str, Claim], notes: FindingCollector
) -> None:
    for gap in unresolved(container):
        claim = claims.get(gap.variable)
        if (claim is not None and claim.op is not Op.INHERIT) or (
            not claim and gap not in unresolved(before)
        ):
            cause = (
                "is defined only further down, and no entry is moved"
                if gap.defined_later
                else "is not defined"
            )
            message = f"$({gap.reference}) in {gap.variable} stays literal: {gap.reference} {cause}"
            fix = f"define {gap.reference} ahead of {gap.variable}, or escape it as $$("
            place = (*path, "env", Key(gap.variable))
            notes.add(Code.UNRESOLVED_REFERENCE, Severity.WARNING, place, message, fix)


def _shadowed(
    context: PlanContext,
    path: Path,
    container: Obj,
    before: Obj,
    claims: dict[str, Claim],
    notes: FindingCollector,
) -> None:
    names = [variable.get("name") for variable in container.get("env") or ()]
    for name, claim in claims.items():
        if names.count(name) > 1:
            message = (
                f"{name} is defined {names.count(name)} times. The last counts, and {claim.graft} sets that"
            )
            notes.add(
                Code.SHADOWED_ENV,
                Severity.WARNING,
                claim.path,
                message,
                "delete the earlier definitions",
                grafts=[claim.graft],
            )
        if claim.op is Op.INHERIT or any(old.get("name") == name for old in before.get("env") or ()):
            continue
        for source in container.get("envFrom") or ():
            _hides_source(context, claim, source, notes)


def _hides_source(context: PlanContext, claim: Claim, source: Obj, notes: FindingCollector) -> None:
    """A variable in `env` beats `envFrom`, so an append cannot add to a value from there."""
    name, prefix = claim.path[-1], source.get("prefix") or ""
    kind, field = ("Secret", "secretRef") if source.get("secretRef") else ("ConfigMap", "configMapRef")
    ref = ConfigRef(kind, dig(source, field, "name"))
    data, appends = context.facts.configs.get(ref), claim.op is Op.APPEND
    if not name.startswith(prefix):
        return
    fix = f"add the tokens in {kind}/{ref.name} instead" if appends else ""
    if data is not None and name.removeprefix(prefix) in data.keys:
        message = f"{name} from {claim.graft} hides the value in {kind}/{ref.name}"
        notes.add(
            Code.SHADOWED_ENV,
            Severity.WARNING if appends else Severity.NOTE,
            claim.path,
            message,
            fix,
            grafts=[claim.graft],
        )
    elif appends and ref not in context.facts.configs:
        message = f"If {kind}/{ref.name} has {name}, {claim.graft} hides that value and does not add to it"
        notes.add(Code.SHADOWED_ENV, Severity.NOTE, claim.path, message, fix, grafts=[claim.graft])


def _duplicate_tolerations(
    context: PlanContext, tolerations: list[Obj], grafts: list[GraftId], notes: FindingCollector
) -> None:
    extra = repeats(tolerations)
    if not extra:
        return
    obj, fix = context.target.object, "delete the repeats from the manifest"
    if context.target.live and not context.is_pod:
        # Guarded by value, not by generation: the write that this plan leads to makes a new one.
        patch: list[Obj] = []
        for index in reversed(extra):
            pointer = format_pointer((*(template_path(obj) or ()), *_TOLERATIONS, index))
            patch += [
                {"op": "test", "path": pointer, "value": tolerations[index]},
                {"op": "remove", "path": pointer},
            ]
        name, text = f"{obj['kind'].lower()}/{context.subject.name}", json.dumps(patch, separators=(",", ":"))
        fix = kubectl(obj, "patch", name, "--type=json", "-p", text)
    count = "One toleration repeats" if len(extra) == 1 else f"{len(extra)} tolerations repeat"
    message = f"{count} an earlier one. That does no harm, and podgraft removes only what it added"
    notes.add(Code.DUPLICATE_TOLERATION, Severity.WARNING, _TOLERATIONS, message, fix, grafts=grafts)
