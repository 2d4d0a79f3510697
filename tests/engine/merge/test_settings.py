import shlex

import jsonpatch
import pytest
import yaml

from podgraft import ConfigRef, config_data
from tests.engine.builders import (
    app_graft,
    codes,
    container,
    graft,
    grafted,
    planned,
    pod,
    pod_graft,
    spec_of,
    workload,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TOLERATION = {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}
OTHER = {"key": "other", "value": "1"}


@pytest.mark.parametrize(
    ("present", "wanted"),
    [
        ("resources: {limits: {cpu: 500m, memory: 1024Mi}}", "resources: {limits: {cpu: 0.5, memory: 1Gi}}"),
        ("resources: {limits: {cpu: 1}}", "resources: {requests: {cpu: 1000m}}"),
        ("env: [{name: A}]", "env: [{name: A, value: ''}]"),
        ("ports: [{containerPort: 80}]", "ports: [{containerPort: 80, protocol: TCP}]"),
        ("{}", "{imagePullPolicy: IfNotPresent, stdin: false}"),
        (
            "livenessProbe: {httpGet: {port: 80}}",
            "livenessProbe: {httpGet: {port: 80, path: /}, periodSeconds: 10}",
        ),
    ],
)
def test_what_kubernetes_sees_as_equal_is_not_written(present, wanted):
    outcome = planned(app_graft(wanted, onConflict="Fail"), workload(present))
    assert (outcome.patch, outcome.findings) == ([], ())


@pytest.mark.parametrize(
    "present", [{}, {"tolerations": None}, {"tolerations": []}, {"tolerations": [OTHER]}]
)
def test_a_toleration_is_added_whether_the_list_is_absent_empty_or_filled(present):
    result = grafted(pod_graft({"tolerations": [TOLERATION]}), workload(spec=present))
    assert spec_of(result)["tolerations"] == [*(present.get("tolerations") or []), TOLERATION]


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"operator": "Equal"}, False),
        ({"value": "2"}, True),
        ({"effect": "NoSchedule"}, True),
        ({"key": "k"}, True),
    ],
)
def test_a_toleration_is_known_by_key_operator_value_and_effect(change, is_new):
    result = grafted(pod_graft({"tolerations": [OTHER | change]}), workload(spec={"tolerations": [OTHER]}))
    assert spec_of(result)["tolerations"] == [OTHER, *[OTHER | change] * is_new]


def test_the_toleration_that_every_pod_gets_is_no_conflict():
    default = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    wish = pod_graft({"tolerations": [default | {"tolerationSeconds": 30}]}, onConflict="Fail")
    result = grafted(wish, pod(spec={"tolerations": [default | {"tolerationSeconds": 300}]}))
    assert spec_of(result)["tolerations"] == [default | {"tolerationSeconds": 30}]


def test_duplicate_tolerations_are_reported_with_a_patch_that_mends_them():
    obj = workload(spec={"tolerations": [TOLERATION, OTHER, TOLERATION, TOLERATION]})
    outcome = planned(pod_graft({"tolerations": [TOLERATION]}), obj, live=True)
    assert (outcome.patch, codes(outcome)) == ([], ["warning duplicate-toleration"])
    *command, patch = shlex.split(outcome.findings[0].fix)
    assert command == ["kubectl", "-n", "shop", "patch", "deployment/web", "--type=json", "-p"]
    assert spec_of(jsonpatch.apply_patch(obj, patch))["tolerations"] == [TOLERATION, OTHER]


@pytest.mark.parametrize("annotations", [{}, {"annotations": None}, {"annotations": {}}])
def test_a_parent_is_made_only_where_it_is_absent_or_null(annotations):
    outcome = planned(graft("template: {metadata: {annotations: {a/b: d}}}"), pod(**annotations))
    assert outcome.result["metadata"]["annotations"] == {"a/b": "d"}
    inside = annotations.get("annotations") is not None
    assert [op["path"] for op in outcome.patch] == ["/metadata/annotations" + "/a~1b" * inside]


def test_one_of_fields_are_switched_whole_and_command_is_replaced_whole():
    obj = pod(
        "{command: [a, b], livenessProbe: {exec: {command: [x]}, periodSeconds: 3}}",
        "volumes: [{name: v, emptyDir: {}}]",
    )
    wish = pod_graft("""
      containers: [{name: app, command: [b], livenessProbe: {tcpSocket: {port: 1}}}]
      volumes: [{name: v, secret: {secretName: s}}]""")
    result = grafted(wish, obj)
    assert container(result)["command"] == ["b"]
    assert container(result)["livenessProbe"] == {"periodSeconds": 3, "tcpSocket": {"port": 1}}
    assert spec_of(result)["volumes"] == [{"name": "v", "secret": {"secretName": "s"}}]


def test_env_from_is_known_by_kind_name_and_prefix():
    sources = yaml.safe_load(
        "[{configMapRef: {name: a}}, {secretRef: {name: a}}, {configMapRef: {name: a}, prefix: P}]"
    )
    assert (
        container(grafted(app_graft({"envFrom": sources}), pod({"envFrom": sources[:1]})))["envFrom"]
        == sources
    )


