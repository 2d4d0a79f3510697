"""`$(NAME)` references between a container's variables, as the kubelet expands them."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from podgraft.kube.config import UNREADABLE, Configs, env_sources
from podgraft.kube.objects import Obj

# `$$` is matched so that the parenthesis after it is passed over.
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)?")
_VARIABLE_NAME = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]*")
# The kubelet defines these for every Service, ahead of the container's own variables.
_SERVICE_LINK = re.compile(r"[A-Z0-9_]+_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9_]+)?|PORT_[0-9]+_[A-Z_]+)")


class Unresolved(Struct, frozen=True):
    """A `$(reference)` in a variable's value that stays literal text: the finding `unresolved-reference`."""

    variable: str
    reference: str
    # The name is defined, but further down the list.
    defined_later: bool

    @property
    def may_be_link(self) -> bool:
        """Whether a Service would define it, as `redis` does REDIS_PORT. Only the cluster can tell."""
        return not self.defined_later and bool(re.fullmatch(r"[A-Z][A-Z0-9_]*_PORT", self.reference))

    def message_and_fix(self, *, links_known: bool = False) -> tuple[str, str]:
        variable, name = self.variable, self.reference
        if name == variable:
            cause = "a variable cannot refer to itself, nor to the image's environment"
            fix = "write the whole value, or extend it in the container's command"
        elif self.defined_later:
            cause, fix = f"{name} is defined after it", f"move {name} ahead of {variable}"
        else:
            doubt = self.may_be_link and not links_known
            cause = f"nothing before it defines {name}{', unless a Service does' if doubt else ''}"
            fix = f"define {name} ahead of {variable}, or write $$({name}) if the text is meant"
        return f"{variable} keeps the text $({name}): {cause}.", fix


def references(variable: Obj) -> list[str]:
    """The names that a variable's value refers to."""
    value = variable.get("value")
    if not isinstance(value, str) or "$(" not in value:
        return []
    return [found[1] for found in _REFERENCE.finditer(value) if found[1] and found[0].endswith(")")]


def has_references(variables: Iterable[Obj]) -> bool:
    """Whether any value may refer to a variable. Few do, and this is quicker than listing the names."""
    return "$(" in "".join([f"{variable.get('value')}" for variable in variables])


def expand(text: str, values: dict[str, str]) -> str:
    """`text` as the container sees it. An unknown name stays literal."""

    def replace(found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        return values.get(found[1], found[0]) if found[0].endswith(")") else found[0]

    return _REFERENCE.sub(replace, text)


def unresolved(container: Obj, configs: Configs | None = None) -> Iterator[Unresolved]:
    """The references in `env` that the kubelet will not expand, each once.

    A name that `env` lacks altogether passes when a Service may supply it, or an `envFrom` source that is not
    in `configs`. So does text that cannot be a name, such as the shell's `$(date +%s)`.
    """
    variables = container.get("env") or ()
    if not has_references(variables):
        return
    last = {variable.get("name"): index for index, variable in enumerate(variables)}
    defined, may_be_supplied = set(), False
    for ref, prefix in env_sources(container):
        data = (configs or {}).get(ref, UNREADABLE)
        may_be_supplied |= data == UNREADABLE
        defined |= {f"{prefix}{key}" for key in data.keys} if data else set()
    for index, variable in enumerate(variables):
        for name in dict.fromkeys(references(variable)):
            if name in defined:
                continue
            later = last.get(name, -1) > index
            supplied = may_be_supplied or _SERVICE_LINK.fullmatch(name) or name == "KUBERNETES_PORT"
            if later or (not supplied and _VARIABLE_NAME.fullmatch(name)):
                yield Unresolved(variable.get("name"), name, later)
        defined.add(variable.get("name"))
