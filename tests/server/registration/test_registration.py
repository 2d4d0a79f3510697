"""What the API server sends us must be what the grafts match: exactly so for those that fail closed."""

import itertools
import json
import ssl
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from podgraft.delivery.stored import read_stored
from podgraft.engine.inputs import Facts
from podgraft.engine.match import match_input, matches, why_untouchable
from podgraft.runtime import certificates
from podgraft.server.registration.build import Endpoint, build_registration
from tests.server.harness import REGISTRATION, graft, labelled
from tests.support import workloads
from tests.support.certificates import self_signed
from tests.support.clusters import V1_25, V1_29, V1_34
from tests.support.waiting import wait_for

SERVICE = Endpoint("podgraft", "podgraft", None, 5)
ODD = 'it\'s "q" \\ $(x) é😀\n'


def expression(key, operator, *values):
    return {
        "matchExpressions": [
            {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
        ]
    }


MATCHES = [
    {},
    labelled(app="web"),
    {"selector": expression("app", "NotIn", "web", "db")},
    {"selector": expression("pod-template-hash", "Exists")},
    {"selector": expression("app", "DoesNotExist")},
    {"kinds": ["Deployment", "Job"]},
    {"kinds": ["Pod", "Rollout", "CronJob"]},
    {"kinds": ["Job.batch.volcano.sh", "DaemonSet"]},
    {"kinds": ["CloneSet.apps.kruise.io"], "names": ["db"]},
    {"names": ["web"]},
    {"names": ["w?b*", "[a-d]b"]},
    {"names": ["[!w]*", "[z-a]", "[web", "a.b+("]},
    {"exclude": {"names": ["web*"]}},
    {"annotations": {"example.com/note": ODD}},
    {"annotations": {"example.com/note": "*é*"}, "names": ["db"]},
    {"os": "windows"},
    {"os": "linux", "kinds": ["Pod", "Deployment"]},
    {"namespaces": ["t-*"]},
    {"namespaces": ["other", "Not a name"]},
    {"exclude": {"namespaces": ["t-*", "other"]}},
    {"namespaceSelector": expression("team", "Exists")},
]


def stored(documents):
    for number, document in enumerate(documents):
        identity = {"uid": f"{number:08x}", "generation": 1, "creationTimestamp": f"{number:08}"}
        item = read_stored(
            document | {"metadata": document["metadata"] | identity}, None, allow_unknown_fields=False
        )
        assert item.graft, item.problem
        yield item


def registration(documents, match_conditions=True):
    return build_registration(
        stored(documents), SERVICE, b"ca", ["podgraft"], match_conditions=match_conditions
    )


def owned(obj, kind, name, api_version="apps/v1", controller=True, **labels):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": "1", "controller": controller}
    return obj | {"metadata": {"generateName": f"{name}-", "ownerReferences": [owner], "labels": labels}}


def specimens():
    def annotated(obj, note):
        obj["spec"].get("template", obj)["metadata"]["annotations"] = {"example.com/note": note}
        return obj

    def avoiding(operator, system):
        terms = {"nodeSelectorTerms": [expression("kubernetes.io/os", operator, system)]}
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}

    pod = workloads.pod()
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "db"}}
    return [
        pod,
        pod | {"metadata": {"generateName": "db--"}},
        annotated(workloads.pod("db"), ODD),
        annotated(workloads.pod("cb"), "plain"),
        owned(pod, "ReplicaSet", "web-5d8f", **{"pod-template-hash": "5d8f"}),
        owned(pod, "ReplicaSet", "web-5d8f", **{"pod-template-hash": "other"}),
        owned(pod, "ReplicaSet", "db-77", **{"rollouts-pod-template-hash": "77"}),
        owned(pod, "Job", "web", "batch/v1"),
        owned(pod, "Job", "web", "batch.volcano.sh/v1alpha1"),
        owned(pod, "CloneSet", "db", "apps.kruise.io/v1alpha1"),
        owned(pod, "Job", "web", "batch/v1", controller=False),
        workloads.pod(os={"name": "windows"}),
        workloads.pod(nodeSelector={"kubernetes.io/os": "windows"}),
        workloads.pod(affinity=avoiding("NotIn", "linux")),
        workloads.pod(affinity=avoiding("In", "linux")),
        workloads.deployment(),
        annotated(workloads.deployment("db", os={"name": "windows"}), ODD),
        workloads.daemon_set("other"),
        workloads.job("web"),
        owned(workloads.job(), "CronJob", "web", "batch/v1"),
        owned(workloads.job(), "Job", "web", "batch.volcano.sh/v1alpha1"),
        cron | {"spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": workloads.job("web")["spec"]}}},
        {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"name": "web"},
            "template": workloads.template("db"),
        },
    ]


