"""The generated Job and its rights. test_patch_job.py runs it."""

import pytest
import yaml

from tests.cluster.relay import relay
from tests.live.helpers import env_of, graft_file, run, setting
from tests.support.waiting import wait_for
from tests.support.workloads import daemon_set, deployment

AWKWARD = '{{ .Values.x }} $(HOME) $$ "no"\n  # é'


def hook(*args):
    report = run("hook", "--image", "example.com/podgraft:1", *args)
    assert report.status == 0, report.stderr
    return report.stdout


def by_kind(text):
    return {obj["kind"]: obj for obj in yaml.safe_load_all(text) if obj}


def rights(text):
    return {
        (obj["metadata"].get("namespace"), rule["resources"][0], *rule.get("resourceNames", ())): rule[
            "verbs"
        ]
        for obj in yaml.safe_load_all(text)
        for rule in obj.get("rules", ())
    }


def command_of(job, folder):
    """What the Job's container would run, with its volume in `folder`."""
    template = job["spec"]["template"]
    (folder / "grafts.yaml").write_text(template["metadata"]["annotations"]["podgraft.dev/grafts"])
    return [word.replace("/etc/podgraft", str(folder)) for word in template["spec"]["containers"][0]["args"]]


@pytest.mark.parametrize(
    ("match", "flags", "expected"),
    [
        (
            {"kinds": ["DaemonSet"], "names": ["b", "a"]},
            ["-n", "x"],
            {("x", "daemonsets", "a", "b"): ["get", "patch"], ("x", "pods"): ["list"]},
        ),
        (
            {"kinds": ["StatefulSet"], "names": ["db-*"]},
            ["--restart-stale"],
            {
                (None, "statefulsets"): ["get", "list", "patch"],
                (None, "pods"): ["list"],
                (None, "pods/eviction"): ["create"],
            },
        ),
        ({}, ["-n", "x", "deploy/a", "--no-wait"], {("x", "deployments", "a"): ["get", "patch"]}),
        ({}, ["-n", "x", "cj/a", "--job-namespace", "y"], {("x", "cronjobs", "a"): ["get", "patch"]}),
    ],
)
def test_the_role_is_the_least_for_the_graft(tmp_path, match, flags, expected):
    assert rights(hook("-g", graft_file(tmp_path, match=match, template=setting(A="1")), *flags)) == expected


@pytest.mark.parametrize("runner", ["argocd", "helm", "plain"])
def test_the_pod_passes_restricted_pod_security(api, runner):
    strict = api.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    text = hook("deploy/web", "--env=A=1", "--for", runner, "--pull-secret=registry")
    assert strict.kubectl("apply", "--validate=strict", "-f", "-", input=text).stderr == ""
    template = by_kind(text)["Job"]["spec"]["template"]
    strict.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": template["spec"]})
    assert "command" not in template["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("flags", "phase", "job_wave", "rights_wave"),
    [
        ([], "PostSync", None, None),
        (["--wave=3"], "PostSync", "3", None),
        (["--phase=Sync"], "Sync", None, None),
        (["--phase=Sync", "--wave", "-2"], "Sync", "-2", "-2"),
    ],
)
def test_an_argo_cd_hook_never_runs_before_its_rights(flags, phase, job_wave, rights_wave):
    objects = by_kind(hook("deploy/web", "--env=A=1", "--for=argocd", *flags))
    marks = {kind: obj["metadata"].get("annotations", {}) for kind, obj in objects.items()}
    assert [mark.get("argocd.argoproj.io/hook") for mark in marks.values()] == [None, None, None, phase]
    waves = [mark.get("argocd.argoproj.io/sync-wave") for mark in marks.values()]
    assert waves == [rights_wave] * 3 + [job_wave]


@pytest.mark.parametrize("flags", ["--phase=Sync", "--for=helm --wave=0", f"--for=argocd --wave={2**63}"])
def test_a_phase_or_wave_that_nothing_would_heed_is_refused(flags):
    report = run("hook", "--image=podgraft:1", "deploy/web", "--env=A=1", *flags.split())
    assert (report.status, report.stdout) == (2, "") and "--wave" in report.stderr


