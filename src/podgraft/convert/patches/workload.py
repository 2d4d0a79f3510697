"""The pod template's part of a patch that is written for a whole workload."""

from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.source import Cursor

# These say which object a patch is for.
_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}


def template_part(patch: Cursor, prefix: tuple[str, ...], rule: SourceRule) -> Cursor:
    """What the patch has at `prefix`. `rule` gets a remark on the rest."""
    if not prefix:
        metadata = patch.at("metadata").without("name", "namespace")
        return patch._replace(value=patch.without("apiVersion", "kind").value | {"metadata": metadata.value})
    for depth, step in enumerate(prefix):
        for key, value in patch.fields().items():
            if key.startswith("$") or (key == step and value.value is None):
                raise value.refuse("it deletes or replaces more than a field of the pod template")
            paths = [(key, inner) for inner in value.fields()] if key == "metadata" else [(key,)]
            for path in paths if key != step else ():
                if depth or path not in _IDENTITY:
                    remark_on_rest(rule, (*prefix[:depth], *path))
        patch = patch.at(step)
    return patch


def remark_on_rest(rule: SourceRule, path: tuple[str, ...]) -> None:
    rule.warn(
        f"It also edits {'.'.join(path)}, which is outside the pod template.", "keep that part of the patch"
    )
