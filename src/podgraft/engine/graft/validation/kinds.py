"""Checks and reads `match.kinds` and `match.templates`."""

import re

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import BUILT_IN_KINDS, TARGET_KINDS, Obj
from podgraft.kube.other_kinds import KNOWN_KINDS, PATH_PATTERN, is_other_kind

_OTHER = r"[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+"
KIND_PATTERN = f"^({'|'.join(TARGET_KINDS)}|{_OTHER})$"
SUGGESTED_KINDS = (*TARGET_KINDS, *KNOWN_KINDS)
_MOST_TEMPLATES, _LONGEST_TEXT = 32, 317


def read_kinds(match: Obj) -> tuple[str, ...]:
    """A built-in kind loses its group, so that each kind has one spelling."""
    return tuple(BUILT_IN_KINDS.get(kind, kind) for kind in match.get("kinds", ()))


def read_templates(match: Obj) -> tuple[tuple[str, str], ...]:
    return tuple((entry["kind"], entry["path"]) for entry in match.get("templates", ()))


def first_mistake(match: Obj) -> tuple[Position, str] | None:
    """The position inside `match` of a mistake in its kinds or templates, and the reason."""
    kinds, templates = match.get("kinds", ()), match.get("templates", ())
    if len(templates) > _MOST_TEMPLATES:
        return ("templates",), f"more than {_MOST_TEMPLATES} entries, which is the limit"
    described = {entry.get("kind") for entry in templates}
    for index, kind in enumerate(kinds):
        if reason := _bad_kind(kind, described=kind in described):
            return ("kinds", index), reason
    for index, entry in enumerate(templates):
        if not entry.keys() >= {"kind", "path"}:
            return ("templates", index), "give both kind and path"
        kind = entry["kind"]
        if kind in TARGET_KINDS or kind in BUILT_IN_KINDS:
            return ("templates", index, "kind"), f"{kind} is built in: for another group's, write Kind.group"
        if kind not in kinds:
            close = _closest(kind, [named for named in kinds if is_other_kind(named)], 0.6)
            remedy = f"did you mean {close!r}?" if close else "add it there"
            reason = _bad_kind(kind, described=True) if not close else None
            return ("templates", index, "kind"), reason or f"match.kinds does not name {kind!r}: {remedy}"
        if reason := _bad_path(entry["path"]):
            return ("templates", index, "path"), reason
    return None


def _bad_kind(kind: str, *, described: bool) -> str | None:
    if kind in SUGGESTED_KINDS or kind in BUILT_IN_KINDS:
        return None
    if len(kind) > _LONGEST_TEXT:
        return "this is too long for a kind"
    name, _, group = kind.partition(".")
    unversioned = re.sub(r"^v\d+((alpha|beta)\d+)?\.|/.*", "", group)
    well_formed = re.fullmatch(_OTHER, kind) and "." in group and group == unversioned
    if well_formed and described:
        return None
    spellings = [*BUILT_IN_KINDS, *KNOWN_KINDS] if group else SUGGESTED_KINDS
    near = [known for known in spellings if not group or _closest(unversioned, [_group_of(known)], 0.8)]
    names = {known.partition(".")[0]: known for known in reversed(near)}
    if close := _closest(name, list(names), 0.85 if group else 0.75):
        return f"unknown kind {kind!r}: did you mean {BUILT_IN_KINDS.get(names[close], names[close])!r}?"
    if well_formed:
        return None
    if group:
        return f"{kind!r} is not Kind.group, as in Trainer.example.com: the kind as in a manifest, no version"
    return f"unknown kind {kind!r}: use one of {', '.join(TARGET_KINDS)}, or write another as Kind.group"


def _bad_path(path: str) -> str | None:
    if len(path) > _LONGEST_TEXT:
        return "this is too long for a path"
    if not re.fullmatch(PATH_PATTERN, path):
        mended = re.sub(r"\[\d*\]|\.\d+\b", "[*]", path.strip("{}$./ \n").replace("/", "."))
        if re.fullmatch(PATH_PATTERN, mended):
            return f"{path!r} is not a path: did you mean {mended!r}?"
        return "write field names with dots between them, [*] for a list's entries and * for a map's values"
    if path.partition(".")[0] in ("metadata", "status"):
        return "a pod template cannot be under metadata or status"
    if inside := re.fullmatch(r"(.*[tT]emplate)\.spec(\.containers(\[\*\])?)?", path):
        return f"the path ends at the template, which holds metadata and spec: did you mean {inside[1]!r}?"
    return None


def _group_of(kind: str) -> str:
    return kind.partition(".")[2]


def _closest(word: str, known: list[str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    return next((spellings[close] for close in get_close_matches(word.lower(), spellings, 1, cutoff)), None)
