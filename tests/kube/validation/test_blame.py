"""When a fault is reported: as the graft is read, for one object, or not at all."""

import random
import textwrap

import pytest

from podgraft import Facts, GraftError, Target, plan
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.grafts import read_grafts
from tests.diagnose.check.helpers import spots
from tests.engine.builders import app_graft, codes, graft, planned, pod, pod_graft
from tests.kube.validation.generated_grafts import generate

GRAFT = """\
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: dns}
spec:
  template:
    spec:
      dnsConfig:
        nameservers:
          - 10.0.0.9
          - 10.0.0.10:53
"""


def test_a_graft_that_can_never_work_is_refused_with_its_line_and_what_is_allowed(tmp_path):
    (tmp_path / "dns.yaml").write_text(GRAFT)
    with pytest.raises(ManifestError, match=r"dns\.yaml:10:.*must be an IP address"):
        read_grafts([str(tmp_path / "dns.yaml")])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("template:\n  spec:\n    hostname: web\n    dnsPolicy: None", 8),
        ("sidecars:\n- name: s\n  image: s\n  volumeMounts: [{name: v, mountPath: /v}]", 8),
        (
            "template: {spec: {containers: [\n  {name: app, tty: true},\n  {name: '*', livenessProbe: {}}]}}",
            7,
        ),
    ],
)
def test_one_that_does_not_fit_a_pod_is_refused_with_its_line_too(tmp_path, text, line):
    path = tmp_path / "graft.yaml"
    path.write_text(GRAFT.partition("  template:")[0] + textwrap.indent(text, "  "))
    (found,) = planned(read_grafts([str(path)]), pod()).findings
    assert found.message.endswith(f"(from {path}:{line})")


def test_what_the_pod_may_complete_is_judged_for_each_pod():
    slower = app_graft("readinessProbe: {periodSeconds: 30}")
    assert codes(planned(slower, pod("readinessProbe: {tcpSocket: {port: 80}}"))) == []
    assert codes(planned(slower, pod())) == ["error invalid-result"]
    with pytest.raises(GraftError, match="needs one of"):
        graft("sidecars: [{name: s, image: s, readinessProbe: {periodSeconds: 30}}]")


def test_a_value_with_a_placeholder_is_judged_once_it_is_filled_in():
    named = pod_graft("hostname: $(podgraft.workload)")
    assert codes(planned(named, pod(name="web"))) == []
    assert codes(planned(named, pod(name="web.v2"))) == ["error invalid-result"]


NARROWING = """affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}"""


@pytest.mark.parametrize(
    ("spec", "obj"),
    [
        ("template: {spec: {hostname: web}}", pod(spec="subdomain: Not_Valid")),
        (
            "template: {spec: {dnsConfig: {nameservers: ['::5']}}}",
            pod(spec="dnsConfig: {nameservers: [a, b, c, d]}"),
        ),
        (f"template: {{spec: {{{NARROWING % ('a', 'b')}}}}}", pod(spec=NARROWING % ("c", "not valid"))),
        (
            "template: {spec: {securityContext: {fsGroup: 1}}}",
            pod(spec="securityContext: {runAsUser: '${UID}'}"),
        ),
        (
            "sidecars: [{name: s, image: s, inherit: {envFrom: true}}]",
            pod("envFrom: [{secretRef: {name: A}}]"),
        ),
    ],
)
def test_a_fault_that_the_pod_had_is_not_blamed_on_the_graft(spec, obj):
    result = planned(graft(spec), obj)
    assert result.patch and not result.refused


@pytest.mark.parametrize("version", [(1, 25), (1, 34), (1, 37)])
def test_what_the_plan_writes_check_accepts(version):
    written = 0
    for seed in range(300):
        case = generate(random.Random(seed), version[1])
        try:
            made = plan([graft(case.spec)], Target(case.before), Facts(kube_version=version))
        except GraftError:
            continue
        if made.patch:
            written += 1
            assert [
                spot.finding for spot in spots(made.result, version) if spot.finding.severity == "error"
            ] == []
    assert written > 60
