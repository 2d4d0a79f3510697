"""Ties findings to lines of a file, and recognises the comment that silences one."""

import re
from typing import Any, NamedTuple

from podgraft.kube.findings import Finding
from podgraft.kube.objects import pod_template, template_path
from podgraft.kube.paths import Position, position_of
from podgraft.kube.shapes import TEMPLATE
from podgraft.manifests.documents import Located
from podgraft.manifests.errors import Location, line_in

_IGNORE = re.compile(r"(?:^|\s)#.*?\bpodgraft: ?ignore[ =]([-a-z]+(?:, ?[-a-z]+)*)")
_LONGEST_COMMENTED_LINE = 2000


class LocatedFinding(NamedTuple):
    """A finding with the file and line that it is about."""

    finding: Finding
    location: Location


def in_template(located: Located, finding: Finding) -> LocatedFinding:
    """For a finding whose path is inside the pod template."""
    position = position_of(pod_template(located.object), finding.path, TEMPLATE)
    return at(located, (*(template_path(located.object) or ()), *position), finding)


def at(located: Located, position: Position, finding: Finding) -> LocatedFinding:
    return LocatedFinding(finding, located.locate(position, key=True))


def in_script(located: Located, position: Position, offset: int, finding: Finding) -> LocatedFinding:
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
    return LocatedFinding(finding, start)


def is_silenced(spot: LocatedFinding, text: str) -> bool:
    """By `# podgraft: ignore CODE` at the end of its line, or alone on the line above."""
    own, above = (line_in(text, spot.location.line - back) for back in (0, 1))
    for line in (own, above if above.lstrip().startswith("#") else ""):
        comment = _IGNORE.search(line[-_LONGEST_COMMENTED_LINE:])
        if comment and spot.finding.code in re.split(", ?", comment[1]):
            return True
    return False
