"""Finding the record that belongs to the template, after `kubectl rollout undo`.

On a Deployment a rollback restores the annotations too. On a StatefulSet or DaemonSet it restores only the
template, so the record would describe another one, and a graft's old value would pass for the owner's. Older
records are in two places: the record itself keeps the last few, and each ControllerRevision has a copy.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import structs

from podgraft.engine.classic import lift
from podgraft.engine.graft.claims import FOLDING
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
from podgraft.engine.record.owner import Owner, is_change
from podgraft.engine.record.undo import holds, still_stands
from podgraft.kube.fields.compare import same, whole_identity
from podgraft.kube.fields.paths import Path, get
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.objects import Obj

# The kinds whose rollback leaves the annotations as they are.
KEEPS_EARLIER = ("StatefulSet", "DaemonSet", "Rollout")
_MOST_EARLIER_BYTES = 32 << 10
_MOST_REVISIONS = 20
# A deploy merges these by name, and so leaves a graft's entries in them.
_MERGED_LISTS = ("containers", "initContainers", "env", "volumes")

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
    revisions = revisions[:_MOST_REVISIONS]
    current = next((revision for revision in revisions if same(revision.template, exact)), None)
    if current and current.record_text != stored_text:
        standing = _standing(stored, lifted)
        # If another revision has the stored record, the template has come back from there.
        came_back = stored_text is not None and any(r.record_text == stored_text for r in revisions)
        for record in _readable([current.record_text]):
            differs = record.edits or len(standing) < len(_effects(stored))
            if _unexplained(record, standing, lifted, owner) or (came_back and differs):
                # That revision may itself have been made after a rollback, with a record that did not fit.
                return _best_fit(record, current.record_text, revisions, lifted, owner) or record
    return _best_fit(stored, stored_text, revisions, lifted, owner)


def _unexplained(record: Record, standing: Collection[_Effect], lifted: Obj, owner: Owner) -> list[Edit]:
    """What the record did that is in the template, and is neither in `standing` nor the owner's doing."""
    return [
        edit
        for effect, edit in _standing(record, lifted).items()
        if effect not in standing and not owner.declares_result(edit)
    ]


def _best_fit(
    stored: Record, stored_text: str | None, revisions: Sequence[Revision], lifted: Obj, owner: Owner
) -> Record | None:
    """The older record that explains most of what `stored` does not. Only a value is evidence, not a gap."""
    standing = _standing(stored, lifted)
    newest = {revision.record_text: index for index, revision in reversed(list(enumerate(revisions)))}
    candidates = [(record, 0) for record in stored.earlier]
    for text, index in sorted(newest.items(), key=lambda item: item[1]):
        if text not in (None, stored_text):
            candidates += [(record, index) for record in _readable([text])]
    templates = [lift(revision.template)[0] for revision in revisions] if candidates else []
    # What the owner has adopted would stand whichever revision the template came from.
    adopted = {edit.path for edit in owner.adopted(stored, rolled_back=False)} if candidates else set()
    ours = {effect for effect in standing if effect[0] not in adopted}
    best, most = None, 0
    for record, index in candidates:
        # A value that was gone in a later revision has been set anew by someone else.
        evidence = [
            edit
            for edit in _unexplained(record, standing, lifted, owner)
            if all(still_stands(later, edit) for later in templates[:index])
        ]
        if index:
            since = [lifted, *templates[:index]]
            evidence += _edited_additions(record, templates[index], since, revisions[index - 1], owner)
        fits = any(edit.kind is not EditKind.REMOVED for edit in evidence) and ours <= _effects(record).keys()
        if fits and len(evidence) > most and len(evidence) >= _count_missing(record, lifted):
            best, most = record, len(evidence)
    return best


def _count_missing(record: Record, lifted: Obj) -> int:
    """How many of its own entries are not there. A rollback brings them all, and a deploy drops none."""
    return sum(
        edit.original is None and edit.path[-2] in _MERGED_LISTS and get(lifted, edit.path) is None
        for edit in _effects(record).values()
        if len(edit.path) > 2
    )


def _edited_additions(
    record: Record, own: Obj, since: list[Obj], following: Revision, owner: Owner
) -> list[Edit]:
    """The values that the record's grafts added to, and that went from there straight to someone's own edit.

    `own` is the template of the record's revision, and `since` has the later ones, newest first. Had podgraft
    made the following revision, it would have the original, or a record that explains it.
    """
    added_to = {claim.path for claim in record.claims if claim.op in FOLDING}
    edited = [
        edit
        for edit in record.edits
        if edit.path in added_to
        and still_stands(own, edit)
        and (current := get(since[0], edit.path)) is not None
        and not still_stands(since[0], edit)
        and not any(
            get(later, edit.path) is None or holds(later, edit.path, edit.original) for later in since
        )
        and not owner.declares_result(Edit(edit.path, EditKind.SET, None, current))
    ]
    records = _readable([following.record_text]) if edited else ()
    explained = {path for later in records for path, _ in _standing(later, since[-1])}
    return [edit for edit in edited if edit.path not in explained]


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
