"""Evicts the pods that a workload's controller will not replace, while `apply` or `remove` waits for it."""

from collections.abc import Callable

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ConflictError, ForbiddenError, NotFoundError
from podgraft.delivery.health import stuck_pod, stuck_pod_finding
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.status import RolloutStatus
from podgraft.diagnose.wording import kubectl, name_of, quoted
from podgraft.engine.record.format import RecordError, read_record
from podgraft.kube.codes import Code
from podgraft.kube.errors import AccessError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, qualified_kind


class Evictions:
    """The evictions for one change of one workload. A finding from either method ends the wait."""

    def __init__(self, client: Client, before: Obj, after: Obj, tell: Callable[[str], None]) -> None:
        self._client, self._name, self._tell = client, display_name(after), tell
        self._taken_back = [dig(before, "status", "updateRevision")] if _takes_back(before, after) else []
        self._evicted: set[str] = set()
        # Why the last eviction has to wait, if it does.
        self.obstacle = ""

    async def replace_stale(self, rollout: RolloutStatus) -> Finding | None:
        """Evict the next old pod of an OnDelete workload, once the one before it is back and ready."""
        self.obstacle = ""
        if not rollout.replaceable or any(pod["metadata"]["uid"] in self._evicted for pod in rollout.stale):
            return None
        return await self._evict(rollout.replaceable)

    async def replace_stuck(self, evidence: Evidence) -> Finding | None:
        """Evict the pod of a StatefulSet that is unready with what this change took back."""
        self.obstacle = ""
        pod = stuck_pod(evidence, self._taken_back)
        if pod is None or pod["metadata"]["uid"] in self._evicted:
            return None
        try:
            return await self._evict(pod)
        except ForbiddenError:
            return stuck_pod_finding(evidence.workload, pod)

    async def _evict(self, pod: Obj) -> Finding | None:
        try:
            await self._client.evict(pod)
        except (ConflictError, NotFoundError):
            pass
        except ApiError as error:
            if isinstance(error, AccessError):
                raise
            if "more than one PodDisruptionBudget" in error.message:
                message = f"Pod {name_of(pod)} cannot be evicted: {quoted(error.message)}."
                fix = f"let only one budget select it: {kubectl(pod, 'get', 'poddisruptionbudgets')}"
                return Finding(Code.ROLLOUT_STUCK, Severity.ERROR, self._name, "", message, fix)
            # A budget says 429. A webhook that guards evictions may say anything, and may relent too.
            causes = (cause.get("message", "") for cause in error.details.get("causes") or ())
            self.obstacle = f"cannot evict {name_of(pod)} yet: {' '.join(causes) or error.message}"
        else:
            self._evicted.add(pod["metadata"]["uid"])
            self._tell(f"evicted {name_of(pod)}")
        return None


def _takes_back(before: Obj, after: Obj) -> bool:
    """Whether the change drops or replaces something that a graft had put into a StatefulSet."""
    if qualified_kind(before) != "StatefulSet":
        return False
    try:
        had, has = read_record(before).claims, read_record(after).claims
    except RecordError:
        return False
    moved = [claim for claim in has if claim not in had] + [claim for claim in had if claim not in has]
    return any(claim.graft in {each.graft for each in had} for claim in moved)
