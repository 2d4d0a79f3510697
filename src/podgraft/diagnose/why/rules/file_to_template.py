"""Compares the user's file, kubectl's last applied copy and the live template, and says where they part."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from podgraft.diagnose.endless_commands import LOWER_SIDECARS
from podgraft.diagnose.other_writers import manager_of, writer_at
from podgraft.diagnose.rollout.evidence import own_revisions
from podgraft.diagnose.rollout.pod_revisions import revision_template
from podgraft.diagnose.template_drift import pod_changes, template_changes
from podgraft.diagnose.template_rules import sidecar_unsupported
from podgraft.diagnose.why.inputs import WhyInputs, Written, container_named, last_applied
from podgraft.diagnose.why.variables import ConfigObjects, spell, winner
from podgraft.diagnose.wording import kubectl, list_webhooks, name_of, namespace_of, places, reference, some
from podgraft.engine.record.format import RecordError, read_record
from podgraft.kube.admission.updates import FROZEN_KINDS
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, config_content, config_uses
from podgraft.kube.fields.diff import Change, ChangeKind
from podgraft.kube.fields.paths import Path, is_under, locate
from podgraft.kube.fields.shapes import ANY, TEMPLATE
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template, template_path


def find_written(written: Sequence[Written], kind: str, name: str, namespace: str) -> Written | None:
    """The object of that name: for this namespace if there is one, and of equals the last, as apply does."""
    named = [entry for entry in written if (entry.object["kind"], name_of(entry.object)) == (kind, name)]
    return max(reversed(named), key=lambda entry: namespace_of(entry.object) in ("", namespace), default=None)


def file_template(inputs: WhyInputs) -> Obj | None:
    return pod_template(inputs.file.object) if inputs.file else None


def line_of(inputs: WhyInputs, file: Written, path: Path) -> str:
    return file.locate((*(template_path(file.object) or ()), *locate(file_template(inputs), path)))


def _written_configs(inputs: WhyInputs) -> Iterator[tuple[ConfigRef, Written]]:
    for ref in dict.fromkeys(use.ref for use in config_uses(file_template(inputs) or inputs.template)):
        if found := find_written(inputs.question.written or (), *ref, namespace_of(inputs.workload)):
            yield ref, found


def file_configs(inputs: WhyInputs) -> ConfigObjects:
    """The ConfigMaps and Secrets as they would be once the files are applied."""
    return {**inputs.configs, **{ref: found.object for ref, found in _written_configs(inputs)}}


def _differences(inputs: WhyInputs, wanted: Obj, live: Obj | None = None) -> list[Change]:
    """How a live workload differs from a template that was written for it; with a variable, only in that."""
    live = live or inputs.workload
    template = pod_template(live) or {}
    if live["kind"] == "Pod":
        changes = pod_changes({"kind": "Pod", **wanted}, live)
    else:
        changes = template_changes(wanted, template)
    # Apply keeps the place of entries that others added, and only in `env` can order matter.
    changes = [c for c in changes if c.kind is not ChangeKind.REORDERED or c.path[-1] == "env"]
    if not inputs.variable:
        return changes
    if winner(inputs.definitions(wanted)) == winner(inputs.definitions(template)):
        return []
    own = inputs.variable_path
    near = [c for c in changes if _overlap(own, c.path)]
    return near or [c for c in changes if c.path[2:4] in ((own[2], "env"), (own[2], "envFrom"))]


def unmet_in(inputs: WhyInputs, wanted: Obj, live: Obj | None = None) -> list[Change]:
    return [change for change in _differences(inputs, wanted, live) if change.kind is not ChangeKind.ADDED]


def apply_command(inputs: WhyInputs, file: Written | None) -> str:
    if manager := manager_of(inputs.workload):
        return f"deploy it through {manager.name}"
    name = file.file if file and file.file else "FILE"
    if inputs.workload["kind"] in FROZEN_KINDS and file is inputs.file:
        delete = kubectl(inputs.workload, "delete", reference(inputs.workload))
        return f"{delete}\nthen {kubectl(inputs.workload, 'apply', '-f', name)}"
    return kubectl(inputs.workload, "apply", "-f", name)


def wrong_file(inputs: WhyInputs) -> Iterator[Finding]:
    """Reports files that lack this workload, or that send it to another namespace."""
    workload, written = inputs.workload, inputs.question.written
    if written is None:
        return
    if inputs.file is None:
        others = [reference(entry.object) for entry in written if template_path(entry.object) is not None]
        # A file with only the workload's ConfigMap in it is a fair question.
        if not any(_written_configs(inputs)):
            close = get_close_matches(reference(workload), others, cutoff=0.0)
            has = f"It has {some(close)}" if others else "It has no workload at all"
            message = f"The file has no {reference(workload)}. {has}."
            yield inputs.finding(
                Code.NOT_IN_FILE, Severity.ERROR, message, "check the file's path and the name"
            )
    elif (there := namespace_of(inputs.file.object)) not in ("", namespace_of(workload)):
        line = inputs.file.locate(("metadata", "namespace"))
        message = f"{line} sends it to namespace {there}, so applying the file leaves this one alone."
        fix = f"correct the namespace in the file, or ask about that one with -n {there}"
        yield inputs.finding(Code.OTHER_NAMESPACE, Severity.ERROR, message, fix)


def _overlap(left: Path, right: Path) -> bool:
    return is_under(left, right) or is_under(right, left)


def graft_at(workload: Obj, path: Path) -> str:
    """The graft that changed the template at `path`, if the record names one."""
    try:
        record = read_record(workload)
    except RecordError:
        return ""
    if not any(_overlap(path, edit.path) for edit in record.edits):
        return ""
    claims = (claim for claim in record.claims if is_under(claim.path, path))
    return str(next((claim.graft for claim in claims), "a graft"))


def pending(inputs: WhyInputs) -> list[Change]:
    """What the file asks for that no apply has brought to the cluster."""
    wanted, applied = file_template(inputs), last_applied(inputs.workload)
    if wanted is None:
        return []
    changes = _differences(inputs, wanted)
    if applied is not None:
        edited = [change.path for change in template_changes(applied, wanted)]
        return [change for change in changes if any(_overlap(change.path, path) for path in edited)]

    def is_unapplied(change: Change) -> bool:
        if change.kind is not ChangeKind.ADDED:
            return not graft_at(inputs.workload, change.path)
        # Server-side apply removes only what the same applier wrote.
        writer = writer_at(inputs.workload, change.path) or {}
        return (writer.get("manager"), writer.get("operation")) == ("kubectl", "Apply")

    return [change for change in changes if is_unapplied(change)]


def not_applied(inputs: WhyInputs) -> Iterator[Finding]:
    yield from _configs_not_applied(inputs)
    wanted, changes = file_template(inputs), pending(inputs)
    if inputs.file is None or wanted is None or not changes:
        return
    for finding in sidecar_unsupported(inputs.file.object, inputs.version) if inputs.version else ():
        yield replace(finding, object=display_name(inputs.workload))
    path, fix = changes[0].path, apply_command(inputs, inputs.file)
    twins = [twin for twin in inputs.namesakes if twin["kind"] == inputs.workload["kind"]]
    reached = [namespace_of(twin) for twin in twins if not unmet_in(inputs, wanted, twin)]
    if reached and unmet_in(inputs, wanted) and not namespace_of(inputs.file.object):
        message = (
            f"The file names no namespace. The {reference(inputs.workload)} in {some(reached)} has what "
            f"it says, while this one lacks {places(change.path for change in changes)}."
        )
        yield inputs.finding(Code.OTHER_NAMESPACE, Severity.ERROR, message, fix, path)
        return
    message = f"The change at {line_of(inputs, inputs.file, path)} never reached the cluster"
    message += f": {places(change.path for change in changes)}."
    if _is_unquoted_value(changes[0]):
        message += " The API server refuses a variable whose value is not text."
        fix = f"put the value in quotes, then {fix}"
    elif inputs.workload["kind"] in FROZEN_KINDS:
        message += f" Little of a {inputs.workload['kind']} can be changed once it exists."
    yield inputs.finding(Code.NOT_APPLIED, Severity.ERROR, message, fix, path)


def _is_unquoted_value(change: Change) -> bool:
    value = change.old if change.path[-1] == "value" else dig(change.old, "value")
    return "env" in change.path and isinstance(value, int | float)


def _configs_not_applied(inputs: WhyInputs) -> Iterator[Finding]:
    configs, holder = file_configs(inputs), file_template(inputs) or inputs.template
    relevant = set(configs)
    if inputs.variable:
        before, after = inputs.definitions(holder), inputs.definitions(holder, configs)
        relevant = {ref for entry in {*before} ^ {*after} for ref in entry.refs}
    for ref, found in _written_configs(inputs):
        if ref not in inputs.configs or ref not in relevant:
            continue
        live, wanted = inputs.configs[ref], config_content(found.object)
        held = config_content(live) if live else {}
        if keys := [key for key, value in wanted.items() if held.get(key) != value]:
            state = f"differs from the cluster's in {some(keys)}" if live else "is not in the cluster"
            message = f"{spell(ref)} at {found.locate(())} {state}."
            if (there := namespace_of(found.object)) not in ("", namespace_of(inputs.workload)):
                message += f" The file sends it to namespace {there}, where these pods cannot see it."
                yield inputs.finding(
                    Code.OTHER_NAMESPACE, Severity.ERROR, message, "correct the file's namespace"
                )
            else:
                yield inputs.finding(Code.NOT_APPLIED, Severity.ERROR, message, apply_command(inputs, found))


def undone(inputs: WhyInputs) -> Iterator[Finding]:
    """Reports what was applied and is no longer in the template, with who or what removed it."""
    applied, wanted = last_applied(inputs.workload), file_template(inputs)
    if applied is None:
        return
    changes = unmet_in(inputs, applied)
    if inputs.workload["kind"] == "Pod":
        # The rest was done at admission, which has a rule of its own.
        changes = [change for change in changes if _is_sidecar_field(change.path)]
    if wanted is not None:
        still = [change.path for change in unmet_in(inputs, wanted)]
        unapplied = [change.path for change in pending(inputs)]
        changes = [change for change in changes if change.path in still and change.path not in unapplied]
    causes: dict[tuple[Code, Severity, str, str], list[Path]] = {}
    for change in changes:
        causes.setdefault(_why_undone(inputs, change), []).append(change.path)
    for (code, severity, cause, fix), paths in causes.items():
        message = f"The template does not have {places(paths)} as last applied. {cause}"
        yield inputs.finding(code, severity, message, fix, paths[0])


def _is_sidecar_field(path: Path) -> bool:
    return path[1:2] == ("initContainers",) and path[3:] == ("restartPolicy",)


def _why_undone(inputs: WhyInputs, change: Change) -> tuple[Code, Severity, str, str]:
    path, again = change.path, apply_command(inputs, inputs.file)
    # Editing the live object is everyday work. It is a fault only against a file, or when it loses the
    # variable that was asked for.
    lost = inputs.variable and change.kind is ChangeKind.REMOVED
    severity = Severity.ERROR if inputs.file or lost else Severity.NOTE
    if graft := graft_at(inputs.workload, path):
        return Code.OTHER_MANAGER, Severity.NOTE, f"That is the work of {graft}.", ""
    if change.kind is not ChangeKind.REMOVED:
        writer = (writer_at(inputs.workload, path) or {}).get("manager")
        if writer not in (None, "kubectl-client-side-apply"):
            return Code.OTHER_MANAGER, severity, f"It was changed since by {writer}.", again
        cause = "No other writer is on record, so a webhook probably changed it on the way in."
        return Code.CHANGED_AT_ADMISSION, severity, cause, list_webhooks()
    if _is_sidecar_field(path):
        cause = "The API server or an old webhook dropped the field, so the app waits for the sidecar to end."
        return Code.SIDECAR_UNSUPPORTED, Severity.ERROR, cause, LOWER_SIDECARS
    if TEMPLATE.at(path) is ANY:
        cause = "Kubernetes has no such field there, and drops it when validation is off."
        return Code.DROPPED_BY_APPLY, Severity.ERROR, cause, "correct its spelling or its indentation"
    if path[3:-1] == ("env",) and _was_duplicate(inputs, path):
        cause = "It used to be defined twice, and an apply that removes one definition removes both."
        return Code.DROPPED_BY_APPLY, Severity.ERROR, cause, f"apply once more: {again}"
    cause = "An edit or a webhook has removed it, and Kubernetes does not record who removes a field."
    return Code.DROPPED_BY_APPLY, severity, cause, again


def _was_duplicate(inputs: WhyInputs, path: Path) -> bool:
    for revision in own_revisions(inputs.evidence):
        variables = dig(container_named(revision_template(revision), path[2]), "env") or ()
        if sum(variable.get("name") == path[4] for variable in variables) > 1:
            return True
    return False


def beyond_file(inputs: WhyInputs) -> Iterator[Finding]:
    """Reports what others added to the template, which applying the file will not remove."""
    wanted = file_template(inputs)
    if wanted is None or inputs.workload["kind"] == "Pod":
        return
    unapplied = [change.path for change in pending(inputs)]
    extra: dict[str, list[Path]] = {}
    for change in _differences(inputs, wanted):
        if change.kind is ChangeKind.ADDED and change.path[0] == "spec" and change.path not in unapplied:
            writer = (writer_at(inputs.workload, change.path) or {}).get("manager")
            by = graft_at(inputs.workload, change.path) or writer or "a webhook or a writer not on record"
            extra.setdefault(by, []).append(change.path)
    for by, paths in extra.items():
        message = f"The template has {places(paths)} from {by}, and the file does not. Apply leaves that be."
        severity = (
            Severity.WARNING if inputs.variable and not graft_at(inputs.workload, paths[0]) else Severity.NOTE
        )
        fix = "add it to the file, or remove it with kubectl edit" if severity is Severity.WARNING else ""
        yield inputs.finding(Code.NOT_IN_FILE, severity, message, fix, paths[0])
