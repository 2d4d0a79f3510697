"""The annotation that holds the records of an object of another kind: one for each template, by its place.

This is a stored format. The places let `remove` find the templates without the graft. Each record is the text
that a built-in workload has in `podgraft.dev/record`, with a version of its own.
"""

import json
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from podgraft.engine.record.format import RECORD, NewerRecordError, RecordError
from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj, dig, template_path
from podgraft.kube.other_kinds import find_templates, place_of, value_at, view_of
from podgraft.kube.ownership.declared import LAST_APPLIED

TEMPLATE_RECORDS = "podgraft.dev/template-records"
_VERSION = 1


class _TemplateRecords(Struct):
    """The content of the annotation."""

    version: int
    templates: dict[str, str]


def read_records(obj: Obj) -> dict[str, str]:
    """The text of each template's record, by the template's place. Raises RecordError."""
    text = dig(obj, "metadata", "annotations", TEMPLATE_RECORDS)
    if text is None:
        return {}
    try:
        content = msgspec.json.decode(str(text))
        if isinstance(version := dig(content, "version"), int) and version > _VERSION:
            raise NewerRecordError(f"{TEMPLATE_RECORDS} has format {version}, and this podgraft reads 1")
        return msgspec.convert(content, _TemplateRecords).templates
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RecordError(f"the annotation {TEMPLATE_RECORDS} is damaged: {error}") from error


def write_records(records: Mapping[str, str]) -> str | None:
    """The annotation's value, or None if there is nothing to record."""
    content = {"version": _VERSION, "templates": dict(sorted(records.items()))}
    return json.dumps(content, separators=(",", ":")) if records else None


def recorded_view(obj: Obj, position: Position, records: Mapping[str, str]) -> Obj:
    """The view of one template, with that template's record where a workload has its own."""
    metadata = obj.get("metadata") or {}
    annotations = {key: text for key, text in (metadata.get("annotations") or {}).items() if key != RECORD}
    annotations.pop(TEMPLATE_RECORDS, None)
    # A copy of the live object, grafts and all, does not say what its owner declares.
    if TEMPLATE_RECORDS in str(annotations.get(LAST_APPLIED)):
        del annotations[LAST_APPLIED]
    if (text := records.get(place_of(obj, position))) is not None:
        annotations[RECORD] = text
    return view_of(obj, position) | {"metadata": metadata | {"annotations": annotations}}


def template_views(obj: Obj) -> list[Obj]:
    """A workload itself, or the view of each template that an object of another kind has a record for.

    Raises RecordError.
    """
    if template_path(obj) is not None:
        return [obj]
    records = read_records(obj)
    return [recorded_view(obj, at, records) for at in find_templates(obj) if place_of(obj, at) in records]


def changed_views(before: Obj, after: Obj) -> list[tuple[Obj, Obj]]:
    """A workload before and after a plan, or the views of each template that the plan changed."""
    if template_path(before) is not None:
        return [(before, after)]
    old, new = read_records(before), read_records(after)
    changed = [at for at in find_templates(after) if value_at(before, at) != value_at(after, at)]
    return [(recorded_view(before, at, old), recorded_view(after, at, new)) for at in changed]
