"""What a namespace demands of a new pod: LimitRanges, the fields that quotas require, and named objects.

The API server accepts a workload whose template breaks these rules and then refuses each of its pods, so
podgraft plays those admission steps ahead of time. How much of a quota is left is not considered.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.objects import Obj, containers, dig
from podgraft.kube.syntax.quantities import millis
from podgraft.kube.syntax.selectors import satisfies
from podgraft.kube.validation.resources import peak_amounts

# The quota keys that make every container state a value, and the value that each asks for.
_REQUIRED_BY_QUOTA = {
    f"{prefix}{resource}": (side, resource)
    for prefix, side in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
    for resource in ("cpu", "memory")
}
# Pod fields that name an object which must exist, and its kind.
REFERENCES = {
    "serviceAccountName": "ServiceAccount",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
}
# Only the names of these matter, so their metadata is enough.
KNOWN_BY_NAME = ("ServiceAccount", "PriorityClass")

# Amounts in thousandths, by `requests` or `limits` and then by resource.
_Amounts = dict[str, dict[str, int]]


class NamespaceRules(Struct, frozen=True, kw_only=True):
    """What is known of one namespace. Whatever could not be read is left out, and so demands nothing."""

    # The `spec` of each LimitRange and ResourceQuota, by name.
    limit_ranges: dict[str, Obj] = {}
    quotas: dict[str, Obj] = {}
    # The names that exist, by a kind of REFERENCES.
    existing: dict[str, frozenset[str]] = {}
    # The node selector of each RuntimeClass.
    node_selectors: dict[str, Obj] = {}


class Misfit(NamedTuple):
    """One reason for which the namespace would refuse a pod."""

    code: Code
    path: Path
    reason: str
    fix: str


def demands_of(obj: Obj) -> Obj:
    """The part of an object that bears on pods. A RuntimeClass has no `spec`."""
    return obj.get("spec") or dig(obj, "scheduling", "nodeSelector") or {}


def rules_from(specs: Mapping[str, Mapping[str, Obj]]) -> NamespaceRules:
    """`specs` has, for each kind that could be read, the `demands_of` its objects by name."""
    return NamespaceRules(
        limit_ranges=dict(specs.get("LimitRange", {})),
        quotas=dict(specs.get("ResourceQuota", {})),
        existing={kind: frozenset(specs[kind]) for kind in REFERENCES.values() if kind in specs},
        node_selectors=dict(specs.get("RuntimeClass", {})),
    )


def kinds_to_read(before: Obj, after: Obj) -> list[str]:
    """The kinds of object that decide whether the namespace takes this change of a pod template."""
    old, new = before.get("spec") or {}, after.get("spec") or {}
    if new.get("nodeSelector") != old.get("nodeSelector"):
        # It may contradict that of the RuntimeClass which the pod had all along.
        old = old | {"runtimeClassName": None}
    kinds = [kind for field, kind in REFERENCES.items() if new.get(field) not in (None, old.get(field))]
    return kinds + ["LimitRange", "ResourceQuota"] * (_resource_inputs(before) != _resource_inputs(after))


def new_misfits(before: Obj, after: Obj, rules: NamespaceRules) -> list[Misfit]:
    """The reasons to refuse a pod made from `after` that did not already hold for `before`."""
    found = list(misfits(after, rules))
    known = set(misfits(before, rules)) if found else set()
    return [misfit for misfit in found if misfit not in known]


def misfits(template: Obj, rules: NamespaceRules) -> Iterator[Misfit]:
    """Every reason for which the namespace would refuse a pod made from the template."""
    spec = template.get("spec") or {}
    for field, kind in REFERENCES.items():
        name = spec.get(field)
        if name and kind in rules.existing and name not in rules.existing[kind]:
            reason = f"the {kind} {name} does not exist, so the pod would be refused"
            yield Misfit(Code.MISSING_REFERENCE, ("spec", field), reason, f"create the {kind}")
    if name := spec.get("runtimeClassName"):
        for key, value in rules.node_selectors.get(name, {}).items():
            if dig(spec, "nodeSelector", key) not in (None, value):
                reason = f"the RuntimeClass {name} asks for {key}={value}, so the pod would be refused"
                fix = "leave such pods out of the match"
                yield Misfit(Code.INVALID_RESULT, ("spec", "nodeSelector", key), reason, fix)
    if not (rules.limit_ranges or rules.quotas):
        return
    by_path: dict[Path, _Amounts] = {
        ("spec", field, Key(each["name"]), "resources"): _with_defaults(each, rules)
        for field, each in containers(template)
    }
    pod_level = _amounts(spec)
    total = {
        "requests": peak_amounts(template, lambda each: _with_defaults(each, rules)["requests"]),
        "limits": peak_amounts(template, lambda each: _with_defaults(each, rules)["limits"]),
    }
    for name, limit in pod_level["limits"].items() if rules.limit_ranges else ():
        if total["requests"].get(name, 0) > limit:
            reason = f"with a LimitRange's defaults, the containers request more {name} than the pod's limit"
            yield Misfit(
                Code.NAMESPACE_LIMITS, ("spec", "resources"), reason, "give each container a request"
            )
    total["requests"] = pod_level["limits"] | total["requests"] | pod_level["requests"]
    total["limits"] |= pod_level["limits"]
    yield from _limit_range_misfits(by_path, total, rules)
    # With resources for the pod as a whole, a quota asks nothing of its containers.
    if not any(pod_level.values()):
        yield from _quota_misfits(spec, by_path, rules)


def _resource_inputs(template: Obj) -> object:
    """All that LimitRanges and quotas read of a pod."""
    fields = ("resources", "activeDeadlineSeconds", "priorityClassName")
    own = [(field, each.get("name"), each.get("resources") or {}) for field, each in containers(template)]
    return own, [dig(template, "spec", field) for field in fields]


def _parsed(quantities: Obj | None) -> dict[str, int]:
    return {name: amount for name, text in (quantities or {}).items() if (amount := millis(text)) is not None}


def _amounts(holder: Obj) -> _Amounts:
    return {side: _parsed(dig(holder, "resources", side)) for side in ("requests", "limits")}


def _with_defaults(container: Obj, rules: NamespaceRules) -> _Amounts:
    """A container's resources once admitted. Its own limit implies a request, ahead of any default."""
    own = _amounts(container)
    requests, limits = own["limits"] | own["requests"], own["limits"]
    for spec in rules.limit_ranges.values():
        for item in reversed(spec.get("limits") or ()):
            if item.get("type") == "Container":
                requests = _parsed(item.get("defaultRequest")) | requests
                limits = _parsed(item.get("default")) | limits
    return {"requests": requests, "limits": limits}


