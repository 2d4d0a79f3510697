"""`remove` gives the template back exactly, through a real API server and its defaults."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.live.helpers import RECORD, env_of, graft_file, template_of, write
from tests.support.workloads import container, daemon_set, deployment, stateful_set


def some_of(**parts):
    return st.fixed_dictionaries({}, optional=parts)


def entries(key, *options):
    return st.lists(st.sampled_from(options), min_size=1, max_size=3, unique_by=lambda entry: entry[key])


VARIABLES = entries(
    "name",
    {"name": "OWN", "value": "other"},
    {"name": "OWN", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    {"name": "LIST", "append": "c", "separator": ","},
    {"name": "NEW", "value": "$(OWN)"},
    {"name": "NEW", "value": ""},
)
EDIT = some_of(
    env=VARIABLES,
    appendArgs=st.just(["--verbose"]),
    resources=st.sampled_from([{"limits": {"cpu": "1.5"}}, {"requests": {"memory": "1024Ki"}}]),
    readinessProbe=st.sampled_from([{"httpGet": {"port": 80}}, {"exec": {"command": ["true"]}}]),
    ports=st.just([{"containerPort": 53, "protocol": "UDP"}]),
    securityContext=st.just({"capabilities": {"drop": ["ALL"]}}),
)
POD = some_of(
    containers=st.builds(
        lambda name, edit: [{"name": name, **edit}], st.sampled_from(["*", "@app"]), EDIT.filter(bool)
    ),
    tolerations=entries("key", {"key": "own", "operator": "Exists"}, {"key": "new", "value": "x"}),
    volumes=entries("name", {"name": "data", "hostPath": {"path": "/x"}}, {"name": "new", "emptyDir": {}}),
    nodeSelector=st.just({"disk": "ssd"}),
    serviceAccountName=st.just("other"),
    terminationGracePeriodSeconds=st.just(5),
)
SPECS = some_of(
    template=some_of(spec=POD, metadata=st.just({"annotations": {"a/b": "~"}, "labels": {"new": "x"}})),
    sidecars=st.just([container("shipper", inherit={"env": True})]),
    initContainers=st.just([container("prepare", "true")]),
    remove=st.just({"spec": {"containers": [{"name": "@app", "env": [{"name": "DOOMED"}]}]}}),
    images=st.just([{"from": "test.local/", "to": "mirror.test/"}]),
    sidecarMode=st.sampled_from(["Auto", "Classic"]),
)


def furnished():
    env = [{"name": "OWN", "value": "1"}, {"name": "DOOMED", "value": "2"}, {"name": "LIST", "value": "a,b"}]
    app = container(env=env, readinessProbe={"tcpSocket": {"port": 80}}, resources={"limits": {"cpu": "1"}})
    return {
        "containers": [app, container("second")],
        "tolerations": [{"key": "own", "operator": "Exists"}],
        "volumes": [{"name": "data", "emptyDir": {}}],
    }


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(specs=st.lists(SPECS, min_size=1, max_size=2), newest_first=st.booleans())
def test_any_grafts_are_taken_back_exactly(api, tmp_path, specs, newest_first):
    workloads = [deployment("a", **furnished()), stateful_set("b"), daemon_set("c", **furnished())]
    for workload in workloads:
        api.delete(workload["kind"], workload["metadata"]["name"])
    originals = [api.create(workload) for workload in workloads]
    names = [f"g{number}" for number in range(len(specs))]
    for name, spec in zip(names, specs, strict=True):
        command = ("apply", "--all", "-g", graft_file(tmp_path, name, **spec))
        report = write(api, *command)
        assert (report.status, report.errors) == (0, [])
        assert "changed" not in write(api, *command).actions.values()
    for name in reversed(names) if newest_first else names:
        assert write(api, "remove", name).status == 0
    for original in originals:
        now = api.get(original["kind"], original["metadata"]["name"])
        assert now["spec"] == original["spec"]
        assert RECORD not in now["metadata"].get("annotations", {})


def test_what_was_changed_since_stays(api):
    api.create(deployment())
    write(api, "apply", "deploy/web", "--name=g", "--env=A=1", "--env=B=2")
    api.patch(
        "Deployment",
        "web",
        [{"op": "add", "path": "/spec/template/spec/containers/0/env/0/value", "value": "x"}],
    )
    assert write(api, "remove", "g", "deploy/web").actions == {"web": "changed"}
    assert env_of(api) == {"A": "x"}


@pytest.mark.parametrize(("targets", "actions"), [([], {}), (["deploy/web"], {"web": "unchanged"})])
def test_an_unknown_name_changes_nothing_and_lists_the_known(api, targets, actions):
    api.create(deployment())
    write(api, "apply", "deploy/web", "--env=LOG_LEVEL=1")
    before = template_of(api)
    report = write(api, "remove", "log-level", *targets)
    assert (report.status, report.actions, template_of(api)) == (0, actions, before)
    assert "env-log-level" in report.finding("no-match")["message"]
