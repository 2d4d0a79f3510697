"""The webhook's registration: which requests the API server sends, and which it refuses when we are down.

A graft with `failurePolicy: Fail` gets an entry of its own that matches exactly what the graft does. All
other grafts share a few entries, which may match more, so that their number costs the API server nothing.
"""

import base64
import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from podgraft.cluster.resources import BY_KIND, CLUSTER_GRAFTS, GRAFTS
from podgraft.delivery.stored import StoredGraft
from podgraft.engine.graft.model import FailurePolicy, Graft, TargetMode
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match import NAMESPACE_NAME
from podgraft.kube.objects import TARGET_KINDS, Obj
from podgraft.kube.syntax.names import bad_dns_label
from podgraft.kube.syntax.selectors import requirements
from podgraft.server.registration.match_cel import match_test, pod_condition, workload_condition

MUTATE, VALIDATE = "/mutate", "/validate"

_MOST_SHARED_ENTRIES = 7
# The API server calls entries in turn, each up to twice, and refuses the request after 34 s whatever their
# failure policy. So those that fail open share this time.
_SHARED_SECONDS = 15
_MOST_SHARED_TESTS = 32
_LONGEST_TEST = 2000
# etcd stores 1.5 MiB, and the list of field managers takes its share.
_SHARED_BYTES, _TOTAL_BYTES = 200_000, 900_000
# Every entry repeats the bundle, which gains a certificate at the first rotation. That must push none out.
_GROWN_BUNDLE_BYTES = 3400


class Endpoint(NamedTuple):
    """How the API server reaches us: by `url`, or else by the Service."""

    namespace: str
    service: str
    url: str | None
    timeout: int


class Registration(NamedTuple):
    """The entries of the MutatingWebhookConfiguration, and the grafts that got none of their own."""

    webhooks: list[Obj]
    # By uid: why a graft that should fail closed has no entry of its own.
    unenforced: dict[str, str]


class _Requirement(NamedTuple):
    """One requirement of a label selector."""

    of_namespace: bool
    key: str
    operator: str
    values: frozenset[str]

    def implies(self, other: "_Requirement") -> bool:
        return self == other or (
            self[:3] == other[:3] and self.operator == "In" and self.values <= other.values
        )


class _Reach(NamedTuple):
    """The requests that one entry selects."""

    kinds: frozenset[str]
    needs: frozenset[_Requirement]
    # One of these must pass. None are needed if it is empty.
    tests: tuple[str, ...]

    def covers(self, other: "_Reach") -> bool:
        implied = all(any(theirs.implies(need) for theirs in other.needs) for need in self.needs)
        return implied and not self.tests and self.kinds >= other.kinds


def why_unenforceable(graft: Graft, *, match_conditions: bool) -> str | None:
    """Why an outage would block more than this graft matches, were it to fail closed."""
    if graft.failure_policy is not FailurePolicy.FAIL or graft.target is TargetMode.ON_REQUEST:
        return None
    test = match_test(graft)
    if len(test) > 10 * _LONGEST_TEST:
        return "failurePolicy: Fail needs a shorter match: select the pods by a label"
    if test and not match_conditions:
        usable = "match.selector" if graft.target is TargetMode.PODS else "match.kinds"
        return (
            "this cluster's webhooks have no matchConditions (Kubernetes 1.28), so with failurePolicy: Fail"
            f" and target: {graft.target} match only by {usable}, namespaceSelector and whole namespace names"
        )
    return None


