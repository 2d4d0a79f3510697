"""Ties findings to lines of a file, and recognises the comment that silences one."""

import re
from typing import NamedTuple

from podgraft.convert.kubectl.shell import script_location
from podgraft.kube.fields.paths import Position, position_of
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.findings import Finding
from podgraft.kube.objects import pod_template, template_path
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
    return LocatedFinding(finding, script_location(located, position, offset))


def is_silenced(spot: LocatedFinding, text: str) -> bool:
    """By `# podgraft: ignore CODE` at the end of its line, or alone on the line above."""
    own, above = (line_in(text, spot.location.line - back) for back in (0, 1))
    for line in (own, above if above.lstrip().startswith("#") else ""):
        comment = _IGNORE.search(line[-_LONGEST_COMMENTED_LINE:])
        if comment and spot.finding.code in re.split(", ?", comment[1]):
            return True
    return False
