"""Which objects a kustomize patch is for."""

import re

from podgraft.convert.kustomize.resources import BuiltObject
from podgraft.convert.source import Cursor
from podgraft.engine.graft.params import compile_pattern
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax.selectors import selects

_FIELDS = ("group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector")
_REQUIREMENT = re.compile(
    r"(?P<absent>!)?(?P<key>[-./\w]+)"
    r"(?: *(?P<sign>==?|!=) *(?P<value>[-.\w]*)| +(?P<word>in|notin) *\((?P<values>[-.\w, ]*)\))?"
)
_OPERATORS = {None: "Exists", "=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_LONGEST_SELECTOR = 2000


def own_target(patch: Cursor) -> Cursor:
    """The target of a strategic merge patch that has none: the object that it names."""
    metadata = patch.at("metadata")
    if not (patch.at("kind").text() and metadata.at("name").text()):
        raise patch.refuse("the patch has neither a target nor a kind and a name", "correct it")
    group = patch.at("apiVersion").text().rpartition("/")[0]
    target = {
        "group": group,
        "kind": patch.at("kind").text(),
        **{key: metadata.at(key).text() for key in ("name", "namespace")},
    }
    return patch._replace(value={key: value.replace(".", r"\.") for key, value in target.items()})


def selected(target: Cursor, objects: list[BuiltObject]) -> list[BuiltObject]:
    """Each field of a target but the selectors is a regular expression for the whole value."""
    target.only(_FIELDS)
    for key in _FIELDS[:5]:
        if pattern := target.at(key).text():
            try:
                fits = compile_pattern(pattern)
            except ValueError:
                raise target.at(key).refuse(f"{key} is no regular expression", "correct it") from None
            objects = [each for each in objects if any(map(fits, _values(each, key)))]
    for key in _FIELDS[5:]:
        if text := target.at(key).text():
            if any(each.patched or each.relabelled for each in objects):
                raise target.at(key).refuse(
                    f"an earlier patch may have changed what {key} tests", "name the workloads instead"
                )
            parts = re.split(r",(?![^(]*\))", text[:_LONGEST_SELECTOR])
            selector = {"matchExpressions": [_requirement(part, target.at(key)) for part in parts]}
            objects = [
                each
                for each in objects
                if selects(selector, each.labels if key == "labelSelector" else each.annotations)
            ]
    return objects


def _requirement(text: str, selector: Cursor) -> Obj:
    found = _REQUIREMENT.fullmatch(text.strip())
    if (
        found is None
        or len(selector.text()) > _LONGEST_SELECTOR
        or (found["absent"] and found[0] != f"!{found['key']}")
    ):
        raise selector.refuse("cannot read the selector", "correct it")
    operator = "DoesNotExist" if found["absent"] else _OPERATORS[found["sign"] or found["word"]]
    values = [value.strip() for value in (found["value"] or found["values"] or "").split(",")]
    return {"key": found["key"], "operator": operator, "values": values}


def _values(each: BuiltObject, key: str) -> tuple[str, ...]:
    group, _, version = str(each.obj.get("apiVersion", "")).rpartition("/")
    namespaces = (str(dig(each.obj, "metadata", "namespace") or "default"), each.namespace or "default")
    return {
        "group": (group,),
        "version": (version,),
        "kind": (each.kind,),
        "name": each.names,
        "namespace": namespaces,
    }[key]


def unseen_object(target: Cursor) -> BuiltObject:
    """A stand-in for the target where it comes from a base that podgraft cannot read. No name means all."""
    kind, name, namespace = (
        target.at(key).text().replace(r"\.", ".") for key in ("kind", "name", "namespace")
    )
    name = "" if name == ".*" else name
    if (
        not kind
        or any(target.at(key).value for key in _FIELDS[5:])
        or not re.fullmatch(r"[-.\w]*", kind + name + namespace)
    ):
        raise target.refuse(
            "its target may be in a part of the build that podgraft cannot read", "give its kind and name"
        )
    group = target.at("group").text().replace(r"\.", ".")
    obj = {"kind": kind} | ({"apiVersion": f"{group}/v1"} if group else {})
    return BuiltObject(obj, name or "*", namespace, {}, {}, patched=True)
