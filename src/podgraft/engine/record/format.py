"""The record: one annotation on a live workload that says what was changed, from what, and for whom.

This is a stored format. A record written by any release must open in every later one.
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct, structs

from podgraft.engine.graft.claims import LATE_OPS, Claim, GraftId, Op
from podgraft.engine.graft.model import GraftPrecedence, OnConflict
from podgraft.engine.record.atomic_entries import content_of, is_atomic_entry, named_by_content, named_by_key
from podgraft.engine.record.validate import check_claim, check_value
from podgraft.kube.errors import PodgraftError
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.fields.structure import FieldError
from podgraft.kube.objects import Obj, dig

RECORD = "podgraft.dev/record"
# The newest format. See `_needs_format_2`.
VERSION = 2
# As many as Kubernetes keeps revisions by default.
MOST_EARLIER = 10
# The template annotation of `restartOnConfigChange`.
CONFIG_DIGEST = "podgraft.dev/config-digest"
DIGEST_PATH = ("metadata", "annotations", CONFIG_DIGEST)


class RecordError(PodgraftError):
    """The record cannot be read. It is never guessed at."""

    fix = "restore the annotation, or delete it: what was grafted then counts as the workload's own"


class NewerRecordError(RecordError):
    """A later release wrote the record, in a format that this one does not know."""

    fix = "upgrade podgraft, and leave the annotation as it is"


class EditKind(StrEnum):
    """Whether an edit set a value, created a container or other part, or removed something."""

    SET = "set"
    MADE = "made"
    REMOVED = "removed"


class Edit(Struct, frozen=True):
    """One write to the template. Undoing the edits in reverse gives the template back."""

    path: Path
    kind: EditKind
    # For a list entry that was removed: each occurrence, as the identities ahead of it and the entry.
    original: Any = None
    value: Any = None


class Record(Struct, frozen=True):
    """The grafts that a workload carries, what they claim, and the edits that were made for them."""

    grafts: tuple[GraftPrecedence, ...] = ()
    edits: tuple[Edit, ...] = ()
    claims: tuple[Claim, ...] = ()
    # The paths of edits that replaced something set by hand: the owner's manifest had their result already.
    drifted: frozenset[Path] = frozenset()
    # With `drifted`, a digest of that manifest.
    manifest_digest: str = ""
    # Whether the appliers' `managedFields` entries got the marker along with this record.
    marked: bool = False
    # Records that this one replaced, newest first, in case the template is rolled back.
    earlier: tuple["Record", ...] = ()


EMPTY = Record()

# A list entry's identity is stored in a list of its own, to tell it from a field's name.
_StoredPath = list[str | tuple[str]]


class _Header(Struct):
    version: int
    marked: bool = False


class _Stored(Struct, forbid_unknown_fields=True, omit_defaults=True):
    version: int
    grafts: list[tuple[GraftId, int, OnConflict, bool]]
    edits: list[tuple[_StoredPath, EditKind, Any, Any]]
    # The number is the graft's place in `grafts`.
    claims: list[tuple[_StoredPath, Op, Any, int]]
    # The rest came with format 2. `drifted` holds places in `edits`.
    drifted: list[int] = []
    manifest: str = ""
    marked: bool = False
    earlier: list["_Stored"] = []


def record_text(obj: Obj | None) -> str | None:
    text = dig(obj, "metadata", "annotations", RECORD)
    return None if text is None else str(text)


def read_record(obj: Obj | None) -> Record:
    """The object's record, empty if it has none. Raises RecordError."""
    return parse_record(record_text(obj))


def parse_record(text: str | None) -> Record:
    """Raises RecordError."""
    if text is None:
        return EMPTY
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version > VERSION:
            raise NewerRecordError(
                f"the record has format {version}, and this podgraft reads {VERSION}: upgrade it"
            )
        stored = msgspec.json.decode(text, type=_Stored)
        if len(stored.earlier) > MOST_EARLIER:
            raise ValueError("it holds too many earlier records")
        return structs.replace(_from_stored(stored), earlier=tuple(map(_from_stored, stored.earlier)))
    except (msgspec.DecodeError, FieldError, ValueError, RecursionError) as error:
        raise RecordError(f"the annotation {RECORD} is damaged: {error}") from error


def is_marked(text: str | None) -> bool:
    """`Record.marked`, for the text of a record that is known to be sound."""
    return text is not None and msgspec.json.decode(text, type=_Header).marked


