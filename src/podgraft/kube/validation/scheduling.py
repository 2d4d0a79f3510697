"""Rules for what decides where a pod runs: tolerations, affinities, selectors and spread constraints."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax import names
from podgraft.kube.validation.rules import (
    INT64_MAX,
    Changed,
    Reasons,
    StructRules,
    at_least,
    between,
    entries,
    forbid,
    repeats,
)

_WEIGHT = between(1, 100)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _toleration(toleration: Obj) -> Reasons:
    operator, value = toleration.get("operator") or "Equal", toleration.get("value") or ""
    if operator == "Equal":
        yield ("value",), names.bad_label_value(value)
    elif operator == "Exists" and value:
        yield ("value",), "operator: Exists takes no value"
    elif operator in ("Gt", "Lt") and not (
        re.fullmatch("0|-?[1-9][0-9]{0,18}", value) and -INT64_MAX - 1 <= int(value) <= INT64_MAX
    ):
        yield ("value",), f"operator: {operator} needs a whole number in quotes, with no leading zero"
    if not toleration.get("key") and operator != "Exists":
        yield ("operator",), "a toleration without a key needs operator: Exists"
    if toleration.get("tolerationSeconds") is not None and toleration.get("effect") != "NoExecute":
        yield ("tolerationSeconds",), "it needs effect: NoExecute"


def _value_count(requirement: Obj) -> Reasons:
    operator, count = requirement["operator"], len(requirement.get("values") or ())
    if operator in ("Exists", "DoesNotExist") and count:
        yield ("values",), f"the operator {operator} takes no values"
    elif operator in ("In", "NotIn") and not count:
        yield ("values",), f"the operator {operator} needs values"
    elif operator in ("Gt", "Lt") and count != 1:
        yield ("values",), f"the operator {operator} takes exactly one value"


def _node_fields(term: Obj) -> Reasons:
    for index, requirement in entries(term, "matchFields"):
        position, values = ("matchFields", index), requirement.get("values") or []
        if requirement.get("key") != "metadata.name":
            yield (*position, "key"), "the only field to match is metadata.name"
        elif requirement.get("operator") not in ("In", "NotIn") or len(values) != 1:
            yield position, "a field is matched by In or NotIn, with exactly one value"
        else:
            yield (*position, "values"), names.bad_subdomain(values[0] or "")


def _required_values(selector: Obj) -> Reasons:
    """Only required terms are held to this. A preferred one may name a value that no label can have."""
    for number, term in entries(selector, "nodeSelectorTerms"):
        for index, requirement in entries(term, "matchExpressions"):
            position = ("nodeSelectorTerms", number, "matchExpressions", index, "values")
            for value in requirement.get("values") or ():
                yield position, names.bad_label_value(value)


def _needs_selector(term: Obj) -> Reasons:
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(field) and term.get("labelSelector") is None:
            yield (field,), "it needs a labelSelector"


def _selector_keys(term: Obj) -> Counter[str]:
    selector = term.get("labelSelector") or {}
    expressions = selector.get("matchExpressions") or ()
    return Counter([*(selector.get("matchLabels") or ()), *(each.get("key") for each in expressions)])


def _keys_apart_from_selector(constraint: Obj) -> Reasons:
    selected = _selector_keys(constraint)
    for key in constraint["matchLabelKeys"]:
        if key in selected:
            yield ("matchLabelKeys",), f"{key} cannot be in both matchLabelKeys and labelSelector"


def _terms(spec: Obj, minor: int) -> Iterator[tuple[Position, Obj]]:
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = dig(spec, "affinity", kind)
        for index, term in entries(affinity, _REQUIRED):
            yield ("affinity", kind, _REQUIRED, index), term
        for index, weighted in entries(affinity, _PREFERRED):
            yield (
                ("affinity", kind, _PREFERRED, index, "podAffinityTerm"),
                weighted.get("podAffinityTerm") or {},
            )
    for index, constraint in entries(spec, "topologySpreadConstraints") if minor >= 34 else ():
        yield ("topologySpreadConstraints", index), constraint


def merged_label_keys(spec: Obj, labels: Collection[str], minor: int) -> Reasons:
    """The API server adds those of a new pod's `labels` that `matchLabelKeys` names to the selector.

    It then refuses a key that the selector has twice.
    """
    for position, term in _terms(spec, minor):
        if keys := term.get("matchLabelKeys"):
            uses = _selector_keys(term) + Counter(key for key in keys if key in labels)
            for key in keys:
                if uses[key] > 1:
                    reason = f"{key} cannot be in both matchLabelKeys and labelSelector, or twice in one"
                    yield (*position, "matchLabelKeys"), reason


def distinct_constraints(spec: Obj) -> Reasons:
    constraints = spec["topologySpreadConstraints"]
    for index, (key, action) in repeats(
        (c.get("topologyKey"), c.get("whenUnsatisfiable")) for c in constraints
    ):
        yield ("topologySpreadConstraints", index), f"{key} with {action} is listed twice"


RULES = {
    "LabelSelector": StructRules(
        values={"matchLabels": names.bad_label_value}, keys={"matchLabels": names.bad_key}
    ),
    "LabelSelectorRequirement": StructRules(
        values={"key": names.bad_key, "values": Changed(26, None, names.bad_label_value)},
        needs={"operator": _value_count},
    ),
    "NodeSelector": StructRules(clashes={"nodeSelectorTerms": Changed(33, None, _required_values)}),
    "NodeSelectorRequirement": StructRules(values={"key": names.bad_key}, needs={"operator": _value_count}),
    "NodeSelectorTerm": StructRules(needs={"matchFields": _node_fields}),
    "PodAffinityTerm": StructRules(
        values={
            **dict.fromkeys(("topologyKey", "matchLabelKeys", "mismatchLabelKeys"), names.bad_key),
            "namespaces": names.bad_dns_label,
        },
        clashes={
            "matchLabelKeys": forbid(
                "matchLabelKeys",
                lambda term: {*term["matchLabelKeys"]} & {*(term.get("mismatchLabelKeys") or ())},
                "a key cannot be in both matchLabelKeys and mismatchLabelKeys",
            )
        },
        needs={"": _needs_selector},
    ),
    "PodSchedulingGate": StructRules(values={"name": names.bad_key}),
    "PodSchedulingGroup": StructRules(
        values={"podGroupName": names.bad_subdomain}, required=("podGroupName",)
    ),
    "PreferredSchedulingTerm": StructRules(values={"weight": _WEIGHT}, optional=("preference",)),
    "Toleration": StructRules(values={"key": names.bad_key}, needs={"": _toleration}),
    "TopologySpreadConstraint": StructRules(
        values={"maxSkew": at_least(1), "minDomains": at_least(1), "matchLabelKeys": names.bad_key},
        never_empty=("nodeAffinityPolicy", "nodeTaintsPolicy"),
        clashes={
            "minDomains": forbid(
                "minDomains",
                lambda constraint: constraint.get("whenUnsatisfiable") == "ScheduleAnyway",
                "it goes only with whenUnsatisfiable: DoNotSchedule",
            ),
            "matchLabelKeys": Changed(34, _keys_apart_from_selector, None),
        },
        needs={"matchLabelKeys": _needs_selector},
        checked_since={"labelSelector": 27},
    ),
    "WeightedPodAffinityTerm": StructRules(values={"weight": _WEIGHT}),
    "WorkloadReference": StructRules(
        values={"name": names.bad_subdomain}
        | dict.fromkeys(("podGroup", "podGroupReplicaKey"), names.bad_dns_label)
    ),
}
