import jsonschema
import pytest
import yaml

from podgraft import GraftError, parse_graft
from podgraft.engine.graft.json_schema import json_schema
from tests.engine.builders import container, graft, grafted, pod, spec_of

MISTAKES = [
    ("templte: {}", "spec.templte", "did you mean 'template'"),
    ("template: {spec: {toleration: []}}", "spec.template.spec.toleration", "did you mean 'tolerations'"),
    ("template: {spec: {nodeSelector: null}}", "spec.template.spec.nodeSelector", "null is not allowed"),
    ("template: {spec: {containers: [{name: a, $patch: delete}]}}", "containers[0].$patch", "spec.remove"),
    ("template: {spec: {containers: [{name: a, env: [{name: A, value: 1}]}]}}", "env[0].value", "in quotes"),
    ("template: {spec: {containers: [{env: []}]}}", "containers[0]", "name is required"),
    ("template: {spec: {containers: [{name: '@ap'}]}}", "containers[0].name", "'@app'"),
    ("template: {spec: {containers: [{name: a, env: [{name: A, value: $(A)x}]}]}}", "env[0]", "use append"),
    ("template: {spec: {containers: [{name: a, env: [{name: A}, {name: A}]}]}}", "env[1]", "listed twice"),
    (
        "template: {spec: {containers: [{name: a, resources: {limits: {cpu: lots}}}]}}",
        "limits.cpu",
        "quantity",
    ),
    ("template: {spec: {tolerations: [{key: a, effect: NoSchedul}]}}", "effect", "did you mean 'NoSchedule'"),
    ("template: {spec: {tolerations: [{key: a, operator: Exists, value: b}]}}", "value", "takes no value"),
    ("template: {spec: {volumes: [{name: v, emptyDir: {}, hostPath: {path: /}}]}}", "hostPath", "only one"),
    ("template: {spec: {hostname: $(podgraft.name)}}", "hostname", "unknown placeholder"),
    ("template: {spec: {hostname: $(podgraft.container)}}", "hostname", "only in a container"),
    ("template: {metadata: {labels: {a: 'not a label'}}}", "labels.a", "at most 63"),
    ("match: {name: [a]}", "spec.match.name", "did you mean 'names'"),
    ("match: {names: []}", "spec.match.names", "would match everything"),
    ("match: {kinds: [deployment]}", "kinds[0]", "did you mean 'Deployment'"),
    ("match: {namespaceSelector: {}}", "namespaceSelector", "only a ClusterGraft"),
    ("match: {namespaces: [a]}", "namespaces", "only a ClusterGraft"),
    ("match: {selector: {app: web}}", "selector.app", "unknown field"),
    ("sidecars: [{name: s}]", "sidecars[0]", "image"),
    ("sidecars: [{name: S, image: i}]", "sidecars[0].name", "lower-case"),
    ("sidecars: [{name: s, image: i, position: middle}]", "position", "first, last"),
    (
        "initContainers: [{name: s, image: i, startupProbe: {tcpSocket: {port: 1}}}]",
        "startupProbe",
        "sidecars",
    ),
    ("remove: {spec: {hostname: false}}", "remove.spec.hostname", "write true"),
    ("remove: {spec: {containers: true}}", "remove.spec.containers", "too much"),
    ("images: [{from: redis, to: m.example/redis}]", "images[0].from", "docker.io/library/redis"),
    ("images: [{from: docker.io/, to: m.example}]", "images[0].to", "'m.example/'"),
    ("images: [{from: index.docker.io/, to: m.example/}]", "images[0].from", "did you mean 'docker.io/'"),
    ("onConflict: keep", "spec.onConflict", "did you mean 'Keep'"),
    ("priority: high", "spec.priority", "a whole number"),
]


@pytest.mark.parametrize(("spec", "place", "cause"), MISTAKES)
def test_a_mistake_is_named_with_its_place_and_remedy(spec, place, cause):
    with pytest.raises(GraftError) as caught:
        graft(spec)
    assert str(caught.value).partition(": ")[0].endswith(place)
    assert cause in caught.value.reason


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("[]", "a graft is a mapping"),
        ("{apiVersion: v1, kind: Pod}", "this is a Pod"),
        ("{apiVersion: podgraft.dev/v2, kind: Graft}", "expected podgraft.dev/v1"),
        ("{apiVersion: podgraft.dev/v1, kind: Graft}", "needs a name"),
        ("{apiVersion: podgraft.dev/v1, kind: Graft, metadata: {name: a}, sepc: {}}", "did you mean 'spec'"),
        ("{apiVersion: podgraft.dev/v1, kind: Graft, metadata: {name: a, namspace: b}}", "'namespace'"),
    ],
)
def test_a_wrong_envelope_is_named(document, cause):
    with pytest.raises(GraftError, match=cause):
        parse_graft(yaml.safe_load(document))


def test_unknown_pod_fields_can_be_allowed_but_never_in_match():
    newer = graft(
        "template: {spec: {future: {a: [1]}, containers: [{name: app, shiny: true}]}}",
        allow_unknown_fields=True,
    )
    result = grafted(newer, pod())
    assert (spec_of(result)["future"], container(result)["shiny"]) == ({"a": [1]}, True)
    for spec in ("match: {future: a}", "match: {selector: {future: a}}", "future: a"):
        with pytest.raises(GraftError, match="unknown field 'future'"):
            graft(spec, allow_unknown_fields=True)


def test_the_editor_schema_accepts_a_full_graft_and_catches_misspellings():
    validator = jsonschema.Draft7Validator(json_schema())
    validator.check_schema(validator.schema)
    full = graft("""
      match: {kinds: [Job], os: linux, selector: {matchLabels: {a: b}}, exclude: {names: [x]}}
      template: {spec: {containers: [{name: '*', except: [a], env: [{name: A, append: b}],
        resources: {limits: {cpu: 1}}}]}}
      sidecars: [{name: s, image: i, position: {before: a}, inherit: {env: true}}]
      remove: {spec: {hostname: true}}""").raw
    validator.validate(full)
    for spec in ("templte: {}", "match: {namespaces: [a]}", "sidecars: [{name: s}]", "onConflict: keep"):
        assert not validator.is_valid({**full, "spec": yaml.safe_load(spec)})