def recorded_grafts(obj: Obj) -> list[GraftId]:
    """The grafts that a workload carries. Raises RecordError."""
    return [precedence.id for precedence in read_record(obj).grafts]


def write_record(record: Record) -> str:
    # ASCII, so that no tool on the way can mangle it.
    return json.dumps(msgspec.to_builtins(_to_stored(record)), separators=(",", ":"))


def _needs_format_2(record: Record) -> bool:
    """Format 1 is written wherever it can say the same, so that an older podgraft can still read it."""
    return (
        bool(record.drifted or record.marked or record.earlier)
        or any(edit.original is not None and is_atomic_entry(edit.path) for edit in record.edits)
        or any(claim.op is Op.REMOVE and is_atomic_entry(claim.path) for claim in record.claims)
        or any(claim.op in LATE_OPS for claim in record.claims)
    )


def _to_stored(record: Record) -> _Stored:
    version = 2 if _needs_format_2(record) else 1
    places = {precedence.id: place for place, precedence in enumerate(record.grafts)}

    def steps(path: Path, value: Any) -> _StoredPath:
        return _write_path(named_by_content(path, value) if version == 1 else path)

    return _Stored(
        version,
        [(s.id, s.priority, s.on_conflict, s.enforced) for s in record.grafts],
        [(steps(edit.path, edit.value), edit.kind, edit.original, edit.value) for edit in record.edits],
        [
            (steps(claim.path, claim.value), claim.op, claim.value, places[claim.graft])
            for claim in record.claims
        ],
        [place for place, edit in enumerate(record.edits) if edit.path in record.drifted],
        record.manifest_digest,
        record.marked,
        list(map(_to_stored, record.earlier)),
    )


def _from_stored(stored: _Stored) -> Record:
    """Without its earlier records. Raises ValueError, FieldError or DecodeError."""
    if not 1 <= stored.version <= VERSION:
        raise ValueError(f"there is no format {stored.version}")
    grafts = tuple(GraftPrecedence(*graft) for graft in stored.grafts)
    if not all(0 <= n < len(grafts) for *_, n in stored.claims):
        raise ValueError("a claim belongs to no graft")
    edits = [Edit(_read_path(path), *rest) for path, *rest in stored.edits]
    claims = [Claim(_read_path(path), value, grafts[n].id, op) for path, op, value, n in stored.claims]
    if stored.version == 1:
        edits, claims = list(map(_edit_from_format_1, edits)), list(map(_claim_from_format_1, claims))
    for edit in edits:
        _check_edit(edit)
    for claim in claims:
        check_claim(claim)
    places = set(stored.drifted)
    drifted = frozenset(edit.path for place, edit in enumerate(edits) if place in places)
    return Record(grafts, tuple(edits), tuple(claims), drifted, stored.manifest, stored.marked)


def _edit_from_format_1(edit: Edit) -> Edit:
    if not is_atomic_entry(edit.path):
        return edit
    original = edit.original
    if edit.kind is EditKind.REMOVED:
        original = [
            [[str(named_by_key((*edit.path[:-1], Key(text)))[-1]) for text in ahead], entry]
            for ahead, entry in msgspec.convert(original, list[tuple[list[str], Any]])
        ]
    return Edit(named_by_key(edit.path), edit.kind, original, edit.value)


def _claim_from_format_1(claim: Claim) -> Claim:
    if not is_atomic_entry(claim.path):
        return claim
    value = content_of(claim.path) if claim.op is Op.REMOVE else claim.value
    return structs.replace(claim, path=named_by_key(claim.path), value=value)


def same_claims(left: Iterable[Claim], right: Iterable[Claim]) -> bool:
    def texts(claims: Iterable[Claim]) -> set[bytes]:
        return {
            msgspec.json.encode((_write_path(c.path), c.op, c.value, c.graft), order="sorted") for c in claims
        }

    return texts(left) == texts(right)


def _check_edit(edit: Edit) -> None:
    path = edit.path
    check_value(path, edit.value)
    if edit.kind is EditKind.REMOVED and type(path[-1]) is Key:
        for _, entry in msgspec.convert(edit.original, list[tuple[list[str], Any]]):
            check_value(path, entry, required=True)
    else:
        check_value(path, edit.original)


def _read_path(steps: _StoredPath) -> Path:
    return tuple(step if isinstance(step, str) else Key(step[0]) for step in steps)


def _write_path(path: Path) -> _StoredPath:
    return [(str(step),) if isinstance(step, Key) else step for step in path]
