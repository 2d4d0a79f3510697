"""Namespaces of a real API server, in which an exported policy is compared with `plan`."""

import yaml

from podgraft.engine.inputs import Facts, Target
from podgraft.engine.plan import plan
from podgraft.kube.fields.compare import canonical
from podgraft.kube.fields.diff import diff
from tests.support.commands import podgraft
from tests.support.policies import install_policy
from tests.support.waiting import wait_for

ENFORCE = "pod-security.kubernetes.io/enforce"
# Only pods with this label meet the policy, so the same namespace also shows a pod without it.
BOUND = "example.com/bound"


class Site:
    """A namespace whose pods get no token volume, since that has a random name."""

    def __init__(self, kube, labels, annotations=None):
        self.kube = kube.new_namespace(labels)
        self.kube.patch("ServiceAccount", "default", {"automountServiceAccountToken": False})
        metadata = self.kube.patch(
            "Namespace", self.kube.namespace, {"metadata": {"annotations": annotations}}
        )["metadata"]
        self.level = labels.get(ENFORCE)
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


def install(kube, path, sites, *flags, strict=False):
    """Gives the exported grafts' names. With `strict`, a failing expression refuses the pod and says why."""
    done = podgraft(
        "export",
        "-g",
        path,
        "--kube-version=1.34",
        f"--policy-name={kube.namespace}",
        *flags,
        check="--partial" not in flags,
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
    sources = policy["metadata"]["annotations"]["podgraft.dev/exported-from"]
    return {source.partition("/")[2] for source in sources.split(", ")}


def graft_file(folder, **specs):
    """A file with a ClusterGraft for each name."""
    path = folder / "grafts.yaml"
    head = {"apiVersion": "podgraft.dev/v1", "kind": "ClusterGraft"}
    path.write_text(
        yaml.safe_dump_all(head | {"metadata": {"name": name}, "spec": spec} for name, spec in specs.items())
    )
    return path


def setting(*variables):
    return {"spec": {"containers": [{"name": "*", "env": list(variables)}]}}
