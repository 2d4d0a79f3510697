"""Runs the rules of `why`, and lays their findings out by stage, from the file to the container.

A stage's mark is worked out from its findings, so the two never disagree.
"""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from podgraft.diagnose.pod_sources import (
    has_secret_variable,
)
from podgraft.diagnose.rollout.evidence import own_revisions
from podgraft.diagnose.rollout.pod_revisions import matching_revision, revision_number, revision_template
from podgraft.diagnose.why import template
from podgraft.diagnose.why.inputs import Inside, WhyInputs, last_applied
from podgraft.diagnose.why.rules import admission, configs, file_to_template, values
from podgraft.diagnose.why.rules.late_sidecars import late_sidecars
from podgraft.diagnose.why.rules.missing_variable import absence
from podgraft.diagnose.why.rules.new_pod import stale_admission
from podgraft.diagnose.why.rules.rollout_progress import progress
from podgraft.diagnose.why.variables import NOT_SET, Effect, known_value, outcome, quote, shown, winner
from podgraft.diagnose.wording import count, name_of, places
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity, gravest_first, has_errors
from podgraft.kube.objects import Obj

_MOST_LINES = 4
_FAULTS_OF_THE_FILE = (Code.NOT_IN_FILE, Code.OTHER_CONTAINER)


class StageResult(Enum):
    """How a change fared at one stage."""

    SOUND = "sound"
    BROKEN = "broken"
    DOUBTFUL = "doubtful"
    UNDER_WAY = "under way"
    # The stage was not read, lacks the variable, or comes after a broken one.
    NONE = "none"


class Stage(NamedTuple):
    """One step of a change on its way to the container, such as the template, and what was found there."""

    name: str
    lines: list[str]
    findings: list[Finding]
    mark: StageResult = StageResult.SOUND


class DefinitionRow(NamedTuple):
    """One of several definitions of the variable."""

    verdict: str
    field: str
    text: str


class Answer(NamedTuple):
    """All that `why` has to say about one workload."""

    stages: list[Stage]
    definitions: list[DefinitionRow]
    # The gravest first, and of equals the one from the earliest stage.
    findings: list[Finding]


def answer(inputs: WhyInputs) -> Answer:
    # If the file is the wrong one, comparing anything with it would only mislead.
    wrong_file = list(file_to_template.wrong_file(inputs))
    unapplied = [] if wrong_file else list(file_to_template.not_applied(inputs))
    late, missed = list(late_sidecars(inputs)), values.missed_hashes(inputs)
    summary, waiting, held = progress(inputs)
    held = values.with_true_remedy(held, missed)
    absent = [] if wrong_file or _has_other_cause(inputs, late + missed) else list(absence(inputs))

    in_file = [found for found in absent if inputs.file and found.code in _FAULTS_OF_THE_FILE]
    in_template = [found for found in absent if found not in in_file]
    applied = last_applied(inputs.workload)
    if applied is None:
        in_template = unapplied + in_template
    in_template += _template_findings(inputs, held, missed, against_file=not wrong_file)
    stages = [
        *_file(inputs, wrong_file + in_file),
        *_applied(inputs, applied, unapplied),
        _template(inputs, in_template),
        *_revision(inputs, [found for found in held if found.code == Code.PAUSED]),
    ]
    placed = [found for stage in stages for found in stage.findings]
    stages.append(_pods(inputs, summary, waiting, [found for found in held if found not in placed], late))
    stages.append(_container(inputs))

    findings = [*(found for stage in stages for found in stage.findings), *inputs.gaps]
    findings = gravest_first(findings)
    return Answer(list(_marked(stages)), _definition_rows(inputs), findings)


def _has_other_cause(inputs: WhyInputs, findings: list[Finding]) -> bool:
    """Whether one of these, a Service or a graft already accounts for a variable that the spec lacks."""
    return (
        any(found.severity is Severity.WARNING for found in findings)
        or values.link_of(inputs) is not None
        or has_errors(inputs.graft_findings)
    )


def _template_findings(
    inputs: WhyInputs, held: list[Finding], missed: list[Finding], *, against_file: bool
) -> Iterator[Finding]:
    if against_file:
        yield from file_to_template.undone(inputs)
        yield from file_to_template.beyond_file(inputs)
    yield from template.lost_grafts(inputs)
    yield from template.will_not_last(inputs)
    yield from template.shared_rules(inputs)
    yield from values.suspect_values(inputs)
    yield from template.shadowed(inputs)
    yield from missed
    if all(found.code != Code.MISSING_CONFIG or found.severity is Severity.NOTE for found in held + missed):
        yield from configs.missing(inputs)
    yield from configs.misplaced(inputs)


def _marked(stages: Iterable[Stage]) -> Iterator[Stage]:
    below_break = False
    for stage in stages:
        severities = {finding.severity for finding in stage.findings}
        if Severity.ERROR in severities:
            stage, below_break = stage._replace(mark=StageResult.BROKEN), True
        elif Severity.WARNING in severities:
            stage = stage._replace(mark=StageResult.DOUBTFUL)
        elif below_break or (stage.mark is StageResult.SOUND and stage.lines[0].startswith(NOT_SET)):
            stage = stage._replace(mark=StageResult.NONE)
        yield stage


