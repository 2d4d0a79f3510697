"""`podgraft export`: what it prints, and what it refuses by name."""

import json

import pytest
import yaml

from podgraft import parse_graft
from podgraft.cli.main import main
from podgraft.convert.policy.exporter import MAX_GRAFTS, export_grafts
from podgraft.convert.policy.settings import Assumption
from podgraft.kube.errors import InputError


def graft(name, spec):
    document = {"apiVersion": "podgraft.dev/v1", "kind": "ClusterGraft", "metadata": {"name": name}}
    return parse_graft(document | {"spec": yaml.safe_load(spec)})


def every_container(body, part="template"):
    return f"{part}: {{spec: {{containers: [{{name: '*', {body}}}]}}}}"


def refusals(*specs, assumed=(Assumption.LIMITS_MET,)):
    _, outcomes = export_grafts(
        [graft(f"g{n}", spec) for n, spec in enumerate(specs)], (1, 34), "p", [], assumed
    )
    return [each.refusal and str(each.refusal) for each in outcomes]


def pool(value, match="{}"):
    return f"{{match: {match}, template: {{spec: {{nodeSelector: {{pool: {value}}}}}}}}}"


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ("target: Workloads", "target: Workloads"),
        ("suspend: true", "suspend"),
        ("onConflict: Fail", "onConflict: Fail"),
        ("sidecarMode: Classic", "sidecarMode: Classic"),
        ("remove: {spec: {volumes: [{name: v}]}}", "remove"),
        ("template: {spec: {hostNetwork: true}}", "hostNetwork"),
        ("template: {metadata: {annotations: {podgraft.dev/skip: a}}}", "podgraft.dev/skip"),
        ("sidecars: [{name: s, image: s, inherit: {env: true}}]", "inherit"),
        ("sidecars: [{name: s, image: s, position: {before: a}}]", "position"),
        ("sidecars: [{name: s, image: s, ports: [{containerPort: 1, hostPort: 1}]}]", "hostPort"),
        (every_container("setArgs: [--n=1]"), "setArgs"),
        (every_container("env: [{name: A, value: {cel: container.image}}]"), "{cel: ...}"),
        (every_container("env: [{name: A, value: $(B)}, {name: B, value: $(C)}]"), "A refers to B"),
        (every_container("resources: {limits: {example.com/gpu: 1}}"), "example.com/gpu"),
        (every_container("volumeMounts: [{name: v, mountPath: /v}]", "defaults"), "volumeMounts in defaults"),
        ("images: [{from: a.io/, to: b.io/}, {from: b.io/, to: c.io/}]", "rewritten again"),
        ("match: {when: 'workload.kind.matches(\"(\")'}", "pattern is not valid: missing )"),
        ("match: {when: 'int(\"x\") == 1'}", 'int("x") fails for every pod'),
        (r"params: {p: {label: p, pattern: '\Qa'}}", "pattern is not valid"),
        (r"params: {p: {label: p, pattern: '\C'}}", r"does not know \C"),
        (every_container("securityContext: {runAsUser: 1}", "defaults"), "securityContext in defaults"),
        (every_container("env: [{name: A, append: a}], envFrom: [{secretRef: {name: s}}]"), "would hide A"),
        (
            "{sidecars: [{name: s, image: s}], template: {spec: {securityContext: {runAsNonRoot: true}}}}",
            "securityContext for a container that ClusterGraft/g0 adds",
        ),
        (
            "template: {spec: {topologySpreadConstraints: [{topologyKey: z, maxSkew: 1, labelSelector: {},"
            " whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a]}]}}",
            "matchLabelKeys in topologySpreadConstraints",
        ),
        (every_container("env: [{name: A, append: ','}]"), "an append with no item"),
        (every_container("env: [{name: A, append: $(podgraft.kind)}]"), "a placeholder in append"),
        (every_container('env: [{name: A, value: "\\uFDD0"}]'), "U+FDD0"),
        ("sidecars: [{name: $(podgraft.workload), image: s}]", "a placeholder in a container's name"),
        (every_container("except: [$(podgraft.workload)], tty: true"), "a placeholder in a container's name"),
        ("images: [{from: a.io/, to: b.io/$(podgraft.namespace)/}]", "a placeholder in images"),
        (
            "template: {metadata: {annotations:"
            " {controller.kubernetes.io/pod-deletion-cost: $(podgraft.kind)}}}",
            "a placeholder in this value",
        ),
        (
            "template: {spec: {volumes: [{name: v, projected:"
            " {sources: [{secret: {name: $(podgraft.workload)}}]}}]}}",
            "a placeholder at this place in volumes",
        ),
        (
            "template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:"
            " [{topologyKey: h, labelSelector: {matchLabels: {app: $(podgraft.workload)}}}]}}}}",
            "a placeholder at this place in affinity",
        ),
        ("match: {when: 'size([?pod.spec.?priority]) == 1'}", "an optional entry"),
        ("match: {when: 'math.greatest(1, 2) == 2'}", "greatest()"),
        ("match: {when: '\"a\" in workload.metadata.labels'}", "workload.metadata.labels"),
        (pool("a", "{when: '!has(pod.spec.nodeSelector)'}"), "writes spec.nodeSelector.pool"),
    ],
)
def test_what_a_policy_cannot_do_exactly_is_refused_by_name(spec, named):
    assert named in refusals(spec)[0]


