"""`status` with ClusterGrafts, `-A`, limited rights and mistyped names. No server runs, and no pods."""

import json

from tests.live.helpers import run
from tests.server.harness import graft, install_rights
from tests.support import workloads


def asked(kube, *args):
    return run(*args, "--kubeconfig", kube.kubeconfig, "-o", "json")


def rows(report):
    return [
        (each["object"], each["graft"], each.get("reason")) for each in json.loads(report.stdout)["results"]
    ]


def listing(group, *resources):
    return {"apiGroups": [group], "resources": list(resources), "verbs": ["list"]}


def test_scope_rights_and_typos(private_api):
    admin = private_api
    install_rights(admin)
    shop, lab = admin.new_namespace(), admin.new_namespace()
    for kube in (shop, lab):
        kube.create(workloads.deployment())
    web, other = (f"Deployment/{kube.namespace}/web" for kube in (shop, lab))
    workloads_only = [
        listing("", "pods", "replicationcontrollers", "events"),
        listing("apps", "deployments", "statefulsets", "daemonsets", "replicasets", "controllerrevisions"),
        listing("batch", "jobs", "cronjobs"),
    ]
    blind = shop.user(workloads_only)
    chart_rules = admin.get("ClusterRole", "podgraft-view")["rules"]
    viewer = shop.user(chart_rules, cluster_role="system:aggregate-to-view")
    shop.apply(graft("proxy", env={"A": "1"}))

    for args in (["status"], ["status", "proxy"], ["status", "graft/proxy"], ["restart", "proxy"]):
        report = asked(blind, *args)
        assert (report.status, set(report.errors)) == (1, {"not-checked"}), report
    for names, severity in (([], "warning"), (["proxy"], "warning"), (["graft/proxy"], "note")):
        report = asked(viewer, "status", *names)
        assert (report.status, rows(report)) == (0, [(web, "Graft/proxy", None)]), report
        assert [each["severity"] for each in report.findings if "ClusterGrafts" in each["message"]] == [
            severity
        ]
        assert "Rollouts" not in report.stdout
    for name in ("tracer", "clustergraft/tracer"):
        assert asked(viewer, "status", name).errors == ["not-checked"]
    no_workloads = shop.user([listing("", "pods"), listing("podgraft.dev", "grafts")])
    for command in ("status", "restart"):
        report = asked(no_workloads, command, "graft/proxy")
        assert (report.status, report.errors) == (1, ["not-checked"]), report
    shop.kubectl("annotate", "deploy/web", "podgraft.dev/record=cut off")
    for args in (["status", "proxy"], ["restart", "proxy"], ["restart", "proxy", "deploy/web"]):
        report = asked(shop, *args)
        assert (report.status, report.errors[0]) == (1, "damaged-record"), report
    shop.kubectl("annotate", "deploy/web", "podgraft.dev/record-")

    admin.apply(graft("tracer", kind="ClusterGraft", env={"B": "1"}))
    assert set(rows(asked(shop, "status", "-A"))) == {
        (web, "Graft/proxy", "not-served"),
        (web, "ClusterGraft/tracer", "not-served"),
        (other, "ClusterGraft/tracer", "not-served"),
    }
    assert rows(asked(lab, "status", "tracer")) == [(other, "ClusterGraft/tracer", "not-served")]
    auditor = lab.user(cluster_rules=[*workloads_only, *chart_rules])
    assert rows(asked(auditor, "status")) == [(other, "ClusterGraft/tracer", None)]
    for command in ("status", "restart"):
        for typed in ("tracr", "graft/tracer"):
            assert (
                asked(shop, command, typed).finding("not-found")["fix"] == "did you mean clustergraft/tracer?"
            )
    assert "write --env LEVEL" in asked(shop, "why", "LEVEL").stderr
    for args in (["status"], ["why"], ["restart", "tracer"]):
        report = asked(shop, *args, "-n", "shpo")
        assert report.status == 2 and "there is no namespace shpo" in report.stderr, report

    lab.apply(graft("odd", env={"A": "1"}, match={"when": "not an expression"}))
    assert asked(lab, "status", "odd").errors == ["invalid"]
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Registered",
        "message": "",
        "observedGeneration": 1,
    }
    status = {"status": {"conditions": [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}
    lab.kubectl("patch", "graft/odd", "--subresource=status", "--type=merge", "-p", json.dumps(status))
    assert asked(lab, "status", "odd").errors == ["not-checked"]
