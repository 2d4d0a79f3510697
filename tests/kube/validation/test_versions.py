"""Which release has which field, and what the plan makes of that."""

import json

import pytest

from podgraft import GraftError
from podgraft.kube.fields.releases import CHOICES, FIELDS, LIFETIMES
from podgraft.kube.fields.shapes import TEMPLATE, Form
from podgraft.kube.pod.tolerations import tolerates
from podgraft.kube.syntax.versions import parse_version
from podgraft.kube.validation.tables import SUBJECTS, subject_rules
from tests.engine.builders import app_graft, codes, graft, planned, pod, pod_graft, workload
from tests.support.clusters import V1_25, V1_29, V1_34
from tests.support.workloads import deployment

COMPARING = "tolerations: [{key: tier, operator: Lt, value: '3'}]"
FROM_FILE = "env: [{name: A, valueFrom: {fileKeyRef: {volumeName: shared, path: a.env, key: A}}}]"


@pytest.mark.parametrize("api", [V1_25, V1_29, V1_34], indirect=True, ids=str)
def test_a_release_has_just_the_fields_of_its_servers_schema(api):
    document, minor = api.request("GET", "/openapi/v3/api/v1"), parse_version(api.version)[1]
    # 1.25 does not say that it is JSON.
    schemas = (json.loads(document) if isinstance(document, str) else document)["components"]["schemas"]

    def compare(shape, reference):
        theirs = schemas[reference.rpartition("/")[2]]["properties"]
        lifetimes = {field: LIFETIMES.get(f"{shape.name}.{field}") for field in shape.fields}
        ours = {field for field, life in lifetimes.items() if not life or life.since <= minor < life.until}
        # A container's restartPolicy goes by its values. Claims were in a volume's resources by mistake.
        assert ours - {"restartPolicy"} == theirs.keys() - {"restartPolicy", "claims"} | ours & {"claims"}
        for field in ours - {"ephemeralContainers"}:
            if shape.fields[field].item.form is Form.STRUCT:
                inner = theirs[field].get("items", theirs[field])
                compare(shape.fields[field].item, inner.get("allOf", [inner])[0]["$ref"])

    compare(TEMPLATE, "io.k8s.api.core.v1.PodTemplateSpec")


def test_the_tables_name_only_fields_and_values_that_exist():
    for place in LIFETIMES:
        field, _, value = place.partition("=")
        assert field.partition(".")[2] in FIELDS[field.partition(".")[0]], place
        assert not value or value in CHOICES.get(field, [value]), place
    tables = [entry for subject in SUBJECTS for entry in subject_rules(subject).items()]
    assert len(dict(tables)) == len(tables)
    for struct, rules in tables:
        named = {field for column in rules for field in column} - {"", "namespace"}
        assert named <= FIELDS[struct].keys(), struct


@pytest.mark.parametrize(
    ("version", "said"),
    [((1, 34), "came with Kubernetes 1.35"), ((1, 35), "TaintTolerationComparisonOperators"), (None, None)],
)
def test_a_toleration_that_compares_needs_a_release_that_has_it(version, said):
    result = planned(pod_graft(COMPARING), pod(), kube_version=version)
    assert [said in found.message for found in result.findings] == ([True] if said else [])
    assert bool(result.patch) != bool(said)


@pytest.mark.parametrize("value", ["high", "03", "1.5", "", "9" * 19])
def test_and_a_whole_number(value):
    with pytest.raises(GraftError, match="whole number"):
        pod_graft(COMPARING.replace("3", value))


def test_it_tolerates_the_taints_on_its_side_of_the_number():
    def tolerated(operator):
        toleration = {"key": "tier", "operator": operator, "value": "10"}
        return [
            value
            for value in ("9", "10", "11", "high")
            if tolerates(toleration, {"key": "tier", "value": value})
        ]

    assert (tolerated("Lt"), tolerated("Gt")) == (["9"], ["11"])


@pytest.mark.parametrize("api", [V1_25], indirect=True, ids=str)
def test_apply_and_render_go_by_the_clusters_version(api, tmp_path):
    path = tmp_path / "graft.json"
    path.write_text(json.dumps(app_graft("lifecycle: {preStop: {sleep: {seconds: 5}}}").raw))
    stored = api.create(deployment("web"))
    applied = api.podgraft("apply", "deploy/web", "-g", path)
    assert applied.returncode == 1 and "sleep came with Kubernetes 1.29" in applied.stdout + applied.stderr
    assert api.get("Deployment", "web") == stored
    for version, status in (("1.25", 1), ("1.30", 0)):
        rendered = api.podgraft(
            "render", "-g", path, "--kube-version", version, "-", input=json.dumps(stored)
        )
        assert rendered.returncode == status


def test_a_variable_from_a_file_needs_an_empty_dir_and_a_release():
    def outcome(source, version):
        obj = pod(spec=f"volumes: [{{name: shared, {source}}}]")
        return codes(planned(app_graft(FROM_FILE), obj, kube_version=version))

    assert outcome("emptyDir: {}", (1, 35)) == []
    assert outcome("emptyDir: {}", (1, 34)) == ["error invalid-result"]
    assert outcome("secret: {secretName: s}", (1, 35)) == ["error invalid-result"]


def test_a_field_that_the_server_would_drop_is_written_with_a_warning():
    result = planned(pod_graft("hostUsers: false"), pod(), kube_version=(1, 29))
    assert result.patch and codes(result) == ["warning feature-gate"]
    assert list(result.findings[0].grafts) == ["Graft/g"]


def test_a_field_that_was_taken_out_again():
    grouped = pod_graft("workloadRef: {name: job, podGroup: workers}")
    assert planned(grouped, pod(), kube_version=(1, 35)).patch
    assert "no longer" in planned(grouped, pod(), kube_version=(1, 36)).findings[0].message


def test_allowing_unknown_fields_admits_new_values_but_no_known_mistake():
    spec = {"template": {"spec": {"securityContext": {"seccompProfile": {"type": "Future", "future": {}}}}}}
    with pytest.raises(GraftError, match="unknown value"):
        graft(spec)
    assert planned(graft(spec, allow_unknown_fields=True), pod(), kube_version=(1, 25)).patch
    with pytest.raises(GraftError, match="lower-case"):
        graft("template: {spec: {hostname: Web}}", allow_unknown_fields=True)
    with pytest.raises(GraftError, match="unknown value"):
        graft("onConflict: Future", allow_unknown_fields=True)


@pytest.mark.parametrize(
    ("version", "status", "allowed"),
    [
        ((1, 36), {}, True),
        ((1, 35), {}, False),
        (None, {}, False),
        ((1, 36), {"startTime": "t", "conditions": [{"type": "Suspended", "status": "True"}]}, True),
        ((1, 36), {"startTime": "t", "active": 1}, False),
    ],
)
def test_a_suspended_job_takes_new_resources_from_1_36(version, status, allowed):
    job = workload(kind="Job") | {"status": status}
    job["spec"]["suspend"] = True
    result = planned(app_graft("resources: {requests: {cpu: 1}}"), job, live=True, kube_version=version)
    assert set(codes(result)) == (set() if allowed else {"error needs-new-pod"})
