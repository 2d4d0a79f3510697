"""Params: values that a pod or its namespace supplies."""

import pytest

from podgraft import GraftError
from tests.engine.builders import codes, container, graft, grafted, planned, pod, spec_of, variables, workload

TRACER = """
params:
  tag: {annotation: t.io/tag, default: "2.0", pattern: "[0-9.]+"}
  memory: {annotation: t.io/memory, default: 128Mi}
  port: {label: t.io/port, default: 4317}
  pull: {annotation: t.io/pull, default: Always, from: [Namespace]}
  locked: {annotation: t.io/locked, default: true}
sidecars:
  - name: tracer
    image: tracer:$(podgraft.params.tag)
    imagePullPolicy: $(podgraft.params.pull)
    ports: [{containerPort: $(podgraft.params.port)}]
    resources: {limits: {memory: $(podgraft.params.memory)}}
    securityContext: {readOnlyRootFilesystem: $(podgraft.params.locked)}
"""
SEEN = {"namespace_labels": {}, "namespace_annotations": {}}


def free_text(edit, **param):
    params = {"x": {"annotation": "x", "pattern": "(?s).*", "from": ["Pod"], **param}}
    return graft({"params": params, "template": {"spec": {"containers": [{"name": "app", **edit}]}}})


def test_defaults_take_the_type_of_their_field():
    tracer = container(grafted(graft(TRACER), workload(), **SEEN), "tracer")
    assert (tracer["image"], tracer["ports"]) == ("tracer:2.0", [{"containerPort": 4317}])
    assert tracer["securityContext"] == {"readOnlyRootFilesystem": True}


def test_the_pod_comes_before_its_namespace_unless_from_says_otherwise():
    own = {"t.io/tag": "3.1", "t.io/pull": "Never", "t.io/locked": False}
    shared = {"t.io/tag": "2.5", "t.io/memory": "1Gi"}
    facts = {"namespace_annotations": shared, "namespace_labels": {"t.io/port": "9000"}}
    tracer = container(grafted(graft(TRACER), workload(annotations=own), **facts), "tracer")
    assert (tracer["image"], tracer["imagePullPolicy"]) == ("tracer:3.1", "Always")
    assert (tracer["resources"], tracer["ports"]) == (
        {"limits": {"memory": "1Gi"}},
        [{"containerPort": 9000}],
    )
    assert tracer["securityContext"] == {"readOnlyRootFilesystem": False}


@pytest.mark.parametrize("policy", ["Ignore", "Fail"])
@pytest.mark.parametrize(
    "bad", [{"t.io/tag": "3.1\n"}, {"t.io/tag": "1" * 2000}, {"t.io/memory": "lots"}, {"t.io/locked": "yes"}]
)
def test_a_bad_value_gives_the_default_and_spares_the_other_params(bad, policy):
    # With Fail a pod cannot choose a port, since that is the key of its entry.
    spec = TRACER.replace(
        "ports: [{containerPort: $(podgraft.params.port)}]", "args: [$(podgraft.params.port)]"
    )
    tracer = graft(f"{spec if policy == 'Fail' else TRACER}failurePolicy: {policy}")
    result = planned(tracer, pod(annotations=bad, labels={"t.io/port": "9"}), **SEEN)
    assert codes(result) == ["warning bad-param"]
    assert spec_of(result.result) == spec_of(grafted(tracer, pod(labels={"t.io/port": "9"}), **SEEN))


def test_a_value_that_kubernetes_would_refuse_is_bad():
    result = planned(graft(TRACER), pod(labels={"t.io/port": "70000"}), **SEEN)
    assert codes(result) == ["warning bad-param"]
    assert container(result.result, "tracer")["ports"] == [{"containerPort": 4317}]


def test_a_param_without_a_default_is_the_opt_in_and_opting_out_takes_the_graft_back():
    level = free_text({"env": [{"name": "A", "value": "$(podgraft.params.x)"}]}, pattern="[a-z]+")
    assert planned(level, workload()).matched == ()
    refused = planned(level, workload(annotations={"x": "9"}))
    assert (codes(refused), refused.patch) == (["error bad-param"], [])
    live = grafted(level, workload(annotations={"x": "debug"}), live=True)
    assert variables(live) == ["A=debug"]
    del live["spec"]["template"]["metadata"]["annotations"]
    assert variables(grafted(level, live, live=True)) == []


