"""What the cluster can do. It is asked again now and then, since clusters are upgraded under us."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.retry import retry_delay
from podgraft.engine.classic.support import SidecarSupport
from podgraft.engine.inputs import NativeSidecars
from podgraft.kube.errors import PodgraftError
from podgraft.kube.syntax.versions import Version, parse_version
from podgraft.live.facts.sidecar_support import probe_sidecar_support
from podgraft.runtime.logs import Log

log = Log(__name__)

_RECHECK_SECONDS = 600
_MATCH_CONDITIONS_SINCE = (1, 28)


class Features(NamedTuple):
    """What podgraft needs to know of the cluster's version and feature gates."""

    sidecars: SidecarSupport
    match_conditions: bool
    version: Version


async def follow_features(client: Client, learn: Callable[[Features], None]) -> NoReturn:
    known: Features | None = None
    failures = 0
    while True:
        try:
            version = parse_version((await client.version())["gitVersion"])
            sidecars = await probe_sidecar_support(client, namespace=client.namespace)
        except PodgraftError as error:
            log.warning("cannot look at the cluster", reason=str(error))
            failures += 1
            await asyncio.sleep(retry_delay(failures))
            continue
        if sidecars.unchecked and (known is None or known.sidecars.unchecked != sidecars.unchecked):
            log.warning("sidecar support is partly unknown", reasons=sidecars.unchecked)
        # A check that could not be made this time does not take back what it showed before.
        if known and sidecars.unchecked and known.sidecars.native is not NativeSidecars.YES:
            sidecars = known.sidecars
        learn(known := Features(sidecars, version >= _MATCH_CONDITIONS_SINCE, version))
        failures = failures + 1 if sidecars.unchecked else 0
        await asyncio.sleep(retry_delay(failures + 3, _RECHECK_SECONDS) if failures else _RECHECK_SECONDS)
