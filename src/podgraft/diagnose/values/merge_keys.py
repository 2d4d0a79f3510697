"""Finds list entries that client-side apply cannot tell apart, and so merges or drops wrongly.

A strategic merge patch pairs entries by one field, though the API server allows several with one value of
it: port 53 over TCP and over UDP. Creating the object works, and a later change to one of them goes wrong.
Variables that are defined twice have their own rule, `duplicate-env`.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from podgraft.diagnose.wording import some
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, Path, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig, display_name, pod_template

_SERVER_SIDE = "change them with `kubectl apply --server-side`, which tells them apart"
# A list of the pod's spec: the field that apply pairs its entries by, and the remedy.
_POD_LISTS = {
    "hostAliases": ("ip", "put all the hostnames of one ip into one entry"),
    "imagePullSecrets": ("name", "keep one"),
    "topologySpreadConstraints": ("topologyKey", _SERVER_SIDE),
}


def shared_merge_keys(obj: Obj, applied: Obj | None = None) -> Iterator[Finding]:
    """A note, as nothing is wrong yet. A warning if the `applied` template has entries that `obj` lost."""
    template = pod_template(obj) or {}
    live = {path: entries for path, entries, _, _ in _lists(template)}
    for path, entries, key, remedy in _lists(applied or template):
        counts = Counter(str(dig(entry, key)) for entry in entries)
        if shared := [value for value, times in counts.items() if times > 1]:
            kept = Counter(str(dig(entry, key)) for entry in live.get(path, ()))
            is_lost = any(kept[value] < counts[value] for value in shared)
            effect = "has merged them, and one is lost" if is_lost else "can merge or drop the wrong one"
            message = (
                f"Several entries have the {key} {some(shared)}. Client-side apply, as kubectl and Helm 3 do "
                f"it, goes by {key} alone, and so {effect}."
            )
            severity = Severity.WARNING if is_lost else Severity.NOTE
            yield Finding(
                Code.SHARED_MERGE_KEY, severity, display_name(obj), format_path(path), message, remedy
            )


def _lists(template: Obj) -> Iterator[tuple[Path, list[Any], str, str]]:
    for field, (key, remedy) in _POD_LISTS.items():
        if entries := dig(template, "spec", field):
            yield ("spec", field), entries, key, remedy
    for field, container in containers(template):
        if entries := container.get("ports"):
            yield ("spec", field, Key(container["name"]), "ports"), entries, "containerPort", _SERVER_SIDE
