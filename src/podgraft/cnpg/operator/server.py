"""Runs `podgraft cnpg operator`: the gRPC server that CloudNativePG's operator calls, over mutual TLS."""

import asyncio
from datetime import timedelta
from typing import NamedTuple

import grpc

from podgraft.cluster.client import Client
from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.identity import IdentityService, Service
from podgraft.cnpg.operator.changes import ChangeAnnouncer
from podgraft.cnpg.operator.hooks import Images, LifecycleService, ReconcilerService
from podgraft.cnpg.operator.refusal_metric import export_refusals
from podgraft.cnpg.protocol import identity_pb2, operator_lifecycle_pb2, reconciler_pb2
from podgraft.cnpg.rpc import add_service
from podgraft.kube.errors import InputError
from podgraft.runtime.certificate_secret import CertificateSecret
from podgraft.runtime.events import Events
from podgraft.runtime.logs import Log
from podgraft.runtime.metrics import status_server
from podgraft.runtime.tasks import background, stop_signal, wait_for_event

log = Log(__name__)

_SERVICES = (
    Service.TYPE_LIFECYCLE_SERVICE,
    Service.TYPE_RECONCILER_HOOKS,
    # Without it the instance manager collects no metrics from the sidecar.
    Service.TYPE_INSTANCE_SIDECAR_INJECTION,
)
_CALLS_IN_FLIGHT_SECONDS = 10


class OperatorOptions(NamedTuple):
    """The flags of `podgraft cnpg operator`."""

    # Names both the Service, which the operator expects in the certificate, and the Secret that holds that.
    service: str
    images: Images
    host: str
    port: int
    metrics_port: int
    certificate_lifetime: timedelta
    owner: str | None
    shutdown_delay: float
    namespaced_cel: bool = False


async def serve(client: Client, options: OperatorOptions) -> None:
    """Returns after SIGTERM or SIGINT."""
    stop = stop_signal()
    serving = asyncio.Event()
    secret = CertificateSecret(
        client,
        client.namespace,
        f"{options.service}-tls",
        [options.service, f"{options.service}.{client.namespace}.svc"],
        lifetime=options.certificate_lifetime,
        owner=options.owner,
    )
    with status_server(options.host, options.metrics_port, ready=serving.is_set):
        async with client, background(secret.run(), ChangeAnnouncer(client).run(), export_refusals(client)):
            while not await wait_for_event(secret.loaded, 0.2):
                if stop.is_set():
                    return
            server = _server(client, options, secret)
            await server.start()
            serving.set()
            log.info("serving", port=options.port, sidecar_image=options.images.sidecar)
            try:
                await stop.wait()
                # Nodes go on sending connections here for a moment after the pod is deleted.
                await asyncio.sleep(options.shutdown_delay)
            finally:
                await server.stop(_CALLS_IN_FLIGHT_SECONDS)


def _server(client: Client, options: OperatorOptions, secret: CertificateSecret) -> grpc.aio.Server:
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    events = Events(client, component=PLUGIN_NAME)
    add_service(server, identity_pb2, IdentityService(_SERVICES))
    add_service(
        server,
        operator_lifecycle_pb2,
        LifecycleService(client, events, options.images, namespaced_cel=options.namespaced_cel),
    )
    add_service(
        server, reconciler_pb2, ReconcilerService(client, events, namespaced_cel=options.namespaced_cel)
    )
    host = options.host or "::"
    address = f"[{host}]:{options.port}" if ":" in host else f"{host}:{options.port}"
    try:
        server.add_secure_port(address, _credentials(secret))
    except RuntimeError as error:
        raise InputError(f"cannot listen on {address}: is the port in use?") from error
    return server


def _credentials(secret: CertificateSecret) -> grpc.ServerCredentials:
    """The operator reads the same Secret, both for whom to trust and for its own client certificate."""

    def current() -> grpc.ServerCertificateConfiguration:
        assert secret.keyring is not None
        pair = secret.keyring.current
        return grpc.ssl_server_certificate_configuration([(pair.key, pair.cert)], secret.keyring.bundle)

    # grpc calls `current` at each handshake.
    return grpc.dynamic_ssl_server_credentials(current(), current, require_client_authentication=True)
