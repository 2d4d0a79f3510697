"""The chart, installed by helm from the built image, on running pods. The tests share one release."""

import base64
import socket
import ssl
import subprocess

import pytest

from tests.server.harness import (
    CHART,
    HOME,
    REGISTRATION,
    env_of,
    graft,
    http_get,
    labelled,
    metric_in,
    put_in_force,
    wait_grafted,
    wait_status,
)
from tests.support import clusters, workloads
from tests.support.certificates import self_signed
from tests.support.kube import ApiError
from tests.support.pod_identity import VARIABLES, add_pod_identity
from tests.support.waiting import repeating, wait_for
from tests.support.webhook import mutating_webhook
from tests.support.workloads import unscheduled_pod

REPLICAS = "app.kubernetes.io/component=serve"
FINALIZER = "example.com/hold"


@pytest.fixture(scope="module")
def home(podgraft_image):
    with clusters.private(clusters.Spec(nodes=1)) as kube:
        repository, _, tag = kube.load_image(podgraft_image).rpartition(":")
        restricted = {"name": HOME, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})
        image = f"--set-string=image.repository={repository},image.tag={tag}"
        # Long for a busy replica, yet a call that hangs must end well within a request's 34 s.
        timing = "--set=webhook.timeoutSeconds=20"
        kube.helm("install", "podgraft", CHART, "-n", HOME, image, timing, "--wait")
        yield kube.in_namespace(HOME)


@pytest.fixture
def kube(home):
    return home.new_namespace()


def shipper(version):
    sidecar = workloads.container(
        "shipper", env=[{"name": "VERSION", "value": version}], inherit={"env": True}
    )
    return graft("shipper", env={"SHIPPED": version}, sidecars=[sidecar], match=labelled(app="web"))


def held_pod(name):
    pod = workloads.pod(containers=[workloads.container(env=[{"name": "OWN", "value": "1"}])])
    return pod | {"metadata": pod["metadata"] | {"name": name, "finalizers": [FINALIZER]}}


def relabel_and_release(kube, name):
    """The updates that a careless webhook makes impossible."""
    spec = kube.wait_ready("Pod", name)["spec"]
    assert kube.patch("Pod", name, {"metadata": {"labels": {"touched": "yes"}}})["spec"] == spec
    kube.delete("Pod", name, grace=0)
    assert kube.get("Pod", name)["metadata"]["finalizers"] == [FINALIZER]
    kube.patch("Pod", name, {"metadata": {"finalizers": None}})
    wait_for(lambda: kube.find("Pod", name) is None, f"{name} to go")


def bundle(home):
    return base64.b64decode(
        home.get(REGISTRATION, "podgraft")["webhooks"][0]["clientConfig"]["caBundle"]
    ).decode()


def handshake(home, address):
    """The certificate at that address, which must be one that the registration trusts."""
    trusted = bundle(home)
    context = ssl.create_default_context(cadata=trusted)
    try:
        with (
            home.network(),
            socket.create_connection(address, timeout=60) as plain,
            context.wrap_socket(plain, server_hostname=f"podgraft.{HOME}.svc") as secured,
        ):
            return secured.getpeercert(binary_form=True)
    except ssl.SSLCertVerificationError:
        # A whole rotation can fit between reading the bundle and connecting.
        if bundle(home) == trusted:
            raise
        return handshake(home, address)


def served_certificates(home):
    return {handshake(home, (pod["status"]["podIP"], 10250)) for pod in home.pods(REPLICAS)}


def status_port(home, pod, path):
    with home.network():
        return http_get(8080, path, pod["status"]["podIP"])


def wait_loaded(home):
    """A dry run shows only that one replica has a new graft, and the next review may go to the other."""
    stored = len(home.request("GET", "/apis/podgraft.dev/v1/grafts")["items"])

    def loaded(pod):
        return metric_in(status_port(home, pod, "/metrics")[1], 'podgraft_grafts{state="valid"}') == stored

    wait_for(lambda: all(map(loaded, home.pods(REPLICAS))), "every replica to load the grafts")


