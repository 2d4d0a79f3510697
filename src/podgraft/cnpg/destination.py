"""Reads a store's destination: which provider it names, and where an Azure container really is.

barman and WAL-G spell destinations differently and each misreads the other's, so both spellings are taken
here and handed to the engine in its own. A destination may hold a token, so no message quotes one
before `provider_of` has passed it.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

Provider = Literal["s3", "azure", "gcs"]

_PROVIDERS: dict[str, Provider] = {
    "s3": "s3",
    "gs": "gcs",
    "azure": "azure",
    "http": "azure",
    "https": "azure",
}
_GCS_CONSOLE = "https://console.cloud.google.com/storage/browser/"
_BLOB_HOST = re.compile(r"([^.:]+)\.blob\.([^:]+(?::\d+)?)")
# A container's name has no dot or colon. With one, the X of azure://X/... is a host.
_CONTAINER = re.compile(r"[^.:]+")
_PUBLIC_CLOUD = "core.windows.net"
# WAL-G's two ways to name another Azure cloud.
_CLOUD_VARIABLES = ("AZURE_ENDPOINT_SUFFIX", "AZURE_ENVIRONMENT_NAME")
_OTHER_CLOUD = (
    "outside Azure's public cloud barman needs azureCredentials.connectionString, "
    "with the destination https://ACCOUNT.blob.core.windows.net/CONTAINER/..."
)


def _with_gs_scheme(destination: str) -> str:
    is_console = destination.startswith(_GCS_CONSOLE)
    return "gs://" + destination.removeprefix(_GCS_CONSOLE) if is_console else destination


def provider_of(destination: str) -> Provider:
    url = urlsplit(_with_gs_scheme(destination))
    if url.scheme not in _PROVIDERS or not url.netloc:
        raise ValueError(
            "the destination must be s3://BUCKET/..., gs://BUCKET/..., azure://CONTAINER/... "
            "or an Azure container's URL"
        )
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("the destination must hold no user, password, ? or #; credentials go in a Secret")
    return _PROVIDERS[url.scheme]


class EngineDestination(NamedTuple):
    """A destination as one engine reads it, and the variables that the engine needs along with it."""

    url: str
    variables: dict[str, str]


def for_engine(engine: str, destination: str, env: Mapping[str, str]) -> EngineDestination:
    """Raises ValueError where the engine would go to another place than the one that is meant."""
    if provider_of(destination) != "azure":
        return EngineDestination(_with_gs_scheme(destination), {})
    if engine == "wal-g":
        url = _settled_for_walg(destination, env)
        return EngineDestination(url, _azure_for_walg(url, env))
    return EngineDestination(_azure_for_barman(destination, env), {})


def walg_azure_prefix(url: str) -> str:
    """`azure://CONTAINER/PATH`, the only form that WAL-G takes."""
    parts = urlsplit(url)
    return url if parts.scheme == "azure" else f"azure:/{parts.path}"


def _connection_string(env: Mapping[str, str]) -> dict[str, str]:
    """The fields, with their names in lower case."""
    fields = (field.partition("=") for field in env.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    return {name.strip().lower(): value.strip() for name, _, value in fields if value}


def _blob_host(url: str) -> tuple[str, str]:
    """The account, and the suffix that names its cloud."""
    if host := _BLOB_HOST.fullmatch(urlsplit(url).netloc):
        return host[1], host[2]
    raise ValueError(
        "wal-g reaches Azure only at https://ACCOUNT.blob.SUFFIX/CONTAINER/..., so write that URL. "
        "For an emulator or another host, use the engine barman"
    )


def _container_url(account: str, path: str) -> str:
    return f"https://{account}.blob.{_PUBLIC_CLOUD}{path}"


def _ambiguous(destination: str, released_url: str, account: str) -> ValueError:
    """Release 0.1 took the X of azure://X/... for a host, so an archive may lie at either place."""
    url = urlsplit(destination)
    return ValueError(
        f"{destination} can mean two places, so write one of them as the destination: {released_url} to go "
        f"on with what podgraft 0.1 stored, or {_container_url(account, f'/{url.netloc}{url.path}')} if "
        f"{url.netloc} is the container"
    )


