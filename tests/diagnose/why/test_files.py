"""Changes that stop between the file and the template. None of these needs a running pod."""

import codecs

import pytest

from tests.diagnose.why.asking import (
    app,
    apply,
    cause,
    config_map,
    env,
    follow,
    ladder,
    mended,
    output,
    save,
    secret,
    stage,
    why,
)
from tests.support.clusters import V1_25, shared
from tests.support.waiting import wait_for
from tests.support.workloads import container, deployment, job


@pytest.fixture(scope="module")
def kube():
    with stage() as kube:
        yield kube


def idle(name, **variables):
    return deployment(name, 0, **app(env=env(**variables)))


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
def test_an_edit_that_was_never_applied(kube, tmp_path, flags):
    name = f"unapplied{len(flags)}"
    apply(kube, idle(name, A="1"), flags=flags)
    file = save(tmp_path, idle(name, A="1", LEVEL="debug"))
    line = file.read_text().splitlines().index("        - name: LEVEL") + 1

    for variable in ([], ["LEVEL"]):
        finding = cause(kube, "not-applied", f"deploy/{name}", *variable, "-f", file)
        assert f"{file}:{line} " in finding["message"]
        assert finding["path"] == "spec.containers[app].env[LEVEL]"
    rungs = ladder(kube, f"deploy/{name}", "LEVEL", "-f", file)
    assert rungs["file"].startswith('✓ "debug"')
    assert rungs["template" if flags else "last applied"] == "✗ not set"
    assert why(kube, f"deploy/{name}", "A", "-f", file).problems == []

    follow(kube, finding)
    mended(kube, f"deploy/{name}", "LEVEL", "-f", file)


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
def test_a_removal_that_was_never_applied(kube, tmp_path, flags):
    name = f"unremoved{len(flags)}"
    apply(kube, idle(name, A="1", B="2"), flags=flags)
    finding = cause(kube, "not-applied", f"deploy/{name}", "-f", save(tmp_path, idle(name, A="1")))
    assert finding["path"].endswith("env[B]")


def test_a_number_for_a_value_made_the_apply_fail(kube, tmp_path):
    apply(kube, idle("number", A="1"))
    file = save(tmp_path, idle("number", A="1", PORT=8080))
    assert kube.kubectl("apply", "-f", file, check=False).returncode
    assert "quotes" in cause(kube, "not-applied", "deploy/number", "PORT", "-f", file)["fix"]


def test_a_job_cannot_take_the_change(kube, tmp_path):
    def work(**variables):
        made = job("frozen", **app(script="true", env=env(**variables)))
        return made | {"spec": made["spec"] | {"suspend": True}}

    file = save(tmp_path, work(A="1"))
    kube.kubectl("apply", "-f", file)
    assert why(kube, "job/frozen", "-f", file).notes == ["paused"]
    assert kube.kubectl("apply", "-f", save(tmp_path, work(A="2")), check=False).returncode
    assert "delete job/frozen" in cause(kube, "not-applied", "job/frozen", "A", "-f", file)["fix"]


def test_the_files_config_map_and_secret_were_not_applied(kube, tmp_path):
    sources = [{"configMapRef": {"name": "plain"}}, {"secretRef": {"name": "hidden"}}]
    workload = deployment("sourced", 0, **app(envFrom=sources))
    apply(kube, workload, config_map("plain", A="1"), secret("hidden", TOKEN="old-s3cret"))
    file = save(tmp_path, workload, config_map("plain", A="1"), secret("hidden", TOKEN="new-s3cret"))

    assert "Secret hidden" in cause(kube, "not-applied", "deploy/sourced", "TOKEN", "-f", file)["message"]
    assert "s3cret" not in output(kube, "deploy/sourced", "TOKEN", "-f", file)[1]
    assert why(kube, "deploy/sourced", "A", "-f", file).problems == []
    file = save(tmp_path, config_map("plain", A="1", NEW="2"))
    assert "ConfigMap plain" in cause(kube, "not-applied", "deploy/sourced", "NEW", "-f", file)["message"]


