"""Gets the credential for a request: a token that may rotate, a client certificate, or an exec plugin's."""

import asyncio
import base64
import math
import os
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from podgraft.cluster.kubeconfig import Cluster, Connection, ExecPlugin, User
from podgraft.kube.errors import AccessError, InputError
from podgraft.kube.objects import Obj

_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
# The kubelet replaces a projected token long before it expires.
_TOKEN_FILE_SECONDS = 60
# Long enough for a person to finish a login in a browser.
_PLUGIN_SECONDS = 300


class Credential(NamedTuple):
    """A bearer token or a client certificate, and when it expires."""

    authorization: str = ""
    # A client certificate followed by its key, in PEM.
    certificate: bytes = b""
    expires: float = math.inf


class Credentials:
    """Keeps the user's credential fresh. Requests that all need a new one share a single fetch."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._current: Credential | None = None
        self._lock = asyncio.Lock()
        self.renewable = bool(connection.user.token_file or connection.user.exec)

    async def get(self, *, rejected: Credential | None = None) -> Credential:
        async with self._lock:
            if self._current is None or self._current is rejected or self._current.expires <= time.time():
                self._current = await self._fetch()
            return self._current

    async def _fetch(self) -> Credential:
        user = self._connection.user
        certificate = _client_certificate(user)
        if user.token_file:
            token = _read(user.token_file, "token file").decode(errors="replace")
            return Credential(_bearer(token), certificate, time.time() + _TOKEN_FILE_SECONDS)
        if user.token:
            return Credential(_bearer(user.token), certificate)
        if user.username:
            pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
            return Credential(f"Basic {pair}", certificate)
        if user.exec:
            credential = await _run_plugin(user.exec, self._connection.cluster)
            return credential._replace(certificate=credential.certificate or certificate)
        if user.auth_provider:
            if id_token := user.auth_provider.config.get("id-token"):
                return Credential(_bearer(str(id_token)), certificate)
            raise InputError(
                f"the kubeconfig uses the auth-provider {user.auth_provider.name!r}, which podgraft "
                "does not support: switch to its exec plugin (kubelogin, gke-gcloud-auth-plugin)"
            )
        return Credential("", certificate)


def _bearer(token: str) -> str:
    token = token.strip()
    # Left to the HTTP library, the complaint would quote the token.
    if not (token and token.isascii() and token.isprintable()):
        raise AccessError("the token is empty, or holds characters that a token cannot have")
    return f"Bearer {token}"


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    for _, value in headers:
        if not value.isprintable():
            raise InputError(f"cannot act as {value!r}: the name holds a control character")
    return [(name, value) for name, value in headers if value]


def authority_of(cluster: Cluster) -> bytes:
    return _pem(cluster.certificate_authority_data, cluster.certificate_authority, "certificate-authority")


def _client_certificate(user: User) -> bytes:
    certificate = _pem(user.client_certificate_data, user.client_certificate, "client-certificate")
    return certificate and certificate + b"\n" + _pem(user.client_key_data, user.client_key, "client-key")


def _pem(data: str, path: str, field: str) -> bytes:
    if not data:
        return _read(path, field) if path else b""
    try:
        return base64.b64decode(data)
    except ValueError:
        raise InputError(f"{field}-data in the kubeconfig is not base64") from None


def _read(path: str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise AccessError(f"cannot read the {what} {path}: {error.strerror}") from None


async def _run_plugin(plugin: ExecPlugin, cluster: Cluster) -> Credential:
    name = f"the credential plugin {plugin.command}"
    if plugin.api_version not in _EXEC_VERSIONS:
        raise InputError(f"{name} is set to {plugin.api_version}: use {' or '.join(_EXEC_VERSIONS)}")
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise AccessError(f"{name} needs a terminal (interactiveMode: Always)")
    spec: Obj = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    env = os.environ | {v.name: v.value for v in plugin.env} | {"KUBERNETES_EXEC_INFO": request.decode()}
    try:
        # Standard error stays ours: that is where a plugin shows its login prompt or its complaint.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=env,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise AccessError(f"cannot run {name}: {error.strerror}\n{plugin.install_hint}".strip()) from None
    except ValueError as error:
        raise InputError(f"cannot run {name}: {error}") from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    except TimeoutError:
        raise AccessError(f"{name} gave no answer in {_PLUGIN_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise AccessError(f"{name} failed with exit status {process.returncode}")
    return _parse_credential(output, name)


def _cluster_info(cluster: Cluster) -> Obj:
    extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority_of(cluster)).decode(),
        "proxy-url": cluster.proxy_url,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return {key: value for key, value in info.items() if value}


def _parse_credential(output: bytes, name: str) -> Credential:
    try:
        status = msgspec.json.decode(output)["status"]
        token, certificate = status.get("token"), status.get("clientCertificateData")
        expiry = status.get("expirationTimestamp")
        if token or certificate:
            return Credential(
                _bearer(token) if token else "",
                f"{certificate}\n{status['clientKeyData']}".encode() if certificate else b"",
                datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
            )
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError):
        pass  # The cause is left out: it could quote the credential.
    raise AccessError(f"{name} did not print an ExecCredential with a token or a client certificate")
