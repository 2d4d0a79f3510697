"""A sidecar that the real `podgraft serve` adds after another webhook has run."""

from tests.diagnose.why.asking import apply, why
from tests.server.harness import Server, graft, install_rights, put_in_force
from tests.support import clusters
from tests.support.pod_identity import add_pod_identity
from tests.support.waiting import wait_for
from tests.support.webhook import mutating_webhook
from tests.support.workloads import container, deployment, pod

ROLE = "AWS_ROLE_ARN"


def shipper(**fields):
    return graft("logs", target="Pods", sidecars=[container("shipper", **fields)])


def sidecar_env(kube):
    sidecars = kube.create(pod("probe"), dry_run=True)["spec"].get("initContainers")
    return sidecars and {"": None} | {entry["name"]: entry for entry in sidecars[0].get("env", ())}


def test_the_webhook_is_named_and_each_remedy_works(tmp_path):
    # The pods need not run, so controllers are enough.
    with clusters.private(clusters.Spec(clusters.V1_34.version, controllers=True)) as kube:
        Server(install_rights(kube), tmp_path).start()
        with mutating_webhook(kube, add_pod_identity, name="identity"):
            put_in_force(kube, shipper())
            wait_for(lambda: sidecar_env(kube), "the sidecar at admission")
            apply(kube, deployment())
            wait_for(kube.pods, "a pod")

            reply = why(kube, "deploy/web")
            found = reply["missed-by-webhook"]
            assert (reply.problems, found["grafts"]) == ([], ["Graft/logs"])
            for words in (
                "Sidecar shipper lacks",
                ROLE,
                "the mount /var/run",
                "webhook identity.example.com ran",
            ):
                assert words in found["message"]
            asked = ("deploy/web", ROLE, "-c", "shipper")
            assert why(kube, *asked).problems == ["missed-by-webhook"]
            assert "probably ran before" in why(kube)["missed-by-webhook"]["message"]

            put_in_force(kube, shipper(inherit={"env": True, "volumeMounts": True}))
            wait_for(lambda: ROLE in sidecar_env(kube), "the sidecar to inherit")
            assert why(kube, *asked).problems == ["stale-admission"]

            put_in_force(kube, shipper())
            wait_for(lambda: ROLE not in sidecar_env(kube), "the sidecar not to inherit")
            kube.run(["sh", "-c", found["fix"].splitlines()[1].removeprefix("or ")])
            wait_for(lambda: ROLE in sidecar_env(kube), "the webhook to be called again")
            assert why(kube, *asked).problems == ["stale-admission"]
