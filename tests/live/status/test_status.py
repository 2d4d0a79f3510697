"""`status`, `restart` and what `why` says of stored grafts, against running pods and a real server."""

import json

from tests.live.helpers import editing, graft_file, roll, setting, side_by_side
from tests.server.controller.fleets import app, generations, start, touched_since
from tests.server.harness import (
    Server,
    env_of,
    graft,
    install_rights,
    put_in_force,
    wait_grafted,
    wait_status,
)
from tests.support import workloads
from tests.support.waiting import wait_for


def rows(report):
    """The state and reason, and the counts of current and stale pods, by the workload's name."""
    return {
        each["object"].rpartition("/")[2]: (
            each["state"],
            each.get("reason"),
            each["currentPods"],
            each["stalePods"],
        )
        for each in json.loads(report.stdout)["results"]
    }


def preview(kube, document, folder):
    path = folder / f"{kube.namespace}.json"
    path.write_text(json.dumps(document))
    return roll(kube, "status", "-g", path)


def operator_pod(kube, name):
    owner = {
        "apiVersion": "db.example.com/v1",
        "kind": "Database",
        "name": "main",
        "uid": "1",
        "controller": True,
    }
    pod = workloads.pod(name, terminationGracePeriodSeconds=1)
    pod["metadata"]["ownerReferences"] = [owner]
    return kube.create(pod)


def test_what_apply_delivered_needs_no_server(cluster, tmp_path):
    held = app(workloads.stateful_set, "db", updateStrategy={"type": "OnDelete"})
    start(cluster, [app(workloads.deployment, "web"), held])
    path = graft_file(tmp_path, template=setting(MODE="on"))
    assert roll(cluster, "apply", "-g", path, "deploy/web").status == 0
    assert roll(cluster, "status", "g").status == 0
    assert roll(cluster, "why", "deploy/web", "MODE").finding("set-by-graft")["grafts"] == ["Graft/g"]
    roll(cluster, "apply", "-g", path, "sts/db", "--no-wait")
    report = roll(cluster, "status")
    assert list(rows(report).items()) == [
        ("db", ("stale", "old-pods", 0, 1)),
        ("web", ("current", None, 1, 0)),
    ]
    assert report.status == 1 and report.finding("on-delete")["grafts"] == ["Graft/g"]

    cluster.kubectl("set", "env", "deploy/web", "MODE-")
    table = cluster.podgraft("status", "-o", "wide").stdout
    assert (
        "Deployment/web" in table
        and "has since undone that" in table
        and "fix: run `podgraft apply`" in table
    )
    assert roll(cluster, "status", "other").errors == ["not-found"]
    assert cluster.podgraft("status", "deploy/web").returncode == 2


