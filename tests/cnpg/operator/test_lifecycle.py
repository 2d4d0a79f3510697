"""The lifecycle hook of a real plugin process, on a real API server, with the chart's rights."""

import copy
import json

import grpc
import pytest

from podgraft.cnpg.protocol import identity_pb2, operator_lifecycle_pb2
from tests.cnpg.operator import shapes
from tests.cnpg.operator.plugin import SIDECAR_IMAGE, Operation, Plugin, events
from tests.cnpg.operator.shapes import SIDECAR, container, form_of, instance_pod, variables
from tests.support.pod_identity import add_pod_identity
from tests.support.waiting import wait_for
from tests.support.webhook import mutating_webhook

FORMS = pytest.mark.parametrize("mode", ["Native", "Classic"])


def new_cluster(kube, **options):
    kube.apply(shapes.archive())
    cluster = kube.create(shapes.cluster(**{"archive": "store"} | options))
    kube.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": cluster["metadata"]["name"]}}
    )
    return cluster


def edit(name, **fields):
    return {"spec": {"containers": [{"name": name, **fields}]}}


def refusal(plugin, cluster, obj=None):
    with pytest.raises(grpc.RpcError) as caught:
        plugin.grafted(cluster, obj or instance_pod(cluster))
    assert caught.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    return caught.value.details()


def test_it_subscribes_only_to_objects_that_do_not_exist_yet(plugin):
    reply = plugin.call(operator_lifecycle_pb2, "GetCapabilities")
    assert {
        (entry.group, entry.kind, Operation.Type.Name(operation.type))
        for entry in reply.lifecycle_capabilities
        for operation in entry.operation_types
    } == {("", "Pod", "TYPE_EVALUATE"), ("", "Pod", "TYPE_CREATE"), ("batch", "Job", "TYPE_CREATE")}
    assert plugin.call(identity_pb2, "GetPluginMetadata").name == "cnpg.podgraft.dev"


@FORMS
def test_the_sidecar_shares_the_databases_files_user_and_socket_folder(plugin, mode):
    kube = plugin.kube.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    cluster = new_cluster(kube, sidecarMode=mode)
    bare = instance_pod(cluster, envFrom=[{"secretRef": {"name": "proxy"}}])
    container(bare, "postgres")["securityContext"]["runAsUser"] = 1000
    pod = kube.create(plugin.grafted(cluster, bare), dry_run=True)

    sidecar, postgres = container(pod, SIDECAR), container(pod, "postgres")
    assert form_of(pod) == mode.lower()
    assert sidecar["image"] == SIDECAR_IMAGE
    assert sidecar["envFrom"] == postgres["envFrom"]
    assert variables(pod, SIDECAR)["PGDATA"] == shapes.PGDATA
    assert sidecar["securityContext"]["runAsUser"] == 1000
    assert sidecar["securityContext"]["readOnlyRootFilesystem"]
    assert "readinessProbe" not in sidecar
    for each in (sidecar, postgres):
        paths = {mount["mountPath"] for mount in each["volumeMounts"]}
        assert paths >= {"/plugins", "/run", "/controller", "/var/lib/postgresql/data"}
    # CloudNativePG 1.27.0 takes the first status, in order of name, for PostgreSQL's.
    assert min(each["name"] for each in pod["spec"]["containers"]) == "postgres"


def test_replicas_answer_alike_and_the_create_that_follows_gets_nothing(plugin, kube):
    kube.create(shapes.graft("a", template=edit("*", env=[{"name": "A", "value": "1"}])))
    kube.create(shapes.graft("b", sidecars=[{"name": "shipper", "image": "example.com/shipper:2"}]))
    cluster = new_cluster(kube, grafts="a,b", sidecarMode="Classic")
    pod = instance_pod(cluster)
    first = plugin.patch(cluster, pod)

    cluster["spec"]["plugins"][0]["parameters"]["grafts"] = " b, a "
    assert Plugin(plugin.kube, plugin.name).patch(cluster, pod) == first
    evaluated = plugin.grafted(cluster, pod)
    assert variables(evaluated, "postgres")["A"] == "1"
    # The operator has noted the evaluated spec by now, so a later change must wait for its rollout check.
    kube.delete("Graft", "a")
    assert plugin.patch(cluster, evaluated, "CREATE") == b""


