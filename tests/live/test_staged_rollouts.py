"""Canaries, rollbacks and stuck StatefulSets under `apply` and `remove`, on running pods."""

from concurrent.futures import ThreadPoolExecutor

from tests.live.helpers import graft_file, roll, setting, side_by_side, write
from tests.server.controller.fleets import FAULTS, app, generations, modes, start, touched_since, wait_well
from tests.support import workloads
from tests.support.waiting import wait_for


def a_failed_edit_returns_the_canary_to_the_graft_as_it_was(kube, folder):
    start(kube, [app(workloads.stateful_set, name) for name in "ab"])
    good = graft_file(folder, template=setting(MODE="good"), rollout={"canary": 1, "soak": "1s"})
    assert roll(kube, "apply", "--all", "-g", good).status == 0
    before, record = generations(kube), kube.get("StatefulSet", "a")["metadata"]["annotations"]
    bad = graft_file(folder, template=setting(MODE="bad"), rollout={"canary": 1}, **FAULTS["pull"])
    report = roll(kube, "apply", "--all", "-g", bad, "--on-failure=rollback")
    assert (report.status, report.errors) == (1, ["rollout-stuck", "stopped"]), report
    assert report.finding("rolled-back")["object"].endswith("/a") and "evicted a-0" in report.stderr
    assert (touched_since(kube, before), modes(kube)) == (["a"], {"a": "good", "b": "good"})
    assert kube.get("StatefulSet", "a")["metadata"]["annotations"] == record
    wait_well(kube)


def remove_frees_a_stateful_set_or_gives_the_command(kube, folder):
    start(kube, [app(workloads.stateful_set, name) for name in "ab"])
    assert (
        roll(kube, "apply", "--all", "-g", graft_file(folder, **FAULTS["pull"])).errors
        == ["rollout-stuck"] * 2
    )
    assert roll(kube, "remove", "g", "sts/a").status == 0
    rules = [
        {"apiGroups": ["apps", ""], "resources": ["statefulsets", "pods"], "verbs": ["get", "list", "patch"]}
    ]
    report = roll(kube.user(rules), "remove", "g", "sts/b")
    assert report.finding("rollout-stuck")["fix"] == f"kubectl -n {kube.namespace} delete pod b-0"


def a_workload_that_was_failing_before_stops_nothing(kube, folder):
    start(kube, [app(workloads.deployment, "b")])
    kube.create(
        workloads.deployment(
            "a", containers=[workloads.container(image="test.local/absent:1", imagePullPolicy="Never")]
        )
    )
    wait_for(lambda: "ErrImageNeverPull" in str(kube.pods("app=a")), "the pod to fail")
    report = roll(kube, "apply", "--all", "--env=MODE=good", "--parallel=1")
    assert (report.status, report.errors, report.actions["b"]) == (1, ["rollout-stuck"], "changed")


def a_failure_after_the_soak_halts_the_run_and_rolls_back(kube, folder):
    never_pulled = [workloads.container(imagePullPolicy="Never")]
    start(
        kube,
        [
            workloads.deployment(name, containers=never_pulled, terminationGracePeriodSeconds=1)
            for name in "abc"
        ],
    )
    # This keeps the run at b until a has failed.
    kube.patch("Deployment", "b", {"spec": {"minReadySeconds": 500}})
    command = ("apply", "--all", "--env=MODE=good", "--parallel=1", "--on-failure=rollback")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(roll, kube, *command)
        wait_for(lambda: modes(kube)["b"], "a to pass its soak")
        broken = [{"op": "replace", "path": "/spec/containers/0/image", "value": "test.local/absent:1"}]
        for pod in kube.pods("app=a"):
            kube.patch("Pod", pod["metadata"]["name"], broken)
        wait_for(lambda: "ErrImageNeverPull" in str(kube.pods("app=a")), "the pod to fail")
        kube.patch("Deployment", "b", {"spec": {"minReadySeconds": 0}})
    report = run.result()
    assert (report.status, report.errors, report.actions["c"]) == (1, ["rollout-stuck", "stopped"], "skipped")
    assert report.finding("stopped")["object"].endswith("/a") and set(modes(kube).values()) == {None}


def test_on_running_pods(cluster, tmp_path_factory):
    scenarios = [
        a_failed_edit_returns_the_canary_to_the_graft_as_it_was,
        remove_frees_a_stateful_set_or_gives_the_command,
        a_workload_that_was_failing_before_stops_nothing,
        a_failure_after_the_soak_halts_the_run_and_rolls_back,
    ]
    cases = [(scenario, cluster.new_namespace(), tmp_path_factory.mktemp("graft")) for scenario in scenarios]
    side_by_side(lambda case: case[0](*case[1:]), cases)


def test_a_selector_that_picks_no_canary_changes_nothing(api, tmp_path):
    api.create(workloads.deployment())
    rollout = {"canary": 1, "canarySelector": {"matchLabels": {"tier": "test"}}}
    report = roll(api, "apply", "--all", "-g", graft_file(tmp_path, template=setting(A="1"), rollout=rollout))
    assert (report.status, report.actions, report.errors) == (1, {"web": "skipped"}, ["stopped"])


def test_a_sidecar_that_a_quota_would_block_is_not_written(api, tmp_path):
    api.create(
        workloads.deployment(containers=[workloads.container(resources={"limits": {"memory": "1Gi"}})])
    )
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    api.create(quota | {"spec": {"hard": {"limits.memory": "8Gi"}}})
    command = ("apply", "--all", "-g", graft_file(tmp_path, sidecars=[{"name": "s", "image": "s"}]))
    report = write(api, *command)
    assert (report.actions, report.errors) == ({"web": "refused"}, ["namespace-limits"])
    assert write(api, *command, "--force").actions == {"web": "changed"}


def test_a_change_that_pod_security_would_refuse_is_not_written(api, tmp_path):
    strict = api.new_namespace({"pod-security.kubernetes.io/enforce": "baseline"})
    strict.create(workloads.deployment())
    report = write(strict, "apply", "--all", "-g", graft_file(tmp_path, template={"spec": {"hostPID": True}}))
    assert (report.actions, report.errors) == ({"web": "refused"}, ["pod-security"])
