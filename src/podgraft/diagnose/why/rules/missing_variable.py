"""Finds the reason why a container does not get the variable that the user asked about."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from podgraft.diagnose.known_injectors import webhooks_behind
from podgraft.diagnose.other_writers import manager_of, remedy, writers_of
from podgraft.diagnose.rollout.evidence import own_revisions
from podgraft.diagnose.rollout.pod_revisions import revision_number, revision_template
from podgraft.diagnose.why.inputs import WhyInputs, container_named, last_applied
from podgraft.diagnose.why.rules.file_to_template import apply_command, file_configs, file_template
from podgraft.diagnose.why.rules.new_pod import differences
from podgraft.diagnose.why.variables import ConfigObjects, Effect, doubts, environment, spell, winner
from podgraft.diagnose.wording import command, namespace_of, reference, some
from podgraft.kube.admission.updates import FROZEN_KINDS
from podgraft.kube.codes import Code
from podgraft.kube.config import config_content, config_uses
from podgraft.kube.fields.paths import Position, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, pod_template, template_path


def is_absent(inputs: WhyInputs) -> bool:
    """Whether the variable is known to be nowhere on its way, from the file to the container."""
    if not inputs.variable or any(inputs.variable in inside.environment for inside in inputs.insides):
        return False
    applied = None if inputs.file else last_applied(inputs.workload)
    seen = [inputs.definitions(holder) for holder in (inputs.template, applied, *inputs.current_pods)]
    if inputs.workload["kind"] != "Pod" or differences(inputs):
        seen += map(inputs.definitions, inputs.new_pods)
    seen.append(inputs.definitions(file_template(inputs) or inputs.template, file_configs(inputs)))
    return not any(winner(definitions) or any(doubts(definitions)) for definitions in seen)


def absence(inputs: WhyInputs) -> Iterator[Finding]:
    """Reports only the likeliest cause, since the causes exclude one another."""
    if not inputs.question.is_sweep and is_absent(inputs):
        rules = (
            _key_is_missing,
            _in_other_container,
            _not_in_file,
            _taken_back,
            _in_other_namespace,
            _perhaps_injected,
            _never_set,
        )
        yield next(filter(None, (rule(inputs) for rule in rules)))


def _error(inputs: WhyInputs, code: Code, message: str, fix: str) -> Finding:
    return inputs.finding(code, Severity.ERROR, message, fix, inputs.variable_path)


def _how_to_set(inputs: WhyInputs) -> str:
    """How to set the variable so that it stays."""
    workload = inputs.workload
    if manager := manager_of(workload):
        return remedy(manager, workload)
    if workload["kind"] in FROZEN_KINDS:
        return f"add it to the manifest, and create the {workload['kind']} again"
    words = reference(workload), "-c", inputs.container, "--env", f"{inputs.variable}=VALUE"
    return command("podgraft apply", workload, *words)


def _key_is_missing(inputs: WhyInputs) -> Finding | None:
    for definition in inputs.definitions(inputs.template):
        if definition.effect is Effect.DANGLES:
            message = f"{inputs.variable} is to come from {definition.source}, which does not exist."
            return _error(inputs, Code.MISSING_CONFIG, message, "create that key, then restart the pods")
    return None


def _in_other_container(inputs: WhyInputs) -> Finding | None:
    for holder in (file_template(inputs) or {}, inputs.template, *inputs.current_pods[:1]):
        others = [
            container["name"]
            for _, container in containers(holder)
            if winner(environment(container, inputs.configs).get(inputs.variable, ()))
        ]
        if others:
            message = f"{inputs.variable} is set in container {some(others)}, and not in {inputs.container}."
            fix = f"move it to {inputs.container}, or ask about the other one with -c {others[0]}"
            return _error(inputs, Code.OTHER_CONTAINER, message, fix)
    return None


def _not_in_file(inputs: WhyInputs) -> Finding | None:
    if inputs.file is None:
        return None
    message = f"The file does not give container {inputs.container} a variable {inputs.variable}."
    if stray := next(_mentions(inputs.file.object, inputs.variable, ()), None):
        inside = stray[len(template_path(inputs.file.object) or ()) :]
        where = format_path(inside if stray[:2] == ("spec", "template") else stray)
        message += f" The name is at {inputs.file.locate(stray)}, but {where} sets no variable."
    else:
        message += _near_misses(inputs, file_template(inputs), file_configs(inputs))
    return _error(
        inputs, Code.NOT_IN_FILE, message, f"mend the file, then {apply_command(inputs, inputs.file)}"
    )


def _mentions(value: Any, name: str, position: Position) -> Iterator[Position]:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if name in (step, child):
                yield (*position, step)
            yield from _mentions(child, name, (*position, step))


def _taken_back(inputs: WhyInputs) -> Finding | None:
    revisions = own_revisions(inputs.evidence)
    had = [entry for entry in revisions if winner(inputs.definitions(revision_template(entry)))]
    if not had or not (number := max(map(revision_number, had))):
        return None
    message = f"Revision {number} had {inputs.variable}, and a later write took it away."
    if manager := manager_of(inputs.workload):
        message += f" This is managed by {manager.name}, which takes changes back {manager.reverts}."
    elif writers := writers_of(inputs.workload, "f:spec"):
        message += f" The last writer on record is {writers[-1].get('manager')}."
    return _error(inputs, Code.OTHER_MANAGER, message, _how_to_set(inputs))


def _in_other_namespace(inputs: WhyInputs) -> Finding | None:
    twins = [twin for twin in inputs.namesakes if twin["kind"] == inputs.workload["kind"]]
    # This namespace's ConfigMaps say nothing about what a workload in another one gets.
    holders = [(twin, container_named(pod_template(twin), inputs.container) or {}) for twin in twins]
    there = [namespace_of(twin) for twin, held in holders if inputs.variable in environment(held, {})]
    if not there:
        return None
    message = (
        f"{inputs.variable} is not set here, but the {reference(inputs.workload)} in {some(there)} has it. "
        "A file that names no namespace goes to the context's."
    )
    return _error(inputs, Code.OTHER_NAMESPACE, message, apply_command(inputs, None))


def _perhaps_injected(inputs: WhyInputs) -> Finding | None:
    """A webhook gives more than its variable, such as a token file, so to set that by hand mends nothing."""
    if inputs.new_pods or not (webhooks := webhooks_behind([inputs.variable])):
        return None
    message = (
        f"Container {inputs.container} has no variable {inputs.variable}, which usually comes from "
        f"{some(webhooks)}. No dry run showed whether a pod made now would get it."
    )
    fix = (
        f"check that webhook's settings, then restart the pods. If you set it yourself: {_how_to_set(inputs)}"
    )
    return _error(inputs, Code.NOT_APPLIED, message, fix)


def _never_set(inputs: WhyInputs) -> Finding:
    message = (
        f"No change that gives container {inputs.container} a variable {inputs.variable} has been applied."
    )
    hint = _near_misses(inputs, inputs.template, inputs.configs)
    unsure = "" if inputs.insides else " If the image sets it, --exec will show that."
    return _error(inputs, Code.NOT_APPLIED, message + (hint or unsure), _how_to_set(inputs))


def _near_misses(inputs: WhyInputs, template: Obj | None, configs: ConfigObjects) -> str:
    defined = environment(container_named(template, inputs.container) or {}, configs)
    names = {name.upper(): name for name in defined if name != inputs.variable}
    wanted = inputs.variable.upper()
    close = [name for name in names if name.endswith(f"_{wanted}") or wanted.endswith(f"_{name}")]
    if close := close or get_close_matches(wanted, names, cutoff=0.8):
        return f" It has {some(names[name] for name in close)}."
    for use in config_uses(template or {}):
        if (config := configs.get(use.ref)) and inputs.variable in config_content(config):
            return f" {spell(use.ref)} has such a key, but the container does not take it as a variable."
    return ""
