"""Declares the `spec` of the WAL-G plugin's BackupConfig, as far as this plugin reads it."""

from typing import Literal

from msgspec import field

from podgraft.cnpg.object_store import Fields, SecretKey
from podgraft.kube.objects import Obj


class ValueSource(Fields, frozen=True):
    """A value that is kept in a Secret or a ConfigMap."""

    secret_key_ref: SecretKey | None = None
    config_map_key_ref: SecretKey | None = None


class CustomCA(Fields, frozen=True):
    """The key that holds the store's CA bundle."""

    kind: Literal["Secret", "ConfigMap"]
    name: str
    key: str


class S3(Fields, frozen=True):
    """`spec.storage.s3`: an S3 bucket, and how to reach it."""

    prefix: str = ""
    prefix_from: ValueSource = ValueSource()
    region: str = ""
    region_from: ValueSource = ValueSource()
    endpoint_url: str = ""
    endpoint_url_from: ValueSource = ValueSource()
    force_path_style: bool = False
    storage_class: str = ""
    custom_ca: CustomCA | None = field(default=None, name="customCA")
    access_key_id: SecretKey | None = None
    access_key_secret: SecretKey | None = None


class GCS(Fields, frozen=True):
    """`spec.storage.gcs`: a Google Cloud Storage bucket, and its credentials."""

    prefix: str = ""
    prefix_from: ValueSource = ValueSource()
    credentials_secret_ref: SecretKey | None = None


class Storage(Fields, frozen=True):
    """`spec.storage`: which of the two kinds of bucket is used."""

    type: Literal["s3", "gcs"]
    s3: S3 = S3()
    gcs: GCS = GCS()


class RetentionRules(Fields, frozen=True):
    """`spec.retention`: which backups are kept."""

    delete_backups_after: str = ""
    min_backups_to_keep: int = 5
    ignore_for_manual_backups: bool = False


class BackupConfigEncryption(Fields, frozen=True):
    """`spec.encryption`: encryption by WAL-G itself, before the upload."""

    method: Literal["", "none", "libsodium"] = ""
    encryption_secret: str = ""


class BackupConfigSpec(Fields, frozen=True):
    """The whole `spec`. Its defaults are the WAL-G plugin's."""

    storage: Storage
    retention: RetentionRules = RetentionRules()
    encryption: BackupConfigEncryption = BackupConfigEncryption()
    resources: Obj = field(default_factory=dict)
    download_concurrency: int = 12
    upload_concurrency: int = 16
    upload_disk_concurrency: int = 8
    upload_disk_rate_limit_bytes_per_second: int = 300 << 20
    upload_network_rate_limit_bytes_per_second: int = 512 << 20
    download_file_retries: int = 0
    delta_max_steps: int = 0
    tar_disable_fsync: bool = False
    tar_size_threshold: int = 0

    def settings(self) -> dict[str, str]:
        """The variables that the WAL-G plugin would give to wal-g, so that nothing changes on moving over."""
        values = {
            "WALG_COMPRESSION_METHOD": "brotli",
            "WALG_DOWNLOAD_CONCURRENCY": self.download_concurrency,
            "WALG_UPLOAD_CONCURRENCY": self.upload_concurrency,
            "WALG_UPLOAD_DISK_CONCURRENCY": self.upload_disk_concurrency,
            "WALG_DISK_RATE_LIMIT": self.upload_disk_rate_limit_bytes_per_second,
            "WALG_NETWORK_RATE_LIMIT": self.upload_network_rate_limit_bytes_per_second,
            "WALG_DOWNLOAD_FILE_RETRIES": self.download_file_retries,
            "WALG_DELTA_MAX_STEPS": self.delta_max_steps,
            "WALG_TAR_DISABLE_FSYNC": self.tar_disable_fsync,
            "WALG_TAR_SIZE_THRESHOLD": self.tar_size_threshold,
        }
        return {name: str(value).lower() for name, value in values.items() if value}
