"""Helpers that write names, lists, counts and times for the messages of findings."""

import re
from collections.abc import Iterable, Iterator, Set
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


def without_names(message: str, generated: Set[str], chosen: Set[str]) -> str:
    """The message less what is particular to one workload, so that two with the same cause compare equal.

    That is what `pod_names`, `some` and `span` wrote, the `generated` names of pods and revisions, and the
    `chosen` names of the workload and its containers. A ConfigMap may share one of the last, so they go
    only where they follow the kind of thing that they name.
    """
    message = re.sub(r"\b\d+ (?:more|(?:second|minute|hour|day)s?)\b", "", message)
    kept: list[str] = []
    previous = ""
    for word in re.findall(r"[-\w./:=]*\w", message):
        stem = word.rpartition("-")[0]
        names_part = word in chosen and previous.lower() in ("container", "statefulset")
        names_pod = previous.lower() in ("pod", "pods") and (stem in generated or stem in chosen)
        is_generated = word in generated and (word not in chosen or previous.lower() == "pod")
        if not (names_part or names_pod or is_generated or word in ("pod", "pods", "and")):
            kept.append(word)
        previous = word
    return " ".join(kept)
