"""A real API server runs the exported policy, and its pods must be those of `plan`.

PODGRAFT_TEST_EXPORT_PODS sets how many pods are compared.
"""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
import yaml

from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.kube.fields.compare import canonical
from podgraft.kube.fields.diff import diff
from podgraft.manifests.grafts import read_grafts
from tests.convert.policy.pods import generated_pod
from tests.support import clusters
from tests.support.commands import podgraft
from tests.support.policies import install_policy
from tests.support.waiting import wait_for

GRAFTS = Path(__file__).with_name("grafts.yaml")
PODS = int(os.environ.get("PODGRAFT_TEST_EXPORT_PODS", "100"))
ENFORCE = "pod-security.kubernetes.io/enforce"
# Only pods with this label meet the policy, so the same namespace also shows a pod without it.
BOUND = "example.com/bound"


@pytest.fixture
def kube():
    with clusters.shared(clusters.V1_34_POLICIES) as kube:
        yield kube


class Site:
    """A namespace whose pods get no token volume, since that has a random name."""

    def __init__(self, kube, labels, annotations=None):
        self.kube = kube.new_namespace(labels)
        self.kube.patch("ServiceAccount", "default", {"automountServiceAccountToken": False})
        metadata = self.kube.patch(
            "Namespace", self.kube.namespace, {"metadata": {"annotations": annotations}}
        )["metadata"]
        self.restricted = labels.get(ENFORCE) == "restricted"
        self.facts = Facts(
            namespace_labels=metadata["labels"], namespace_annotations=annotations or {}, kube_version=(1, 34)
        )
        wait_for(
            lambda: "volumes" not in self.admitted(plain_pod(), bound=False)["spec"], "the account's setting"
        )

    def admitted(self, pod, *, bound):
        labels = pod["metadata"].get("labels", {}) | ({BOUND: "yes"} if bound else {})
        made = self.kube.create(pod | {"metadata": pod["metadata"] | {"labels": labels}}, dry_run=True)
        made["metadata"].get("labels", {}).pop(BOUND, None)
        kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
        metadata = {key: value for key, value in made["metadata"].items() if key in kept}
        assert "message" not in made["status"]
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": made["spec"]}

    def compare(self, grafts, pod):
        """The plan, and how the policy's pod differs from it."""
        planned = plan(grafts, Target(self.admitted(pod, bound=False)), self.facts)
        expected, actual = self.admitted(planned.result, bound=False), self.admitted(pod, bound=True)
        return planned, [] if canonical(expected) == canonical(actual) else diff(expected, actual) or [
            "the order differs"
        ]


def plain_pod():
    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    context |= {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {"containers": [{"name": "app", "image": "app:1", "securityContext": context}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}, "spec": spec}


def install(kube, path, sites, *, strict=False):
    """With `strict`, an expression that fails refuses the pod, which shows the reason."""
    done = podgraft(
        "export", "-g", path, "--kube-version=1.34", f"--policy-name={kube.namespace}", check=True
    )
    policy, binding = yaml.safe_load_all(done.stdout)
    ours = {
        "key": "kubernetes.io/metadata.name",
        "operator": "In",
        "values": [site.kube.namespace for site in sites],
    }
    binding["spec"]["matchResources"]["namespaceSelector"]["matchExpressions"].append(ours)
    binding["spec"]["matchResources"]["objectSelector"] = {"matchLabels": {BOUND: "yes"}}
    policy["spec"]["failurePolicy"] = "Fail" if strict else policy["spec"]["failurePolicy"]
    install_policy(kube, [policy, binding])
    wait_for(
        lambda: "env" in sites[0].admitted(plain_pod(), bound=True)["spec"]["containers"][0], "the policy", 60
    )


def test_generated_pods_come_out_of_the_policy_as_they_come_out_of_plan(kube):
    sites = [
        Site(kube, {}),
        Site(kube, {"mirror": "yes", "tag": "4"}, {"example.com/endpoint": "from-namespace"}),
        Site(kube, {ENFORCE: "baseline", "mirror": "yes"}),
        Site(kube, {ENFORCE: "restricted"}),
        Site(kube, {ENFORCE: "restricted", f"{ENFORCE}-version": "v1.18"}),
    ]
    # Its requests are lowered with a limit, where the pod's own are not.
    limits = {"limits": [{"type": "Container", "defaultRequest": {"memory": "400Mi"}}]}
    sites[0].kube.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": limits}
    )
    install(kube, GRAFTS, sites)
    grafts, applied, refused, wrong = read_grafts([str(GRAFTS)]), Counter(), Counter(), {}
    for seed in range(PODS):
        site = sites[seed % len(sites)]
        planned, changes = site.compare(grafts, generated_pod(seed, restricted=site.restricted))
        applied.update({claim.graft.name for claim in planned.claims})
        refused.update(graft.name for graft in planned.refused)
        if changes:
            wrong[seed] = changes
            print(f"pod {seed}: {changes}; plan refused {planned.refused}")
    print(f"{PODS} pods: applied {dict(applied)}, refused {dict(refused)}")
    assert not wrong
    assert set(applied) == {graft.name for graft in grafts}
    assert set(refused) >= {"shipper", "tracer", "cache", "host-files"}


def test_20_containers_of_100_variables_stay_inside_the_cost_limit(kube, tmp_path):
    env = [{"name": f"SETTING_{n}", "value": "new"} for n in range(50, 149)] + [
        {"name": "NO_PROXY", "append": ".svc"}
    ]
    spec = {"template": {"spec": {"containers": [{"name": "*", "env": env}]}}}
    path = tmp_path / "large.json"
    path.write_text(
        json.dumps(
            {"apiVersion": "podgraft.dev/v1", "kind": "Graft", "metadata": {"name": "large"}, "spec": spec}
        )
    )
    site = Site(kube, {})
    install(kube, path, [site], strict=True)
    own = [
        {"name": f"SETTING_{n}", "value": f"$(SETTING_{n + 120})" if n < 10 else "own"} for n in range(100)
    ]
    pod = plain_pod() | {
        "spec": {"containers": [{"name": f"c{n}", "image": "app:1", "env": own} for n in range(20)]}
    }
    planned, changes = site.compare(read_grafts([str(path)]), pod)
    assert len(planned.result["spec"]["containers"][19]["env"]) == 150
    assert not changes
