"""`sidecarMode: Plain`."""

import pytest

from podgraft import NativeSidecars
from tests.engine.builders import (
    codes,
    env_graft,
    graft,
    grafted,
    names,
    planned,
    spec_of,
    variables,
    workload,
)


def plain(fields="name: agent"):
    return graft(f"{{sidecarMode: Plain, sidecars: [{{image: 'a:1', {fields}}}]}}", name="plain")


@pytest.mark.parametrize("native", NativeSidecars)
def test_it_is_an_ordinary_container_on_any_cluster(native):
    spec = spec_of(grafted(plain(), workload(), native_sidecars=native))
    assert spec == {"containers": [{"name": "app", "image": "app:1"}, {"name": "agent", "image": "a:1"}]}


def test_going_first_it_does_not_become_the_app_and_is_taken_back():
    obj = workload()
    live = grafted(plain("name: agent, position: first"), obj, live=True)
    both = grafted(env_graft(A="1"), live, live=True)
    assert (names(spec_of(both)["containers"]), variables(both)) == (["agent", "app"], ["A=1"])
    assert grafted([], both, live=True, retract=["plain", "g"])["spec"] == obj["spec"]


def test_a_recorded_native_sidecar_becomes_plain():
    native = grafted(graft("sidecars: [{name: agent, image: 'a:1'}]", name="plain"), workload(), live=True)
    assert spec_of(grafted(plain(), native, live=True)) == spec_of(grafted(plain(), workload()))


def test_it_cannot_take_the_app_s_name():
    assert codes(planned(plain("name: app"), workload())) == ["error invalid-result"]


def test_a_job_is_warned():
    assert codes(planned(plain(), workload(kind="Job"))) == ["warning weaker-than-native"]
