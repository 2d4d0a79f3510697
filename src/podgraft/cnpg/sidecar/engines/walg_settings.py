"""Translates a Store into the environment variables that `wal-g` reads."""

from collections.abc import Sequence

from podgraft.cnpg.destination import walg_azure_prefix
from podgraft.cnpg.sidecar.engines.store import Store

_KMS = "aws:kms"
# barman's argument, which an Archive that changes its engine still carries.
_KEY_OPTION = "--sse-kms-key-id"
# What S3 itself uses when no key is named. wal-g insists on a name.
_AWS_MANAGED_KEY = "alias/aws/s3"


def location(store: Store) -> dict[str, str]:
    """Where the store is."""
    url = f"{store.engine_destination}/{store.server}"
    if store.archive.provider == "gcs":
        return {"WALG_GS_PREFIX": url}
    if store.archive.provider == "azure":
        return {"WALG_AZ_PREFIX": walg_azure_prefix(url)}
    settings = {"WALG_S3_PREFIX": url, "WALG_S3_CA_CERT_FILE": store.ca_file}
    if store.endpoint:
        settings["AWS_ENDPOINT"] = store.endpoint
        settings["AWS_S3_FORCE_PATH_STYLE"] = store.env.get("AWS_S3_FORCE_PATH_STYLE", "true")
    return settings


def encryption(store: Store, method: str = "", key: str = "") -> dict[str, str | None]:
    """Encryption by S3. wal-g refuses every command, a read too, that has only one of aws:kms and a key."""
    key = key or store.env.get("WALG_S3_SSE_KMS_ID", "")
    method = method or store.env.get("WALG_S3_SSE") or (_KMS if key else "")
    return {
        "WALG_S3_SSE": method or None,
        "WALG_S3_SSE_KMS_ID": (key or _AWS_MANAGED_KEY) if method == _KMS else None,
    }


def split_kms_key(arguments: Sequence[str]) -> tuple[str, list[str]]:
    """The value of --sse-kms-key-id, which wal-g does not know, and the other arguments."""
    key, others, words = "", [], iter(arguments)
    for word in words:
        option, equals, value = word.partition("=")
        if option == _KEY_OPTION:
            key = value if equals else next(words, "")
        else:
            others.append(word)
    return key, others
