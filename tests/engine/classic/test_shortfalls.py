"""What the classic form cannot keep is refused or reported, with what to add."""

import pytest

from tests.engine.classic.grafting import NEW, planned
from tests.support.workloads import container, deployment, job

BARE = {"name": "app", "image": "app:1"}
TCP = {"tcpSocket": {"port": 80}}


def sidecar(**fields):
    return container("proxy", **fields)


def http(**fields):
    return {"httpGet": {"port": 80, **fields}}


def said(result, severity):
    return " | ".join(f"{f.code}: {f.message}; {f.fix}" for f in result.findings if f.severity == severity)


@pytest.mark.parametrize(
    ("workload", "added", "advice"),
    [
        (job(), {**BARE, "name": "proxy"}, "add command"),
        (
            job(restartPolicy="OnFailure", containers=[BARE]),
            sidecar(),
            "use restartPolicy: Never, or add command",
        ),
        (job(shareProcessNamespace=False), sidecar(), "would never end; remove the field"),
        (
            deployment(),
            sidecar(startupProbe=http(port="web")),
            "port 'web', which the container does not declare",
        ),
        (deployment(), sidecar(startupProbe=http(host="-e")), "neither a name nor an address"),
        (
            deployment(),
            sidecar(startupProbe=http(httpHeaders=[{"name": "A", "value": "b\r\nC: d"}])),
            "line break",
        ),
        (deployment(), sidecar(lifecycle={"preStop": http(scheme="HTTPS")}), "write it as an exec hook"),
        (deployment(volumes=[{"name": "podgraft-helper", "emptyDir": {}}]), sidecar(), "rename it"),
    ],
)
def test_refusals_change_nothing_and_do_not_apply_to_the_native_form(workload, added, advice):
    result = planned(workload, added)
    assert result.refused and not result.patch
    assert advice in said(result, "error")
    assert not planned(workload, added, support=NEW).refused


NOT_LINUX = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "NotIn", "values": ["linux"]}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [NOT_LINUX]}}


@pytest.mark.parametrize(
    "windows",
    [
        {"os": {"name": "windows"}},
        {"nodeSelector": {"beta.kubernetes.io/os": "windows"}},
        {"affinity": {"nodeAffinity": REQUIRED}},
    ],
)
def test_windows_is_refused(windows):
    result = planned(deployment(**windows), sidecar(), match={"os": "windows"})
    assert "does not run on Windows" in said(result, "error")


@pytest.mark.parametrize(
    ("workload", "added", "advice"),
    [
        (deployment(), sidecar(startupProbe={"grpc": {"port": 80}}), "only until the port of proxy is open"),
        (deployment(), sidecar(startupProbe=http(scheme="HTTPS")), "use an exec or a plain httpGet"),
        (
            deployment(),
            sidecar(livenessProbe={"grpc": {"port": 80}}),
            "a restart takes the whole grace period",
        ),
        (
            deployment(initContainers=[container("migrate")]),
            sidecar(position="first"),
            "after the init container migrate",
        ),
        (deployment(shareProcessNamespace=False), sidecar(), "stopped together with the app"),
        (job(), sidecar(livenessProbe=TCP), "stopped for good"),
    ],
)
def test_warnings_leave_a_working_pod(workload, added, advice):
    result = planned(workload, added)
    assert result.patch and not result.refused
    assert said(result, "warning").startswith("weaker-than-native: ")
    assert advice in said(result, "warning")


def test_what_every_classic_sidecar_costs_is_only_noted():
    probe = {**TCP, "initialDelaySeconds": 5, "periodSeconds": 2, "failureThreshold": 10}
    result = planned(deployment(initContainers=[container("setup")]), sidecar(startupProbe=probe))
    assert {finding.severity for finding in result.findings} == {"note"}
    for words in ("starts anyway", "not ready in 25 s", "no longer PID 1", "1.25 has no native sidecars"):
        assert words in said(result, "note")


def test_with_no_probe_and_no_shared_processes_there_is_no_helper():
    spec = planned(deployment(shareProcessNamespace=False), sidecar()).result["spec"]["template"]["spec"]
    assert spec == {"shareProcessNamespace": False, "containers": [sidecar(), container()]}
