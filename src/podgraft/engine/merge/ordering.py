"""Where new list entries go. An entry that is there never moves relative to another."""

from collections.abc import Collection, Sequence
from typing import Any

from podgraft.engine.graft.claims import Claim, Op
from podgraft.kube.fields.compare import identities, identity
from podgraft.kube.fields.lists import insert_in_order
from podgraft.kube.fields.shapes import Shape
from podgraft.kube.objects import Obj
from podgraft.kube.pod.env import references


def arrange(
    entries: list[Any], added: dict[str, Claim], earlier: Sequence[list[Any]], shape: Shape
) -> list[Any]:
    """Put the last entries, which `added` names, in their places.

    `earlier` holds older states of the list, the object's own first. An entry found there returns to the
    place it had, so that undoing a graft and making it again moves nothing.
    """
    placed = entries[: len(entries) - len(added)]
    new = {identity(entry, shape): name_first(entry) for entry in entries[len(placed) :]}
    orders = [identities(state, shape) for state in earlier]
    for order in orders:
        placed = insert_in_order(placed, new, order, shape)
    if new and (inherited := [key for key, claim in added.items() if claim.op is Op.INHERIT]):
        copies = {key: new.pop(key) for key in inherited if key in new}
        placed = insert_in_order(placed, copies, inherited, shape)
    positioned: dict[str, Any] = {}
    if len(new) > 1 and shape.item.name == "Container":
        new = {key: new[key] for key in _anchors_first(new, added)}
    for key, entry in new.items():
        claim = added[key]
        if claim.op is Op.INSERT and claim.value != "last":
            placed.insert(_place(identities(placed, shape), claim.value, positioned), entry)
            positioned[key] = claim.value
        else:
            placed.append(entry)
    if shape.item.name == "EnvVar" and any(map(references, placed)):
        return _by_references(placed, set(added).difference(*orders))
    return placed


def name_first(entry: Any) -> Any:
    """The entry with its fields in the order in which people write them."""
    if not isinstance(entry, dict) or "name" not in entry:
        return entry
    return {field: entry[field] for field in ("name", "image") if field in entry} | entry


def _anchor(position: Any) -> str | None:
    return next(iter(position.values())) if isinstance(position, dict) else None


def _anchors_first(names: Collection[str], added: dict[str, Claim]) -> list[str]:
    """The order of insertion: a container waits for its anchor, if that is new too."""
    waiting, order = dict.fromkeys(names), []
    while waiting:
        free = (name for name in waiting if _anchor(added[name].value) not in waiting)
        # In a circle of anchors, one has to go without.
        order.append(next(free, next(iter(waiting))))
        del waiting[order[-1]]
    return order


def _place(names: list[str], position: Any, positioned: dict[str, Any]) -> int:
    anchor = _anchor(position)
    if position != "first" and anchor not in names:
        return len(names)
    if anchor is not None and "before" in position:
        return names.index(anchor)
    place = 0 if anchor is None else names.index(anchor) + 1
    # Containers that ask for the same place keep the order in which they asked.
    while place < len(names) and positioned.get(names[place]) == position:
        place += 1
    return place


def _by_references(variables: list[Obj], movable: Collection[str]) -> list[Obj]:
    """Move new variables behind those they refer to and, where that allows, ahead of their first user."""
    last = {variable["name"]: index for index, variable in enumerate(variables)}
    needs = [
        [last[name] for name in references(variable) if last.get(name, index) != index]
        for index, variable in enumerate(variables)
    ]
    fixed = [variable["name"] not in movable for variable in variables]
    waits_for = _last_fixed_needed(needs, fixed)
    order: list[int] = []
    seen: set[int] = set()

    def place(first: int, reached: int) -> None:
        """Place a variable behind the new ones that it needs and that wait for none past `reached`."""
        stack = [] if first in seen else [(first, iter(needs[first]))]
        seen.add(first)
        while stack:
            for other in stack[-1][1]:
                if other not in seen and not fixed[other] and waits_for.get(other, -1) <= reached:
                    seen.add(other)
                    stack.append((other, iter(needs[other])))
                    break
            else:
                order.append(stack.pop()[0])

    waiting: dict[int, list[int]] = {}
    for index in range(len(variables)):
        if fixed[index]:
            place(index, index - 1)
        else:
            waiting.setdefault(max(waits_for.get(index, -1), index), []).append(index)
        for held in waiting.pop(index, ()):
            place(held, index)
    return [variables[index] for index in order]


def _last_fixed_needed(needs: list[list[int]], fixed: list[bool]) -> dict[int, int]:
    """For each movable variable, the last fixed one that it refers to, itself or through movable ones."""
    users: dict[int, list[int]] = {}
    for index, needed in enumerate(needs):
        for other in () if fixed[index] else needed:
            users.setdefault(other, []).append(index)
    found: dict[int, int] = {}
    for index in sorted((index for index in users if fixed[index]), reverse=True):
        pending = [*users[index]]
        while pending:
            if (user := pending.pop()) not in found:
                found[user] = index
                pending += users.get(user, ())
    return found
