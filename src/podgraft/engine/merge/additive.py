"""Applying claims that add to the value that is there: append, appendArgs, node affinity and image rules.

Applying them one after another to a value is called folding. Doing it twice is the same as doing it once.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from podgraft.engine.graft.claims import ARGUMENT_OPS, Claim, Op
from podgraft.kube.fields.compare import canonical
from podgraft.kube.fields.shapes import STRUCTS
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.images import full_name

_REQUIREMENT = STRUCTS["NodeSelectorRequirement"]
# Image rules that lead from one to the next for longer than this are taken to go on without end.
_MOST_REWRITES = 32


class FoldError(Exception):
    """A claim cannot be applied to the value that is there."""

    def __init__(self, claim: Claim, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.claim, self.fix = claim, fix


def fold(value: Any, claims: Sequence[Claim]) -> Any:
    if claims[0].op is Op.REWRITE:
        return _rewrite_until_stable(value, claims)
    # Like claims are applied in one go, so that the value is read once for them all.
    for op, run in groupby(claims, lambda claim: claim.op):
        if op is Op.APPEND:
            value = _append_tokens(value, list(run))
        elif op is Op.APPEND_ARGS:
            value = _append_arguments(value or [], [group for claim in run for group in _groups(claim.value)])
        elif op is Op.NARROW:
            for claim in run:
                value = _narrow(value, claim.value)
    if any(claim.op in ARGUMENT_OPS for claim in claims):
        from podgraft.engine.merge.arguments import edit_arguments

        return edit_arguments(value or [], claims)
    return value


def _append_tokens(variable: Obj | None, claims: Sequence[Claim]) -> Obj | None:
    name, separator = claims[0].value["name"], claims[0].value["separator"]
    if variable and variable.get("valueFrom"):
        raise FoldError(claims[0], f"{name} has its value from a valueFrom that an append could not keep")
    # Neither would find its items in what the other wrote, and the value would grow with each plan.
    if other := next((claim for claim in claims if claim.value["separator"] != separator), None):
        reason = f"{claims[0].graft} appends to {name} with {separator!r}, not {other.value['separator']!r}"
        raise FoldError(other, reason, "give every append to it the same separator")
    return with_tokens(variable, name, separator, [claim.value["append"] for claim in claims])


def with_tokens(variable: Obj | None, name: str, separator: str, appends: Sequence[str]) -> Obj | None:
    """The variable with each token of `appends` that it lacks. If it lacks none, the very same one."""
    text = str((variable or {}).get("value") or "")
    present = {token.strip() for token in text.split(separator)} | {""}
    wanted = (token.strip() for append in appends for token in append.split(separator))
    if not (missing := dict.fromkeys(token for token in wanted if token not in present)):
        return variable
    text += ("" if not text or text.endswith(separator) else separator) + separator.join(missing)
    return {**(variable or {"name": name}), "value": text}


def _groups(arguments: list[str]) -> list[list[str]]:
    """A flag and the values after it count as one: `--b 1` is not there just because `--a 1` is."""
    groups: list[list[str]] = []
    for argument in arguments:
        flag = groups[-1][0] if groups else ""
        if flag.startswith("-") and "=" not in flag and not argument.startswith("-"):
            groups[-1].append(argument)
        else:
            groups.append([argument])
    return groups


def _append_arguments(present: list[str], groups: list[list[str]]) -> list[str]:
    arguments: list[str] = []
    places: defaultdict[str, list[int]] = defaultdict(list)

    def extend(more: list[str]) -> None:
        for argument in more:
            places[argument].append(len(arguments))
            arguments.append(argument)

    extend(present)
    for group in groups:
        # A group can only stand around its rarest argument.
        _, offset = min((len(places[argument]), offset) for offset, argument in enumerate(group))
        starts = (place - offset for place in places[group[offset]] if place >= offset)
        if not any(arguments[start : start + len(group)] == group for start in starts):
            extend(group)
    return arguments


def _narrow(selector: Obj | None, wanted: Obj) -> Obj:
    terms = (selector or {}).get("nodeSelectorTerms")
    # An empty term matches no node. Adding to it would widen the pod's choice.
    terms = (
        [_with_term(term, wanted) if any(term.values()) else term for term in terms] if terms else [wanted]
    )
    return {**(selector or {}), "nodeSelectorTerms": terms}


def _with_term(term: Obj, wanted: Obj) -> Obj:
    for field, requirements in wanted.items():
        present = term.get(field) or []
        known = set(map(_meaning, present))
        missing: dict[str, Obj] = {}
        for requirement in requirements:
            if (meaning := _meaning(requirement)) not in known:
                missing.setdefault(meaning, requirement)
        if missing:
            term = {**term, field: [*present, *missing.values()]}
    return term


def _meaning(requirement: Obj) -> str:
    return repr(sorted(canonical(requirement, _REQUIREMENT).items()))


def _rewrite_until_stable(image: Any, claims: Sequence[Claim]) -> Any:
    """One rule's result may be another's input. Stopping early would leave work for the next plan."""
    rules = [rule for claim in claims for rule in claim.value]
    for _ in range(min(len(rules), _MOST_REWRITES) + 1):
        rewritten = rewrite_image(image, rules) if isinstance(image, str) and image else image
        if rewritten == image:
            return image
        image = rewritten
    raise FoldError(claims[-1], "the image rules rewrite each other's results without end")


def rewrite_image(image: str, rules: Sequence[Obj]) -> str:
    """By the first rule that applies."""
    name = full_name(image)
    for rule in rules:
        source, target = rule["from"], rule["to"]
        if name.startswith(source):
            # A mirror under the same prefix, such as docker.io/ to docker.io/mirror/.
            arrived = image.startswith(target) or name.startswith(target)
            return image if arrived and not source.startswith(target) else target + name[len(source) :]
    anywhere = next((rule["to"] for rule in rules if rule["from"] == "*"), None)
    if anywhere is None or any(image.startswith(rule["to"]) or name.startswith(rule["to"]) for rule in rules):
        return image
    # A repository's path can hold no capital letter, and no colon or bracket of a port or IPv6 address.
    registry, _, rest = name.partition("/")
    segment = registry.lower().replace("]", "").replace(":", "-").lstrip("[-")
    return f"{anywhere}{segment}/{rest}"