def a_preview_agrees_with_the_server_and_a_restart_mends_it(kube, folder):
    skipping = app(workloads.deployment, "skips")
    skipping["spec"]["template"]["metadata"]["annotations"] = {"podgraft.dev/skip": "g"}
    owned = app(workloads.deployment, "web")
    kube.kubectl("apply", "--server-side", "-f", "-", input=json.dumps(owned))
    for name in ("main-1", "main-2"):
        operator_pod(kube, name)
    start(kube, [skipping, app(workloads.deployment, "left-out")])
    document = graft(env={"MODE": "on"}, match={"exclude": {"names": ["left-*"]}})
    before = generations(kube)
    expected = {"main": ("stale", "not-stored", 0, 2), "web": ("stale", "not-stored", 0, 1)}
    assert rows(preview(kube, document, folder)) == expected and kube.list("Graft") == []

    kube.apply(document)
    matches = [f"Database.db.example.com/{kube.namespace}/main", f"Deployment/{kube.namespace}/web"]
    wait_status(kube, document, "Applied", "StalePods", stalePods=3, matches=matches)
    wait_grafted(kube, workloads.pod(), MODE="on")
    assert rows(roll(kube, "status")) == {"main": ("stale", "older", 0, 2), "web": ("stale", "older", 0, 1)}
    report = roll(kube, "why", "deploy/web", "MODE")
    assert report.status == 1 and "is newer than pod web-" in report.finding("stale-graft")["message"]
    assert (
        report.finding("stale-graft")["fix"] == f"podgraft restart -n {kube.namespace} graft/g deployment/web"
    )
    for name, words in (("skips", "is skipped"), ("left-out", "match.exclude")):
        report = roll(kube, "why", f"deploy/{name}", "MODE")
        assert report.errors == ["no-match"] and words in report.finding("no-match")["message"]
    swept = [each["object"] for each in roll(kube, "why").findings if each["code"] == "stale-graft"]
    assert sorted(name.rpartition("/")[2] for name in swept) == ["main-1", "main-2", "web"]

    report = roll(kube, "restart", "g")
    assert report.actions == {"web": "changed", "main-1": "skipped", "main-2": "skipped"}, report
    assert report.errors == ["stale-graft"] * 2 and touched_since(kube, before) == ["web"]
    assert "podgraft" not in kube.kubectl("get", "deploy/web", "-o", "jsonpath={..manager}").stdout
    assert rows(roll(kube, "status"))["web"] == ("current", None, 1, 0)
    again = roll(kube, "restart", "g", "deploy/web")
    assert (again.status, again.actions) == (0, {"web": "unchanged"})
    report = roll(kube, "why", "deploy/web", "MODE")
    assert report.status == 0 and report.finding("set-by-graft")["grafts"] == ["Graft/g"]


def a_restart_halts_and_a_rerun_goes_no_further(kube, folder):
    start(kube, [app(workloads.deployment, name) for name in ("a", "b")])
    put_in_force(kube, graft(env={"MODE": "crash"}, rollout={"canary": 1, "soak": "60s"}))
    wait_grafted(kube, workloads.pod(), MODE="crash")
    before = generations(kube)
    assert "stopped" in roll(kube, "restart", "g").errors
    wait_for(lambda: rows(roll(kube, "status"))["a"][:2] == ("failing", "pods-fail"), "the crash to show")
    assert "stopped" in roll(kube, "restart", "g").errors
    assert touched_since(kube, before) == ["a"]


def a_template_graft_is_previewed_refused_and_delivered(kube, folder):
    clashing = app(workloads.deployment, "clash")
    clashing["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "MODE", "value": "own"}]
    start(kube, [app(workloads.deployment, "web"), clashing])
    document = graft(env={"MODE": "on"}, target="Workloads", onConflict="Fail")
    refused = {"clash": ("refused", "cannot-apply", 0, 1)}
    assert rows(preview(kube, document, folder)) == refused | {"web": ("stale", "not-stored", 0, 1)}
    kube.apply(document)
    wait_for(lambda: env_of(kube.get("Deployment", "web")), "the controller's write")
    kube.wait_ready("Deployment", "web")
    done = refused | {"web": ("current", None, 1, 0)}
    wait_for(lambda: rows(roll(kube, "status")) == done, "the status to settle")
    put_in_force(kube, graft("strict", env={"MODE": "x"}, onConflict="Fail", failurePolicy="Fail"))
    found = [
        each for each in roll(kube, "why", "deploy/clash").findings if each.get("grafts") == ["Graft/strict"]
    ]
    assert [each["code"] for each in found] == ["conflict"] and "new pods are refused" in found[0]["message"]


def a_restart_waits_for_its_config_and_evicts_only_when_told(kube, folder):
    start(kube, [app(workloads.stateful_set, "db", updateStrategy={"type": "OnDelete"})])
    put_in_force(kube, graft(template=editing(envFrom=[{"configMapRef": {"name": "settings"}}])))
    assert roll(kube, "restart", "g", "--restart-stale").errors == ["missing-config"]
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}})
    assert "--restart-stale" in roll(kube, "restart", "g").finding("stale-graft")["fix"]
    assert roll(kube, "restart", "g", "--restart-stale", "--dry-run").actions == {"db": "changed"}
    assert generations(kube) == {"db": 1}
    report = roll(kube, "restart", "g", "--restart-stale")
    assert report.status == 0 and "envFrom" in kube.pods()[0]["spec"]["containers"][0], report


