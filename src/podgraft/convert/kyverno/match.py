"""The `match` and `exclude` of a Kyverno rule, as a condition for each kind."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from podgraft.convert.grafts.comparisons import as_glob, fits, has_wildcard
from podgraft.convert.grafts.formula import FALSE, TRUE, Formula, all_of, any_of, truth
from podgraft.convert.grafts.terms import (
    NAMESPACE,
    POD,
    TEXT,
    WORKLOAD_NAME,
    Term,
    child,
    constant,
    metadata_map,
)
from podgraft.convert.kyverno.variables import workload_map
from podgraft.convert.source import Cursor
from podgraft.kube.objects import TARGET_KINDS, template_path

KINDS = tuple(kind for kind in TARGET_KINDS if kind != "PodTemplate")

_FILTER = ("resources", "subjects", "roles", "clusterRoles")
_RESOURCES = (
    "kinds",
    "name",
    "names",
    "namespaces",
    "annotations",
    "selector",
    "namespaceSelector",
    "operations",
)
_NAMESPACE_LABELS = metadata_map("namespaceObject.metadata.labels", frozenset(), "namespaceSelector")
# At admission, a controller's pod has no name yet. A template has neither, and its pods' will start as it
# does.
_POD_NAME = Term(
    'pod.metadata.?name.orValue(pod.metadata.?generateName.orValue(workload.metadata.name + "-"))', TEXT
)


def filters(block: Cursor) -> list[Cursor]:
    """Kyverno reads `any` if it has entries, or else `all`, or else the block itself."""
    block.only(("any", "all", *_FILTER))
    return block.at("any").entries() or block.at("all").entries() or [block]


def named_kinds(block: Cursor) -> list[str]:
    return [kind for each in filters(block) for kind in each.at("resources").at("kinds").texts()]


def is_kind(pattern: str, kind: str) -> bool:
    """`pattern` is `Kind`, `version/Kind` or `group/version/Kind`. One with a subresource fits no kind."""
    *api, name = pattern.split("/")
    if not fnmatchcase(kind, as_glob(name)) or len(api) > 2:
        return False
    if api and api[-1] != "*" and not (api[-1].startswith("v") and api[-1][1:2] in "123456789*"):
        return False
    return (
        len(api) < 2
        or has_wildcard(api[0])
        or template_path({"kind": kind, "apiVersion": "/".join(api)}) is not None
    )


class RuleMatcher:
    """Reads the two blocks for one kind and operation. A Policy gives its `namespace`."""

    def __init__(self, kind: str, operation: str, namespace: str) -> None:
        self._kind, self._operation = kind, operation
        self._namespace = constant(namespace) if namespace else NAMESPACE

    def condition(self, rule: Cursor) -> Formula:
        matched = self._block(rule.at("match"))
        return matched if matched == FALSE else matched & ~self._block(rule.at("exclude"))

    def _block(self, block: Cursor) -> Formula:
        return (any_of if block.at("any").value else all_of)(*map(self._filter, filters(block)))

    def _filter(self, block: Cursor) -> Formula:
        resources = block.at("resources").only(_RESOURCES)
        kinds, operations = resources.at("kinds").texts(), resources.at("operations").texts()
        if kinds and not any(is_kind(pattern, self._kind) for pattern in kinds):
            return FALSE
        if operations and self._operation not in operations:
            return FALSE
        for name in _FILTER[1:]:
            if block.at(name).value:
                reason = f"it matches by {name}, and a graft does not know who asks"
                raise block.at(name).refuse(
                    reason, "match by namespace or label instead, or leave this rule in Kyverno"
                )
        if "{{" in repr(resources.value).replace("{{}}", ""):
            raise resources.refuse("a variable stands in match or exclude")
        with resources.blamed():
            return all_of(
                truth(any(each.value for each in resources.fields().values())), *self._tests(resources)
            )

    def _tests(self, resources: Cursor) -> Iterator[Formula]:
        is_pod = self._kind == "Pod"
        labels, annotations = (
            child(child(POD, "metadata"), name) if is_pod else workload_map(name)
            for name in ("labels", "annotations")
        )
        for names in filter(None, [resources.at("names").texts(), resources.at("name").text().split()]):
            yield fits(_POD_NAME if is_pod else WORKLOAD_NAME, names)
        if namespaces := resources.at("namespaces").texts():
            yield fits(self._namespace, namespaces)
        for key, pattern in resources.at("annotations").fields().items():
            yield _has(annotations, key, [pattern.text()], pattern)
        yield from _selector(resources.at("selector"), labels)
        yield from _selector(resources.at("namespaceSelector"), _NAMESPACE_LABELS)


def _has(pairs: Term, key: str, patterns: list[str], place: Cursor) -> Formula:
    if has_wildcard(key):
        raise place.refuse(f"the key {key} has a wildcard", "name the key")
    value = child(pairs, key)
    return value.present & (fits(value, patterns) if patterns else TRUE)


def _selector(selector: Cursor, labels: Term) -> Iterator[Formula]:
    for key, value in selector.only(("matchLabels", "matchExpressions")).at("matchLabels").fields().items():
        yield _has(labels, key, [value.text()], value)
    for requirement in selector.at("matchExpressions").entries():
        operator, values = requirement.at("operator").text(), requirement.at("values").texts()
        takes_values = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}.get(operator)
        if takes_values != bool(values) or any(map(has_wildcard, values)):
            raise requirement.refuse("this is no valid requirement of a label selector", "correct it")
        test = _has(labels, requirement.at("key").text(), values, requirement)
        yield test if operator in ("In", "Exists") else ~test
