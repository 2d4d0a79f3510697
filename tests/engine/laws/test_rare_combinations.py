"""Combinations that break a law in about one generated case of a thousand, each made as small as it goes.

`planned` checks that a second plan is empty.
"""

from random import Random

from podgraft.kube.objects import default_container, pod_template
from tests.engine.builders import (
    app_graft,
    codes,
    container,
    env,
    graft,
    grafted,
    names,
    planned,
    pod,
    pod_graft,
    spec_of,
    variables,
    workload,
)
from tests.engine.generated import with_foreign_entries


def edited_by_others(obj):
    return with_foreign_entries(Random(0), obj)


def test_an_append_to_an_inherited_variable_outlasts_the_plans_of_other_grafts():
    sidecar = graft("sidecars: [{name: s, image: s, inherit: {env: true}, env: [{name: B, append: x}]}]")
    obj = edited_by_others(grafted(sidecar, workload({"env": env(A="1", B="2")}), live=True))
    obj = grafted(app_graft({"workingDir": "/"}, "other"), obj, live=True)
    assert "B=2,x" in variables(obj, "s")


def test_a_plain_sidecar_that_stands_first_never_becomes_the_default_container():
    first = graft("{sidecarMode: Plain, sidecars: [{name: s, image: s, position: first}]}")
    obj = grafted(first, edited_by_others(grafted(first, workload(), live=True)), live=True)
    assert default_container(pod_template(obj))["name"] == "app"


def test_a_volume_that_where_removes_and_another_graft_defines_keeps_its_place():
    removing = graft("remove: {spec: {volumes: [{where: has(entry.hostPath)}]}}")
    defining = pod_graft("volumes: [{name: a, emptyDir: {}}]", "h")
    obj = pod(spec="volumes: [{name: a, hostPath: {path: /}}, {name: b, emptyDir: {}}]")
    volumes = spec_of(planned([removing, defining], obj).result)["volumes"]
    assert volumes == [{"name": "a", "emptyDir": {}}, {"name": "b", "emptyDir": {}}]


def test_replacing_a_list_s_only_entry_leaves_the_same_record_after_an_operator_s_rewrite():
    removing = graft("remove: {spec: {imagePullSecrets: [{name: old}]}}", "a")
    both = [removing, pod_graft("imagePullSecrets: [{name: new}]")]
    written = workload(spec="imagePullSecrets: [{name: old}]")
    stored = grafted(both, written, recorded=True)
    assert grafted(both, written, recorded=True, previous=stored) == stored
    assert names(spec_of(grafted([], stored, live=True, retract=["a", "g"]))["imagePullSecrets"]) == ["old"]


def test_a_default_is_left_out_under_a_removal_that_finds_nothing_yet():
    replacing = app_graft(
        "livenessProbe: {tcpSocket: {port: 80}}",
        remove={"spec": {"containers": [{"name": "app", "livenessProbe": True}]}},
        defaults={"spec": {"containers": [{"name": "*", "livenessProbe": {"timeoutSeconds": 4}}]}},
    )
    assert codes(planned(replacing, pod())) == ["note default-left-out"]


def test_keep_judges_a_pull_policy_by_the_image_that_the_container_ends_with():
    grafts = [app_graft("imagePullPolicy: Always", onConflict="Keep"), app_graft("image: app:1", "h")]
    obj = grafted(grafts, pod({"image": "app", "imagePullPolicy": "IfNotPresent"}))
    assert container(obj)["imagePullPolicy"] == "Always"


def test_a_removed_argument_stays_on_record_when_another_graft_gives_it():
    removing = graft(
        "{remove: {spec: {containers: [{name: app, args: [-c=1]}]}}, template: {spec: {hostname: a}}}", "h"
    )
    obj = grafted([app_graft("args: [-c=1]"), removing], workload(), live=True)
    assert "args" not in container(grafted(app_graft("args: [-c=1]"), obj, live=True))


def test_a_recorded_removal_with_nothing_left_to_remove_does_not_hold_back_a_sidecar():
    adding = "sidecars: [{name: s, image: s}]"
    removing = graft("remove: {spec: {containers: [{name: s}]}}", "h", "ClusterGraft")
    obj = grafted([graft(f"{{priority: 1, {adding}}}"), removing], workload(), live=True)
    result = planned(graft(adding), obj, live=True)
    assert (names(spec_of(result.result)["initContainers"]), codes(result)) == (["s"], [])