def build_registration(
    stored: Iterable[StoredGraft],
    endpoint: Endpoint,
    bundle: bytes,
    excluded: Collection[str],
    *,
    match_conditions: bool,
) -> Registration:
    entries = _Entries(endpoint, bundle, excluded, match_conditions)
    webhooks, unenforced = [entries.validation()], {}
    shared: dict[TargetMode, list[_Reach]] = {TargetMode.PODS: [], TargetMode.WORKLOADS: []}
    room = _TOTAL_BYTES - 2 * _SHARED_BYTES
    # Where room runs out, a newcomer must not push out what is in force, nor a namespace the cluster's own.
    in_order = sorted(stored, key=lambda item: (bool(item.namespace), item.created, item.uid))
    own_entry: set[str] = set()
    for item, graft in [(each, graft) for each in in_order for graft in each.served.values()]:
        if graft.target not in shared or item.namespace in excluded:
            continue
        reach = _reach_of(graft)
        if not reach.kinds:
            continue
        if graft.failure_policy is FailurePolicy.FAIL and item.uid not in own_entry:
            own_entry.add(item.uid)
            entry = entries.mutation(
                item.uid, f"{MUTATE}/{item.uid}/{item.generation}", reach, FailurePolicy.FAIL
            )
            size = len(json.dumps(entry)) + max(
                _GROWN_BUNDLE_BYTES - len(entry["clientConfig"]["caBundle"]), 0
            )
            reason = why_unenforceable(graft, match_conditions=match_conditions)
            if reason is None and size <= room:
                room -= size
                webhooks.append(entry)
                continue
            unenforced[item.uid] = reason or "the registration has no room for more grafts that fail closed"
        shared[graft.target].append(reach if match_conditions else reach._replace(tests=()))
    for target, reaches in shared.items():
        webhooks += entries.shared(target.lower(), reaches)
    return Registration(webhooks, unenforced)


def _reach_of(graft: Graft) -> _Reach:
    match = graft.match
    needs = [_requirement(True, requirement) for requirement in requirements(match.namespace_selector)]
    only = [graft.namespace] if graft.namespace else match.namespaces
    if only and not any(map(is_glob, only)):
        needs.append(_Requirement(True, NAMESPACE_NAME, "In", _label_values(only)))
    if others := [name for name in match.exclude_namespaces if not is_glob(name)]:
        needs.append(_Requirement(True, NAMESPACE_NAME, "NotIn", _label_values(others)))
    if graft.target is TargetMode.PODS:
        kinds = {"Pod"}
        needs += [_requirement(False, requirement) for requirement in requirements(match.selector)]
    else:
        kinds = set(match.kinds or TARGET_KINDS).intersection(TARGET_KINDS) - {"Pod"}
    test = match_test(graft)
    return _Reach(frozenset(kinds), frozenset(needs), (test,) if test else ())


def _label_values(namespaces: Iterable[str]) -> frozenset[str]:
    """What cannot be a namespace's name matches none, and the API server would refuse it."""
    return frozenset("" if bad_dns_label(name) else name for name in namespaces)


def _requirement(of_namespace: bool, requirement: Obj) -> _Requirement:
    return _Requirement(
        of_namespace, requirement["key"], requirement["operator"], frozenset(requirement.get("values") or ())
    )


def _merge(reaches: Iterable[_Reach]) -> list[_Reach]:
    """One reach for all that differ only in the values they accept."""
    groups: dict[tuple[bool, frozenset[_Requirement]], list[_Reach]] = {}
    for reach in reaches:
        form = frozenset(n._replace(values=frozenset()) if n.operator == "In" else n for n in reach.needs)
        groups.setdefault((bool(reach.tests), form), []).append(reach)
    return [_union(form, group) for (_, form), group in groups.items()]


def _union(form: frozenset[_Requirement], group: Sequence[_Reach]) -> _Reach:
    def widened(need: _Requirement) -> _Requirement:
        values = (other.values for reach in group for other in reach.needs if other[:3] == need[:3])
        return need._replace(values=frozenset().union(*values)) if need.operator == "In" else need

    tests = tuple(sorted({test for reach in group for test in reach.tests}))
    cheap = len(tests) <= _MOST_SHARED_TESTS and all(len(test) <= _LONGEST_TEST for test in tests)
    kinds = frozenset().union(*(reach.kinds for reach in group))
    return _Reach(kinds, frozenset(map(widened, form)), tests if cheap else ())


