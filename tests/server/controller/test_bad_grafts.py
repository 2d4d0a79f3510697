"""Bad grafts against running pods. The scenarios run side by side, each in a namespace of one cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.server.controller.fleets import (
    CANARY,
    FAULTS,
    app,
    generations,
    modes,
    specs,
    staged,
    start,
    ten_workloads,
    touched_since,
    wait_at_rest,
    wait_reason,
    wait_well,
)
from tests.server.harness import Server, condition, env_of, graft, install_rights, labelled, wait_grafted
from tests.support import clusters, workloads
from tests.support.commands import ROOT
from tests.support.docs import plain, transcript
from tests.support.images import image_from_directory, install_busybox
from tests.support.waiting import wait_for

EXAMPLE = ROOT / "examples/bad-graft-canary"
CAUSES = {"pull": "cannot get its image", "crash": "crash loop", "unready": "Deployment/"}


def ten_workloads_meet(fault, kube, folder):
    start(kube, ten_workloads())
    if fault == "unready":
        # It would be ten minutes by default.
        for number in range(6):
            kube.patch("Deployment", f"web-{number}", {"spec": {"progressDeadlineSeconds": 15}})
    wait_well(kube)
    original, before, began = specs(kube), generations(kube), time.monotonic()

    document = kube.apply(staged(**FAULTS[fault], rollout=CANARY))
    stored = wait_at_rest(kube, document, "RolledBack")
    wait_well(kube)
    print(f"{fault}: the canary was well again after {time.monotonic() - began:.0f} s")
    assert touched_since(kube, before) == ["web-0"] and specs(kube) == original
    assert f"Deployment/{kube.namespace}/web-0 failed" in condition(stored, "Degraded")["message"]
    assert CAUSES[fault] in condition(stored, "Degraded")["message"]
    assert [condition(stored, kind)["status"] for kind in ("Applied", "Stalled")] == ["False", "True"]

    # A new revision of the same fault, with the default policy.
    before = generations(kube)
    kube.apply(staged(**FAULTS[fault], priority=1))
    wait_at_rest(kube, document, "Halted")
    assert touched_since(kube, before) == ["web-0", "web-1", "web-2"]
    newcomer = kube.create(app(workloads.deployment, "new"), dry_run=True)
    assert newcomer["spec"]["template"]["spec"] == original["web-0"]
    reasons = {event["reason"] for event in kube.list("Event") if event["involvedObject"]["kind"] == "Graft"}
    assert {"TrialStarted", "RolledBack", "Halted"} <= reasons

    if fault == "pull":
        kube.apply(staged(env={"MODE": "good"}))
        stored = wait_reason(kube, document, "Applied", "Applied")
        assert set(modes(kube).values()) == {"good"} and not condition(stored, "Stalled")
        assert {env_of(pod)["MODE"] for pod in kube.pods()} == {"good"}


def an_owner_rolls_a_graft_back_in_or_out(kube, folder):
    def wait_modes(db, web):
        wait_for(lambda: modes(kube) == {"db": db, "web": web}, f"the modes {db} and {web}")

    def deliver(mode):
        document = kube.apply(staged(env={"MODE": mode}, rollout={"soak": "0s"}))
        wait_reason(kube, document, "Applied", "Applied")

    def undo(*flags):
        for workload in ("sts/db", "deploy/web"):
            kube.kubectl("rollout", "undo", workload, *flags)

    start(kube, [app(workloads.stateful_set, "db"), app(workloads.deployment, "web")])
    deliver("first")
    undo("--to-revision=1")
    wait_modes("first", "first")
    deliver("second")
    undo()
    wait_modes("second", "second")
    kube.delete("Graft", "g")
    wait_modes(None, None)
    wait_well(kube)

    # Only a Deployment's record comes back with its template.
    undo()
    wait_modes("second", None)
    [warning] = wait_for(lambda: [e for e in kube.list("Event") if "will not take it back" in e["message"]])
    assert warning["involvedObject"]["name"] == "db" and "Graft/g had changed" in warning["message"]
    print(warning["message"])
    kube.kubectl(*warning["message"].partition("kubectl ")[2].split())
    wait_modes(None, None)


def a_failed_edit_returns_a_stateful_set_to_the_last_good_revision(kube, folder):
    start(kube, [app(workloads.stateful_set, "db")])
    rollout = CANARY | {"soak": "8s"}
    document = kube.apply(staged(env={"MODE": "good"}, rollout=rollout))
    wait_reason(kube, document, "Applied", "Applied")
    kube.apply(staged(env={"MODE": "bad"}, **FAULTS["pull"], rollout=rollout))
    wait_at_rest(kube, document, "RolledBack")
    wait_well(kube)
    assert [env_of(pod) for pod in kube.pods()] == [{"MODE": "good"}]
    assert env_of(kube.create(workloads.deployment("new"), dry_run=True)) == {"MODE": "good"}


def a_stateful_set_comes_back_when_the_graft_is_deleted(kube, folder):
    start(kube, [app(workloads.stateful_set, "db")])
    wait_at_rest(kube, kube.apply(staged(**FAULTS["pull"])), "Halted")
    kube.delete("Graft", "g")
    wait_for(lambda: "initContainers" not in specs(kube)["db"], "the removal")
    wait_well(kube)


def a_workload_that_was_unwell_before_halts_nothing(kube, folder):
    start(kube, [app(workloads.deployment, "web")])
    broken = app(workloads.deployment, "broken", strategy={"type": "Recreate"})
    broken["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "test.local/absent:1",
        "imagePullPolicy": "Never",
    }
    kube.create(broken)
    wait_for(lambda: "ErrImageNeverPull" in str(kube.pods("app=broken")), "the pod to fail")
    document = kube.apply(staged(env={"MODE": "good"}, rollout={"onFailure": "Rollback"}))
    stored = wait_reason(kube, document, "Applied", "UnwellBefore", "/broken")
    assert condition(stored, "Degraded")["status"] == "False" and set(modes(kube).values()) == {"good"}


def pods_that_fail_or_are_refused_degrade_a_pod_graft(kube, folder):
    document = kube.apply(graft(**FAULTS["crash"]))
    wait_grafted(kube, workloads.pod(), MODE="crash")
    kube.create(app(workloads.deployment, "web"))
    stored = wait_reason(kube, document, "Degraded", "PodsFailing", "crash loop")
    assert (condition(stored, "Applied")["status"], condition(stored, "Stalled")) == ("False", {})
    assert stored["status"]["failingPods"] == 1

    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    kube.create(quota | {"spec": {"hard": {"pods": "0"}}})
    for make in (workloads.stateful_set, workloads.deployment):
        refused = kube.create(app(make, "more"))
        wait_reason(kube, document, "Degraded", "PodsRefused", f"{refused['kind']}/{kube.namespace}/more")
    wait_reason(kube, document, "Degraded", "PodsRefused", "exceeded quota: q")


def a_job_that_gets_no_pod_degrades_its_grafts_until_it_does(kube, folder):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    kube.create(quota | {"spec": {"hard": {"pods": "0"}}})
    nightly = {
        "schedule": "0 0 * * *",
        "suspend": True,
        "jobTemplate": {"spec": workloads.job("nightly")["spec"]},
    }
    kube.create(
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": nightly}
    )
    on_pods = kube.apply(graft("pods", env={"A": "1"}, match=labelled(app="work")))
    on_templates = kube.apply(staged(env={"B": "1"}, match=labelled(app="nightly")))
    wait_reason(kube, on_templates, "Applied", "Applied")
    kube.create(workloads.job("work"))
    kube.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
    for document, name in ((on_pods, "work"), (on_templates, "tonight")):
        stored = wait_reason(kube, document, "Degraded", "PodsRefused", "exceeded quota: q")
        assert f"Pods of Job/{kube.namespace}/{name} cannot" in condition(stored, "Applied")["message"]
    kube.delete("ResourceQuota", "q")
    for document in (on_pods, on_templates):
        wait_reason(kube, document, "Degraded", "NoFailure")


def the_example_prints_what_its_readme_shows(kube, folder):
    install_busybox(folder)
    kube.load_image(image_from_directory("docker.io/library/busybox:1.37", folder))
    steps = transcript((EXAMPLE / "README.md").read_text())
    assert len(steps) == 9
    # A new API server builds its OpenAPI document on first use, and a busy one outlasts kubectl's patience.
    wait_for(lambda: kube.kubectl("apply", "--dry-run=client", "-f", EXAMPLE / "workloads.yaml"), timeout=300)
    for command, shown in steps:
        done = kube.run(["sh", "-c", command], cwd=EXAMPLE, timeout=400)
        assert plain(shown) in plain(done.stdout.replace(kube.namespace, "default"))


SCENARIOS = {f"ten_workloads_meet_{fault}": partial(ten_workloads_meet, fault) for fault in FAULTS} | {
    scenario.__name__: scenario
    for scenario in (
        an_owner_rolls_a_graft_back_in_or_out,
        a_failed_edit_returns_a_stateful_set_to_the_last_good_revision,
        a_stateful_set_comes_back_when_the_graft_is_deleted,
        a_workload_that_was_unwell_before_halts_nothing,
        pods_that_fail_or_are_refused_degrade_a_pod_graft,
        a_job_that_gets_no_pod_degrades_its_grafts_until_it_does,
        the_example_prints_what_its_readme_shows,
    )
}


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    chosen = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    folder = tmp_path_factory.mktemp("scenario")
    with clusters.private(pods=True) as admin, ThreadPoolExecutor(len(chosen)) as pool:
        home = install_rights(admin, "--set=evictStuckPods=true")
        server = Server(home, tmp_path_factory.mktemp("serve"), "--evict-stuck-pods").start()
        yield {name: pool.submit(SCENARIOS[name], admin.new_namespace(), folder) for name in chosen}
        assert [line for line in server.logs() if line["level"] == "error"] == []


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(outcomes, name):
    outcomes[name].result()