@pytest.mark.parametrize(
    ("stronger", "weaker", "named"),
    [
        (pool("a"), pool("b"), "ClusterGraft/g0 sets this too"),
        (pool("a"), pool("a"), None),
        (pool("a", "{namespaces: [a]}"), pool("b", "{namespaces: [b]}"), None),
        (pool("a", "{namespaces: [a]}"), pool("b", "{namespaces: ['a*']}"), "sets this too"),
        (*(pool(v, f"{{selector: {{matchLabels: {{app: {v}}}}}}}") for v in "ab"), None),
        (
            "template: {metadata: {labels: {app: a}}}",
            pool("a", "{selector: {matchLabels: {app: a}}}"),
            "writes",
        ),
        (*(every_container(f"env: [{{name: A, append: {item}}}]") for item in "ab"), None),
        (
            *(every_container(f"env: [{{name: A, append: a, separator: '{each}'}}]") for each in ", "),
            "sets this too",
        ),
        (*["sidecars: [{name: s, image: s}]"] * 2, "also adds this container"),
        (
            "template: {spec: {volumes: [{name: v, emptyDir: {}}]}}",
            every_container("volumeMounts: [{name: v, mountPath: /v}]"),
            "depends on what ClusterGraft/g0 adds",
        ),
    ],
)
def test_of_two_grafts_that_depend_on_each_other_the_weaker_is_refused(stronger, weaker, named):
    first, second = refusals(stronger, weaker)
    assert first is None
    assert named in second if named else second is None


@pytest.mark.parametrize(
    ("written", "exported"),
    [
        ("workload.kind in [\"a, [1]\", 'b']", "workload.kind in [\"a, [1]\", 'b']"),
        ('"a" in ["b", workload.kind,]', '"a" in [dyn("b"), dyn(workload.kind),]'),
        ('[[1.5], "a"][0] != null', '[dyn([dyn(1.5)]), dyn("a")][0] != dyn(null)'),
        ('{"a": true ? 1 : 2}["a"] == 1', 'dyn({dyn("a"): dyn(true ? 1 : 2)})["a"] == 1'),
        ('quantity(1) == quantity("1")', 'dyn(quantity(string(1))) == dyn(quantity("1"))'),
        ('pod.metadata.labels[?"a"].hasValue() // [1]', 'pod.metadata.labels[?"a"].hasValue() // [1]'),
    ],
)
def test_a_literal_in_when_gets_one_type_as_the_api_server_demands(written, exported):
    documents, _ = export_grafts([graft("g", pool("a", json.dumps({"when": written})))], (1, 34), "p", [])
    assert f"\n  {exported}\n" in documents[0]["spec"]["mutations"][1]["jsonPatch"]["expression"]


@pytest.mark.parametrize(
    ("kind", "metadata", "match", "said"),
    [
        ("Graft", {}, {}, ["every namespace"]),
        ("Graft", {"namespace": "shop"}, {}, []),
        ("ClusterGraft", {}, {}, []),
        ("ClusterGraft", {}, {"namespaces": ["shop", "kube-system"]}, ["leaves kube-system alone"]),
    ],
)
def test_reaching_other_namespaces_than_it_seems_is_a_warning(kind, metadata, match, said):
    document = graft("g", pool("a", json.dumps(match))).raw
    document = document | {"kind": kind, "metadata": {"name": "g", **metadata}}
    _, [outcome] = export_grafts([parse_graft(document)], (1, 34), "p", ["kube-system"])
    for (_, message), part in zip(outcome.warnings, said, strict=True):
        assert part in message


def test_too_many_grafts_are_an_error():
    with pytest.raises(InputError, match="at most 64"):
        refusals(*["{}"] * (MAX_GRAFTS + 1))


@pytest.mark.parametrize(("version", "api"), [("1.33", "v1alpha1"), ("1.35", "v1beta1"), ("1.36", "v1")])
def test_it_prints_a_policy_for_new_pods_and_its_binding(capsys, version, api):
    assert main(["export", "--env=A=b", f"--kube-version={version}"]) == 0
    policy, binding = yaml.safe_load_all(capsys.readouterr().out)
    assert policy["apiVersion"] == binding["apiVersion"] == f"admissionregistration.k8s.io/{api}"
    assert binding["spec"]["policyName"] == policy["metadata"]["name"]
    assert [rule["operations"] for rule in policy["spec"]["matchConstraints"]["resourceRules"]] == [
        ["CREATE"]
    ]
    assert {mutation["patchType"] for mutation in policy["spec"]["mutations"]} == {"JSONPatch"}
    assert policy["spec"]["failurePolicy"] == "Ignore"


