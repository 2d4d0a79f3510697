"""What `apply` writes, and where, on a real API server."""

import re
import shlex

import pytest

from tests.cluster.relay import relay
from tests.live.helpers import RECORD, editing, env_of, graft_file, run, setting, template_of, write
from tests.support.commands import ROOT
from tests.support.waiting import wait_for
from tests.support.workloads import container, daemon_set, deployment, job, pod, stateful_set, template

EVERY_WEB = {"names": ["web*"]}


def labelled(workload, **labels):
    return workload | {"metadata": workload["metadata"] | {"labels": labels}}


def test_one_guarded_write_and_then_only_lists(api, tmp_path):
    for workload in (deployment("web-a"), stateful_set("web-b"), daemon_set("web-c"), deployment("other")):
        api.create(workload)
    sidecars = [container("shipper")]
    graft = graft_file(tmp_path, match=EVERY_WEB, template=setting(A="1"), sidecars=sidecars)
    with relay(api, tmp_path) as server:
        first = write(server, "apply", "-g", graft)
        assert (first.status, first.actions) == (0, dict.fromkeys(["web-a", "web-b", "web-c"], "changed"))
        writes = [seen for seen in server.seen if seen.method == "PATCH" and "dryRun" not in seen.query]
        assert len(writes) == 3
        server.seen.clear()
        assert set(write(server, "apply", "-g", graft).actions.values()) == {"unchanged"}
    assert all(seen.method == "GET" for seen in server.seen)
    assert {seen.path for seen in server.seen if "limit" not in seen.query} <= {"/version"}
    assert f"context test, namespace {api.namespace}" in first.stderr
    assert (env_of(api, "web-a"), env_of(api, "other")) == ({"A": "1"}, {})


def test_a_conflict_is_planned_again(api, tmp_path):
    api.create(deployment())
    theirs = [{"op": "add", "path": "/spec/template/spec/containers/0", "value": container("first")}]

    def get_in_between(seen):
        if seen.method == "PATCH" and theirs:
            api.patch("Deployment", "web", [theirs.pop()])

    with relay(api, tmp_path) as server:
        server.before = get_in_between
        assert write(server, "apply", "deploy/web", "--env", "A=1", "-c", "app").actions == {"web": "changed"}
    containers = template_of(api)["spec"]["containers"]
    assert [(each["name"], "env" in each) for each in containers] == [("first", False), ("app", True)]


@pytest.mark.parametrize("target", ["deploy/web", "--all"])
def test_a_dry_run_shows_the_servers_result_and_stores_nothing(api, target):
    before = api.create(deployment())
    report = run("apply", target, "--env", "A=1", "--dry-run", "--kubeconfig", api.kubeconfig)
    assert report.status == 0
    assert f"Deployment/{api.namespace}/web changed (dry run)" in report.stdout
    added = [line[1:].strip() for line in report.stdout.splitlines() if re.match(r"[+-][^+-]", line)]
    assert added == ["env:", "- name: A", 'value: "1"']
    assert api.get("Deployment", "web") == before


def test_an_edited_graft_is_pruned_and_a_workload_it_left_is_cleaned(api, tmp_path):
    api.create(deployment("web-a"))
    original = api.create(stateful_set("web-b"))["spec"]["template"]
    write(api, "apply", "-g", graft_file(tmp_path, match=EVERY_WEB, template=setting(A="1", B="2")))
    narrower = graft_file(tmp_path, match={"kinds": ["Deployment"]}, template=setting(B="3"))
    assert write(api, "apply", "-g", narrower).actions == {"web-a": "changed", "web-b": "changed"}
    assert env_of(api, "web-a") == {"B": "3"}
    cleaned = api.get("StatefulSet", "web-b")
    assert cleaned["spec"]["template"] == original
    assert RECORD not in cleaned["metadata"].get("annotations", {})


def test_every_kind_with_a_template_is_reached_and_an_owned_one_is_left(api):
    cron = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job()["spec"]}}
    api.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "cron"}, "spec": cron})
    api.create(
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "t"}, "template": template("t")}
    )
    api.create(deployment("bare") | {"kind": "ReplicaSet"})
    uid = api.create(deployment())["metadata"]["uid"]
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "controller": True}
    api.create(deployment() | {"kind": "ReplicaSet", "metadata": {"name": "old", "ownerReferences": [owner]}})
    api.create(pod("p"))
    report = write(api, "apply", "--all", "--env", "A=1")
    assert (report.status, report.actions) == (0, dict.fromkeys(["web", "cron", "bare", "t"], "changed"))
    named = write(api, "apply", "rs/old", "--env", "A=1")
    assert (named.status, named.actions) == (1, {"old": "skipped"})
    assert "Deployment/web" in named.finding("no-match")["message"]


def test_a_selector_chooses_by_the_workloads_labels(api):
    api.create(labelled(deployment("a"), tier="web"))
    api.create(deployment("b"))
    assert write(api, "apply", "-l", "tier=web", "--env", "A=1").actions == {"a": "changed"}
    broken = write(api, "apply", "-l", "tier in", "--env", "A=1")
    assert (broken.status, "-l 'tier in'" in broken.stderr) == (2, True)


def test_each_graft_stays_in_its_own_namespace(api, tmp_path):
    other = api.new_namespace({"chosen-by": api.namespace})
    for kube in (api, other):
        kube.create(deployment())
    selector = {"namespaceSelector": {"matchLabels": {"chosen-by": api.namespace}}}
    graft_file(tmp_path, "here", match=EVERY_WEB, template=setting(HERE="1"))
    graft_file(tmp_path, "there", namespace=other.namespace, match=EVERY_WEB, template=setting(THERE="1"))
    graft_file(tmp_path, "wide", kind="ClusterGraft", match=selector, template=setting(WIDE="1"))
    report = write(api, "apply", "-g", tmp_path)
    assert (report.status, "all namespaces" in report.stderr) == (0, True)
    assert (set(env_of(api)), set(env_of(other))) == ({"HERE"}, {"THERE", "WIDE"})


