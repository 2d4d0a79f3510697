"""Kyverno's constructs, each with the pod that Kyverno 1.19 makes of it."""

import pytest
import yaml

from tests.convert.helpers import WEB, grafted, imported, policy

POD = yaml.safe_load("""
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {team: data, shard: "12"}}
spec:
  terminationGracePeriodSeconds: 90
  tolerations: [{key: old, operator: Exists}]
  volumes: [{name: host, hostPath: {path: /x}}, {name: tmp, emptyDir: {}}]
  initContainers:
    - {name: setup, image: quay.io/tools/setup:1}
    - {name: proxy, image: envoy, restartPolicy: Always}
  containers:
    - {name: app, image: redis, resources: {limits: {memory: 1Gi}}}
    - {name: logs, image: quay.io/logs:2, workingDir: /own}
""")


def merge(spec):
    return f"mutate: {{patchStrategicMerge: {{spec: {spec}}}}}"


def each(listed, body):
    return f"mutate: {{foreach: [{{list: 'request.object.spec.{listed}', {body}}}]}}"


def by_container(pod, field):
    containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
    return {container["name"]: container[field] for container in containers if field in container}


OWN = "patchStrategicMerge: {spec: {containers: [{name: '{{element.name}}', workingDir: %s}]}}"


@pytest.mark.parametrize(
    ("rule", "directories"),
    [
        (merge("{containers: [{(name): '*', workingDir: /w}]}"), {"app": "/w", "logs": "/w"}),
        (merge("{initContainers: [{(name): '?*', workingDir: /w}]}"), {"setup": "/w", "proxy": "/w"}),
        (merge("{containers: [{(image): 'x | red*', workingDir: /w}]}"), {"app": "/w"}),
        (merge("{containers: [{(name): setup, workingDir: /w}]}"), {}),
        # The first container decides for all, and the name counts for nothing.
        (merge("{containers: [{name: app, +(workingDir): /w}]}"), {"app": "/w", "logs": "/w"}),
        (
            each("containers", OWN % "'/{{ images.containers.\"{{element.name}}\".path }}'"),
            {"app": "/redis", "logs": "/logs"},
        ),
        (
            each(
                "containers", OWN % "\"{{ regex_replace_all('^(quay.io)?(.*)$', element.image, '/m$2') }}\""
            ),
            {"app": "/mredis", "logs": "/m/logs:2"},
        ),
        # One element on which a variable fails undoes the rule for all.
        (each("containers", OWN % "'/{{ element.resources.limits.memory }}'"), {}),
        (
            "mutate: {patchesJson6902: '- {op: add, path: /spec/containers/1/workingDir, value: /w}'}",
            {"logs": "/w"},
        ),
        ("mutate: {patchesJson6902: '- {op: replace, path: /spec/containers/0/workingDir, value: /w}'}", {}),
    ],
)
def test_a_rule_reaches_the_containers_that_kyverno_reaches(tmp_path, rule, directories):
    report = imported(policy(tmp_path, rule))
    assert by_container(grafted(report, POD), "workingDir") == {"logs": "/own"} | directories


@pytest.mark.parametrize(
    ("key", "operator", "value", "passes"),
    [
        ("request.object.metadata.labels.team", "Equals", "da*", True),
        ("request.object.metadata.labels.none", "NotEquals", "x", False),
        ("request.object.metadata.labels.none || ''", "NotEquals", "x", True),
        # A text that is a quantity fits no wildcard.
        ("request.object.metadata.labels.shard", "Equals", "?*", False),
        ("request.object.spec.terminationGracePeriodSeconds", "GreaterThan", 60, True),
        ("request.object.spec.containers[0].resources.limits.memory", "LessThan", "1000Mi", False),
        ("request.object.spec.tolerations[].key", "AllIn", ["old", "new"], True),
        ("request.object.spec.volumes[?hostPath] | length(@)", "Equals", 1, True),
        ("request.object.spec.volumes[?emptyDir] | length(@)", "Equals", 1, False),
        ("images.initContainers.*.registry", "AnyIn", ["quay.io"], True),
        ("request.namespace", "AnyNotIn", ["sh*"], False),
    ],
)
def test_preconditions(tmp_path, key, operator, value, passes):
    condition = {"key": f"{{{{ {key} }}}}", "operator": operator, "value": value}
    rule = yaml.safe_dump({"preconditions": {"all": [condition]}}) + merge("{hostname: h}")
    assert ("hostname" in grafted(imported(policy(tmp_path, rule)), POD)["spec"]) == passes


