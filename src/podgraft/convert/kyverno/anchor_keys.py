"""The anchors in the keys of a Kyverno patch, and what can be told of a patch without reading the pod."""

import re
from typing import Any

from podgraft.convert.grafts.edits import Steps
from podgraft.convert.grafts.terms import Term
from podgraft.kube.fields.shapes import STRUCTS, Form, Shape

_ANCHOR = re.compile(r"([+<=X^]?)\((.+)\)")
CONDITION, GLOBAL, IF_ABSENT = "", "<", "+"
# `defaults` also asks what the pod has settled through another field. Kyverno asks only about the field
# itself.
_SETTLED_ELSEWHERE = {"runAsNonRoot", "runAsUser", "imagePullPolicy", "serviceAccount", "serviceAccountName"}
_POD_WIDE = STRUCTS["PodSecurityContext"].fields.keys()


def anchor_of(key: str) -> tuple[str | None, str]:
    """The kind of anchor, None for a plain key, and the field."""
    found = _ANCHOR.fullmatch(key.strip())
    return (found[1], found[2]) if found else (None, key)


def anchors_in(value: Any) -> set[str]:
    if isinstance(value, dict):
        own = {kind for key in value if (kind := anchor_of(str(key))[0]) is not None}
        return own.union(*map(anchors_in, value.values()))
    return set().union(*map(anchors_in, value)) if isinstance(value, list) else set()


def is_dropped(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(is_dropped, value.values()))
    return isinstance(value, list) and bool(value) and all(map(is_dropped, value))


def has_anchored_entry(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_anchored_entry, value.values()))
    return bool(anchors_in(value))


def writes_anything(value: Any) -> bool:
    if isinstance(value, dict):
        return any(
            anchor_of(str(key))[0] in (None, IF_ABSENT) and key != "name" and writes_anything(v)
            for key, v in value.items()
        )
    return any(map(writes_anything, value)) if isinstance(value, list) else True


def is_plain_default(path: Steps, parent: Shape, value: Any) -> bool:
    """Whether `defaults` writes the value exactly where the field is absent."""
    key = str(path[-1])
    if parent.form is Form.MAP:
        return path[-2] != "requests"
    if any(default != "" for default in parent.defaults.get(key, ())) or any(
        str(step).endswith("Probe") for step in path
    ):
        return False
    if parent.name == "PodSecurityContext":
        return not isinstance(value, Term) and (key, value) not in (("runAsNonRoot", True), ("runAsUser", 0))
    inherited = len(path) > 3 and path[2] == "securityContext" and path[3] in _POD_WIDE
    return not inherited and key not in _SETTLED_ELSEWHERE and parent.name != "EnvVar"
