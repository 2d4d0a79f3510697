"""The Graft format as a JSON Schema for editors, and as the schema of the CRDs."""

from podgraft.engine.graft.model import API_VERSION, GRAFT_KINDS
from podgraft.engine.graft.shape import DESCRIPTIONS, KIND, spec_shape
from podgraft.engine.graft.validation.kinds import KIND_PATTERN, SUGGESTED_KINDS
from podgraft.engine.graft.validation.rules import OPERATING_SYSTEMS
from podgraft.kube.fields.shapes import STRUCTS, Form, Shape
from podgraft.kube.objects import Obj

_SCALAR_TYPES = {"quantity": ["string", "number"], "int-or-string": ["string", "integer"]}
_OPAQUE: Obj = {"x-kubernetes-preserve-unknown-fields": True}
_ANCHORS = [
    {"type": "object", "required": [side], "properties": {side: {"type": "string"}}, "maxProperties": 1}
    for side in ("before", "after")
]
_SYSTEM = {"enum": list(OPERATING_SYSTEMS)}
_COMPUTED = {
    "description": "Text with a param in it, or a CEL expression.",
    "type": ["string", "object"],
    "pattern": r"\$\(podgraft\.params\.",
    "required": ["cel"],
    "properties": {"cel": {"type": "string"}},
    "additionalProperties": False,
}
# The entries that `where` can pick in order to change them.
_LIST_ENTRIES = {"GraftEnvVar"} | {
    field.item.name for struct in STRUCTS.values() for field in struct.fields.values() if field.keys
} - {"Container", "EnvVar"}
_TWO_FORMS = {
    "position": {"anyOf": [{"enum": ["first", "last"]}, *_ANCHORS]},
    "os": {"anyOf": [_SYSTEM, {"type": "array", "items": _SYSTEM}]},
}


def json_schema() -> Obj:
    """One schema for both kinds."""
    definitions: Obj = {}
    specs = {kind: _editor_schema(spec_shape(cluster=kind != "Graft"), definitions) for kind in GRAFT_KINDS}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "podgraft Graft",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata"],
        "properties": {
            "apiVersion": {"const": API_VERSION},
            "kind": {"enum": list(GRAFT_KINDS)},
            "metadata": {"type": "object", "required": ["name"]},
            "spec": {"type": "object"},
            "status": {"type": "object"},
        },
        "additionalProperties": False,
        "if": {"properties": {"kind": {"const": "ClusterGraft"}}},
        "then": {"properties": {"spec": specs["ClusterGraft"]}},
        "else": {"properties": {"spec": specs["Graft"]}},
        "definitions": dict(sorted(definitions.items())),
    }


def _editor_schema(shape: Shape, definitions: Obj, *, in_pod: bool = False) -> Obj:
    """`in_pod` says that the value describes part of a pod, where params and expressions may stand."""
    in_pod = in_pod or shape.name in ("GraftTemplate", "NewContainer")
    if shape is KIND:
        return {**_scalar(shape), "examples": list(SUGGESTED_KINDS)}
    if shape.form is Form.STRUCT:
        if shape.name not in definitions:
            fields = {
                name: _TWO_FORMS[name]
                if field.form is Form.ANY and name in _TWO_FORMS
                else _editor_schema(field, definitions, in_pod=in_pod)
                for name, field in shape.fields.items()
            }
            if in_pod and shape.name in _LIST_ENTRIES:
                fields["where"] = {"type": "string"}
            definition: Obj = {
                "type": "object",
                "properties": _described(fields, shape),
                "additionalProperties": False,
            }
            # Kubernetes' own parts may be partial: the object can supply the rest.
            if shape.required and shape.name not in STRUCTS:
                required = {"required": list(shape.required)}
                definition |= (
                    {"anyOf": [required, {"required": ["where"]}]} if "where" in fields else required
                )
            definitions[shape.name] = definition
        return {"$ref": f"#/definitions/{shape.name}"}
    if shape.form is Form.LIST:
        return {"type": "array", "items": _editor_schema(shape.item, definitions, in_pod=in_pod)}
    if shape.form is Form.MAP:
        return {
            "type": "object",
            "additionalProperties": _editor_schema(shape.item, definitions, in_pod=in_pod),
        }
    if shape.form is Form.ANY:
        return {}
    if not in_pod:
        return _scalar(shape)
    definitions["Computed"] = _COMPUTED
    return {"anyOf": [_scalar(shape), {"$ref": "#/definitions/Computed"}]}


def crd_spec_schema(cluster: bool) -> Obj:
    """The structural schema of `spec`.

    It keeps unknown fields everywhere. Pruned, a misspelt key under `match` would silently widen the graft;
    kept, it reaches the parser, which names it. The pod's own fields are left to the parser too.
    """
    return _structural(spec_shape(cluster=cluster))


def _structural(shape: Shape) -> Obj:
    if shape.form is Form.LIST:
        return {"type": "array", "items": _structural(shape.item)}
    if shape.name == "int-or-string":
        return {"x-kubernetes-int-or-string": True}
    if shape.form is Form.SCALAR:
        return _scalar(shape)
    if shape.form is Form.ANY:
        return dict(_OPAQUE)
    if shape.name in ("GraftTemplate", "NewContainer", "{}any"):
        return {"type": "object", **_OPAQUE}
    if shape.form is Form.MAP:
        return {"type": "object", "additionalProperties": _structural(shape.item)}
    # A null would otherwise be dropped before the parser could refuse it.
    fields = {name: {**_structural(field), "nullable": True} for name, field in shape.fields.items()}
    return {"type": "object", "properties": _described(fields, shape), **_OPAQUE}


def _scalar(shape: Shape) -> Obj:
    if shape is KIND:
        return {"type": "string", "pattern": KIND_PATTERN}
    choices = {"enum": list(shape.choices)} if shape.choices else {}
    return {"type": _SCALAR_TYPES.get(shape.name, shape.name), **choices}


def _described(fields: Obj, shape: Shape) -> Obj:
    if not shape.name.endswith("GraftSpec"):
        return fields
    return {name: {"description": DESCRIPTIONS[name], **schema} for name, schema in fields.items()}
