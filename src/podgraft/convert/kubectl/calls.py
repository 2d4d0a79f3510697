"""Parses a kubectl command line into the resource that it acts on and the RBAC rights that it needs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

_SHORT = {"n": "namespace", "p": "patch", "l": "selector", "o": "output", "f": "filename", "k": "kustomize"}
_SHORT |= {"c": "containers", "e": "env", "s": "server", "v": "v", "w": "watch", "A": "all-namespaces"}
_TAKES_VALUE = {
    *("L", "as", "as-group", "cache-dir", "certificate-authority", "chunk-size", "cluster", "containers"),
    *("context", "env", "field-manager", "field-selector", "filename", "for", "from", "grace-period"),
    *("keys", "kubeconfig", "kustomize", "label-columns", "namespace", "output", "patch", "patch-file"),
    *("prefix", "replicas", "request-timeout", "resource-version", "revision", "selector", "server"),
    *("sort-by", "subresource", "template", "timeout", "token", "type", "user", "v"),
}
_GROUPED = ("rollout", "set")
_EDITS = ("annotate", "label", "patch", "rollout restart", "rollout pause", "set env", "set image")


class KubectlResource(Protocol):
    """The API resource that a word on a kubectl command line stands for."""

    @property
    def group(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def plural(self) -> str: ...
    @property
    def namespaced(self) -> bool: ...


# From any of kubectl's spellings, such as `ds`.
ResourceFinder = Callable[[str], KubectlResource | None]


class Call(NamedTuple):
    """One kubectl command line, parsed: its subcommand, the object that it names, and its flags."""

    command: str  # such as `rollout status`
    resource: KubectlResource | None  # None where it is not one that podgraft knows
    name: str  # empty for all objects, or all with some labels
    flags: dict[str, str]
    operands: tuple[str, ...] = ()  # the words after the object, and the values of `--env`

    def has(self, switch: str) -> bool:
        """Given, and not turned off as in `--watch=false`."""
        return self.flags.get(switch, "false") not in ("false", "none")

    def verbs(self) -> tuple[str, ...]:
        """Those without which the command fails. Nothing, for a command that is not known."""
        read = "get" if self.name else "list"
        writes = self.flags.get("dry-run") not in ("client", "true", "") and not self.has("list")
        if self.command == "wait":
            looks_once = self.flags.get("timeout") in ("0", "0s") or self.flags.get("for") == "create"
            return (read,) if looks_once else tuple(dict.fromkeys((read, "list", "watch")))
        if self.command == "rollout status":
            watch = () if self.flags.get("watch") == "false" else ("watch",)
            return tuple(dict.fromkeys((read, "list", *watch)))
        if self.command in _EDITS:
            return (read, "patch") if writes else (read,)
        if self.command == "get":
            return (read, "watch") if self.has("watch") else (read,)
        if self.command == "delete" and writes:
            return ("delete",) if self.name else ("list", "delete")
        return ()


def parse_call(words: list[str], find_resource: ResourceFinder) -> Call:
    flags: dict[str, str] = {}
    plain = list(_without_flags(iter(words), flags))
    length = 2 if plain and plain[0] in _GROUPED else 1
    kind, name, *_ = [*plain[length:], "", ""]
    operands = plain[length + (1 if "/" in kind else 2) :] + flags.pop("env", "").split("\0")[1:]
    if "/" in kind:
        kind, _, name = kind.partition("/")
    # With a selector, the next word is a label or a variable to set.
    return Call(
        " ".join(plain[:length]), find_resource(kind), "" if "=" in name else name, flags, tuple(operands)
    )


def _without_flags(words: Iterator[str], flags: dict[str, str]) -> Iterator[str]:
    for word in words:
        if word == "--":
            return
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
        elif word.startswith("-") and word[1:]:
            name, equals, value = _SHORT.get(word[1], word[1]), word[2:], word[2:].removeprefix("=")
        else:
            yield word
            continue
        value = next(words, "") if name in _TAKES_VALUE and not equals else value
        # This one may be repeated.
        flags[name] = f"{flags.get(name, '')}\0{value}" if name == "env" else value