def a_cluster_graft_is_rolled_and_so_is_a_value_that_it_drops(kube, folder):
    start(kube, [app(workloads.deployment, "web", replicas=2)])
    match = {"namespaces": [kube.namespace]}
    put_in_force(kube, graft("wide", kind="ClusterGraft", env={"A": "1", "B": "2"}, match=match))
    wait_grafted(kube, workloads.pod(), B="2")
    assert rows(roll(kube, "status", "wide", "-A")) == {"web": ("stale", "older", 0, 2)}
    assert roll(kube, "restart", "clustergraft/wide", "-A").actions == {"web": "changed"}
    edit = graft("wide", kind="ClusterGraft", env={"A": "1"}, match=match)
    assert rows(preview(kube, edit, folder)) == {"web": ("stale", "not-stored", 0, 2)}
    put_in_force(kube, edit)
    wait_for(
        lambda: env_of(kube.create(workloads.pod(), dry_run=True)) == {"A": "1"}, "the edit at admission"
    )
    assert rows(roll(kube, "status", "wide", "-A")) == {"web": ("stale", "older", 0, 2)}
    assert "env[B]" in roll(kube, "why", "deploy/web").finding("stale-graft")["message"]
    assert roll(kube, "restart", "clustergraft/wide", "-A").actions == {"web": "changed"}
    assert rows(roll(kube, "status", "wide", "-A")) == {"web": ("current", None, 2, 0)}


def test_stored_grafts(private_cluster, tmp_path):
    admin = private_cluster
    home = install_rights(admin)
    excluded, outage, guarded = (admin.new_namespace() for _ in range(3))
    server = Server(home, tmp_path, f"--exclude-namespace={excluded.namespace}").start()
    scenarios = (
        a_preview_agrees_with_the_server_and_a_restart_mends_it,
        a_restart_halts_and_a_rerun_goes_no_further,
        a_template_graft_is_previewed_refused_and_delivered,
        a_restart_waits_for_its_config_and_evicts_only_when_told,
        a_cluster_graft_is_rolled_and_so_is_a_value_that_it_drops,
    )
    put_in_force(guarded, graft(env={"MODE": "on"}, failurePolicy="Fail"))
    document = put_in_force(outage, graft(env={"MODE": "on"}))
    side_by_side(
        lambda case: case[0](case[1], tmp_path), [(each, admin.new_namespace()) for each in scenarios]
    )

    excluded.create(workloads.pod())
    report = preview(excluded, graft(env={"MODE": "on"}), tmp_path)
    assert rows(report) == {} and excluded.namespace in report.finding("no-match")["message"]

    server.stop()
    start(outage, [app(workloads.deployment, "web")])
    assert rows(roll(outage, "status", document["metadata"]["name"])) == {"web": ("stale", "missed", 0, 1)}
    report = roll(outage, "restart", "g")
    assert (report.status, report.actions) == (1, {"web": "skipped"}) and generations(outage) == {"web": 1}
    assert "podgraft was probably down" in roll(outage, "why", "deploy/web").finding("stale-graft")["message"]
    guarded.create(app(workloads.deployment, "web"))
    wait_for(lambda: rows(roll(guarded, "status"))["web"][:2] == ("refused", "pods-refused"), "the refusal")
    named = [
        each for each in roll(guarded, "why", "deploy/web").findings if each.get("grafts") == ["Graft/g"]
    ]
    assert [each["severity"] for each in named] == ["error"] and "does not answer" in named[0]["message"]