def _file(inputs: WhyInputs, findings: list[Finding]) -> Iterator[Stage]:
    if inputs.question.written is None:
        return
    if inputs.file is None:
        yield Stage("file", ["does not have this workload"], findings, StageResult.NONE)
    elif inputs.variable:
        written, sources = file_to_template.file_template(inputs), file_to_template.file_configs(inputs)
        line = file_to_template.line_of(inputs, inputs.file, inputs.variable_path)
        yield Stage("file", [f"{outcome(inputs.definitions(written, sources))} at {line}"], findings)
    else:
        yield Stage("file", [inputs.file.locate(())], findings)


def _applied(inputs: WhyInputs, applied: Obj | None, findings: list[Finding]) -> Iterator[Stage]:
    if applied is None:
        return
    if inputs.variable:
        line = outcome(inputs.definitions(applied))
    elif owed := file_to_template.pending(inputs):
        line = f"behind the file in {places((change.path for change in owed), 1)}"
    else:
        line = "has what the file says" if inputs.file else "the copy that kubectl apply keeps"
    yield Stage("last applied", [line], findings)


def _template(inputs: WhyInputs, findings: list[Finding]) -> Stage:
    wanted, source = file_to_template.file_template(inputs), "the file"
    if wanted is None:
        wanted, source = last_applied(inputs.workload), "the last apply"
    if inputs.variable:
        line = outcome(inputs.definitions(inputs.template))
    elif wanted is None:
        line = f"generation {inputs.workload['metadata'].get('generation') or 1}"
    elif unmet := file_to_template.unmet_in(inputs, wanted):
        line = f"differs from {source} in {places((change.path for change in unmet), 1)}"
    else:
        line = f"has what {source} says"
    return Stage("spec" if inputs.workload["kind"] == "Pod" else "template", [line], findings)


def _revision(inputs: WhyInputs, findings: list[Finding]) -> Iterator[Stage]:
    if inputs.workload["kind"] not in ("Deployment", "StatefulSet", "DaemonSet", "Rollout"):
        return
    if inputs.evidence.revisions is None:
        yield Stage("revision", ["not read"], findings, StageResult.NONE)
        return
    matching = matching_revision(inputs.evidence)
    latest = matching or max(own_revisions(inputs.evidence), key=revision_number, default=None)
    if latest is None:
        line = "none yet"
    elif inputs.variable:
        line = f"{outcome(inputs.definitions(revision_template(latest)))} in {name_of(latest)}"
    else:
        line = f"{name_of(latest)} holds {'the' if matching else 'an old'} template"
    yield Stage("revision", [line], findings, StageResult.SOUND if matching else StageResult.UNDER_WAY)


def _pods(inputs: WhyInputs, summary: str, waiting: bool, held: list[Finding], late: list[Finding]) -> Stage:
    findings = [*held, *inputs.graft_findings, *stale_admission(inputs), *late]
    findings += [*admission.changed_at_admission(inputs), *admission.breaks_updates(inputs)]
    groups: dict[str, list[Obj]] = {}
    for pod in inputs.pods if inputs.variable else ():
        value = outcome(inputs.definitions(pod))
        if value == NOT_SET and (link := values.link_of(inputs)):
            value = values.link_outcome(link)
        groups.setdefault(value, []).append(pod)
    lines = [
        f"{value} in {name_of(pods[0]) if len(pods) == 1 else count(len(pods), 'pod')}"
        for value, pods in groups.items()
    ]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1} other values"]
    if waiting or not lines or has_errors(held):
        lines.append(summary)
    mark = StageResult.SOUND if inputs.pods else StageResult.NONE
    return Stage("pods", lines, findings, StageResult.UNDER_WAY if waiting else mark)


def _container(inputs: WhyInputs) -> Stage:
    stale = list(configs.surely_changed(inputs))
    findings = [*stale, *configs.probably_changed(inputs)]
    if not inputs.insides:
        line = "not read" if inputs.question.look_inside else "not read: add --exec"
        return Stage("container", [line], findings, StageResult.NONE)
    if inputs.variable:
        lines = [f"{_running_value(inputs, inside)} in {name_of(inside.pod)}" for inside in inputs.insides]
    else:
        names = ", ".join(dict.fromkeys(inside.container["name"] for inside in inputs.insides))
        lines = [f"{'out of date' if stale else 'nothing out of date'} (read in {names})"]
    return Stage("container", lines, findings)


def _running_value(inputs: WhyInputs, inside: Inside) -> str:
    """A value that nothing in sight explains may be what a Secret used to hold, so it is not shown."""
    running, definitions = inside.environment.get(inputs.variable), inputs.definitions(inside.pod)
    if running is None:
        return NOT_SET
    best, expected = winner(definitions), known_value(definitions)
    if best and running == expected:
        return "the Secret's present value" if best.is_secret else quote(running)
    if (link := values.link_of(inputs)) and running == link.value:
        return values.link_outcome(link)
    if has_secret_variable(inside.container):
        return f"{'set' if expected is None else 'another value'} (hidden: the container uses a Secret)"
    if best is None:
        return f"{quote(running)} from the image, a Service or a key since removed,"
    return quote(running)


def _definition_rows(inputs: WhyInputs) -> list[DefinitionRow]:
    """The winner first. They are those of a pod if there is one, since admission may add to them."""
    definitions = (
        inputs.definitions(next(iter(inputs.current_pods), inputs.template)) if inputs.variable else []
    )
    best = winner(definitions)
    verdicts = {Effect.SETS: "loses", Effect.MAY_SET: "unread", Effect.DANGLES: "absent"}
    found = [
        DefinitionRow("wins" if entry is best else verdicts[entry.effect], entry.field, shown(entry))
        for entry in reversed(definitions)
    ]
    return found if len(found) > 1 else []
