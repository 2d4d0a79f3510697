"""`invalid-pod` and `unknown-field`, and the files in which they would be false alarms."""

import json

import pytest
import yaml

from tests.diagnose.check.helpers import codes, spots
from tests.engine.builders import pod, workload
from tests.support.commands import PODGRAFT, run

APP = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
        - name: app
          image: example.com/shop
          env: [{name: URL, value: $(SHOP_URL)}]
"""
MOUNT = "          volumeMounts: [{name: cache, mountPath: /cache}]\n"


def check(*args):
    done = run([PODGRAFT, "check", "-o", "json", *args], check=False)
    return [(found["code"], found["line"]) for found in json.loads(done.stdout)["findings"]]


@pytest.mark.parametrize(
    ("obj", "fix"),
    [
        (workload("nodeSelector: {disk: ssd}"), "move it to the pod's spec"),
        (workload("runAsUser: 1"), "move it to the pod's spec.containers.securityContext"),
        (workload(spec="env: []"), "move it to the pod's spec.containers"),
        (workload("imagePullpolicy: Never"), "write imagePullPolicy"),
        (workload("livenessProbe: {exec: {command: [a]}, periodSecond: 1}"), "write periodSeconds"),
        (pod() | {"volumes": []}, "move it to the pod's spec"),
        (workload() | {"spec": workload()["spec"] | {"volumes": []}}, "move it under spec.template.spec"),
    ],
)
def test_an_unknown_field_comes_with_its_place_or_its_spelling(obj, fix):
    assert [(spot.finding.code, spot.finding.fix) for spot in spots(obj)] == [("unknown-field", fix)]


def test_each_fault_is_on_its_own_line():
    text = APP.replace("shop\n", "shop:1\n").replace("$(SHOP_URL)", "a") + MOUNT + "      hostname: My_Shop\n"
    assert [(spot.finding.code, spot.location.line) for spot in spots(text)] == [
        ("invalid-pod", 13),
        ("invalid-pod", 14),
    ]


def test_the_version_decides():
    obj = workload("lifecycle: {preStop: {sleep: {seconds: 5}}}", "hostUsers: false")
    assert sorted(codes(obj, version=(1, 28))) == ["feature-gate", "unknown-field"]
    assert codes(obj, version=(1, 33)) == []


def test_a_selector_must_pick_the_pods():
    assert codes(workload(labels={"app": "other"})) == ["invalid-pod"]


def test_a_removal_that_is_only_announced_is_a_note():
    def severity(api_version, kind, **options):
        (spot,) = spots({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}, **options)
        return spot.finding.severity

    assert severity("admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy") == "error"
    assert severity("resource.k8s.io/v1beta2", "ResourceClaim") == "note"
    assert severity("resource.k8s.io/v1beta2", "ResourceClaim", version=(1, 39)) == "error"


def test_a_patch_is_judged_only_by_what_it_has():
    patch = yaml.safe_load(APP + MOUNT)
    del patch["spec"]["selector"], patch["spec"]["template"]["spec"]["containers"][0]["image"]
    assert codes(patch) == []
    patch["spec"]["template"]["spec"] |= {"hostname": "My_Shop", "toleration": []}
    assert codes(patch) == ["invalid-pod", "unknown-field"]


def test_a_value_that_is_filled_in_later_is_not_judged():
    assert codes(workload("ports: [{containerPort: '${PORT}'}]", "serviceAccountName: ${ACCOUNT}")) == []


def test_what_a_kustomization_fills_in_is_no_finding(tmp_path):
    base = tmp_path / "base"
    base.mkdir()
    (base / "app.yaml").write_text(APP + MOUNT)
    everything = [("floating-image", 11), ("unresolved-reference", 12), ("invalid-pod", 13)]
    assert check(tmp_path) == everything

    (base / "kustomization.yaml").write_text("resources: [app.yaml]\nvars: [{name: OTHER}]\n")
    assert check(tmp_path) == everything
    (base / "kustomization.yaml").write_text(
        "resources: [app.yaml]\nvars: [{name: SHOP_URL}]\nimages: [{name: example.com/shop, newTag: '2'}]\n"
    )
    assert check(base / "app.yaml") == [("invalid-pod", 13)]

    (tmp_path / "live").mkdir()
    (tmp_path / "live/kustomization.yaml").write_text("resources: [../base]\npatches: [{path: cache.yaml}]\n")
    cache = APP.partition("      containers:")[0] + "      volumes: [{name: cache, emptyDir: {}}]\n"
    (tmp_path / "live/cache.yaml").write_text(cache)
    assert check(tmp_path) == []


def test_the_flag_admits_what_is_newer_than_podgraft(tmp_path):
    (tmp_path / "pod.json").write_text(json.dumps(pod("imagePullPolicy: Lazy", "future: true")))
    assert [code for code, _ in check(tmp_path)] == ["invalid-pod", "unknown-field"]
    assert check("--allow-unknown-fields", tmp_path) == []
