"""The CEL environment: the library's extensions, and Kubernetes' `quantity()` and `find()`, which it lacks.

This is the only module that imports the library, and only a graft with an expression loads it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from podgraft.engine.graft.cel.text import IN_ORDER
from podgraft.kube.syntax.quantities import millis

ERROR = cel.Type.ERROR

_T = cel.Type
_MAP, _LIST = _T.Map(_T.DYN, _T.DYN), _T.List(_T.DYN)
# A quantity is a map of this one key to its thousandths, so that `==` compares amounts.
_MILLIS = "quantity.millis"
_Quantity = dict[str, int]


@cache
def environment(variables: tuple[str, ...]) -> cel.Env:
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return cel.NewEnv(
        variables=dict.fromkeys(variables, _T.DYN), extensions=extensions, functions=list(_functions())
    )


def plain(value: Any) -> Any:
    """A result, with a quantity spelt as Kubernetes would."""
    if not isinstance(value, dict) or value.keys() != {_MILLIS}:
        return value
    whole, fraction = divmod(value[_MILLIS], 1000)
    if fraction:
        return f"{value[_MILLIS]}m"
    for power, suffix in ((4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")):
        if whole and whole % 1024**power == 0:
            return f"{whole // 1024**power}{suffix}"
    return str(whole)


def _quantity(value: object) -> _Quantity:
    if (amount := millis(value)) is None:
        raise ValueError("quantity() was given something that is no quantity")
    return {_MILLIS: amount}


def _as_integer(quantity: _Quantity) -> int:
    if quantity[_MILLIS] % 1000:
        raise ValueError("asInteger() was called on a quantity with a fraction")
    return quantity[_MILLIS] // 1000


def _difference(left: _Quantity, right: _Quantity | int, sign: int = 1) -> int:
    return left[_MILLIS] - sign * (right * 1000 if isinstance(right, int) else right[_MILLIS])


def _sign(amount: int) -> int:
    return (amount > 0) - (amount < 0)


def _find(text: str, pattern: str) -> str:
    """The first match, or no text."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        found = re2.search(pattern, text, options)
    except re2.error:
        raise ValueError("find() was given a pattern that RE2 does not take") from None
    return str(found[0]) if found else ""


def _functions() -> Iterator[cel.FunctionDecl]:
    # A manifest may write a quantity as a number, where the API server sends text.
    spellings = [[_T.STRING], [_T.INT], [_T.DOUBLE]]
    one, two, sums = [[_MAP]], [[_MAP, _MAP]], [[_MAP, _MAP], [_MAP, _T.INT]]
    table: dict[str, tuple[cel.Type, list[list[cel.Type]], Callable[..., Any]]] = {
        "quantity": (_MAP, spellings, _quantity),
        "isQuantity": (_T.BOOL, spellings, lambda value: millis(value) is not None),
        "isInteger": (_T.BOOL, one, lambda q: q[_MILLIS] % 1000 == 0),
        "asInteger": (_T.INT, one, _as_integer),
        "asApproximateFloat": (_T.DOUBLE, one, lambda q: q[_MILLIS] / 1000),
        "sign": (_T.INT, one, lambda q: _sign(q[_MILLIS])),
        "isGreaterThan": (_T.BOOL, two, lambda a, b: _difference(a, b) > 0),
        "isLessThan": (_T.BOOL, two, lambda a, b: _difference(a, b) < 0),
        "compareTo": (_T.INT, two, lambda a, b: _sign(_difference(a, b))),
        "add": (_MAP, sums, lambda a, b: {_MILLIS: _difference(a, b, -1)}),
        "sub": (_MAP, sums, lambda a, b: {_MILLIS: _difference(a, b)}),
        "find": (_T.STRING, [[_T.STRING, _T.STRING]], _find),
        IN_ORDER: (_T.DYN, [[_MAP], [_LIST]], lambda held: sorted(held) if isinstance(held, dict) else held),
    }
    for name, (result, signatures, function) in table.items():
        is_method = signatures is not spellings
        overloads = [
            cel.Overload(f"podgraft_{name}_{number}", result, parameters, is_method, function)
            for number, parameters in enumerate(signatures)
        ]
        yield cel.FunctionDecl(name, overloads)
