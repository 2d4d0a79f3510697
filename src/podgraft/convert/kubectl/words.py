"""Splits a shell script into simple commands, and resolves the quotes and variables in their words."""

import re
from collections.abc import Iterator

from podgraft.kube.pod.env import expand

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
_BREAK = "\0"


def commands(script: str) -> Iterator[tuple[list[re.Match[str]], str]]:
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


def unquoted(word: str, variables: dict[str, str], *, splits: bool) -> list[str]:
    """What a word stands for. If it `splits`, a variable outside quotes can give several words."""

    def value(found: re.Match[str]) -> str:
        name = found[2] or found[3]
        return variables.get(name, found[0]) if name else found[1] or ""

    text = ""
    for single, double, escaped, bare in _PIECE.findall(word):
        piece = single or escaped or _SHELL_VARIABLE.sub(value, double or bare)
        text += re.sub(r"[ \t\n]+", _BREAK, piece) if bare and splits else piece
    text = expand(text, variables)
    return [part for part in text.split(_BREAK) if part] if _BREAK in text else [text]
