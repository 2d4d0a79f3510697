"""Reads an Archive, an ObjectStore or a BackupConfig into one model of a store.

An Archive is read strictly, since a misspelt field could drop encryption or retention unnoticed. The
other two belong to other projects and may gain fields, so what is unknown there is passed over.
"""

import re
from datetime import timedelta
from difflib import get_close_matches
from typing import Any, Literal

import msgspec.inspect
from msgspec import Struct

from podgraft.cnpg import backup_config, object_store
from podgraft.cnpg.destination import Provider, provider_of
from podgraft.cnpg.object_store import DataOptions, SecretKey, SidecarOptions, WalOptions
from podgraft.cnpg.stores import ARCHIVE, BACKUP_CONFIG, STORE_KINDS
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig, display_name

_KEY_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
)
# A month is its longest, so that a promise of "1m" is never cut short.
_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 31 * 24}


class KeyRef(Struct, frozen=True):
    """One key of a Secret or ConfigMap in the store's namespace."""

    kind: str
    name: str
    key: str


Value = str | KeyRef


class Retention(Struct, frozen=True):
    """A retention policy: every point of the last `window` stays recoverable, and `minimum` backups stay."""

    window: timedelta
    minimum: int = 1
    keep_manual: bool = False


class Archive(Struct, frozen=True, kw_only=True):
    """A store's settings, whichever kind of object gave them. Secrets are referred to, and not yet read."""

    label: str
    engine: Literal["barman", "wal-g"]
    provider: Provider
    destination: Value
    # The directory under the destination is the PostgreSQL major version, not the server name.
    by_major_version: bool = False
    endpoint: Value = ""
    ca: KeyRef | None = None
    google_credentials: KeyRef | None = None
    azure_credential: str = ""
    # Credentials and settings, as the environment variables that the engines' programs read.
    variables: dict[str, Value] = {}
    wal: WalOptions = WalOptions()
    data: DataOptions = DataOptions()
    tags: dict[str, str] = {}
    history_tags: dict[str, str] = {}
    retention: Retention | None = None
    sidecar: SidecarOptions = SidecarOptions()

    @property
    def has_keys(self) -> bool:
        """Whether Secrets give access to the store. If not, the pod's identity does."""
        return bool(self.google_credentials) or any(name in self.variables for name in _KEY_VARIABLES)

    @property
    def references(self) -> frozenset[KeyRef]:
        values = (self.destination, self.endpoint, self.ca, self.google_credentials, *self.variables.values())
        return frozenset(value for value in values if isinstance(value, KeyRef))


def read_archive(obj: Obj) -> Archive:
    """Check an Archive, ObjectStore or BackupConfig, and give it in the common form."""
    kind = obj.get("kind")
    if kind not in [known.kind for known in STORE_KINDS]:
        raise InputError(
            f"{display_name(obj) or 'the object'} is not an Archive, an ObjectStore or a BackupConfig"
        )
    raw = _without_nulls(obj.get("spec") or {})
    try:
        if kind == BACKUP_CONFIG.kind:
            return _from_backup_config(obj, msgspec.convert(raw, backup_config.BackupConfigSpec))
        if kind == ARCHIVE.kind:
            _refuse_unknown(raw, msgspec.inspect.type_info(object_store.ArchiveSpec), "spec")
        return _from_object_store(obj, msgspec.convert(raw, object_store.ArchiveSpec))
    except ValueError as error:
        raise InputError(f"{display_name(obj)}: {str(error).replace('`$', '`spec')}") from None