def test_removing_one_of_two_definitions_removes_both(kube, tmp_path):
    apply(kube, deployment("twice", 0, **app(env=env(X="1", Z="1") + env(X="2"))))
    wait_for(lambda: kube.list("ReplicaSet", "app=twice"))
    assert cause(kube, "duplicate-env", "deploy/twice")["path"].endswith("env[X]")

    file = save(tmp_path, idle("twice", X="1", Z="1"))
    assert "configured" in kube.kubectl("apply", "-f", file).stdout
    assert "defined twice" in cause(kube, "dropped-by-apply", "deploy/twice")["message"]
    finding = cause(kube, "dropped-by-apply", "deploy/twice", "X", "-f", file)
    rungs = ladder(kube, "deploy/twice", "X")
    assert (rungs["last applied"], rungs["template"]) == ('✓ "1"', "✗ not set")

    follow(kube, finding)
    mended(kube, "deploy/twice", "X", "-f", file)


def test_a_misplaced_field_is_dropped_when_validation_is_off(kube, tmp_path):
    file = save(tmp_path, deployment("misplaced", 0, env=env(LEVEL="debug")))
    kube.kubectl("apply", "--validate=false", "-f", file)

    assert "no such field" in cause(kube, "dropped-by-apply", "deploy/misplaced")["message"]
    finding = cause(kube, "not-in-file", "deploy/misplaced", "LEVEL", "-f", file)
    assert "spec.env[0].name sets no variable" in finding["message"]


def test_the_file_lacks_the_variable_or_the_workload(kube, tmp_path):
    file = save(tmp_path, idle("typo", LOG_LEVL="debug"))
    kube.kubectl("apply", "-f", file)
    assert "It has LOG_LEVL" in cause(kube, "not-in-file", "deploy/typo", "LOG_LEVEL", "-f", file)["message"]
    assert "It has LOG_LEVL" in cause(kube, "not-applied", "deploy/typo", "log_level")["message"]

    kube.kubectl("set", "env", "deploy/typo", "BY_HAND=1")
    assert "kubectl-set" in cause(kube, "not-in-file", "deploy/typo", "BY_HAND", "-f", file)["message"]
    assert why(kube, "deploy/typo", "-f", file).notes == ["not-in-file"]

    other = save(tmp_path, idle("typo-v2"))
    assert "deployment/typo-v2" in cause(kube, "not-in-file", "deploy/typo", "-f", other)["message"]


def test_the_file_went_to_another_namespace(kube, tmp_path):
    elsewhere = kube.new_namespace()
    name = f"twin-{kube.namespace}"
    apply(kube, idle(name, A="1"))
    file = save(tmp_path, idle(name, A="1", LEVEL="debug"))
    elsewhere.kubectl("apply", "-f", file)

    assert elsewhere.namespace in cause(kube, "other-namespace", f"deploy/{name}", "LEVEL")["message"]
    finding = cause(kube, "other-namespace", f"deploy/{name}", "-f", file)
    assert elsewhere.namespace in finding["message"]
    follow(kube, finding)
    mended(kube, f"deploy/{name}", "-f", file)

    file = save(tmp_path, idle(name) | {"metadata": {"name": name, "namespace": elsewhere.namespace}})
    assert f"{file}:5 sends it" in cause(kube, "other-namespace", f"deploy/{name}", "-f", file)["message"]


def test_the_config_map_went_to_another_namespace(kube):
    elsewhere, name = kube.new_namespace(), f"settings-{kube.namespace}"
    apply(elsewhere, config_map(name, A="1"))
    apply(kube, deployment("astray", 0, **app(envFrom=[{"configMapRef": {"name": name}}])))

    reply = why(kube, "deploy/astray")
    assert reply.problems == ["missing-config", "other-namespace"]
    assert elsewhere.namespace in reply["other-namespace"]["message"]


