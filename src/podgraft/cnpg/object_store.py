"""Declares the `spec` of an Archive, which is that of the barman plugin's ObjectStore plus `engine`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from podgraft.kube.objects import Obj

Positive = Annotated[int, Meta(ge=1)]
Encryption = Literal["", "AES256", "aws:kms"]


class Fields(Struct, frozen=True, rename="camel"):
    """The base of structs whose fields are written in camelCase, as in Kubernetes' JSON."""


class SecretKey(Fields, frozen=True):
    """One key of a Secret in the same namespace."""

    name: str
    key: str


class S3Credentials(Fields, frozen=True):
    """Keys for S3. Without them, the pod's identity is used."""

    access_key_id: SecretKey | None = None
    secret_access_key: SecretKey | None = None
    region: SecretKey | None = None
    session_token: SecretKey | None = None
    inherit_from_iam_role: bool = field(default=False, name="inheritFromIAMRole")


class AzureCredentials(Fields, frozen=True):
    """A connection string, an account with a key or token, or the kind of identity to use."""

    connection_string: SecretKey | None = None
    storage_account: SecretKey | None = None
    storage_key: SecretKey | None = None
    storage_sas_token: SecretKey | None = None
    inherit_from_azure_ad: bool = field(default=False, name="inheritFromAzureAD")
    use_default_azure_credentials: bool = False


class GoogleCredentials(Fields, frozen=True):
    """A service account's key file. Without one, the pod's identity is used."""

    application_credentials: SecretKey | None = None
    gke_environment: bool = False


class WalOptions(Fields, frozen=True):
    """How WAL files are stored and fetched."""

    compression: Literal["", "bzip2", "gzip", "lz4", "snappy", "xz", "zstd"] = ""
    encryption: Encryption = ""
    max_parallel: Positive | None = None
    archive_additional_command_args: tuple[str, ...] = ()
    restore_additional_command_args: tuple[str, ...] = ()

    @property
    def restores_partial(self) -> bool:
        """Whether a recovery takes a segment's `.partial` file if the segment itself is not stored."""
        return "--no-partial" not in self.restore_additional_command_args


class DataOptions(Fields, frozen=True):
    """How base backups are taken and restored."""

    compression: Literal["", "bzip2", "gzip", "lz4", "snappy"] = ""
    encryption: Encryption = ""
    jobs: Positive | None = None
    immediate_checkpoint: bool = False
    additional_command_args: tuple[str, ...] = ()
    restore_additional_command_args: tuple[str, ...] = ()


class Configuration(Fields, frozen=True):
    """`spec.configuration`: where the store is, how to reach it, and how files are stored."""

    destination_path: str
    endpoint_url: str = field(default="", name="endpointURL")
    endpoint_ca: SecretKey | None = field(default=None, name="endpointCA")
    server_name: str = ""
    s3_credentials: S3Credentials = S3Credentials()
    azure_credentials: AzureCredentials = AzureCredentials()
    google_credentials: GoogleCredentials = GoogleCredentials()
    wal: WalOptions = WalOptions()
    data: DataOptions = DataOptions()
    tags: dict[str, str] = {}
    history_tags: dict[str, str] = {}


class SidecarOptions(Fields, frozen=True):
    """`spec.instanceSidecarConfiguration`: settings of the container `wal-archiver`."""

    env: list[Obj] = []
    resources: Obj = {}
    retention_policy_interval_seconds: Positive = 1800
    # These are flags of the barman plugin's own program.
    additional_container_args: tuple[str, ...] = ()
    log_level: Literal["error", "warning", "info", "debug", "trace"] = "info"


class ArchiveSpec(Fields, frozen=True):
    """The whole `spec`."""

    configuration: Configuration
    engine: Literal["barman", "wal-g"] = "barman"
    retention_policy: str = ""
    instance_sidecar_configuration: SidecarOptions = SidecarOptions()
