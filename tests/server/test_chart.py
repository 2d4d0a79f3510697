import pytest
import yaml

from podgraft.cli.main import command_parser
from tests.server.harness import CHART
from tests.support import commands
from tests.support.programs import program


def helm(*args, major=3, **options):
    return commands.run([program(f"helm{major}"), *args], **options)


def rendered(*settings, major=3):
    text = helm(
        "template", "podgraft", CHART, "-n", "home", "--kube-version=1.25.0", *settings, major=major
    ).stdout
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.safe_load_all(text) if obj}


def test_the_charts_definitions_are_those_of_the_command():
    printed = commands.podgraft("crds", check=True).stdout
    assert (CHART / "files/crds.yaml").read_text() == printed, (
        "run: podgraft crds > charts/podgraft/files/crds.yaml"
    )
    with_archive = commands.podgraft("crds", "--cnpg", check=True).stdout
    assert [crd["spec"]["names"]["kind"] for crd in yaml.safe_load_all(with_archive)][2:] == ["Archive"]


def test_helm_3_and_4_agree():
    for major in (3, 4):
        helm("lint", "--strict", CHART, major=major)
    objects = rendered()
    assert objects == rendered(major=4)
    assert objects["Deployment", "podgraft"]["spec"]["replicas"] == 2
    assert objects["PodDisruptionBudget", "podgraft"]["spec"]["maxUnavailable"] == 1


def test_an_upgrade_that_reuses_the_values_of_the_first_release_renders_the_same():
    assert rendered("--set=alerts=null,evictStuckPods=null,namespacedCel=null") == rendered()
    assert len(rendered("--set=alerts.enabled=true,alerts.labels=null")) == len(rendered()) + 1


def test_secrets_are_read_only_when_asked_for():
    def may_read(*settings):
        return any(
            "secrets" in rule["resources"] for rule in rendered(*settings)["ClusterRole", "podgraft"]["rules"]
        )

    assert not may_read() and may_read("--set=readSecrets=true")


def test_pods_may_be_evicted_only_when_asked_for():
    def evicts(*settings):
        objects = rendered(*settings)
        return "pods/eviction" in str(objects["ClusterRole", "podgraft"]), "--evict-stuck-pods" in str(
            objects
        )

    assert (evicts(), evicts("--set=evictStuckPods=true")) == ((False, False), (True, True))


def test_every_value_reaches_a_flag_that_exists(api):
    settings = [
        "--set=readSecrets=true,allowUnknownFields=true,helperImage=mirror/busybox:1,tls.existingSecret=mine",
        "--set=webhook.hostNetwork=true,webhook.port=9443",
        "--set=podLabels.team=a,podAnnotations.note=b,priorityClassName=high",
        '--set-json=excludedNamespaces=[],tolerations=[{"operator":"Exists"}],imagePullSecrets=[{"name":"pull"}]',
    ]
    deployment = rendered(*settings)["Deployment", "podgraft"]
    deployment["metadata"]["namespace"] = api.namespace
    spec = api.create(deployment, dry_run=True)["spec"]["template"]["spec"]
    args = command_parser("serve").parse_args(spec["containers"][0]["args"][1:])
    assert (args.read_secrets, args.allow_unknown_fields, args.excluded) == (True, True, [""])
    assert (args.helper_image, args.tls_ca) == ("mirror/busybox:1", "/tls/ca.crt")
    assert spec["hostNetwork"] and spec["tolerations"] and spec["imagePullSecrets"]


@pytest.mark.parametrize(
    "setting", ["replica=3", "replicas=0", "webhook.timeoutSeconds=31", "tls.lifetime=90d"]
)
def test_the_schema_refuses_a_bad_value(setting):
    result = helm("template", CHART, f"--set={setting}", check=False)
    assert result.returncode and "schema" in result.stderr


def test_the_host_network_is_refused_with_the_kubelets_port():
    result = helm("template", CHART, "--set=webhook.hostNetwork=true", check=False)
    assert result.returncode and "set webhook.port" in result.stderr