@pytest.mark.parametrize("operation", ["PATCH", "UPDATE", "DELETE", "CREATE", "EVALUATE", "UNSPECIFIED"])
def test_a_live_pod_is_never_patched(plugin, kube, operation):
    cluster = new_cluster(kube)
    without_sidecar = kube.create(add_pod_identity(instance_pod(cluster)))
    kube.delete("Archive", "store")
    assert plugin.patch(cluster, without_sidecar, operation) == b""


def test_a_change_that_the_rollout_check_overlooks_shows_in_env(plugin, kube):
    cluster = new_cluster(kube, grafts="shipper")

    def digest(argument, **spec):
        shipper = {"name": "shipper", "image": "example.com/shipper:2", "args": [argument]}
        kube.apply(shapes.graft("shipper", sidecars=[shipper], **spec))
        return variables(plugin.grafted(cluster, instance_pod(cluster)), "postgres")["PODGRAFT_DIGEST"]

    first = digest("--quiet")
    assert digest("--verbose") != first
    assert digest("--quiet", match={"kinds": ["Pod"]}) == first


def test_the_kind_cluster_means_its_instances_and_any_other_is_refused(plugin, kube):
    cluster = new_cluster(kube, grafts="shipper")

    def containers(**match):
        shipper = {"name": "shipper", "image": "example.com/shipper:2"}
        kube.apply(shapes.graft("shipper", sidecars=[shipper], match=match))
        return [
            each["name"] for each in plugin.grafted(cluster, instance_pod(cluster))["spec"]["initContainers"]
        ]

    assert "shipper" in containers(kinds=["Cluster.postgresql.cnpg.io"], names=[cluster["metadata"]["name"]])
    assert "shipper" not in containers(kinds=["Cluster.postgresql.cnpg.io"], names=["another"])
    with pytest.raises(grpc.RpcError, match=r"matches only ScaledJob\.keda\.sh"):
        containers(kinds=["ScaledJob.keda.sh"])


def test_only_a_stores_env_and_resources_change_the_pod(plugin, kube):
    cluster = new_cluster(kube, sidecarImage="example.com/pinned:7")
    pod = instance_pod(cluster)
    before = plugin.patch(cluster, pod)
    quiet = {"logLevel": "debug", "retentionPolicyIntervalSeconds": 60}
    kube.apply(shapes.archive(secret="other", retentionPolicy="7d", instanceSidecarConfiguration=quiet))
    assert plugin.patch(cluster, pod) == before

    settings = {"env": [{"name": "TMPDIR", "value": "/run"}], "resources": {"limits": {"memory": "1Gi"}}}
    kube.apply(shapes.archive(instanceSidecarConfiguration=settings))
    after = plugin.grafted(cluster, pod)
    assert variables(after, SIDECAR)["TMPDIR"] == "/run"
    assert container(after, SIDECAR)["resources"] == settings["resources"]
    assert container(after, SIDECAR)["image"] == "example.com/pinned:7"


def test_a_graft_tunes_the_sidecar_and_no_annotation_switches_it_off(plugin, kube):
    name = kube.namespace
    tuning = edit(SIDECAR, startupProbe={"failureThreshold": 7})
    match = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}
    kube.create(shapes.graft(name, "ClusterGraft", template=tuning, match=match))
    kube.on_exit(lambda: kube.delete("ClusterGraft", name))
    kube.patch("Namespace", name, {"metadata": {"labels": {"tier": "gold"}}})
    cluster = new_cluster(kube, grafts=name)
    pod = instance_pod(cluster)
    assert container(plugin.grafted(cluster, pod), SIDECAR)["startupProbe"]["failureThreshold"] == 7

    pod["metadata"]["annotations"]["podgraft.dev/skip"] = "*"
    assert container(plugin.grafted(cluster, pod), SIDECAR)["startupProbe"]["failureThreshold"] == 120


def test_the_socket_folder_is_shared_with_another_plugin(plugin, kube):
    cluster = new_cluster(kube)
    pod = instance_pod(cluster)
    pod["spec"]["volumes"].append({"name": "plugins", "emptyDir": {}})
    container(pod, "postgres")["volumeMounts"].append({"name": "plugins", "mountPath": "/plugins"})
    grafted = kube.create(plugin.grafted(cluster, pod), dry_run=True)
    assert [volume["name"] for volume in grafted["spec"]["volumes"]].count("plugins") == 1
    assert not events(kube, "conflict")


