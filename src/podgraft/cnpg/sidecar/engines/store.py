"""Combines an Archive with the values of its Secrets into a Store: all that an engine needs to reach it."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from podgraft.cnpg.archive import Archive, KeyRef, Value
from podgraft.cnpg.destination import for_engine
from podgraft.kube.errors import InputError

DEFAULT_PARALLEL = 4
MAX_PARALLEL = 64

_CREDENTIAL_NAME = re.compile(r"(AWS|AZURE|WALG|PG).*(KEY|KEY_ID|SECRET|TOKEN|PASSWORD|CONNECTION_STRING)")
_CREDENTIAL_PART = re.compile(
    r"(?i)\b(AccountKey|SharedAccessSignature|sig|Signature|Credential)=[^&;\s'\"]+"
)
_DENIED = re.compile(r"AccessKey|SignatureDoes|AccessDenied|Forbidden|Token|(?i:credential)|Authori|Authenti")
_QUOTED_CHARACTERS = 700
_POD_SCRATCH = Path("/controller")
# Many S3-compatible stores reject the checksums that boto3 sends unasked.
_COMPATIBLE_STORE = {
    "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
    "AWS_RESPONSE_CHECKSUM_VALIDATION": "when_required",
}


class Store(Struct, frozen=True, kw_only=True):
    """One database's directory in an object store, with the credentials for it."""

    archive: Archive
    destination: str
    # The same place, in a spelling that the engine reads rightly.
    engine_destination: str
    server: str
    endpoint: str
    ca_file: str
    # The whole environment of the engine's programs.
    env: dict[str, str]
    scratch: Path

    def __repr__(self) -> str:
        return f"Store({self.url})"

    @property
    def url(self) -> str:
        return f"{self.destination}/{self.server}"

    @property
    def parallel(self) -> int:
        return min(self.archive.wal.max_parallel or DEFAULT_PARALLEL, MAX_PARALLEL)

    @property
    def where(self) -> str:
        """How every message names the store."""
        endpoint = f" at {self.endpoint}" if self.endpoint else ""
        return f"{self.url}{endpoint} ({self.archive.label})"

    def explain(self, complaint: str) -> str:
        """A store's or program's complaint, fit to be shown, and with the place to look if it is denied."""
        text = " ".join(self._redact(complaint).split())[:_QUOTED_CHARACTERS]
        if not _DENIED.search(text):
            return text
        keys = (value for name, value in self.archive.variables.items() if _CREDENTIAL_NAME.fullmatch(name))
        named = ", ".join(f"key {key.key} of Secret {key.name}" for key in keys if isinstance(key, KeyRef))
        return f"{text} (the credentials come from {named or 'the environment or the identity of the pod'})"

    def _redact(self, text: str) -> str:
        """Stores and programs quote what they were sent, and messages end up in the Cluster's status."""
        credentials = (value for name, value in self.env.items() if _CREDENTIAL_NAME.fullmatch(name))
        for value in sorted(filter(None, credentials), key=len, reverse=True):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", "***", text)
        return _CREDENTIAL_PART.sub(r"\1=***", text)


def resolve(archive: Archive, server: str, values: Mapping[KeyRef, str], scratch: Path) -> Store:
    """Fill in the Secrets. Where `values` lacks one, the process's own variable of that name counts."""

    def text(value: Value | None) -> str:
        # A Secret made with `echo` ends in a newline.
        return (values.get(value, "") if isinstance(value, KeyRef) else value or "").strip()

    destination, endpoint = text(archive.destination).rstrip("/"), text(archive.endpoint)
    own = {name: found for name, value in archive.variables.items() if (found := text(value))}
    env = (_COMPATIBLE_STORE if endpoint else {}) | dict(os.environ)
    if "AWS_ACCESS_KEY_ID" in own:
        env.pop("AWS_SESSION_TOKEN", None)
    # The Archive's region outranks the one that EKS puts on every container, under either name.
    if region := own.get("AWS_DEFAULT_REGION") or own.get("AWS_REGION"):
        own |= {"AWS_DEFAULT_REGION": region, "AWS_REGION": region}
    if key := text(archive.google_credentials):
        own["GOOGLE_APPLICATION_CREDENTIALS"] = saved(key, scratch)
    try:
        _check_endpoint(endpoint)
        spelt = for_engine(archive.engine, destination, env | own)
    except ValueError as error:
        raise InputError(f"{archive.label}: {error}") from None
    ca = text(archive.ca)
    return Store(
        archive=archive,
        destination=destination,
        engine_destination=spelt.url,
        server=server,
        endpoint=endpoint,
        ca_file=saved(ca + "\n", scratch) if ca else "",
        env=env | own | spelt.variables | {"TMPDIR": str(scratch)},
        scratch=scratch,
    )


def _check_endpoint(endpoint: str) -> None:
    url = urlsplit(endpoint)
    if "@" in endpoint or url.query:
        raise ValueError("the endpoint must hold no user, password or ?; credentials go in a Secret")
    if endpoint and (url.scheme not in ("http", "https") or not url.hostname):
        raise ValueError(f"the endpoint {endpoint!r} must be a URL like https://HOST:PORT")


def scratch_parent() -> Path:
    """The directory for temporary files. In a database pod the root file system is read-only."""
    pod = _POD_SCRATCH if os.access(_POD_SCRATCH, os.W_OK) else None
    return Path(os.environ.get("PODGRAFT_SCRATCH") or pod or tempfile.gettempdir()).absolute()


def saved(content: str, scratch: Path, suffix: str = "") -> str:
    """Write a file named after its content, so that a running program keeps the file it started with."""
    path = scratch / (hashlib.sha256(content.encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=scratch, delete=False) as file:
            file.write(content)
        os.replace(file.name, path)
    return str(path)
