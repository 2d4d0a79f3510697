"""Writes the names, lists, counts, times and kubectl commands that findings hold."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from podgraft.kube.commands import command as command
from podgraft.kube.commands import kubectl as kubectl
from podgraft.kube.fields.paths import Path, format_path
from podgraft.kube.objects import Obj, dig, qualified_kind, shown_kind
from podgraft.kube.other_kinds import find_templates, is_other_kind

_SHORTENS_LISTS = ContextVar("shortens_lists", default=True)


@contextmanager
def whole_lists() -> Iterator[None]:
    """Within this, `some` leaves no name out: for a report that a program reads."""
    token = _SHORTENS_LISTS.set(False)
    try:
        yield
    finally:
        _SHORTENS_LISTS.reset(token)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: Iterable[str], limit: int = 3) -> str:
    """`a, b, c and 497 more`: a finding stays short however many pods there are."""
    unique = list(dict.fromkeys(names))
    if len(unique) > limit + 1 and _SHORTENS_LISTS.get():
        unique[limit:] = [f"{len(unique) - limit} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def name_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "name") or "")


def pod_names(pods: Iterable[Obj]) -> str:
    names = list(dict.fromkeys(map(name_of, pods)))
    return f"{'pod' if len(names) == 1 else 'pods'} {some(names, 2)}"


def reference(obj: Obj) -> str:
    """`deployment/web`, as kubectl takes it."""
    # podgraft takes another project's kind only with its group.
    kind = qualified_kind(obj)
    kind = kind if is_other_kind(kind) and find_templates(obj) else shown_kind(obj)
    return f"{kind.lower()}/{name_of(obj)}"


def describe_command(obj: Obj) -> str:
    return kubectl(obj, "describe", reference(obj))


def patch_command(obj: Obj, patch: Obj | list[Obj], *flags: str) -> str:
    """A list is sent as a JSON patch."""
    kind = ["--type=json"] if isinstance(patch, list) else []
    return kubectl(
        obj, "patch", reference(obj), *kind, *flags, "-p", json.dumps(patch, separators=(",", ":"))
    )


def list_webhooks(*registrations: str) -> str:
    """The command that lists the mutating webhooks, or shows the named registrations in full."""
    shown = (*registrations, "-o", "yaml") if registrations else ()
    return kubectl(None, "get", "mutatingwebhookconfigurations", *shown)


def quoted(text: object, limit: int = 300) -> str:
    """Somebody else's message, on one line and of bounded length."""
    line = " ".join(str(text or "").split()).rstrip(".")
    return line if len(line) <= limit else f"{line[:limit]}..."


def namespace_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "namespace") or "")


def places(paths: Iterable[Path], limit: int = 3) -> str:
    """Paths inside a pod template, short enough for a sentence."""
    return some((quoted(format_path(path).removeprefix("spec."), 120) for path in paths), limit)


def span(seconds: float) -> str:
    """A length of time, as roughly as a person would say it."""
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count(int(seconds // length), unit)
    return count(max(int(seconds), 0), "second")
