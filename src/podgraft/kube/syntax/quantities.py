"""Resource quantities such as `500m`, `0.5` and `1Gi`."""

import re

_QUANTITY = re.compile(
    r"([+-]?)([0-9]{0,40})(?:\.([0-9]{0,40}))?(?:([KMGTPE])i|[eE]([+-]?[0-9]{1,3})|([numkMGTPE]))?"
)
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def millis(quantity: object) -> int | None:
    """The value in thousandths, rounded up as the API server does. None if it is not a quantity."""
    if isinstance(quantity, bool) or not isinstance(quantity, str | int | float):
        return None
    found = _QUANTITY.fullmatch(str(quantity).strip())
    if found is None:
        return None
    sign, whole, fraction, binary, exponent, decimal = found.groups("")
    if not whole + fraction:
        return None
    value: int = int(whole + fraction) << (10 * ("KMGTPE".index(binary) + 1) if binary else 0)
    power = 3 - len(fraction) + int(exponent or _POWERS_OF_TEN.get(decimal, 0))
    scale: int = 10 ** abs(power)
    value = value * scale if power >= 0 else -(-value // scale)
    return -value if sign == "-" else value