class _Entries:
    """Builds entries. Every default is written out, so that what we read back equals what we wrote."""

    def __init__(
        self, endpoint: Endpoint, bundle: bytes, excluded: Collection[str], conditions: bool
    ) -> None:
        self._endpoint, self._conditions = endpoint, conditions
        self._bundle = base64.b64encode(bundle).decode()
        self._left_out = (
            [_Requirement(True, NAMESPACE_NAME, "NotIn", frozenset(excluded))] if excluded else []
        )

    def validation(self) -> Obj:
        """It fails open: a graft that an outage kept from losing a finalizer would hold its namespace."""
        rule = _rule(GRAFTS.group, "v1", [CLUSTER_GRAFTS.plural, GRAFTS.plural], ["CREATE", "UPDATE"])
        return self._entry("grafts", VALIDATE, FailurePolicy.IGNORE) | {"rules": [rule]}

    def shared(self, name: str, reaches: Sequence[_Reach]) -> list[Obj]:
        """As narrow as a few entries can be: by everything, else by namespace, else not at all."""
        by_namespace = (_Reach(r.kinds, frozenset(n for n in r.needs if n.of_namespace), ()) for r in reaches)
        everywhere = (_Reach(reach.kinds, frozenset(), ()) for reach in reaches)
        for attempt in (reaches, by_namespace, everywhere):
            merged = _merge(attempt)
            if len(merged) > _MOST_SHARED_ENTRIES:
                continue
            needed: list[_Reach] = []
            for reach in merged:
                if not any(other.covers(reach) for other in needed):
                    needed = [*(other for other in needed if not reach.covers(other)), reach]
            entries = [
                self.mutation(f"{name}-{n}", MUTATE, r, FailurePolicy.IGNORE) for n, r in enumerate(needed)
            ]
            if len(json.dumps(entries)) <= _SHARED_BYTES:
                break
        timeout = self._endpoint.timeout
        share = max(timeout, _SHARED_SECONDS) // max(len(entries), 1)
        return [entry | {"timeoutSeconds": min(timeout, share)} for entry in entries]

    def mutation(self, name: str, path: str, reach: _Reach, policy: FailurePolicy) -> Obj:
        test = " || ".join(f"({test})" for test in reach.tests)
        if "Pod" in reach.kinds:
            rules, condition = [_rule("", "v1", ["pods"], ["CREATE"])], test and pod_condition(test)
        else:
            resources = [BY_KIND[kind] for kind in sorted(reach.kinds)]
            rules = [
                _rule(resource.group, "*", [resource.plural], ["CREATE", "UPDATE"]) for resource in resources
            ]
            condition = workload_condition(test, or_recorded=policy is FailurePolicy.IGNORE)
        entry = self._entry(name, path, policy) | {
            "rules": rules,
            "namespaceSelector": _selector([*self._left_out, *(n for n in reach.needs if n.of_namespace)]),
            "objectSelector": _selector([need for need in reach.needs if not need.of_namespace]),
            "reinvocationPolicy": "IfNeeded",
        }
        if condition and self._conditions:
            entry["matchConditions"] = [{"name": "match", "expression": condition}]
        return entry

    def _entry(self, name: str, path: str, policy: FailurePolicy) -> Obj:
        namespace, service, url, timeout = self._endpoint
        reference = {"namespace": namespace, "name": service, "path": path, "port": 443}
        return {
            "name": f"{name}.podgraft.dev",
            "clientConfig": {"caBundle": self._bundle}
            | ({"url": url + path} if url else {"service": reference}),
            "failurePolicy": str(policy),
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "sideEffects": "None",
            "timeoutSeconds": timeout,
            "admissionReviewVersions": ["v1"],
            "reinvocationPolicy": "Never",
        }


def _rule(group: str, version: str, resources: list[str], operations: list[str]) -> Obj:
    rule = {"apiGroups": [group], "apiVersions": [version], "resources": resources}
    return rule | {"operations": operations, "scope": "*"}


def _selector(needs: Sequence[_Requirement]) -> Obj:
    expressions = [
        {"key": need.key, "operator": need.operator}
        | ({"values": sorted(need.values)} if need.values else {})
        for need in sorted(needs, key=lambda need: (need[:3], sorted(need.values)))
    ]
    return {"matchExpressions": expressions} if expressions else {}
