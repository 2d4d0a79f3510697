"""What an importer makes of one rule: the drafts of its grafts, or the reason that there are none."""

from dataclasses import dataclass, field
from typing import NamedTuple

from podgraft.convert.grafts.edits import MAX_EDITS, Picked, PodEdit
from podgraft.convert.grafts.formula import FALSE, Formula, Place, shortened
from podgraft.convert.source import CannotImportError
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj
from podgraft.manifests.errors import Location

# The settings of a graft that edits existing workloads. Storing it must not roll them unasked.
SUSPENDED = {"target": "Workloads", "suspend": True}


@dataclass
class Draft:
    """A graft before it is written out."""

    # Empty for the pods of every kind.
    kinds: tuple[str, ...]
    when: Formula
    edits: list[PodEdit]
    # Further fields of the spec, such as `target`.
    settings: Obj = field(default_factory=dict)
    namespace: str = ""
    cluster: bool = False

    def reads(self) -> frozenset[Place]:
        return self.when.reads.union(*(edit.reads() for edit in self.edits))


class Remark(NamedTuple):
    """Something that the user should know of a rule that was imported."""

    severity: Severity
    message: str
    fix: str = ""


@dataclass
class SourceRule:
    """A Kyverno rule, a kustomize patch or a kubectl line."""

    # Its document, such as `ClusterPolicy/defaults`, and its name there.
    source: str
    name: str
    location: Location
    graft_name: str
    description: str = ""
    drafts: list[Draft] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    # Why it stays where it is, if it is not about pods.
    stays: str = ""
    refusal: CannotImportError | None = None

    def refuse(self, error: CannotImportError, location: Location | None = None) -> None:
        self.refusal, self.location = error, location or self.location
        self.drafts, self.remarks = [], []

    def note(self, message: str, fix: str = "") -> None:
        self.remarks.append(Remark(Severity.NOTE, message, fix))

    def warn(self, message: str, fix: str = "") -> None:
        self.remarks.append(Remark(Severity.WARNING, message, fix))


def drafts_of(kinds: tuple[str, ...], when: Formula, edits: list[PodEdit]) -> list[Draft]:
    """One draft for each condition that the edits have, since a graft has only one."""
    if len(edits) > MAX_EDITS:
        raise CannotImportError(f"it makes more than {MAX_EDITS} edits, which is the limit", "split it")
    when = shortened(when)
    groups: dict[Formula, list[PodEdit]] = {}
    for edit in edits:
        edit = edit.bound(when)
        if not any(isinstance(step, Picked) and step.where == FALSE for step in edit.path):
            groups.setdefault(edit.when, []).append(edit)
    drafts = [Draft(kinds, shortened(when & condition), group) for condition, group in groups.items()]
    return [draft for draft in drafts if draft.when != FALSE]
