"""The fields of a Graft and their types. The parser, the JSON Schema and the CRDs all come from these."""

from collections.abc import Iterable
from copy import copy
from functools import cache

from podgraft.engine.graft.model import FailurePolicy, OnConflict, SidecarMode, TargetMode
from podgraft.engine.graft.rollout import OnFailure
from podgraft.kube.fields.shapes import ANY, CONTAINER, METADATA, POD_SPEC, STRUCTS, Form, Shape, shape_of
from podgraft.kube.objects import CONTAINER_LISTS

# The parts of a spec that are shaped like a pod template.
TEMPLATE_PARTS = ("template", "remove", "defaults")

DESCRIPTIONS = {
    "params": "Values from an annotation or label of the pod or its namespace: $(podgraft.params.NAME).",
    "defaults": "Shaped like template. Sets only what is absent, and never conflicts.",
    "match": "Which workloads the graft reaches. Every part given must hold; no match means everything.",
    "template": "Part of a pod template. Entries under containers edit containers and never add one.",
    "sidecars": "Long-running containers to add.",
    "initContainers": "One-shot containers to add.",
    "remove": "Shaped like template: list entries by identity, other fields as true.",
    "images": "Prefixes of full image names to rewrite, or * for any registry.",
    "onConflict": "What to do where the object has another value.",
    "priority": "Between grafts the higher one wins.",
    "sidecarMode": "The form of the sidecars. Auto is native where the cluster can run it.",
    "restartOnConfigChange": "Roll the pods when a ConfigMap or Secret that they use changes.",
    "target": "What the webhook and controller edit.",
    "failurePolicy": "Fail refuses a pod rather than admit it ungrafted.",
    "rollout": "Which workloads get a change first, and what happens when one fails with it.",
    "suspend": "The controller writes nothing, and admission keeps the revision in force.",
}

_TEXT, _TEXTS, _FLAG = shape_of("string"), shape_of("[]string"), shape_of("boolean")
# Text that the schemas give a pattern, and that `kinds.py` checks.
KIND = shape_of("string")


def _struct(name: str, fields: dict[str, Shape], required: tuple[str, ...] = ()) -> Shape:
    shape = Shape(name, Form.STRUCT)
    shape.fields, shape.required = fields, required
    return shape


def _list(item: Shape, keys: tuple[str, ...] = ()) -> Shape:
    shape = Shape(f"[]{item.name}", Form.LIST, item)
    shape.keys = keys
    return shape


def _choice(choices: Iterable[str]) -> Shape:
    shape = shape_of("string")
    shape.choices = tuple(map(str, choices))
    return shape


_ENV = _list(
    _struct("GraftEnvVar", {**STRUCTS["EnvVar"].fields, "append": _TEXT, "separator": _TEXT}, ("name",)),
    ("name",),
)
_EDIT = _struct(
    "ContainerEdit",
    {
        **CONTAINER.fields,
        "env": _ENV,
        "except": _TEXTS,
        "appendArgs": _TEXTS,
        "setArgs": _TEXTS,
        "where": _TEXT,
    },
    ("name",),
)
_INHERIT = _struct("Inherit", {"env": _FLAG, "envFrom": _FLAG, "volumeMounts": _FLAG, "from": _TEXT})
# `position` and `os` each have two forms, which a shape cannot say.
_NEW = _struct(
    "NewContainer", {**CONTAINER.fields, "env": _ENV, "inherit": _INHERIT, "position": ANY}, ("name", "image")
)
_PARAM = _struct(
    "GraftParam",
    {
        "annotation": _TEXT,
        "label": _TEXT,
        "from": _list(_choice(("Pod", "Namespace"))),
        "default": ANY,
        "pattern": _TEXT,
    },
)
_POD = {name: shape for name, shape in POD_SPEC.fields.items() if name != "ephemeralContainers"}
GRAFT_TEMPLATE = _struct(
    "GraftTemplate",
    {
        "metadata": _struct(
            "GraftMetadata", {f: METADATA.fields[f] for f in ("labels", "annotations", "finalizers")}
        ),
        "spec": _struct("GraftPodSpec", {**_POD, **dict.fromkeys(CONTAINER_LISTS, _list(_EDIT, ("name",)))}),
    },
)


@cache
def spec_shape(*, cluster: bool) -> Shape:
    exclude = _struct("Exclude", {"names": _TEXTS, "namespaces": _TEXTS})
    selector = copy(STRUCTS["LabelSelector"])
    selector.name = "MatchSelector"
    requirement = copy(STRUCTS["LabelSelectorRequirement"])
    requirement.fields = {
        **requirement.fields,
        "operator": _choice(("In", "NotIn", "Exists", "DoesNotExist")),
    }
    requirement.name = "MatchRequirement"
    selector.fields = {**selector.fields, "matchExpressions": _list(requirement)}
    match = {
        "kinds": _list(KIND),
        "templates": _list(_struct("TemplatePlace", {"kind": KIND, "path": _TEXT}, ("kind", "path"))),
        "names": _TEXTS,
        "selector": selector,
        "annotations": shape_of("{}string"),
        "os": ANY,
        "exclude": exclude,
        "when": _TEXT,
    }
    if cluster:
        match |= {"namespaces": _TEXTS, "namespaceSelector": selector}
    rollout = {
        "canary": shape_of("int-or-string"),
        "canarySelector": selector,
        "soak": _TEXT,
        "onFailure": _choice(OnFailure),
    }
    prefix = "Cluster" if cluster else ""
    return _struct(
        f"{prefix}GraftSpec",
        {
            "match": _struct(f"{prefix}Match", match),
            "params": Shape("{}GraftParam", Form.MAP, _PARAM),
            "template": GRAFT_TEMPLATE,
            "defaults": GRAFT_TEMPLATE,
            "sidecars": _list(_NEW, ("name",)),
            "initContainers": _list(_NEW, ("name",)),
            # Checked apart, against the template's shape.
            "remove": Shape("{}any", Form.MAP, ANY),
            "images": _list(_struct("ImageRule", {"from": _TEXT, "to": _TEXT}, ("from", "to")), ("from",)),
            "onConflict": _choice(OnConflict),
            "priority": shape_of("integer"),
            "sidecarMode": _choice(SidecarMode),
            "restartOnConfigChange": _FLAG,
            "target": _choice(TargetMode),
            "failurePolicy": _choice(FailurePolicy),
            "rollout": _struct("GraftRollout", rollout),
            "suspend": _FLAG,
        },
    )