def _settled_for_walg(destination: str, env: Mapping[str, str]) -> str:
    """Decides whether the X of azure://X/... is a container or, as in release 0.1, the account."""
    url, named = urlsplit(destination), env.get("AZURE_STORAGE_ACCOUNT")
    if url.scheme != "azure":
        return destination
    if not _CONTAINER.fullmatch(url.netloc):
        return url._replace(scheme="https").geturl()
    fields = _connection_string(env)
    if url.netloc == (named or fields.get("accountname")):
        return _container_url(url.netloc, url.path)
    if not named and env.get("AZURE_STORAGE_KEY"):
        # Unlike a token, a key is never sent, so no harm is done if X is a stranger's account.
        return _container_url(url.netloc, url.path)
    if not named and fields:
        # Release 0.1 gave WAL-G no connection string, so it stored nothing with these credentials.
        return destination
    raise _ambiguous(destination, _container_url(named or url.netloc, url.path), named or "ACCOUNT")


def _required(account: str | None) -> str:
    if not account:
        raise ValueError("azure://CONTAINER/... needs storageAccount or connectionString in azureCredentials")
    return account


def _azure_for_walg(destination: str, env: Mapping[str, str]) -> dict[str, str]:
    account, suffix = ("", "") if destination.startswith("azure:") else _blob_host(destination)
    account = env.get("AZURE_STORAGE_ACCOUNT") or account
    # Left unset for the public cloud, so that the user's own _CLOUD_VARIABLES count.
    suffix = "" if suffix == _PUBLIC_CLOUD else suffix
    key, token = env.get("AZURE_STORAGE_KEY"), None
    # WAL-G knows no connection string. As with barman, what one says outranks the rest.
    if fields := _connection_string(env):
        account, suffix = fields.get("accountname", account), fields.get("endpointsuffix", suffix)
        if "blobendpoint" in fields:
            account, suffix = _blob_host(fields["blobendpoint"])
        key, token = fields.get("accountkey"), fields.get("sharedaccesssignature")
    variables = {
        "AZURE_STORAGE_ACCOUNT": _required(account),
        "AZURE_ENDPOINT_SUFFIX": suffix,
        "AZURE_STORAGE_ACCESS_KEY": key,
        "AZURE_STORAGE_SAS_TOKEN": token,
    }
    return {name: value for name, value in variables.items() if value}


def _azure_for_barman(destination: str, env: Mapping[str, str]) -> str:
    fields, url = _connection_string(env), urlsplit(destination)
    if url.scheme != "azure" or not _CONTAINER.fullmatch(url.netloc):
        if not url.path.strip("/"):
            raise ValueError("the destination names no container: https://ACCOUNT.blob.SUFFIX/CONTAINER/...")
        # barman reads a URL on any other host as an emulator's: /ACCOUNT/CONTAINER/PATH.
        if not url.netloc.endswith(f"blob.{_PUBLIC_CLOUD}") and not (fields and "/" in url.path.strip("/")):
            raise ValueError(_OTHER_CLOUD)
        return destination
    if not fields and any(env.get(name) for name in _CLOUD_VARIABLES):
        raise ValueError(_OTHER_CLOUD)
    # With a connection string barman goes where that says, and takes only the container from the URL.
    endpoint = urlsplit(fields.get("blobendpoint", "")).netloc.partition(".")[0]
    account = _required(fields.get("accountname") or endpoint or env.get("AZURE_STORAGE_ACCOUNT"))
    # Release 0.1 passed the destination on as it was, and barman read it as an emulator's.
    if fields and (emulated := url.path.removeprefix("/").partition("/")[2]):
        raise _ambiguous(destination, _container_url(account, f"/{emulated}"), account)
    return _container_url(account, f"/{url.netloc}{url.path}")
