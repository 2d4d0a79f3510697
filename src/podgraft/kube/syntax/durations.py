"""Durations as Kubernetes and kubectl write them: `90s`, `5m`, `1h30m`."""

import re

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h)"


def parse_duration(text: str) -> float | None:
    """The seconds in a duration, or None if the text is not one."""
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))
