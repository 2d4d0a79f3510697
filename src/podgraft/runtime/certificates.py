"""Makes self-signed certificates, reloads mounted ones, and swaps them while a server runs."""

import ipaddress
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from podgraft.kube.errors import InputError
from podgraft.runtime.logs import Log

log = Log(__name__)

# A certificate is valid from this long before it was made, for peers whose clocks run behind.
CLOCK_SKEW = timedelta(hours=1)


class KeyPair(NamedTuple):
    """A certificate (or a chain) and its private key, as PEM."""

    cert: bytes
    key: bytes

    def __repr__(self) -> str:
        return "KeyPair(...)"

    @classmethod
    def checked(cls, cert: bytes, key: bytes) -> Self:
        try:
            public_key = x509.load_pem_x509_certificates(cert)[0].public_key()
        except (ValueError, UnsupportedAlgorithm):
            raise InputError("the certificate is not in PEM format") from None
        try:
            private_key = serialization.load_pem_private_key(key, password=None)
        except (TypeError, ValueError, UnsupportedAlgorithm):
            raise InputError("the key is not an unencrypted private key in PEM format") from None
        if private_key.public_key() != public_key:
            raise InputError("the key does not belong to the certificate")
        return cls(cert, key)

    @property
    def issued(self) -> datetime:
        """When `self_signed` made it."""
        return x509.load_pem_x509_certificate(self.cert).not_valid_before_utc + CLOCK_SKEW

    @property
    def expires(self) -> datetime:
        return x509.load_pem_x509_certificate(self.cert).not_valid_after_utc

    @property
    def hosts(self) -> frozenset[str]:
        extensions = x509.load_pem_x509_certificate(self.cert).extensions
        names = (e.value for e in extensions if isinstance(e.value, x509.SubjectAlternativeName))
        return frozenset(str(name.value) for group in names for name in group)


def self_signed(hosts: Sequence[str], lifetime: timedelta, now: datetime | None = None) -> KeyPair:
    """A certificate for a server or client. It is its own trust anchor, so there is no CA key to guard."""
    now = now or datetime.now(UTC)
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # OpenSSL finds anchors by subject, so those that share a bundle need different ones.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"podgraft-{serial:x}")])
    usages = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    cert = (
        x509.CertificateBuilder(name, name, key.public_key(), serial)
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(host) for host in hosts]), False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(x509.ExtendedKeyUsage(usages), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    plain_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(cert.public_bytes(pem), plain_key)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class MountedPair:
    """Reads a certificate and key from files that another program renews. The first read must succeed."""

    def __init__(self, cert_path: Path | str, key_path: Path | str) -> None:
        self._paths = Path(cert_path), Path(key_path)
        self._pair: KeyPair | None = None
        self._complaint = ""
        self.current()

    def current(self) -> KeyPair:
        """What the files hold now, or the last good pair while they are missing or half written."""
        try:
            content = tuple(path.read_bytes() for path in self._paths)
            if self._pair is None or content != self._pair:
                self._pair = KeyPair.checked(*content)
            self._complaint = ""
        except (OSError, InputError) as error:
            complaint = f"cannot use {self._paths[0]} with {self._paths[1]}: {error}"
            if self._pair is None:
                raise InputError(complaint) from error
            if complaint != self._complaint:
                log.warning("keeping the last good certificate", reason=complaint)
            self._complaint = complaint
        return self._pair


class ServerTLS:
    """A TLS context whose certificate can change without closing the listener or any connection."""

    def __init__(self, pair: KeyPair) -> None:
        self.pair = pair
        self.context = self._newest = _server_context(pair)
        # It is called on every handshake, also when the client sends no server name.
        self.context.sni_callback = self._choose

    def use(self, pair: KeyPair) -> None:
        if pair != self.pair:
            self._newest = _server_context(pair)
            self.pair = pair
            log.info("serving a new certificate", expires=pair.expires.isoformat())

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
        connection.context = self._newest


def _server_context(pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    # The ssl module loads keys only from files.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pair.pem")
        path.write_bytes(pair.key + b"\n" + pair.cert)
        try:
            context.load_cert_chain(path)
        except ssl.SSLError as error:
            raise InputError(f"cannot serve the certificate: {error.reason}") from error
    return context
