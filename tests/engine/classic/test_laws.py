"""The laws, for the classic form: lowering loses nothing, and doing it again changes nothing."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podgraft.engine.classic import MARKER, lift, lower
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.inputs import Facts, NativeSidecars, Target
from podgraft.engine.plan import plan
from podgraft.kube.errors import InputError
from podgraft.kube.fields.diff import ChangeKind, diff
from podgraft.kube.fields.shapes import POD_SPEC
from podgraft.kube.objects import DEFAULT_CONTAINER, containers, is_native_sidecar, pod_template
from tests.engine.classic.grafting import graft
from tests.support.clusters import V1_25, V1_34
from tests.support.pod_identity import add_pod_identity
from tests.support.workloads import container, deployment, job, template

OLD = Facts(native_sidecars=NativeSidecars.NO, sidecar_reason="it is old")
MIRROR = "mirror.example.com/busybox:1"

words = st.lists(st.sampled_from(["run", "--", "", "a b", "$(A)", "$$", "'", ";"]), max_size=3).map(
    lambda rest: ["program", *rest]
)
http = st.sampled_from(
    [{"port": "web"}, {"port": 80, "path": "/a b", "httpHeaders": [{"name": "A", "value": "b"}]}]
)
handlers = st.one_of(
    words.map(lambda command: {"exec": {"command": command}}), http.map(lambda action: {"httpGet": action})
)
probes = st.one_of(
    handlers, st.sampled_from([{"tcpSocket": {"port": 80}, "periodSeconds": 2}, {"grpc": {"port": 1}}])
)
hooks = st.dictionaries(st.sampled_from(["postStart", "preStop"]), handlers, min_size=1)
COMMON = {
    "args": words,
    "env": st.just([{"name": "A", "value": "a"}]),
    "resources": st.sampled_from([{"limits": {"cpu": "0.5"}}, {"requests": {"memory": "1Gi"}}]),
    "securityContext": st.just({"runAsUser": 26}),
    "volumeMounts": st.just([{"name": "data", "mountPath": "/data"}]),
}
LONG_RUNNING = {**COMMON, "startupProbe": probes, "livenessProbe": probes, "lifecycle": hooks}


def containers_like(name, optional, **fixed):
    fixed |= {"name": name, "image": "image:1", "ports": [{"name": "web", "containerPort": 80}]}
    return st.fixed_dictionaries({"command": words}, optional=optional).map(lambda fields: fixed | fields)


@st.composite
def templates(draw, policies=("Always", "Never", "OnFailure")):
    sidecars = [f"sidecar-{n}" for n in range(draw(st.integers(1, 3)))]
    inits = [draw(containers_like(name, LONG_RUNNING, restartPolicy="Always")) for name in sidecars]
    inits += [draw(containers_like(f"init-{n}", COMMON)) for n in range(draw(st.integers(0, 2)))]
    spec = {
        "restartPolicy": draw(st.sampled_from(policies)),
        "initContainers": draw(st.permutations(inits)),
        "containers": [
            draw(containers_like(f"app-{n}", LONG_RUNNING)) for n in range(draw(st.integers(1, 2)))
        ],
        "volumes": [{"name": "data", "emptyDir": {}}],
    }
    sharing = [{}, {}, {"shareProcessNamespace": True}, {"hostPID": True}]
    spec |= draw(
        st.sampled_from(sharing + [{"shareProcessNamespace": False}] * (spec["restartPolicy"] == "Always"))
    )
    default = draw(st.sampled_from([None, "app-0", "sidecar-0", "absent"]))
    metadata = {"labels": {"app": "web"}} | ({"annotations": {DEFAULT_CONTAINER: default}} if default else {})
    return {"metadata": metadata, "spec": spec}


def sidecars_of(native):
    return frozenset(c["name"] for field, c in containers(native) if is_native_sidecar(field, c))


def lowered(native, **options):
    result = lower(native, sidecars_of(native), **options)
    assert all(finding.severity != "error" for finding in result.findings), result.findings
    return result.template


def lowered_again(classic, **options):
    return lowered(lift(classic)[0], before=classic, **options)


def inject_a_mesh(pod):
    pod = copy.deepcopy(pod)
    pod["spec"].setdefault("initContainers", []).append({"name": "mesh-init", "image": "mesh"})
    pod["spec"]["containers"].insert(0, {"name": "mesh-first", "image": "mesh"})
    pod["spec"]["containers"].append({"name": "mesh-last", "image": "mesh"})
    return pod


def inject_secrets(pod):
    pod = copy.deepcopy(pod)
    for _, each in containers(pod):
        each["args"] = each.get("command", []) + each.get("args", [])
        each["command"] = ["/vault/env"]
    return pod


def use_a_mirror(pod):
    pod = copy.deepcopy(pod)
    for _, each in containers(pod):
        each["image"] = f"cache.example.com/{each['image']}"
    return pod


@given(templates())
def test_lifting_gives_back_what_was_lowered(native):
    untouched = copy.deepcopy(native)
    classic = lowered(native)
    assert native == untouched
    assert not sidecars_of(classic)
    assert sidecars_of(native) <= {c["name"] for c in classic["spec"]["containers"]}
    assert lift(classic) == (native, sidecars_of(native))


@given(templates())
def test_what_a_webhook_added_to_every_container_survives_lifting(native):
    assert lift(add_pod_identity(lowered(native)))[0] == add_pod_identity(native)


@given(templates(), st.lists(st.sampled_from([add_pod_identity, inject_a_mesh, use_a_mirror]), unique=True))
def test_lowering_again_changes_nothing_after_other_webhooks(native, webhooks):
    classic = lowered(native, helper_image=MIRROR)
    for webhook in webhooks:
        classic = webhook(classic)
    assert lowered_again(classic, helper_image=MIRROR, is_pod=True) is classic


@given(templates())
def test_a_wrapper_around_our_wrapper_is_left_in_place(native):
    classic = inject_secrets(lowered(native))
    assert lift(classic)[0] == inject_secrets(native)
    assert lowered_again(classic, is_pod=True) is classic


@given(templates())
def test_a_change_to_the_app_moves_and_touches_nothing_else(native):
    classic = inject_a_mesh(add_pod_identity(lowered(native)))
    changed = copy.deepcopy(lift(classic)[0])
    changed["spec"]["containers"][1]["workingDir"] = "/work"
    changes = diff(classic, lowered(changed, before=classic, is_pod=True))
    assert [(c.kind, c.path) for c in changes] == [
        (ChangeKind.ADDED, ("spec", "containers", "app-0", "workingDir"))
    ]


@pytest.mark.parametrize("api", [V1_25, V1_34], indirect=True, ids=str)
def test_the_api_server_accepts_the_form_and_its_defaults_change_nothing(api):
    @settings(max_examples=40)
    @given(templates())
    def check(native):
        pod = {"apiVersion": "v1", "kind": "Pod", **lowered(native)}
        pod["metadata"] = {**pod["metadata"], "name": "web"}
        stored = api.create(pod, dry_run=True)
        assert lowered_again(stored, is_pod=True) is stored
        if api.version == V1_34.version:
            native = {**pod, **native, "metadata": {**native["metadata"], "name": "web"}}
            changes = diff(api.create(native, dry_run=True)["spec"], lift(stored)[0]["spec"], POD_SPEC)
            # The name of the token's volume is random.
            assert [change for change in changes if "kube-api-access" not in str(change)] == []

    check()


@settings(max_examples=50)
@given(st.data(), st.sampled_from([deployment, job]))
def test_a_graft_is_idempotent_and_reversible_in_the_classic_form(data, kind):
    drawn = data.draw(templates(["Always"] if kind is deployment else ["Never", "OnFailure"]))
    inits = drawn["spec"].pop("initContainers")
    sidecars = [{k: v for k, v in c.items() if k != "restartPolicy"} for c in inits if "restartPolicy" in c]
    original = kind()
    original["spec"]["template"] = drawn
    env = {"spec": {"containers": [{"name": "*", "env": [{"name": "B", "value": "b"}]}]}}
    grafts = [parse_graft(graft(*sidecars, template=env))]

    first = plan(grafts, Target(original, recorded=True), OLD)
    assert first.patch and not first.refused
    for facts in (OLD, Facts()):
        assert plan(grafts, Target(first.result, recorded=True), facts).patch == []
    removed = plan([], Target(first.result, recorded=True), OLD, retract=["sidecars"])
    assert diff(drawn, pod_template(removed.result)) == []


def classic_job(**options):
    sidecar = container("sidecar", restartPolicy="Always")
    return lowered(template("web", initContainers=[sidecar], restartPolicy="OnFailure"), **options)


def test_the_helper_image_changes_only_when_another_is_named():
    classic = classic_job(helper_image=MIRROR)
    assert lowered_again(classic) is classic
    assert lowered_again(classic, helper_image="other:1") == classic_job(helper_image="other:1")


def test_another_releases_script_is_replaced_only_along_with_another_change():
    classic = copy.deepcopy(classic_job())
    classic["spec"]["initContainers"][0]["args"] = ["an older script"]
    assert lowered_again(classic) is classic
    assert lowered_again(classic, helper_image=MIRROR) == classic_job(helper_image=MIRROR)


@pytest.mark.parametrize(
    "damage",
    [
        lambda spec: spec["containers"][1].update(command=container()["command"]),
        lambda spec: spec["containers"][0].pop("lifecycle"),
        lambda spec: spec["containers"].reverse(),
        lambda spec: spec["containers"].pop(),
        lambda spec: spec.pop("volumes"),
        lambda spec: spec.pop("initContainers"),
        lambda spec: spec.pop("shareProcessNamespace"),
    ],
)
def test_what_the_owner_has_undone_is_repaired(damage):
    damaged = copy.deepcopy(classic_job())
    damage(damaged["spec"])
    assert lowered_again(damaged) == classic_job()


def test_an_app_that_the_owner_adds_to_a_workload_is_waited_for():
    classic = copy.deepcopy(classic_job())
    classic["spec"]["containers"].append(container("second"))
    *_, second, watcher = lowered_again(classic)["spec"]["containers"]
    assert (second["name"], watcher["command"][-1]) == ("second", "app second")


def test_a_template_without_a_marker_is_handed_back_as_it_is():
    plain = template("web")
    assert lift(plain)[0] is plain
    assert lower(plain, ()).template is plain


def test_the_first_format_of_the_marker_stays_readable():
    hook = {
        "exec": {"command": ["/.podgraft/proxy/busybox", "sh", "/.podgraft/proxy/helper.sh", "linger", "app"]}
    }
    marker = (
        '{"apps":["app"],"defaultContainer":["app",null],"helperImage":"busybox","sharedProcesses":true,'
        '"sidecars":[{"before":"setup","hooks":{"preStop":{"sleep":{"seconds":1}}},"name":"proxy"}],"version":1}'
    )
    spec = {
        "shareProcessNamespace": True,
        "initContainers": [{"name": "setup"}, {"name": "podgraft-helper"}],
        "containers": [{"name": "proxy", "lifecycle": {"preStop": hook}}, {"name": "app"}],
    }
    proxy = {"name": "proxy", "restartPolicy": "Always", "lifecycle": {"preStop": {"sleep": {"seconds": 1}}}}
    stored = {"metadata": {"annotations": {MARKER: marker, DEFAULT_CONTAINER: "app"}}, "spec": spec}
    assert lift(stored)[0] == {
        "spec": {"initContainers": [proxy, {"name": "setup"}], "containers": [{"name": "app"}]}
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"version":1}', "damaged"),
        ('{"version":2}', "upgrade it"),
        ('{"a":' * 5000, "damaged"),
        (
            json.dumps(
                {
                    "version": 1,
                    "apps": [],
                    "helperImage": "",
                    "sidecars": [{"name": "a", "hooks": {"preStop": {"exec": 1}}}],
                }
            ),
            "hooks.preStop.exec: expected a mapping",
        ),
    ],
    ids=range(6),
)
def test_a_marker_that_cannot_be_read_is_never_guessed_at(text, complaint):
    with pytest.raises(InputError, match=complaint):
        lift({"metadata": {"annotations": {MARKER: text}}, "spec": {}})
