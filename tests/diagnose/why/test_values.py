"""Values that arrive and are wrong, in running containers. Each printed fix is run."""

import base64

import pytest

from tests.diagnose.why.asking import (
    app,
    apply,
    cause,
    config_map,
    env,
    follow,
    ladder,
    mended,
    output,
    save,
    secret,
    stage,
    taken_from,
    why,
)
from tests.support import commands
from tests.support.programs import program
from tests.support.waiting import wait_for
from tests.support.workloads import IDLE, container, deployment

OWN_IP = {"name": "SELF_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
DNS = [{"containerPort": 53, "protocol": protocol} for protocol in ("TCP", "UDP")]


def service(name, **spec):
    spec = {"selector": {"app": name}, "ports": [{"name": "web-ui", "port": 8000}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def running_value(kube, name, variable):
    kube.wait_ready("Deployment", name)
    newest = max(kube.pods(f"app={name}"), key=lambda pod: pod["metadata"]["creationTimestamp"])
    return kube.exec(newest["metadata"]["name"], "sh", "-c", f'printf %s "${variable}"')


@pytest.fixture(scope="module")
def kube():
    picky = f"case $SHOP_PORT in *[!0-9]*) exit 2;; esac; {IDLE}"
    with stage(service("shop"), service("headless", clusterIP="None")) as kube:
        apply(
            kube,
            secret("db", PASSWORD="s3cret\n", CERTIFICATE="a\nb\n"),
            config_map("urls", URL=' http://a/"b"\\c\r\n'),
            deployment("shop", containers=[container(script=picky)]),
            deployment("linked", **app(env=env(A="$(SHOP_PORT)", B="$(HEADLESS_PORT)"))),
            deployment("gossip", **app(env=[OWN_IP, *env(ADVERTISE="${SELF_IP}:7946")])),
            deployment("login", **app(envFrom=[{"secretRef": {"name": "db"}}])),
            deployment("client", **app(env=[taken_from("configMap", "urls", "URL")])),
            deployment("public", imagePullSecrets=[{"name": "registry"}]),
            deployment("private", imagePullSecrets=[{"name": "db"}], **app(image="lab.local/private:1")),
        )
        yield kube


def test_a_services_variable_that_a_program_takes_for_its_port(kube):
    wait_for(lambda: "service-link" in why(kube, "deploy/shop").notes, "the crash to raise the suspicion")
    reply, address = why(kube, "deploy/shop", "SHOP_PORT"), kube.get("Service", "shop")["spec"]["clusterIP"]
    assert ("service-link" in reply.problems, "not-applied" in reply.problems) == (True, False)
    assert f"sets SHOP_PORT to tcp://{address}:8000, because Service shop" in reply["service-link"]["message"]
    follow(kube, reply["service-link"])
    mended(kube, "deploy/shop")


def test_the_link_variables_are_those_that_the_kubelet_sets(kube):
    kube.wait_ready("Deployment", "linked")
    lines = kube.exec(kube.pods("app=linked")[0]["metadata"]["name"], "env").splitlines()
    links = dict(line.split("=", 1) for line in lines if line.startswith(("SHOP_", "HEADLESS_")))
    assert len(links) == 8
    for name, value in links.items():
        assert f'"{value}" from Service shop' in ladder(kube, "deploy/linked", name)["pods"]
    assert (
        f'"{links["SHOP_PORT"]}" from Service shop' in output(kube, "--env", "SHOP_PORT")[1].split("\n\n")[0]
    )
    assert why(kube, "deploy/linked", "SHOP_SERVICE_HOST").problems == []
    assert why(kube, "deploy/linked", "A").findings == []
    assert cause(kube, "unresolved-reference", "deploy/linked")["path"].endswith("env[B]")


def test_shell_syntax_that_nothing_expands(kube):
    assert running_value(kube, "gossip", "ADVERTISE") == "${SELF_IP}:7946"
    assert why(kube, "deploy/gossip").notes == ["suspect-value"]
    assert cause(kube, "suspect-value", "deploy/gossip", "SELF_IP")
    follow(kube, cause(kube, "suspect-value", "deploy/gossip", "ADVERTISE"))
    mended(kube, "deploy/gossip", "ADVERTISE")
    assert running_value(kube, "gossip", "ADVERTISE")[0].isdigit()


def test_stray_whitespace_is_named_and_never_shown(kube):
    found = cause(kube, "suspect-value", "deploy/login")
    assert found["message"].startswith("The value of PASSWORD in Secret db ends with a line end")
    assert "s3cret" not in output(kube, "deploy/login")[1] + output(kube, "deploy/login", "PASSWORD")[1]
    follow(kube, found)
    assert base64.b64decode(kube.get("Secret", "db")["data"]["PASSWORD"]) == b"s3cret"

    found = cause(kube, "suspect-value", "deploy/client")
    assert ("a Windows line end" in found["message"], "http" in str(found)) == (True, False)
    follow(kube, found)
    assert kube.get("ConfigMap", "urls")["data"]["URL"] == 'http://a/"b"\\c'


def test_a_pull_secret_is_a_fault_only_once_a_pull_fails(kube):
    kube.wait_ready("Deployment", "public")
    reply = why(kube, "deploy/public")
    assert (reply.problems, "registry does not exist" in reply["missing-config"]["message"]) == ([], True)
    follow(kube, reply["missing-config"])
    assert why(kube, "deploy/public").findings == []
    wait_for(lambda: "missing-config" in why(kube, "deploy/private").problems, "the pull to fail")
    assert "is of type Opaque" in why(kube, "deploy/private")["missing-config"]["message"]


def test_a_reference_that_missed_kustomizes_hash(api, tmp_path):
    def build(generator_namespace):
        generator = f"{{name: settings, literals: [THEME=dark]{generator_namespace}}}"
        (tmp_path / "kustomization.yaml").write_text(
            f"resources: [app.yaml]\nconfigMapGenerator: [{generator}]"
        )
        (tmp_path / "built.yaml").write_text(commands.run([program("kustomize"), "build", tmp_path]).stdout)
        api.kubectl("apply", "-f", tmp_path / "built.yaml")
        return tmp_path / "built.yaml"

    workload = deployment(**app(envFrom=[{"configMapRef": {"name": "settings"}}]))
    save(tmp_path, workload | {"metadata": {"name": "web", "namespace": api.namespace}})
    built = build("")
    found = cause(api, "missing-config", "deploy/web", "THEME", "-f", built)
    assert "with no namespace" in found["message"]
    assert found["fix"] == f"give the generator `namespace: {api.namespace}`"
    assert "what kustomize generated is settings-" in cause(api, "missing-config", "deploy/web")["message"]
    assert found["fix"] in commands.podgraft("check", built).stdout

    built = build(f", namespace: {api.namespace}")
    assert why(api, "deploy/web", "THEME", "-f", built).problems == []
    assert commands.podgraft("check", built).returncode == 0


def test_a_port_that_client_side_apply_loses(api):
    apply(api, deployment(**app(ports=DNS[:1])))
    both = deployment(**app(ports=DNS))
    apply(api, both)
    assert len(api.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["ports"]) == 1
    assert "one is lost" in why(api, "deploy/web")["shared-merge-key"]["message"]
    apply(api, both, flags=["--server-side"])
    assert why(api, "deploy/web").problems == []
