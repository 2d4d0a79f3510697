"""Finds ConfigMaps and Secrets that are missing, or that changed after a container had read them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from podgraft.diagnose.pod_sources import (
    required_uses,
    variable_sources,
)
from podgraft.diagnose.rollout.pod_failures import CREATE_CONFIG, missing_part
from podgraft.diagnose.rollout.pod_status import created, moment, running_since
from podgraft.diagnose.why.inputs import Inside, WhyInputs
from podgraft.diagnose.why.restarting import restart_command
from podgraft.diagnose.why.variables import environment, known_value, spell, winner
from podgraft.diagnose.wording import namespace_of, pod_names, some, span
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, config_content, config_uses
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig

# Before 1.32 the kubelet skips a key that does not look like this.
_PLAIN_NAME = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]*")


class SubPathFile(NamedTuple):
    """A key mounted with `subPath`. Unlike a mounted directory, it never follows its source."""

    path: str
    ref: ConfigRef
    key: str


def sub_path_files(pod: Obj, container: Obj) -> Iterator[SubPathFile]:
    volumes = {volume["name"]: volume for volume in dig(pod, "spec", "volumes") or ()}
    for mount in container.get("volumeMounts") or ():
        if not (part := mount.get("subPath")) or (volume := volumes.get(mount["name"])) is None:
            continue
        for source in (volume, *(dig(volume, "projected", "sources") or ())):
            for use in config_uses({"spec": {"volumes": [{**source, "projected": None}]}}):
                items = dig(source, "configMap", "items") or dig(source, "secret", "items")
                keys = [item["key"] for item in items if item.get("path") == part] if items else [part]
                yield from (SubPathFile(mount["mountPath"], use.ref, key) for key in keys)


def missing(inputs: WhyInputs) -> Iterator[Finding]:
    """A source that the next pod will need, although no pod has failed for it yet."""
    lacks = (missing_part(inputs.evidence, use) for use in required_uses(inputs.template))
    for lack in dict.fromkeys(filter(None, lacks)):
        yield inputs.finding(
            Code.MISSING_CONFIG, Severity.WARNING, f"{lack}, so no new pod can start.", CREATE_CONFIG
        )


def misplaced(inputs: WhyInputs) -> Iterator[Finding]:
    for use in {use.ref: use for use in required_uses(inputs.template)}.values():
        twins = [placed.namespace for placed in inputs.similar_sources if placed.ref == use.ref]
        if twins:
            message = f"{spell(use.ref)} is in {some(twins)}, where these pods cannot see it."
            fix = f"apply it again with -n {namespace_of(inputs.workload)}"
            yield inputs.finding(Code.OTHER_NAMESPACE, Severity.WARNING, message, fix)


def _written_at(config: Obj) -> float:
    entries = dig(config, "metadata", "managedFields") or ()
    of_data = (entry for entry in entries if {"f:data", "f:binaryData"} & {*(entry.get("fieldsV1") or ())})
    return max([created(config), *(moment(entry.get("time")) for entry in of_data)])


def _read_once(pod: Obj, container: Obj) -> set[ConfigRef]:
    """The sources that the container read at its start and never again."""
    return variable_sources(container) | {file.ref for file in sub_path_files(pod, container)}


def probably_changed(inputs: WhyInputs) -> Iterator[Finding]:
    """A write time does not say which key changed, or that any did, so this is never more than a note."""
    written = {ref: _written_at(config) for ref, config in inputs.configs.items() if config}
    if inputs.variable:
        best = winner(inputs.definitions(inputs.template))
        written = {ref: time for ref, time in written.items() if best and ref in best.refs}
    proved = {inside.container["name"] for inside in inputs.insides}
    behind: dict[ConfigRef, list[Obj]] = {}
    for pod in inputs.pods if written else ():
        for _, container in containers(pod):
            name = container["name"]
            if name in proved or (inputs.variable and name != inputs.container):
                continue
            started = running_since(pod, name) or inputs.evidence.now
            if newer := {ref for ref, time in written.items() if time > started}:
                for ref in sorted(newer & _read_once(pod, container)):
                    behind.setdefault(ref, []).append(pod)
    for ref, pods in behind.items():
        message = (
            f"{spell(ref)} was written {span(inputs.evidence.now - written[ref])} ago, "
            f"after {pod_names(pods)} "
            "started. Variables and subPath files are read once, so they may be out of date."
        )
        hint = "" if inputs.question.look_inside else " --exec tells for sure."
        yield inputs.finding(
            Code.CONFIG_CHANGED, Severity.NOTE, message + hint, restart_command(inputs, pods)
        )


def containers_to_read(inputs: WhyInputs) -> list[tuple[Obj, Obj]]:
    """For each container of interest, the pod where it has run longest: of the new pods, and of the old."""
    current = {pod["metadata"]["uid"] for pod in inputs.current_pods}
    oldest: dict[tuple[bool, str], tuple[float, Obj, Obj]] = {}
    for pod in inputs.pods:
        for _, container in containers(pod):
            name, since = container["name"], running_since(pod, container["name"])
            key = pod["metadata"]["uid"] not in current, name
            if since is None or (key in oldest and oldest[key][0] <= since):
                continue
            if name == inputs.container or (not inputs.variable and _read_once(pod, container)):
                oldest[key] = since, pod, container
    return [oldest[key][1:] for key in sorted(oldest)]


def surely_changed(inputs: WhyInputs) -> Iterator[Finding]:
    stale: dict[str, list[tuple[str, Obj]]] = {}
    for inside in inputs.insides:
        for source, what in _out_of_date(inputs, inside):
            stale.setdefault(source, []).append((what, inside.pod))
    for source, found in stale.items():
        pods = [pod for _, pod in found]
        message = (
            f"{source} changed after {pod_names(pods)} started, and a container reads it only once. "
            f"Out of date: {some(what for what, _ in found)}."
        )
        yield inputs.finding(Code.CONFIG_CHANGED, Severity.ERROR, message, restart_command(inputs, pods))


def _out_of_date(inputs: WhyInputs, inside: Inside) -> Iterator[tuple[str, str]]:
    for name, definitions in environment(inside.container, inputs.configs).items():
        best, value, running = winner(definitions), known_value(definitions), inside.environment.get(name)
        if inputs.variable not in ("", name) or best is None or value is None or "\ufffd" in value:
            continue
        if best.refs and running != value and (running is not None or _PLAIN_NAME.fullmatch(name)):
            yield " or ".join(map(spell, sorted(best.refs))), name
    for file in sub_path_files(inside.pod, inside.container):
        wanted = config_content(config).get(file.key) if (config := inputs.configs.get(file.ref)) else None
        if wanted is not None and inside.files.get(file.path, wanted) != wanted:
            yield spell(file.ref), file.path
