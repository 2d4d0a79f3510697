"""A container's command line as most programs read it: flags, their values, and other arguments."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

ARGUMENT_LISTS = ("command", "args")

_BOOLEANS = ("true", "false")
_SHELLS = frozenset({"sh", "ash", "bash", "dash", "ksh", "zsh"})
_INIT_WRAPPERS = frozenset({"tini", "tini-static", "dumb-init", "catatonit"})


class Argument(NamedTuple):
    """One argument of a command line."""

    text: str
    # What identifies the flag, or None for an argument that is no flag.
    flag: str | None
    # What stands behind `=`, if there is one.
    value: str | None
    # For a flag without `=`, the next argument if that could be its value.
    following: str | None = None

    @property
    def is_switch(self) -> bool:
        """Whether it is a flag that is on or off."""
        return self.value is None or self.value in _BOOLEANS

    def value_after(self, found: "Argument") -> str | None:
        """The argument behind `found` if it is this flag's value. A switch takes only `true` or `false`."""
        return found.following if not self.is_switch or found.following in _BOOLEANS else None


def read_argument(text: str) -> Argument:
    """`-name` and `--name` are one flag, as in Go. With a single letter they are two."""
    spelling, equals, value = text.partition("=")
    name = spelling.lstrip("-")
    if name == spelling or not name or name[0].isdigit() or " " in name:
        return Argument(text, None, None)
    return Argument(text, name if len(name) > 1 else spelling, value if equals else None)


def could_be_value(text: str) -> bool:
    return text != "--" and read_argument(text).flag is None


def read_arguments(arguments: Sequence[Any]) -> list[Argument]:
    read = [read_argument(str(argument)) for argument in arguments]
    for index, (this, after) in enumerate(pairwise(read.copy())):
        if this.flag and this.value is None and could_be_value(after.text):
            read[index] = this._replace(following=after.text)
    return read


def joined_flags(arguments: Sequence[Any]) -> Iterator[str]:
    """The arguments, with each `--flag value` as `--flag=value`."""
    rest = iter(read_arguments(arguments))
    for argument in rest:
        yield argument.text if argument.following is None else f"{argument.text}={next(rest).text}"


def end_of_flags(arguments: Sequence[Any]) -> int:
    """Where one more flag goes: ahead of a `--`, unless that ends the options of an init such as tini."""
    wrapped = bool(arguments) and (arguments[0] == "--" or _program(arguments[0]) in _INIT_WRAPPERS)
    marks = [index for index, argument in enumerate(arguments) if argument == "--"][wrapped:]
    return marks[0] if marks else len(arguments)


def shell_script(command_line: Sequence[Any]) -> str | None:
    """The script of `sh -c SCRIPT`, unless it passes further arguments on with `$@`."""
    in_shell = names_option = False
    for index, word in enumerate(map(str, command_line[:-1])):
        if in_shell and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            script = " ".join(map(str, command_line[index + 1 :]))
            return None if re.search(r"\$\{?[@*]", script) else script
        in_shell = _program(word) in _SHELLS or (in_shell and (word.startswith(("-", "+")) or names_option))
        # As in `-euo pipefail` and `-O extglob`.
        names_option = word.endswith(("o", "O"))
    return None


def _program(path: Any) -> str:
    return str(path).rpartition("/")[2]
