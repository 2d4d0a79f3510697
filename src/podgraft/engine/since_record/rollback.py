"""Finding the record that belongs to the template, after `kubectl rollout undo`.

On a Deployment a rollback restores the annotations too. On a StatefulSet or DaemonSet it restores only the
template, so the record would describe another one, and a graft's old value would pass for the owner's. Older
records are in two places: the record itself keeps the last few, and each ControllerRevision has a copy.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from podgraft.engine.classic import lift
from podgraft.engine.inputs import Revision
from podgraft.engine.record.format import (
    DIGEST_PATH,
    MOST_EARLIER,
    Edit,
    EditKind,
    Record,
    RecordError,
    parse_record,
    write_record,
)
from podgraft.engine.record.undo import still_stands
from podgraft.engine.since_record.owner import Owner, is_change
from podgraft.kube.compare import same, whole_identity
from podgraft.kube.objects import Obj
from podgraft.kube.paths import Path
from podgraft.kube.shapes import TEMPLATE

# The kinds whose rollback leaves the annotations as they are.
KEEPS_EARLIER = ("StatefulSet", "DaemonSet", "Rollout")
_MOST_EARLIER_BYTES = 32 << 10
_MOST_REVISIONS = 20

# An edit's path and its result.
_Effect = tuple[Path, str]


def rolled_back_to(
    stored: Record,
    stored_text: str | None,
    revisions: Sequence[Revision],
    exact: Obj,
    lifted: Obj,
    owner: Owner,
) -> Record | None:
    """The older record that fits the template better than the stored one, if there is one.

    `exact` is the template as the object has it, and `lifted` has every sidecar in its native place.
    """
    standing = _standing(stored, lifted)

    def unexplained(record: Record) -> list[Edit]:
        """What it did that is in the template, and is neither the stored record's doing nor the owner's."""
        edits = _standing(record, lifted)
        return [
            edits[effect]
            for effect in edits.keys() - standing.keys()
            if not owner.declares_result(edits[effect])
        ]

    revisions = revisions[:_MOST_REVISIONS]
    current = next((revision for revision in revisions if same(revision.template, exact)), None)
    if current and current.record_text != stored_text:
        for record in _readable([current.record_text]):
            # If another revision has the stored record, the template has come back from there.
            came_back = stored_text is not None and any(r.record_text == stored_text for r in revisions)
            if unexplained(record) or (came_back and (record.edits or len(standing) < len(_effects(stored)))):
                return record
    # The template has changed since, or there are no revisions. Then only a value is evidence, not a gap.
    newest = {revision.record_text: index for index, revision in reversed(list(enumerate(revisions)))}
    candidates = [(record, 0) for record in stored.earlier]
    for text, index in sorted(newest.items(), key=lambda item: item[1]):
        if text not in (None, stored_text):
            candidates += [(record, index) for record in _readable([text])]
    templates = [lift(revision.template)[0] for revision in revisions] if candidates else []
    best, most = None, 0
    for record, index in candidates:
        # A value that was gone in a later revision has been set anew by someone else.
        evidence = [
            edit
            for edit in unexplained(record)
            if all(still_stands(later, edit) for later in templates[:index])
        ]
        fits = (
            any(edit.kind is not EditKind.REMOVED for edit in evidence)
            and standing.keys() <= _effects(record).keys()
        )
        if fits and len(evidence) > most:
            best, most = record, len(evidence)
    return best


def earlier_records(stored: Record, new: Record) -> tuple[Record, ...]:
    """The older records for `new` to keep, newest first: those with a value that it no longer has."""
    if not (stored.edits or stored.earlier):
        return ()
    kept: list[Record] = []
    seen, size = [_effects(new).keys()], 0
    for record in (structs.replace(stored, earlier=()), *stored.earlier):
        effects = _effects(record)
        values = {effect for effect, edit in effects.items() if edit.kind is not EditKind.REMOVED}
        if values <= seen[0] or effects.keys() in seen:
            continue
        size += len(write_record(record))
        if size > _MOST_EARLIER_BYTES or len(kept) == MOST_EARLIER:
            break
        kept.append(record)
        seen.append(effects.keys())
    return tuple(kept)


def _effects(record: Record) -> dict[_Effect, Edit]:
    return {
        (edit.path, whole_identity(edit.value, TEMPLATE.at(edit.path))): edit
        for edit in record.edits
        if is_change(edit) and edit.path != DIGEST_PATH
    }


def _standing(record: Record, template: Obj) -> dict[_Effect, Edit]:
    return {effect: edit for effect, edit in _effects(record).items() if still_stands(template, edit)}


def _readable(texts: Iterable[str | None]) -> Iterator[Record]:
    for text in texts:
        try:
            yield parse_record(text)
        except RecordError:
            continue
