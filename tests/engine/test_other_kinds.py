"""Grafting the templates of other projects' kinds."""

import json

import jsonpatch
import jsonschema
import pytest

from podgraft import FieldError, GraftError
from podgraft.engine.graft.json_schema import json_schema
from podgraft.engine.record.by_template import TEMPLATE_RECORDS
from tests.engine.builders import app_graft, codes, env, env_graft, graft, planned, pod, pod_graft, workload

TRAINER = "Trainer.example.com"
KNATIVE = "Service.serving.knative.dev"


def template(**spec):
    return {"spec": {"containers": [{"name": "app", "image": "app:1"}], **spec}}


def custom(kind, spec):
    name, _, group = kind.partition(".")
    return {"apiVersion": f"{group}/v1", "kind": name, "metadata": {"name": "web"}, "spec": spec}


def naming(kind, *paths, **match):
    templates = {"templates": [{"kind": kind, "path": path} for path in paths]} if paths else {}
    return {"match": {"kinds": [kind], **templates, **match}}


def applied(grafts, obj, **options):
    """The result, by another implementation of JSON patch. A second plan must find nothing to do."""
    outcome = planned(grafts, obj, **options)
    result = jsonpatch.apply_patch(obj, outcome.patch)
    assert result == outcome.result
    assert planned(grafts, result, **options).patch == []
    return result


def variables_in(found):
    return [variable["name"] for variable in found["spec"]["containers"][0].get("env", ())]


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (KNATIVE, "template"),
        ("ScaledJob.keda.sh", "jobTargetRef.template"),
        ("StatefulSet.apps.kruise.io", "template"),
        ("AdvancedCronJob.apps.kruise.io", "template.broadcastJobTemplate.spec.template"),
        ("UnitedDeployment.apps.kruise.io", "template.cloneSetTemplate.spec.template"),
        ("DeploymentConfig.apps.openshift.io", "template"),
    ],
)
def test_a_known_kind_is_grafted_only_when_named_and_can_be_taken_back(kind, path):
    def holding(spec):
        for step in reversed(path.split(".")):
            spec = {step: spec}
        return custom(kind, spec)

    obj, wanted = holding(template()), template()
    wanted["spec"]["containers"][0]["env"] = env(A="1")
    for match in ({}, {"match": {"kinds": ["StatefulSet", "Deployment"]}}):
        assert applied(env_graft(spec=match, A="1"), obj) == obj
    assert applied(env_graft(spec=naming(kind), A="1"), obj) == holding(wanted)
    live = applied(env_graft(spec=naming(kind), A="1"), obj, live=True)
    assert list(live["metadata"]["annotations"]) == [TEMPLATE_RECORDS]
    for back in (applied([], live, live=True, retract=["g"]), applied(env_graft(A="1"), live, live=True)):
        assert (back["spec"], back["metadata"]["annotations"]) == (obj["spec"], {})


def test_a_built_in_kind_is_not_its_namesake_and_may_be_written_with_its_group():
    built_in = workload(kind="StatefulSet")
    assert not planned(env_graft(spec=naming("StatefulSet.apps.kruise.io"), A="1"), built_in).patch
    assert planned(env_graft(spec=naming("StatefulSet.apps"), A="1"), built_in).patch


@pytest.mark.parametrize(("kind", "reached"), [("StatefulSet.apps.kruise.io", True), ("StatefulSet", False)])
def test_a_pod_matches_by_its_direct_controller(kind, reached):
    owner = {"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet", "name": "db", "controller": True}
    telling = env_graft(spec=naming(kind, names=["db"]), KIND="$(podgraft.kind)")
    result = applied(telling, pod(ownerReferences=[owner]))
    assert result["spec"]["containers"][0].get("env") == (env(KIND="StatefulSet") if reached else None)


def several():
    chief = template() | {"metadata": {"labels": {"role": "chief"}}}
    tasks = [{"name": "a", "template": template()}, {"name": "b", "template": chief}]
    return custom(TRAINER, {"tasks": tasks, "roles": {"x/y": {"template": template()}}})


