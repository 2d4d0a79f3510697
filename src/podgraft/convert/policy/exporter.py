"""From grafts to one MutatingAdmissionPolicy and its binding, with what is refused and what is given up."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from podgraft.convert.policy.assumptions import check_assumptions
from podgraft.convert.policy.coverage import read_settings
from podgraft.convert.policy.expressions.steps import PolicySteps
from podgraft.convert.policy.overlaps import check_overlaps
from podgraft.convert.policy.remarks import remarks
from podgraft.convert.policy.samples import check_valid
from podgraft.convert.policy.settings import Assumption, CannotExportError, PolicyGraft
from podgraft.engine.classic.marker import MARKER
from podgraft.engine.graft.model import Graft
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
    grafts: Sequence[Graft],
    version: Version,
    name: str,
    excluded_namespaces: Sequence[str],
    assumed: Collection[Assumption] = (),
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
            exported = read_settings(graft, _variable_name(graft, accepted), assumed)
            for settings in exported.settings:
                check_valid(settings, version)
            _check_size(PolicySteps([exported], version))
            check_overlaps(exported, accepted)
            # Last, so that nobody is asked to assume what would not be enough.
            check_assumptions(exported)
        except CannotExportError as error:
            outcomes.append(ExportedGraft(graft, error, []))
        else:
            accepted.append(exported)
            outcomes.append(ExportedGraft(graft, None, remarks(exported, excluded_namespaces)))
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
