"""Finds containers whose image names no version."""

from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.kube.syntax.images import is_floating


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
