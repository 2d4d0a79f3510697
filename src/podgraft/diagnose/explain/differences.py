"""Compares the two sides of the diff in a refused pod update, and says what differs: order or content."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, permutations
from typing import Any

from podgraft.diagnose.explain.known_error import FIND_WEBHOOK, NEW_POD, error
from podgraft.diagnose.explain.overwritten import is_by_cluster, overwritten
from podgraft.diagnose.explain.partial_spec import PARTLY_HIDDEN, UNNAMED, Sides, Truncated
from podgraft.diagnose.known_injectors import is_barman_cloud, webhooks_behind
from podgraft.diagnose.wording import quoted, some
from podgraft.kube.codes import Code
from podgraft.kube.fields.compare import identities
from podgraft.kube.fields.diff import Change, ChangeKind, diff
from podgraft.kube.fields.paths import Key, Path, format_path, is_under
from podgraft.kube.fields.shapes import POD_SPEC, Form
from podgraft.kube.findings import Finding
from podgraft.kube.objects import CONTAINER_LISTS, dig

_KEEP_ORDER = "whatever sends the update must leave the entries of a running pod where they are"
_UPGRADE_BARMAN = "upgrade the barman-cloud plugin to 0.5.0 or later, then restart the CloudNativePG operator"
_HIDDEN = "entries that the diff leaves out"
_MAX_FINDINGS = 20


def explain_sides(sides: Sides) -> list[Finding]:
    changes = _shown_changes(sides)
    others = [change for change in changes if change.kind is not ChangeKind.REORDERED]
    if found := overwritten(sides, [_place(sides, each.path) for each in others if not is_by_cluster(each)]):
        return [found]
    if sides.cut_short and (not changes or others):
        return [_cut_short(sides, changes)]
    if not changes:
        return [
            error(Code.FIELD_CHANGED, "spec", "The diff shows no change that podgraft can place.", NEW_POD)
        ]
    groups: dict[tuple[ChangeKind, Path], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.kind, change.path[: -1 if _is_entry(change) else None]), []).append(change)
    alike = list(groups.values())
    findings = [
        _reordered(sides, group[0], only=not others)
        if group[0].kind is ChangeKind.REORDERED
        else _changed(sides, group)
        for group in alike[:_MAX_FINDINGS]
    ]
    if rest := alike[_MAX_FINDINGS:]:
        message = f"The update also changes {some(_place(sides, group[0].path) for group in rest)}."
        findings.append(error(Code.FIELD_CHANGED, "spec", message, NEW_POD))
    return findings


def _is_entry(change: Change) -> bool:
    """Whether a whole entry comes or goes in a list whose entries have names."""
    whole = change.kind in (ChangeKind.ADDED, ChangeKind.REMOVED)
    return whole and bool(POD_SPEC.at(change.path[:-1]).keys)


def _shown_changes(sides: Sides) -> list[Change]:
    """The real changes. A moved entry that the diff abridges on one side only would look edited as well."""
    changes = [c for c in diff(sides.old, sides.new, POD_SPEC) if PARTLY_HIDDEN not in c.path]
    for moved in [change for change in changes if change.kind is ChangeKind.REORDERED][:_MAX_FINDINGS]:
        depth = len(moved.path)
        inside = [c for c in changes if len(c.path) > depth + 1 and is_under(c.path, moved.path)]
        entries = [dict(zip(_names(moved, side), side, strict=True)) for side in (moved.old, moved.new)]
        unseen = [
            c for c in inside if _is_unseen(c.path, depth, [side.get(c.path[depth]) for side in entries])
        ]
        # The ends of two entries that changed places, each in a hunk that does not show whose end it is.
        ends = [c for c in inside if c.path[depth].startswith(UNNAMED)]
        before, after = (
            Counter((c.path[depth + 1 :], repr(c.new if new else c.old)) for c in ends) for new in (0, 1)
        )
        dropped = set(map(id, [*unseen, *(ends if before == after else ())]))
        changes = [change for change in changes if id(change) not in dropped]
    return changes


def _is_unseen(path: Path, depth: int, sides: list[Any]) -> bool:
    """Whether the text leaves out this field on one side of an entry, rather than showing it as empty."""
    for step in path[depth + 1 :]:
        # An entry with no name is identified by its content, which differs if the text abridges it.
        entries = [entry for side in sides if isinstance(side, list) for entry in side]
        if any(map(_is_abridged, entries)) and not any(dig(entry, "name") for entry in entries):
            return True
        holders = [side for side in sides if isinstance(side, dict)]
        gaps = [holder.get(PARTLY_HIDDEN) for holder in holders]
        # One long value, printed once for both sides: what is left out of it is the same in both.
        if len(gaps) == 2 and gaps[0] and gaps[0] == gaps[1] and step.isdecimal():
            return False
        if any(step not in holder and PARTLY_HIDDEN in holder for holder in holders):
            return True
        sides = [holder.get(step) for holder in holders]
    return any(
        isinstance(short, Truncated) and isinstance(long, str) and long.startswith(short)
        for short, long in permutations(sides, 2)
    )


def _is_abridged(value: Any) -> bool:
    if isinstance(value, dict):
        return PARTLY_HIDDEN in value or any(map(_is_abridged, value.values()))
    return isinstance(value, Truncated) or (isinstance(value, list) and any(map(_is_abridged, value)))


def _names(change: Change, entries: list[Any]) -> list[str]:
    return identities(entries, POD_SPEC.at(change.path))


def _place(sides: Sides, path: Path) -> str:
    """The path, down to a value, with `?` for each step that the text does not show."""
    steps, shape = ["spec"], POD_SPEC
    for step in path:
        if shape.form is Form.SCALAR or (shape.form is Form.LIST and not shape.keys):
            break
        if isinstance(step, Key):
            steps.append(Key(UNNAMED if step.startswith(UNNAMED) else quoted(step, 80)))
        elif step in sides.guessed:
            steps.append("(init)containers" if step in CONTAINER_LISTS else UNNAMED)
        else:
            steps.append(step)
        shape = shape.child(step)
    return format_path(steps)


def _reordered(sides: Sides, change: Change, *, only: bool) -> Finding:
    field, old = change.path[-1], _names(change, change.old)
    lead = f"Only the order of {field} differs" if only else f"The order of {field} differs"
    message = lead + (", as far as the text goes" if sides.cut_short or sides.abridged else "")
    moved, passed = _moves(old, _names(change, change.new)) if POD_SPEC.at(change.path).keys else ([], [])
    if moved and passed:
        message += f": {some(moved, 5)} changed places with {some(passed, 5)}"
    message += ". To the API server that is a change, and a running pod cannot take it."
    message += _neighbours([*moved, *passed] if field == "env" else ())
    fix = _UPGRADE_BARMAN if is_barman_cloud([*moved, *passed]) else _KEEP_ORDER
    return error(Code.ORDER_ONLY if only else Code.FIELD_CHANGED, _place(sides, change.path), message, fix)


def _moves(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """The fewest entries whose moving gives the new order, and those that they pass."""
    rank = {name: index for index, name in enumerate(old)}
    order = [name for name in dict.fromkeys(new) if name in rank]
    # The longest run that keeps its order, by patience sorting.
    tails: list[str] = []
    previous: dict[str, str | None] = {}
    for name in order:
        length = bisect_left(tails, rank[name], key=rank.__getitem__)
        previous[name] = tails[length - 1] if length else None
        tails[length : length + 1] = [name]
    stayed, last = set(), tails[-1] if tails else None
    while last is not None:
        stayed.add(last)
        last = previous[last]
    moved = previous.keys() - stayed

    def moved_ahead(names: list[str]) -> dict[str, int]:
        return dict(zip(names, accumulate(hash(name) if name in moved else 0 for name in names), strict=True))

    before, after = moved_ahead(old), moved_ahead(order)
    passed = [name for name in order if name in stayed and before[name] != after[name]]
    return _shown([name for name in order if name in moved]), _shown(passed)


def _shown(names: list[str]) -> list[str]:
    shown = [name for name in names if not name.startswith(UNNAMED)]
    return shown if len(shown) == len(names) else [*shown, _HIDDEN]


def _neighbours(variables: Iterable[str]) -> str:
    webhooks = webhooks_behind(variables)
    return f" Some of these variables probably come from {some(webhooks)}." if webhooks else ""


def _changed(sides: Sides, group: list[Change]) -> Finding:
    change = group[0]
    place = _place(sides, change.path)
    if (
        change.path[-1] == "restartPolicy"
        and len(change.path) == 3
        and change.old == "Always"
        and not change.new
    ):
        message = (
            "The pod has a native sidecar, and the update has lost its `restartPolicy: Always`. A client or "
            "webhook that was built for Kubernetes 1.27 or older drops that field when it rewrites a pod."
        )
        return error(Code.SIDECAR_FIELD_STRIPPED, place, message, FIND_WEBHOOK)
    verb = {ChangeKind.ADDED: "adds", ChangeKind.REMOVED: "removes"}.get(change.kind, "changes")
    what = f"this{_values(change)}"
    if group[1:]:
        place = _place(sides, change.path[:-1])
        what = some(_shown([each.path[-1] for each in group]), 5)
    elif POD_SPEC.at(change.path).keys and isinstance(entries := change.old or change.new, list):
        what = some(_shown(_names(change, entries)), 5)
    message = f"The update {verb} {what}, and a running pod cannot take that."
    if _is_entry(change) and change.path[-2] in sides.last_open:
        message += " If the message was cut short here, it may only be a change of order."
    message += _neighbours(name for each in group for name in _variables(each))
    return error(Code.FIELD_CHANGED, place, message, NEW_POD)


def _values(change: Change) -> str:
    """Never a variable's or an argument's, which may be a password."""
    plain = all(isinstance(value, str | int) for value in (change.old, change.new))
    if not plain or {"env", "args", "command"} & {*change.path} or _inside_scalar(change.path):
        return ""
    old, new = (
        quoted(str(v).lower() if isinstance(v, bool) else v, 60) or '""' for v in (change.old, change.new)
    )
    return f" from {old} to {new}"


def _inside_scalar(path: Path) -> bool:
    """As with Go's own fields of a quantity."""
    return any(POD_SPEC.at(path[:length]).form is Form.SCALAR for length in range(len(path)))


def _variables(change: Change) -> Iterator[str]:
    if change.path[2:3] == ("env",):
        yield from change.path[3:4]
        for side in (change.old, change.new):
            if isinstance(side, list) and not change.path[3:]:
                yield from _names(change, side)


def _cut_short(sides: Sides, changes: list[Change]) -> Finding:
    message = "The diff is cut short, so it cannot be told whether anything but order differs."
    if changes:
        message += f" So far it touches {some(_place(sides, change.path) for change in changes)}."
    message += _neighbours(name for change in changes for name in _variables(change))
    return error(Code.FIELD_CHANGED, "spec", message, "paste the whole message, from the sender's own log")
