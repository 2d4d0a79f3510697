"""Tests sort themselves into `make test-fast` and the rest."""

from functools import partial

import pytest
from hypothesis import given, strategies

from tests.support import clusters, programs
from tests.support.commands import podgraft
from tests.support.heavy import NeedFinder
from tests.support.requirements import require_root


class Server:
    def start(self):
        return programs.program("minio")


def through_a_class():
    return Server().start()


def through_a_nested_function():
    return lambda: clusters.shared()


@given(strategies.none())
def through_hypothesis(_):
    require_root()


def only_the_command():
    return podgraft("--version"), clusters.V1_34


# By name, or the marker of the test itself would follow them.
@pytest.mark.parametrize(
    ("name", "heavy"),
    [
        ("through_a_class", True),
        ("through_a_nested_function", True),
        ("through_hypothesis", True),
        ("only_the_command", False),
    ],
)
def test_a_need_is_found_however_it_is_reached(name, heavy):
    function = globals()[name]
    assert [NeedFinder().is_heavy(root) for root in (function, partial(function))] == [heavy, heavy]


@pytest.mark.parametrize(
    ("module", "call"),
    [
        (programs, lambda function: function("program")("kubectl")),
        (clusters, lambda function: function("shared")().__enter__()),
    ],
    ids=["download", "cluster"],
)
def test_an_unmarked_test_that_hides_its_need_fails_and_is_told_what_to_do(module, call):
    with pytest.raises(AssertionError, match=r"hides_its_need.* needs .* Mark it with @pytest.mark.heavy"):
        call(partial(getattr, module))
