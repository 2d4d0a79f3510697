"""Finds faults in the live template: overridden variables, and edits that another tool will undo."""

from collections.abc import Iterator, Sequence

from podgraft.diagnose import template_rules
from podgraft.diagnose.other_writers import hand_editors, manager_of, remedy
from podgraft.diagnose.template_drift import native_form
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.why.variables import Definition, Effect, environment, shown, winner
from podgraft.diagnose.wording import places, some
from podgraft.engine.graft.claims import MAKING, Claim, Source
from podgraft.engine.record.format import RECORD, RecordError, read_record
from podgraft.engine.record.undo import undo
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, format_path, is_under
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, pod_template
from podgraft.kube.pod.env import references


def shared_rules(inputs: WhyInputs) -> Iterator[Finding]:
    """The rules that `check` asks of files. With a variable, only what they say about that one."""
    workload = inputs.workload
    found = [
        *template_rules.duplicate_env(workload),
        *template_rules.unresolved_references(
            workload, inputs.evidence.configs, inputs.links or (), has_all_links=inputs.links is not None
        ),
        *template_rules.duplicate_tolerations(workload),
    ]
    asked = format_path(inputs.variable_path)
    yield from (finding for finding in found if not inputs.variable or finding.path == asked)


def _overridden(name: str, definitions: Sequence[Definition]) -> list[Definition]:
    """The `envFrom` definitions that would have given another value. `duplicate-env` covers the rest."""
    best = winner(definitions)
    if best is None or name in references({"value": best.written}):
        return []
    return [
        entry
        for entry in definitions
        if entry is not best and entry.field == "envFrom" and entry.effect is Effect.SETS
        if entry.value != best.value or entry.is_secret or best.is_secret
    ]


def shadowed(inputs: WhyInputs) -> Iterator[Finding]:
    """Overriding is often meant, so it is a warning only for the variable that somebody misses."""
    if not inputs.variable:
        for field, container in containers(inputs.template):
            variables = environment(container, inputs.configs)
            if names := [name for name, definitions in variables.items() if _overridden(name, definitions)]:
                message = f"What envFrom says for {some(sorted(names))} is overridden. "
                message += "Name a variable to see by what."
                path = ("spec", field, Key(container["name"]), "envFrom")
                yield inputs.finding(Code.SHADOWED_ENV, Severity.NOTE, message, "", path)
        return
    definitions = inputs.definitions(inputs.template)
    if (best := winner(definitions)) and (losers := _overridden(inputs.variable, definitions)):
        if best.field == "env":
            rule, fix = "`env` beats `envFrom`, even when empty", f"remove {inputs.variable} from env"
        else:
            rule, fix = "The last `envFrom` source wins", f"remove the key from {best.source}"
        message = f"{rule}: {shown(best)} hides {some(map(shown, losers))}."
        fix += ", or change the value there"
        severity = Severity.NOTE if inputs.question.is_sweep else Severity.WARNING
        yield inputs.finding(Code.SHADOWED_ENV, severity, message, fix, inputs.variable_path)


def will_not_last(inputs: WhyInputs) -> Iterator[Finding]:
    """Reports a kubectl edit of a workload that Helm, Argo CD or the like manages."""
    workload = inputs.workload
    manager = manager_of(workload)
    editors = hand_editors(workload, inputs.variable_path if inputs.variable else ())
    if manager and editors:
        message = (
            f"The template was edited with {some(editors)}, but is managed by {manager.name}, "
            f"which may take the change back {manager.reverts}."
        )
        yield inputs.finding(Code.OTHER_MANAGER, Severity.WARNING, message, remedy(manager, workload))


def lost_claims(workload: Obj) -> list[Claim]:
    """The recorded claims that the template no longer meets. Raises RecordError."""
    record = read_record(workload)
    stale = undo(native_form(pod_template(workload) or {}), record.edits).stale
    return [
        claim
        for claim in record.claims
        if any(is_under(path, claim.path) for path in stale)
        if claim.op not in MAKING or claim.path in stale
    ]


def lost_grafts(inputs: WhyInputs) -> Iterator[Finding]:
    """The owner's next apply can drop what a graft added and leave the record."""
    try:
        undone = lost_claims(inputs.workload)
    except (RecordError, AttributeError, IndexError, KeyError, TypeError, ValueError):
        yield inputs.finding(
            Code.NOT_CHECKED, Severity.NOTE, f"Not checked: the grafts, as {RECORD} cannot be read."
        )
        return
    asked = inputs.variable_path if inputs.variable else ()
    lost = [claim for claim in undone if is_under(claim.path, asked)]
    if lost:
        manager = manager_of(inputs.workload)
        by = manager.name if manager else "another writer"
        grafts = some(str(claim.graft) for claim in lost)
        message = f"{grafts} set {places(claim.path for claim in lost)}, and {by} has since undone that."
        fix = "run `podgraft apply` again" if lost[0].graft.source is Source.CLI else "see the graft's status"
        fix = remedy(manager, inputs.workload) if manager else fix
        yield inputs.finding(Code.OTHER_MANAGER, Severity.WARNING, message, fix, lost[0].path)