def test_each_of_several_templates_is_matched_and_recorded_by_itself():
    paths = ("spec.tasks[*].template", "spec.roles.*.template")
    everywhere = env_graft("all", spec=naming(TRAINER, *paths), A="1")
    chiefs = env_graft(
        "chief", spec=naming(TRAINER, *paths, selector={"matchLabels": {"role": "chief"}}), B="2"
    )
    live = applied([everywhere, chiefs], several(), live=True)

    def seen(obj):
        return [
            variables_in(each["template"]) for each in (*obj["spec"]["tasks"], obj["spec"]["roles"]["x/y"])
        ]

    assert seen(live) == [["A"], ["A", "B"], ["A"]]
    live["spec"]["tasks"].reverse()
    assert seen(applied([], live, live=True, retract=["all"])) == [["B"], [], []]


def test_a_graft_that_one_template_refuses_is_left_out_of_all():
    obj = several()
    obj["spec"]["tasks"][1]["template"]["spec"]["containers"][0]["env"] = env(A="own")
    match = naming(TRAINER, "spec.tasks[*].template")
    grafts = [env_graft("strict", spec=match | {"onConflict": "Fail"}, A="1"), env_graft(spec=match, B="2")]
    outcome = planned(grafts, obj)
    assert [variables_in(task["template"]) for task in outcome.result["spec"]["tasks"]] == [["B"], ["A", "B"]]
    assert [refused.name for refused in outcome.refused] == ["strict"]
    assert outcome.findings[0].path.startswith("spec.tasks[b].template.spec.containers[app].env[A]")


def test_knatives_unnamed_container_keeps_its_default_name():
    obj = custom(KNATIVE, {"template": {"spec": {"timeoutSeconds": 9, "containers": [{"image": "app:1"}]}}})
    by_name = pod_graft({"containers": [{"name": "user-container", "env": env(A="1")}]}, **naming(KNATIVE))
    containers = [{"image": "app:1", "env": env(A="1")}]
    assert applied(by_name, obj)["spec"]["template"]["spec"] == {
        "timeoutSeconds": 9,
        "containers": containers,
    }
    sidecar = graft(
        {"sidecars": [{"name": "log", "image": "log"}], "sidecarMode": "Classic", **naming(KNATIVE)}
    )
    containers = applied(sidecar, obj)["spec"]["template"]["spec"]["containers"]
    assert [container["name"] for container in containers] == ["log", "user-container"]


def test_a_scaled_job_without_a_restart_policy_is_a_job():
    obj, match = (
        custom("ScaledJob.keda.sh", {"jobTargetRef": {"template": template()}}),
        naming("ScaledJob.keda.sh"),
    )
    endless = graft({"sidecars": [{"name": "log", "image": "log"}], "sidecarMode": "Classic", **match})
    assert "error weaker-than-native" in codes(planned(endless, obj))
    result = applied(pod_graft({"restartPolicy": "Never"}, **match), obj)
    assert result["spec"]["jobTargetRef"]["template"]["spec"]["restartPolicy"] == "Never"


def test_a_label_of_a_plain_selector_is_protected_and_no_other():
    kind = "DeploymentConfig.apps.openshift.io"
    labelled = template() | {"metadata": {"labels": {"app": "web", "team": "a"}}}
    obj = custom(kind, {"selector": {"app": "web"}, "template": labelled})
    for label, refused in (("app", True), ("team", False)):
        relabel = graft({"template": {"metadata": {"labels": {label: "x"}}}, **naming(kind)})
        assert bool(planned(relabel, obj).refused) == refused


def test_a_deployment_config_may_have_its_old_api_version():
    kind = "DeploymentConfig.apps.openshift.io"
    obj = custom(kind, {"template": template()}) | {"apiVersion": "v1"}
    assert variables_in(applied(env_graft(spec=naming(kind), A="1"), obj)["spec"]["template"]) == ["A"]


def test_a_claim_template_counts_as_a_volume():
    kind = "CloneSet.apps.kruise.io"
    obj = custom(kind, {"template": template(), "volumeClaimTemplates": [{"metadata": {"name": "data"}}]})
    for name, refused in (("data", False), ("other", True)):
        mount = app_graft({"volumeMounts": [{"name": name, "mountPath": "/d"}]}, **naming(kind))
        assert bool(planned(mount, obj).refused) == refused


def test_what_another_known_kind_controls_is_left_to_it():
    kind = "Configuration.serving.knative.dev"
    obj = custom(kind, {"template": template()})
    owner = {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "web", "controller": True}
    obj["metadata"]["ownerReferences"] = [owner]
    outcome = planned(env_graft(spec=naming(kind), A="1"), obj)
    assert (outcome.patch, codes(outcome)) == ([], ["note no-match"])


