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


def warned_at(report):
    """The last step of the path of each `changed-since` warning."""
    warnings = [f for f in report.findings if (f["severity"], f["code"]) == ("warning", "changed-since")]
    return {found["path"].rpartition(".")[2] for found in warnings}


def wait_for_revision(cluster, kind):
    def observed():
        live = cluster.get(kind, "web")
        return live["status"].get("observedGeneration") == live["metadata"]["generation"]

    wait_for(observed, "the controller to make a revision")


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
        wait_for_revision(cluster, kind)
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


@pytest.mark.parametrize("owner", OWNERS)
def test_what_was_removed_by_hand_too_never_comes_back_in_silence(api, tmp_path, owner):
    deploy(api, owner, tmp_path, manifest(A="1", DEBUG="own"))
    write(api, "apply", "deploy/web", "-g", graft_file(tmp_path, remove=editing(env=[{"name": "DEBUG"}])))
    deploy(api, owner, tmp_path, manifest(A="2", DEBUG="own"))
    api.kubectl("set", "env", "deploy/web", "DEBUG-")
    # Without a manifest, all that shows is that the owner has applied since and does not have the variable.
    expected = (set(), {"A": "2"}) if owner == "server-side" else ({"env[DEBUG]"}, {"A": "2", "DEBUG": "own"})
    assert (warned_at(write(api, "remove", "g")), env_of(api)) == expected


class Revised:
    """A StatefulSet with a server-side owner. Each step waits until the controller has made its revision."""

    def __init__(self, cluster):
        self._cluster = cluster

    def deploy(self, **variables):
        env = [{"name": name, "value": value} for name, value in variables.items()]
        workload = stateful_set(replicas=0, containers=[container(env=env)])
        self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", input=json.dumps(workload))

    def kubectl(self, *args, **options):
        self._cluster.kubectl(*args, **options)
        wait_for_revision(self._cluster, "StatefulSet")

    def podgraft(self, *args):
        report = write(self._cluster, *args)
        assert report.status == 0, report
        wait_for_revision(self._cluster, "StatefulSet")
        return report

    @property
    def env(self):
        return env_of(self._cluster, kind="StatefulSet")


def test_a_field_that_the_owner_cannot_drop_after_a_rollback_is_a_warning(cluster, tmp_path):
    web = Revised(cluster)
    web.deploy(A="1", DEBUG="own")
    web.podgraft("apply", "sts/web", "-g", graft_file(tmp_path, remove=editing(env=[{"name": "DEBUG"}])))
    web.kubectl("rollout", "undo", "sts/web")
    web.deploy(A="1")
    assert (warned_at(web.podgraft("remove", "g")), web.env) == ({"env[DEBUG]"}, {"A": "1", "DEBUG": "own"})


def test_a_token_that_was_removed_rolled_back_in_and_kept_by_hand_is_a_warning(cluster, tmp_path):
    web = Revised(cluster)
    web.deploy(A="1")
    web.podgraft(
        "apply", "sts/web", "-g", graft_file(tmp_path, template=editing(env=[{"name": "L", "append": "x"}]))
    )
    web.podgraft("remove", "g")
    web.kubectl("rollout", "undo", "sts/web")
    web.kubectl("set", "env", "sts/web", "L=x,mine")
    assert (warned_at(web.podgraft("remove", "g")), web.env) == ({"env[L]"}, {"A": "1", "L": "x,mine"})


def test_a_rollback_is_seen_although_the_owner_adopts_a_value_of_the_later_graft(cluster):
    web = Revised(cluster)
    web.deploy(A="1")
    web.podgraft("apply", "sts/web", "--name=g", "--env=FIRST=1")
    web.podgraft("apply", "sts/web", "--name=g", "--env=SECOND=1")
    web.kubectl("rollout", "undo", "sts/web")
    web.deploy(A="1", SECOND="1")
    web.podgraft("remove", "g")
    assert web.env == {"A": "1", "SECOND": "1"}


def test_a_rollback_to_a_revision_that_was_made_after_another_rollback(cluster):
    web = Revised(cluster)
    web.deploy(A="1")
    web.podgraft("apply", "sts/web", "--name=g", "--env=FIRST=1")
    web.podgraft("apply", "sts/web", "--name=g", "--env=SECOND=1")
    web.kubectl("rollout", "undo", "sts/web")
    web.deploy(A="2")
    web.podgraft("apply", "sts/web", "--name=h", "--env=THIRD=1")
    web.kubectl("rollout", "undo", "sts/web")
    web.podgraft("remove", "g")
    assert web.env == {"A": "2"}