def leader(home):
    return home.get("Lease", "podgraft")["spec"].get("holderIdentity")


@pytest.mark.parametrize("neighbour", ["eks-first", "zz-eks-last"])
def test_beside_pod_identity_there_is_one_sidecar_and_pods_can_be_updated(home, kube, neighbour):
    with mutating_webhook(kube, add_pod_identity, neighbour, reinvocation="IfNeeded") as other:
        kube.apply(shipper("1"))
        wait_grafted(kube, held_pod("web"), SHIPPED="1")
        wait_loaded(home)
        other.reviews.clear()
        pod = kube.create(held_pod("web"))
        assert ("initContainers" in other.reviews[0]["object"]["spec"]) == (neighbour == "zz-eks-last")

        (sidecar,), (app,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
        assert sorted(entry["name"] for entry in app["env"]) == sorted(["OWN", "SHIPPED", *VARIABLES])
        assert sorted(entry["name"] for entry in sidecar["env"]) == sorted(
            ["OWN", "SHIPPED", "VERSION", *VARIABLES]
        )
        kube.wait_ready("Pod", "web")
        assert (
            kube.exec("web", "sh", "-c", "echo $VERSION $OWN $AWS_REGION", container="shipper")
            == "1 1 eu-west-1\n"
        )
        wait_status(kube, shipper("1"), currentPods=1, stalePods=0)
        kube.patch("Pod", "web", {"metadata": {"labels": {"before": "the-edit"}}})

        kube.apply(shipper("2"))
        wait_grafted(kube, held_pod("next"), SHIPPED="2")
        wait_status(kube, shipper("2"), reason="StalePods", stalePods=1)
        relabel_and_release(kube, "web")


def test_a_graft_neither_changes_nor_reads_another_namespace(home, kube):
    def config_watches(scope):
        lines = kube.request("GET", "/metrics").splitlines()
        wanted = (
            "apiserver_longrunning_requests{",
            'resource="configmaps"',
            f'scope="{scope}"',
            'verb="WATCH"',
        )
        return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))

    def settings(value):
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "settings"},
            "data": {"K": value},
        }

    def seen_in_pod(namespace):
        namespace.wait_ready("Deployment", "web")
        names = [pod["metadata"]["name"] for pod in namespace.pods("app=web")]
        assert len(names) == 1, "another rollout has begun"
        return namespace.exec(names[0], "sh", "-c", "echo $K/$ON_POD/$ON_TEMPLATE").strip()

    other = home.new_namespace()
    web = workloads.deployment(
        containers=[workloads.container(envFrom=[{"configMapRef": {"name": "settings"}}])]
    )
    for namespace in (kube, other):
        namespace.apply(settings("1"))
        namespace.create(web)
    everywhere, single = config_watches("cluster"), config_watches("namespace")
    with pytest.raises(ApiError, match="namespaces"):
        kube.create(graft(match={"namespaces": [other.namespace]}))

    kube.apply(graft("pods", env={"ON_POD": "yes"}))
    wait_grafted(kube, workloads.pod(), ON_POD="yes")
    wait_loaded(home)
    templates = graft("templates", env={"ON_TEMPLATE": "yes"}, target="Workloads", restartOnConfigChange=True)
    kube.apply(templates)
    wait_for(lambda: seen_in_pod(kube) == "1/yes/yes", "the graft to reach the pod")
    wait_for(
        lambda: (config_watches("cluster"), config_watches("namespace")) == (everywhere, single + 2),
        "one watch for each replica, of this namespace alone",
    )

    other.wait_ready("Deployment", "web")
    other.apply(settings("2"))
    kube.apply(settings("3"))
    wait_for(lambda: seen_in_pod(kube) == "3/yes/yes", "the new configuration to reach the pod")
    assert len(kube.list("ReplicaSet")) == 3
    assert seen_in_pod(other) == "1//" and other.get("Deployment", "web")["metadata"]["generation"] == 1
    assert env_of(other.create(workloads.pod("new"), dry_run=True)) == {}
    wait_status(kube, templates, matches=[f"Deployment/{kube.namespace}/web"], currentPods=1)


