"""The record: one annotation on a live workload that says what was changed, from what, and for whom.

This is a stored format. A record written by any release must open in every later one.
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from podgraft.engine.graft.claims import LATE_OPS, Claim, GraftId, Op
from podgraft.engine.graft.model import GraftPrecedence, OnConflict
from podgraft.engine.record.validate import check_claim, check_value
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj, dig
from podgraft.kube.paths import Key, Path
from podgraft.kube.structure import FieldError

RECORD = "podgraft.dev/record"
# The newest format that is read. Format 2 adds the claims of LATE_OPS, and is written only if there are any,
# so that an older podgraft can still take back what it could have applied.
VERSION = 2


class RecordError(PodgraftError):
    """The record cannot be read. It is never guessed at."""

    fix = "restore the annotation, or delete it: what was grafted then counts as the workload's own"


class NewerRecordError(RecordError):
    """A later release wrote the record, in a format that this one does not know."""

    fix = "upgrade podgraft, and leave the annotation as it is"


class EditKind(StrEnum):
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
    grafts: tuple[GraftPrecedence, ...] = ()
    edits: tuple[Edit, ...] = ()
    claims: tuple[Claim, ...] = ()


EMPTY = Record()

# A list entry's identity is stored in a list of its own, to tell it from a field's name.
_StoredPath = list[str | tuple[str]]


class _Header(Struct):
    version: int


class _Stored(Struct, forbid_unknown_fields=True):
    version: int
    grafts: list[tuple[GraftId, int, OnConflict, bool]]
    edits: list[tuple[_StoredPath, EditKind, Any, Any]]
    # The number is the graft's place in `grafts`.
    claims: list[tuple[_StoredPath, Op, Any, int]]


def record_text(obj: Obj | None) -> str | None:
    text = dig(obj, "metadata", "annotations", RECORD)
    return None if text is None else str(text)


def read_record(obj: Obj | None) -> Record:
    """The object's record, empty if it has none. Raises RecordError."""
    text = record_text(obj)
    if text is None:
        return EMPTY
    try:
        version = msgspec.json.decode(text, type=_Header).version
        if version > VERSION:
            raise NewerRecordError(
                f"the record has format {version}, and this podgraft reads {VERSION}: upgrade it"
            )
        if version < 1:
            raise ValueError(f"there is no format {version}")
        stored = msgspec.json.decode(text, type=_Stored)
        grafts = dict(enumerate(GraftPrecedence(*graft) for graft in stored.grafts))
        if any(n not in grafts for *_, n in stored.claims):
            raise ValueError("a claim belongs to no graft")
        record = Record(
            tuple(grafts.values()),
            tuple(Edit(_read_path(path), *rest) for path, *rest in stored.edits),
            tuple(Claim(_read_path(path), value, grafts[n].id, op) for path, op, value, n in stored.claims),
        )
        for edit in record.edits:
            _check_edit(edit)
        for claim in record.claims:
            check_claim(claim)
    except (msgspec.DecodeError, FieldError, ValueError, RecursionError) as error:
        raise RecordError(f"the annotation {RECORD} is damaged: {error}") from error
    return record


def recorded_grafts(obj: Obj) -> list[GraftId]:
    """The grafts that a workload carries. Raises RecordError."""
    return [precedence.id for precedence in read_record(obj).grafts]


def write_record(record: Record) -> str:
    places = {precedence.id: place for place, precedence in enumerate(record.grafts)}
    stored = _Stored(
        2 if any(claim.op in LATE_OPS for claim in record.claims) else 1,
        [(s.id, s.priority, s.on_conflict, s.enforced) for s in record.grafts],
        [(_write_path(edit.path), edit.kind, edit.original, edit.value) for edit in record.edits],
        [(_write_path(claim.path), claim.op, claim.value, places[claim.graft]) for claim in record.claims],
    )
    # ASCII, so that no tool on the way can mangle it.
    return json.dumps(msgspec.to_builtins(stored), separators=(",", ":"))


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