def test_a_recorded_removal_with_nothing_left_to_remove_does_not_hold_back_a_default():
    removing = graft("remove: {spec: {volumes: [{where: has(entry.configMap)}]}}", "h", "ClusterGraft")
    obj = grafted([removing, pod_graft("volumes: [{name: a, configMap: {name: c}}]")], workload(), live=True)
    obj = grafted(graft("defaults: {spec: {volumes: [{name: a, emptyDir: {}}]}}"), obj, live=True)
    assert spec_of(obj)["volumes"] == [{"name": "a", "emptyDir": {}}]


def test_a_recorded_graft_that_gives_way_to_the_owner_does_not_hold_back_another():
    source = "volumes: [{name: a, configMap: {name: c}}]"
    both = [pod_graft(source), pod_graft(source, "h", onConflict="Fail", priority=1)]
    obj = grafted(both, workload(spec="volumes: [{name: a, emptyDir: {}}]"), live=True)
    obj = grafted(pod_graft("volumes: [{name: a, emptyDir: {medium: Memory}}]"), obj, live=True)
    assert spec_of(obj)["volumes"] == [{"name": "a", "emptyDir": {"medium": "Memory"}}]


def test_a_recorded_append_that_no_longer_applies_leaves_the_record_at_once():
    obj = grafted(app_graft("env: [{name: A, append: a}]", "h", "ClusterGraft"), workload(), live=True)
    variable = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    remove = {"spec": {"containers": [{"name": "app", "env": [{"name": "A"}]}]}}
    obj = grafted(app_graft({"env": [variable]}, remove=remove), obj, live=True)
    assert container(obj)["env"] == [variable]


def test_keep_does_not_take_the_former_image_s_default_pull_policy_for_the_owner_s_choice():
    grafts = [app_graft("image: app"), app_graft("imagePullPolicy: Always", "h", onConflict="Keep")]
    obj = grafted(grafts, workload({"image": "app:1", "imagePullPolicy": "IfNotPresent"}), live=True)
    assert container(obj)["imagePullPolicy"] == "Always"


def test_where_does_not_pick_an_entry_that_its_own_graft_gives_as_a_default():
    both = graft("""
        remove: {spec: {containers: [{name: app, env: [{where: "entry.name in ['A', 'B']"}]}]}}
        defaults: {spec: {containers: [{name: app, env: [{name: A, value: default}]}]}}
    """)
    assert variables(grafted(both, workload({"env": env(B="1")}), live=True)) == ["A=default"]
    assert variables(grafted(both, pod({"env": env(A="own", B="1")}))) == ["A=own"]


def test_a_removal_that_lost_to_a_kept_argument_is_not_carried_out_by_another_graft_s_plan():
    keeping = app_graft("setArgs: [-c=2, -e]", onConflict="Keep")
    removing = graft("remove: {spec: {containers: [{name: app, args: [-c=*]}]}}", "h")
    obj = grafted([keeping, removing], workload({"args": ["-c=1"]}), live=True)
    assert container(obj)["args"] == ["-c=1", "-e"]
    assert planned(graft({}, "z"), obj, live=True).patch == []


def test_what_lost_to_a_graft_that_replaces_a_volume_waits_until_that_graft_is_taken_back():
    replacing = pod_graft("volumes: [{name: a}]", remove={"spec": {"volumes": [{"name": "a"}]}})
    volume = {"name": "a", "emptyDir": {"medium": "Memory"}}
    obj = grafted([replacing, pod_graft({"volumes": [volume]}, "h")], workload(), live=True)
    assert planned(graft({}, "z"), obj, live=True).patch == []
    assert spec_of(grafted([], obj, live=True, retract="g"))["volumes"] == [volume]


def test_the_record_is_not_rewritten_for_another_spelling_of_an_inherited_variable():
    overriding = app_graft("env: [{name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]")
    obj = grafted(overriding, workload({"env": env(C="")}), live=True)
    obj = grafted(graft("sidecars: [{name: s, image: s, inherit: {env: true}}]"), obj, live=True)
    assert variables(obj, "s") == ["C="]


def test_a_sidecar_s_limit_still_implies_its_request_after_others_have_added_to_it():
    grafts = [
        graft("{sidecarMode: Plain, sidecars: [{name: s, image: s, resources: {limits: {cpu: 1}}}]}"),
        graft("defaults: {spec: {containers: [{name: '*', resources: {requests: {cpu: 100m}}}]}}", "h"),
    ]
    obj = edited_by_others(grafted(grafts, workload(), live=True))
    assert planned(grafts, obj, live=True).patch == []
