"""Which certificate a replica serves, and which ones the registration tells the API server to trust."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from prometheus_client import Gauge

from podgraft.kube.errors import InputError
from podgraft.runtime.certificate_secret import CertificateSecret
from podgraft.runtime.certificates import KeyPair, MountedPair, ServerTLS
from podgraft.runtime.logs import Log

log = Log(__name__)
EXPIRY = Gauge("podgraft_certificate_expiry_timestamp_seconds", "When the served certificate expires.")

_CHECK_SECONDS = 1.0


class ServingCertificate(NamedTuple):
    """The key pair that a replica serves, and what the registration must trust for it."""

    pair: KeyPair
    # What a client must trust to accept the pair.
    anchor: bytes
    # That, and the anchors of what other replicas may be serving.
    bundle: bytes


def own_certificate(secret: CertificateSecret) -> ServingCertificate:
    assert secret.keyring is not None
    return ServingCertificate(secret.keyring.current, secret.keyring.current.cert, secret.keyring.bundle)


class MountedCertificate:
    """A key pair in files. Without an authority's file, clients trust the certificate itself."""

    def __init__(self, cert: str, key: str, authority: str | None) -> None:
        self._pair, self._authority = MountedPair(cert, key), authority
        self._anchor, self._previous = self._read_anchor(), b""

    def current(self) -> ServingCertificate:
        with suppress(InputError):
            if (anchor := self._read_anchor()) != self._anchor:
                # Each kubelet updates its pod's files in its own time.
                self._anchor, self._previous = anchor, self._anchor
        return ServingCertificate(self._pair.current(), self._anchor, self._anchor + self._previous)

    def _read_anchor(self) -> bytes:
        try:
            text = Path(self._authority).read_bytes() if self._authority else self._pair.current().cert
            return b"".join(cert.public_bytes(Encoding.PEM) for cert in x509.load_pem_x509_certificates(text))
        except OSError as error:
            raise InputError(f"cannot read {self._authority}: {error.strerror}") from error
        except ValueError:
            raise InputError(f"{self._authority} holds no certificate in PEM format") from None


async def follow_certificate(
    tls: ServerTLS, certificate: Callable[[], ServingCertificate], trusted: Callable[[bytes], bool]
) -> NoReturn:
    """Serve each new certificate, but only once the API server has had time to learn that it is ours."""
    served, announced = certificate(), None
    while True:
        EXPIRY.set(tls.pair.expires.timestamp())
        await asyncio.sleep(_CHECK_SECONDS)
        wanted = certificate()
        if wanted.pair == announced or not trusted(served.anchor):
            try:
                tls.use(wanted.pair)
                served = wanted
            except InputError as error:
                log.warning("keeping the last good certificate", reason=str(error))
        announced = wanted.pair if trusted(wanted.anchor) else None
