"""The one diff: entries are paired by identity, and its patch leads from one side to the other."""

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podgraft.kube.fields.diff import diff, json_patch
from podgraft.kube.fields.paths import format_path


def with_env(*pairs):
    variables = [{"name": pair[0], "value": pair[1]} for pair in pairs]
    return {"spec": {"containers": [{"name": "app", "env": variables}]}}


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (["A1", "B1"], []),
        (["A1", "B1", "C1"], ["added env[C]"]),
        (["C1", "A1", "B1"], ["added env[C]"]),
        (["A1", "B1", "A2"], ["added env[A]"]),
        (["B1"], ["removed env[A]"]),
        (["A1", "B2"], ["changed env[B].value"]),
        (["B1", "A1"], ["reordered env"]),
    ],
)
def test_changes_name_entries_by_identity(new, expected):
    changes = diff(with_env("A1", "B1"), with_env(*new))
    assert [f"{change.kind} {format_path(change.path[3:])}" for change in changes] == expected


VARIABLES = st.lists(st.tuples(st.sampled_from("ABCD"), st.sampled_from("12")), min_size=1, max_size=6)


@given(VARIABLES, VARIABLES)
def test_the_patch_gives_the_new_side(old, new):
    old, new = with_env(*old), with_env(*new)
    assert jsonpatch.apply_patch(old, json_patch(diff(old, new))) == new
