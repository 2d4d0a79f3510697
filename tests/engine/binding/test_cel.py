"""CEL in a graft: `when`, `where` and `{cel: ...}`."""

import subprocess
import sys

import pytest

from podgraft import GraftError
from tests.engine.builders import (
    app_graft,
    codes,
    container,
    env,
    env_graft,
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


def when(condition, name="g", **more):
    return env_graft(name, spec={"match": {"when": condition}, **more}, A="1")


def computing(expression, **more):
    return app_graft({"env": [{"name": "A", "value": {"cel": expression}}]}, **more)


def test_a_condition_decides_and_a_recorded_graft_goes_when_it_turns_false():
    corp = when("pod.spec.containers.exists(c, c.image.startsWith('corp/'))")
    assert planned(corp, workload()).matched == ()
    live = grafted(corp, workload({"image": "corp/a"}), live=True)
    assert variables(live) == ["A=1"]
    container(live)["image"] = "other/a"
    assert variables(grafted(corp, live, live=True)) == []


@pytest.mark.parametrize("live", [False, True])
def test_a_condition_may_be_made_false_by_its_own_graft(live):
    condition = {"when": "pod.spec.?terminationGracePeriodSeconds.orValue(30) > 50"}
    cap = pod_graft({"terminationGracePeriodSeconds": 50}, match=condition)
    result = grafted(cap, workload(spec={"terminationGracePeriodSeconds": 300}), live=live)
    assert spec_of(result)["terminationGracePeriodSeconds"] == 50


def test_what_would_change_again_is_refused_unless_a_record_keeps_the_original():
    limit = "quantity(container.resources.limits.memory)"
    double = app_graft({"resources": {"limits": {"memory": {"cel": f"{limit}.add({limit})"}}}})
    obj = workload({"resources": {"limits": {"memory": "512Mi"}}})
    result = planned([double, env_graft("other", B="1")], obj)
    assert ([str(graft) for graft in result.refused], variables(result.result)) == (["Graft/g"], ["B=1"])
    assert container(grafted(double, obj, live=True))["resources"] == {"limits": {"memory": "1Gi"}}


def test_a_graft_that_would_make_a_condition_true_is_refused():
    sidecar = graft("sidecars: [{name: s, image: s}]", name="adds")
    result = planned([sidecar, when("has(pod.spec.initContainers)")], pod())
    assert ([graft.name for graft in result.refused], result.patch) == (["adds"], [])


@pytest.mark.parametrize(
    "failing",
    [
        when("pod.spec.volumes.size() > 0"),
        when("pod.spec.containers[0].name"),
        computing("pod.spec.containers[0]"),
        computing("quantity(container.name)"),
    ],
)
def test_an_expression_that_fails_refuses_only_its_graft(failing):
    result = planned([failing, env_graft("other", B="1")], pod())
    assert (codes(result), variables(result.result)) == (["error expression-failed"], ["B=1"])
    assert result.findings[0].grafts == ("Graft/g",)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("container.name + workload.metadata.name + workload.kind", "appwebDeployment"),
        (
            "[image.registry, image.repository, image.tag, image.digest, image.rest].join(' ')",
            "docker.io library/app 1  app:1",
        ),
        ("namespaceObject.metadata.labels.team + namespaceObject.metadata.name", "datashop"),
        ("quantity('1Gi') == quantity('1024Mi') && quantity(2).isGreaterThan(quantity('1500m'))", "true"),
        ("pod.metadata.annotations.filter(k, k != 'z').map(k, k).join('')", "abcdefgh"),
        ("pod.metadata.annotations.z", "$$(SECRET)"),
        ("'$(' + 'OWN) .map( null'", "$(OWN) .map( null"),
        ("has(container.args) || has(pod.spec.volumes)", "false"),
        ("cel.bind(pod, pod.spec, size(pod.containers))", "1"),
    ],
)
def test_values(expression, expected):
    obj = workload(
        {"args": None}, {"volumes": None}, annotations={"z": "$(SECRET)", **dict.fromkeys("hgfedcba", "")}
    )
    result = grafted(computing(expression), obj, namespace_labels={"team": "data"})
    assert variables(result) == [f"A={expected}"]


def test_null_leaves_the_field_out():
    nothing = {"cel": "container.name == 'x' ? '1' : null"}
    edit = {
        "env": [{"name": "A", "value": nothing}],
        "resources": {"limits": {"cpu": nothing}},
        "args": [nothing],
    }
    assert planned(app_graft(edit), pod()).patch == []


def test_an_unseen_namespace_leaves_the_graft_undecided():
    assert codes(planned(when("'a' in namespaceObject.metadata.labels"), pod())) == ["warning not-checked"]


def test_where_picks_containers_also_those_that_other_grafts_add():
    java = pod_graft(
        "containers: [{name: '*', where: \"container.image.contains('temurin')\","
        " env: [{name: IMAGE, value: {cel: container.image}}]}]"
    )
    result = grafted([java, graft("sidecars: [{name: s, image: temurin}]", name="s")], pod())
    assert (variables(result), variables(result, "s")) == ([], ["IMAGE=temurin"])


VOLUMES = """
volumes: [{name: host, hostPath: {path: /}}, {name: a, emptyDir: {}}, {name: b, emptyDir: {sizeLimit: 1Gi}}]
"""
MOUNTS = "volumeMounts: [{name: host, mountPath: /h}, {name: a, mountPath: /a}]"