def test_a_mount_that_gets_another_volume_loses_its_sub_path_or_is_kept_whole():
    obj = pod("volumeMounts: [{name: a, mountPath: /m, subPath: s}]", "volumes: [{name: a}, {name: b}]")
    mount = {"name": "b", "mountPath": "/m", "readOnly": True}
    assert container(grafted(app_graft({"volumeMounts": [mount]}), obj))["volumeMounts"] == [mount]
    assert planned(app_graft({"volumeMounts": [mount]}, onConflict="Keep"), obj).patch == []


def test_required_node_affinity_narrows_every_term_that_is_not_empty():
    def affinity(*terms):
        terms = [{"matchExpressions": [{"key": key, "operator": "Exists"} for key in term]} for term in terms]
        return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}

    wish = pod_graft(affinity("z"))
    assert grafted(wish, pod()) == pod(spec=affinity("z"))
    assert grafted(wish, pod(spec=affinity("a", "", "zb"))) == pod(spec=affinity("az", "", "zb"))


def test_remove_takes_fields_and_entries_and_nothing_beside_them():
    obj = workload("resources: {limits: {cpu: 1, memory: 1Gi}}", {"tolerations": [TOLERATION, OTHER]})
    removal = {"containers": [{"name": "*", "resources": {"limits": {"cpu": True}}}], "tolerations": [OTHER]}
    expected = workload("resources: {limits: {memory: 1Gi}}", {"tolerations": [TOLERATION]})
    assert grafted(graft({"remove": {"spec": removal}}), obj) == expected


def test_a_service_account_goes_with_its_alias():
    obj = workload(spec="{serviceAccountName: old, serviceAccount: old}")
    assert grafted(graft("remove: {spec: {serviceAccountName: true}}"), obj) == workload()
    assert spec_of(grafted(pod_graft("serviceAccountName: new"), obj))["serviceAccount"] == "new"
    assert planned(pod_graft("serviceAccountName: new", onConflict="Keep"), obj).patch == []


def test_a_pods_priority_goes_with_its_class():
    obj = pod(spec="{priority: 0, preemptionPolicy: PreemptLowerPriority}")
    assert grafted(pod_graft("priorityClassName: high"), obj) == pod(spec="priorityClassName: high")


def test_a_request_copied_from_a_limit_follows_it_down_on_a_pod():
    obj = pod("resources: {limits: {cpu: 2}, requests: {cpu: 2}}")
    resources = container(grafted(app_graft("resources: {limits: {cpu: 1}}"), obj))["resources"]
    assert resources == {"limits": {"cpu": 1}, "requests": {"cpu": 1}}


class TestRestartOnConfigChange:
    wish = graft("restartOnConfigChange: true")
    obj = workload(
        "envFrom: [{configMapRef: {name: conf}}]", "volumes: [{name: v, secret: {secretName: keys}}]"
    )

    def configs(self, setting="1", secret=None):
        return {
            ConfigRef("ConfigMap", "conf"): config_data({"kind": "ConfigMap", "data": {"a": setting}}),
            ConfigRef("Secret", "keys"): config_data(
                {"kind": "Secret", **(secret or {"data": {"k": "aGk="}})}
            ),
        }

    def test_the_digest_follows_content_and_not_spelling(self):
        first = grafted(self.wish, self.obj, configs=self.configs())
        assert list(first["spec"]["template"]["metadata"]["annotations"]) == ["podgraft.dev/config-digest"]
        assert planned(self.wish, first, configs=self.configs(secret={"stringData": {"k": "hi"}})).patch == []
        changed = planned(
            graft("{restartOnConfigChange: true, onConflict: Fail}"), first, configs=self.configs("2")
        )
        assert ([op["op"] for op in changed.patch], changed.findings) == (["replace"], ())

    @pytest.mark.parametrize("live", [False, True])
    def test_a_source_that_cannot_be_seen_keeps_the_old_value(self, live):
        first = grafted(self.wish, self.obj, live=live, configs=self.configs())
        configs = self.configs("2")
        del configs[ConfigRef("Secret", "keys")]
        outcome = planned(self.wish, first, live=live, configs=configs)
        assert (outcome.patch, codes(outcome)) == ([], ["warning not-checked"])
        assert outcome.unseen_configs == (ConfigRef("Secret", "keys"),)

    def test_another_grafts_plan_keeps_the_digest_and_removal_drops_it(self):
        first = grafted(self.wish, self.obj, live=True, configs=self.configs())
        assert planned(graft({}, "other"), first, live=True).patch == []
        assert grafted([], first, live=True, retract=["g"])["spec"] == self.obj["spec"]

    def test_a_pod_gets_no_digest(self):
        assert (
            planned(self.wish, pod("envFrom: [{configMapRef: {name: conf}}]"), configs=self.configs()).patch
            == []
        )
