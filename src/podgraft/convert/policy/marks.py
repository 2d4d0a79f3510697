"""Marking a graft's placeholders, so that they can be told from its text after the engine has read it."""

import json
import re
from typing import Any

from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.placeholders import NAMES

# Stands on both sides of a placeholder's name. Unicode sets it aside for a program's own use.
MARK = "\ufdd0"


def marks(graft: Graft) -> dict[str, str]:
    """What to fill a graft's placeholders with, so that they can be found again."""
    params = [f"params.{param.name}" for param in graft.dynamic.params] if graft.dynamic else []
    return {name: f"{MARK}{name}{MARK}" for name in (*NAMES, *params)}


def unmarked(text: str) -> str:
    """The text with its placeholders as the graft spells them."""
    return re.sub(f"{MARK}(.*?){MARK}", r"$(podgraft.\1)", text)


def is_computed(value: Any) -> bool:
    return MARK in json.dumps(value, ensure_ascii=False)


def names_in(value: Any) -> list[str]:
    """The placeholders in a marked value."""
    return json.dumps(value, ensure_ascii=False).split(MARK)[1::2]
