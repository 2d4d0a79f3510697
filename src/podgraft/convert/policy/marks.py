"""Marking a graft's placeholders, so that they can be told from its text after the engine has read it."""

import json
from typing import Any

from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.placeholders import NAMES

# Stands on both sides of a placeholder's name. No valid text holds half of a surrogate pair.
MARK = "\ud800"


def marks(graft: Graft) -> dict[str, str]:
    """What to fill a graft's placeholders with, so that they can be found again."""
    params = [f"params.{param.name}" for param in graft.dynamic.params] if graft.dynamic else []
    return {name: f"{MARK}{name}{MARK}" for name in (*NAMES, *params)}


def is_computed(value: Any) -> bool:
    return MARK in json.dumps(value, ensure_ascii=False)


def names_in(value: Any) -> list[str]:
    """The placeholders in a marked value."""
    return json.dumps(value, ensure_ascii=False).split(MARK)[1::2]
