"""Asks the value rules of a live workload, and adds what only its pods can show."""

from collections.abc import Iterator

from msgspec.structs import replace

from podgraft.diagnose.pod_sources import (
    without_hash,
)
from podgraft.diagnose.rollout.pod_status import container_statuses, created, running_since
from podgraft.diagnose.values import links, merge_keys, references, shell_syntax, whitespace
from podgraft.diagnose.values.container_text import defined_names, texts
from podgraft.diagnose.values.surroundings import PlacedRef, Surroundings
from podgraft.diagnose.why.inputs import WhyInputs, container_named, last_applied
from podgraft.diagnose.why.restarting import restart_command
from podgraft.diagnose.why.variables import doubts, quote, winner
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef
from podgraft.kube.fields.paths import format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import containers, dig
from podgraft.kube.pod.service_links import ServiceLink, wants_links
from podgraft.kube.syntax.selectors import selects

_PULL_FAILED = ("ErrImagePull", "ImagePullBackOff")


def _surroundings(inputs: WhyInputs) -> Surroundings:
    written = [entry.object for entry in inputs.question.written or ()]
    in_files = [PlacedRef(ConfigRef(obj["kind"], name_of(obj)), namespace_of(obj)) for obj in written]
    # The files say what kustomize was given. In the cluster, every object has a namespace.
    known = {placed.ref for placed in in_files}
    nearby = [*in_files, *(placed for placed in inputs.similar_sources if placed.ref not in known)]
    absent = {ref.name for ref, config in inputs.configs.items() if config is None}
    return Surroundings(
        configs=inputs.configs,
        nearby=[placed for placed in nearby if absent & {placed.ref.name, without_hash(placed.ref.name)}],
        links=inputs.links or {},
    )


def missed_hashes(inputs: WhyInputs) -> list[Finding]:
    return list(references.missed_hashes(inputs.workload, _surroundings(inputs)))


def suspect_values(inputs: WhyInputs) -> Iterator[Finding]:
    workload, around, asked = inputs.workload, _surroundings(inputs), inputs.variable
    found = [
        *shell_syntax.unexpanded(workload, around, asked),
        *whitespace.stray_whitespace(workload, around, asked),
    ]
    in_container = format_path(inputs.variable_path[:3])
    yield from (finding for finding in found if not asked or finding.path.startswith(in_container))
    waiting = [dig(status, "state", "waiting") for pod in inputs.pods for status in container_statuses(pod)]
    cannot_pull = any(dig(state, "reason") in _PULL_FAILED for state in waiting)
    if cannot_pull or not asked:
        yield from references.unusable_pull_secrets(workload, around, harmless=not cannot_pull)
    if asked:
        yield from _link_asked_about(inputs)
        return
    as_numbers = list(links.links_used_as_numbers(workload, around))
    yield from as_numbers or _links_in_crashing_containers(inputs, around)
    # Only an object that client-side apply manages is at risk.
    if applied := last_applied(workload):
        yield from merge_keys.shared_merge_keys(workload, applied)


def may_involve_links(inputs: WhyInputs) -> bool:
    """Whether it is worth reading the Services."""
    named = [
        inputs.variable,
        *(text.value for _, entry in containers(inputs.template) for text in texts(entry)),
    ]
    has_restarted = any(
        status.get("restartCount") for pod in inputs.pods for status in container_statuses(pod)
    )
    return has_restarted or any("_PORT" in text or "_SERVICE_HOST" in text for text in named)


def link_outcome(link: ServiceLink) -> str:
    """What a variable comes to when a Service gives it."""
    return f"{quote(link.value)} from Service {name_of(link.service)}"


def link_of(inputs: WhyInputs) -> ServiceLink | None:
    """The Service that gives the variable its value, if nothing in the pod's spec does."""
    if inputs.variable not in (inputs.links or {}):
        return None
    holder = next(iter(inputs.current_pods), inputs.template)
    definitions = inputs.definitions(holder)
    if winner(definitions) or any(doubts(definitions)) or not wants_links(holder):
        return None
    return (inputs.links or {}).get(inputs.variable)


def _link_asked_about(inputs: WhyInputs) -> Iterator[Finding]:
    if (link := link_of(inputs)) is None:
        return
    name, message = inputs.variable, links.describe(inputs.variable, link) + "."
    starts = [running_since(pod, inputs.container) for pod in inputs.pods]
    is_late = any(start is not None and start < created(link.service) for start in starts)
    if is_late:
        message += " A container that started before the Service was made gets it only at its next start."
    if link.is_url_port:
        message += " A program that expects a port number fails on that."
    is_fault = (link.is_url_port or is_late) and not inputs.question.is_sweep
    fix = links.turn_links_off(inputs.workload, name) if link.is_url_port else ""
    fix = fix or (restart_command(inputs, inputs.pods) if is_late else "")
    severity = Severity.WARNING if is_fault else Severity.NOTE
    yield inputs.finding(Code.SERVICE_LINK, severity, message, fix, inputs.variable_path)


def _links_in_crashing_containers(inputs: WhyInputs, around: Surroundings) -> Iterator[Finding]:
    """A program tends to name its settings as its own Service is named. That is a suspicion, so a note."""
    crashing = {
        status["name"]: pod
        for pod in inputs.current_pods
        for status in container_statuses(pod)
        if status.get("restartCount") and not status.get("ready")
    }
    for container, pod in list(crashing.items())[:1]:
        defined, _ = defined_names(container_named(pod, container) or {}, around)
        for name, link in around.links.items() if wants_links(pod) else ():
            selector = dig(link.service, "spec", "selector")
            is_own = selector and selects({"matchLabels": selector}, dig(pod, "metadata", "labels") or {})
            if link.is_url_port and is_own and name not in defined:
                message = f"{links.describe(name, link)}. "
                message += f"If container {container} reads it as a number, that is why it crashes."
                yield inputs.finding(
                    Code.SERVICE_LINK, Severity.NOTE, message, links.turn_links_off(inputs.workload, name)
                )


def with_true_remedy(findings: list[Finding], missed: list[Finding]) -> list[Finding]:
    """Where a reference missed kustomize's hash, to create the source or make it optional is wrong."""
    fix = next((found.fix for found in missed if found.severity is not Severity.NOTE), None)
    return [replace(f, fix=fix) if fix and f.code == Code.MISSING_CONFIG else f for f in findings]
