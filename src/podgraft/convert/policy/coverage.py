"""Reading a graft into the settings that a policy can make, and refusing the rest by name.

A field is listed here only if `expressions/guards` knows every way in which it can make a pod invalid.
"""

import re
from collections.abc import Collection

from podgraft.convert.policy.marks import MARK, is_computed, marks, names_in
from podgraft.convert.policy.settings import (
    Assumption,
    CannotExportError,
    PolicyGraft,
    Settings,
    appended_tokens,
    label_values,
)
from podgraft.engine.graft.claims import Leaf, Op
from podgraft.engine.graft.model import (
    ContainerEdit,
    Graft,
    NewContainer,
    OnConflict,
    SidecarMode,
    TargetMode,
)
from podgraft.engine.graft.parts import parts_of
from podgraft.engine.graft.placeholders import has_placeholders
from podgraft.kube.fields.paths import Key
from podgraft.kube.objects import DEFAULT_CONTAINER
from podgraft.kube.pod.operating_system import OS_LABELS

_OF_THE_POD = [
    *("labels", "annotations", "nodeSelector", "tolerations", "imagePullSecrets", "dnsConfig"),
    *("enableServiceLinks", "priorityClassName", "schedulerName", "terminationGracePeriodSeconds"),
    *("volumes", "affinity", "topologySpreadConstraints", "securityContext", "dnsPolicy", "hostAliases"),
    *("hostname", "subdomain", "readinessGates"),
]
_OF_A_CONTAINER = [
    *("env", "envFrom", "image", "imagePullPolicy", "command", "args", "workingDir", "stdin", "tty"),
    *("terminationMessagePath", "terminationMessagePolicy", "resources", "volumeMounts", "securityContext"),
]
_OF_A_NEW_CONTAINER = [
    *("restartPolicy", "ports", "livenessProbe", "readinessProbe", "startupProbe"),
]
# Where these fields have others inside, the ones that are covered.
_INSIDE = {
    "dnsConfig": ("options",),
    "ports": ("name",),
    "resources": ("requests", "limits"),
    "volumeMounts": ("name", "readOnly", "subPath"),
    "volumes": (
        *("configMap", "csi", "downwardAPI", "emptyDir", "hostPath", "nfs", "persistentVolumeClaim"),
        *("projected", "secret"),
    ),
    "securityContext": (
        *("allowPrivilegeEscalation", "capabilities", "privileged", "readOnlyRootFilesystem"),
        *("runAsGroup", "runAsNonRoot", "runAsUser", "seccompProfile"),
        *("fsGroup", "fsGroupChangePolicy", "supplementalGroups"),
    ),
}
_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_TAKE_PLACEHOLDERS = ("annotations", "command", "args", "image", "resources")
# Keys that change how podgraft or the API server reads the rest of the pod.
_SPECIAL_KEYS = (
    "podgraft.dev/",
    DEFAULT_CONTAINER,
    "alpha.kubernetes.io/",
    "beta.kubernetes.io/",
    "kubernetes.io/config.",
    "pod-template-hash",
)
_OPERATIONS = {Op.APPEND_ARGS: "appendArgs", Op.SET_ARG: "setArgs"}
# The API server rewrites or adds to these, and a policy could not tell that a pod has them already.
_REWRITTEN = ("matchLabelKeys", "mismatchLabelKeys", "resourceFieldRef")
_NOT_IN_DEFAULTS = ("volumes", "volumeMounts", "image", "priorityClassName", "securityContext")
_NOT_KEPT = (
    "volumes",
    "volumeMounts",
    "resources",
    "priorityClassName",
    "securityContext",
    "topologySpreadConstraints",
)


def read_settings(graft: Graft, name: str, assumed: Collection[Assumption]) -> PolicyGraft:
    """Raises CannotExportError."""
    _check_spec(graft)
    parts = parts_of(graft.dynamic.spec if graft.dynamic else graft.raw.get("spec") or {})
    values = marks(graft)
    of_pod = parts["pod"].leaves(values)
    settings = [
        Settings(None, [leaf for leaf in of_pod if (leaf[2] is Op.DEFAULT) == defaults], defaults)
        for defaults in (False, True)
    ]
    for new in parts["new_containers"]:
        settings.append(Settings(new, new.body.leaves(values)))
        if new.inherit or new.position not in ("first", "last"):
            field = "inherit" if new.inherit else "position"
            what = field if new.inherit else "a position other than first or last"
            raise CannotExportError(settings[-1].place((field,)), f"a policy does not cover {what}")
    settings += [Settings(e, e.body.leaves(values), e.part == "defaults") for e in parts["edits"] if e.body]
    for each in settings:
        excepted = each.container.excepted if isinstance(each.container, ContainerEdit) else ()
        if has_placeholders([each.place(()), excepted]):
            raise CannotExportError(
                each.place(()), "a policy does not cover a placeholder in a container's name"
            )
    if has_placeholders(parts["images"]):
        raise CannotExportError("images", "a policy does not cover a placeholder in images")
    exported = PolicyGraft(
        graft, name, [s for s in settings if s.leaves], parts["new_containers"], parts["images"], assumed
    )
    for each, leaf in exported.leaves():
        if construct := _uncovered(graft, each, leaf):
            raise CannotExportError(each.place(leaf[0]), f"a policy does not cover {construct}")
    _check_computed_values(exported)
    return exported


