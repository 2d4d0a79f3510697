import pytest

from podgraft import NativeSidecars
from tests.engine.builders import (
    codes,
    container,
    env,
    env_graft,
    graft,
    grafted,
    names,
    planned,
    pod,
    pod_graft,
    spec_of,
    variables,
    workload,
)
from tests.support.pod_identity import add_pod_identity

CROWD = """
initContainers:
  - {name: setup, image: s}
  - {name: mesh, image: m, restartPolicy: Always}
  - {name: migrate, image: s}
containers:
  - {name: app, image: a}
  - {name: istio-proxy, image: p}
"""


def sidecar(name="shipper", spec=None, graft_name="g", **fields):
    return graft({"sidecars": [{"name": name, "image": "shipper:2", **fields}], **(spec or {})}, graft_name)


def marked(obj):
    spec = spec_of(obj)
    return [c["name"] for c in spec["initContainers"] + spec["containers"] if c.get("env")]


@pytest.mark.parametrize(
    ("field", "edit", "reached"),
    [
        ("containers", {"name": "*"}, ["mesh", "app", "istio-proxy"]),
        ("containers", {"name": "*", "except": ["istio-*", "mesh"]}, ["app"]),
        ("containers", {"name": "*", "except": ["@app"]}, ["mesh", "istio-proxy"]),
        ("containers", {"name": "@app"}, ["app"]),
        ("containers", {"name": "setup"}, ["setup"]),
        ("initContainers", {"name": "*"}, ["setup", "migrate"]),
    ],
)
def test_which_containers_a_name_finds(field, edit, reached):
    assert marked(grafted(pod_graft({field: [{**edit, "env": env(A="1")}]}), pod(spec=CROWD))) == reached


def test_the_app_is_the_default_container_but_never_a_sidecar():
    for chosen, app in (("istio-proxy", "istio-proxy"), ("mesh", "app"), ("gone", "app")):
        obj = pod(spec=CROWD, annotations={"kubectl.kubernetes.io/default-container": chosen})
        assert marked(grafted(env_graft(A="1"), obj)) == [app]


def test_an_absent_name_is_reported_and_the_rest_applies():
    wish = pod_graft("{containers: [{name: nope, image: x}], nodeSelector: {a: b}}")
    outcome = planned(wish, pod())
    assert codes(outcome) == ["warning no-match"]
    assert outcome.patch == [{"op": "add", "path": "/spec/nodeSelector", "value": {"a": "b"}}]


def test_a_glob_reaches_other_grafts_sidecars_and_not_its_own():
    everywhere = {"template": {"spec": {"containers": [{"name": "*", "env": env(A="1")}]}}}
    result = grafted([sidecar("own", everywhere), sidecar("other", graft_name="h")], pod())
    assert marked(result) == ["other", "app"]


def test_an_edit_by_name_beats_a_glob_of_the_same_graft():
    edits = [{"name": "app", "env": env(A="named")}, {"name": "*", "env": env(A="all")}]
    outcome = planned(pod_graft({"containers": edits}), pod(spec=CROWD))
    assert (variables(outcome.result), variables(outcome.result, "mesh")) == (["A=named"], ["A=all"])
    assert codes(outcome) == []


def test_a_second_call_covers_only_a_container_that_came_in_between():
    grafts = [sidecar(spec={"template": {"spec": {"containers": [{"name": "*", "env": env(A="1")}]}}})]
    first = grafted(grafts, pod())
    first = {
        **first,
        "spec": {**first["spec"], "containers": [*first["spec"]["containers"], {"name": "late"}]},
    }
    assert planned(grafts, first).patch == [
        {"op": "add", "path": "/spec/containers/1/env", "value": env(A="1")}
    ]


