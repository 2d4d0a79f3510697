"""Traps in a container's variables and image that only a file can hold."""

import re
from collections.abc import Iterator

from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.images import is_floating
from podgraft.kube.objects import Obj, containers, dig, display_name, pod_template
from podgraft.kube.paths import Key, format_path
from podgraft.kube.shapes import STRUCTS
from podgraft.kube.structure import type_mismatch
from podgraft.kube.validation import own_faults
from podgraft.kube.versions import Version

_VARIABLE, _SOURCE = STRUCTS["EnvVar"], STRUCTS["EnvVarSource"]
_ANY_NAME_SINCE = (1, 32)
_STRICT_NAME = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z][-._a-zA-Z0-9]*")
_POD_FIELD = re.compile(
    r"metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])"
    r"|spec\.(nodeName|host|serviceAccountName)|status\.(hostIP|podIP)s?"
)
_POD_FIELD_FIX = "use one such as metadata.name, metadata.labels['KEY'], spec.nodeName or status.podIP"


def invalid_env(obj: Obj, version: Version) -> Iterator[Finding]:
    for field, container in containers(pod_template(obj) or {}):
        for variable in container.get("env") or ():
            if fault := next(_faults(variable, version), None):
                path = format_path(("spec", field, Key(container["name"]), "env", Key(variable["name"])))
                message = f"The API server refuses {variable['name']}: {fault[0]}."
                yield Finding(Code.INVALID_ENV, Severity.ERROR, display_name(obj), path, message, fault[1])


def _faults(variable: Obj, version: Version) -> Iterator[tuple[str, str]]:
    """Each reason with its fix."""
    if unknown := variable.keys() - _VARIABLE.fields.keys():
        yield f"a variable has no field {min(unknown)}", "write name, and either value or valueFrom"
    if variable.get("value") is not None and type_mismatch(variable["value"], _VARIABLE.fields["value"]):
        yield "its value is not text", "put the value in quotes"
    if not _STRICT_NAME.fullmatch(variable["name"]) and version < _ANY_NAME_SINCE:
        yield "before 1.32 a name has only letters, digits, '_', '-' and '.', and no digit first", "rename it"
    for _, reason in own_faults(variable, _VARIABLE):
        yield reason, ""
    if (source := variable.get("valueFrom")) is None:
        return
    for _, reason in own_faults(source, _SOURCE):
        yield f"in valueFrom, {reason}", ""
    if (pod_field := dig(source, "fieldRef", "fieldPath")) and not _POD_FIELD.fullmatch(str(pod_field)):
        yield f"a variable cannot read the field {pod_field}", _POD_FIELD_FIX
    for field, reference in source.items():
        if field not in _SOURCE.fields:
            yield f"valueFrom has no field {field}", f"use one of {', '.join(_SOURCE.fields)}"
        elif reference is not None:
            for _, reason in own_faults(reference, _SOURCE.fields[field]):
                yield f"in {field}, {reason}", ""


def floating_image(obj: Obj, field: str, container: Obj, runs_kubectl: bool) -> Finding | None:
    """A warning only for kubectl, which must stay within one minor version of the cluster."""
    image = container.get("image")
    # A name such as ${IMAGE} is filled in by a later step.
    if not image or not is_floating(image) or "$" in image or "{" in image:
        return None
    message = f"{image} names no version, so each new pod may run something else."
    if runs_kubectl:
        message += " kubectl is supported only within one minor version of the cluster."
    path = format_path(("spec", field, Key(container["name"]), "image"))
    severity = Severity.WARNING if runs_kubectl else Severity.NOTE
    return Finding(
        Code.FLOATING_IMAGE, severity, display_name(obj), path, message, "pin a version or a digest"
    )
