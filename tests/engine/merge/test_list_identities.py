"""Lists that OpenAPI calls atomic, but whose reader goes by a key, and names that are no globs."""

import json

import pytest

from podgraft import GraftError
from podgraft.engine.record.format import RECORD
from tests.engine.builders import codes, graft, grafted, planned, pod_graft, spec_of, workload

# The record that the first release wrote when it added the option ndots: 1.
RELEASED = (
    '{"version":1,"grafts":[[{"name":"g","source":"cli","cluster":false},0,"Override",false]],"'
    'edits":[[["spec","dnsConfig","options",["{\\"name\\":\\"ndots\\",\\"value\\":\\"1\\"}"]],"set",nul'
    'l,{"name":"ndots","value":"1"}]],"claims":[[["spec","dnsConfig","options",["{\\"name\\":\\"nd'
    'ots\\",\\"value\\":\\"1\\"}"]],"set",{"name":"ndots","value":"1"},0]]}'
)


def app(**fields):
    return {"containers": [{"name": "app", "image": "app:1", **fields}]}


def ndots(*values):
    return {"dnsConfig": {"options": [{"name": "ndots", "value": value} for value in values]}}


def headers(*values):
    get = {"port": 80, "httpHeaders": [{"name": "Accept", "value": value} for value in values]}
    return app(readinessProbe={"httpGet": get})


def version(obj):
    return json.loads(obj["metadata"]["annotations"][RECORD])["version"]


@pytest.mark.parametrize(
    ("spec", "own", "other"),
    [
        (ndots, "4", "1"),
        (headers, "a/b", "c/d"),
        (
            lambda v: {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": v}]}},
            "0",
            "1",
        ),
        (
            lambda v: app(resizePolicy=[{"resourceName": "cpu", "restartPolicy": v}]),
            "NotRequired",
            "RestartContainer",
        ),
        (
            lambda v: {
                "volumes": [{"name": "v", "configMap": {"name": "c", "items": [{"key": v, "path": "p"}]}}]
            },
            "a",
            "b",
        ),
        (
            lambda v: {
                "volumes": [
                    {"name": "v", "downwardAPI": {"items": [{"path": "p", "fieldRef": {"fieldPath": v}}]}}
                ]
            },
            "metadata.name",
            "metadata.uid",
        ),
    ],
)
def test_an_entry_with_the_same_key_is_replaced_kept_or_given_back(spec, own, other):
    obj = workload(spec=spec(own))
    live = grafted(pod_graft(spec(other)), obj, live=True)
    assert (spec_of(live), version(live)) == (spec_of(workload(spec=spec(other))), 2)
    assert grafted([], live, live=True, retract=["g"])["spec"] == obj["spec"]
    kept = planned(pod_graft(spec(other), onConflict="Keep"), obj)
    assert (kept.patch, codes(kept)) == ([], ["note conflict"])


def test_a_header_that_a_graft_gives_twice_is_there_twice():
    assert grafted(pod_graft(headers("a", "b")), workload()) == workload(spec=headers("a", "b"))


@pytest.mark.parametrize(("entry", "goes"), [({}, True), ({"value": "4"}, True), ({"value": "5"}, False)])
def test_remove_takes_an_entry_by_its_key_or_by_its_content(entry, goes):
    wish = graft({"remove": {"spec": {"dnsConfig": {"options": [{"name": "ndots", **entry}]}}}})
    assert spec_of(grafted(wish, workload(spec=ndots("4")), live=True))["dnsConfig"] == (
        {} if goes else ndots("4")["dnsConfig"]
    )


def test_an_entry_that_is_only_added_is_recorded_as_the_first_release_did():
    live = grafted(
        pod_graft(ndots("1")), workload(spec={"dnsConfig": {"options": [{"name": "edns0"}]}}), live=True
    )
    assert live["metadata"]["annotations"][RECORD] == RELEASED


def test_the_second_entry_that_the_first_release_added_is_mended_or_taken_back():
    live = workload(spec=ndots("4", "1"))
    live["metadata"]["annotations"] = {RECORD: RELEASED}
    mended = grafted(pod_graft(ndots("1")), live, live=True)
    assert spec_of(mended) == spec_of(workload(spec=ndots("1")))
    for obj in (live, mended):
        assert spec_of(grafted([], obj, live=True, retract=["g"])) == spec_of(workload(spec=ndots("4")))


@pytest.mark.parametrize(
    "spec",
    [
        "remove: {spec: {volumes: [{name: 'kube-api-access-*'}]}}",
        "remove: {metadata: {annotations: {'example.com/*': true}}}",
        "remove: {spec: {containers: [{name: '*', env: [{name: 'DEBUG_*'}]}]}}",
        "remove: {spec: {containers: [{name: app, volumeMounts: [{mountPath: '/var/*'}]}]}}",
        "remove: {spec: {containers: [{name: app, envFrom: [{secretRef: {name: 'db-?'}}]}]}}",
        "remove: {spec: {dnsConfig: {searches: ['*.local']}}}",
        "template: {spec: {containers: [{name: app, env: [{name: '*_PROXY', append: a}]}]}}",
        "sidecars: [{name: s, image: s, position: {after: 'istio-*'}}]",
        "sidecars: [{name: s, image: s, inherit: {env: true, from: '*'}}]",
        "match: {annotations: {'example.com/*': 'on'}}",
    ],
)
def test_a_glob_where_none_is_understood_is_an_error(spec):
    with pytest.raises(GraftError, match="not as a glob"):
        graft(spec)
