"""Tells the tests that need a cluster, root, a Debian package or a download from the rest.

Each support function with such a need calls `needs`. A test is marked `heavy` if its code, its parameters or
its fixtures can reach that call, so nobody has to remember a marker. `make test-fast` runs the other tests.
"""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

_UNMARKED = "PODGRAFT_TEST_UNMARKED"
_TESTS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def needs(what: str) -> None:
    """Fail the running test unless it is marked `heavy`. Outside a test this does nothing."""
    if test := os.environ.get(_UNMARKED):
        raise AssertionError(
            f"{test} needs {what}, which `make test-fast` does without, and no fixture or function that it "
            "names shows that. Mark it with @pytest.mark.heavy."
        )


@contextmanager
def refusing_needs(test: str) -> Iterator[None]:
    """Make `needs` fail, here and in child processes."""
    os.environ[_UNMARKED] = test
    try:
        yield
    finally:
        os.environ.pop(_UNMARKED, None)


class NeedFinder:
    """Follows the names that test code uses, and remembers what was found to lead to no need."""

    def __init__(self) -> None:
        # By id. The values keep the objects alive, so that no id is used again.
        self._light: dict[int, object] = {}

    def is_heavy(self, *roots: object) -> bool:
        seen: dict[int, object] = {}
        waiting = list(roots)
        while waiting:
            value = waiting.pop()
            if value is needs:
                return True
            if id(value) not in seen and id(value) not in self._light:
                seen[id(value)] = value
                waiting += _used_by(value)
        self._light |= seen
        return False


def _used_by(value: object) -> list[object]:
    if isinstance(value, FunctionType):
        return _used_by_function(value)
    if isinstance(value, MethodType | classmethod | staticmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_test_code(value.__module__) else []
    # What a decorator such as `cache` wraps, and the class of an instance.
    return [inspect.getattr_static(value, "__wrapped__", None), type(value)]


def _used_by_function(function: FunctionType) -> list[object]:
    used = [vars(function).get("__wrapped__")]
    if hypothesis := vars(function).get("hypothesis"):
        used.append(hypothesis.inner_test)
    if not function.__code__.co_filename.startswith(_TESTS):
        return used
    names = _names_in(function.__code__)
    used += [function.__globals__[name] for name in names if name in function.__globals__]
    used += [*(function.__defaults__ or ()), *(cell.cell_contents for cell in function.__closure__ or ())]
    modules = [value for value in used if isinstance(value, ModuleType) and _is_test_code(value.__name__)]
    return used + [vars(module)[name] for module in modules for name in names if name in vars(module)]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_test_code(module: str) -> bool:
    return module.partition(".")[0] == "tests"
