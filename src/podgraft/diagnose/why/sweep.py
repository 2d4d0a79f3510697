"""Asks `why` of every workload in a snapshot, and groups the workloads that share a cause or a value."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from msgspec.structs import replace

from podgraft.diagnose.why.inputs import Question, WhyInputs
from podgraft.diagnose.why.rules.values import link_outcome
from podgraft.diagnose.why.snapshot import ClusterSnapshot, inputs_for
from podgraft.diagnose.why.stages import answer
from podgraft.diagnose.why.variables import doubts, environment, outcome, winner
from podgraft.diagnose.wording import name_of
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj, containers, display_name
from podgraft.kube.pod.service_links import wants_links


class VariableRow(NamedTuple):
    """What the variable comes to in one container of some of a workload's pods."""

    object: str
    # Empty if no container has the variable.
    container: str
    # As `variables.outcome` words it, so never a Secret's value. None if it is not set.
    value: str | None
    # 0 for a workload with no pods, whose template was read instead.
    pods: int


class Sweep(NamedTuple):
    """The result of a sweep."""

    # The display name of each workload.
    workloads: list[str]
    # The findings, in groups that share a cause: the gravest first, and of equals the largest.
    causes: list[list[Finding]]
    variables: list[VariableRow]

    @property
    def findings(self) -> list[Finding]:
        return [finding for group in self.causes for finding in group]


def sweep(
    snapshot: ClusterSnapshot,
    question: Question,
    on_workload: Callable[[int, int], None],
    graft_findings: Mapping[str, Sequence[Finding]] = {},
) -> Sweep:
    """`on_workload` is told how many workloads are done, of how many. `graft_findings` go by uid."""
    names: list[str] = []
    causes: dict[tuple[str, str, str], list[Finding]] = {}
    rows: list[VariableRow] = []
    namespaces = [snapshot.namespaces[name] for name in sorted(snapshot.namespaces)]
    total = sum(len(namespace.workload_uids) for namespace in namespaces)
    for namespace in namespaces:
        for workload in namespace.workloads():
            inputs = inputs_for(namespace, workload, question)
            if about_grafts := graft_findings.get(workload["metadata"]["uid"]):
                inputs = replace(inputs, graft_findings=about_grafts)
            names.append(display_name(workload))
            for finding in answer(inputs).findings:
                cause = _without_names(finding.message, *_own_names(inputs))
                causes.setdefault((finding.code, finding.severity, cause), []).append(finding)
            if question.variable:
                rows += _variable_rows(inputs)
            on_workload(len(names), total)
    groups = [sorted(group, key=lambda finding: finding.object) for group in causes.values()]
    groups.sort(key=lambda group: (group[0].severity.rank, -len(group), group[0].object))
    return Sweep(sorted(names), groups, sorted(rows, key=lambda row: row.object))


def _own_names(inputs: WhyInputs) -> tuple[set[str], set[str]]:
    """The names of the workload's pods and revisions, and its own name and its containers'."""
    evidence = inputs.evidence
    generated = {name_of(obj) for obj in (*inputs.pods, *(evidence.pods or ()), *(evidence.revisions or ()))}
    chosen = {container["name"] for _, container in containers(inputs.template)}
    return generated, {name_of(inputs.workload), *chosen}


def _variable_rows(inputs: WhyInputs) -> list[VariableRow]:
    """Read from the pods, which may be older than the template or have more from admission."""
    counts: dict[tuple[str, str | None], int] = {}
    for holder in inputs.pods or [inputs.template]:
        for key in list(_values_in(inputs, holder)) or [("", None)]:
            counts[key] = counts.get(key, 0) + bool(inputs.pods)
    name = display_name(inputs.workload)
    return [VariableRow(name, container, value, pods) for (container, value), pods in counts.items()]


def _values_in(inputs: WhyInputs, holder: Obj) -> Iterator[tuple[str, str | None]]:
    for _, container in containers(holder):
        if inputs.question.container in ("", container["name"]):
            definitions = environment(container, inputs.configs, inputs.variable)[inputs.variable]
            if winner(definitions) or any(doubts(definitions)):
                yield container["name"], outcome(definitions)
            elif (link := (inputs.links or {}).get(inputs.variable)) and wants_links(holder):
                yield container["name"], link_outcome(link)


def _without_names(message: str, generated: Set[str], chosen: Set[str]) -> str:
    """The message less what is particular to one workload, so that two with the same cause compare equal.

    That is what `pod_names`, `some` and `span` wrote, the `generated` names of pods and revisions, and the
    `chosen` names of the workload and its containers. A ConfigMap may share one of the last, so they go
    only where they follow the kind of thing that they name.
    """
    message = re.sub(r"\b\d+ (?:more|(?:second|minute|hour|day)s?)\b", "", message)
    kept: list[str] = []
    previous = ""
    for word in re.findall(r"[-\w./:=]*\w", message):
        stem = word.rpartition("-")[0]
        names_part = word in chosen and previous.lower() in ("container", "statefulset")
        names_pod = previous.lower() in ("pod", "pods") and (stem in generated or stem in chosen)
        is_generated = word in generated and (word not in chosen or previous.lower() == "pod")
        if not (names_part or names_pod or is_generated or word in ("pod", "pods", "and")):
            kept.append(word)
        previous = word
    return " ".join(kept)
