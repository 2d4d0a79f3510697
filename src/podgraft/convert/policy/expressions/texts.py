"""A graft's values as CEL. Its text is always quoted, and only placeholders become expressions."""

import json
from collections.abc import Mapping
from typing import Any

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.marks import MARK, is_computed
from podgraft.convert.policy.settings import label_values
from podgraft.engine.graft.claims import Leaf
from podgraft.engine.match_cel import literal

_PLACEHOLDERS = {
    "workload": "variables.workload[1]",
    "kind": 'variables.workload[0].split(".")[0]',
    "namespace": "request.namespace",
    "container": "c.name",
}
_IS_LABEL_VALUE = '.matches("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$")'


class Texts:
    """Writes the values of one graft. `given` has other expressions for some placeholders."""

    def __init__(self, graft_name: str, given: Mapping[str, str] | None = None) -> None:
        self._graft_name, self._given = graft_name, {**_PLACEHOLDERS, **(given or {})}

    def of(self, value: Any, *, expanded: bool = False) -> str:
        """`expanded` is for a field in which the kubelet would read a param's `$(NAME)` as a reference."""
        if isinstance(value, str):
            pieces = [
                self._placeholder(piece, expanded) if index % 2 else literal(piece)
                for index, piece in enumerate(value.split(MARK))
                if piece
            ]
            return " + ".join(pieces) or '""'
        children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if all(isinstance(child, str) and MARK not in child for child in children):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict):
            return cel.mapping({key: self.of(child, expanded=expanded) for key, child in value.items()})
        return f"[{', '.join(cel.dyn(self.of(child, expanded=expanded)) for child in value)}]"

    def label_tests(self, leaf: Leaf) -> list[str]:
        """Tests that what is filled in gives valid values for labels."""
        return [f"({self.of(text)}){_IS_LABEL_VALUE}" for text in label_values(leaf) if is_computed(text)]

    def _placeholder(self, name: str, expanded: bool) -> str:
        if name in self._given:
            return self._given[name]
        value = f"variables.{self._graft_name}_params[{literal(name.removeprefix('params.'))}]"
        return f'{value}.replace("$", "$$")' if expanded else value
