"""CEL that merges a graft's leaves into a value of the pod, as `engine/merge/write.py` does."""

from collections.abc import Sequence
from typing import Any

from podgraft.convert.policy.expressions import cel, env
from podgraft.convert.policy.expressions.texts import Texts
from podgraft.convert.policy.settings import PolicyGraft, Settings, built
from podgraft.engine.graft.claims import Leaf, Op
from podgraft.engine.match_cel import literal
from podgraft.kube.fields.compare import canonical_field
from podgraft.kube.fields.shapes import STRUCTS, Form, Shape
from podgraft.kube.objects import Obj
from podgraft.kube.pod.tolerations import with_default_tolerations

# A list entry's identity, as `kube.compare.identity` spells it.
IDENTITIES = {
    "Toleration": 'e.?key.orValue("")'
    ' + (e.?operator.orValue("") == "Exists" ? "" : "=" + e.?value.orValue(""))'
    ' + ":" + e.?effect.orValue("")',
    "EnvFromSource": '(has(e.secretRef) ? "Secret/" + e.secretRef.name : "ConfigMap/" + e.configMapRef.name)'
    ' + (has(e.prefix) ? "/" + e.prefix : "")',
    "ContainerPort": 'string(e.containerPort) + "/" + e.?protocol.orValue("TCP")',
    "TopologySpreadConstraint": 'e.topologyKey + "/" + e.whenUnsatisfiable',
    # The API server takes a pull secret with no name, which charts often write.
    "LocalObjectReference": 'e.?name.orValue("")',
    "string": "e",
}
_DEFAULT_PULL_POLICY = (
    '(c.?image.orValue("").matches("^[^@]*:latest(@|$)|^([^@]*/)?[^:@/]*$") ? "Always" : "IfNotPresent")'
)


def by_first_step(leaves: Sequence[Leaf]) -> dict[str, list[Leaf]]:
    """The leaves under each field or entry, with paths that start inside it."""
    groups: dict[str, list[Leaf]] = {}
    for path, value, op in leaves:
        if path:
            groups.setdefault(path[0], []).append((path[1:], value, op))
    return groups


