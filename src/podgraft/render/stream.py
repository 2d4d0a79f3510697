"""Planning every workload in a set of files, and turning the plans into edits of their text.

Documents are parsed one at a time and only their edits are kept, so memory follows the size of the text.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from msgspec import Struct

from podgraft.engine.graft.model import Graft, GraftId
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.other_kinds import not_grafted
from podgraft.engine.plan import plan
from podgraft.kube.codes import Code
from podgraft.kube.fields.patch import Patch
from podgraft.kube.fields.structure import FieldError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import TARGET_KINDS, dig, display_name, qualified_kind, template_path
from podgraft.kube.other_kinds import is_other_kind
from podgraft.manifests.documents import Document, Located, split
from podgraft.manifests.editing.edits import TextEdit, apply_edits
from podgraft.manifests.editing.splice import patched, splice
from podgraft.manifests.errors import Location
from podgraft.manifests.files import ManifestFile
from podgraft.render.input_facts import InputFacts
from podgraft.render.workers import run_all, usable_cores

# For less text than this, starting another process costs more than it saves.
_CHARACTERS_PER_WORKER = 50_000


class _NotADefinition:
    """Every kind but CustomResourceDefinition, which is large, often mentions containers and holds no pod."""

    def __contains__(self, kind: object) -> bool:
        return kind != "CustomResourceDefinition"


class RenderedFile(Struct):
    """An input file, and the edits that the grafts make to its text."""

    file: ManifestFile
    edits: list[TextEdit] = []

    def text(self) -> str:
        return apply_edits(self.file.text, self.edits)


class ObjectChange(Struct, frozen=True):
    """The JSON patch for one object, and the file that holds the object."""

    file: str
    object: str
    patch: Patch


class Rendering(Struct):
    """The result of `render`: the edits or patches, and the findings."""

    files: list[RenderedFile]
    # Filled instead of the files' edits when only patches are asked for.
    changes: list[ObjectChange]
    # Each with the place of its object, if it has one.
    findings: list[tuple[Location | None, Finding]]

    @property
    def refused(self) -> bool:
        return any(finding.severity is Severity.ERROR for _, finding in self.findings)


class _Share(Struct):
    """The results for one part of the input, which one process works through."""

    # By the file's place in the input.
    edits: dict[int, list[TextEdit]] = {}
    changes: list[ObjectChange] = []
    findings: list[tuple[Location, Finding]] = []
    matched: set[GraftId] = set()
    workloads: int = 0
    told: set[str] = set()


def render(
    files: Sequence[ManifestFile], grafts: Sequence[Graft], facts: Facts, *, patches_only: bool = False
) -> Rendering:
    """Raises InputError at the first malformed document. Nothing is written here."""
    renderer = _Renderer(files, grafts, InputFacts(files, grafts, facts), patches_only)
    size = sum(len(file.text) for file in files)
    count = max(min(size // _CHARACTERS_PER_WORKER, usable_cores()), 1)
    bounds = pairwise(size * index // count for index in range(count + 1))
    shares = run_all([partial(renderer.share, range(*stretch)) for stretch in bounds])

    rendered = [RenderedFile(file) for file in files]
    for share in shares:
        for index, edits in share.edits.items():
            rendered[index].edits += edits
    changes = [change for share in shares for change in share.changes]
    return Rendering(rendered, changes, list(_findings(shares, grafts)))


class _Renderer(Struct):
    """Plans the documents in a given part of the input."""

    files: Sequence[ManifestFile]
    grafts: Sequence[Graft]
    surroundings: InputFacts
    patches_only: bool

    def share(self, stretch: range) -> _Share:
        share = _Share()
        kinds = {*TARGET_KINDS, *(kind.partition(".")[0] for g in self.grafts for kind in g.match.kinds)}
        for index, document in self._documents(stretch):
            if document.may_hold(kinds):
                objects = document.objects()
            elif "containers" in document.text and document.may_hold(_NotADefinition()):
                objects = document.contents()
            else:
                document.check()
                continue
            patches = {found.path: patch for found in objects if (patch := self._plan(found, share))}
            if patches and not self.patches_only:
                edits, offset = splice(document, patched(document.value, patches)), document.offset
                moved = [(offset + start, offset + end, text) for start, end, text in edits]
                share.edits.setdefault(index, []).extend(moved)
        return share

    def _documents(self, stretch: range) -> Iterator[tuple[int, Document]]:
        """Those that start in a stretch of all the files' text, each with its file's index."""
        start = 0
        for index, file in enumerate(self.files):
            end = start + len(file.text)
            if start < stretch.stop and end > stretch.start:
                yield from ((index, found) for found in split(file) if start + found.offset in stretch)
            start = end

    def _plan(self, located: Located, share: _Share) -> Patch:
        obj = located.object
        is_workload = template_path(obj) is not None
        if not is_workload:
            if not is_other_kind(qualified_kind(obj)):
                return []
            if note := not_grafted(obj, self.grafts):
                share.findings.append((located.locate(), note))
        target = Target(obj, live=bool(dig(obj, "metadata", "uid")))
        try:
            planned = plan(self.grafts, target, self.surroundings.facts_for(obj))
        except FieldError as error:
            raise located.error(error) from None
        self.surroundings.check_readable(obj, planned.unseen_configs)
        share.workloads += is_workload or any(qualified_kind(obj) in g.match.kinds for g in self.grafts)
        share.matched.update(planned.matched)
        share.findings += [
            (located.locate(), found) for found in planned.findings if _is_news(found, share.told)
        ]
        if planned.patch and self.patches_only:
            share.changes.append(ObjectChange(located.document.file.name, display_name(obj), planned.patch))
        return planned.patch


def _is_news(finding: Finding, told: set[str]) -> bool:
    """False for a repeat of what is said about the cluster or the input. `told` collects those messages."""
    unseen = finding.code == Code.NOT_CHECKED and finding.severity is Severity.NOTE
    if not (unseen or finding.code == Code.SIDECAR_FORM):
        return True
    is_repeat = finding.message in told
    told.add(finding.message)
    return not is_repeat


def _findings(shares: list[_Share], grafts: Sequence[Graft]) -> Iterator[tuple[Location | None, Finding]]:
    told: set[str] = set()
    for share in shares:
        yield from ((location, finding) for location, finding in share.findings if _is_news(finding, told))
    for graft in grafts:
        if not any(graft.id in share.matched for share in shares):
            yield None, _no_match(graft, sum(share.workloads for share in shares))


def _no_match(graft: Graft, workloads: int) -> Finding:
    if not workloads:
        message, fix = "It matches nothing: the input holds no workload or Pod", ""
    else:
        message = f"It matches nothing among the {workloads:,} workload{'s' * (workloads > 1)} of the input"
        fix = "check its match" + (f", and its namespace ({graft.namespace})" if graft.namespace else "")
    return Finding(Code.NO_MATCH, Severity.WARNING, str(graft.id), "", message, fix)
