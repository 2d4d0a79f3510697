"""Plans an object of another kind: each of its templates as a workload of its own, and then one patch."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain

from msgspec import structs

from podgraft.engine.findings import about
from podgraft.engine.graft.claims import GraftId
from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import in_scope, match_input, matches
from podgraft.engine.record.by_template import TEMPLATE_RECORDS, read_records, recorded_view, write_records
from podgraft.engine.record.format import RecordError, is_marked, record_text
from podgraft.engine.result import Plan
from podgraft.kube.codes import Code
from podgraft.kube.fields.patch import Patch, annotation_operation, apply_patch, format_pointer
from podgraft.kube.fields.paths import Position, format_path
from podgraft.kube.fields.shapes import METADATA
from podgraft.kube.fields.structure import FieldError, check_structure
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, qualified_kind
from podgraft.kube.other_kinds import (
    KNOWN_KINDS,
    find_templates,
    implied_values,
    is_other_kind,
    path_to,
    place_of,
    positions_at,
    value_at,
)
from podgraft.kube.validation.metadata import has_room_for_annotation

MOST_TEMPLATES = 100
_RECORDS_PATH = ("metadata", "annotations", TEMPLATE_RECORDS)
_MANAGED_FIELDS = "/metadata/managedFields/"

# Plans a workload with these grafts, and takes those back.
PlanWorkload = Callable[[Sequence[Graft], Target, Collection[GraftId]], Plan]


def plan_other_kind(
    grafts: Sequence[Graft], target: Target, facts: Facts, retract: Collection[GraftId], plan: PlanWorkload
) -> Plan:
    """An empty plan unless a graft names the object's kind, or the object has a record."""
    obj, kind = target.object, qualified_kind(target.object)
    named = any(kind in graft.match.kinds for graft in grafts)
    if not is_other_kind(kind) or not (named or dig(obj, *_RECORDS_PATH) is not None):
        return Plan([], (), (), obj)
    check_structure(obj.get("metadata") or {}, METADATA, ("metadata",))
    subject = match_input(obj, facts)
    near = [graft for graft in grafts if in_scope(graft, subject)]
    naming = [graft for graft in near if kind in graft.match.kinds]
    try:
        records = read_records(obj)
    except RecordError as error:
        ids = (*(graft.id for graft in naming), *retract)
        return _refused(obj, ids, Code.DAMAGED_RECORD, f"Nothing is changed: {error}", error.fix)

    found = find_templates(obj)
    reaching: dict[Position, list[Graft]] = {at: [] for at in found if place_of(obj, at) in records}
    findings: list[Finding] = []
    for place in sorted(records.keys() - {place_of(obj, at) for at in reaching}):
        message = f"The template at {place} is gone or renamed. What was grafted there counts as its own now"
        findings.append(Finding(Code.CHANGED_SINCE, Severity.WARNING, display_name(obj), place, message))
    for graft in naming:
        positions = _positions(graft, obj)
        for position in positions:
            reaching.setdefault(position, []).append(graft)
        if not positions and _might_match(graft, obj, facts, found):
            findings += _unreached(graft, obj, found)
    if len(reaching) > MOST_TEMPLATES:
        message = f"It has {len(reaching)} pod templates, and the limit is {MOST_TEMPLATES}"
        return _refused(obj, (*(graft.id for graft in naming), *retract), Code.OVER_LIMIT, message, "")

    def plan_template(position: Position, refused: Collection[GraftId]) -> Plan:
        here = [graft for graft in reaching[position] if graft.id not in refused]
        elsewhere = {graft.id for graft in near} - {graft.id for graft in here}
        going = [graft for graft in (*retract, *elsewhere) if graft not in refused]
        view = Target(recorded_view(obj, position, records), target.live, target.recorded)
        try:
            return plan(here, view, going)
        except FieldError as error:
            if error.path[: len(position)] != tuple(map(str, position)):
                raise
            raise FieldError((*position, *error.path[len(position) :]), error.reason) from None

    # A graft that one template refuses is left out of all, so that it is applied whole or not at all.
    refused: dict[GraftId, None] = {}
    while True:
        plans = {position: plan_template(position, refused) for position in reaching}
        more = [graft for each in plans.values() for graft in each.refused if graft not in refused]
        refused |= dict.fromkeys(more)
        if not more or len(plans) == 1:
            break
        for position, each in plans.items():
            findings += [_at_place(obj, position, f) for f in each.findings if f.severity is Severity.ERROR]
    return _joined(obj, plans, findings, [graft.id for graft in sorted(naming, key=Graft.rank)], (*refused,))


def not_grafted(obj: Obj, grafts: Sequence[Graft]) -> Finding | None:
    """A note if the object holds a pod template that no graft looks at."""
    kind = qualified_kind(obj)
    naming = [graft for graft in grafts if kind in graft.match.kinds]
    reached = {position for graft in naming for position in _positions(graft, obj)}
    left = [position for position in find_templates(obj, with_images=True) if position not in reached]
    # A graft that names the kind and reaches nothing gets a warning from the plan.
    if not left or not is_other_kind(kind) or (naming and not reached):
        return None
    message = "It holds a pod template, which is not grafted. The webhook (`podgraft serve`) reaches its pods"
    fix = _templates_fix(kind, left) if naming or kind not in KNOWN_KINDS else ""
    if not naming:
        fix = f"add {kind} to match.kinds" + (fix and f", and {fix}")
    return Finding(Code.NOT_GRAFTED, Severity.NOTE, display_name(obj), format_path(left[0]), message, fix)


