"""Translating between the two ways in which a record names an entry of a list such as `dnsConfig.options`.

Format 1 names it by its whole content. The engine names it by its key, such as the option's name, and so does
format 2. A record that only adds such entries is still written in format 1, which older releases can read.
"""

from typing import Any

import msgspec

from podgraft.kube.fields.compare import identity, whole_identity
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.fields.shapes import ATOMIC_ENTRY_KEYS, TEMPLATE


def is_atomic_entry(path: Path) -> bool:
    return bool(path) and type(path[-1]) is Key and TEMPLATE.at(path).name in ATOMIC_ENTRY_KEYS


def named_by_content(path: Path, entry: Any) -> Path:
    """The path as format 1 has it."""
    return (*path[:-1], Key(whole_identity(entry, TEMPLATE.at(path)))) if is_atomic_entry(path) else path


def content_of(path: Path) -> Any:
    """The entry that a path of format 1 names. Raises DecodeError."""
    return msgspec.json.decode(str(path[-1]), type=dict[str, Any])


def named_by_key(path: Path) -> Path:
    """A path of format 1 as the engine has it. Raises DecodeError."""
    if not is_atomic_entry(path):
        return path
    return (*path[:-1], Key(identity(content_of(path), TEMPLATE.at(path[:-1]))))