def _without_nulls(value: Any) -> Any:
    """As the API server does, read a key with nothing after it as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def _refuse_unknown(raw: Any, expected: msgspec.inspect.Type, path: str) -> None:
    for option in getattr(expected, "types", (expected,)):
        if isinstance(option, msgspec.inspect.StructType) and isinstance(raw, dict):
            fields = {field.encode_name: field.type for field in option.fields}
            for key, value in raw.items():
                if key not in fields:
                    hint = "".join(f"; did you mean {near}?" for near in get_close_matches(key, fields, 1))
                    raise ValueError(f"unknown field {path}.{key}{hint}")
                _refuse_unknown(value, fields[key], f"{path}.{key}")


def _period(text: str, units: str, path: str) -> timedelta:
    match = re.fullmatch(rf"([1-9][0-9]{{0,4}})([{units}])", text)
    if not match:
        raise ValueError(f"{path} is {text!r}; it must be a number and one of {', '.join(units)}, like 30d")
    return timedelta(hours=int(match[1]) * _HOURS[match[2]])


def _secret(selector: SecretKey | None) -> KeyRef | None:
    return KeyRef("Secret", selector.name, selector.key) if selector else None


def _from_object_store(obj: Obj, spec: object_store.ArchiveSpec) -> Archive:
    config = spec.configuration
    if config.server_name:
        raise ValueError("spec.configuration.serverName is not used; set the plugin parameter serverName")
    s3, azure, google = config.s3_credentials, config.azure_credentials, config.google_credentials
    selectors = {
        "AWS_ACCESS_KEY_ID": s3.access_key_id,
        "AWS_SECRET_ACCESS_KEY": s3.secret_access_key,
        "AWS_SESSION_TOKEN": s3.session_token,
        "AWS_DEFAULT_REGION": s3.region,
        "AZURE_STORAGE_CONNECTION_STRING": azure.connection_string,
        "AZURE_STORAGE_ACCOUNT": azure.storage_account,
        "AZURE_STORAGE_KEY": azure.storage_key,
        "AZURE_STORAGE_SAS_TOKEN": azure.storage_sas_token,
    }
    if bool(s3.access_key_id) != bool(s3.secret_access_key):
        raise ValueError("spec.configuration.s3Credentials needs both accessKeyId and secretAccessKey")
    if spec.engine == "wal-g":
        for part, options in (("wal", config.wal), ("data", config.data)):
            if options.compression not in ("", "lz4", "zstd"):
                raise ValueError(f"spec.configuration.{part}.compression: wal-g takes lz4 or zstd")
    default = "default" if azure.use_default_azure_credentials else ""
    policy = spec.retention_policy
    return Archive(
        label=display_name(obj),
        engine=spec.engine,
        provider=provider_of(config.destination_path),
        destination=config.destination_path,
        endpoint=config.endpoint_url,
        ca=_secret(config.endpoint_ca),
        google_credentials=_secret(google.application_credentials),
        azure_credential="managed-identity" if azure.inherit_from_azure_ad else default,
        variables={name: ref for name, selector in selectors.items() if (ref := _secret(selector))},
        wal=config.wal,
        data=config.data,
        tags=config.tags,
        history_tags=config.history_tags,
        retention=Retention(_period(policy, "dwm", "spec.retentionPolicy")) if policy else None,
        sidecar=spec.instance_sidecar_configuration,
    )


def _value(literal: str, source: backup_config.ValueSource) -> Value:
    if selector := source.config_map_key_ref:
        return _secret(source.secret_key_ref) or KeyRef("ConfigMap", selector.name, selector.key)
    return _secret(source.secret_key_ref) or literal


def _from_backup_config(obj: Obj, spec: backup_config.BackupConfigSpec) -> Archive:
    s3, gcs, is_s3 = spec.storage.s3, spec.storage.gcs, spec.storage.type == "s3"
    destination = _value(s3.prefix, s3.prefix_from) if is_s3 else _value(gcs.prefix, gcs.prefix_from)
    if isinstance(destination, str):
        provider_of(destination)
    variables: dict[str, Value | None] = dict(spec.settings())
    if is_s3:
        variables |= {
            "AWS_ACCESS_KEY_ID": _secret(s3.access_key_id),
            "AWS_SECRET_ACCESS_KEY": _secret(s3.access_key_secret),
            "AWS_REGION": _value(s3.region, s3.region_from),
            "AWS_S3_FORCE_PATH_STYLE": str(s3.force_path_style).lower(),
            "WALG_S3_STORAGE_CLASS": s3.storage_class,
        }
    if spec.encryption.method == "libsodium":
        secret = spec.encryption.encryption_secret or f"{dig(obj, 'metadata', 'name')}-encryption"
        variables["WALG_LIBSODIUM_KEY"] = KeyRef("Secret", secret, "libsodiumKey")
        variables["WALG_LIBSODIUM_KEY_TRANSFORM"] = "hex"
    retention, rules = None, spec.retention
    if rules.delete_backups_after:
        window = _period(rules.delete_backups_after, "hdwm", "spec.retention.deleteBackupsAfter")
        retention = Retention(window, max(rules.min_backups_to_keep, 1), rules.ignore_for_manual_backups)
    ca = s3.custom_ca if is_s3 else None
    return Archive(
        label=display_name(obj),
        engine="wal-g",
        provider=spec.storage.type,
        destination=destination,
        by_major_version=True,
        endpoint=_value(s3.endpoint_url, s3.endpoint_url_from) if is_s3 else "",
        ca=KeyRef(ca.kind, ca.name, ca.key) if ca else None,
        google_credentials=None if is_s3 else _secret(gcs.credentials_secret_ref),
        variables={name: value for name, value in variables.items() if value},
        retention=retention,
        sidecar=SidecarOptions(resources=spec.resources),
    )
