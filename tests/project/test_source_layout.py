"""The source stays readable to a newcomer: each type name means one thing, and each part says what it is."""

import ast
from collections import defaultdict

import pytest

from tests.support.commands import ROOT


@pytest.fixture(scope="module")
def modules():
    paths = (path for path in (ROOT / "src").rglob("*.py") if not path.stem.endswith("_pb2"))
    return {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in paths}


def public_types(module):
    """Classes, and aliases such as `Path = tuple[str, ...]`, by name."""
    for node in module.body:
        match node:
            case ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                if name[0].isupper() and not name.isupper():
                    yield name, node


def test_no_public_type_name_is_defined_twice(modules):
    homes = defaultdict(list)
    for path, module in modules.items():
        for name, _ in public_types(module):
            homes[name].append(path)
    assert len(homes["Graft"]) == len(homes["Obj"]) == 1
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_every_module_and_public_class_has_a_docstring(modules):
    parts = modules | {
        f"{path}: {name}": node
        for path, module in modules.items()
        for name, node in public_types(module)
        if isinstance(node, ast.ClassDef)
    }
    assert [place for place, node in parts.items() if not ast.get_docstring(node)] == []