def test_the_variable_is_in_another_container(kube):
    apply(kube, deployment("pair", 0, containers=[container(), container("proxy", env=env(LEVEL="debug"))]))
    assert "container proxy" in cause(kube, "other-container", "deploy/pair", "LEVEL")["message"]
    assert why(kube, "deploy/pair", "LEVEL", "-c", "proxy").findings == []


def test_a_manager_takes_a_hand_edit_back(kube):
    managed = idle("managed", A="1")
    managed["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:x/managed"}
    apply(kube, managed)
    kube.kubectl("rollout", "restart", "deploy/managed")
    assert why(kube, "deploy/managed").findings == []

    kube.kubectl("set", "env", "deploy/managed", "LEVEL=debug")
    assert "Argo CD application shop" in cause(kube, "other-manager", "deploy/managed")["message"]
    assert why(kube, "deploy/managed", "A").problems == []

    kube.wait_ready("Deployment", "managed")
    kube.replace(managed)
    message = cause(kube, "other-manager", "deploy/managed", "LEVEL")["message"]
    assert "had LEVEL" in message
    assert "Argo CD application shop" in message


def test_a_live_edit_is_a_fault_only_against_the_file(kube, tmp_path):
    file = save(tmp_path, idle("edited", A="1", B="1"))
    kube.kubectl("apply", "-f", file)
    kube.kubectl("set", "env", "deploy/edited", "A=2", "B-")

    assert why(kube, "deploy/edited").problems == why(kube, "deploy/edited", "A").problems == []
    assert "kubectl-set" in cause(kube, "other-manager", "deploy/edited", "A", "-f", file)["message"]
    assert "removed" in cause(kube, "dropped-by-apply", "deploy/edited", "B")["message"]


def test_the_owners_apply_drops_a_grafted_toleration(kube, tmp_path):
    file = save(tmp_path, deployment("grafted", 0, tolerations=[{"key": "own", "operator": "Exists"}]))
    kube.kubectl("apply", "-f", file)
    kube.podgraft("apply", "deploy/grafted", "--toleration", "gpu:NoSchedule", "--env", "A=1", check=True)
    assert why(kube, "deploy/grafted", "-f", file).problems == []

    kube.kubectl("apply", "-f", file)
    assert "tolerations[gpu:NoSchedule]" in cause(kube, "other-manager", "deploy/grafted")["message"]


def test_an_old_api_server_drops_the_sidecars_restart_policy(tmp_path):
    with shared(V1_25) as old:
        sidecar = container("proxy", restartPolicy="Always")
        apply(old, deployment())
        file = save(tmp_path, deployment(initContainers=[sidecar]))
        assert old.kubectl("apply", "-f", file, check=False).returncode
        assert why(old, "deploy/web", "-f", file).problems == ["sidecar-unsupported", "not-applied"]

        old.kubectl("apply", "--validate=false", "-f", file)
        assert "--lower-sidecars" in cause(old, "sidecar-unsupported", "deploy/web")["fix"]


def test_a_file_as_people_save_it_gives_the_same_answer(kube, tmp_path):
    apply(kube, idle("saved", A="1"))
    file = save(tmp_path, idle("saved", A="é"))
    kube.wait_ready("Deployment", "saved")
    text, clean = file.read_text(), why(kube, "deploy/saved", "A", "-f", file)
    assert clean.problems == ["not-applied"]
    for data in (text.encode("utf-16"), codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()):
        file.write_bytes(data)
        assert why(kube, "deploy/saved", "A", "-f", file) == clean
    assert why(kube, "deploy/saved", "A", "-f", tmp_path) == clean
    piped = kube.podgraft("why", "deploy/saved", "A", "-f", "-", input=text)
    assert (piped.returncode, "<stdin>:" in piped.stdout) == (1, True)
