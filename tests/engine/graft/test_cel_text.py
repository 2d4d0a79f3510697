"""Following an expression's fields: a typo is found wherever the shape is known, and no input is lost."""

import pytest

from podgraft import GraftError
from podgraft.engine.graft.cel.expressions import common_variables
from podgraft.engine.graft.cel.text import fields_read
from tests.engine.builders import graft, planned, pod

APPS = "pod.spec.containers"
INITS = "pod.spec.?initContainers.orValue([])"


@pytest.mark.parametrize(
    "when",
    [
        f"has({APPS}[0].FIELD)",
        f"has({APPS}[size({APPS}) - 1].FIELD)",
        f"{APPS}[?0].?FIELD.hasValue()",
        f"{APPS}[0][?'FIELD'].hasValue()",
        f"has({APPS}.filter(c, c.name == 'app')[0].FIELD)",
        f"{APPS}.filter(c, true).filter(d, true).exists(e, has(e.FIELD))",
        "pod.spec.?containers.orValue([]).exists(c, has(c.FIELD))",
        "has(pod.?spec.orValue({}).containers[0].FIELD)",
        f"({APPS} + {INITS}).exists(c, has(c.FIELD))",
        f"true in ({APPS}).map(c, has(c.FIELD))",
        f"{APPS}.map(c, c).exists(c, has(c.FIELD))",
        f"{APPS}.sortBy(c, c.name).exists(c, has(c.FIELD))",
        f"{APPS}[?0].optMap(c, has(c.FIELD)).orValue(false)",
        f"cel.bind(pod, {APPS}[0], has(pod.FIELD))",
    ],
)
def test_a_field_is_checked_and_read_however_its_holder_is_reached(when):
    def spec(field):
        return {"match": {"when": when.replace("FIELD", field)}, "template": {"spec": {"hostname": "a"}}}

    with pytest.raises(GraftError, match=r"spec\.match\.when: .*did you mean 'workingDir'"):
        graft(spec("workingdir"))
    assert planned(graft(spec("workingDir")), pod({"workingDir": "/"})).patch
    result = planned(graft(spec("workingDir")), pod())
    assert (result.patch, result.findings) == ([], ())


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        (f"{APPS}.exists(c, c.name == 'a')", {"pod": {"spec": {"containers": {"*": {"name": None}}}}}),
        (
            f"{APPS}[0].name == params['a-b']",
            {"pod": {"spec": {"containers": None}}, "params": {"a-b": None}},
        ),
        (
            "pod.metadata.labels[params.c] == ''",
            {"pod": {"metadata": {"labels": None}}, "params": {"c": None}},
        ),
        ("[{'any': params.c}].exists(pod, has(pod.any))", {"params": {"c": None}}),
        (f"{APPS}.map(c, {{'any': 1.5}})[0].any > 1.0", {"pod": {"spec": {"containers": {"*": {}}}}}),
    ],
)
def test_only_what_is_used_is_read(source, reads):
    assert fields_read(source, common_variables(["a-b", "c"]), strict=True) == reads