def test_a_volume_removed_by_where_takes_its_mounts_along_and_brings_them_back():
    obj = workload(MOUNTS, VOLUMES)
    live = grafted(graft("remove: {spec: {volumes: [{where: has(entry.hostPath)}]}}"), obj, live=True)
    assert (names(spec_of(live)["volumes"]), names(container(live)["volumeMounts"])) == (["a", "b"], ["a"])
    assert grafted([], live, live=True, retract="g")["spec"] == obj["spec"]


@pytest.mark.parametrize(("part", "second"), [("defaults", "1Gi"), ("template", "5Mi")])
def test_where_picks_entries_to_change(part, second):
    limit = graft(
        f"{part}: {{spec: {{volumes: [{{where: has(entry.emptyDir), emptyDir: {{sizeLimit: 5Mi}}}}]}}}}"
    )
    result = grafted([limit, pod_graft("volumes: [{name: c, emptyDir: {}}]", "adds")], pod(spec=VOLUMES))
    assert [v["emptyDir"]["sizeLimit"] for v in spec_of(result)["volumes"][1:]] == ["5Mi", second, "5Mi"]


def test_where_changes_entries_that_are_otherwise_replaced_whole():
    edit = pod_graft(
        """
        tolerations: [{where: "entry.key == 'a'", tolerationSeconds: 5}]
        containers:
          - name: app
            env: [{where: "entry.name.endsWith('_URL')", value: {cel: "entry.value.replace('old', 'new')"}}]
            volumeMounts: [{where: "entry.name == 'host'", readOnly: true}]
        """
    )
    toleration = {"key": "a", "operator": "Exists", "effect": "NoExecute"}
    obj = pod(MOUNTS + "\nenv: [{name: DB_URL, value: old/$(B)}]", VOLUMES)
    spec_of(obj)["tolerations"] = [toleration]
    result = grafted(edit, obj)
    assert (variables(result), spec_of(result)["tolerations"]) == (
        ["DB_URL=new/$(B)"],
        [toleration | {"tolerationSeconds": 5}],
    )
    assert [mount.get("readOnly") for mount in container(result)["volumeMounts"]] == [True, None]


@pytest.mark.parametrize(
    "field", ["ports: [{containerPort: {cel: '70000'}}]", "imagePullPolicy: {cel: container.name}"]
)
def test_a_computed_value_is_validated_like_any_other(field):
    result = planned(app_graft(field), pod())
    assert (result.patch, len(result.refused)) == ([], 1)


def test_where_removes_variables_arguments_and_containers_but_not_what_the_graft_sets():
    edit = graft(
        """
        template: {spec: {containers: [{name: app, env: [{name: X_NEW, value: "1"}]}]}}
        remove:
          spec:
            containers:
              - name: app
                env: [{where: "entry.name.startsWith('X_')"}]
                args: [{where: "entry.contains('debug')"}]
              - {where: "image.repository == 'old/agent'"}
        """
    )
    obj = pod({"env": env(X_OLD="1", KEEP="1"), "args": ["--debug", "file"]})
    spec_of(obj)["containers"].append({"name": "agent", "image": "old/agent:1"})
    assert spec_of(grafted(edit, obj))["containers"] == [
        {"name": "app", "image": "app:1", "env": env(KEEP="1", X_NEW="1"), "args": ["file"]}
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("match: {when: 'pods.spec == 1'}", "spec.match.when: unknown variable 'pods': did you mean 'pod'"),
        ("match: {when: 'pod.spec.containers.exists(c, has(c.imag))'}", "did you mean 'image'"),
        ("match: {when: 'pod.spec.containers.image == 1'}", "containers is a list"),
        ("match: {when: 'pod.spec +'}", "Syntax error"),
        ("match: {when: 'sise(pod) > 0'}", "unknown function 'sise'"),
        ("match: {when: '1 + 1'}", "true or false"),
        ("match: {when: true}", "put it in quotes"),
        ("match: {when: 'has(container.env)'}", "known only inside"),
        ("{params: {tag: {label: t}}, match: {when: 'params.tagg == \"\"'}}", "did you mean 'tag'"),
        ("remove: {spec: {volumes: [{where: has(entry.hostpath)}]}}", r"volumes\[0\].where: .*'hostPath'"),
        ("template: {spec: {volumes: [{where: 'true', name: a}]}}", "where picks the entries"),
        ("template: {spec: {volumes: [{where: 'true', emptydir: {}}]}}", "did you mean 'emptyDir'"),
        ("template: {spec: {tolerations: {cel: '[]'}}}", "not a list or a mapping"),
        ("template: {spec: {hostname: {cel: '[1]'}}}", "must give text"),
        ("template: {spec: {containers: [{name: {cel: '\"a\"'}}]}}", "cannot stand here"),
        ("template: {spec: {hostname: $(podgraft.cel.0)}}", "unknown placeholder"),
    ],
)
def test_mistakes_are_found_when_the_graft_is_read(spec, message):
    with pytest.raises(GraftError, match=message):
        graft(spec)


def test_a_label_may_be_called_cel():
    result = grafted(graft("template: {metadata: {labels: {cel: a, where: b}}}"), pod())
    assert result["metadata"]["labels"] == {"app": "web", "cel": "a", "where": "b"}


def test_the_library_is_loaded_only_for_an_expression_and_its_absence_is_explained():
    script = """
import sys
from tests.engine.builders import *
grafted(env_graft(A="1"), pod())
print([name for name in sys.modules if name.endswith(("re2", "cel", "binding", "dynamic", "late_claims"))])
sys.modules["cel_expr_python"] = None
graft("match: {when: 'true'}")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "pip install '.[cel]'" in done.stderr
