"""Both diff formats, as real API servers print them and as people paste them."""

import json
import random
import re
from itertools import permutations

import pytest

from podgraft.diagnose.explain.run import explain
from tests.diagnose.explain.refusals import PLUGIN, database_pod, env, rebuild_sidecar, refused_edit
from tests.support import clusters
from tests.support.clusters import V1_25, V1_29, V1_34
from tests.support.pod_identity import add_pod_identity
from tests.support.workloads import container, pod

HIDDEN = "entries that the diff leaves out"


@pytest.fixture(scope="module", params=[V1_25, V1_29, V1_34], ids=str)
def kube(request):
    with clusters.shared(request.param) as kube:
        yield kube


@pytest.fixture(scope="module")
def live(kube):
    return database_pod(kube)


@pytest.fixture(scope="module")
def reordered(kube, live):
    return refused_edit(kube, live, rebuild_sidecar)


def test_reordered_env_names_the_variables_the_neighbour_and_the_fix(reordered):
    (finding,) = explain(reordered)
    assert (finding.code, finding.object) == ("order-only", "Pod/db-1")
    assert re.fullmatch(r"spec\.(initC|\(init\)c)ontainers\[\?\]\.env", finding.path)
    moved = "SPOOL_DIRECTORY, CUSTOM_CNPG_GROUP and CUSTOM_CNPG_VERSION"
    if "CUSTOM_CNPG_GROUP" not in reordered:
        moved = "SPOOL_DIRECTORY, CUSTOM_CNPG_VERSION and entries that the diff leaves out"
    assert finding.message.startswith(f"Only the order of env differs: {moved} changed places with AWS_STS_")
    assert "EKS pod identity" in finding.message
    assert "barman-cloud plugin to 0.5.0 or later, then restart" in finding.fix


def each_line(change):
    return lambda text: "\n".join(change(number, line) for number, line in enumerate(text.splitlines()))


def json_log(text):
    return json.dumps({"level": "error", "error": text, "stacktrace": "main.run\n\t/src/main.go:1"})


