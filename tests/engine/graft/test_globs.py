"""A glob in a flag to remove would match nothing, so it is an error."""

import pytest

from podgraft import GraftError
from tests.engine.builders import container, graft, grafted, workload


def removing(field, argument):
    return graft({"remove": {"spec": {"containers": [{"name": "*", field: [argument]}]}}})


@pytest.mark.parametrize("field", ["command", "args"])
def test_a_glob_in_a_flags_name_is_refused(field):
    with pytest.raises(GraftError, match="taken literally"):
        removing(field, "--debug*")


@pytest.mark.parametrize("argument", ["--origins=*", "*.txt"])
def test_a_star_in_a_value_is_text(argument):
    result = grafted(removing("args", argument), workload({"args": [argument, "-v"]}))
    assert container(result)["args"] == ["-v"]
