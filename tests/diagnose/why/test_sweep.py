"""`why` with no target: every workload of a namespace or of the cluster."""

import json

import pytest

from podgraft.cluster.transport import Transport
from tests.diagnose.why.asking import app, apply, config_map, env, output, secret, stage, taken_from, why
from tests.diagnose.why.crowd import crowd
from tests.support.waiting import wait_for
from tests.support.workloads import container, daemon_set, deployment, job, pod, stateful_set

NEEDS_DB = [taken_from("secret", "db", "PASSWORD")]


def report(kube, *args):
    return json.loads(output(kube, *args, "-o", "json")[1])


def names(objects):
    return [name.split("/")[-1] for name in objects]


@pytest.fixture(scope="module")
def kube():
    tiered = deployment("loud", **app(env=env(LEVEL="debug"), envFrom=[{"configMapRef": {"name": "base"}}]))
    tiered["metadata"]["labels"] = {"tier": "front"}
    with stage(
        config_map("base", LEVEL="info"),
        secret("level", LEVEL="s3cret"),
        tiered,
        stateful_set("quiet", **app(envFrom=[{"configMapRef": {"name": "base"}}])),
        daemon_set("agent", **app(env=[taken_from("secret", "level", "LEVEL")])),
        deployment("idle", 0, containers=[container(), container("side", env=env(LEVEL="debug"))]),
        job("done"),
        pod("bare"),
    ) as kube:
        for kind, name in [
            ("Deployment", "loud"),
            ("StatefulSet", "quiet"),
            ("DaemonSet", "agent"),
            ("Pod", "bare"),
        ]:
            kube.wait_ready(kind, name)
        yield kube


def test_a_healthy_namespace_gives_no_warning(kube):
    found = report(kube)
    assert names(each["object"] for each in found["results"]) == [
        "agent",
        "idle",
        "loud",
        "done",
        "bare",
        "quiet",
    ]
    assert why(kube).problems == why(kube, "--env", "LEVEL").problems == []
    assert output(kube)[1].endswith("No fault found in 6 workloads.\n")
    assert names(each["object"] for each in report(kube, "-l", "tier=front")["results"]) == ["loud"]


def test_who_has_which_value_and_who_lacks_it(kube):
    rows = report(kube, "--env", "LEVEL")["variables"]
    assert [(*names([row["object"]]), row["container"], row["value"], row["pods"]) for row in rows] == [
        ("agent", "app", "from Secret level, key LEVEL", 1),
        ("idle", "side", '"debug"', 0),
        ("loud", "app", '"debug"', 1),
        ("done", "", None, 1),
        ("bare", "", None, 1),
        ("quiet", "app", '"info" from ConfigMap base', 1),
    ]
    text = output(kube, "--env", "LEVEL")[1]
    assert ('"debug": 2 workloads' in text, "not set: 2 workloads" in text, "s3cret" in text) == (
        True,
        True,
        False,
    )


def test_what_may_not_be_read_is_named_and_not_taken_for_absent(kube):
    reply = why(kube.user(cluster_role="view"))
    assert reply.problems == []
    assert any("list secrets" in finding["fix"] for finding in reply.findings)
    assert output(kube.user())[0] == output(kube.user(cluster_role="view"), "-A")[0] == 3


def test_workloads_that_share_a_cause_are_grouped(kube):
    broken = kube.new_namespace()
    apply(
        broken,
        deployment("one", containers=[container("one", env=NEEDS_DB)]),
        deployment("two", 2, containers=[container("two", env=NEEDS_DB)]),
        stateful_set("three", **app(env=NEEDS_DB)),
        deployment("other", **app(env=[taken_from("secret", "other", "PASSWORD")])),
    )

    def grouped():
        causes = [each for each in report(broken)["causes"] if each["severity"] != "note"]
        assert [(each["code"], each["severity"], names(each["objects"])) for each in causes] == [
            ("missing-config", "error", ["one", "two", "three"]),
            ("missing-config", "error", ["other"]),
        ]
        return True

    wait_for(grouped, "two causes")
    status, text = output(broken)
    assert (status, "The same in 2 other workloads:" in text) == (1, True)
    assert text.endswith("Faults in 4 of 4 workloads, from 2 causes.\n")
    everywhere = {each["object"] for each in report(kube, "-A")["results"]}
    assert {f"Deployment/{broken.namespace}/one", f"Deployment/{kube.namespace}/loud"} <= everywhere


def test_the_requests_only_read_and_do_not_grow_with_the_workloads(api, monkeypatch):
    requests, send = [], Transport._send

    def counted(self, request, *rest):
        # These matter only if another test has a webhook up.
        if not request.description.startswith(("get namespaces", "list grafts", "list clustergrafts")):
            requests.append(request.method)
        return send(self, request, *rest)

    monkeypatch.setattr(Transport, "_send", counted)
    for first, last in ((0, 1), (1, 12)):
        for number in range(first, last):
            crowd(api, f"web{number}", 2)
        requests.clear()
        assert len(report(api)["results"]) == last
        assert requests == ["GET"] * 18
