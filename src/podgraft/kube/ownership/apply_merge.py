"""Works out what `kubectl apply` makes of a stored object, without asking a server."""

from typing import Any

from podgraft.kube.fields.compare import identities
from podgraft.kube.fields.releases import LIST_KEYS
from podgraft.kube.fields.shapes import TEMPLATE, Shape


def apply_merge(stored: Any, last: Any, new: Any, shape: Shape = TEMPLATE, place: str = "") -> Any:
    """What is stored stays, unless `new` has another value, or the `last` manifest had it and `new` has not.

    Pass None for `last` to remove nothing. `place` is the `Struct.field` that holds the value.
    """
    if stored == new:
        return stored
    if isinstance(stored, dict) and isinstance(new, dict):
        last = last if isinstance(last, dict) else {}
        merged = {key: value for key, value in stored.items() if key in new or key not in last}
        for key, value in new.items():
            merged[key] = apply_merge(
                stored.get(key), last.get(key), value, shape.child(key), f"{shape.name}.{key}"
            )
        return merged
    # podgraft tells entries apart in more lists than Kubernetes does. Apply replaces those whole.
    if isinstance(stored, list) and isinstance(new, list) and place in LIST_KEYS:
        return _merge_entries(stored, last or [], new, shape)
    return new


def _merge_entries(stored: list[Any], last: list[Any], new: list[Any], shape: Shape) -> list[Any]:
    held, was, wanted = (dict(zip(identities(x, shape), x, strict=True)) for x in (stored, last, new))
    # An unchanged list sends no patch, so duplicates in it survive.
    if new == last and len(held) < len(stored):
        return stored
    entries = (
        apply_merge(held.get(name), was.get(name), entry, shape.item) for name, entry in wanted.items()
    )
    # The file's entries take their places in the file's order, and the others stay where they are.
    kept = [
        next(entries) if name in wanted else held[name] for name in held if name in wanted or name not in was
    ]
    return [*kept, *entries]