@pytest.mark.parametrize("flag", ["--kube-version=1.32", "--policy-name=No_Name", "--exclude-namespace=a.b"])
def test_a_bad_flag_is_an_error(capsys, flag):
    assert main(["export", "--env=A=b", flag]) == 2
    assert capsys.readouterr().out == ""


def test_a_refusal_has_its_line_and_withholds_the_rest_unless_partial(capsys, tmp_path):
    path = tmp_path / "grafts.yaml"
    path.write_text(
        "apiVersion: podgraft.dev/v1\nkind: Graft\nmetadata: {name: g}\n"
        "spec:\n  priority: 1\n  onConflict: Fail\n"
    )
    command = ["export", "-g", str(path), "--env=A=b"]
    assert main(command) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert f"{path}:6: error[cannot-export] Graft/g onConflict" in err
    assert main([*command, "--partial", "-o", "json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert [result["action"] for result in report["results"]] == ["refused", "changed"]
    assert report["objects"][0]["metadata"]["annotations"] == {"podgraft.dev/exported-from": "Graft/env-a"}


@pytest.mark.parametrize(
    ("setting", "place"),
    [
        ("failurePolicy: Fail", "failurePolicy"),
        ("rollout: {onFailure: Rollback}", "rollout"),
        ("match: {kinds: [CronJob]}", "match.kinds"),
        ("match: {kinds: [DaemonSet]}", "spec.nodeSelector"),
    ],
)
def test_a_setting_that_a_policy_cannot_honour_is_a_warning(capsys, tmp_path, setting, place):
    path = tmp_path / "graft.yaml"
    path.write_text(json.dumps(graft("g", setting + "\ntemplate: {spec: {nodeSelector: {a: b}}}").raw))
    assert main(["export", "-g", str(path)]) == 0
    said = capsys.readouterr().err
    assert f"warning[export-remark] ClusterGraft/g {place}" in said
    assert said.count("warning[") == 1


@pytest.mark.parametrize(("excluded", "warns"), [(["a"], True), (["a", "kube-system"], False), ([], False)])
def test_excluding_only_another_namespace_warns_that_kube_system_is_reached(excluded, warns):
    _, [outcome] = export_grafts([graft("g", pool("a"))], (1, 34), "p", excluded)
    assert ["reaches kube-system" in message for _, message in outcome.warnings] == [True] * warns


def test_no_line_of_an_ordinary_policy_is_too_long_to_read():
    variables = [{"name": f"SETTING_{number}", "value": "$(podgraft.workload)"} for number in range(5)]
    documents, _ = export_grafts([graft("g", every_container(f"env: {variables}"))], (1, 34), "p", [])
    texts = [variable["expression"] for variable in documents[0]["spec"]["variables"]]
    assert max(map(len, "\n".join(texts).splitlines())) <= 120


@pytest.mark.parametrize(
    ("spec", "needed"),
    [
        ("sidecars: [{name: s, image: s}]", ["limits-met"]),
        ("initContainers: [{name: s, image: s, resources: {limits: {cpu: 1}}}]", ["limits-met"]),
        (every_container("resources: {limits: {cpu: 1}}", "defaults"), ["limits-met"]),
        ("template: {spec: {priorityClassName: system-node-critical}}", ["limits-met"]),
        ("template: {spec: {priorityClassName: high}}", ["limits-met", "classes-exist"]),
    ],
)
def test_what_could_get_a_pod_refused_needs_the_flags_that_its_fix_names(capsys, tmp_path, spec, needed):
    path = tmp_path / "graft.yaml"
    path.write_text(json.dumps(graft("g", spec).raw))
    command, flags = ["export", "-g", str(path)], [word for fact in needed for word in ("--assume", fact)]
    assert main(command) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert "error[cannot-export]" in err
    assert f"pass {' '.join(flags)} if " in err
    assert main([*command, *flags[:-2]]) == 1
    assert main([*command, *flags]) == 0


def test_what_env_from_costs_is_a_warning_until_it_is_ruled_out(capsys, tmp_path):
    path = tmp_path / "graft.yaml"
    path.write_text(json.dumps(graft("g", every_container("env: [{name: A, append: a}]")).raw))
    assert main(["export", "-g", str(path)]) == 0
    assert "its pod does not get the graft" in capsys.readouterr().err
    assert main(["export", "-g", str(path), "--assume=not-in-env-from"]) == 0
    assert "warning" not in capsys.readouterr().err
