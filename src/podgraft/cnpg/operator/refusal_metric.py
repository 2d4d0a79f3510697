"""Exports each Archive's last refused recovery as a metric of the plugin.

The pod that was refused has no exporter, and the Cluster that it recovers may be gone. So the sidecar writes
the refusal into the Archive's conditions, and it is read from there.
"""

from datetime import datetime
from typing import NoReturn

from prometheus_client import Gauge

from podgraft.cluster.client import Client
from podgraft.cnpg.conditions import RECOVERY_ACCEPTED
from podgraft.cnpg.stores import ARCHIVE
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.informer import CacheKey, Informer

REFUSED = Gauge(
    "podgraft_cnpg_recovery_refused_timestamp",
    "When a recovery from an Archive was refused, unless one has been accepted since.",
    ["archive"],
)


async def export_refusals(client: Client) -> NoReturn:
    await Informer(client, ARCHIVE.resource, _refused_at, optional=True, on_change=_export).run()


def _refused_at(archive: Obj) -> float | None:
    for condition in dig(archive, "status", "conditions") or ():
        if (condition.get("type"), condition.get("status")) == (RECOVERY_ACCEPTED, "False"):
            try:
                return datetime.fromisoformat(condition.get("lastTransitionTime", "")).timestamp()
            except ValueError:
                # Anyone who may write the status can put anything there.
                return None
    return None


def _export(key: CacheKey, before: float | None, now: float | None) -> None:
    if now is not None:
        REFUSED.labels("/".join(key)).set(now)
    elif before is not None:
        REFUSED.remove("/".join(key))
