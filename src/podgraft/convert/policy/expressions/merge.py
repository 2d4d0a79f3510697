"""CEL that merges a graft's leaves into a value of the pod, as `engine/merge/write.py` does."""

from collections.abc import Sequence

from podgraft.convert.policy.expressions import cel, env
from podgraft.convert.policy.expressions.texts import Texts
from podgraft.convert.policy.settings import CannotExportError, built
from podgraft.engine.graft.claims import Leaf, Op
from podgraft.engine.match_cel import literal
from podgraft.kube.fields.shapes import Form, Shape
from podgraft.kube.pod.tolerations import with_default_tolerations

# A list entry's identity, as `kube.compare.identity` spells it.
_IDENTITIES = {
    "Toleration": 'e.?key.orValue("")'
    ' + (e.?operator.orValue("") == "Exists" ? "" : "=" + e.?value.orValue(""))'
    ' + ":" + e.?effect.orValue("")',
    "EnvFromSource": '(has(e.secretRef) ? "Secret/" + e.secretRef.name : "ConfigMap/" + e.configMapRef.name)'
    ' + (has(e.prefix) ? "/" + e.prefix : "")',
    "ContainerPort": 'string(e.containerPort) + "/" + e.?protocol.orValue("TCP")',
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
    """Writes the expressions for one part of a graft. With `keeps`, a value that the pod has stays."""

    def __init__(self, texts: Texts, *, keeps: bool) -> None:
        self._texts, self._keeps = texts, keeps

    def field(self, old: str, name: str, leaves: Sequence[Leaf], holder: Shape) -> str:
        """The new value of a field. `old` is an optional, for the value that it has."""
        shape = holder.child(name)
        if leaves[0][0] or leaves[0][2] is Op.ENSURE:
            if shape.form is Form.LIST:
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
        identity = _IDENTITIES.get(shape.item.name) or (len(shape.keys) == 1 and f"e.{shape.keys[0]}")
        if not identity:
            raise CannotExportError("", f"a policy does not cover the list {field}")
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
        missing = f"{literal(list(entries))}.filter(key, !(key in keys)).map(key, want[key])"
        merged = cel.let("keys", f"old.map(e, string({identity}))", f"{present} + {missing}{moved}")
        return cel.let("want", cel.mapping(wanted), merged)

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


def amount(side: str, resource: str) -> str:
    """The request or limit of the container `c`, as an optional."""
    return cel.lookup(f"c.?resources.?{side}", resource)
