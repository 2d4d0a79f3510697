"""CEL about a container's variables: appending to one, their order, and what `envFrom` may give."""

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.settings import appended_tokens
from podgraft.engine.match_cel import literal
from podgraft.engine.merge.env_sources import ORIGINAL_PREFIX
from podgraft.kube.objects import Obj

_REFERENCES = (
    r'{}.?value.orValue("").findAll("[$][$]|[$][(][^)]*[)]?")'
    '.filter(r, r.endsWith(")")).map(r, names.lastIndexOf(r.substring(2, size(r) - 1)))'
)


def may_come_from_env_from(name: str) -> str:
    """Whether a source of the container `c` could give the variable, to judge by its prefix."""
    return f'c.?envFrom.orValue([]).exists(source, {name}.startsWith(source.?prefix.orValue("")))'


def in_reference_order(containers: str) -> str:
    """Moves a new variable ahead of the first that refers to it, as `engine/merge/ordering.py` does.

    This CEL cannot flatten a list, so the indexes are joined into a text and split again.
    """
    needed = (
        f'({_REFERENCES.format("c.env[m]")}.filter(d, d >= own).map(d, string(d)) + [string(m)]).join(" ")'
    )
    is_free = f"{_REFERENCES.format('c.env[m]')}.all(d, d >= own || d < j)"
    ahead = f"{_REFERENCES.format('e')}.filter(m, m >= own && {is_free}).map(m, {needed})"
    step = f'e.?value.orValue("").contains("$(") ? ({ahead} + [string(j)]).join(" ") : string(j)'
    order = f'c.env.transformList(j, e, {step}).join(" ").split(" ").map(j, int(j))'
    is_first = "j < own || size(order) == size(names) || order.indexOf(j) == place"
    once = f"order.transformList(place, j, {is_first}, c.env[j])"
    env = cel.let("names", "c.env.map(e, string(e.name))", cel.let("order", order, once))
    original = "variables.own[variables.ownNames.indexOf(c.name)]"
    own = f"c.name in variables.ownNames ? size({original}.?env.orValue([])) : 0"
    refers = 'has(c.env) && size(c.env) > own && c.env.exists(e, has(e.value) && e.value.contains("$("))'
    ordered = f"{refers} ? dyn({cel.updated('c', {'env': env})}) : c"
    return f"{containers}.map(c, {cel.let('own', own, ordered)})"


def appended(variable: Obj) -> str:
    name, separator = variable["name"], literal(variable["separator"])
    missing = (
        f"{literal(appended_tokens(variable))}.filter(t, !text.split({separator}).exists(s, s.trim() == t))"
    )
    gap = f'(size(missing) == 0 || text == "" || text.endsWith({separator}) ? "" : {separator})'
    value = cel.let("missing", missing, f"text + {gap} + missing.join({separator})")
    text = f'string(has(e.valueFrom) ? {literal(f"$({ORIGINAL_PREFIX}{name})")} : e.?value.orValue(""))'
    entry = cel.mapping({"name": literal(name), "value": cel.let("text", text, value)})
    return f"!has(e.valueFrom) || {_is_movable(name)} ? {cel.dyn(entry)} : e"


def moved_source(name: str) -> str:
    entry = cel.mapping({"name": literal(ORIGINAL_PREFIX + name), "valueFrom": "e.valueFrom"})
    is_it = f"keys[j] == {literal(name)} && j == keys.lastIndexOf(keys[j]) && has(e.valueFrom)"
    return f" + old.transformList(j, e, {is_it} && {_is_movable(name)}, {cel.dyn(entry)})"


def _is_movable(name: str) -> str:
    """As `EnvSources.movable`, for a variable `e` that has a `valueFrom`."""
    source = (
        "!has(e.valueFrom.secretKeyRef) && !e.valueFrom.exists(k, e.valueFrom[k].?optional.orValue(false))"
    )
    return "false" if ")" in name else f"{source} && !({literal(ORIGINAL_PREFIX + name)} in keys)"
