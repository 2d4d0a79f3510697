"""Nothing that was released is removed or changed incompatibly. Additions are free."""

import sys
from pathlib import Path

import pytest

from tests.project.surface import breaks, parse
from tests.support.commands import ROOT, run

RELEASED = parse(Path(__file__).with_name("released_surface.jsonl").read_text())


def test_all_that_was_released_is_still_there():
    # In a process of its own, where no other test has registered a metric or patched a module.
    current = parse(run([sys.executable, "-m", "tests.project.surface"], cwd=ROOT).stdout)
    assert breaks(RELEASED, current) == []


@pytest.mark.parametrize("part", ["python", "command", "finding", "crd", "chart", "metric", "route"])
def test_a_removal_is_noticed(part):
    name = next(name for name in RELEASED if name.startswith(part))
    assert breaks(RELEASED, {key: RELEASED[key] for key in RELEASED.keys() - {name}}) == [f"{name} is gone"]


@pytest.mark.parametrize(
    ("was", "compatible", "incompatible"),
    [
        ({"positional": ["a", "b"]}, {"positional": ["a", "b", "c"]}, {"positional": ["a", "c", "b"]}),
        ({"required": ["a"]}, {"required": []}, {"required": ["a", "b"]}),
        ({}, {"default": 1}, {"required": ["a"]}),
        ({"default": 3}, {"default": 3}, {"default": 4}),
        ({"enum": ["A", "B"]}, {"enum": ["A", "B", "C"]}, {"enum": ["A"]}),
        ({"enum": ["A", "B"]}, {"pattern": "^[A-Z]+$"}, {"pattern": "^A$"}),
        ({"type": ["string"]}, {"type": ["string", "integer"]}, {"type": ["integer"]}),
        ({"minimum": 1}, {"minimum": 0}, {"minimum": 2}),
        ({"maximum": 30}, {}, {"maximum": 29}),
        ({}, {}, {"minimum": 0}),
        ({"bases": ["InputError"]}, {"bases": ["FieldError", "InputError"]}, {"bases": ["Exception"]}),
    ],
)
def test_a_change_may_only_accept_more(was, compatible, incompatible):
    assert breaks({"x": was}, {"x": compatible, "added": {}}) == []
    assert len(breaks({"x": was}, {"x": incompatible})) == 1
