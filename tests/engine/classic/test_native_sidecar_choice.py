"""`@sidecars` as a container's name and in `except`, and CEL's `find()`."""

import pytest

from podgraft import Target, parse_graft, plan

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web"},
    "spec": {
        "initContainers": [
            {"name": "setup", "image": "a"},
            {"name": "proxy", "image": "b", "restartPolicy": "Always"},
        ],
        "containers": [{"name": "app", "image": "quay.io/c"}],
    },
}


def working_directories(**edit):
    spec = {"template": {"spec": {"containers": [{"workingDir": "/w", **edit}]}}}
    graft = parse_graft(
        {"apiVersion": "podgraft.dev/v1", "kind": "Graft", "metadata": {"name": "g"}, "spec": spec}
    )
    result = plan([graft], Target(POD)).result["spec"]
    return {
        c["name"]: c["workingDir"]
        for c in result["initContainers"] + result["containers"]
        if "workingDir" in c
    }


@pytest.mark.parametrize(
    ("edit", "reached"),
    [
        ({"name": "*"}, {"proxy", "app"}),
        ({"name": "@sidecars"}, {"proxy"}),
        ({"name": "@sidecars", "except": ["pro*"]}, set()),
        ({"name": "*", "except": ["@sidecars"]}, {"app"}),
        ({"where": "true", "except": ["@sidecars"]}, {"app"}),
    ],
)
def test_native_sidecars_can_be_picked_or_left_out(edit, reached):
    assert working_directories(**edit).keys() == reached


def test_find_gives_the_first_match_or_no_text():
    found = working_directories(name="*", workingDir={"cel": '"/" + container.image.find("^[a-z.]+/")'})
    assert found == {"proxy": "/", "app": "/quay.io/"}
