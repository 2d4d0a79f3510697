"""The Pre hook: each Cluster's Role, and warnings about its settings."""

import copy
import json
from datetime import UTC, datetime

import pytest

from podgraft.cnpg.conditions import with_recovery
from podgraft.cnpg.protocol import reconciler_pb2
from tests.cnpg.operator import shapes
from tests.cnpg.operator.plugin import events, reason_of
from tests.support.waiting import wait_for

CONTINUE = reconciler_pb2.ReconcilerHooksResult.BEHAVIOR_CONTINUE
ROLE = "podgraft:cnpg:pg"


def granted(kube):
    return {
        (rule["verbs"][0], rule["resources"][0], name)
        for rule in kube.get("Role", ROLE)["rules"]
        for name in rule.get("resourceNames") or ["*"]
    }


def foreign_definition(group, version, kind):
    definition = copy.deepcopy(shapes.CLUSTER_CRD)
    plural = f"{kind.lower()}s"
    definition["metadata"]["name"] = f"{plural}.{group}"
    definition["spec"] |= {"group": group, "names": {"kind": kind, "plural": plural}}
    definition["spec"]["versions"][0]["name"] = version
    return definition


def test_the_role_names_only_what_the_stores_refer_to(plugin, kube):
    kube.create(shapes.archive(configuration={"endpointCA": {"name": "ca", "key": "ca.crt"}}))
    kube.create(shapes.archive("old", secret="old-s3"))
    spec = shapes.recovery_from(archive="old") | {"serviceAccountName": "shared"}
    cluster = kube.create(shapes.cluster(archive="store", spec=spec))
    assert plugin.pre(cluster).behavior == CONTINUE

    assert granted(kube) == {
        *(("get", "secrets", name) for name in ("s3", "ca", "old-s3")),
        *(("get", "archives", name) for name in ("store", "old")),
        *(("patch", "archives/status", name) for name in ("store", "old")),
    }
    binding = kube.get("RoleBinding", ROLE)
    assert [subject["name"] for subject in binding["subjects"]] == ["shared"]
    role = kube.get("Role", ROLE)
    for owned in (role, binding):
        assert owned["metadata"]["ownerReferences"][0]["uid"] == cluster["metadata"]["uid"]
    plugin.pre(cluster)
    assert (kube.get("Role", ROLE), kube.get("RoleBinding", ROLE)) == (role, binding)
    assert kube.list("Event") == []


def test_a_store_without_secrets_gives_no_right_to_any(plugin, kube):
    kube.create(shapes.archive(configuration={"s3Credentials": {"inheritFromIAMRole": True}}))
    plugin.pre(kube.create(shapes.cluster(archive="store")))
    assert granted(kube) == {("get", "archives", "store"), ("patch", "archives/status", "store")}


def test_a_missing_store_stops_no_failover_and_takes_no_right_away(plugin, kube):
    kube.create(shapes.archive())
    cluster = kube.create(shapes.cluster(archive="store"))
    plugin.pre(cluster)
    kube.delete("Archive", "store")
    assert plugin.pre(cluster).behavior == CONTINUE
    assert ("get", "secrets", "s3") in granted(kube)
    assert "does not exist" in events(kube, "cannot-graft")[0]["message"]

    kube.create(shapes.archive(secret="rotated"))
    plugin.pre(cluster)
    assert {name for _, resource, name in granted(kube) if resource == "secrets"} == {"rotated"}


def test_a_missing_graft_is_told_before_a_pod_needs_it(plugin, kube):
    kube.create(shapes.archive())
    assert plugin.pre(kube.create(shapes.cluster(archive="store", grafts="absent"))).behavior == CONTINUE
    assert "ClusterGraft/absent" in events(kube, "cannot-graft")[0]["message"]


@pytest.mark.parametrize(
    "definition", [b"", b"{}", b'{"metadata": {"name": "", "namespace": "", "uid": ""}}']
)
def test_not_even_a_malformed_request_stops_the_reconcile(plugin, definition):
    assert plugin.call(reconciler_pb2, "Pre", cluster_definition=definition).behavior == CONTINUE


def test_the_other_plugins_stores_work_as_they_are(plugin, kube):
    s3 = {"prefixFrom": {"configMapKeyRef": {"name": "where", "key": "prefix"}}}
    wal_g = {"storage": {"type": "s3", "s3": s3}, "encryption": {"method": "libsodium"}}
    for group, version, kind, spec in (
        ("barmancloud.cnpg.io", "v1", "ObjectStore", shapes.archive()["spec"]),
        ("cnpg-extensions.yandex.cloud", "v1beta1", "BackupConfig", wal_g),
    ):
        name = kube.apply(foreign_definition(group, version, kind))["metadata"]["name"]
        kube.wait_ready("CustomResourceDefinition", name)
        wait_for(lambda kind=kind: kube.path(kind), "discovery")
        kube.create(
            {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": "old"}, "spec": spec}
        )
    cluster = kube.create(
        shapes.cluster(barmanObjectName="old", spec=shapes.recovery_from(backupConfig="old"))
    )

    assert shapes.form_of(plugin.grafted(cluster, shapes.job(cluster))) == "native"
    assert granted(kube) == {
        ("get", "objectstores", "old"),
        ("patch", "objectstores/status", "old"),
        ("get", "secrets", "s3"),
        ("get", "backupconfigs", "old"),
        ("get", "configmaps", "where"),
        ("get", "secrets", "old-encryption"),
    }


@pytest.mark.parametrize(
    ("cluster", "code", "expected"),
    [
        (shapes.cluster(archiver=False, archive="store"), "not-wal-archiver", "WAL CAN BE LOST"),
        (shapes.cluster(archiver=False), "not-wal-archiver", "WAL IS NOT ARCHIVED"),
        (shapes.cluster(archive="store", servername="x"), "unknown-parameter", "did you mean serverName?"),
    ],
    ids=["store", "no store", "misspelt"],
)
def test_a_setting_that_does_not_do_what_it_seems_to_is_told_once(plugin, kube, cluster, code, expected):
    kube.create(shapes.archive())
    cluster = kube.create(cluster)
    plugin.pre(cluster)
    plugin.pre(cluster)
    (event,) = kube.list("Event")
    assert (event["type"], event["reason"]) == ("Warning", reason_of(code))
    assert expected in event["message"]
    assert event["involvedObject"]["uid"] == cluster["metadata"]["uid"]
    assert "podgraft_events_total{reason=" in plugin.status("/metrics")


def test_a_refused_recovery_is_a_metric_until_one_is_accepted(plugin, kube):
    archive, series = kube.create(shapes.archive()), f'refused_timestamp{{archive="{kube.namespace}/store"}}'

    for refusal in ("no backup fits", None):
        status = {"conditions": with_recovery(archive, "restored", refusal, datetime.now(UTC))}
        patch = json.dumps({"status": status})
        kube.kubectl("patch", "archive/store", "--subresource=status", "--type=merge", f"--patch={patch}")
        wait_for(lambda refused=bool(refusal): (series in plugin.status("/metrics")) == refused, "the metric")


def test_grafts_beside_another_archiver_need_no_warning(plugin, kube):
    cluster = shapes.cluster(archiver=False)
    cluster["spec"]["plugins"].append({"name": "other.example.com", "isWALArchiver": True})
    cluster = kube.create(cluster)
    plugin.pre(cluster)
    assert kube.list("Event") == []
    # The instance manager does not start without the socket of each plugin in spec.plugins.
    assert shapes.form_of(plugin.grafted(cluster, shapes.instance_pod(cluster))) == "native"
