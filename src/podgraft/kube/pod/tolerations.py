"""What a toleration tolerates, which ones repeat, and the two that the API server gives every Pod."""

import json
import re
from typing import NamedTuple

from podgraft.kube.commands import kubectl
from podgraft.kube.fields.compare import identity, whole_identity
from podgraft.kube.fields.patch import format_pointer
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.fields.shapes import POD_SPEC, STRUCTS
from podgraft.kube.objects import Obj, dig, template_path

_NODE_FAILURES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class DuplicateToleration(NamedTuple):
    """The finding `duplicate-toleration`. Its path is that of the first repeat, inside the pod template."""

    path: Path
    message: str
    fix: str


def tolerates(toleration: Obj, taint: Obj) -> bool:
    for field in ("effect", "key"):
        if toleration.get(field) and toleration[field] != taint.get(field):
            return False
    operator, own, other = toleration.get("operator"), toleration.get("value") or "", taint.get("value") or ""
    if operator in ("Gt", "Lt"):
        if not all(re.fullmatch("0|-?[1-9][0-9]{0,18}", value) for value in (own, other)):
            return False
        return int(other) > int(own) if operator == "Gt" else int(other) < int(own)
    return operator == "Exists" or own == other


def repeats(tolerations: list[Obj]) -> list[int]:
    """The indexes of those that equal an earlier one, once defaults are left aside."""
    # Most lists can be cleared without the cost of comparing whole entries.
    taints = {f"{each.get('key') or ''}:{each.get('effect') or ''}" for each in tolerations}
    if len(taints) == len(tolerations):
        return []
    first: dict[str, int] = {}
    forms = (whole_identity(toleration, STRUCTS["Toleration"]) for toleration in tolerations)
    return [index for index, form in enumerate(forms) if first.setdefault(form, index) != index]


def duplicate_toleration(obj: Obj, tolerations: list[Obj], *, live: bool) -> DuplicateToleration | None:
    """What to say if `tolerations`, which `obj` has or is about to get, hold repeats."""
    extra = repeats(tolerations)
    if not extra:
        return None
    fix = "keep one of each"
    if live and obj["kind"] not in ("Pod", "Job"):
        # Guarded by value, not by generation: a write of podgraft's may come first, and make a new one.
        patch: list[Obj] = []
        for index in reversed(extra):
            pointer = format_pointer((*(template_path(obj) or ()), "spec", "tolerations", index))
            patch += [
                {"op": "test", "path": pointer, "value": tolerations[index]},
                {"op": "remove", "path": pointer},
            ]
        name = f"{obj['kind'].lower()}/{dig(obj, 'metadata', 'name')}"
        fix = kubectl(obj, "patch", name, "--type=json", "-p", json.dumps(patch, separators=(",", ":")))
    first, *others = dict.fromkeys(
        identity(tolerations[index], POD_SPEC.child("tolerations")) for index in extra
    )
    subject = (
        f"The tolerations {first} and {len(others)} more are" if others else f"The toleration {first} is"
    )
    message = f"{subject} listed more than once. A repeated append does that."
    return DuplicateToleration(("spec", "tolerations", Key(first)), message, fix)


def is_default_toleration(toleration: Obj) -> bool:
    """Whether this is one of the two that the API server gives every Pod."""
    return toleration.get("key") in _NODE_FAILURES and toleration == _default(toleration["key"])


def with_default_tolerations(tolerations: list[Obj]) -> list[Obj]:
    """The list after admission, which adds each of the two unless an entry has its key, or none."""
    keys = {entry.get("key") or "" for entry in tolerations if entry.get("effect") in (None, "", "NoExecute")}
    return [*tolerations, *(_default(key) for key in _NODE_FAILURES if not keys & {key, ""})]


def _default(key: str) -> Obj:
    return {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
