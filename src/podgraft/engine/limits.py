"""The limits on the work of one plan, and the counter that enforces them.

Work is counted in values, never in seconds, so that a plan is the same on every machine.
"""

from collections.abc import Collection
from typing import Any

import msgspec

from podgraft.engine.findings import Refusal, refusal
from podgraft.engine.graft.claims import GraftId
from podgraft.kube.codes import Code

# What the Grafts may set in one pod, between them. ClusterGrafts have as much again, to themselves.
MAX_VALUES = 20_000
# For all the attempts that it takes to find out which grafts are to be refused.
MAX_VALUES_TRIED = 100_000
# A long text counts as one value for each so many bytes. MAX_VALUES of those is more than etcd stores.
BYTES_PER_VALUE = 128
# An expression reads so many values in the time that it takes to write one.
_READ_PER_VALUE = 4

_encode = msgspec.json.Encoder(enc_hook=str).encode


def size_of(values: Collection[Any]) -> int:
    """How many values these count as."""
    return len(values) + len(_encode(values)) // BYTES_PER_VALUE


def cost_of_reading(inputs: Any) -> int:
    """How many values it counts as to evaluate an expression on these inputs."""
    return 1 + size_of([inputs]) // _READ_PER_VALUE


class ValueCounter:
    """Counts what the grafts of one attempt ask for, before any of it is written."""

    __slots__ = ("merged_again", "of_cluster_grafts", "of_grafts")

    def __init__(self) -> None:
        self.of_grafts = self.of_cluster_grafts = 0
        # Values that were merged once more, to find unfit defaults. They are work, but refuse no graft.
        self.merged_again = 0

    @property
    def work(self) -> int:
        """What the attempt counts towards MAX_VALUES_TRIED."""
        counts = (self.of_grafts, self.of_cluster_grafts, self.merged_again)
        return sum([min(count, MAX_VALUES) for count in counts])

    def add(self, graft: GraftId, values: int) -> None:
        """Raises Refusal for the graft that passes the limit."""
        if graft.cluster:
            total = self.of_cluster_grafts = self.of_cluster_grafts + values
        else:
            total = self.of_grafts = self.of_grafts + values
        if total > MAX_VALUES:
            kind = "ClusterGrafts" if graft.cluster else "Grafts"
            reason = f"with it, the {kind} would set or read more than the limit of {MAX_VALUES:,} values"
            fix = "reach fewer containers, inherit less, or move variables into a ConfigMap and use envFrom"
            raise refusal(graft, Code.OVER_LIMIT, (), reason, fix)


def out_of_attempts(graft: GraftId) -> Refusal:
    reason = (
        "so many grafts fail on this pod that podgraft reached its limit of work before it came to this one"
    )
    return refusal(graft, Code.OVER_LIMIT, (), reason, "mend or delete the grafts that are refused")
