"""Each error is caused on a real API server, kubelet, kubectl or Helm, and its text is then explained."""

import json
import re
import threading

import pytest
import yaml

from podgraft.diagnose.explain.run import explain
from tests.diagnose.explain.refusals import env, refusal
from tests.diagnose.why.asking import app, config_map, secret, taken_from
from tests.support.clusters import V1_25, V1_34
from tests.support.waiting import wait_for
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, deployment, pod, stateful_set

old_and_new = pytest.mark.parametrize("api", [V1_25, V1_34], indirect=True, ids=str)


def failure(kube, *words, obj=None):
    done = kube.kubectl(*words, *(["-f", "-"] if obj else []), input=obj and json.dumps(obj), check=False)
    assert done.returncode == 1, done.stdout
    return done.stderr


def apply(kube, obj, *flags):
    kube.kubectl("apply", *flags, "-f", "-", input=json.dumps(obj))


def only(text, code, name=None, *words):
    """The one finding, which is the same when an operator logs the text."""
    findings = explain(text)
    assert [finding.code for finding in findings] == [code], (text, findings)
    assert explain(json.dumps({"level": "error", "error": text.strip(), "n": "1"})) == findings
    found = findings[0]
    assert name in (None, found.object), (text, found)
    assert all(word in f"{found.path} {found.message} {found.fix}" for word in words), (text, found)
    assert "s3cret" not in str(found)
    return found


def follow(kube, finding):
    """Run the first kubectl command of the fix."""
    command = re.search(r"kubectl .*?(?=, and|$)", finding.fix, re.MULTILINE)[0]
    return kube.run(["sh", "-c", command.replace("NAMESPACE", kube.namespace)]).stdout