PASTES = {
    "indentation lost": each_line(lambda _, line: " ".join(line.split())),
    "indented": each_line(lambda _, line: f"    {line}"),
    "quoted": each_line(lambda _, line: f"> {line}"),
    "timestamps": each_line(lambda number, line: f"2026-01-02T03:04:05.{number}Z {line}"),
    "coloured": each_line(lambda _, line: f"\x1b[31m{line}\x1b[0m"),
    "no-break spaces": each_line(lambda _, line: re.sub(r"^([-+ ]) ", "\\1\u00a0", line)),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "one line": lambda text: " ".join(text.split()),
    "prose": lambda text: f"Hi,\n- we see this:\n```\n{text}```\n- any idea?\n+1, same here {{",
    "json log": lambda text: f"{json_log('starting')}\n{json_log(text)}\n{json_log('done')}\n",
    "json in json": lambda text: json.dumps({"log": json_log(text)}),
    "logfmt": lambda text: f"level=error err={json.dumps(text, ensure_ascii=False)} retry=1",
    "repeated": lambda text: "\n".join([json_log(text)] * 50),
    "wrapped header": lambda text: text.replace("updates may", "updates\nmay").replace("` (", "`\n("),
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_paste_gives_the_same_as_the_clean_message(reordered, paste):
    assert explain(PASTES[paste](reordered)) == explain(reordered)


@pytest.mark.parametrize("paste", ["indented", "json log"])
def test_a_message_cut_anywhere_claims_no_more_than_it_shows(reordered, paste):
    text = PASTES[paste](reordered)
    (whole,) = explain(text)
    for end in range(text.index("other than") + 10, len(text), 17):
        (finding,) = explain(text[:end] + "\nnext line of the log\n")
        if finding.code == "order-only":
            assert finding == whole or "as far as the text goes" in finding.message
        else:
            assert "cut short" in finding.message or "lacks the diff" in finding.message


def test_each_changed_field_is_named_and_no_variable_is_shown(kube, live):
    def edit(spec):
        app = spec["containers"][0]
        app["env"][1]["value"] = "hunter2"
        app["command"].append("hunter2")
        app["resources"]["limits"]["cpu"] = "2"
        app["securityContext"] = {"runAsUser": 3}
        spec["volumes"].append({"name": "extra", "emptyDir": {}})
        spec |= {"nodeSelector": {"disk": "ssd"}, "schedulerName": "other"}

    findings = explain(refused_edit(kube, live, edit))
    places = {re.sub(r"^spec\.(\S*ontainers\[.*?\]\.)?", "", finding.path): finding for finding in findings}
    assert places.keys() == {
        *("volumes[extra]", "command", "env[PGHOST].value", "resources.limits.cpu"),
        *("securityContext", "nodeSelector", "schedulerName"),
    }
    assert {finding.code for finding in findings} == {"field-changed"}
    assert "adds" in places["volumes[extra]"].message
    assert "from default-scheduler to other" in places["schedulerName"].message
    assert "hunter2" not in repr(findings)


@pytest.mark.parametrize("field", ["volumes", "volumeMounts"])
def test_other_lists_can_differ_in_order_only(kube, live, field):
    message = refused_edit(kube, live, lambda spec: (spec | spec["containers"][0])[field].reverse())
    assert [(finding.code, finding.path.rpartition(".")[2]) for finding in explain(message)] == [
        ("order-only", field)
    ]


@pytest.mark.parametrize(
    ("name", "neighbour"), [("ISTIO_META_X", "Istio"), ("VAULT_ADDR", "Vault"), ("B", "")]
)
def test_the_neighbour_is_told_by_its_variables(kube, name, neighbour):
    live = kube.create(pod(f"n-{len(name)}", containers=[container(env=env("A", name))]))
    (finding,) = explain(refused_edit(kube, live, lambda spec: spec["containers"][0]["env"].reverse()))
    assert re.findall("Istio|Vault|EKS", finding.message) == [neighbour] * bool(neighbour)
    assert "barman" not in finding.fix


def test_a_sidecar_that_lost_its_field(kube):
    live = kube.create(pod("native", initContainers=[container("proxy", restartPolicy="Always")]))
    if "restartPolicy" not in live["spec"]["initContainers"][0]:
        assert kube.version == V1_25.version
        return
    message = refused_edit(kube, live, lambda spec: spec["initContainers"][0].pop("restartPolicy"))
    assert [finding.code for finding in explain(message)] == ["sidecar-field-stripped"]


def mixed_variables():
    secret = [
        {"name": f"S{n}", "valueFrom": {"secretKeyRef": {"name": "s", "key": f"k{n}"}}} for n in range(4)
    ]
    own = {"name": "POD", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}
    long = {"name": "LONG", "value": "-Xmx1g " * 30}
    script = {"name": "SCRIPT", "value": "set -e\n- one\n}\n" * 12}
    return [*env(*"ABCD"), *secret, own, *env(*"EFG", *PLUGIN), long, script, {"name": "EMPTY"}]


def test_order_only_is_said_exactly_when_it_is_true(kube):
    live = kube.create(pod("mixed", containers=[container(env=mixed_variables())]))
    chance = random.Random(1)
    wrong = []
    for attempt in range(120):
        variables = mixed_variables()
        first, second = sorted(chance.sample(range(len(variables)), 2))
        if attempt % 4 < 2:
            variables[first], variables[second] = variables[second], variables[first]
        else:
            variables = [*variables[:first], *variables[second:], *variables[first:second]]
        only_order = attempt % 2 == 0
        if not only_order:
            chance.choice([entry for entry in variables if "value" in entry])["value"] += "!"
        message = refused_edit(kube, live, lambda spec, new=variables: spec["containers"][0].update(env=new))
        findings = explain(message)
        said = [finding.code for finding in findings] == ["order-only"]
        # The Go diff leaves out the end of a long value, where the change may be.
        hedged = said and "as far as the text goes" in findings[0].message and "!" not in message
        if said != only_order and not hedged:
            wrong.append((attempt, findings, message))
    assert not wrong, f"{len(wrong)} wrong, such as {wrong[0][:2]}\n{wrong[0][2]}"


@pytest.mark.parametrize(
    "swaps", [[("A", "LONG"), ("S2", "LONG")], [("E", "SCRIPT"), ("EMPTY", "CUSTOM_CNPG_VERSION")]]
)
def test_a_long_value_that_is_shortened_differently_on_each_side_has_not_changed(kube, swaps):
    live = kube.create(pod(f"long-{swaps[0][0].lower()}", containers=[container(env=mixed_variables())]))

    def edit(spec):
        variables = spec["containers"][0]["env"]
        for names in swaps:
            first, second = (index for index, each in enumerate(variables) if each["name"] in names)
            variables[first], variables[second] = variables[second], variables[first]

    assert [finding.code for finding in explain(refused_edit(kube, live, edit))] == ["order-only"]


def test_every_order_names_only_variables_that_exist(kube):
    names = ("V1", "V2", "V3", "V4")
    live = kube.create(pod("orders", containers=[container(env=env(*names))]))
    for order in list(permutations(names))[1:]:
        message = refused_edit(kube, live, lambda spec, o=order: spec["containers"][0].update(env=env(*o)))
        (finding,) = explain(message)
        told = re.search(r"differs: (.*?)\. To", finding.message)[1]
        assert finding.code == "order-only"
        assert set(re.split(", | and | changed places with ", told)) <= {*names, HIDDEN}, message


def test_values_that_changed_places_are_not_a_change_of_order(kube):
    live = kube.create(pod("values", containers=[container(env=env("A", "B"))]))
    swapped = [{"name": "A", "value": "b"}, {"name": "B", "value": "a"}]
    findings = explain(refused_edit(kube, live, lambda spec: spec["containers"][0].update(env=swapped)))
    assert [(finding.code, finding.path.partition("env")[2]) for finding in findings] == [
        ("field-changed", "[A].value"),
        ("field-changed", "[B].value"),
    ]


def test_added_variables_are_one_finding(kube):
    live = kube.create(pod("plain", containers=[container(env=env("A"))]))
    message = refused_edit(kube, live, lambda spec: spec.update(add_pod_identity(live)["spec"]))
    (finding,) = [finding for finding in explain(message) if finding.path.endswith(".env")]
    assert finding.message.startswith("The update adds AWS_STS_REGIONAL_ENDPOINTS, AWS_DEFAULT_REGION, ")
    assert "EKS pod identity" in finding.message


SETTINGS = {
    "hostname": "a",
    "hostAliases": [{"ip": "127.0.0.2", "hostnames": ["a"]}],
    "os": {"name": "linux"},
    "resources": {"limits": {"cpu": "4"}},
    "imagePullSecrets": [{"name": "a"}],
    "dnsConfig": {"searches": ["a"]},
    "enableServiceLinks": False,
    "automountServiceAccountToken": False,
    "hostNetwork": True,
}


@pytest.mark.parametrize("field", SETTINGS)
def test_a_field_of_the_spec_is_placed_wherever_it_stands(kube, live, field):
    field = "hostname" if field == "resources" and kube.version != V1_34.version else field
    message = refused_edit(kube, live, lambda spec: spec.update({field: SETTINGS[field]}))
    assert [finding.path for finding in explain(message)] == [f"spec.{field}"], message
