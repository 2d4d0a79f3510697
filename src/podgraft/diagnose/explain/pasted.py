"""Restores a pasted message: undoes the escaping, prefixes and colours that logs and terminals add.

Every step takes linear time.
"""

import re
from collections.abc import Iterator

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[\\"/nrt])')
_SINGLE_ESCAPES = {"n": "\n", "r": "", "t": "\t"}
# Places where the API server writes a bare quote or line break.
_IS_ESCAPED = re.compile(
    r'\\" is invalid|(?:negative|tolerations|gates)\)\\+n|unknown field \\+"|\[name=\\+"'
    r'|\\" (?:is forbidden|not found|denied|cannot|with kind)|(?:webhook|PodSecurity|with|image'
    r'|fulfilled on \S{1,80}) \\+"'
)
# The field of a JSON or logfmt log line that holds a message.
_LOG_FIELD = re.compile(r'\b(?:error|err|message|msg|log)(?:": ?|=)"')
_CURLY_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")
_MAX_NESTING = 4
_MAX_PREFIX = 200

_DIFF_START = re.compile(r"core\.PodSpec\{|@@ -\d{1,9}(?:,\d{1,9})? \+\d{1,9}(?:,\d{1,9})? @@")
# How far the list of fields that may change, which stands before the diff, can run.
_MAX_HEADER = 1500
_FLAT_TOKEN = re.compile(
    r'(?P<line>@@ [-+,\d ]{1,44} @@|\.\.\. // \d+ identical \w+)|"(?:[^"\\]++|\\.)*+"?|[{\[(]\s|\S', re.DOTALL
)


def plain(text: str) -> str:
    """Without colours, other systems' line ends, and the quoting of a JSON or logfmt log line."""
    unified = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    # Terraform wraps a message inside a box.
    lines = re.sub(r"\n\u2502 (?=\S)", " ", unified).split("\n")
    # The Go diff uses no-break spaces at random, on purpose, and forums curl quotes.
    return "\n".join(map(_unescaped, lines)).translate(_CURLY_QUOTES)


def _unescaped(line: str) -> str:
    for depth in range(_MAX_NESTING):
        if "\\" not in line or not (_IS_ESCAPED.search(line) or (depth == 0 and _LOG_FIELD.search(line))):
            break
        line = _ESCAPE.sub(_character, line)
    return line


def _character(escape: re.Match[str]) -> str:
    body = escape[0][1:]
    return chr(int(body[1:], 16)) if body[1:] else _SINGLE_ESCAPES.get(body, body)


def diff_lines(text: str) -> list[str]:
    """The lines from the start of the diff in `text`, each without what a log or a quote puts before it."""
    start = _DIFF_START.search(text, 0, _MAX_HEADER)
    if start is None:
        return []
    _, line_break, prefix = text[: start.start()].rpartition("\n")
    body = text[start.start() :]
    first, *rest = body.split("\n")
    if not line_break or len(first) > start.end() - start.start() + _MAX_PREFIX:
        return list(_broken_into_lines(body))
    if prefix := prefix.rstrip()[:_MAX_PREFIX]:
        # Its digits may be a time.
        pattern = re.compile(re.sub(r"\d+", r"\\d+", re.escape(prefix)))
        rest = [line[found.end() :] if (found := pattern.match(line)) else line for line in rest]
    return [line for line in (first, *rest) if line.strip()]


def _broken_into_lines(text: str) -> Iterator[str]:
    """For a diff whose line breaks became spaces. A bracket with a space after it ended a line."""
    start, depth = 0, 0
    for token in _FLAT_TOKEN.finditer(text):
        word, begin, end = token[0], token.start(), token.end()
        is_marker = word in "+-" and text[end : end + 1].isspace()
        if depth == 0 and (is_marker or token["line"] or word in "}])"):
            if text[start:begin].strip(" \t\n+-"):
                yield text[start:begin].strip()
                start = begin
        elif word in "{[(":
            depth += 1
        elif word in "}])":
            depth -= 1
        if depth == 0 and (word == "," or token["line"] or word[-1].isspace()):
            yield text[start:end].strip()
            start = end
    if text[start:].strip():
        yield text[start:].strip()