def test_an_unseen_namespace_is_noted():
    assert codes(planned(graft(TRACER), workload())) == ["note not-checked"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("$(SECRET)", "$$(SECRET)"),
        ("$(podgraft.workload)", "$$(podgraft.workload)"),
        ("a\nb: {c}", "a\nb: {c}"),
    ],
)
def test_a_value_is_data(given, written):
    edit = {"env": [{"name": "A", "value": "$(podgraft.params.x)"}], "args": ["$(podgraft.params.x)$(B)"]}
    result = container(grafted(free_text(edit), pod(annotations={"x": given})))
    assert (result["env"][0]["value"], result["args"]) == (written, [f"{written}$(B)"])


@pytest.mark.parametrize("given", ["$(podgraft.namespace)", "$(podgraft.cel.0)", "$"])
def test_a_value_can_neither_make_nor_escape_a_placeholder(given):
    edit = {"workingDir": "$(podgraft.params.x)$(podgraft.workload)"}
    result = planned(free_text(edit, default="/"), pod(annotations={"x": given}))
    assert (codes(result), container(result.result)["workingDir"]) == (["warning bad-param"], "/web")


def test_a_pattern_that_would_backtrack_for_ever_just_does_not_match():
    result = planned(free_text({}, pattern="(a+)+b"), pod(annotations={"x": "a" * 1000}))
    assert codes(result) == ["error bad-param"]


def test_a_graft_that_feeds_its_own_param_is_refused():
    feeding = graft(
        """
        params: {n: {annotation: n, default: a, from: [Pod]}}
        template: {metadata: {annotations: {n: $(podgraft.params.n)x}}}
        """
    )
    result = planned(feeding, pod())
    assert (codes(result), result.patch) == (["error invalid-result"], [])


X = "params: {x: {annotation: x, default: a}}\n"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (X + "sidecars: [{name: s, image: $(podgraft.params.xx)}]", r"sidecars\[0\].image: .*'params.x'"),
        ("sidecars: [{name: s, image: $(podgraft.params.x)}]", "unknown placeholder"),
        (X + "template: {metadata: {labels: {$(podgraft.params.x): a}}}", "never in a key"),
        (X + "template: {spec: {priority: $(podgraft.params.x)}}", "defaults, expected a whole number"),
        (X + "priority: $(podgraft.params.x)", "not filled in under priority"),
        (
            X + "sidecars: [{name: s, image: s, args: [$(A_$(podgraft.params.x))]}]",
            "cannot choose the variable",
        ),
        (X + "failurePolicy: Fail\ntemplate: {spec: {containers: [{name: $(podgraft.params.x)}]}}", "choose"),
        ("params: {x: {annotation: x}}\nfailurePolicy: Fail", "needs a default"),
        ("params: {x: {anotation: x}}", "did you mean 'annotation'"),
        ("params: {x: {annotation: x, label: x}}", "either annotation or label"),
        ("params: {x: {annotation: x, default: 1.10}}", "put it in quotes"),
        ("params: {x: {annotation: x, pattern: '(?=a)'}}", "RE2"),
        ("params: {x: {annotation: x, pattern: '[0-9]', default: a}}", "does not match"),
        ("params: [x]", "expected a mapping"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(GraftError, match=message):
        graft(spec)


@pytest.mark.parametrize(
    "text", ["${podgraft.params.tag}", "$(params.tag)", "$(podgraft.params.tag", "{{ params.tag }}"]
)
def test_a_miswritten_param_is_an_error_and_not_text(text):
    spec = {"params": {"tag": {"label": "tag"}}, "template": {"metadata": {"annotations": {"a": text}}}}
    with pytest.raises(GraftError, match=r"write \$\(podgraft.params.tag\)"):
        graft(spec)
