"""`apply`, `remove` and `why` on a kind of our own, on a real API server.

The kind is named StatefulSet, like a built-in one. It has no controller: the tests make its pods.
"""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.helpers import editing, graft_file, roll, run, setting, write
from tests.support import clusters
from tests.support.waiting import wait_for
from tests.support.workloads import pod, stateful_set, template

GROUP = f"g{secrets.token_hex(4)}.example.com"
KIND = f"StatefulSet.{GROUP}"
MATCH = {"kinds": [KIND], "templates": [{"kind": KIND, "path": "spec.worker.template"}]}
TARGET = f"statefulset.{GROUP}/web"


@pytest.fixture(scope="module", autouse=True)
def definition():
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}

    def holding(**properties):
        return {"type": "object", "properties": properties}

    pod_spec = holding(containers={"type": "array", "items": anything})
    worker = holding(template=holding(metadata=anything, spec=pod_spec))
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": holding(spec=holding(worker=worker))}
    names = {"kind": "StatefulSet", "plural": "herds"}
    with clusters.shared() as kube:
        kube.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"herds.{GROUP}"},
                "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
            }
        )
        wait_for(lambda: GROUP in json.dumps(kube.request("GET", "/apis")), "the kind to be served")
        yield
        kube.delete("CustomResourceDefinition", f"herds.{GROUP}")


def path(kube, name=""):
    return f"/apis/{GROUP}/v1/namespaces/{kube.namespace}/herds/{name}".rstrip("/")


def create(kube):
    obj = {"apiVersion": f"{GROUP}/v1", "kind": "StatefulSet", "metadata": {"name": "web"}}
    return kube.request("POST", path(kube), obj | {"spec": {"worker": {"template": template("web")}}})


def stored_template(kube):
    return kube.request("GET", path(kube, "web"))["spec"]["worker"]["template"]


def start_pod(kube, owner, name):
    made = pod(name, **stored_template(kube)["spec"])
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": "web", "controller": True}
    made["metadata"] |= {
        "labels": {"app": "web"},
        "ownerReferences": [reference | {"uid": owner["metadata"]["uid"]}],
    }
    made = kube.create(made)
    made["status"] |= {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    kube.request("PUT", kube.path("Pod", name) + "/status", made)


def test_it_is_grafted_and_found_again_and_its_namesake_is_left_alone(api, tmp_path):
    create(api)
    built_in = api.create(stateful_set())
    file = graft_file(tmp_path, match=MATCH, template=setting(A="1"))
    report = roll(api, "apply", "-g", file)
    assert json.loads(report.stdout)["results"] == [
        {"object": f"{KIND}/{api.namespace}/web", "action": "changed"}
    ]
    assert (report.status, report.finding("not-checked")["severity"]) == (0, "warning")
    assert stored_template(api)["spec"]["containers"][0]["env"] == [{"name": "A", "value": "1"}]
    assert write(api, "apply", "-g", file, TARGET).actions == {"web": "unchanged"}
    assert write(api, "apply", "--env", "B=2", TARGET).errors == ["no-match"]

    report = write(api, "remove", "g")
    assert (report.actions, report.findings) == ({"web": "changed"}, [])
    assert stored_template(api) == template("web")
    assert (
        api.get("StatefulSet", "web")["metadata"]["resourceVersion"]
        == built_in["metadata"]["resourceVersion"]
    )


def test_what_cannot_work_is_refused(api, tmp_path):
    create(api)
    dropped = {"spec": {"hostname": "h"}}
    absent = editing(envFrom=[{"configMapRef": {"name": "absent"}}])
    for wanted, code in ((dropped, "rejected"), (absent, "missing-config")):
        assert write(api, "apply", "-g", graft_file(tmp_path, match=MATCH, template=wanted)).errors == [code]
    assert stored_template(api) == template("web")
    report = write(api, "apply", "--env", "A=1", f"flock.{GROUP}/web")
    assert report.status == 2 and f"no namespaced kind flock.{GROUP}" in report.stderr
    report = run(
        "hook", "-g", graft_file(tmp_path, match=MATCH, template=dropped), "--image", "podgraft", "-n", "a"
    )
    assert report.status == 2 and KIND in report.stderr


def test_apply_and_remove_succeed_only_once_the_pods_are_replaced(api, tmp_path):
    owner = create(api)
    start_pod(api, owner, "pod-0")
    file = graft_file(tmp_path, match=MATCH, template=setting(A="1"))
    assert "timed-out" in roll(api, "apply", "-g", file, "--timeout", "2s").errors
    asked = roll(api, "why", TARGET, "A")
    assert asked.status == 1 and "pod-0" in asked.stdout

    start_pod(api, owner, "pod-1")
    api.delete("Pod", "pod-0", grace=0)
    proved = roll(api, "apply", "-g", file)
    assert (proved.status, proved.findings) == (0, [])
    assert roll(api, "why", TARGET, "A").status == 0

    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(roll, api, "remove", "g", TARGET)
        wait_for(lambda: stored_template(api) == template("web"), "the graft to be taken back")
        start_pod(api, owner, "pod-2")
        api.delete("Pod", "pod-1", grace=0)
        report = removal.result()
    assert (report.status, report.findings) == (0, [])
    write(api, "apply", "-g", file)
    start_pod(api, owner, "pod-3")
    api.delete("Pod", "pod-2", grace=0)
    assert "timed-out" in roll(api, "remove", "g", TARGET, "--timeout", "2s").errors


@pytest.mark.parametrize("how", ["--server-side", "--server-side=false"])
@pytest.mark.parametrize(("declared", "left"), [(None, "own"), ("grafted", "grafted")])
def test_remove_gives_what_the_owner_declares_now(api, tmp_path, how, declared, left):
    def deploy(value):
        made = template("web")
        made["spec"]["containers"][0]["env"] = [{"name": "A", "value": value}]
        obj = {"apiVersion": f"{GROUP}/v1", "kind": "StatefulSet", "metadata": {"name": "web"}}
        api.kubectl("apply", how, "-f", "-", input=json.dumps(obj | {"spec": {"worker": {"template": made}}}))

    deploy("own")
    assert (
        write(api, "apply", "-g", graft_file(tmp_path, match=MATCH, template=setting(A="grafted"))).status
        == 0
    )
    if declared:
        deploy(declared)
    assert write(api, "remove", "g").status == 0
    assert stored_template(api)["spec"]["containers"][0]["env"] == [{"name": "A", "value": left}]


def test_a_failed_rollout_is_rolled_back(api, tmp_path):
    start_pod(api, create(api), "pod-0")
    file = graft_file(tmp_path, match=MATCH, template=setting(A="1"))
    report = roll(api, "apply", "-g", file, "--timeout", "3s", "--on-failure", "rollback")
    assert report.status == 1 and report.finding("rolled-back")
    assert stored_template(api) == template("web")
    assert not api.request("GET", path(api, "web"))["metadata"].get("annotations")


def test_why_follows_a_file(api, tmp_path):
    obj = create(api)
    obj["spec"]["worker"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}]
    (tmp_path / "web.json").write_text(json.dumps(obj | {"metadata": {"name": "web"}}, indent=1))
    assert roll(api, "why", TARGET, "A", "-f", tmp_path / "web.json").errors == ["not-applied"]
