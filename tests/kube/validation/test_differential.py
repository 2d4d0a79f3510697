"""Real API servers judge generated grafts: podgraft refuses just those whose pods they refuse.

PODGRAFT_TEST_GRAFTS sets how many each server gets, and PODGRAFT_TEST_SEED the number of the first.
"""

import json
import os
import random
from collections import Counter

import pytest

from podgraft import Facts, GraftError, Target, plan
from podgraft.diagnose.template_rules import sidecar_unsupported
from podgraft.kube.fields.diff import ChangeKind, diff
from podgraft.kube.objects import pod_template
from podgraft.kube.syntax.versions import parse_version
from podgraft.kube.validation import REFUSED, FaultKind, faults
from tests.engine.builders import graft
from tests.kube.validation.generated_grafts import generate
from tests.support.clusters import V1_25, V1_29, V1_34, Spec
from tests.support.kube import ApiError

COUNT = int(os.environ.get("PODGRAFT_TEST_GRAFTS", "400"))
FIRST = int(os.environ.get("PODGRAFT_TEST_SEED", "0"))
# These name objects in the cluster, which admission looks up before the pod is validated.
_LOOKED_UP = ("priorityClassName", "runtimeClassName", "serviceAccount", "serviceAccountName")
# The server adds to these, or tidies them.
_REWRITTEN = {"affinity", "labelSelector", "dataSource", "imagePullSecrets"}
_GATES = "ClusterTrustBundle ClusterTrustBundleProjection ContainerRestartRules ContainerStopSignals EnvFiles"
_GATES += " CrossNamespaceVolumeDataSource HostnameOverride ImageVolume PodCertificateRequest SELinuxMount"
ALL_GATES = Spec(V1_34.version, gates=tuple(f"{gate}=true" for gate in _GATES.split()))


def dry_run(api, obj):
    """The object as it would be stored, or the refusal."""
    try:
        return api.request(
            "POST", api.path(obj["kind"]), obj, params={"dryRun": "All", "fieldValidation": "Strict"}
        )
    except ApiError as error:
        return error


def server_verdict(api, obj):
    """For the object and its pod. None if that depends on what else is in the cluster."""
    template = {field: pod_template(obj)[field] for field in ("metadata", "spec")}
    stored = dry_run(api, obj)
    if obj["kind"] != "Pod" and not isinstance(stored, ApiError):
        hashed = {"pod-template-hash": "abc"} if obj["kind"] == "Deployment" else {}
        metadata = {**template["metadata"], "name": "web", "labels": template["metadata"]["labels"] | hashed}
        made = dry_run(api, {**template, "apiVersion": "v1", "kind": "Pod", "metadata": metadata})
        stored = made if isinstance(made, ApiError) else stored
    if isinstance(stored, ApiError) and stored.status in (403, 500) and template["spec"].keys() & _LOOKED_UP:
        alone = dry_run(
            api, {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "t"}, "template": template}
        )
        return alone if isinstance(alone, ApiError) else None
    return stored


def our_faults(obj, version, gates_on):
    found = faults(obj, pod_template(obj), version)
    return [fault for fault in found if not (gates_on and "feature gate" in fault.reason)]


def our_verdict(case, version, gates_on):
    """The grafted object, and why the graft was refused, if it was."""
    # The flag is how a user says that a gate is on.
    trusted = gates_on and all(
        f.kind is FaultKind.INVALID for f in our_faults(case.wanted, version, gates_on)
    )
    try:
        parsed = graft(case.spec, allow_unknown_fields=trusted)
    except GraftError as error:
        return case.wanted, [str(error)]
    made = plan([parsed], Target(case.before), Facts(kube_version=version))
    return (case.wanted, [found.message for found in made.findings]) if made.refused else (made.result, [])


def is_accepted_unread(obj, version):
    """Two things that a server stores without a look, and that can then do nothing. podgraft refuses them."""
    spec = pod_template(obj)["spec"]
    first = spec.get("initContainers", [{}])[0]
    selectors = [each.get("labelSelector", {}) for each in spec.get("topologySpreadConstraints", ())]
    operators = {term.get("operator") for each in selectors for term in each.get("matchExpressions", ())}
    return (first.get("restartPolicyRules") and not first.get("restartPolicy")) or (
        version < (1, 27) and operators - {"In", "NotIn", "Exists", "DoesNotExist"}
    )


def outcome(api, case, version, gates_on):
    """A word for how podgraft and the server agree. If they do not, what each said."""
    obj, objections = our_verdict(case, version, gates_on) if case.expressible else (case.wanted, None)
    found = our_faults(obj, version, gates_on)
    complaints = [fault.reason for fault in found if fault.kind in REFUSED]
    complaints += [finding.message for finding in sidecar_unsupported(obj, version)]
    stored = server_verdict(api, obj)
    said = {
        "server": str(stored)[:600],
        "graft": objections,
        "check": complaints,
        "object": obj,
        "spec": case.spec,
    }
    if stored is None:
        return "undecided"
    if isinstance(stored, ApiError):
        return "refused" if complaints and objections != [] else said
    gated = any(fault.kind is FaultKind.GATED for fault in found)
    changes = diff(pod_template(obj), pod_template(stored))
    changes = [change for change in changes if change.old is not None and not _REWRITTEN & {*change.path}]
    if (complaints or objections) and is_accepted_unread(obj, version):
        return "unread"
    if complaints or objections:
        # The server does not look at what it drops. podgraft does, since the gate may be on.
        rest_is_valid = (gated or changes) and all(
            fault.kind not in REFUSED for fault in faults(stored, pod_template(stored), version)
        )
        return "dropped" if rest_is_valid and not gates_on else said | {"server": "accepts"}
    lost = [change.path for change in changes if change.kind is ChangeKind.REMOVED and change.old]
    return said | {"server": f"drops {lost}"} if lost and not gated else "accepted"


def compare(api, count, gates_on=False):
    version, tally, disagreements = parse_version(api.version), Counter(), []
    for seed in range(FIRST, FIRST + count):
        result = outcome(api, generate(random.Random(seed), version[1]), version, gates_on)
        if not isinstance(result, str):
            disagreements.append(seed)
            print(json.dumps({"seed": seed, **result}), flush=True)
        tally[result if isinstance(result, str) else "disagreed"] += 1
    print(api.version, dict(tally))
    assert disagreements == []
    assert min(tally["accepted"], tally["refused"]) > count / 5


@pytest.mark.parametrize("api", [V1_25, V1_29, V1_34], indirect=True, ids=str)
def test_a_graft_is_refused_just_where_the_server_refuses_its_pod(api):
    compare(api, COUNT)


@pytest.mark.parametrize("private_api", [ALL_GATES], indirect=True, ids=["gates"])
def test_and_so_it_is_with_the_feature_gates_on(private_api):
    compare(private_api, COUNT, gates_on=True)