@contextmanager
def recorder(folder):
    """A webhook that admits everything, and notes the paths it was called on."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            paths.append(self.path.partition("?")[0])
            response = {"uid": review.pop("request")["uid"], "allowed": True}
            body = json.dumps(review | {"response": response}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n")
            self.wfile.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    certificate, key = self_signed(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield Endpoint("", "", f"https://127.0.0.1:{server.server_port}", 30), certificate.read_bytes(), paths
        server.shutdown()


@pytest.mark.parametrize("api", [V1_25, V1_29, V1_34], indirect=True, ids=str)
def test_the_api_server_calls_for_exactly_what_the_engine_matches(api, tmp_path):
    conditions = api.version != V1_25.version
    cases = list(itertools.product(MATCHES, ("Pods", "Workloads")))
    strict = [graft(kind="ClusterGraft", match=m, target=target, failurePolicy="Fail") for m, target in cases]
    lenient = [graft(kind="ClusterGraft", match=m, target=target) for m, target in cases if "names" in m]
    items = list(stored([*strict, *lenient]))
    facts = Facts(namespace=api.namespace, namespace_labels={})

    with recorder(tmp_path) as (endpoint, bundle, paths):
        built = build_registration(items, endpoint, bundle, [], match_conditions=conditions)
        assert bool(built.unenforced) != conditions
        webhooks = built.webhooks[1:]
        for webhook in webhooks:
            webhook["namespaceSelector"]["matchLabels"] = {"kubernetes.io/metadata.name": api.namespace}
        document = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": REGISTRATION,
            "webhooks": webhooks,
        }
        api.on_exit(lambda: api.delete(REGISTRATION, api.namespace))
        assert api.create(document | {"metadata": {"name": api.namespace}})["webhooks"] == webhooks
        wait_for(lambda: api.create(workloads.pod(), dry_run=True) and paths, "the first call")

        for obj in specimens():
            if not conditions and why_untouchable(obj):
                continue
            paths.clear()
            api.create(obj, dry_run=True)
            matched = [
                item
                for item in items
                if (item.graft.target == "Pods") == (obj["kind"] == "Pod")
                and matches(item.graft, match_input(obj, facts))
                and not why_untouchable(obj)
            ]
            own = [i for i in matched if i.graft.failure_policy == "Fail" and i.uid not in built.unenforced]
            assert set(paths) - {"/mutate"} == {f"/mutate/{item.uid}/1" for item in own}, obj
            # Shared entries may call for more, but never for less.
            assert "/mutate" in paths or own == matched, obj

        if conditions:
            api.create(workloads.deployment())
            paths.clear()
            api.patch("Deployment", "web", {"spec": {"replicas": 0}, "metadata": {"labels": {"a": "b"}}})
            assert paths == []
            api.patch("Deployment", "web", {"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}})
            assert paths


def test_without_grafts_only_grafts_are_sent():
    (only,) = registration(
        [graft(namespace="shop", target="OnRequest"), graft(namespace="podgraft")]
    ).webhooks
    assert only["rules"][0]["resources"] == ["clustergrafts", "grafts"]


def test_grafts_that_fail_open_share_an_entry():
    documents = [graft(namespace=f"team-{n % 20}", match=labelled(app=f"app-{n}")) for n in range(200)]
    _, shared = registration(documents).webhooks
    assert (shared["failurePolicy"], shared["reinvocationPolicy"]) == ("Ignore", "IfNeeded")
    assert [rule["operations"] for rule in shared["rules"]] == [["CREATE"]]
    assert [len(need["values"]) for need in shared["namespaceSelector"]["matchExpressions"]] == [20, 1]
    assert len(shared["objectSelector"]["matchExpressions"][0]["values"]) == 200


def test_many_different_selectors_are_widened_to_their_namespaces():
    documents = [graft(namespace="shop", match=labelled(**{f"key-{n}": "x"})) for n in range(50)]
    _, shared = registration(documents).webhooks
    assert shared["objectSelector"] == {}
    assert shared["namespaceSelector"]["matchExpressions"][0]["values"] == ["shop"]


def test_an_entry_that_another_covers_is_left_out():
    documents = [graft(namespace="shop", match=labelled(app="web")), graft(namespace="shop")]
    assert [webhook["objectSelector"] for webhook in registration(documents).webhooks[1:]] == [{}]


def test_a_flood_of_fail_grafts_cannot_overflow_the_registration_or_displace_the_clusters():
    flood = [graft(namespace="shop", match={"names": [f"w-{n}"]}, failurePolicy="Fail") for n in range(1000)]
    built = registration([*flood, graft(kind="ClusterGraft", failurePolicy="Fail")])
    assert len(json.dumps(built.webhooks)) < 1_000_000
    assert built.unenforced and f"{1000:08x}" not in built.unenforced
    assert built.webhooks[-1]["failurePolicy"] == "Ignore"


@pytest.mark.parametrize(
    ("grafts", "timeouts"), [(1, [5]), (3, [5] * 3), (4, [3] * 4), (7, [2] * 7), (8, [5])]
)
def test_a_webhook_that_hangs_cannot_use_up_the_time_of_a_request_that_fails_open(grafts, timeouts):
    documents = [graft(namespace="shop", match=labelled(**{f"key-{n}": "x"})) for n in range(grafts)]
    assert [webhook["timeoutSeconds"] for webhook in registration(documents).webhooks[1:]] == timeouts


def test_the_first_rotation_takes_no_fail_graft_out_of_force():
    certificate = certificates.self_signed([f"{'n' * 48}.{'s' * 63}.svc"], timedelta(days=90)).cert
    items = list(stored([graft(namespace="shop", failurePolicy="Fail")] * 250))
    before, after = (
        build_registration(items, SERVICE, certificate * count, [], match_conditions=True) for count in (2, 3)
    )
    assert 100 < len(before.webhooks) < 250
    assert after.unenforced == before.unenforced
