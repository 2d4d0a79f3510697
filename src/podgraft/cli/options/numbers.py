"""argparse types for durations and whole numbers."""

import argparse
import re
from collections.abc import Callable

from podgraft.kube.syntax.durations import parse_duration


def duration(text: str) -> float:
    """Seconds in `90s`, `5m`, `1h30m` or a bare number."""
    spelt = f"{text}s" if text[-1:].isdigit() and not re.search("[a-z]", text) else text
    seconds = parse_duration(spelt)
    if not seconds:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a duration above zero: write it like 90s, 5m or 1h30m"
        )
    return seconds


def duration_or_zero(text: str) -> float:
    return 0 if text in ("0", "0s") else duration(text)


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isascii() and text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return number