@pytest.mark.parametrize(
    ("position", "place"),
    [("first", 0), ("last", 3), ({"before": "migrate"}, 2), ({"after": "setup"}, 1), ({"after": "nope"}, 3)],
)
def test_position_counts_on_insertion_only(position, place):
    result = grafted(sidecar(position=position), pod(spec=CROWD))
    assert names(spec_of(result)["initContainers"]).index("shipper") == place
    assert container(result, "shipper") == {
        "name": "shipper",
        "image": "shipper:2",
        "restartPolicy": "Always",
    }
    assert planned(sidecar(position={"after": "mesh"}), result).patch == []


@pytest.mark.parametrize("together", [True, False])
def test_an_anchor_may_be_added_by_the_same_plan(together):
    needy = {"initContainers": [{"name": "migrate", "image": "m", "position": {"after": "shipper"}}]}
    grafts = [sidecar(spec=needy)] if together else [graft(needy, "a"), sidecar()]
    assert names(spec_of(grafted(grafts, pod()))["initContainers"]) == ["shipper", "migrate"]


def test_a_circle_of_anchors_loses_no_container():
    added = [{"name": name, "image": "x", "position": {"after": other}} for name, other in ("ab", "ba")]
    assert names(spec_of(grafted(graft({"initContainers": added}), pod()))["initContainers"]) == ["a", "b"]


def test_containers_that_ask_for_one_place_keep_their_order():
    added = [{"name": name, "image": "x", "position": "first"} for name in "ab"]
    result = grafted(graft({"initContainers": added}), pod(spec=CROWD))
    assert names(spec_of(result)["initContainers"])[:3] == ["a", "b", "setup"]


