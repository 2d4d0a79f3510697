"""After any sequence of changes, taking the grafts back gives the ungrafted twin, or podgraft says why not.

PODGRAFT_TEST_SEQUENCES sets how many are run. With `-s` the counts are printed.
"""

import os
from collections import Counter

from tests.live.sequences import Sequence

COUNT = int(os.environ.get("PODGRAFT_TEST_SEQUENCES", "40"))


def test_no_difference_from_the_twin_is_silent(api):
    outcomes = [Sequence(api, seed).run() for seed in range(COUNT)]
    counts = Counter("silent" if o.silent else "announced" if o.announced else "equal" for o in outcomes)
    print(dict(counts))
    assert [(outcome.silent, outcome.steps) for outcome in outcomes if outcome.silent] == []
    # Neither doing nothing nor warning about everything may pass.
    assert sum(outcome.writes >= 2 for outcome in outcomes) > COUNT * 0.7
    assert counts["equal"] >= COUNT * 0.85
