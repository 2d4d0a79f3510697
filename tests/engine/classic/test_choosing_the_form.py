"""Native or classic: from versions, and from what real API servers do with `restartPolicy`."""

import asyncio
import json

import pytest

from podgraft.engine.classic.support import DryRun, cluster_support, offline_support
from podgraft.engine.inputs import NativeSidecars
from podgraft.kube.errors import InputError
from podgraft.live.facts.sidecar_support import SidecarProber, is_probe_pod
from tests.engine.classic.grafting import graft, planned, probed, strip_restart_policy, with_client
from tests.engine.classic.scenes import MOUNTS, SHARED, SLOW_SOCKET, status_of
from tests.support.clusters import V1_25, V1_29, V1_29_GATE_OFF, V1_34
from tests.support.images import BUSYBOX
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, deployment, job, stateful_set

YES, OPT_IN, NO = NativeSidecars
PATCH = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]}
SIDECAR = container("proxy", startupProbe={"tcpSocket": {"port": 80}})


def apply(kube, graft, *options):
    arguments = ["apply", "deploy/web", "-g", "-", "--helper-image", BUSYBOX, *options]
    result = kube.podgraft(*arguments, input=json.dumps(graft))
    return result.returncode, result.stdout + result.stderr


def spec_of(kube):
    return kube.get("Deployment", "web")["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("version", "native"),
    [
        (None, YES),
        ("1.9", NO),
        ("v1.27.9-eks-5e0fdde", NO),
        ("1.28+", OPT_IN),
        ("v1.29.1+k3s2", YES),
        ("2.0", YES),
    ],
)
def test_offline_the_version_decides(version, native):
    assert offline_support(version).native is native


def test_what_is_not_a_version_is_an_error():
    with pytest.raises(InputError, match="not a Kubernetes version"):
        offline_support("latest")


@pytest.mark.parametrize(
    ("server", "kubelets", "dry_run", "native", "reason"),
    [
        (
            "v1.30.2",
            {"a": "v1.30.2", "b": "v1.27.3-gke.100"},
            DryRun.KEPT,
            OPT_IN,
            "node b runs kubelet 1.27",
        ),
        (
            "v1.30.2",
            {"a": "v1.29.0", "virtual": "v0.0.0", "odd": ""},
            DryRun.KEPT,
            YES,
            "oldest kubelet is 1.29",
        ),
        ("v1.28.5", {"a": "v1.28.5"}, DryRun.KEPT, OPT_IN, "only behind"),
        ("v1.28.5", {"a": "v1.28.5"}, DryRun.LOST, NO, "feature gate is off"),
        (None, {}, DryRun.UNKNOWN, YES, "version is unknown"),
    ],
)
def test_on_a_cluster_the_weakest_part_decides(server, kubelets, dry_run, native, reason):
    support = cluster_support(server, kubelets, dry_run)
    assert support.native is native
    assert reason in support.reason


def test_behind_a_gate_auto_is_classic_and_native_is_allowed():
    def inits(**spec):
        result = planned(deployment(), SIDECAR, support=offline_support("1.28"), **spec).result
        return [each["name"] for each in result["spec"]["template"]["spec"]["initContainers"]]

    assert (inits(), inits(sidecarMode="Native")) == (["podgraft-helper"], ["proxy"])


@pytest.mark.parametrize(
    ("api", "reason"),
    [
        (V1_25, "1.25 has no native sidecars"),
        (V1_29_GATE_OFF, "a dry run of the workload lost restartPolicy"),
    ],
    indirect=["api"],
    ids=["1.25", "gate off"],
)
def test_where_the_field_is_dropped_native_is_an_error_and_auto_says_why(api, reason):
    before = api.create(deployment())
    status, output = apply(api, graft(SIDECAR, sidecarMode="Native"), "--no-wait")
    assert (status, api.get("Deployment", "web")) == (1, before)
    assert "sidecar-unsupported" in output
    status, output = apply(api.user([PATCH]), graft(SIDECAR), "--no-wait")
    assert status == 0, output
    assert "classic" in output and reason in " ".join(output.split())
    assert probed(api, namespace=api.namespace).native is NO


@pytest.mark.parametrize("api", [V1_29, V1_34], indirect=True, ids=str)
def test_the_probe_passes_admission_and_writes_nothing(api):
    claims = [
        {
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        }
    ]
    workload = stateful_set(containers=[container(volumeMounts=[{"name": "data", "mountPath": "/data"}])])
    workload["spec"]["volumeClaimTemplates"] = claims
    stored = api.create(workload)
    restricted = api.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    for support in (probed(api, stored), probed(api, job()), probed(api, namespace=restricted.namespace)):
        assert (support.native, support.unchecked) == (YES, ())
        assert "a dry run of a Pod kept restartPolicy" in support.reason
    assert (api.get("StatefulSet", "web"), api.pods()) == (stored, [])


def test_a_denied_check_is_reported_and_never_means_classic(api):
    stored = api.create(deployment())
    with mutating_webhook(api, strip_restart_policy):
        support = probed(api.user([PATCH]), stored)
    assert support.native is YES
    nodes, pods = support.findings("Deployment/web")
    assert (nodes.code, pods.code) == ("not-checked", "not-checked")
    assert 'cannot list resource "nodes"' in nodes.message
    assert 'cannot create resource "pods"' in pods.message


def test_a_webhook_that_strips_only_some_pods_counts_only_for_those(api):
    def strip_labelled(pod):
        return strip_restart_policy(pod) if pod["metadata"]["labels"]["app"] == "old" else pod

    has_one = deployment("old", initContainers=[{**SIDECAR, "restartPolicy": "Always"}])
    with mutating_webhook(api, strip_labelled):
        assert [probed(api, each).native for each in (deployment("old"), has_one, deployment("new"))] == [
            NO,
            NO,
            YES,
        ]


def test_a_prober_asks_once(api):
    async def ask(client):
        prober = SidecarProber(client)
        await asyncio.gather(*(prober.support(namespace=api.namespace) for _ in range(2)))
        return (await prober.support(namespace=api.namespace)).native

    with mutating_webhook(api, strip_restart_policy) as webhook:
        assert with_client(api, ask) is NO
    assert [review["dryRun"] and is_probe_pod(review["object"]) for review in webhook.reviews] == [True]


def test_behind_a_stripping_webhook_auto_is_classic_until_native_is_asked_for(cluster):
    app = container(volumeMounts=MOUNTS)
    cluster.create(deployment(containers=[app], volumes=[SHARED]))
    plain = spec_of(cluster)
    with mutating_webhook(cluster, strip_restart_policy):
        status, output = apply(cluster, graft(SLOW_SOCKET))
        assert status == 0, output
        assert "a dry run of a Pod lost restartPolicy" in " ".join(output.split())
        [pod] = cluster.pods()
        assert [each["name"] for each in pod["spec"]["containers"]] == ["socket", "app"]
        assert status_of(pod, "socket")["ready"]

    classic = spec_of(cluster)
    assert apply(cluster, graft(SLOW_SOCKET), "--no-wait")[0] == 0
    assert spec_of(cluster) == classic

    status, output = apply(cluster, graft(SLOW_SOCKET, sidecarMode="Native"))
    assert status == 0, output
    template = cluster.get("Deployment", "web")["spec"]["template"]
    [sidecar] = template["spec"].pop("initContainers")
    assert (sidecar["name"], sidecar["restartPolicy"]) == ("socket", "Always")
    assert template["spec"] == plain
    assert "podgraft" not in json.dumps([sidecar, template])
