"""Reports findings to an object's owner, in the log and as Events that `kubectl describe` shows."""

import secrets
import time
from collections.abc import Iterable
from datetime import UTC, datetime

from prometheus_client import Counter

from podgraft.cluster.client import Client
from podgraft.cluster.resources import EVENTS
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.runtime.logs import Log

log = Log(__name__)
TOLD = Counter("podgraft_events", "Events written, by reason.", ["reason"])

# Events are kept for an hour by default, so a lasting finding is repeated before that.
_REPEAT_SECONDS = 1800
_LONGEST_MESSAGE = 1024


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Events:
    """Writes findings as Events. It never raises: a lost Event must not stop the work that it is about."""

    def __init__(self, client: Client, component: str = "podgraft") -> None:
        self._client, self._component = client, component
        # Oldest first.
        self._told: dict[tuple[str, str], float] = {}

    async def tell(self, obj: Obj, findings: Iterable[Finding]) -> None:
        """Report each finding, unless it was reported a short while ago."""
        now = time.monotonic()
        while self._told and now - self._told[oldest := next(iter(self._told))] > _REPEAT_SECONDS:
            del self._told[oldest]
        for finding in findings:
            message = f"{finding.message.rstrip('.')}; {finding.fix}" if finding.fix else finding.message
            key = obj["metadata"]["uid"], message
            if key not in self._told:
                self._told[key] = now
                reason = finding.code.title().replace("-", "")
                await self.write(obj, reason, message, warning=finding.severity is not Severity.NOTE)

    async def write(self, obj: Obj, reason: str, message: str, *, warning: bool = False) -> None:
        TOLD.labels(reason).inc()
        (log.warning if warning else log.info)("event", object=display_name(obj), reason=reason, text=message)
        identity = {key: value for key in ("name", "namespace", "uid") if (value := obj["metadata"].get(key))}
        event = {
            "apiVersion": EVENTS.api_version,
            "kind": EVENTS.kind,
            "metadata": {
                "name": f"{identity['name'][:200].rstrip('.-')}.{secrets.token_hex(8)}",
                "namespace": identity.get("namespace", "default"),
            },
            "involvedObject": {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": self._component},
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
            "count": 1,
        }
        try:
            await self._client.create(EVENTS, event)
        except PodgraftError as error:
            log.warning("cannot write an event", object=display_name(obj), reason=str(error))