@FORMS
def test_every_job_gets_the_grafts_and_only_recovery_gets_the_sidecar(plugin, kube, mode):
    toleration = {"key": "database", "operator": "Exists"}
    kube.create(shapes.graft("placed", template={"spec": {"tolerations": [toleration]}}))
    region = {"env": [{"name": "AWS_REGION", "value": "old"}]}
    kube.create(shapes.archive("old", instanceSidecarConfiguration=region))
    cluster = new_cluster(kube, grafts="placed", sidecarMode=mode, spec=shapes.recovery_from(archive="old"))
    for role in ("initdb", "join", "major-upgrade", "full-recovery", "snapshot-recovery"):
        job = kube.create(plugin.grafted(cluster, shapes.job(cluster, role)), dry_run=True)
        assert job["spec"]["template"]["spec"]["tolerations"] == [toleration]
        assert (SIDECAR in json.dumps(job["spec"])) == role.endswith("recovery")
    assert variables(job, SIDECAR)["AWS_REGION"] == "old"


def test_an_instance_does_not_need_the_store_it_was_recovered_from(plugin, kube):
    cluster = new_cluster(kube, spec=shapes.recovery_from(archive="gone"))
    assert form_of(plugin.grafted(cluster, instance_pod(cluster))) == "native"
    assert not events(kube, "cannot-graft")
    assert f"Archive/{kube.namespace}/gone does not exist" in refusal(plugin, cluster, shapes.job(cluster))


def with_bootstrap(pod, place):
    """The init container in which CloudNativePG after 1.30 fills the data directory."""
    pod = copy.deepcopy(pod)
    added = {"name": "bootstrap-instance", "image": "example.com/postgresql:17"}
    pod["spec"]["initContainers"].insert(place, added)
    return pod


@pytest.mark.parametrize("place", [1, 9], ids=["before the sidecar", "last"])
@pytest.mark.parametrize("plugins", [{}, {"plugins": []}], ids=["archiving", "only recovering"])
def test_a_pod_that_recovers_by_itself_reaches_a_sidecar_with_its_sources_settings(
    plugin, kube, plugins, place
):
    settings = {"env": [{"name": "AWS_REGION", "value": "old"}]}
    kube.create(shapes.archive("old", instanceSidecarConfiguration=settings))
    cluster = new_cluster(kube, spec=shapes.recovery_from(archive="old") | plugins)
    evaluated = plugin.grafted(cluster, instance_pod(cluster))

    pod = plugin.grafted(cluster, with_bootstrap(evaluated, place))

    names = [each["name"] for each in pod["spec"]["initContainers"]]
    assert names == ["bootstrap-controller", SIDECAR, "bootstrap-instance"]
    assert variables(pod, SIDECAR)["AWS_REGION"] == "old"
    socket = {"name": "plugins", "mountPath": "/plugins"}
    assert all(socket in container(pod, name)["volumeMounts"] for name in names[1:])
    # What the operator compares is the same once there is a primary, so nothing is rolled out.
    running = cluster | {"status": {"currentPrimary": "pg-1"}}
    assert plugin.grafted(running, instance_pod(cluster)) == evaluated


def test_a_classic_sidecar_cannot_serve_a_recovery_in_an_init_container(plugin, kube):
    cluster = new_cluster(kube, spec=shapes.recovery_from(archive="store"), sidecarMode="Classic")
    assert "only a native sidecar" in refusal(plugin, cluster, with_bootstrap(instance_pod(cluster), 1))


