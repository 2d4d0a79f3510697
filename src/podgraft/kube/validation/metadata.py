"""Rules for a pod's labels, annotations and finalizers, and for the annotations that Kubernetes reads."""

import re

import msgspec

from podgraft.kube.fields.releases import LATER
from podgraft.kube.fields.shapes import STRUCTS
from podgraft.kube.objects import Obj, containers, dig
from podgraft.kube.syntax import names
from podgraft.kube.validation.rules import INT32_MAX, FaultKind, Reasons, StructRules, forbid
from podgraft.kube.validation.walk import Walk

MAX_ANNOTATION_BYTES = 256 * 1024

_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
_PROFILES = {
    "runtime/default": "RuntimeDefault",
    "docker/default": "RuntimeDefault",
    "unconfined": "Unconfined",
}
_OWN_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")


def _annotation_bytes(annotations: Obj) -> int:
    return sum(len(f"{key}{value}".encode(errors="replace")) for key, value in annotations.items())


def has_room_for_annotation(obj: Obj, key: str, text: str) -> bool:
    annotations = dig(obj, "metadata", "annotations") or {}
    return _annotation_bytes({**annotations, key: text}) <= MAX_ANNOTATION_BYTES


def _bad_finalizer(name: str) -> str | None:
    if "/" in name or name in _OWN_FINALIZERS:
        return names.bad_key(name)
    return f"{name!r} must have a domain, as in example.com/cleanup"


def _bad_pod_annotation(key: str, value: str) -> str | None:
    profiles = f"{value!r} must be runtime/default, unconfined or localhost/NAME"
    if key.startswith(_APPARMOR):
        known = value in ("", "runtime/default", "unconfined") or value.startswith("localhost/")
        return None if known else profiles
    if key == _POD_SECCOMP or key.startswith(_SECCOMP):
        if value.startswith("localhost/"):
            return names.bad_relative_path(value.removeprefix("localhost/"))
        return None if value in _PROFILES else profiles
    if key == "controller.kubernetes.io/pod-deletion-cost":
        fits = (
            re.fullmatch("0|[1-9][0-9]{0,9}|-[0-9]{1,40}", value)
            and -INT32_MAX - 1 <= int(value) <= INT32_MAX
        )
        return None if fits else f"{value!r} must be a whole number of 32 bits, with no '+' or leading zero"
    if key == "scheduler.alpha.kubernetes.io/tolerations" and value:
        return _bad_tolerations(value)
    return None


def _bad_tolerations(text: str) -> str | None:
    try:
        tolerations = msgspec.json.decode(text, type=list[Obj] | None)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return "it must be a list of tolerations, in JSON"
    walk = Walk(LATER)
    for toleration in tolerations or ():
        walk.mapping(toleration, None, STRUCTS["Toleration"], ())
    return next((fault.reason for fault in walk.faults if fault.kind is not FaultKind.UNKNOWN_FIELD), None)


def _pod_annotations(template: Obj) -> Reasons:
    for key, value in (template["metadata"].get("annotations") or {}).items():
        if "kubernetes.io/" in key:
            yield ("metadata", "annotations", key), _bad_pod_annotation(key, str(value or ""))


def annotations_against_spec(template: Obj, is_pod: bool, minor: int) -> Reasons:
    """Annotations that name a container, or that say the same as a field and so must agree with it."""
    annotations, spec = template["metadata"]["annotations"], template.get("spec") or {}
    contexts: dict[str, Obj] | None = None
    for key, value in annotations.items():
        position = ("metadata", "annotations", key)
        if key == "kubernetes.io/config.mirror" and not spec.get("nodeName"):
            yield position, "a mirror pod needs a nodeName"
        elif minor < 27 and key.startswith((_POD_SECCOMP, _SECCOMP)) and dig(spec, "os", "name") == "windows":
            yield position, "a pod with os.name: windows cannot have a seccomp profile"
        elif key == _POD_SECCOMP:
            yield (
                position,
                _disagrees(value, dig(spec, "securityContext", "seccompProfile"), "seccompProfile"),
            )
        elif key.startswith((_SECCOMP, _APPARMOR)):
            if contexts is None:
                contexts = {
                    c.get("name", ""): c.get("securityContext") or {} for _, c in containers(template)
                }
                contexts |= {c.get("name", ""): {} for c in spec.get("ephemeralContainers") or ()}
            name = key.partition("/")[2]
            if key.startswith(_SECCOMP):
                yield position, _disagrees(value, dig(contexts, name, "seccompProfile"), "seccompProfile")
            elif name not in contexts:
                yield position, f"there is no container named {name}"
            else:
                # In a Pod, the API server first copies the annotation to a container with no profile.
                shared = None if is_pod and value else dig(spec, "securityContext", "appArmorProfile")
                profile = contexts[name].get("appArmorProfile") or shared
                yield position, _disagrees(value, profile, "appArmorProfile")


def _disagrees(annotation: str | None, profile: Obj | None, field: str) -> str | None:
    if not profile or _PROFILES.get(annotation or "") == profile.get("type"):
        return None
    if annotation == f"localhost/{profile.get('localhostProfile')}":
        return None
    return f"it must name the same profile as securityContext.{field}"


RULES = {
    "ObjectMeta": StructRules(
        values={"labels": names.bad_label_value, "finalizers": _bad_finalizer},
        keys={"labels": names.bad_key, "annotations": lambda key: names.bad_key(key.lower())},
        clashes={
            "annotations": forbid(
                "annotations",
                lambda metadata: _annotation_bytes(metadata["annotations"]) > MAX_ANNOTATION_BYTES,
                "annotations may hold at most 256 KiB",
            ),
            "finalizers": forbid(
                "finalizers",
                lambda metadata: {"orphan", "foregroundDeletion"} <= {*metadata["finalizers"]},
                "give orphan or foregroundDeletion, not both",
            ),
        },
    ),
    "PodTemplateSpec": StructRules(clashes={"metadata": _pod_annotations}),
}