def test_a_graft_that_matches_nothing_says_so(api, tmp_path):
    api.create(deployment("other"))
    graft = graft_file(tmp_path, match=EVERY_WEB, template=setting(A="1"))
    listed, named = write(api, "apply", "-g", graft), write(api, "apply", "-g", graft, "deploy/other")
    assert (listed.status, listed.finding("no-match")["severity"]) == (0, "warning")
    assert (named.status, named.actions, named.errors) == (1, {"other": "skipped"}, ["no-match"])


def test_a_mistyped_container_or_namespace_is_no_success(api):
    api.create(deployment("web"))
    named = write(api, "apply", "deploy/web", "--env", "A=1", "-c", "ap")
    assert (named.status, named.actions, named.errors) == (1, {"web": "skipped"}, ["no-match"])
    listed = run("apply", "--all", "--env=A=1", "-n", "shpo", "--kubeconfig", api.kubeconfig)
    assert (listed.status, "there is no namespace shpo" in listed.stderr) == (2, True)


@pytest.mark.parametrize("options", [["--no-wait"], ["--dry-run"], ["--timeout=1ms"]], ids=" ".join)
def test_a_named_target_that_never_comes_is_an_error(api, options):
    report = run("apply", "deploy/web", "--env=A=1", "-ojson", "--kubeconfig", api.kubeconfig, *options)
    assert (report.status, report.actions, report.errors) == (1, {"web": "skipped"}, ["not-found"])


def test_a_changed_config_map_changes_the_template(api, tmp_path):
    api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"A": "1"}})
    api.create(deployment())
    edit = editing(envFrom=[{"configMapRef": {"name": "c"}}])
    command = ("apply", "deploy/web", "-g", graft_file(tmp_path, template=edit, restartOnConfigChange=True))
    assert [write(api, *command).actions["web"] for _ in range(2)] == ["changed", "unchanged"]
    api.patch("ConfigMap", "c", {"data": {"A": "2"}})
    assert write(api, *command).actions == {"web": "changed"}


def test_a_live_pod_takes_what_it_can(api):
    api.create(pod())
    command = ("apply", "pod/web", "--toleration", "a:NoSchedule", "--label", "b=c")
    assert [write(api, *command).actions["web"] for _ in range(2)] == ["changed", "unchanged"]
    assert api.get("Pod", "web")["metadata"]["labels"]["b"] == "c"


def test_the_servers_warning_is_told_with_its_workload(api):
    wary = api.new_namespace({"pod-security.kubernetes.io/warn": "restricted"})
    wary.apply(deployment())
    report = write(wary, "apply", "deploy/web", "--env", "A=1")
    assert (report.status, len(report.findings)) == (0, 1)
    assert "would violate PodSecurity" in report.finding("server-warning")["message"]


def test_a_graft_that_asks_for_nothing_is_not_said_to_have_rolled_out(api):
    api.create(deployment())
    report = run("apply", "deploy/web", "--env=A=1", "-c", "typo", "--kubeconfig", api.kubeconfig)
    assert "names the container typo" in report.stderr and "rolled out" not in report.stderr


def test_an_argo_rollout_is_grafted_like_any_workload(private_api):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Rollout", "plural": "rollouts"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    kind, name = "CustomResourceDefinition", "rollouts.argoproj.io"
    assert "not installed" in write(private_api, "apply", "ro/web", "--env=A=1").stderr
    private_api.create(
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    )
    rollout = deployment() | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    wait_for(lambda: private_api.apply(rollout), "Rollouts to be served")
    assert write(private_api, "apply", "--all", "--env=A=1").actions == {"web": "changed"}
    assert env_of(private_api, kind="Rollout") == {"A": "1"}
    assert write(private_api, "remove", "env-a").actions == {"web": "changed"}
    assert private_api.get("Rollout", "web")["spec"] == rollout["spec"]


def test_the_documented_commands_work(api, tmp_path, monkeypatch):
    page = (ROOT / "docs/apply.md").read_text()
    [graft] = re.findall(r"```yaml\n(.*?)```", page, re.S)
    (tmp_path / "graft.yaml").write_text(graft.replace("namespace: shop", f"namespace: {api.namespace}"))
    monkeypatch.chdir(tmp_path)
    for name in ("web", "web-1"):
        api.create(deployment(name))
    commands = re.findall(r"^podgraft (.*)", "".join(re.findall(r"```sh\n(.*?)```", page, re.S)), re.M)
    assert len(commands) >= 6
    for words in map(shlex.split, commands):
        if words[0] == "hook":
            assert "kind: Job" in run(*words).stdout
        else:
            assert list(write(api, *words).actions.values()) == ["changed"]


def test_the_fix_for_repeated_tolerations_still_works_after_another_edit(api):
    repeated = {"key": "a", "operator": "Exists"}
    api.create(deployment(tolerations=[repeated] * 3))
    fix = write(api, "apply", "deploy/web", "--toleration=b:NoSchedule").finding("duplicate-toleration")[
        "fix"
    ]
    api.patch("Deployment", "web", {"spec": {"replicas": 2}})
    api.run(shlex.split(fix))
    assert [each["key"] for each in template_of(api)["spec"]["tolerations"]] == ["a", "b"]
