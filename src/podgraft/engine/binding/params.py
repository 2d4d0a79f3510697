"""Looking up a graft's params for one object, and falling back to the defaults where a value is bad."""

from podgraft.engine.findings import FindingCollector, refusal
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import DynamicSpec, GraftParts
from podgraft.engine.graft.param_values import with_params
from podgraft.engine.graft.params import Param, ParamSources
from podgraft.engine.graft.parts import parts_of
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Position, format_path
from podgraft.kube.findings import Severity

# For each graft, how many sets of values stay filled in and checked.
_MOST_KEPT = 64


def bind_params(
    graft: GraftId, dynamic: DynamicSpec, held: ParamSources, collector: FindingCollector
) -> tuple[dict[str, str], GraftParts] | None:
    """The params' values, and the graft's parts with them. None if a param has no value. Raises Refusal."""
    values: dict[str, str] = {}
    # The params that the object gave a value, each with its source.
    supplied: dict[str, tuple[Param, str]] = {}
    for param in dynamic.params:
        if found := param.supplied(held):
            values[param.name], supplied[param.name] = found[1], (param, found[0])
        elif param.default is None:
            return None
        else:
            values[param.name] = param.default

    def fall_back(name: str, reason: str) -> None:
        param, source = supplied.pop(name)
        path = ("metadata", f"{param.field}s", param.key) if source == "Pod" else ()
        cause = f"the {source.lower()}'s {param.field} {param.key} {reason}"
        fix = f"correct the {param.field}, or delete it"
        if param.default is None:
            raise refusal(graft, Code.BAD_PARAM, path, cause, fix)
        values[name] = param.default
        message = f"{graft} takes the default for {name}: {cause}"
        collector.add(Code.BAD_PARAM, Severity.WARNING, path, message, fix, grafts=[graft])

    for name in [name for name, (param, _) in supplied.items() if not param.accepts(values[name])]:
        fall_back(
            name, f"does not match {dynamic.spec['params'][name].get('pattern', 'the default pattern')}"
        )
    while isinstance(parts := _parts_with(dynamic, values), GraftError):
        reason = f"does not fit {format_path(parts.path)}"
        names = _used_nearest(dynamic, parts.path, set(supplied))
        if not names:
            raise refusal(
                graft, Code.BAD_PARAM, (), f"its params' defaults do not fit {format_path(parts.path)}"
            )
        for name in names:
            fall_back(name, reason)
    return values, parts


def _parts_with(dynamic: DynamicSpec, values: dict[str, str]) -> GraftParts | GraftError:
    """The values get the checks that the graft's own text got, once for all the pods that share them."""
    kept, key = dynamic.filled, tuple(values.values())
    if (parts := kept.get(key)) is None:
        try:
            spec = with_params(dynamic.spec, dynamic.uses, values)
            if dynamic.uses:
                dynamic.check(spec)
            parts = parts_of(spec)
        except GraftError as error:
            return error
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        kept[key] = parts
    return parts


def _used_nearest(dynamic: DynamicSpec, position: Position, among: set[str]) -> list[str]:
    """The params that are used at `position`, or else under the closest parent that has any."""
    for depth in range(len(position), 0, -1):
        near = [use for use in dynamic.uses if use.position[:depth] == position[:depth]]
        if names := [name for use in near for name in use.names if name in among]:
            return list(dict.fromkeys(names))
    return []
