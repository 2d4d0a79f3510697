"""`remove` gives what the owner would have without the graft now, with the real kubectl and Helm."""

import json

import pytest

from tests.live.helpers import RECORD, editing, env_of, graft_file, setting, template_of, write
from tests.live.test_owners import OWNERS, deploy, manifest, toleration_keys
from tests.support.waiting import wait_for
from tests.support.workloads import container, daemon_set, deployment, stateful_set


def severities(report):
    return {
        (found["severity"], found["code"]) for found in report.findings if found["code"] != "other-manager"
    }


@pytest.mark.parametrize("owner", OWNERS)
def test_what_the_owner_adopted_stays_and_what_the_owner_dropped_does_not_return(api, tmp_path, owner):
    deploy(api, owner, tmp_path, manifest(DB="old", DROPPED="own", STILL="own"))
    template = setting(DB="new", ADOPTED="1", OURS="1")
    template["spec"]["tolerations"] = [{"key": "ours", "operator": "Exists"}]
    wish = graft_file(tmp_path, template=template, remove=editing(env=[{"name": "DROPPED"}]))
    assert write(api, "apply", "deploy/web", "-g", wish).status == 0
    adopting = manifest(DB="new", ADOPTED="1", STILL="own")
    adopting["spec"]["template"]["spec"]["tolerations"] += template["spec"]["tolerations"]
    deploy(api, owner, tmp_path, adopting)
    report = write(api, "remove", "g")
    assert (env_of(api), toleration_keys(api)) == (
        {"DB": "new", "ADOPTED": "1", "STILL": "own"},
        ["own", "ours"],
    )
    assert (report.status, severities(report)) == (0, {("note", "changed-since")})
    assert "podgraft.dev" not in json.dumps(api.get("Deployment", "web"))


@pytest.mark.parametrize("owner", OWNERS)
def test_with_no_deploy_since_everything_comes_back_in_silence(api, tmp_path, owner):
    deploy(api, owner, tmp_path, manifest(DB="old", DEBUG="own"))
    before = template_of(api)
    wish = graft_file(tmp_path, template=setting(DB="new", OURS="1"), remove=editing(env=[{"name": "DEBUG"}]))
    assert write(api, "apply", "deploy/web", "-g", wish).status == 0
    assert write(api, "apply", "deploy/web", "-g", wish).actions == {"web": "unchanged"}
    assert (severities(write(api, "remove", "g")), template_of(api)) == (set(), before)


@pytest.mark.parametrize(("owner", "value", "warns"), [("helm3", "old", True), ("helm4", "new", False)])
def test_without_the_right_to_read_the_release_helm_4_is_known_and_helm_3_is_a_warning(
    api, tmp_path, owner, value, warns
):
    user = api.user([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]}])
    deploy(api, owner, tmp_path, manifest(DB="old"))
    assert write(user, "apply", "deploy/web", "--name=g", "--env=DB=new").status == 0
    deploy(api, owner, tmp_path, manifest(DB="new"))
    report = write(user, "remove", "g", "deploy/web")
    assert (env_of(api), ("warning", "not-checked") in severities(report)) == ({"DB": value}, warns)


def test_a_hand_edit_from_before_the_graft_comes_back(api, tmp_path):
    deploy(api, "client-side", tmp_path, manifest(A="own"))
    api.kubectl("set", "env", "deploy/web", "BY_HAND=1")
    write(api, "apply", "deploy/web", "-g", graft_file(tmp_path, remove=editing(env=[{"name": "BY_HAND"}])))
    assert severities(write(api, "remove", "g")) == {("warning", "changed-since")}
    assert env_of(api) == {"A": "own", "BY_HAND": "1"}


def test_a_token_that_a_hand_edit_kept_stays_with_a_warning(api, tmp_path):
    deploy(api, "client-side", tmp_path, manifest(HOSTS="a"))
    write(
        api,
        "apply",
        "deploy/web",
        "-g",
        graft_file(tmp_path, template=editing(env=[{"name": "HOSTS", "append": ".svc"}])),
    )
    api.kubectl("set", "env", "deploy/web", "HOSTS=a,.svc,b")
    assert severities(write(api, "remove", "g")) == {("warning", "changed-since")}
    assert env_of(api) == {"HOSTS": "a,.svc,b"}


@pytest.mark.parametrize("make", [stateful_set, daemon_set, deployment])
def test_the_original_comes_back_after_rollout_undo(cluster, make):
    workload = make(
        containers=[container(env=[{"name": "LEVEL", "value": "mine"}])], nodeSelector={"no": "node"}
    )
    kind = workload["kind"]
    target = f"{kind.lower()}/web"

    def then(result):
        def observed():
            live = cluster.get(kind, "web")
            return live["status"].get("observedGeneration") == live["metadata"]["generation"]

        wait_for(observed, "the controller to make a revision")
        return result

    then(cluster.create(workload))
    for value in ("v1", "v2"):
        then(write(cluster, "apply", target, "--name=g", f"--env=LEVEL={value}"))
    # The second rollback brings back a graft that was removed, and whose record is gone.
    for _ in range(2):
        then(cluster.kubectl("rollout", "undo", target))
        assert env_of(cluster, kind=kind) == {"LEVEL": "v1"}
        report = then(write(cluster, "remove", "g"))
        assert (report.status, env_of(cluster, kind=kind)) == (0, {"LEVEL": "mine"})
        assert severities(report) <= {("note", "changed-since")}
        assert RECORD not in cluster.get(kind, "web")["metadata"].get("annotations", {})