def test_setting_and_clearing_an_existing_secret_loses_no_request(home, kube, tmp_path):
    put_in_force(kube, graft(env={"A": "1"}, match=labelled(app="strict"), failurePolicy="Fail"))
    wait_grafted(kube, unscheduled_pod("strict"), A="1")
    wait_loaded(home)
    cert, key = (path.read_text() for path in self_signed(tmp_path, [f"podgraft.{HOME}.svc"]))
    files = {"tls.crt": cert, "tls.key": key, "ca.crt": cert}
    home.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "stringData": files})
    service = home.get("Service", "podgraft")["spec"]["clusterIP"], 443
    own = served_certificates(home)

    def switch(secret):
        old_pods = {pod["metadata"]["name"] for pod in home.pods(REPLICAS)}
        setting = f"--set=tls.existingSecret={secret}"
        home.helm("upgrade", "podgraft", CHART, "-n", HOME, "--reuse-values", setting)
        wait_for(lambda: not old_pods & {pod["metadata"]["name"] for pod in home.list("Pod")}, "the restart")
        home.wait_ready("Deployment", "podgraft")
        return served_certificates(home)

    # The API server keeps its connections, so only the handshakes are sure to meet every replica.
    with (
        repeating(lambda: env_of(kube.create(unscheduled_pod("strict"), dry_run=True))) as admitted,
        repeating(lambda: handshake(home, service)) as presented,
    ):
        wait_for(lambda: admitted and presented, "the first requests")
        assert switch("mine") == {ssl.PEM_cert_to_DER_cert(cert)}
        wait_for(lambda: bundle(home) == cert, "trust in podgraft's own certificates to end")
        assert switch("") == own
        wait_for(lambda: cert not in bundle(home), "trust in the Secret to end")
    assert len(admitted) > 20 and all(env == {"A": "1"} for env in admitted)
    assert set(presented) == own | {ssl.PEM_cert_to_DER_cert(cert)}


def test_a_rolling_restart_and_new_certificates_lose_no_request(home, kube):
    put_in_force(kube, graft(env={"A": "1"}, match=labelled(app="strict"), failurePolicy="Fail"))
    wait_grafted(kube, unscheduled_pod("strict"), A="1")
    service = home.get("Service", "podgraft")["spec"]["clusterIP"], 443
    old_pods, first = {pod["metadata"]["name"] for pod in home.pods(REPLICAS)}, served_certificates(home)

    def rotated(before):
        return wait_for(lambda: not (now := served_certificates(home)) & before and now, "a new certificate")

    with (
        repeating(lambda: env_of(kube.create(unscheduled_pod("strict")))) as admitted,
        repeating(lambda: handshake(home, service)) as presented,
    ):
        wait_for(lambda: admitted and presented, "the first requests")
        # The shorter life restarts the replicas, and makes the next rotation due.
        home.helm("upgrade", "podgraft", CHART, "-n", HOME, "--reuse-values", "--set=tls.lifetime=100s")
        wait_for(lambda: not old_pods & {pod["metadata"]["name"] for pod in home.list("Pod")}, "the restart")
        home.wait_ready("Deployment", "podgraft")
        second = rotated(first)
        wait_for(lambda: set(presented) - first, "the Service to present it")
        home.delete("Secret", "podgraft-tls")
        rotated(second)
        enough = max(len(admitted) + 5, 20)
        wait_for(lambda: len(admitted) > enough and len(set(presented)) >= 3, "requests after the rotation")
    assert all(env == {"A": "1"} for env in admitted)
    kube.delete("Pod", None, grace=0)


