"""CEL about a container's variables: appending to one, their order, and what `envFrom` may give."""

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.settings import appended_tokens
from podgraft.engine.match_cel import literal
from podgraft.engine.merge.env_sources import ORIGINAL_PREFIX
from podgraft.kube.objects import Obj

# The index in `names` of each variable that `e` refers to.
_REFERENCES = (
    r'e.value.findAll("[$][$]|[$][(][^)]*[)]?")'
    '.filter(r, r.endsWith(")")).map(r, names.lastIndexOf(r.substring(2, size(r) - 1)))'
)


def may_come_from_env_from(name: str) -> str:
    """Whether a source of the container `c` could give the variable, to judge by its prefix."""
    return f'c.?envFrom.orValue([]).exists(source, {name}.startsWith(source.?prefix.orValue("")))'


def in_reference_order(containers: str) -> dict[str, str]:
    """Steps that move a new variable ahead of the first that refers to it, as `engine/merge/ordering` does.

    Each has an entry for every container, and the last one is the result. They are several because the API
    server limits the cost of each. This CEL cannot flatten a list, so indexes are joined and split again.
    """
    original = "variables.own[variables.ownNames.indexOf(c.name)]"
    count = f"c.name in variables.ownNames ? size({original}.?env.orValue([])) : 0"
    own = "variables.ownEnvSizes[i]"

    refers = 'e.?value.orValue("").contains("$(")'
    found = cel.let("names", "c.env.map(e, string(e.name))", f"c.env.map(e, {refers} ? {_REFERENCES} : [])")
    found = f"size(c.?env.orValue([])) > {own} && c.env.exists(e, {refers}) ? {found} : []"

    is_late = "m >= own && m > j"
    needed = '(needs[m].filter(d, d >= own).map(d, string(d)) + [string(m)]).join(" ")'
    ahead = f"wanted.filter(m, {is_late} && needs[m].all(d, d >= own || d < j)).map(m, {needed})"
    step = f'size(wanted) == 0 ? string(j) : ({ahead} + [string(j)]).join(" ")'
    order = f'needs.transformList(j, wanted, {step}).join(" ").split(" ").map(j, int(j))'
    order = cel.let("own", own, f"needs.exists(j, wanted, wanted.exists(m, {is_late})) ? {order} : []")

    once = f"order.transformList(place, j, j < {own} || order.indexOf(j) == place, c.env[j])"
    ordered = f"size(order) == 0 ? c : dyn({cel.updated('c', {'env': once})})"
    return {
        "ownEnvSizes": f"{containers}.map(c, {count})",
        "envReferences": f"{containers}.transformList(i, c, {found})",
        "envOrders": f"variables.envReferences.transformList(i, needs, {order})",
        "orderedContainers": (
            f"{containers}.transformList(i, c, {cel.let('order', 'variables.envOrders[i]', ordered)})"
        ),
    }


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
