"""`why` on a Cluster and on its pod, and the Archive's conditions that several Clusters share."""

import json
from datetime import UTC, datetime

from podgraft.cnpg.conditions import archive_conditions
from tests.cnpg.operator import shapes
from tests.support import workloads


def test_failing_archiving_is_reported_for_the_cluster_and_for_its_pod(kube):
    kube.create(shapes.archive())
    failing = {"type": "ContinuousArchiving", "status": "False", "message": "AccessDenied by the store"}
    status = {"currentPrimary": "pg-1", "conditions": [failing]}
    kube.create(shapes.cluster(archive="store") | {"status": status})
    pod = workloads.pod("pg-1")
    pod["metadata"]["labels"] = {"cnpg.io/cluster": "pg"}
    kube.create(pod)

    for target in ("cluster/pg", "pod/pg-1"):
        done = kube.podgraft("why", target)
        assert done.returncode == 1, done.stderr
        assert "error[archiving-failing]" in done.stdout and "AccessDenied by the store" in done.stdout
        assert f"kubectl -n {kube.namespace} logs pg-1 -c wal-archiver" in done.stdout

    kube.patch("Cluster", "pg", {"status": {"conditions": [failing | {"status": "True"}]}})
    done = kube.podgraft("why", "cluster/pg", "-o", "json")
    assert (done.returncode, [f["code"] for f in json.loads(done.stdout)["findings"]]) == (0, ["not-checked"])


def test_a_condition_holds_only_if_it_does_for_every_cluster_that_still_checks():
    def server(checked, *codes):
        findings = [{"code": code, "message": code} for code in codes]
        return {"lastCheckTime": f"2026-06-01T{checked}:00Z", "findings": findings}

    servers = {
        "sound": server("11:59"),
        "cut": server("11:40", "wal-gap"),
        "deleted": server("01:00", "store-unreachable"),
    }
    before = [{"type": "WalContinuous", "status": "False", "lastTransitionTime": "2026-05-01T00:00:00Z"}]
    archive = {"status": {"serverRecoveryWindow": servers, "conditions": before}}

    reachable, backup, wal = archive_conditions(archive, datetime(2026, 6, 1, 12, tzinfo=UTC))

    assert (reachable["status"], backup["status"]) == ("True", "True")
    assert wal == before[0] | {"reason": "WalGap", "message": "cut: wal-gap"}