def core(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


@old_and_new
def test_field_validation(api):
    mount = {"name": "data", "mountPath": "/data"}
    for spec, words in [
        (app(volumeMounts=[mount]), ['the volume "data"']),
        (app(image=""), ["containers[0].image", "is required"]),
        (app(imagePullPolicy="always"), ['"always"', '"IfNotPresent"']),
        (app(ports=[{"containerPort": 70000}]), ["70000", "between 1 and 65535"]),
        (app(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}), ["above the limit"]),
        ({"containers": [container(), container()]}, ["containers[1].name", "keep one"]),
        ({"containers": [container("App")]}, ['"App"', "lower case"]),
        ({"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]}, ["value must be empty"]),
        ({"restartPolicy": "Never"}, ["use Always"]),
    ]:
        only(
            refusal(lambda spec=spec: api.create(deployment(**spec))), "invalid-pod", "Deployment/web", *words
        )
    several = explain(failure(api, "apply", obj=deployment(**app(image="", volumeMounts=[mount]))))
    assert [(each.object, each.path.partition("[0].")[2]) for each in several] == [
        ("Deployment/web", "image"),
        ("Deployment/web", "volumeMounts[0].name"),
    ]
    large = config_map("large", a="s3cret" * 50_000)
    only(failure(api, "apply", obj=large), "invalid-field", "ConfigMap/large", "--server-side")
    apply(api, large, "--server-side")


@old_and_new
def test_manifests_that_cannot_be_decoded(api):
    misplaced = deployment(**app(tolerations=[]))
    only(failure(api, "apply", obj=misplaced), "unknown-field", None, "belongs in the pod's spec")
    only(
        failure(api, "apply", "--server-side", obj=misplaced),
        "unknown-field",
        "Deployment/web",
        "[app].tolerations",
    )
    only(failure(api, "create", obj=deployment(**app(envfrom=[]))), "unknown-field", None, "write `envFrom`")
    only(
        failure(api, "create", obj=deployment(**app(env={"A": "s3cret"}))),
        "invalid-field",
        None,
        "containers.env",
    )
    only(
        failure(api, "create", obj=deployment(**app(resources={"limits": {"memory": "1GB"}}))),
        "invalid-field",
        None,
        "128Mi",
    )
    only(
        failure(api, "create", obj=secret("a") | {"data": {"a": "s3cret!"}}), "invalid-field", None, "base64"
    )
    only(
        failure(api, "apply", obj=deployment() | {"apiVersion": "apps/v1beta1"}),
        "removed-api",
        None,
        "apps/v1",
    )
    only(
        api.kubectl("apply", "-f", "-", input="a: b: c", check=False).stderr,
        "bad-manifest",
        None,
        "not valid YAML",
    )


@old_and_new
def test_immutable_fields(api):
    apply(api, deployment())
    other = deployment("other") | {"metadata": {"name": "web"}}
    follow(api, only(failure(api, "apply", obj=other), "field-changed", "Deployment/web", "selector"))
    apply(api, other)

    apply(api, stateful_set())
    renamed = stateful_set()
    renamed["spec"]["serviceName"] = "other"
    only(failure(api, "apply", obj=renamed), "field-changed", "StatefulSet/web", "--cascade=orphan")

    apply(api, secret("db", A="1") | {"immutable": True})
    changed = secret("db", A="s3cret") | {"immutable": True}
    only(failure(api, "apply", obj=changed), "field-changed", "Secret/db", "a new name")


@old_and_new
def test_a_sender_that_writes_its_own_spec_is_not_taken_for_a_webhook(api):
    live = api.create(pod(nodeName="worker"))
    found = only(
        refusal(lambda: api.replace(pod())), "field-changed", "Pod/web", "the volume kube-api-access-"
    )
    assert ("nodeName and serviceAccountName" in found.message, "webhook" in str(found)) == (True, False)
    live["spec"] |= {"serviceAccount": "", "serviceAccountName": ""}
    only(refusal(lambda: api.replace(live)), "field-changed", "Pod/web", "pod: serviceAccountName.")


@old_and_new
def test_conflicts_and_patches(api):
    def web(*variables):
        return deployment(**app(env=[{"name": name, "value": value} for name, value in variables]))

    apply(api, web(("A", "1"), ("B", "1")))
    stale = api.get("Deployment", "web")
    twice = web(("A", "s3cret"), ("B", "2"), ("A", "s3cret2"))
    only(failure(api, "apply", obj=twice), "duplicate-env", None, "A is defined twice")

    changed, flags = web(("A", "2"), ("B", "2")), ["--server-side", "--field-manager=ci"]
    found = only(failure(api, "apply", *flags, obj=changed), "field-conflict", None, "env[B]", "client-side")
    assert "write them back" not in found.message
    apply(api, changed, *flags, re.search(r"--[-a-z]+", found.fix)[0])
    only(
        failure(api, "apply", "--server-side", obj=web(("A", "3"))),
        "field-conflict",
        None,
        "If ci still runs",
    )

    only(refusal(lambda: api.replace(stale)), "write-conflict", "Deployment/web")
    only(failure(api, "create", obj=changed), "write-conflict", "Deployment/web")
    append = json.dumps([{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": {}}])
    only(failure(api, "patch", "deploy/web", "--type=json", "-p", append), "bad-patch", None, "append")
    nameless = json.dumps({"spec": {"template": {"spec": {"containers": [{"image": "s3cret"}]}}}})
    only(failure(api, "patch", "deploy/web", "-p", nameless), "bad-patch", None, "no `name`")

    api.kubectl("rollout", "pause", "deploy/web")
    follow(api, only(failure(api, "rollout", "restart", "deploy/web"), "paused", "Deployment/web"))
    api.kubectl("rollout", "restart", "deploy/web")


@old_and_new
def test_what_a_namespace_refuses(api):
    def refused(kube, **spec):
        return wait_for(
            lambda: (
                kube.kubectl(
                    "create", "--dry-run=server", "-f", "-", input=json.dumps(pod(**spec)), check=False
                ).stderr
            )
        )

    follow(api, only(refused(api, serviceAccountName="app"), "missing-reference", "Pod/web"))
    api.create(pod(serviceAccountName="app"), dry_run=True)
    only(refused(api, priorityClassName="high"), "missing-reference", "Pod/web", "PriorityClass high")
    only(refused(api.user()), "missing-rbac", None, "may not create pods")

    strict = api.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    found = only(refused(strict), "pod-security", "Pod/web", "in container app")
    strict.create(
        pod(**app(securityContext=yaml.safe_load(re.search(r"\{.*\}", found.fix)[0]))), dry_run=True
    )

    limited = api.new_namespace()
    limited.create(core("LimitRange", "small", limits=[{"type": "Container", "max": {"cpu": "1"}}]))
    only(
        refused(limited, **app(resources={"limits": {"cpu": "2"}})),
        "namespace-limits",
        "Pod/web",
        "limit is 2",
    )

    hard = {"limits.memory": "1Mi"}
    api.create(core("ResourceQuota", "team", hard=hard))
    api.patch(
        "ResourceQuota",
        "team",
        {"status": {"hard": hard, "used": {"limits.memory": "0"}}},
        subresource="status",
    )
    only(refused(api), "namespace-limits", "Pod/web", "limits.memory")
    only(
        refused(api, **app(resources={"limits": {"memory": "2Mi"}})),
        "quota-exceeded",
        "Pod/web",
        "limits.memory=2Mi",
    )


def test_webhooks_that_deny_or_fail(api):
    def refused(cause):
        return wait_for(
            lambda: cause in (text := failure(api, "create", "--dry-run=server", obj=pod())) and text
        )

    def register(**fields):
        api.patch(
            "MutatingWebhookConfiguration",
            name,
            {"webhooks": [{"name": "gate.example.com", **fields}]},
            strategic=True,
        )

    name, release = f"gate-{api.namespace}", threading.Event()
    with mutating_webhook(api, lambda made: release.wait(60) and made, name="gate") as webhook:
        working = api.get("MutatingWebhookConfiguration", name)["webhooks"][0]["clientConfig"]
        register(timeoutSeconds=1)
        found = only(
            wait_for(lambda: refused("timeout=1s")), "webhook-failed", None, "did not answer in time"
        )
        assert name in follow(api, found)
        release.set()
        register(timeoutSeconds=30, clientConfig={"caBundle": None})
        only(refused("x509"), "webhook-failed", None, "certificate")
        register(clientConfig={"url": None, "service": {"namespace": api.namespace, "name": "gone"}})
        only(refused("not found"), "webhook-failed", None, "Service does not exist")
        register(clientConfig={"service": None, **working})
        denial = {"allowed": False, "status": {"message": "spec.replicas: Invalid value: 1: too few"}}
        answer = webhook.answer
        webhook.answer = lambda request: (
            answer(request) | (denial if request["kind"]["kind"] == "Pod" else {})
        )
        only(refused("denied"), "rejected", None, "gate.example.com", "too few")


@pytest.mark.parametrize("major", [3, 4])
def test_helm(api, tmp_path, major):
    def upgrade(obj, *flags):
        (tmp_path / "templates").mkdir(exist_ok=True)
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
        (tmp_path / "templates/app.yaml").write_text(obj if isinstance(obj, str) else json.dumps(obj))
        done = api.helm("upgrade", "--install", "shop", tmp_path, *flags, major=major, check=False)
        return done.stderr if done.returncode else ""

    api.create(deployment())
    follow(api, only(upgrade(deployment()), "other-manager", "Deployment/web"))
    assert upgrade(deployment()) == ""
    forced = ["--force-conflicts"] if major == 4 else []
    only(
        upgrade(deployment("other") | {"metadata": {"name": "web"}}, *forced),
        "field-changed",
        "Deployment/web",
    )
    only(upgrade("a: {{ .Values.extra.env }}"), "bad-manifest", None, ".Values.extra.env")
    only(
        upgrade(deployment(**app(env=env("A"))), "--wait", "--timeout=1s"), "timed-out", None, "podgraft why"
    )
    if major == 3:
        twice = deployment(**app(env=[*env("B", "C"), {"name": "B", "value": "s3cret"}]))
        only(upgrade(twice), "duplicate-env", "Deployment/web", "B is defined twice")
    else:
        api.kubectl("set", "env", "deploy/web", "A=other")
        only(
            upgrade(deployment(**app(env=env("A")))),
            "field-conflict",
            "Deployment/web",
            "env[A]",
            "kubectl-set",
        )


def test_what_the_scheduler_the_kubelet_and_the_runtime_say(cluster):
    cluster.create(secret("db", OTHER="1") | {"data": {"BINARY": "AAEC"}})
    volume = {"name": "v", "secret": {"secretName": "db", "items": [{"key": "ca", "path": "ca"}]}}
    cases = {
        "root": (
            app(securityContext={"runAsNonRoot": True}),
            "container-config",
            "runAsUser` other than 0 on container app",
        ),
        "key": (app(env=[taken_from("secret", "db", "TOKEN")]), "missing-config", "the key TOKEN"),
        "source": (app(envFrom=[{"configMapRef": {"name": "base"}}]), "missing-config", "configmap base"),
        "item": (
            {"volumes": [volume], **app(volumeMounts=[{"name": "v", "mountPath": "/v"}])},
            "missing-config",
            "the key ca",
        ),
        "command": (app(command=["sleep 1"]), "container-config", "one word to an entry"),
        "binary": (app(env=[taken_from("secret", "db", "BINARY")]), "container-config", "is binary"),
        "name": (app(image="${IMAGE}"), "container-config", "placeholder"),
        "never": (
            app(image="lab.local/absent:1", imagePullPolicy="Never"),
            "rollout-stuck",
            "is not on the node",
        ),
        "large": (app(resources={"requests": {"cpu": "999"}}), "rollout-stuck", "lower the requests"),
    }
    for name, (spec, _, _) in cases.items():
        cluster.create(pod(name, **spec))

    def all_explained():
        findings = explain(cluster.kubectl("get", "events", "--field-selector=type=Warning").stdout)
        for name, (_, code, words) in cases.items():
            said = [
                f"{each.message} {each.fix}"
                for each in findings
                if (each.object, each.code) == (f"Pod/{name}", code)
            ]
            assert words in str(said), (name, findings)
        return True

    wait_for(all_explained, "an event for each pod")

    def failed_pod():
        text = cluster.kubectl("get", "pod/root", "-o", "yaml").stdout
        return "CreateContainerConfigError" in text and text

    # In YAML, a long message is folded.
    only(wait_for(failed_pod, "the status to follow the event"), "container-config", None, "containers[app]")
