"""The two ways to run: following a cluster, or with fixed grafts and no cluster at all."""

import asyncio
import gc
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from podgraft import __version__
from podgraft.cluster.client import Client
from podgraft.cluster.discovery import serves
from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS
from podgraft.kube.errors import InputError
from podgraft.runtime.certificate_secret import CertificateSecret
from podgraft.runtime.certificates import ServerTLS
from podgraft.runtime.lease import Election
from podgraft.runtime.logs import Log
from podgraft.runtime.metrics import listen, status_server
from podgraft.runtime.tasks import background, stop_signal
from podgraft.server.controller.loop import Controller, ControllerSettings
from podgraft.server.registration.anchors import AnchorAnnouncer
from podgraft.server.registration.build import Endpoint
from podgraft.server.registration.certificates import (
    MountedCertificate,
    ServingCertificate,
    follow_certificate,
    own_certificate,
)
from podgraft.server.registration.sync import RegistrationSync
from podgraft.server.state.static import View
from podgraft.server.state.watched import ClusterView
from podgraft.server.webhook.app import Webhook
from podgraft.server.webhook.https import serve_https

log = Log(__name__)

# Definitions that were applied an instant ago take a moment to be served.
_DEFINITION_TRIES = 6


class Ports(NamedTuple):
    """Where to listen, and for how long to keep answering after SIGTERM."""

    host: str
    webhook: int
    metrics: int | None
    drain_seconds: float


class Installation(NamedTuple):
    """The settings of one installation. Its Service, Lease, Secret and registration go by `name`."""

    name: str
    owner: str | None
    endpoint: Endpoint
    certificate_lifetime: timedelta
    lease_seconds: int
    max_rollouts: int
    evicts_stuck_pods: bool = False


async def serve_fixed(view: View, mounted: MountedCertificate, ports: Ports) -> None:
    stop = stop_signal()
    with _status_port(ports, lambda: not stop.is_set()):
        await _answer_reviews(view, mounted.current, lambda anchor: True, ports, stop, lambda: None)


async def serve_cluster(
    client: Client,
    view: ClusterView,
    mounted: MountedCertificate | None,
    ports: Ports,
    installation: Installation,
) -> None:
    stop, serving = stop_signal(), asyncio.Event()
    name, owner, endpoint = installation[:3]
    registrar = RegistrationSync(client, view, name, owner, endpoint)
    host = urlsplit(endpoint.url).hostname if endpoint.url else f"{name}.{client.namespace}.svc"
    secret = CertificateSecret(
        client,
        client.namespace,
        f"{name}-tls",
        [str(host)],
        lifetime=installation.certificate_lifetime,
        owner=owner,
        trusted=registrar.trusts,
    )
    certificate = mounted.current if mounted else partial(own_certificate, secret)
    announcer = AnchorAnnouncer(
        client, name, lambda: certificate().anchor, registrar.announced, registrar.trusts
    )

    async def load() -> None:
        await view.loaded()
        await registrar.watch.synced.wait()
        if not mounted:
            await secret.loaded.wait()

    async def lead() -> None:
        # Registering any sooner would send reviews to a port that nobody listens on.
        await serving.wait()
        election = Election(client, client.namespace, name, owner=owner, seconds=installation.lease_seconds)
        settings = ControllerSettings(name, owner, installation.max_rollouts, installation.evicts_stuck_pods)
        await election.lead(
            lambda: Controller(client, view, registrar, settings).run(lambda: certificate().bundle)
        )

    async with client:
        await _require_definitions(client)
        followers = [view.run(), registrar.watch.run(), *([] if mounted else [secret.run()])]
        with _status_port(
            ports, lambda: serving.is_set() and announcer.accepted.is_set() and not stop.is_set()
        ):
            async with background(*followers):
                await _until(stop, load())
                if not stop.is_set():
                    # The Lease goes back as soon as we are told to stop, while reviews are still answered.
                    leading = asyncio.create_task(_until(stop, lead()))
                    async with announcer.announcing():
                        await _answer_reviews(view, certificate, registrar.trusts, ports, stop, serving.set)
                    await leading


async def _answer_reviews(
    view: View,
    certificate: Callable[[], ServingCertificate],
    trusted: Callable[[bytes], bool],
    ports: Ports,
    stop: asyncio.Event,
    on_listening: Callable[[], None],
) -> None:
    tls = ServerTLS(certificate().pair)
    # Most of what is loaded by now stays. Reviews would wait for each full collection to go through it.
    gc.collect()
    gc.freeze()
    with listen(ports.host, ports.webhook) as listener, view.scheduler.interrupting():
        log.info("serving", port=listener.getsockname()[1], version=__version__)
        on_listening()
        async with background(follow_certificate(tls, certificate, trusted)):
            await serve_https(Webhook(view), listener, tls, stop, ports.drain_seconds)
    log.info("stopped")


async def _until(stop: asyncio.Event, job: Coroutine[Any, Any, None]) -> None:
    """Run `job` to its end, or until `stop`. Its failure stops everything."""
    working, stopping = asyncio.create_task(job), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        stopping.cancel()
    await asyncio.wait([working])
    if not working.cancelled() and (error := working.exception()):
        stop.set()
        raise error


def _status_port(ports: Ports, ready: Callable[[], bool]) -> AbstractContextManager[object]:
    return nullcontext() if ports.metrics is None else status_server(ports.host, ports.metrics, ready)


async def _require_definitions(client: Client) -> None:
    for _ in range(_DEFINITION_TRIES):
        if await serves(client, GRAFTS) and await serves(client, CLUSTER_GRAFTS):
            return
        await asyncio.sleep(0.5)
    raise InputError(
        "the cluster lacks the Graft definitions: run `podgraft crds | kubectl apply --server-side -f -`"
    )