def test_plain_fields_come_before_cel_and_the_rule_is_named(tmp_path):
    rule = """
      match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {team: data}}}}]}
      exclude: {any: [{resources: {namespaces: [kube-*]}}]}
      preconditions:
        - {key: "{{ request.object.metadata.annotations.on || '' }}", operator: Equals, value: "y*"}
      mutate: {patchStrategicMerge: {spec: {+(priorityClassName): low, hostname: "{{request.namespace}}"}}}
    """
    metadata = {"annotations": {"policies.kyverno.io/description": "Why."}}
    [graft] = imported(policy(tmp_path, rule, metadata=metadata))["grafts"]
    assert graft["metadata"] == {
        "name": "p-r0",
        "annotations": {
            "podgraft.dev/imported-from": "ClusterPolicy/p: r0",
            "kubernetes.io/description": "Why.",
        },
    }
    assert graft["spec"] == {
        "match": {
            "selector": {"matchLabels": {"team": "data"}},
            "exclude": {"namespaces": ["kube-*"]},
            "annotations": {"on": "y*"},
        },
        "defaults": {"spec": {"priorityClassName": "low"}},
        "template": {"spec": {"hostname": "$(podgraft.namespace)"}},
        "failurePolicy": "Fail",
    }


def test_a_policy_keeps_its_namespace_and_failure_policy(tmp_path):
    file = policy(
        tmp_path, merge("{hostname: h}"), kind="Policy", metadata={"namespace": "a"}, failurePolicy="Ignore"
    )
    [graft] = imported(file)["grafts"]
    assert (graft["kind"], graft["metadata"]["namespace"]) == ("Graft", "a")
    assert "failurePolicy" not in graft["spec"]


def test_replacing_all_tolerations_is_kept_and_said(tmp_path):
    report = imported(policy(tmp_path, merge("{tolerations: [{key: new, operator: Exists}]}")))
    assert grafted(report, POD)["spec"]["tolerations"] == [{"key": "new", "operator": "Exists"}]
    assert any("replaces all of tolerations" in finding["message"] for finding in report["findings"])


@pytest.mark.parametrize(("own", "result"), [({}, "RuntimeDefault"), ({"type": "Unconfined"}, "Unconfined")])
def test_a_profile_is_added_only_where_there_is_none(tmp_path, own, result):
    report = imported(
        policy(tmp_path, merge("{securityContext: {seccompProfile: {+(type): RuntimeDefault}}}"))
    )
    pod = POD | {"spec": POD["spec"] | {"securityContext": {"seccompProfile": own} if own else {}}}
    assert grafted(report, pod)["spec"]["securityContext"]["seccompProfile"] == {"type": result}


def test_a_foreach_removes_entries(tmp_path):
    body = """order: Descending,
        preconditions: [{key: hostPath, operator: AnyIn, value: '{{element.keys(@)}}'}],
        patchesJson6902: '- {op: remove, path: "/spec/volumes/{{elementIndex}}"}'"""
    report = imported(policy(tmp_path, each("volumes[]", body)))
    assert grafted(report, POD)["spec"]["volumes"] == [{"name": "tmp", "emptyDir": {}}]