def _check_spec(graft: Graft) -> None:
    spec = graft.raw.get("spec") or {}
    for field, refused in (
        ("target", graft.target is not TargetMode.PODS),
        ("suspend", graft.suspend),
        ("onConflict", graft.on_conflict is OnConflict.FAIL),
        ("sidecarMode", graft.sidecar_mode in (SidecarMode.CLASSIC, SidecarMode.PLAIN)),
        ("restartOnConfigChange", graft.restart_on_config_change),
        ("remove", spec.get("remove")),
    ):
        if refused:
            value = f": {spec[field]}" if isinstance(spec[field], str) else ""
            raise CannotExportError(field, f"a policy does not cover {field}{value}")
    if is_computed(spec):
        raise CannotExportError("", "a policy does not cover the character U+FDD0", "take it out")
    if graft.dynamic and graft.dynamic.expressions:
        place = ".".join(map(str, graft.dynamic.expressions[0].position[1:2]))
        raise CannotExportError(place, "a policy does not cover `where` or `{cel: ...}`")


def _uncovered(graft: Graft, settings: Settings, leaf: Leaf) -> str | None:
    path, value, op = leaf
    field, *inner = path if settings.container else path[1:] or path
    is_new = isinstance(settings.container, NewContainer)
    covered = _OF_A_CONTAINER + _OF_A_NEW_CONTAINER * is_new if settings.container else _OF_THE_POD
    if op in _OPERATIONS or field not in covered:
        return _OPERATIONS.get(op, field)
    step = next((step for step in inner if type(step) is not Key), None)
    if step and step not in _INSIDE.get(field, (step,)):
        return f"{step} in {field}"
    if field == "resources" and inner and path[-1] not in _RESOURCES:
        return f"the resource {path[-1]}"
    if field in ("labels", "annotations") and any(special in path[-1] for special in _SPECIAL_KEYS):
        return f"the key {path[-1]}"
    if field == "env" and "fileKeyRef" in value.get("valueFrom", ()):
        return "fileKeyRef"
    if op is Op.APPEND and not appended_tokens(value):
        return "an append with no item"
    if field in ("affinity", "topologySpreadConstraints") or step == "projected":
        words = set(re.findall(r"[\w./]+", repr(leaf)))
        # Affinity to an operating system decides what other grafts match.
        if found := words & {*_REWRITTEN, *OS_LABELS}:
            return f"{min(found)} in {field}"
    is_sidecar = isinstance(settings.container, NewContainer) and settings.container.sidecar
    if field == "restartPolicy" and not (is_sidecar and value == "Always"):
        return "this restartPolicy"
    if is_new and "windows" in graft.match.os:
        return "new containers for Windows pods"
    if settings.are_defaults and field in _NOT_IN_DEFAULTS:
        return f"{field} in defaults"
    keeps = graft.on_conflict is OnConflict.KEEP and not settings.are_defaults
    if keeps and (is_new or field in _NOT_KEPT):
        return f"onConflict: Keep with {'a new container' if is_new else field}"
    if field == "env":
        free = [value.get("value")]
    else:
        free = [value] if field in _TAKE_PLACEHOLDERS else label_values(leaf)
    if len(names_in([list(path), value])) > len(names_in(free)):
        return f"a placeholder {'in append' if op is Op.APPEND else f'at this place in {field}'}"
    return None


def _check_computed_values(exported: PolicyGraft) -> None:
    """Where only some texts are valid, the policy must be able to tell which param is to blame."""
    for settings, (path, value, _) in exported.leaves():
        names = names_in(value)
        has_param = any(name.startswith("params.") for name in names)
        field = path[0] if settings.container else path[1]
        is_label = field in ("labels", "nodeSelector")
        if is_label and names and not has_param and exported.keeps(settings):
            raise CannotExportError(
                settings.place(path), "a policy covers this placeholder only where it overrides"
            )
        if (has_param and len(set(names)) > 1 and (is_label or field == "image")) or (
            names
            and field == "resources"
            and (
                value != f"{MARK}{names[0]}{MARK}" or not has_param or is_computed(settings.other_side(path))
            )
        ):
            raise CannotExportError(
                settings.place(path), "a policy does not cover this mix of placeholders", "use one param here"
            )
