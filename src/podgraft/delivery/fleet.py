"""What the leader knows of all the workloads of one graft, which is the input of a delivery's step."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from podgraft.delivery.health import HealthState
from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.turns import Need, Observation

# A watch that has failed tries again within 10 seconds, and then has to catch up.
_CATCH_UP_SECONDS = 15


class Fleet(NamedTuple):
    """The workloads of one graft, as the leader sees them."""

    needs: Mapping[ObjectKey, Need]
    # Those that have the revision, each with whether it fits `canarySelector`.
    current: Mapping[ObjectKey, bool]
    # None for a workload that is gone.
    observe: Callable[[ObjectKey], Observation | None]
    is_excluded: Callable[[ObjectKey], bool] = lambda workload: False
    # Those that another graft is rolling.
    reserved: Collection[ObjectKey] = ()
    # When a watch last failed.
    blind_at: float = 0

    def observe_since_outage(self, workload: ObjectKey) -> Observation | None:
        """With its times moved to when the watches can be trusted again, which may be still to come.

        So what a stale watch shows cannot pass a workload, fail it, or end its turn.
        """
        seen, trusted_at = self.observe(workload), self.blind_at + _CATCH_UP_SECONDS
        return seen and seen._replace(
            since=max(seen.since, trusted_at), watched_since=max(seen.watched_since, trusted_at)
        )

    def state_of(self, workload: ObjectKey) -> HealthState:
        seen = self.observe(workload)
        return seen.health.state if seen else HealthState.NO_PODS

    def has_well_canary(self) -> bool:
        """Whether a workload that fits `canarySelector` has the revision already, and is well."""
        return any(fits and self.state_of(each) is HealthState.WELL for each, fits in self.current.items())