def test_a_cluster_that_only_recovers_through_the_plugin_runs_without_it(plugin, kube):
    cluster = new_cluster(kube, spec=shapes.recovery_from(archive="store") | {"plugins": []})
    assert form_of(plugin.grafted(cluster, shapes.job(cluster))) == "native"
    assert plugin.patch(cluster, instance_pod(cluster)) == b""


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"archive": "absent"}, "/absent does not exist"),
        ({"archive": ""}, "has isWALArchiver but no store"),
        ({"archive": "", "backupConfig": "absent"}, "BackupConfig/"),
        ({"barmanObjectName": "other"}, "archive and barmanObjectName each name a store"),
        ({"archive": "../secrets"}, "is not the name of an object"),
        ({"serverName": "--help"}, "serverName '--help'"),
        ({"sidecarMode": "legacy"}, "is not Auto, Native or Classic"),
        ({"grafts": "absent"}, "nor ClusterGraft/absent exists"),
        ({"grafts": "a/b"}, "is not the name of a Graft"),
        ({"grafts": ",".join(f"g{n}" for n in range(33))}, "the limit is 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters_are_an_error_and_an_event_never_an_empty_patch(plugin, kube, parameters, expected):
    assert expected in refusal(plugin, new_cluster(kube, **parameters))
    (event,) = events(kube, "cannot-graft")
    assert expected in event["message"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"target": "Pods"}, "give it target: OnRequest"),
        ({"template": edit("postgres", volumeMounts=[{"name": "absent", "mountPath": "/x"}])}, "absent"),
        # The operator checks these on the running pod, and would restart it for ever.
        ({"images": [{"from": "example.com/", "to": "mirror.example/"}]}, "set the Cluster's imageName"),
        (
            {"template": {"spec": {"volumes": [{"name": "projected", "projected": {"sources": []}}]}}},
            "projected",
        ),
        ({"template": {"metadata": {"labels": {"cnpg.io/cluster": "other"}}}}, "label cnpg.io/cluster"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_graft_that_cannot_work_is_an_error(plugin, kube, spec, expected):
    kube.create(shapes.graft("bad", **spec))
    assert expected in refusal(plugin, new_cluster(kube, grafts="bad"))


def test_a_bad_sidecar_setting_names_its_store(plugin, kube):
    cluster = new_cluster(kube)
    kube.apply(shapes.archive(instanceSidecarConfiguration={"resources": {"limit": {"cpu": "1"}}}))
    message = refusal(plugin, cluster)
    assert f"Archive/{kube.namespace}/store" in message
    assert "limits" in message


@pytest.mark.parametrize("definition", [b"", b"[]", b"{", b"\xff", b"{}"])
def test_a_malformed_request_is_an_error(plugin, kube, definition):
    with pytest.raises(grpc.RpcError, match="cluster_definition"):
        plugin.call(
            operator_lifecycle_pb2,
            "LifecycleHook",
            operation_type=Operation(type="TYPE_EVALUATE"),
            cluster_definition=definition,
            object_definition=json.dumps(instance_pod(new_cluster(kube))).encode(),
        )


def test_a_webhook_that_strips_the_field_means_classic_and_the_choice_stays(plugin, kube):
    def strip(pod):
        for init in pod["spec"].get("initContainers", ()):
            init.pop("restartPolicy", None)
        return pod

    def form(cluster, mode="Auto"):
        cluster["spec"]["plugins"][0]["parameters"]["sidecarMode"] = mode
        return form_of(plugin.grafted(cluster, instance_pod(cluster)))

    early = new_cluster(kube, name="early")
    assert form(early) == "native"
    with mutating_webhook(kube, strip):
        late = new_cluster(kube, name="late")
        assert (form(early), form(late)) == ("native", "classic")
        told = {event["involvedObject"]["name"]: event["message"] for event in events(kube, "sidecar-form")}
        assert told["late"].startswith("sidecars are classic from now on: a dry run of a Pod lost")
        with pytest.raises(grpc.RpcError, match="sidecarMode cannot be Native: a dry run"):
            form(late, "Native")
    assert [form(late), form(late, "Native"), form(late)] == ["classic", "native", "native"]

    # A new Cluster does not inherit the choice of an old one of its name.
    assert form(early, "Classic") == "classic"
    kube.delete("Cluster", "early")
    assert form(new_cluster(kube, name="early")) == "native"


def test_a_change_to_a_graft_or_store_touches_the_cluster_so_that_the_operator_looks(plugin, kube):
    def noted(unlike=None):
        def changed():
            digest = kube.get("Cluster", "pg")["metadata"].get("annotations", {}).get("podgraft.dev/inputs")
            return digest != unlike and digest

        return wait_for(changed, "the annotation to change")

    kube.create(shapes.graft("a"))
    new_cluster(kube, grafts="a")
    digest = noted()
    for change in (shapes.graft("a", priority=1), shapes.archive(secret="rotated")):
        kube.apply(change)
        digest = noted(unlike=digest)
    kube.delete("Graft", "a")
    assert noted(unlike=digest)
