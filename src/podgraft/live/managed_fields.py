"""Handing the fields that podgraft changed back to their managers, so that the owner can go on deploying.

The API server makes whoever changes a field its manager. The owner's next server-side apply, which is how
Helm 4 upgrades, would then fail with a conflict. So after a write podgraft gives up its entry in
`managedFields` and hands back what it took. That is a second write, to metadata only: it starts no rollout.
"""

from podgraft.cluster.client import FIELD_MANAGER
from podgraft.engine.record.apply_marker import MARKER
from podgraft.kube.objects import Obj, dig

_ENTRIES = "/metadata/managedFields"


def is_unreleased(obj: Obj) -> bool:
    """Whether a run was killed between its two writes, and left an entry that the owner could run into."""
    return _is_applied_server_side(obj) and any(map(_is_ours, _entries(obj)))


def release_patch(current: Obj, before: Obj) -> list[Obj]:
    """The patch that undoes our write's effect on ownership. `before` is the object as it was before it.

    It tests the entries it touches, not the resourceVersion, which every status update moves.
    """
    entries = _entries(current)
    returned = _hand_back(entries, _entries(before))
    ours = next((index for index, entry in enumerate(entries) if _is_ours(entry)), None)
    if ours is None:
        return returned
    # Additions that no manifest mentions stand in nobody's way, and are not worth a second write.
    harmless = not _is_applied_server_side(current) and _only_additions(entries[ours].get("fieldsV1") or {})
    if harmless and not returned:
        return []
    test = {"op": "test", "path": f"{_ENTRIES}/{ours}", "value": entries[ours]}
    if len(entries) == 1 and not returned:
        # The server reads an empty list as "no change".
        return [test, {"op": "replace", "path": _ENTRIES, "value": [{}]}]
    return [test, *returned, {"op": "remove", "path": f"{_ENTRIES}/{ours}"}]


def _hand_back(entries: list[Obj], earlier: list[Obj]) -> list[Obj]:
    positions = {_identity(entry): index for index, entry in enumerate(entries)}
    patch = []
    for old in earlier:
        if old.get("subresource") or _is_ours(old):
            continue
        index = positions.get(_identity(old))
        if index is None:
            patch.append({"op": "add", "path": f"{_ENTRIES}/-", "value": old})
        # A manager that has written since has another time, and its entry is its own business.
        elif entries[index].get("time") == old.get("time"):
            # Added to what is there, which a run beside ours may just have handed back.
            # The marker is not handed back: our write has set it or taken it away on purpose.
            former = {key: inner for key, inner in (old.get("fieldsV1") or {}).items() if key != MARKER}
            fields = _union(entries[index].get("fieldsV1") or {}, former)
            if fields != entries[index].get("fieldsV1"):
                patch.append({"op": "test", "path": f"{_ENTRIES}/{index}", "value": entries[index]})
                patch.append({"op": "add", "path": f"{_ENTRIES}/{index}/fieldsV1", "value": fields})
    return patch


def _union(left: Obj, right: Obj) -> Obj:
    return left | {key: _union(left.get(key, {}), inner) for key, inner in right.items()}


def _only_additions(fields: Obj, parent: str = "") -> bool:
    """Whether we manage nothing but list entries of our own making, labels and annotations."""
    for key, inner in fields.items():
        if key == "." or (key.startswith("k:") and "." in inner) or parent in ("f:annotations", "f:labels"):
            continue
        if not inner or not _only_additions(inner, key):
            return False
    return True


def _is_applied_server_side(obj: Obj) -> bool:
    return any(entry.get("operation") == "Apply" and not entry.get("subresource") for entry in _entries(obj))


def _entries(obj: Obj) -> list[Obj]:
    return dig(obj, "metadata", "managedFields") or []


def _identity(entry: Obj) -> tuple[object, ...]:
    return tuple(entry.get(key) for key in ("manager", "operation", "apiVersion", "subresource"))


def _is_ours(entry: Obj) -> bool:
    ours = entry.get("manager") == FIELD_MANAGER and entry.get("operation") == "Update"
    return ours and not entry.get("subresource")
