"""In a graft with `failurePolicy: Fail`, a pod's author chooses values and nothing else."""

import pytest

from podgraft import GraftError
from tests.engine.builders import graft, grafted, pod, variables

X = "$(podgraft.params.x)"


def app(fields, part="template"):
    return f"{part}: {{spec: {{containers: [{{name: app, {fields}}}]}}}}"


def with_param(spec, sources="[Pod, Namespace]", policy="Fail"):
    others = "n: {annotation: n, default: a, from: [Namespace]}"
    params = f"params: {{x: {{annotation: x, default: a, from: {sources}}}, {others}}}"
    return graft(f"{params}\nfailurePolicy: {policy}\n{spec}", kind="ClusterGraft")


@pytest.mark.parametrize(
    ("spec", "choice"),
    [
        ("match: {when: params.x == 'a'}", "whether the graft applies"),
        ("""match: {when: "params['x'] == 'a'"}""", "whether the graft applies"),
        ("""match: {when: "params.exists(k, params[k] == 'a')"}""", "whether the graft applies"),
        (app("where: params.x == 'a', workingDir: /"), "where the graft applies"),
        ("remove: {spec: {volumes: [{where: entry.name != params.x}]}}", "where the graft applies"),
        (app(f"env: [{{name: {X}, value: a}}]"), "a name or a key"),
        (app(f"env: [{{name: A_{X}, value: a}}]", "defaults"), "a name or a key"),
        (app("env: [{name: {cel: params.x}, value: a}]"), "a name or a key"),
        (app(f"env: [{{name: A, valueFrom: {{secretKeyRef: {{name: s, key: {X}}}}}}}]"), "a name or a key"),
        (app(f"volumeMounts: [{{name: v, mountPath: /{X}}}]"), "a name or a key"),
        (app(f"securityContext: {{capabilities: {{drop: [{X}]}}}}"), "a name or a key"),
        (f"template: {{spec: {{containers: [{{name: '*', except: [{X}], tty: true}}]}}}}", "a name or a key"),
        (f"template: {{spec: {{containers: [{{name: {X}, tty: true}}]}}}}", "a name or a key"),
        (f"template: {{spec: {{tolerations: [{{key: {X}, operator: Exists}}]}}}}", "a name or a key"),
        (f"template: {{spec: {{runtimeClassName: {X}}}}}", "a name or a key"),
        (f"sidecars: [{{name: {X}, image: s}}]", "a name or a key"),
        (f"images: [{{from: {X}.example/, to: m.example/}}]", "a name or a key"),
        (app("""setArgs: [{cel: "'--' + params.x"}]"""), "a flag's name"),
        (app(f"args: [{X}]", "remove"), "what is removed"),
    ],
)
def test_only_a_namespace_may_choose_more_than_a_value(spec, choice):
    for sources in ("[Pod]", "[Namespace, Pod]"):
        with pytest.raises(GraftError, match=rf"x cannot choose {choice}: .*escape.*from: \[Namespace\]"):
            with_param(spec, sources)
    assert with_param(spec, "[Namespace]").enforced
    assert not with_param(spec, policy="Ignore").enforced


def test_a_pod_may_choose_values_beside_a_namespace_s_choices():
    spec = f"""
match: {{when: "params.n == params['n']"}}
template:
  metadata: {{labels: {{name: {X}}}}}
  spec:
    containers:
      - name: app
        setArgs: [--level={X}]
        env: [{{name: $(podgraft.params.n), value: {X}}}, {{name: B, value: {{cel: params.x}}}}]
"""
    obj = grafted(with_param(spec), pod(annotations={"x": "b", "n": "b"}), namespace_annotations={})
    assert variables(obj) == ["a=b", "B=b"]
