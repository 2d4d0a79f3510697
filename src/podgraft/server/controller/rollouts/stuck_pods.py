"""Frees the StatefulSets that wait for a pod which a graft broke, once that graft has been taken back."""

import time

from podgraft.cluster.client import Client
from podgraft.delivery.health import stuck_pod, stuck_pod_finding
from podgraft.delivery.state import Delivery, Outcome
from podgraft.diagnose.wording import name_of
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding
from podgraft.runtime.events import Events
from podgraft.runtime.logs import Log
from podgraft.server.controller.rollouts.health_monitor import HealthMonitor

log = Log(__name__)

_RETRY_SECONDS = 5


class StuckPods:
    """Evicts such pods if it `may_evict`. Otherwise, or if that fails, it says which command to run."""

    def __init__(self, client: Client, monitor: HealthMonitor, events: Events, *, may_evict: bool) -> None:
        self._client, self._monitor, self._events, self._may_evict = client, monitor, events, may_evict
        # When the eviction of each pod was last asked for, by uid.
        self._asked: dict[str, float] = {}

    async def free(self, delivery: Delivery) -> list[Finding]:
        """A finding for each workload of this delivery that is still stuck."""
        findings, now = [], time.monotonic()
        self._asked = {uid: asked for uid, asked in self._asked.items() if now - asked < _RETRY_SECONDS}
        for turn in delivery.turns:
            if not (turn.taken_back and turn.after) or turn.outcome is Outcome.PASSED:
                continue
            evidence = self._monitor.evidence(turn.workload)
            if evidence is None or (pod := stuck_pod(evidence, turn.taken_back)) is None:
                continue
            if self._may_evict and pod["metadata"]["uid"] not in self._asked:
                self._asked[pod["metadata"]["uid"]] = now
                try:
                    await self._client.evict(pod)
                except PodgraftError as error:
                    log.warning("cannot evict a pod", object=str(turn.workload), reason=str(error))
                else:
                    message = (
                        f"Evicted {name_of(pod)}, which was not ready with the template that was taken back"
                    )
                    await self._events.write(evidence.workload, "PodEvicted", message)
                    continue
            findings.append(stuck_pod_finding(evidence.workload, pod))
            await self._events.tell(evidence.workload, findings[-1:])
        return findings