def test_the_controller_outlives_its_leader_and_the_api_server(home, kube):
    def regrafts(value):
        kube.apply(graft(env={"A": value}, target="Workloads"))
        wait_for(lambda: env_of(kube.get("Deployment", "web")) == {"A": value}, "the controller to act")

    def leading():
        holder = leader(home)
        assert holder
        pod = home.get("Pod", holder.partition("_")[0])
        assert metric_in(status_port(home, pod, "/metrics")[1], "podgraft_leader") == 1
        return holder, pod

    kube.create(workloads.deployment(replicas=0))
    before, pod = wait_for(leading, "a replica to lead")
    # Deleting the pod would let it hand the Lease back.
    runtime = [
        "ctr",
        "--address",
        home._home.containerd_socket(pod["spec"]["nodeName"]),
        "--namespace",
        "k8s.io",
    ]
    container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    subprocess.run([*runtime, "tasks", "kill", "--signal", "KILL", container], check=True)
    regrafts("1")
    assert leader(home) != before

    def restarts():
        return sum(pod["status"]["containerStatuses"][0]["restartCount"] for pod in home.pods(REPLICAS))

    wait_for(lambda: restarts() == 1 and home.wait_ready("Deployment", "podgraft"), "the replica to be back")
    home.restart_apiserver()
    regrafts("2")
    wait_grafted(kube, workloads.deployment("new"), A="2")
    assert restarts() == 1


def test_an_outage_blocks_only_what_a_fail_graft_matches(home, kube):
    kube.apply(shipper("1"))
    put_in_force(kube, graft(env={"A": "1"}, match={"names": ["strict"]}, failurePolicy="Fail"))
    wait_grafted(kube, unscheduled_pod("strict"), A="1")
    wait_grafted(kube, held_pod("web"), SHIPPED="1")
    home.patch("Deployment", "podgraft", {"spec": {"replicas": 0}})
    wait_for(lambda: not home.list("Pod", REPLICAS), "every replica to go")

    with pytest.raises(ApiError, match="failed calling webhook"):
        kube.create(unscheduled_pod("strict"))
    assert env_of(kube.create(unscheduled_pod("other"))) == {}
    assert env_of(home.new_namespace().create(unscheduled_pod("strict"))) == {}
    assert "initContainers" not in kube.create(held_pod("web"))["spec"]

    # A replica that cannot load the grafts must not be sent any review.
    rules = home.get("ClusterRole", "podgraft")["rules"]
    home.patch("ClusterRole", "podgraft", {"rules": [r for r in rules if "grafts" not in r["resources"]]})
    home.patch("Deployment", "podgraft", {"spec": {"replicas": 1}})
    name = wait_for(lambda: home.pods(REPLICAS))[0]["metadata"]["name"]
    wait_for(lambda: home.logs(name).count('"resource": "grafts.podgraft.dev"') >= 2, "it to try twice")
    assert (
        wait_for(
            lambda: "podIP" in (pod := home.get("Pod", name))["status"] and status_port(home, pod, "/readyz")
        )[0]
        == 503
    )
    home.patch("ClusterRole", "podgraft", {"rules": rules})
    home.wait_ready("Deployment", "podgraft")

    assert env_of(wait_for(lambda: kube.create(unscheduled_pod("strict")))) == {"A": "1"}
    relabel_and_release(kube, "web")


def test_uninstalling_leaves_no_registration_and_no_namespace_stuck(home, kube):
    put_in_force(kube, graft(env={"A": "1"}, failurePolicy="Fail"))
    home.helm("uninstall", "podgraft", "-n", HOME)
    for kind, name in ((REGISTRATION, "podgraft"), ("Secret", "podgraft-tls"), ("Lease", "podgraft")):
        wait_for(lambda kind=kind, name=name: home.find(kind, name) is None, f"the {kind} to go")
    assert env_of(wait_for(lambda: kube.create(unscheduled_pod("free")))) == {}
    assert kube.get("Graft", "g")["spec"]["failurePolicy"] == "Fail"

    for namespace in (kube.namespace, HOME):
        kube.delete("Namespace", namespace)
    wait_for(
        lambda: not (kube.find("Namespace", kube.namespace) or kube.find("Namespace", HOME)), "them to go"
    )
    assert home.find(REGISTRATION, "podgraft") is None