def test_an_edited_graft_puts_the_argo_cd_application_out_of_sync():
    def compared(value):
        objects = by_kind(hook("deploy/web", f"--env=A={value}", "--for=argocd"))
        return [obj for kind, obj in objects.items() if kind != "Job"]

    assert compared(1) == compared(1) != compared(2)


def test_a_plain_job_can_be_applied_again_after_an_edit(api):
    for value in "12":
        api.apply(hook("deploy/web", f"--env=A={value}"))
    assert (len(api.list("Job")), len(api.list("Role"))) == (2, 1)


def test_hooks_for_different_workloads_do_not_share_a_name():
    choices = ["deploy/a", "deploy/b", "-la=b", "-la=c", "deploy/a -nx", "deploy/a -ny", f"deploy/{'a' * 99}"]
    jobs = [
        by_kind(hook("--env=A=1", "--for=argocd", "--job-namespace=ops", *c.split()))["Job"] for c in choices
    ]
    names = {job["metadata"]["name"] for job in jobs}
    assert len(names) == len(choices) and max(map(len, names)) <= 63


def test_a_graft_passes_through_a_helm_chart_unharmed(api, tmp_path):
    api.create(deployment())
    second = graft_file(tmp_path, template=setting(B="---"))
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    (tmp_path / "templates/podgraft.yaml").write_text(
        hook("deploy/web", f"--env=A={AWKWARD}", "-g", second, "--for=helm")
    )
    api.helm("install", "shop", tmp_path, "--no-hooks")
    job = by_kind(api.helm("get", "hooks", "shop").stdout)["Job"]
    assert run(*command_of(job, tmp_path), "--no-wait", "--kubeconfig", api.kubeconfig).status == 0
    assert env_of(api) == {"A": AWKWARD, "B": "---"}


def test_a_cluster_graft_works_under_its_own_cluster_role(api, tmp_path):
    other = api.new_namespace({"hooked-by": api.namespace})
    other.create(deployment())
    match = {"kinds": ["Deployment"], "namespaceSelector": {"matchLabels": {"hooked-by": api.namespace}}}
    graft = graft_file(tmp_path, kind="ClusterGraft", match=match, template=setting(A="1"))
    objects = by_kind(hook("-g", graft, "--job-namespace", api.namespace, "--no-wait"))
    for kind, obj in objects.items():
        api.create(obj)
        api.on_exit(lambda kind=kind, obj=obj: api.delete(kind, obj["metadata"]["name"]))
    account = f"--as=system:serviceaccount:{api.namespace}:{objects['ServiceAccount']['metadata']['name']}"
    command = (*command_of(objects["Job"], tmp_path), account, "--kubeconfig", api.kubeconfig)
    wait_for(lambda: run(*command).status == 0, "the role to take effect", timeout=60)
    assert env_of(other) == {"A": "1"}


def test_each_verb_of_the_role_is_used_and_needed(cluster, tmp_path):
    # It fits no node, so the rollout is over at once.
    cluster.create(daemon_set(nodeSelector={"no": "node"}))
    objects = by_kind(hook("ds/web", "--toleration=a:NoSchedule"))
    rules, command = objects["Role"]["rules"], command_of(objects["Job"], tmp_path)
    granted = {(verb, rule["resources"][0]) for rule in rules for verb in rule["verbs"]}
    assert len(granted) == 3
    for verb, resource in granted:
        fewer = [rule | {"verbs": [other for other in rule["verbs"] if other != verb]} for rule in rules]
        report = run(*command, "--kubeconfig", cluster.user([r for r in fewer if r["verbs"]]).kubeconfig)
        assert (report.status, f"cannot {verb} {resource}" in report.stderr) == (3, True)
    with relay(cluster.user(rules), tmp_path) as server, cluster.network():
        assert run(*command, "--kubeconfig", server.kubeconfig).status == 0
    used = {(seen.method, seen.path.partition(f"/{cluster.namespace}/")[2]) for seen in server.seen}
    assert {("GET", "daemonsets/web"), ("PATCH", "daemonsets/web"), ("GET", "pods")} <= used


def test_grafts_too_large_for_an_annotation_are_refused(tmp_path):
    report = run("hook", "ds/a", "--image=i", "-g", graft_file(tmp_path, template=setting(A="x" * 140_000)))
    assert (report.status, "128 KiB" in report.stderr) == (2, True)