def _paths(graft: Graft, kind: str) -> Sequence[str]:
    given = [path for described, path in graft.match.templates if described == kind]
    return given or (KNOWN_KINDS[kind].paths if kind in KNOWN_KINDS else ())


def _positions(graft: Graft, obj: Obj) -> list[Position]:
    reached = (at for path in _paths(graft, qualified_kind(obj)) for at in positions_at(obj, path))
    return [at for at in dict.fromkeys(reached) if dig(value_at(obj, at), "spec", "containers") is not None]


def _might_match(graft: Graft, obj: Obj, facts: Facts, found: Sequence[Position]) -> bool:
    try:
        return not found or any(matches(graft, match_input(obj, facts, value_at(obj, at))) for at in found)
    except (AttributeError, TypeError, KeyError):
        # Nothing says that these are well-formed templates.
        return True


def _unreached(graft: Graft, obj: Obj, found: Sequence[Position]) -> Iterator[Finding]:
    kind = qualified_kind(obj)
    if paths := _paths(graft, kind):
        message = f"{graft.id} is not applied: there is no pod template at {' or '.join(paths)}"
    elif found:
        message = f"{graft.id} is not applied: podgraft does not know where a {kind} has its pod template"
    else:
        return
    fix = _templates_fix(kind, found) if found else "graft its pods with the webhook (`podgraft serve`)"
    yield about(Finding(Code.NOT_GRAFTED, Severity.WARNING, display_name(obj), "", message, fix), [graft.id])


def _templates_fix(kind: str, positions: Sequence[Position]) -> str:
    paths = list(dict.fromkeys(map(path_to, positions)))[:5]
    return "give match.templates " + ", ".join(f'{{kind: {kind}, path: "{path}"}}' for path in paths)


def _joined(
    obj: Obj,
    plans: dict[Position, Plan],
    findings: list[Finding],
    ranked: Sequence[GraftId],
    refused: tuple[GraftId, ...],
) -> Plan:
    patch = [operation for at, each in plans.items() for operation in _template_patch(obj, at, each.patch)]
    texts = {place_of(obj, at): text for at, each in plans.items() if (text := record_text(each.result))}
    matched = {*refused, *(graft for each in plans.values() for graft in each.matched)}
    ids = tuple(graft for graft in ranked if graft in matched)
    if texts != read_records(obj):
        text = write_records(texts)
        if text and not has_room_for_annotation(obj, TEMPLATE_RECORDS, text):
            message = "With its records, the object's annotations would pass the limit of 256 KiB"
            return _refused(obj, ids, Code.INVALID_RESULT, message, "move large values into a ConfigMap")
        patch.append(records_operation(obj, text))
    patch += _marker_operations(plans.values(), texts.values())
    for position, each in plans.items():
        findings += [_at_place(obj, position, found) for found in each.findings]
    return Plan(
        patch,
        tuple(dict.fromkeys(findings)),
        tuple(chain.from_iterable(each.claims for each in plans.values())),
        apply_patch(obj, patch),
        ids,
        refused,
        tuple(dict.fromkeys(ref for each in plans.values() for ref in each.unseen_configs)),
    )


def _template_patch(obj: Obj, position: Position, patch: Patch) -> Patch:
    """The operations inside the template. An implied value is written out first if they depend on it."""
    pointer = format_pointer(position)
    own = [operation for operation in patch if f"{operation['path']}/".startswith(f"{pointer}/")]
    written = []
    for inside, value in implied_values(obj, position).items():
        implied = pointer + format_pointer(inside)
        # Knative's name for a container depends on how many there are.
        holder = pointer + format_pointer(inside[:2])
        if any(implied == op["path"] or holder == op["path"].rpartition("/")[0] for op in own):
            written.append({"op": "add", "path": implied, "value": value})
    return written + own


def _marker_operations(plans: Iterable[Plan], records: Iterable[str]) -> Patch:
    """The templates share the marker in `managedFields`, so it stays while any record counts on it."""
    marks = {op["path"]: op for each in plans for op in each.patch if op["path"].startswith(_MANAGED_FIELDS)}
    if marks and any(map(is_marked, records)):
        return [{"op": "add", "path": path, "value": {}} for path in marks]
    return list(marks.values())


def records_operation(obj: Obj, text: str | None) -> Obj:
    """The patch operation that stores the templates' records, or for None removes them."""
    return annotation_operation(obj, TEMPLATE_RECORDS, text)


def _at_place(obj: Obj, position: Position, found: Finding) -> Finding:
    """With a path that is true of the object, where the engine's is true of the view."""
    if found.code == Code.DAMAGED_RECORD:
        return structs.replace(found, path=format_path(_RECORDS_PATH))
    prefix = ".".join(map(str, position))
    if not found.path.startswith(prefix):
        return found
    return structs.replace(found, path=place_of(obj, position) + found.path.removeprefix(prefix))


def _refused(obj: Obj, ids: tuple[GraftId, ...], code: Code, message: str, fix: str) -> Plan:
    found = Finding(code, Severity.ERROR if ids else Severity.WARNING, display_name(obj), "", message, fix)
    return Plan([], (about(found, ids),), (), obj, ids, ids)
