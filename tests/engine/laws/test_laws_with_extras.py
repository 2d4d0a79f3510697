"""The laws once more, on grafts with params, defaults, single arguments, plain sidecars and CEL."""

import os
from contextlib import suppress

import pytest
from hypothesis.errors import UnsatisfiedAssumption

from tests.engine.generated_extras import RandomWithExtras
from tests.engine.laws import test_laws

LAWS = {name: law.check for name, law in vars(test_laws).items() if hasattr(law, "check")}
CASES = int(os.environ.get("PODGRAFT_TEST_LAW_SEEDS", "40"))


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisDeprecationWarning")
@pytest.mark.parametrize("name", LAWS)
def test_the_law_holds(name):
    before = len(test_laws.PATCHED)
    for seed in range(CASES):
        with suppress(UnsatisfiedAssumption):
            LAWS[name](RandomWithExtras(seed))
    assert sum(test_laws.PATCHED[before:]) > CASES / 4
