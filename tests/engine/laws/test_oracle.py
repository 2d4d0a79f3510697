"""The real API server as the judge: it accepts what we emit, and what it returns needs no further work."""

from itertools import count

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from podgraft import GraftError, NativeSidecars
from podgraft.engine.record.format import RECORD
from podgraft.kube.fields.compare import same
from podgraft.kube.objects import pod_template
from tests.engine.builders import planned, pod_graft, workload
from tests.engine.generated import random_grafts, random_object, with_foreign_entries
from tests.support import clusters
from tests.support.http import ApiError

_names = (f"web-{number}" for number in count())


@pytest.fixture(scope="module", params=[clusters.V1_25, clusters.V1_34], ids=str)
def server(request):
    with clusters.shared(request.param, pods=False) as kube:
        for name in ("default", "one", "two"):
            kube.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        kube.has_native_sidecars = request.param is clusters.V1_34
        yield kube


def cases(test):
    return settings(max_examples=50)(given(random=st.randoms(use_true_random=True))(test))


def new_object(server, random, kind=None):
    obj = random_object(random, kind, native=server.has_native_sidecars)
    obj["metadata"] |= {"name": next(_names), "namespace": server.namespace}
    return obj


def facts_of(server):
    return {"native_sidecars": NativeSidecars.YES if server.has_native_sidecars else NativeSidecars.NO}


def patched(server, obj, patch):
    return server.patch(obj["kind"], obj["metadata"]["name"], patch) if patch else obj


@cases
def test_the_server_accepts_a_rendered_object_and_its_defaults_are_no_new_work(server, random):
    grafts, facts = random_grafts(random), facts_of(server)
    first = planned(grafts, new_object(server, random), **facts)
    stored = server.create(with_foreign_entries(random, first.result), dry_run=True)
    assert planned(grafts, stored, **facts).patch == []


@cases
def test_the_server_accepts_a_pod_grafted_at_admission(server, random):
    grafts, facts = random_grafts(random), facts_of(server)
    defaulted = server.create(new_object(server, random, "Pod"), dry_run=True)
    admitted = planned(grafts, {**defaulted, "status": {}}, **facts).result
    stored = server.create({**admitted, "metadata": {**admitted["metadata"], "uid": ""}}, dry_run=True)
    assert planned(grafts, stored, **facts).patch == []


@cases
def test_the_server_accepts_every_patch_for_a_live_pod_or_job(server, random):
    grafts, facts = random_grafts(random), facts_of(server)
    live = server.create(new_object(server, random, random.choice(("Pod", "Job"))))
    stored = patched(server, live, planned(grafts, live, live=True, **facts).patch)
    assert planned(grafts, stored, live=True, **facts).patch == []


@cases
def test_a_live_workload_is_grafted_edited_and_given_back_exactly(server, random):
    original = live = server.create(new_object(server, random, random.choice(("Deployment", "CronJob"))))
    facts = facts_of(server)
    for _ in range(2):
        grafts = random_grafts(random)
        live = patched(server, live, planned(grafts, live, live=True, **facts).patch)
        assert planned(grafts, live, live=True, **facts).patch == []
    live = patched(server, live, planned([], live, live=True, retract=list("ghi"), **facts).patch)
    assert RECORD not in live["metadata"].get("annotations", {})
    assert pod_template(live) == pod_template(original)


@cases
def test_what_the_server_fills_in_is_equal_to_what_was_sent(server, random):
    sent = new_object(server, random, "Deployment")
    assert same(pod_template(server.create(sent, dry_run=True)), pod_template(sent))


APP = "containers: [{name: app, image: a, %s}]"
VOLUME = "volumes: [{name: v, %s}]"
PREFERRED = "affinity: {%s: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: VALUE, %s}]}}"
FIELD_REF = APP % """env: [{name: A, valueFrom: {fieldRef: {fieldPath: "VALUE"}}}]"""
OWN_NAME = "{path: p, fieldRef: {fieldPath: metadata.name}, mode: VALUE}"


@pytest.mark.parametrize("server", [clusters.V1_34], indirect=True, ids=str)
@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        (FIELD_REF, "status.podIPs", "spec.nodename"),
        (FIELD_REF, "metadata.labels['app']", "metadata.labels.app"),
        (APP % "resources: {limits: {VALUE: 1}}", "example.com/gpu", "gpu"),
        (APP % "resources: {requests: {VALUE: 1Gi}}", "ephemeral-storage", "storage"),
        (APP % "lifecycle: {preStop: {sleep: {seconds: VALUE}}}", "30", "31"),
        (
            APP % "lifecycle: {preStop: {sleep: {seconds: 9}}}" + "\nterminationGracePeriodSeconds: VALUE",
            "9",
            "0",
        ),
        (VOLUME % "secret: {secretName: s, defaultMode: VALUE}", "0777", "644"),
        (VOLUME % "configMap: {name: c, items: [{key: k, path: p, mode: VALUE}]}", "0644", "644"),
        (VOLUME % "projected: {sources: [{secret: {name: s}}], defaultMode: VALUE}", "0644", "644"),
        (VOLUME % f"downwardAPI: {{items: [{OWN_NAME}]}}", "0644", "644"),
        (PREFERRED % ("podAntiAffinity", "podAffinityTerm: {topologyKey: zone}"), "100", "101"),
        (
            PREFERRED % ("nodeAffinity", "preference: {matchExpressions: [{key: a, operator: Exists}]}"),
            "1",
            "0",
        ),
    ],
)
def test_a_common_mistake_is_refused_just_where_the_server_refuses_it(server, text, good, bad):
    def verdicts(value):
        spec = yaml.safe_load(text.replace("VALUE", value))
        written = workload(spec=spec)
        del written["metadata"]["namespace"]
        try:
            ours = not planned(pod_graft(spec), workload()).refused
        except GraftError:
            ours = False
        try:
            server.create(written, dry_run=True)
        except ApiError as error:
            assert "is invalid" in str(error)
            return ours, False
        return ours, True

    assert (verdicts(good), verdicts(bad)) == ((True, True), (False, False))