def _limit_range_misfits(
    by_path: dict[Path, _Amounts], total: _Amounts, rules: NamespaceRules
) -> Iterator[Misfit]:
    fix = "set resources that the LimitRange allows"
    subjects: dict[str, dict[Path, _Amounts]] = {"Container": by_path, "Pod": {("spec",): total}}
    for name, spec in rules.limit_ranges.items():
        for item in spec.get("limits") or ():
            for path, amounts in subjects.get(item.get("type"), {}).items():
                for demand in _unmet_demands(item, amounts):
                    reason = f"the LimitRange {name} needs, for each {item['type'].lower()}, {demand}"
                    yield Misfit(Code.NAMESPACE_LIMITS, path, reason, fix)


def _unmet_demands(item: Obj, amounts: _Amounts) -> Iterator[str]:
    requests, limits = amounts["requests"], amounts["limits"]
    for name, least in _parsed(item.get("min")).items():
        if min(requests.get(name, -1), limits.get(name, least)) < least:
            yield f"a {name} request of at least {item['min'][name]}"
    for name, most in _parsed(item.get("max")).items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"a {name} limit of at most {item['max'][name]}"
    for name, ratio in _parsed(item.get("maxLimitRequestRatio")).items():
        request, limit = requests.get(name), limits.get(name)
        if not request or not limit or 1000 * limit > ratio * request:
            yield f"a {name} limit of at most {item['maxLimitRequestRatio'][name]} times its request"
    for name, default in _parsed(item.get("default")).items():
        if limits.get(name) == default < requests.get(name, 0):
            yield f"a {name} limit of its own when the request is above the default {item['default'][name]}"


def _quota_misfits(spec: Obj, by_path: dict[Path, _Amounts], rules: NamespaceRules) -> Iterator[Misfit]:
    best_effort = not any(
        side.get(name)
        for amounts in by_path.values()
        for side in amounts.values()
        for name in ("cpu", "memory")
    )
    for name, quota in rules.quotas.items():
        if not _in_scope(quota, spec, best_effort):
            continue
        required = sorted(
            {_REQUIRED_BY_QUOTA[key] for key in _REQUIRED_BY_QUOTA.keys() & (quota.get("hard") or ())}
        )
        for path, amounts in by_path.items():
            if lacking := [
                f"{side}.{resource}" for side, resource in required if resource not in amounts[side]
            ]:
                reason = f"the ResourceQuota {name} needs {', '.join(lacking)} on each container"
                fix = "give the container these resources, or the namespace a LimitRange with defaults"
                yield Misfit(Code.NAMESPACE_LIMITS, path, reason, fix)


def _in_scope(quota: Obj, spec: Obj, best_effort: bool) -> bool:
    """Whether the quota counts this pod. A scope that is not known here is taken not to."""
    terminating = spec.get("activeDeadlineSeconds") is not None
    holds = {"Terminating": terminating, "NotTerminating": not terminating}
    holds |= {"BestEffort": best_effort, "NotBestEffort": not best_effort}
    labels = {scope: "" for scope, true in holds.items() if true}
    if spec.get("priorityClassName"):
        labels["PriorityClass"] = spec["priorityClassName"]
    scopes = [{"scopeName": scope, "operator": "Exists"} for scope in quota.get("scopes") or ()]
    scopes += dig(quota, "scopeSelector", "matchExpressions") or ()
    return all(satisfies(scope | {"key": scope["scopeName"]}, labels) for scope in scopes)