def test_inherited_entries_go_first_and_never_override():
    app = {"env": env(A="app", B="app"), "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    obj = workload(app, "volumes: [{name: v}]")
    wish = sidecar(env=env(OWN="1", B="own"), inherit={"env": True, "volumeMounts": True})
    result = grafted([wish, env_graft("h", NEW="1")], obj)
    assert variables(result, "shipper") == ["A=app", "NEW=1", "OWN=1", "B=own"]
    assert container(result, "shipper")["volumeMounts"] == app["volumeMounts"]
    assert list(container(result, "shipper"))[:2] == ["name", "image"]


def test_a_template_keeps_inheriting_and_a_pod_does_not():
    wish = sidecar(inherit={"env": True})
    for obj, expected in ((workload(), ["LATE=1"]), (pod(), [])):
        later = grafted(env_graft("h", LATE="1"), grafted(wish, obj))
        assert variables(grafted(wish, later), "shipper") == expected


def test_a_sidecar_inherits_from_one_that_is_listed_after_it_but_not_in_a_circle():
    def pair(source):
        return graft(f"""
          sidecars:
            - {{name: a, image: x, inherit: {{env: true, from: b}}}}
            - {{name: b, image: x, inherit: {{env: true, from: {source}}}, env: [{{name: B, value: b}}]}}""")

    assert variables(grafted(pair("app"), workload({"env": env(A="a")})), "a") == ["A=a", "B=b"]
    assert codes(planned(pair("a"), workload())) == ["error invalid-result"]


@pytest.mark.parametrize("neighbour_first", [True, False])
def test_a_neighbours_additions_are_no_work_in_either_order(neighbour_first):
    wish = sidecar(env=env(SPOOL="/spool"), inherit={"env": True, "volumeMounts": True})
    obj = pod({"env": env(PGDATA="/data")})
    admitted = add_pod_identity(grafted(wish, add_pod_identity(obj) if neighbour_first else obj))
    outcome = planned(wish, admitted, live=True)
    assert (outcome.patch, outcome.findings) == ([], ())
    assert len(set(variables(admitted, "shipper"))) == len(variables(admitted, "shipper")) == 7


@pytest.mark.parametrize("name", ["istio-proxy", "setup"])
def test_a_name_taken_by_another_kind_of_container_is_refused(name):
    outcome = planned([sidecar(name), env_graft("h", A="1")], pod(spec=CROWD))
    assert (codes(outcome), marked(outcome.result)) == (["error invalid-result"], ["app"])


def test_a_sidecar_whose_restart_policy_was_stripped_is_repaired():
    stripped = pod(spec="initContainers: [{name: shipper, image: 'shipper:2'}]")
    assert container(grafted(sidecar(), stripped), "shipper")["restartPolicy"] == "Always"


def test_no_graft_turns_a_sidecar_into_an_init_container_that_never_ends():
    removal = graft("remove: {spec: {containers: [{name: mesh, restartPolicy: true}]}}")
    assert codes(planned(removal, pod(spec=CROWD))) == ["error invalid-result"]


def test_containers_are_removed_by_name_and_an_absent_one_is_no_news():
    outcome = planned(graft("remove: {spec: {containers: [{name: mesh}, {name: nope}]}}"), pod(spec=CROWD))
    assert (outcome.patch, codes(outcome)) == ([{"op": "remove", "path": "/spec/initContainers/1"}], [])


def test_the_last_container_is_never_removed():
    outcome = planned(graft("remove: {spec: {containers: [{name: '*'}]}}"), pod())
    assert (outcome.patch, codes(outcome)) == ([], ["error invalid-result"])


@pytest.mark.parametrize(
    "windows",
    [
        "os: {name: windows}",
        "nodeSelector: {kubernetes.io/os: windows}",
        """affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
             {matchExpressions: [{key: kubernetes.io/os, operator: NotIn, values: [linux]}]}]}}}""",
    ],
)
def test_a_windows_pod_gets_no_container_unless_the_graft_asks(windows):
    outcome = planned(sidecar(), pod(spec=windows))
    assert (outcome.patch, codes(outcome)) == ([], ["note no-match"])
    assert planned(sidecar(spec={"match": {"os": "windows"}}), pod(spec=windows)).patch


def test_a_pod_that_may_run_on_either_system_counts_as_linux():
    terms = [
        {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": [system]}]}
        for system in ("windows", "linux")
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    result = grafted(sidecar(), pod(spec={"affinity": {"nodeAffinity": required}}))
    assert names(spec_of(result).get("initContainers", [])) == ["shipper"]


@pytest.mark.parametrize(
    ("image", "mirrored"),
    [
        ("redis", "mirror.example/hub/library/redis"),
        ("bitnami/redis:7", "mirror.example/hub/bitnami/redis:7"),
        ("index.docker.io/a/b@sha256:00", "mirror.example/hub/a/b@sha256:00"),
        ("docker.io/special/x", "other.example/x"),
        ("docker.io.example/x", "docker.io.example/x"),
        ("localhost:5000/x", "localhost:5000/x"),
    ],
)
def test_images_are_rewritten_by_the_longest_prefix_of_the_full_name(image, mirrored):
    mirror = graft(
        "images: [{from: docker.io/, to: mirror.example/hub/}, "
        "{from: docker.io/special/, to: other.example/}]"
    )
    assert container(grafted(mirror, pod({"image": image})))["image"] == mirrored


def test_a_mirror_covers_grafted_containers_image_volumes_and_the_classic_helper():
    mirror = graft("images: [{from: docker.io/, to: mirror.example/}]", "mirror")
    volume = {"template": {"spec": {"volumes": [{"name": "v", "image": {"reference": "data:1"}}]}}}
    wish = sidecar(spec=volume, startupProbe={"tcpSocket": {"port": 1}})
    spec = spec_of(grafted([mirror, wish], workload(), native_sidecars=NativeSidecars.NO))
    images = [c["image"] for c in spec["initContainers"] + spec["containers"]]
    assert len(images) == 3
    assert all(image.startswith("mirror.example/library/") for image in images)
    assert spec["volumes"][0]["image"]["reference"] == "mirror.example/library/data:1"


def test_a_mirror_under_its_own_prefix_is_entered_once_and_a_circle_is_refused():
    inside = graft("images: [{from: docker.io/, to: docker.io/mirror/}]")
    assert container(grafted(inside, pod()))["image"] == "docker.io/mirror/library/app:1"
    circle = graft("images: [{from: docker.io/, to: b.example/}, {from: b.example/, to: docker.io/}]")
    assert codes(planned(circle, pod())) == ["error conflict"]
