"""Finds the kubectl lines in a container's command. It is no full shell parser, and skips what is unclear."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from podgraft.convert.kubectl.words import commands, unquoted
from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj
from podgraft.kube.pod.env import expand
from podgraft.manifests.documents import Located
from podgraft.manifests.errors import Location, line_in

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SUBSTITUTION = re.compile(r"(?:[ \t]|\\\r?\n)*(?:\$\(|`)")
_SHELLS = ("sh", "bash", "ash", "dash", "ksh", "zsh")
_LEADS = {"!", "command", "elif", "else", "env", "exec", "export", "if", "then", "time"}
_DECLARATIONS = {"declare", "local", "readonly"}
_LOOPS = {"until", "while"}
_TESTS = {"[", "[[", "grep", "test"}
_FUNCTION = re.compile(r"[ \t]*\([ \t]*\)")
# Far above a real patch. It keeps `A=$A$A`, repeated, from filling the memory.
_LONGEST_VALUE = 4096


class KubectlLine(NamedTuple):
    """The words of one kubectl command, and where it stands in the container's command or script."""

    words: list[str]  # after `kubectl`, with quotes and known variables resolved
    position: Position  # of the script, or of the list that is the command, inside the container
    offset: int | None  # in the script
    conditional: bool  # it runs only if an earlier test says so
    chained: bool = False  # it follows `&&`
    cut_short: bool = False  # it goes on with the output of another command
    # It is in a function, a loop or a group that may not run, follows an early exit, or is run by a wrapper.
    indirect: bool = False


def kubectl_lines(container: Obj) -> Iterator[KubectlLine]:
    places = [
        ((field, index), word)
        for field in ("command", "args")
        for index, word in enumerate(container.get(field) or ())
    ]
    words = [str(word) for _, word in places]
    image_runs_it = not container.get("command") and _program(container.get("image") or "") == "kubectl"
    if not words or not (image_runs_it or any("kubectl" in word for word in words)):
        return
    variables = {
        variable["name"]: variable["value"]
        for variable in container.get("env") or ()
        if isinstance(variable.get("value"), str) and len(variable["value"]) <= _LONGEST_VALUE
    }
    shell = next((index for index, word in enumerate(words[:3]) if _program(word) in _SHELLS), None)
    if shell is not None:
        options = (
            i for i in range(shell + 1, len(words) - 1) if re.fullmatch(r"-[a-bd-z]*c[a-z]*", words[i])
        )
        if (option := next(options, None)) is not None:
            yield from _Script(words[option + 1], places[option + 1][0], variables).lines()
    elif image_runs_it or _program(words[0]) == "kubectl":
        found = [expand(word, variables) for word in words[_program(words[0]) == "kubectl" :]]
        yield KubectlLine(found, places[0][0][:1], None, False)


def script_location(located: Located, position: Position, offset: int) -> Location:
    """On the script's own line where it is a literal block, and else where it starts."""
    script: Any = located.object
    for step in position:
        script = script[step]
    start = located.locate(position)
    wanted = script[script.rfind("\n", 0, offset) + 1 : offset + 20].partition("\n")[0].strip()
    number = start.line + 1 + script.count("\n", 0, offset)
    line = line_in(located.document.file.text, number)
    if line.lstrip().startswith(wanted):
        start = Location(start.file, number, len(line) - len(line.lstrip()) + 1)
    return start


def _program(path: str) -> str:
    """The last part of a path or of an image's name."""
    return path.partition("@")[0].rpartition("/")[2].partition(":")[0]


class _Script:
    """Goes through a script once, and keeps what is known of its variables and of which parts run."""

    def __init__(self, text: str, position: Position, variables: dict[str, str]) -> None:
        self._text, self._position, self._variables = text, position, variables
        # The open `if` and `case` statements.
        self._branches = 0
        # For each open `{` and loop, whether its body may not run.
        self._blocks: list[bool] = []
        # The same for the block that opens next, and for all the rest of the script.
        self._next_block = self._rest = False

    def lines(self) -> Iterator[KubectlLine]:
        after_test = False
        for tokens, joined_by in commands(self._text):
            after_test &= joined_by == "&&"
            guarded = after_test or joined_by == "||"
            pairs = [
                (token, word)
                for token in tokens
                for word in unquoted(token[0], self._variables, splits=not _ASSIGNMENT.match(token[0]))
            ]
            if not pairs:
                continue
            words = [word for _, word in pairs]
            start = self._read_leads(pairs, guarded)
            self._track(words, start, tokens, guarded)
            after_test |= start < len(words) and words[start] in _TESTS
            found = _kubectl_index(words, start)
            if found is not None:
                yield KubectlLine(
                    words[found + 1 :],
                    self._position,
                    pairs[found][0].start(),
                    conditional=self._branches > (words[0] == "if") or guarded,
                    chained=joined_by == "&&",
                    cut_short=self._is_cut_short(tokens[-1]),
                    indirect=found > start or self._rest or any(self._blocks),
                )

    def _is_cut_short(self, token: re.Match[str]) -> bool:
        return _SUBSTITUTION.match(self._text, token.end()) is not None

    def _read_leads(self, pairs: list[tuple[re.Match[str], str]], guarded: bool) -> int:
        """Take in the keywords and assignments at the start of a command. Gives the index of its program."""
        start = 0
        while start < len(pairs):
            token, word = pairs[start]
            if _ASSIGNMENT.match(token[0]):
                name, _, value = word.partition("=")
                may_not_run = guarded or self._branches or any(self._blocks)
                known = 0 < len(value) <= _LONGEST_VALUE and not (may_not_run or self._is_cut_short(token))
                self._variables[name] = value if known else f"${name}"
            elif word in ("{", "do"):
                self._blocks.append(self._next_block or guarded)
                self._next_block = False
            elif word in _LOOPS:
                self._next_block = [each for _, each in pairs[start + 1 :]] not in (["true"], [":"])
            elif word in ("timeout", "function"):
                self._next_block |= word == "function"
                start += 1
            elif word not in _LEADS | _DECLARATIONS:
                break
            start += 1
        return start

    def _track(self, words: list[str], start: int, tokens: list[re.Match[str]], guarded: bool) -> None:
        """Note how a command bears on those after it."""
        self._branches += sum(word in ("if", "case") for word in words[: start + 1])
        self._branches = max(self._branches - (words[0] in ("fi", "esac")), 0)
        program, *arguments = words[start:] or [""]
        if program in ("}", "done"):
            del self._blocks[-1:]
        elif program in ("for", "read", "unset"):
            for name in arguments[:1] if program == "for" else arguments:
                self._variables.pop(name, None)
        elif program in (".", "eval", "source"):
            self._variables.clear()
        elif len(words) == 1 and _FUNCTION.match(self._text, tokens[-1].end()):
            self._next_block = True
        # A failure ends the Job, which then runs again. Only a success skips the rest for good.
        self._rest |= program == "exit" and arguments in ([], ["0"])
        # Where a subshell ends is not followed.
        self._rest |= (
            guarded and self._text[max(tokens[0].start() - 80, 0) : tokens[0].start()].rstrip()[-1:] == "("
        )


def _kubectl_index(words: list[str], start: int) -> int | None:
    """Where kubectl stands in a command: as its program, or in an edit behind a wrapper such as `retry 3`."""
    found = next((index for index in range(start, len(words)) if _program(words[index]) == "kubectl"), None)
    if found is None or found == start:
        return found
    is_edit = words[start] not in ("echo", "printf") and not {"patch", "set"}.isdisjoint(words[found:])
    return found if is_edit else None
