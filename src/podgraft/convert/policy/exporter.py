"""From grafts to one MutatingAdmissionPolicy and its binding, with what is refused and what is given up."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podgraft.convert.policy.coverage import read_settings
from podgraft.convert.policy.expressions.steps import PolicySteps
from podgraft.convert.policy.overlaps import check_overlaps
from podgraft.convert.policy.samples import check_valid
from podgraft.convert.policy.settings import CannotExportError, PolicyGraft
from podgraft.engine.classic.marker import MARKER
from podgraft.engine.graft.claims import Op
from podgraft.engine.graft.model import FailurePolicy, Graft, OnConflict
from podgraft.engine.match import NAMESPACE_NAME
from podgraft.engine.match_cel import literal
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.versions import Version, format_version

MAX_GRAFTS = 64
# The API server's limit on one expression, and most of etcd's on one object.
MAX_EXPRESSION_LENGTH = 100_000
MAX_POLICY_BYTES = 1 << 20
EXPORTED_FROM = "podgraft.dev/exported-from"

STABLE_SINCE: Version = (1, 36)

_API_VERSIONS = {STABLE_SINCE: "v1", (1, 34): "v1beta1", (1, 33): "v1alpha1"}
_POD_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
_LEFT_ALONE = ("kubernetes.io/config.mirror", MARKER)


class ExportedGraft(NamedTuple):
    """What became of one graft. Each warning is a field of its spec or a path in the pod, and a message."""

    graft: Graft
    refusal: CannotExportError | None
    warnings: list[tuple[str, str]]


def export_grafts(
    grafts: Sequence[Graft], version: Version, name: str, excluded_namespaces: Sequence[str]
) -> tuple[list[Obj], list[ExportedGraft]]:
    """The policy and binding for the grafts that are not refused, if any is left. Raises InputError."""
    api_version = next((api for since, api in _API_VERSIONS.items() if version >= since), None)
    if api_version is None:
        raise InputError(f"the policy needs Kubernetes 1.33 or later, not {format_version(version)}")
    if len(grafts) > MAX_GRAFTS:
        raise InputError(
            f"a policy takes at most {MAX_GRAFTS} grafts: give those for other pods another --policy-name"
        )
    accepted: list[PolicyGraft] = []
    outcomes = []
    for graft in sorted(grafts, key=Graft.rank):
        try:
            if graft.namespace in excluded_namespaces:
                raise CannotExportError(
                    "", f"its namespace {graft.namespace} is excluded", "change --exclude-namespace"
                )
            exported = read_settings(graft, _variable_name(graft, accepted))
            for settings in exported.settings:
                check_valid(settings, version)
            _check_size(PolicySteps([exported], version))
            check_overlaps(exported, accepted)
        except CannotExportError as error:
            outcomes.append(ExportedGraft(graft, error, []))
        else:
            accepted.append(exported)
            warnings = [*_namespace_warnings(graft, excluded_namespaces), *_warnings(exported)]
            outcomes.append(ExportedGraft(graft, None, warnings))
    if not accepted:
        return [], outcomes
    steps = PolicySteps(accepted, version)
    try:
        _check_size(steps)
    except CannotExportError as error:
        raise InputError(f"{error}: export fewer grafts at once") from None
    sources = ", ".join(str(exported.graft.id) for exported in accepted)
    binding: Obj = {"policyName": name}
    if excluded_namespaces:
        excluded = {"key": NAMESPACE_NAME, "operator": "NotIn", "values": list(excluded_namespaces)}
        binding["matchResources"] = {"namespaceSelector": {"matchExpressions": [excluded]}}
    documents = [
        {
            "apiVersion": f"admissionregistration.k8s.io/{api_version}",
            "kind": kind,
            "metadata": {"name": name, "annotations": {EXPORTED_FROM: sources}},
            "spec": spec,
        }
        for kind, spec in (
            ("MutatingAdmissionPolicy", _policy(steps)),
            ("MutatingAdmissionPolicyBinding", binding),
        )
    ]
    return documents, outcomes


def _policy(steps: PolicySteps) -> Obj:
    is_ordinary = f"!{literal(_LEFT_ALONE)}.exists(key, key in object.metadata.?annotations.orValue({{}}))"
    return {
        "matchConstraints": {"resourceRules": [_POD_RULE]},
        "matchConditions": [{"name": "no-mirror-pod-or-classic-sidecar", "expression": is_ordinary}],
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "IfNeeded",
        "variables": [{"name": name, "expression": text} for name, text in steps.variables().items()],
        "mutations": [
            {"patchType": "JSONPatch", "jsonPatch": {"expression": text}} for text in steps.mutations()
        ],
    }


def _variable_name(graft: Graft, accepted: Sequence[PolicyGraft]) -> str:
    """`log-shipper` is `graftLogShipper`."""
    name = stem = "graft" + "".join(word.capitalize() for word in re.findall("[a-z0-9]+", graft.name))
    number = 1
    while any(other.name == name for other in accepted):
        number += 1
        name = f"{stem}{number}"
    return name


def _check_size(steps: PolicySteps) -> None:
    texts = [*steps.variables().values(), *steps.mutations()]
    if max(map(len, texts)) > MAX_EXPRESSION_LENGTH:
        raise CannotExportError(
            "", f"an expression would be longer than {MAX_EXPRESSION_LENGTH:,} characters", "split the graft"
        )
    if sum(len(text.encode()) for text in texts) > MAX_POLICY_BYTES:
        raise CannotExportError(
            "", f"the policy would be larger than {MAX_POLICY_BYTES >> 20} MiB", "split the graft"
        )


def _namespace_warnings(graft: Graft, excluded: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Where the policy reaches more namespaces, or fewer, than the graft's author may think."""
    if not (graft.id.cluster or graft.namespace):
        yield (
            "",
            "It names no namespace, so the policy gives it to the pods of every namespace. "
            "Write a Graft with metadata.namespace to narrow that, or a ClusterGraft if it is meant.",
        )
    if named := [name for name in graft.match.namespaces if name in excluded]:
        yield (
            "match.namespaces",
            f"The policy leaves {', '.join(named)} alone. Change --exclude-namespace to reach its pods.",
        )


def _warnings(exported: PolicyGraft) -> Iterator[tuple[str, str]]:
    """Where the webhook knows or enforces more than a policy can."""
    graft, said = exported.graft, dict[str, str]()
    if graft.failure_policy is FailurePolicy.FAIL:
        yield (
            "failurePolicy",
            "A pod that cannot get the graft is admitted without it, in spite of failurePolicy: Fail.",
        )
    for settings, (path, _, op) in exported.leaves():
        if path[0] == "env" and (op is not Op.SET or graft.on_conflict is OnConflict.KEEP):
            message = (
                "A policy cannot read an envFrom source. If one gives this variable, its value is hidden."
            )
        elif path[0] == "resources":
            message = (
                "A policy cannot see a LimitRange or a quota, which may refuse the pod for this. "
                "A pod that has its own spec.resources does not get "
                f"{'this default' if settings.are_defaults else 'the graft'}."
            )
        elif (
            path[0] == "image"
            and settings.container in exported.new_containers
            and not settings.under("resources")
        ):
            message = (
                "A policy cannot see a quota, which may refuse the pod for a container with no resources."
            )
        elif path[-1] == "priorityClassName":
            message = (
                "A policy cannot see whether the PriorityClass exists. If it does not, the pod is refused."
            )
        else:
            continue
        said.setdefault(message, settings.place(path))
    yield from ((place, message) for message, place in said.items())
