"""Reads from a Cluster which stores it archives to, recovers from and follows as a replica."""

import re
from enum import StrEnum

from msgspec import Struct

from podgraft.cluster.resources import Resource
from podgraft.cnpg import PLUGIN_NAME
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig, display_name


class StoreKind(Struct, frozen=True):
    """A kind of object that describes a store, and the plugin parameter that names one."""

    resource: Resource
    parameter: str

    @property
    def kind(self) -> str:
        return self.resource.kind


CLUSTERS = Resource("postgresql.cnpg.io/v1", "Cluster", "clusters")
BACKUPS = Resource("postgresql.cnpg.io/v1", "Backup", "backups")

ARCHIVE = StoreKind(Resource("podgraft.dev/v1", "Archive", "archives"), "archive")
OBJECT_STORE = StoreKind(
    Resource("barmancloud.cnpg.io/v1", "ObjectStore", "objectstores"), "barmanObjectName"
)
BACKUP_CONFIG = StoreKind(
    Resource("cnpg-extensions.yandex.cloud/v1beta1", "BackupConfig", "backupconfigs"), "backupConfig"
)
STORE_KINDS = (ARCHIVE, OBJECT_STORE, BACKUP_CONFIG)

# On a scratch Cluster of `podgraft cnpg drill`. The value is the name of the Cluster that it tries out.
DRILL_LABEL = "podgraft.dev/drill"

_OBJECT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
# It becomes part of a key and an argument of a program: no step up, no look of an option.
_SERVER_NAME = re.compile(r"\w[\w.@:+=-]{0,252}(/\w[\w.@:+=-]{0,252}){0,8}")


class Role(StrEnum):
    """What a Cluster uses a store for."""

    OWN = "own"  # where the Cluster archives and backs up
    RECOVERY = "recovery"  # what it is bootstrapped from
    REPLICA = "replica"  # what it follows as a replica cluster


class StoreRef(Struct, frozen=True):
    """A store in the Cluster's namespace, and the directory in it that belongs to one database."""

    kind: StoreKind
    name: str
    server_name: str


def _is_ours(entry: object) -> bool:
    return dig(entry, "name") == PLUGIN_NAME and dig(entry, "enabled") is not False


def plugin_entry(cluster: Obj) -> Obj | None:
    """Our entry of `spec.plugins`, unless it is disabled."""
    return next(filter(_is_ours, dig(cluster, "spec", "plugins") or ()), None)


def external_cluster(cluster: Obj, name: object) -> Obj | None:
    entries: list[Obj] = dig(cluster, "spec", "externalClusters") or []
    return next((entry for entry in entries if name and dig(entry, "name") == name), None)


def replica_source(cluster: Obj) -> Obj | None:
    """The entry of `spec.externalClusters` that a replica cluster follows."""
    return external_cluster(cluster, dig(cluster, "spec", "replica", "source"))


def stores_of(cluster: Obj, default: tuple[StoreKind, str] | None = None) -> dict[Role, StoreRef]:
    """The store for each role that the Cluster gives to this plugin. `default` serves an entry with none."""
    recovery = external_cluster(cluster, dig(cluster, "spec", "bootstrap", "recovery", "source"))
    entries = {
        Role.OWN: plugin_entry(cluster),
        Role.RECOVERY: dig(recovery, "plugin"),
        Role.REPLICA: dig(replica_source(cluster), "plugin"),
    }
    ours = {role: entry for role, entry in entries.items() if entry and _is_ours(entry)}
    found = {role: _store(cluster, entry, default) for role, entry in ours.items()}
    return {role: store for role, store in found.items() if store}


def own_store(cluster: Obj) -> StoreRef:
    """The store that the Cluster archives to."""
    if store := stores_of(cluster).get(Role.OWN):
        return store
    raise InputError(
        f"{display_name(cluster)} does not archive through {PLUGIN_NAME}: no entry of its spec.plugins gives "
        "that plugin the parameter archive, barmanObjectName or backupConfig"
    )


def _store(cluster: Obj, entry: Obj, default: tuple[StoreKind, str] | None) -> StoreRef | None:
    parameters = entry.get("parameters") or {}
    if default and not any(parameters.get(kind.parameter) for kind in STORE_KINDS):
        parameters = parameters | {default[0].parameter: default[1]}
    named = [kind for kind in STORE_KINDS if parameters.get(kind.parameter)]
    if not named:
        return None
    if len(named) > 1:
        both = " and ".join(kind.parameter for kind in named)
        raise InputError(f"{display_name(cluster)}: the plugin parameters {both} each name a store; keep one")
    name = str(parameters[named[0].parameter])
    if not _OBJECT_NAME.fullmatch(name):
        raise InputError(
            f"{display_name(cluster)}: {named[0].parameter} {name!r} is not the name of an object"
        )
    # As in the barman plugin, the default is this Cluster's name for an external cluster too.
    server_name = parameters.get("serverName") or dig(cluster, "metadata", "name")
    return StoreRef(named[0], name, checked_server_name(cluster, server_name))


def checked_server_name(cluster: Obj, name: object) -> str:
    if not isinstance(name, str) or not _SERVER_NAME.fullmatch(name):
        raise InputError(
            f"{display_name(cluster)}: serverName {name!r} cannot name a directory of the archive; "
            "use letters, digits, dots and dashes, and start with a letter or digit"
        )
    return name
