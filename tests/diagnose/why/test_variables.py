"""Which definition of a variable wins, checked against what the kubelet really gave the container."""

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
    next_second,
    output,
    secret,
    stage,
    taken_from,
    why,
)
from tests.support.images import NO_SHELL
from tests.support.workloads import container, deployment, pod

LAYERED = deployment(
    "layered",
    **app(
        envFrom=[
            {"configMapRef": {"name": "base"}},
            {"configMapRef": {"name": "site"}},
            {"configMapRef": {"name": "site"}, "prefix": "APP_"},
            {"secretRef": {"name": "login"}},
        ],
        env=[
            *env(LEVEL="", URL="http://$(HOST):$(PORT)", PORT="80", FLAGS="$(FLAGS) -v", KEPT="$$(HOST)"),
            *env(DSN="db://me:$(PASSWORD)@$(HOST)", ODD="a\x1b[2J\u202eb\x9b\nc=d"),
            taken_from("configMap", "base", "ABSENT", optional=True),
            taken_from("configMap", "base", "ABSENT", "ONLY", optional=True),
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
    ),
)
RELOADED = deployment(
    "reloaded",
    volumes=[{"name": "files", "configMap": {"name": "files", "items": [{"key": "conf", "path": "a.conf"}]}}],
    **app(
        env=[taken_from("configMap", "tuning", "LEVEL"), taken_from("configMap", "tuning", "SAME")],
        volumeMounts=[{"name": "files", "mountPath": "/etc/app.conf", "subPath": "a.conf"}],
    ),
)


@pytest.fixture(scope="module")
def kube():
    objects = [
        config_map("base", LEVEL="info", HOST="base.local", FLAGS="-a", ONLY="kept"),
        config_map("site", HOST="site.local"),
        secret("login", PASSWORD="first-s3cret"),
        secret("rotated", TOKEN="first-s3cret", GONE="gone-s3cret"),
        config_map("tuning", LEVEL="info", SAME="1"),
        config_map("files", conf="old"),
        LAYERED,
        RELOADED,
        pod("rotated", **app(envFrom=[{"secretRef": {"name": "rotated"}}], env=env(DSN="db://$(TOKEN)"))),
        pod("bare", containers=[container(image=NO_SHELL, command=["/app/sleep", "86400"])]),
    ]
    with stage(*objects) as kube:
        for workload in objects[6:]:
            kube.wait_ready(workload["kind"], workload["metadata"]["name"])
        next_second()
        yield kube


@pytest.mark.parametrize(
    ("variable", "template", "running"),
    [
        ("LEVEL", '! ""', '""'),
        ("HOST", '! "site.local" from ConfigMap site', '"site.local"'),
        ("APP_HOST", '✓ "site.local" from ConfigMap site with prefix APP_', '"site.local"'),
        ("FLAGS", '✓ "$(FLAGS) -v" = "-a -v"', '"-a -v"'),
        ("KEPT", '✓ "$$(HOST)" = "$(HOST)"', '"$(HOST)"'),
        ("ONLY", '✓ "kept" from ConfigMap base', '"kept"'),
        ("PASSWORD", "✓ from Secret login", "the Secret's present value"),
        ("DSN", '✓ "db://me:$(PASSWORD)@$(HOST)"', "the Secret's present value"),
        ("NODE", "✓ from the pod's spec.nodeName", "set (hidden"),
    ],
)
def test_the_winner_is_what_the_container_has(kube, variable, template, running):
    rungs = ladder(kube, "deploy/layered", variable, "--exec")
    assert rungs["template"] == template
    assert rungs["container"].startswith(f"✓ {running}")


def test_losing_definitions_are_listed_and_named(kube):
    assert (
        "beats `envFrom`, even when empty"
        in cause(kube, "shadowed-env", "deploy/layered", "LEVEL")["message"]
    )
    assert output(kube, "deploy/layered", "HOST")[1].split("\n\n")[2].splitlines() == [
        '    wins   envFrom "site.local" from ConfigMap site',
        '    loses  envFrom "base.local" from ConfigMap base',
    ]
    unasked = why(kube, "deploy/layered", "--exec")
    assert (unasked.problems, unasked.notes) == (["unresolved-reference"], ["shadowed-env"])
    assert "for HOST and LEVEL is" in unasked["shadowed-env"]["message"]


def test_a_reference_to_a_later_variable_stays_literal(kube):
    assert (
        "PORT is defined after it" in cause(kube, "unresolved-reference", "deploy/layered", "URL")["message"]
    )
    name = kube.pods("app=layered")[0]["metadata"]["name"]
    assert kube.exec(name, "sh", "-c", "echo $URL") == "http://site.local:$(PORT)\n"


def test_an_optional_reference_to_no_key_sets_nothing(kube):
    assert "key ABSENT" in cause(kube, "missing-config", "deploy/layered", "ABSENT", "--exec")["message"]


def test_a_variable_of_the_image_shows_only_inside(kube):
    assert "--exec" in cause(kube, "not-applied", "deploy/reloaded", "PATH")["message"]
    assert why(kube, "deploy/reloaded", "PATH", "--exec").problems == []
    assert "from the image" in ladder(kube, "deploy/reloaded", "PATH", "--exec")["container"]


def test_control_characters_never_reach_the_terminal(kube):
    text = output(kube, "deploy/layered", "ODD", "--exec")[1]
    assert text.count(r'"a\u001b[2J\u202eb\x9b\nc=d"') == 5
    assert text.replace("\n", "").isprintable()


def test_a_changed_config_map_is_a_note_until_exec_confirms_it(kube):
    assert why(kube, "deploy/reloaded", "--exec").findings == []
    apply(kube, config_map("tuning", LEVEL="debug", SAME="1"), config_map("files", conf="new"))

    guessed = why(kube, "deploy/reloaded")
    assert (guessed.status, guessed.notes) == (0, ["config-changed"] * 2)
    assert why(kube, "deploy/reloaded", "SAME").notes == ["config-changed"]
    assert why(kube, "deploy/reloaded", "SAME", "--exec").findings == []
    assert ladder(kube, "deploy/reloaded", "LEVEL", "--exec")["container"].startswith('✗ "info" in reloaded-')
    confirmed = why(kube, "deploy/reloaded", "--exec")
    assert confirmed.problems == ["config-changed"] * 2
    assert [found["message"].rpartition(": ")[2] for found in confirmed.findings] == [
        "LEVEL.",
        "/etc/app.conf.",
    ]

    follow(kube, confirmed["config-changed"])
    mended(kube, "deploy/reloaded", "--exec")


def test_neither_the_old_nor_the_new_value_of_a_secret_is_shown(kube):
    kube.kubectl(
        "patch", "secret/rotated", "-p", '{"stringData":{"TOKEN":"second-s3cret"},"data":{"GONE":null}}'
    )
    assert "Secret rotated" in cause(kube, "config-changed", "pod/rotated", "DSN", "--exec")["message"]
    for variable in ([], ["TOKEN"], ["DSN"], ["GONE"]):
        for form in ("text", "json"):
            text = output(kube, "pod/rotated", *variable, "--exec", "-o", form)[1]
            assert "rotated" in text
            assert "s3cret" not in text


def test_an_image_without_cat_is_not_checked(kube):
    reply = why(kube, "pod/bare", "--exec")
    assert (reply.status, reply.notes) == (0, ["not-checked"])
    assert "`cat`" in reply["not-checked"]["fix"]


def test_the_view_role_gets_what_it_can_and_the_rights_for_the_rest(kube):
    viewer = kube.user(cluster_role="view")
    name = kube.pods("app=layered")[0]["metadata"]["name"]

    reply = why(viewer, f"pod/{name}", "LEVEL", "--exec")
    assert reply.problems == ["shadowed-env"]
    assert [found["fix"] for found in reply.findings if found["code"] == "not-checked"] == [
        "needs the right to get and create pods/exec",
        "needs the right to get secrets",
        "needs the right to patch pods (for a dry run)",
    ]
    assert why(viewer, "deploy/layered", "PASSWORD").problems == []
    assert ladder(viewer, "deploy/layered", "PASSWORD")["template"].endswith(
        "not set, unless by Secret login"
    )
