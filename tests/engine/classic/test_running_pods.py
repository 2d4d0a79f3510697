"""The support matrix in docs/sidecars.md: the same grafts, on running pods, on three clusters."""

import pytest

from tests.engine.classic.journal import journal_on
from tests.engine.classic.scenes import SCENES, Stage, status_of
from tests.support import clusters
from tests.support.images import BUSYBOX
from tests.support.waiting import wait_for

# Far below the pods' grace periods, so nothing passes by being killed at the end of one.
SOON = 120


@pytest.fixture(scope="module", params=[clusters.V1_25, clusters.V1_29_GATE_OFF, clusters.V1_34], ids=str)
def stage(request):
    with clusters.shared(request.param, pods=True) as kube, journal_on(kube) as journal:
        stage = Stage(kube, journal)
        assert stage.native == (request.param == clusters.V1_34)
        for scene in SCENES:
            scene(stage)
        yield stage


def exit_code(stage, job):
    return status_of(stage.pod_of(job), "app")["state"]["terminated"]["exitCode"]


def test_an_app_that_waits_for_its_image_or_secret_is_not_taken_for_one_that_has_ended(stage):
    def wait_until_held_up_by(reason):
        wait_for(lambda: reason in str(status_of(stage.pod_of("late"), "app")), reason, 400)

    name = stage.pod_of("late")["metadata"]["name"]
    wait_until_held_up_by("ErrImageNeverPull")
    stage.kube.patch(
        "Pod", name, {"spec": {"containers": [{"name": "app", "image": BUSYBOX}]}}, strategic=True
    )
    wait_until_held_up_by("CreateContainerConfigError")
    stage.kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "late"}})
    # Any change makes the kubelet try again now.
    stage.kube.patch("Pod", name, {"metadata": {"labels": {"try": "now"}}})
    assert stage.outcome("late") == "Complete"
    assert stage.journal.events("late") == ["app-reaches-sidecar", "sidecar-stops"]


def test_sidecars_start_in_order_and_stop_in_reverse_after_the_app(stage):
    kube, journal = stage.kube, stage.journal
    journal.time_of("order", "app-starts")
    kube.wait_ready("Pod", "order")
    assert journal.events("order") == [
        *(f"{name}-{step}" for name in ("exec", "http", "tcp") for step in ("starts", "ready")),
        "app-starts",
    ]
    assert kube.kubectl("logs", "order").stdout == "from the app\n"
    assert kube.exec("order", "sh", "-c", "id -u; ls /shared").splitlines() == ["1000", "post start", "text"]

    kube.delete("Pod", "order")
    journal.time_of("order", "exec-stops")
    assert journal.events("order")[7:] == [
        *("own-pre-stop", "app-reaches-sidecar", "app-stops"),
        *("tcp-stops", "http-stops", "exec-stops"),
    ]


def test_a_sidecar_that_fails_its_liveness_probe_is_restarted_without_waiting_for_the_app(stage):
    stage.kube.wait_ready("Pod", "liveness", 400)
    stage.kube.exec("liveness", "rm", "/tmp/alive", container="sidecar")
    wait_for(lambda: stage.journal.events("liveness") == ["starts", "starts"], "a restart", SOON)
    assert status_of(stage.pod_of("liveness"), "app")["restartCount"] == 0


def test_a_job_fails_when_its_app_is_killed(stage):
    assert (stage.outcome("killed"), exit_code(stage, "killed")) == ("Failed", 137)


@pytest.mark.parametrize(
    ("job", "outcome", "code"), [("cron", "Complete", 0), ("three", "Failed", 3), ("host-pid", "Complete", 0)]
)
def test_a_job_ends_with_its_apps_result(stage, job, outcome, code):
    assert (stage.outcome(job), exit_code(stage, job)) == (outcome, code)
    assert stage.journal.events(job) == ["app-reaches-sidecar", "sidecar-stops"]
    assert (
        stage.journal.time_of(job, "sidecar-stops") - stage.journal.time_of(job, "app-reaches-sidecar") < SOON
    )


def test_a_job_completes_when_its_app_exits_at_once(stage):
    assert stage.outcome("at-once") == "Complete"


def test_a_job_fails_when_its_app_cannot_start(stage):
    assert (stage.outcome("cannot-start"), exit_code(stage, "cannot-start")) == ("Failed", 128)


def test_a_sidecar_that_exits_is_restarted_and_does_not_fail_the_job(stage):
    assert stage.outcome("crash") == "Complete"


def test_under_on_failure_the_sidecar_stays_through_the_apps_retries(stage):
    assert stage.outcome("retry") == "Complete"
    assert stage.journal.events("retry") == ["app-reaches-sidecar", "app-reaches-sidecar", "sidecar-stops"]


def test_under_on_failure_a_sidecar_that_missed_its_budget_gets_another_try(stage):
    assert stage.outcome("slow") == "Complete"


def test_a_sidecar_that_never_gets_ready_holds_a_classic_job_only_for_the_probes_budget(stage):
    if stage.native:
        wait_for(lambda: stage.journal.events("never-ready")[1:], "the sidecar to be restarted", 400)
        assert set(stage.journal.events("never-ready")) == {"sidecar"}
        assert stage.pod_of("never-ready")["status"]["phase"] == "Pending"
    else:
        assert (stage.outcome("never-ready"), exit_code(stage, "never-ready")) == ("Failed", 4)


def test_no_shell_a_read_only_root_the_restricted_level_and_a_quota(stage):
    assert stage.outcome("locked", stage.locked_down) == "Complete"
    assert stage.locked_down.pods()[0]["status"]["qosClass"] == "Guaranteed"


def test_the_app_finds_the_socket_on_its_first_try_ten_times_out_of_ten(stage):
    form = "native" if stage.native else "classic"
    assert f"socket is a {form} sidecar" in stage.applied.stdout + stage.applied.stderr
    stage.kube.wait_ready("Deployment", "socket", 400)
    pods = stage.kube.pods("app=socket")
    assert len(pods) == 10
    for pod in pods:
        wait_for(lambda pod=pod: stage.kube.logs(pod["metadata"]["name"], "app") == "heard\n", "an answer")
        assert [status_of(pod, name)["restartCount"] for name in ("app", "socket")] == [0, 0]


def test_the_same_sidecar_with_restart_policy_merely_dropped_stays_in_init(stage):
    stage.journal.time_of("dropped", "sidecar")
    is_serving = ["exec", "dropped", "-c", "socket", "--", "test", "-S", "/shared/socket"]
    wait_for(lambda: stage.kube.kubectl(*is_serving), "the socket")
    assert "Init:0/1" in stage.kube.kubectl("get", "pod", "dropped").stdout
    assert stage.journal.events("dropped") == ["sidecar"]
