"""Recognises a refused pod update in which the sender wrote its own copy of the spec over the live one.

The cluster adds a token volume, a node and a ServiceAccount to every pod. No webhook takes those away, so
an update that lacks them was not built from the live pod.
"""

from typing import Any

from podgraft.diagnose.explain.known_error import error
from podgraft.diagnose.explain.partial_spec import Sides
from podgraft.diagnose.wording import some
from podgraft.kube.codes import Code
from podgraft.kube.fields.diff import Change
from podgraft.kube.findings import Finding
from podgraft.kube.objects import dig

KEEP_THE_SPEC = (
    "have the sender patch only what it changes, such as the metadata, or create the pod and never update "
    "it.\n"
    "With kubectl, use `apply`, or `replace --force`, which deletes the pod first"
)
_FILLED_IN = ("nodeName", "serviceAccountName")
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def _token_volumes(value: Any) -> set[str]:
    """The names of token volumes and of their mounts, anywhere in a part of a spec."""
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return {name for child in children for name in _token_volumes(child)}
    return (
        {value}
        if isinstance(value, str) and value.startswith(("kube-api-access-", "default-token-"))
        else set()
    )


def is_by_cluster(change: Change) -> bool:
    """Whether the change only loses something that the cluster had added."""
    if change.path[0] in (*_FILLED_IN, "priority", "preemptionPolicy") or _TOKEN_PATH in change.path:
        return True
    entries = change.old if isinstance(change.old, list) and not change.new else [change.old]
    return all(_token_volumes(dig(entry, "name")) for entry in entries)


def overwritten(sides: Sides, other_places: list[str]) -> Finding | None:
    """`other_places` are the changes that are not `is_by_cluster`."""
    tokens = sorted(_token_volumes(sides.old) - _token_volumes(sides.new))
    dropped = [
        f"the volume {name[:40]} with its mount"
        for name in tokens[:1]
        if not sides.cut_short or _has_lost(sides)
    ]
    dropped += [field for field in _FILLED_IN if sides.old.get(field) and sides.new.get(field) == ""]
    if not dropped:
        return None
    message = (
        f"The update drops what the cluster added to the pod: {some(dropped)}. So the sender writes its own "
        "copy of the spec whole, and a running pod cannot take that."
    )
    if other_places:
        message += f" It also differs in {some(other_places)}."
    return error(Code.FIELD_CHANGED, "spec", message, KEEP_THE_SPEC)


def _has_lost(sides: Sides) -> bool:
    """In a diff that is cut short, a volume that seems gone may only have moved, unless the whole list is."""
    return "volumes" in sides.new and not sides.new["volumes"]
