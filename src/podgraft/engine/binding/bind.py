"""From the grafts that match an object to those that apply to it, with params and expressions filled in.

A Pod or a file keeps no record, so the next plan reads what this one wrote. A result that the next plan
would change again, such as "twice the limit", is reported as an error, and the graft behind it is refused.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import structs

from podgraft.engine.attempts.refusals import FailureHandler, best_attempt
from podgraft.engine.binding.params import bind_params
from podgraft.engine.binding.values import Evaluator
from podgraft.engine.binding.variables import Variables
from podgraft.engine.context import PlanContext, read_context
from podgraft.engine.findings import FindingCollector, Refusal, finding, refusal
from podgraft.engine.graft.cel.expressions import ExpressionError
from podgraft.engine.graft.claims import GraftId, is_container_path
from podgraft.engine.graft.model import DynamicSpec, Graft
from podgraft.engine.graft.params import ParamSources
from podgraft.engine.limits import ValueCounter, cost_of_reading
from podgraft.engine.match import match_input, param_sources
from podgraft.engine.merge.expand import placeholder_values
from podgraft.engine.selection import GraftSelection
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import format_path, get, put
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig


class _Reading(NamedTuple):
    """What one graft read of an object."""

    graft: Graft
    dynamic: DynamicSpec
    variables: Variables
    # What `when` was given, and what it said.
    inputs: Obj | None
    applies: bool


def bind(
    context: PlanContext, selection: GraftSelection, on_failure: FailureHandler | None
) -> tuple[GraftSelection, list[Finding]]:
    """The selection with ordinary grafts in it, and the findings about their params.

    A graft whose condition is false is dropped, and taken back if it is recorded. One that cannot be filled
    in stays among the matched, and is listed as refused.
    """
    collector, counter = FindingCollector(), ValueCounter()
    original = _without_grafts(context)
    held = _sources(context, original)
    bound: dict[GraftId, Graft] = {}
    refused: dict[GraftId, list[Finding]] = {}
    readings: list[_Reading] = []
    for graft in selection.matched:
        bound[graft.id] = graft
        if graft.dynamic is None:
            continue
        try:
            reading = _read(graft, graft.dynamic, context, original, held, collector, counter)
        except Refusal as error:
            refused[graft.id] = error.findings
            continue
        readings += [reading] if reading else []
        if reading and reading.applies:
            bound[graft.id] = reading.graft
        else:
            del bound[graft.id]
    dropped = [graft.id for graft in context.record.grafts if graft.id not in bound]
    given = {graft.id for graft in selection.matched} if dropped else ()
    unwanted = [*selection.unwanted, *(graft for graft in dropped if graft in given)]

    def so_far() -> GraftSelection:
        return structs.replace(selection, matched=list(bound.values()), unwanted=unwanted, refused=refused)

    if computed := [reading for reading in readings if reading.applies and reading.dynamic.expressions]:
        templates = [original]
        _evaluate(computed, context, templates, bound, refused)
        # `where` also picks from the containers and entries that other grafts add.
        others = len(bound) > 1 or context.record.grafts or computed[0].graft.new_containers
        if others and (preview := best_attempt(context, so_far(), on_failure)[0]):
            _evaluate(computed, context, [*templates, preview.merged.template], bound, refused)
    if selection.keeps_record:
        return so_far(), collector.findings
    recheck = partial(_second_pass_errors, context, selection, on_failure, held, readings)
    return structs.replace(so_far(), recheck=recheck), collector.findings


def _without_grafts(context: PlanContext) -> Obj:
    """The template that expressions read. It lacks grafted containers, also if others have added to them."""
    template = context.undone.template
    for path in filter(is_container_path, context.undone.remnants):
        if get(template, (*path, "image")) is None:
            template = put(template, path, None)
            template = template if get(template, path[:-1]) else put(template, path[:-1], None)
    return template


def _sources(context: PlanContext, template: Obj) -> ParamSources:
    if template.get("metadata") is context.template.get("metadata"):
        return param_sources(context.subject)
    labels, annotations = (dig(template, "metadata", field) or {} for field in ("labels", "annotations"))
    return param_sources(context.subject)._replace(labels=labels, annotations=annotations)


def _read(
    graft: Graft,
    dynamic: DynamicSpec,
    context: PlanContext,
    template: Obj,
    held: ParamSources,
    collector: FindingCollector,
    counter: ValueCounter,
) -> _Reading | None:
    """Fill in the params and test `when`. None if a param has no value. Raises Refusal."""
    values: dict[str, str] = {}
    said = len(collector.findings)
    if dynamic.params:
        if (found := bind_params(graft.id, dynamic, held, collector)) is None:
            return None
        values, graft = found[0], structs.replace(graft, **found[1])
        if None in held and any(param.is_unseen(held) for param in dynamic.params):
            message = f"{graft.id} cannot see the namespace, so params that only it sets take their defaults"
            fix = "render the Namespace along with the workloads, or give the params from: [Pod]"
            collector.add(Code.NOT_CHECKED, Severity.NOTE, (), message, fix, grafts=[graft.id])
    variables = Variables(context, template, values)
    if dynamic.when is None:
        return _Reading(graft, dynamic, variables, None, True)
    inputs = dynamic.when.inputs(variables)
    counter.add(graft.id, cost_of_reading(inputs))
    try:
        applies = dynamic.when.holds(inputs)
    except ExpressionError as error:
        raise _failed(graft.id, error) from None
    if not applies:
        collector.findings[said:] = [
            found for found in collector.findings[said:] if found.code == Code.BAD_PARAM
        ]
    return _Reading(graft, dynamic, variables, inputs, applies)


def _evaluate(
    readings: list[_Reading],
    context: PlanContext,
    templates: list[Obj],
    bound: dict[GraftId, Graft],
    refused: dict[GraftId, list[Finding]],
) -> None:
    counter = ValueCounter()
    for graft, dynamic, variables, _, _ in readings:
        try:
            placeholders = placeholder_values(graft, context.subject)
            bound[graft.id] = Evaluator(
                graft, dynamic.expressions, variables, placeholders, templates, counter
            ).graft()
        except ExpressionError as error:
            refused[graft.id] = _failed(graft.id, error).findings
        except Refusal as error:
            refused[graft.id] = error.findings


def _failed(graft: GraftId, error: ExpressionError) -> Refusal:
    reason = f"its {format_path(error.position)} fails on this pod: {error}"
    return refusal(graft, Code.EXPRESSION_FAILED, (), reason, "make the expression allow for such a pod")


def _second_pass_errors(
    context: PlanContext,
    selection: GraftSelection,
    on_failure: FailureHandler | None,
    held: ParamSources,
    readings: list[_Reading],
    result: Obj,
    lifted: Obj,
    applied: Sequence[Graft],
) -> Iterator[Finding]:
    """An error for each place that the next plan would change. `lifted` is `result` with native sidecars."""
    now, standing = _sources(context, lifted), {graft.id for graft in applied}
    # Those whose condition was false may apply to the result.
    standing.update(reading.graft.id for reading in readings if not reading.applies)
    if all(_reads_the_same(r, lifted, held, now) for r in readings if r.graft.id in standing):
        return
    subject = match_input(context.target.object, context.facts, result)
    after = read_context(context.target, context.facts, subject, result, context.record)
    grafts = [graft for graft in selection.matched if graft.id in standing]
    again, _ = bind(after, structs.replace(selection, matched=grafts), on_failure)
    attempt, refused, _ = best_attempt(after, structs.replace(again, recheck=None), on_failure)
    fix = "let no graft change what a param or an expression reads, unless that ends the need for it"
    for change in attempt.changes if attempt else ():
        reason = "a param or an expression reads what it writes, so a second pass would change this again"
        yield finding(Code.INVALID_RESULT, Severity.ERROR, change.path, reason, fix)
    for graft, reasons in refused.items():
        if reasons[0].code in (Code.EXPRESSION_FAILED, Code.BAD_PARAM):
            reason = f"on a second pass over its result, {reasons[0].message}"
            yield finding(Code.INVALID_RESULT, Severity.ERROR, (), reason, f"make {graft} allow for that")


def _reads_the_same(reading: _Reading, result: Obj, held: ParamSources, now: ParamSources) -> bool:
    """Whether the graft is sure to be filled in alike for the result, which spares a second merge."""
    dynamic = reading.dynamic
    if reading.applies and dynamic.expressions:
        return False
    if now != held and any(param.supplied(now) != param.supplied(held) for param in dynamic.params):
        return False
    if dynamic.when is None:
        return True
    inputs = dynamic.when.inputs(reading.variables.for_template(result))
    try:
        return inputs == reading.inputs or dynamic.when.holds(inputs) == reading.applies
    except ExpressionError:
        return False
