"""Finds the kubectl lines in a container's command. It is no full shell parser, and skips what is unclear."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from podgraft.kube.env import expand
from podgraft.kube.objects import Obj
from podgraft.kube.paths import Position
from podgraft.manifests.documents import Located
from podgraft.manifests.errors import Location, line_in

# `$(NAME)` stays part of its word: the kubelet fills it in before the shell sees it.
# A word is an atomic group, since before Python 3.11.5 a possessive one keeps half of a failed turn.
_TOKEN = re.compile(
    r"""(?P<skip>[ \t\r]+|\\\r?\n|\#[^\n]*)
    |<<-?[ \t]*['"\\]?(?P<heredoc>\w+)['"]?
    |(?P<redirect>[0-9&]?[<>]+&?)
    |(?P<end>&&|\|\||\$\((?!\w++\))|[;&|()\n`])
    |(?P<word>(?>(?:[^ \t\r\n;&|()<>`'"\\$]++|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?
        |\\[^\n]|\$(?:\(\w++\)|(?!\()))+))
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(r"""'([^']*)'?|"((?:[^"\\]++|\\.)*+)"?|\\(.)|([^'"\\]+)""", re.DOTALL)
_SHELL_VARIABLE = re.compile(r"\\([\\\"$`])|\\\n|\$\{(\w+)\}|\$(\w+)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SUBSTITUTION = re.compile(r"(?:[ \t]|\\\r?\n)*(?:\$\(|`)")
_SHELLS = ("sh", "bash", "ash", "dash", "ksh", "zsh")
_LEADS = {"!", "{", "command", "do", "elif", "else", "env", "exec", "export", "if", "then", "time"}
_LOOPS = {"until", "while"}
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
            yield from _in_script(words[option + 1], places[option + 1][0], variables)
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


def _in_script(script: str, position: Position, variables: dict[str, str]) -> Iterator[KubectlLine]:
    branches = 0
    for tokens, joined_by in _commands(script):
        in_test = tokens[0][0] == "if"
        words = [_unquote(token[0], variables) for token in tokens]
        start = 0
        while start < len(words):
            word = words[start]
            if _ASSIGNMENT.match(tokens[start][0]):
                name, _, value = word.partition("=")
                # One that is set in a branch, or from a command's output, is not known.
                known = value and not branches and len(value) <= _LONGEST_VALUE
                variables[name] = value if known else f"${name}"
            elif word == "timeout":
                start += 1
            elif word not in _LEADS and word not in _LOOPS:
                break
            start += 1
        keywords = words[: start + 1]
        branches += sum(word in ("if", "case") for word in keywords)
        branches = max(branches - (words[0] in ("fi", "esac")), 0)
        if start < len(words) and _program(words[start]) == "kubectl":
            conditional = branches > in_test or joined_by == "||"
            cut_short = _SUBSTITUTION.match(script, tokens[-1].end()) is not None
            offset = tokens[start].start()
            yield KubectlLine(words[start + 1 :], position, offset, conditional, joined_by == "&&", cut_short)


def _commands(script: str) -> Iterator[tuple[list[re.Match[str]], str]]:
    """The words of each simple command, and the operator before it."""
    words: list[re.Match[str]] = []
    joined_by, heredoc, is_target, offset = "", "", False, 0
    while token := _TOKEN.match(script, offset):
        offset = token.end()
        match token.lastgroup:
            case "word":
                if not is_target:
                    words.append(token)
                is_target = False
            case "redirect":
                is_target = True
            case "heredoc":
                heredoc = token["heredoc"]
            case "end":
                if words:
                    yield words, joined_by
                if words or token[0] in ("&&", "||"):
                    words, joined_by = [], token[0]
                if heredoc and token[0] == "\n":
                    offset, heredoc = _after_heredoc(script, offset, heredoc), ""
    if words:
        yield words, joined_by


def _after_heredoc(script: str, offset: int, delimiter: str) -> int:
    lines = re.compile(r".*\n?").finditer(script, offset)
    return next((line.end() for line in lines if line[0].strip() == delimiter), len(script))


def _unquote(word: str, variables: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[2] or found[3]
        return variables.get(name, found[0]) if name else found[1] or ""

    pieces = []
    for single, double, escaped, bare in _PIECE.findall(word):
        pieces.append(single or escaped or _SHELL_VARIABLE.sub(value, double or bare))
    return expand("".join(pieces), variables)