@pytest.mark.parametrize("paths", [(), ("spec.tmplate",), ("spec",)])
def test_a_template_that_is_not_found_is_a_warning_with_the_right_path(paths):
    outcome = planned(
        env_graft(spec=naming(TRAINER, *paths), A="1"), custom(TRAINER, {"template": template()})
    )
    assert (outcome.patch, codes(outcome)) == ([], ["warning not-grafted"])
    assert 'path: "spec.template"' in outcome.findings[0].fix


def test_a_misshapen_template_is_named_at_its_place():
    obj = several()
    obj["spec"]["tasks"][1]["template"]["spec"]["containers"][0]["env"] = "A=1"
    with pytest.raises(FieldError) as raised:
        planned(env_graft(spec=naming(TRAINER, "spec.tasks[*].template"), A="1"), obj)
    assert raised.value.path == ("spec", "tasks", 1, "template", "spec", "containers", 0, "env")


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("{", "restore"),
        ('{"version":2}', "upgrade"),
        ('{"version":1,"templates":{"spec.template":"x"}}', "restore"),
    ],
)
def test_records_that_cannot_be_read_stop_the_change(text, fix):
    obj = custom(KNATIVE, {"template": template()})
    obj["metadata"]["annotations"] = {TEMPLATE_RECORDS: text}
    outcome = planned(env_graft(spec=naming(KNATIVE), A="1"), obj, live=True)
    assert (outcome.patch, codes(outcome)) == ([], ["error damaged-record"])
    assert fix in outcome.findings[0].fix


def test_the_stored_form_of_the_records_opens():
    edits = [[["spec", "hostname"], "set", None, "h"]]
    owner = [{"name": "g", "source": "cli", "cluster": False}, 0, "Override", False]
    record = {
        "version": 1,
        "grafts": [owner],
        "edits": edits,
        "claims": [[["spec", "hostname"], "set", "h", 0]],
    }
    obj = custom(TRAINER, {"tasks": [{"name": "a", "template": template(hostname="h")}]})
    stored = {"version": 1, "templates": {"spec.tasks[a].template": json.dumps(record)}}
    obj["metadata"]["annotations"] = {TEMPLATE_RECORDS: json.dumps(stored)}
    assert applied([], obj, live=True, retract=["g"])["spec"]["tasks"][0]["template"] == template()


@pytest.mark.parametrize(
    ("match", "place", "hint"),
    [
        (naming("ScaledJob"), ("kinds", 0), "did you mean 'ScaledJob.keda.sh'"),
        (naming("scaledjobs.keda.sh"), ("kinds", 0), "did you mean 'ScaledJob.keda.sh'"),
        (naming("ScaledJob.keda.sh/v1alpha1"), ("kinds", 0), "did you mean 'ScaledJob.keda.sh'"),
        (naming("Service.serving.knative.io"), ("kinds", 0), f"did you mean '{KNATIVE}'"),
        (naming("Deployment.v1.apps"), ("kinds", 0), "did you mean 'Deployment'"),
        (naming("Trainer"), ("kinds", 0), "Kind.group"),
        (naming("trainers.example.com"), ("kinds", 0), "Kind.group"),
        (naming("Job", "spec.template"), ("templates", 0, "kind"), "built in"),
        ({"match": {"templates": [{"kind": TRAINER, "path": "a"}]}}, ("templates", 0, "kind"), "add it"),
        (naming(TRAINER, "/spec/tasks/0/template"), ("templates", 0, "path"), "'spec.tasks[*].template'"),
        (naming(TRAINER, "spec.template.spec"), ("templates", 0, "path"), "did you mean 'spec.template'"),
        (naming(TRAINER, templates=[{"kind": TRAINER}]), ("templates", 0), "path"),
    ],
)
def test_a_mistake_gets_its_place_and_the_right_spelling(match, place, hint):
    with pytest.raises(GraftError) as raised:
        graft(match)
    assert (raised.value.path, hint in raised.value.reason) == (("spec", "match", *place), True), raised.value


def test_the_editors_schema_knows_them():
    validator = jsonschema.Draft7Validator(json_schema())
    document = graft(naming(TRAINER, "spec.template")).raw
    assert validator.is_valid(document)
    assert not validator.is_valid(document | {"spec": naming("Trainer")})