class Merger:
    """Writes the expressions for one part of a graft."""

    def __init__(self, exported: PolicyGraft, settings: Settings) -> None:
        self._texts, self._keeps = Texts(exported.name), exported.keeps(settings)
        # For an append, `guards` leaves out the whole graft instead.
        self._yielding = [
            name for name, op in exported.yielding_to_env_from(settings).items() if op is not Op.APPEND
        ]
        # A default that is not valid once it is filled in is left out alone.
        spread = settings.under("spec", "topologySpreadConstraints") if settings.are_defaults else []
        self._spread_tests = {leaf[0][2]: self._texts.label_tests(leaf) for leaf in spread}

    def field(self, old: str, name: str, leaves: Sequence[Leaf], holder: Shape) -> str:
        """The new value of a field. `old` is an optional, for the value that it has."""
        shape = holder.child(name)
        if leaves[0][2] is Op.NARROW and not leaves[0][0]:
            return self._narrowed(old, as_stored(leaves[0][1], STRUCTS["NodeSelectorTerm"]))
        if leaves[0][0] or leaves[0][2] is Op.ENSURE:
            if shape.form is Form.LIST:
                old = cel.unless_null(old) if shape.item.name == "VolumeProjection" else old
                return cel.let("old", cel.dyn(f"{old}.orValue([])"), self._list(name, leaves, shape))
            if not by_first_step(leaves):
                return f"{old}.orValue({{}})"
            return cel.let("old", cel.dyn(f"{old}.orValue({{}})"), self.mapping("old", leaves, shape))
        value = self._texts.of(
            leaves[0][1], expanded=holder.name == "Container" and name in ("command", "args")
        )
        if not self._keeps:
            return value
        # What the API server fills in is not the pod's own value.
        filled = [self._texts.of(constant) for constant in holder.defaults.get(name, ())]
        filled += [_DEFAULT_PULL_POLICY] * (name == "imagePullPolicy" and holder.name == "Container")
        tests = [f"{old}.hasValue()", *(f"{old}.value() != {constant}" for constant in filled)]
        return f"{cel.all_of(tests)} ? {old}.value() : {cel.dyn(value)}"

    def mapping(self, old: str, leaves: Sequence[Leaf], shape: Shape) -> str:
        """The new value of the mapping that the variable `old` holds."""
        fields = by_first_step(leaves)
        values = {
            name: self._resources(inner)
            if (shape.name, name) == ("Container", "resources")
            else self.field(cel.lookup(old, name), name, inner, shape)
            for name, inner in fields.items()
        }
        kept = ""
        if not shape.one_of.isdisjoint(fields):
            kept = 'k == "name"' if shape.name == "Volume" else f"!(k in {literal(sorted(shape.one_of))})"
        elif shape.name == "VolumeMount":
            kept = f'({old}.name == {values["name"]} || !k.startsWith("subPath"))'
        return cel.updated(old, values, kept)

    def _list(self, field: str, leaves: Sequence[Leaf], shape: Shape) -> str:
        """Entries keep their place, and new ones go last. Of two with one identity the last counts."""
        identity = IDENTITIES.get(shape.item.name) or (len(shape.keys) == 1 and f"e.{shape.keys[0]}")
        if not identity:
            return self._with_entries("old", [as_stored(value, shape.item) for _, value, _ in leaves])
        entries = by_first_step(leaves)
        wanted = {
            key: self._texts.of(built(inner, shape.item), expanded=field == "env")
            for key, inner in entries.items()
        }
        changed, moved = "want[keys[j]]", ""
        if self._keeps:
            is_filled_in = f"e in {self._texts.of(with_default_tolerations([]))}"
            changed = f"{is_filled_in} ? {changed} : e" if field == "tolerations" else "e"
        for key, inner in entries.items():
            _, value, op = inner[0]
            if op is Op.APPEND:
                own, moved = env.appended(value), moved + env.moved_source(value["name"])
            elif op is Op.ENSURE:
                own = self.mapping("e", inner, shape.item) if by_first_step(inner) else "e"
            else:
                continue
            changed = f"keys[j] == {literal(key)} ? {cel.dyn(own)} : {changed}"
        present = (
            f"old.transformList(j, e, keys[j] in want && keys.lastIndexOf(keys[j]) == j ? ({changed}) : e)"
        )
        is_missing = "!(key in keys)"
        if field == "env" and self._yielding:
            is_missing += f" && !({env.may_come_from_env_from('key')} && key in {literal(self._yielding)})"
        for key, tests in self._spread_tests.items() if field == "topologySpreadConstraints" else ():
            is_missing += f" && (key != {literal(key)} || {cel.all_of(tests)})" * bool(tests)
        missing = f"{literal(list(entries))}.filter(key, {is_missing}).map(key, want[key])"
        merged = cel.let("keys", f"old.map(e, string({identity}))", f"{present} + {missing}{moved}")
        return cel.let("want", cel.mapping(wanted), merged)

    def _with_entries(self, old: str, entries: list[Any]) -> str:
        """For a list whose entries have no key, and are the same only if all of their fields are."""
        once = [entry for index, entry in enumerate(entries) if entry not in entries[:index]]
        return f"{old} + dyn({self._texts.of(once)}).filter(entry, !(entry in {old}))"

    def _narrowed(self, selector: str, wanted: Obj) -> str:
        """Each term gets the requirements, but for an empty one, which matches no node."""
        fields = {
            field: self._with_entries(f"term.?{field}.orValue([])", requirements)
            for field, requirements in wanted.items()
        }
        narrowed = f"terms.map(term, size(term) == 0 ? term : dyn({cel.updated('term', fields)}))"
        terms = f"size(terms) == 0 ? dyn({self._texts.of([wanted])}) : dyn({narrowed})"
        return cel.mapping(
            {"nodeSelectorTerms": cel.let("terms", f"dyn({selector}.?nodeSelectorTerms.orValue([]))", terms)}
        )

    def _resources(self, leaves: Sequence[Leaf]) -> str:
        """A default goes only where it fits. A request follows a lowered limit, where `guards` lets it."""
        given = {path: self._texts.of(str(value)) for path, value, _ in leaves if len(path) == 2}
        sides: dict[str, dict[str, str]] = {"requests": {}, "limits": {}}
        for (side, name), value in given.items():
            request, limit = amount("requests", name), amount("limits", name)
            if self._keeps and side == "limits":
                fits = f"!{cel.exceeds(f'{request}.orValue({literal(str(0))})', value)}"
                value = cel.only_if(f"!variables.podResources && !{limit}.hasValue() && {fits}", value)
            elif self._keeps:
                # The limit of a new container is its request too.
                fits = f"c.name in variables.ownNames && !{cel.exceeds(value, f'{limit}.value()')}"
                absent = f"!variables.podResources && !{request}.hasValue()"
                value = cel.only_if(f"{absent} && (!{limit}.hasValue() || {fits})", value)
            elif side == "limits" and ("requests", name) not in given:
                sides["requests"][name] = cel.only_if(cel.exceeds(f'{request}.orValue("0")', value), value)
            sides[side][name] = value
        values = {
            side: cel.let(side, f"dyn(c.?resources.?{side}.orValue({{}}))", cel.updated(side, amounts))
            for side, amounts in sides.items()
            if amounts
        }
        return cel.let("old", "dyn(c.?resources.orValue({}))", cel.updated("old", values))


def as_stored(value: Any, shape: Shape) -> Any:
    """The value as the API server hands it to a policy: with its defaults, and without what is empty."""
    if isinstance(value, list):
        return [as_stored(entry, shape.item) for entry in value]
    if not isinstance(value, dict):
        return value
    filled = {key: defaults[0] for key, defaults in shape.defaults.items() if defaults[0]}
    return filled | {
        key: as_stored(child, shape.child(key))
        for key, child in value.items()
        if canonical_field(child, shape, key) is not None
    }


def amount(side: str, resource: str) -> str:
    """The request or limit of the container `c`, as an optional."""
    return cel.lookup(f"c.?resources.?{side}", resource)
