"""Whatever `when` is exported, a real API server takes the policy and comes to the verdict of `plan`."""

from podgraft.manifests.grafts import read_grafts
from tests.convert.policy.sites import Site, graft_file, install, plain_pod, setting

EXPORTED = [
    "true",
    'workload.kind in ["Pod", 1, 2.5, null, true, [1, "a"], {"a": 1, "b": "c"}]',
    '(["a"] + ["b", workload.kind]).exists(each, each == "Pod")',
    '{"Pod": [1, "a"], "Job": "b"}[workload.kind][0] == 1',
    '[b"a", r"\\d", """x"""].size() == 3',
    "[-1, 1u].exists(n, n == 1)",
    '(workload.kind == "Job" ? "a" : null) == null',
    "workload.metadata.namespace == namespaceObject.metadata.name",
    'workload.metadata.name.matches("^p[a-z]+$") && matches(workload.kind, "P.d")',
    r'workload.metadata.name.find("\\pL{2}") == "pl"',
    r'!workload.kind.matches("\\\\C")',
    'workload.kind.matches(workload.kind + "(")',
    'int("12") > 1 && string(1) == "1"',
    "int(workload.kind) > 0",
    'quantity(1) == quantity("1000m")',
    'quantity(size(workload.kind) - 2).isLessThan(quantity("2"))',
    "pod.spec.containers.all(c, quantity(c.?resources.?limits.?cpu.orValue(0)).isLessThan(quantity(0.5)))",
    'quantity("1") != {} && .5 < 1.0',
    'true || quantity(quantity("1").amount).isLessThan({}) || size(quantity("1")) == 1',
    "pod.spec.enableServiceLinks",
    'pod.spec.containers.exists(object, object.name == "app")',
    'pod.spec.containers.exists(namespace_, namespace_.name == "variables.own")',
]
REFUSED = [
    'workload.kind.matches("(")',
    'matches(workload.kind, "a{2,1}")',
    'workload.kind.find(r"(?=a)") == ""',
    'workload.kind.matches(string("["))',
    r'workload.kind.matches("\\C")',
    'true || int("x") == 1',
    'true || double(string("x")) == 1.0',
    '{"a": 1, "a": 2}.size() > 0',
    '.workload.kind == "Pod"',
]


def test_no_when_costs_another_graft_or_the_policy(kube, tmp_path):
    specs = {
        f"g{number}": {"match": {"when": when}, "template": setting({"name": f"G{number}", "value": "yes"})}
        for number, when in enumerate(EXPORTED + REFUSED)
    }
    path, site = graft_file(tmp_path, **specs), Site(kube, {})
    exported = install(kube, path, [site], "--partial")
    assert exported == {f"g{number}" for number in range(len(EXPORTED))}
    planned, changes = site.compare([g for g in read_grafts([str(path)]) if g.name in exported], plain_pod())
    assert not changes
    # Two fail on this pod, and one is false.
    assert len(planned.result["spec"]["containers"][0]["env"]) == len(EXPORTED) - 3