def test_a_pod_that_kyverno_gave_the_sidecar_first_is_left_as_it_is(tmp_path):
    sidecar = {"name": "agent", "image": "agent:1", "args": ["run"]}
    report = imported(policy(tmp_path, merge({"containers": [sidecar]})))
    assert grafted(report, POD)["spec"]["containers"][-1] == sidecar
    injected = POD | {"spec": {"containers": [sidecar, *POD["spec"]["containers"]]}}
    assert grafted(report, injected) == injected


@pytest.mark.parametrize(("key", "winner"), [("hostname", "second"), ("+(hostname)", "first")])
def test_two_rules_on_one_field_keep_their_order(tmp_path, key, winner):
    report = imported(policy(tmp_path, merge(f"{{{key}: first}}"), merge(f"{{{key}: second}}")))
    assert grafted(report, POD)["spec"]["hostname"] == winner


def test_a_rule_for_existing_workloads_is_suspended(tmp_path):
    rule = """
      match: {resources: {kinds: [Deployment]}}
      mutate:
        targets: [{kind: Deployment, name: "{{request.object.metadata.name}}",
          namespace: "{{request.namespace}}"}]
        patchStrategicMerge: {spec: {template: {spec: {hostname: h}}}}
    """
    [graft] = imported(policy(tmp_path, rule))["grafts"]
    assert (graft["spec"]["target"], graft["spec"]["suspend"]) == ("Workloads", True)


@pytest.mark.parametrize(
    ("operation", "goes_on"),
    [
        ("{op: remove, path: /spec/containers/2/resources}", True),
        ("{op: remove, path: /spec/initContainers/2}", True),
        ("{op: add, path: /spec/containers/2, value: {name: z, image: z}}", True),
        ("{op: add, path: /spec/containers/3, value: {name: z, image: z}}", False),
        ("{op: replace, path: /spec/containers/2/image, value: z}", False),
    ],
)
def test_an_index_past_the_end_fails_a_patch_unless_it_removes(tmp_path, operation, goes_on):
    patch = f"- {operation}\n- {{op: add, path: /spec/hostname, value: h}}"
    report = imported(policy(tmp_path, yaml.safe_dump({"mutate": {"patchesJson6902": patch}})))
    assert ("hostname" in grafted(report, POD)["spec"]) == goes_on


@pytest.mark.parametrize(
    ("spec", "controllers", "kinds"),
    [
        ("{+(tolerations): [{key: k}]}", "Deployment,CronJob", {"Deployment", "CronJob"}),
        ("{+(volumes): [{name: v, emptyDir: {}}]}", "Deployment", {"Deployment"}),
        ("{containers: [{(name): app, resources: {requests: {+(cpu): 1m}}}]}", "DaemonSet", {"DaemonSet"}),
        ("{+(tolerations): [{key: k}]}", "none", set()),
        ("{+(hostname): h}", "Deployment", set()),
    ],
)
def test_autogen_gives_a_graft_for_templates_where_admission_hides_an_absent_field(
    tmp_path, spec, controllers, kinds
):
    metadata = {"annotations": {"pod-policies.kyverno.io/autogen-controllers": controllers}}
    report = imported(policy(tmp_path, merge(spec), metadata=metadata))
    for_pods, *for_templates = (graft["spec"] for graft in report["grafts"])
    assert "target" not in for_pods
    assert {kind for each in for_templates for kind in each["match"]["kinds"]} == kinds
    assert all(each["suspend"] and each["target"] == "Workloads" for each in for_templates)
    assert grafted(report, yaml.safe_load(WEB))


def test_a_list_from_kubectl_get_with_the_empty_blocks_of_older_versions(tmp_path):
    blocks = "generate: {clone: {}, cloneList: {}}\nexclude: {resources: {}}\n"
    file = policy(tmp_path, f"{blocks}validate: {{}}\n{merge('{hostname: h}')}", background=True)
    stored = yaml.safe_load(file.read_text()) | {"status": {"autogen": {"rules": [{"name": "autogen-r0"}]}}}
    file.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [stored]}))
    assert grafted(imported(file), POD)["spec"]["hostname"] == "h"
