"""Pods that the generator does not make: none is refused, and none makes an expression fail."""

import pytest
import yaml

from podgraft.manifests.grafts import read_grafts
from tests.convert.policy.sites import ENFORCE, Site, graft_file, install, plain_pod, setting
from tests.support.commands import podgraft
from tests.support.policies import install_policy
from tests.support.waiting import wait_for

MARKER = {"template": setting({"name": "GRAFTED", "value": "yes"})}
HOST_PROCESS = {"securityContext": {"windowsOptions": {"hostProcess": True}}}
SIDECAR = {"sidecars": [{"name": "s", "image": "s"}]}
CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
TEXT = "\0\a\x7f\x85\u2028\ufeff\r\n \\u0041 ''' \"\"\" // x ? a : b, variables.own $$(podgraft.kind) "


def of_pod(**spec):
    return {"template": {"spec": spec}}


# A graft, what the pod has, and whether it gets the graft.
CASES = {
    "nameless-pull-secret": (of_pod(imagePullSecrets=[{"name": "a"}]), {"imagePullSecrets": [{}]}, True),
    "no-projected-source": (
        of_pod(volumes=[{"name": "v", "projected": {"sources": [{"secret": {"name": "s"}}]}}]),
        {"volumes": [{"name": "v", "projected": {}}]},
        True,
    ),
    "ephemeral-claim": (
        of_pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "plain-tmp"}}]),
        {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": CLAIM}}]},
        False,
    ),
    "host-process": (
        SIDECAR,
        {"hostNetwork": True, "containers": [{"name": "app", "image": "app", **HOST_PROCESS}]},
        False,
    ),
    "no-volume-for-its-own-sidecar": (
        SIDECAR | of_pod(containers=[{"name": "s", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}]),
        {},
        False,
    ),
    "all-host-processes": (SIDECAR, {"hostNetwork": True, **HOST_PROCESS}, True),
    "control-characters": ({"template": {"metadata": {"annotations": {"text": TEXT}}}}, {}, True),
}


@pytest.mark.parametrize("case", CASES)
def test_it_comes_out_as_it_does_of_plan(kube, tmp_path, case):
    spec, own, applies = CASES[case]
    path, site, pod = graft_file(tmp_path, marker=MARKER, awkward=spec), Site(kube, {}), plain_pod()
    install(kube, path, [site], "--assume=limits-met", strict=True)
    pod["spec"] |= own
    planned, changes = site.compare(read_grafts([str(path)]), pod)
    assert not changes
    assert bool(planned.refused) != applies


def test_an_empty_security_context_breaks_no_level(kube, tmp_path):
    edit = {"name": "*", "securityContext": {"capabilities": {}}, "workingDir": "/w"}
    path = graft_file(tmp_path, marker=MARKER, empty=of_pod(containers=[edit]))
    site = Site(kube, {ENFORCE: "restricted"})
    install(kube, path, [site], strict=True)
    assert site.admitted(plain_pod(), bound=True)["spec"]["containers"][0]["workingDir"] == "/w"


def test_the_node_selector_of_a_runtime_class_stays(kube, tmp_path):
    path = graft_file(tmp_path, marker=MARKER, pool=of_pod(nodeSelector={"pool": "data"}))
    site, pod = Site(kube, {}), plain_pod()
    install(kube, path, [site], strict=True)
    sandbox = {"handler": "h", "scheduling": {"nodeSelector": {"pool": "sandbox"}}}
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": kube.namespace}}
    kube.create(head | sandbox)
    pod["spec"]["runtimeClassName"] = kube.namespace
    spec = wait_for(lambda: site.admitted(pod, bound=True), "the class")["spec"]
    assert spec["nodeSelector"] == {"pool": "sandbox"}
    assert "env" in spec["containers"][0]


def test_the_policy_of_a_graft_that_changes_nothing_is_accepted(kube, tmp_path):
    path = graft_file(tmp_path, idle={})
    done = podgraft(
        "export", "-g", path, "--kube-version=1.34", f"--policy-name={kube.namespace}", check=True
    )
    install_policy(kube, [next(yaml.safe_load_all(done.stdout))])
