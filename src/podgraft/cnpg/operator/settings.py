"""Reads and checks the plugin's parameters in a Cluster's `spec`, and warns of those that mislead."""

import re
from difflib import get_close_matches
from typing import NamedTuple

from podgraft.cnpg import PLUGIN_NAME
from podgraft.cnpg.stores import STORE_KINDS, Role, StoreRef, plugin_entry, stores_of
from podgraft.engine.graft.model import SidecarMode
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name

PARAMETERS = (
    *(kind.parameter for kind in STORE_KINDS),
    "serverName",
    "grafts",
    "sidecarMode",
    "sidecarImage",
)
MAX_GRAFTS = 32

_MODES = {mode.lower(): mode for mode in SidecarMode}
_RECOVERY_JOBS = ("full-recovery", "snapshot-recovery")
_GRAFT_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")


class PluginSettings(NamedTuple):
    """The plugin's parameters in one Cluster, checked."""

    # The plugin is in `spec.plugins`, not only under `externalClusters`.
    enabled: bool
    stores: dict[Role, StoreRef]
    grafts: tuple[str, ...]
    sidecar_mode: SidecarMode
    sidecar_image: str
    follows_another: bool

    def stores_for(self, job_role: str | None) -> list[StoreRef] | None:
        """The stores that an instance pod or a Job works with, or None if it gets no archiver."""
        if job_role is None:
            # The recovery source may be long gone, and must not keep an instance from starting.
            stores = self._of(Role.OWN, Role.REPLICA)
            replays_source = self.follows_another and Role.RECOVERY in self.stores
            # An instance manager does not start without the socket of each plugin in `spec.plugins`.
            return stores if stores or self.enabled or replays_source else None
        if job_role in _RECOVERY_JOBS:
            return self._of(Role.RECOVERY, Role.OWN, Role.REPLICA) or None
        return None

    def stores_for_recovering_pod(self) -> list[StoreRef] | None:
        """An instance's stores, and last the recovery source, since the pod goes on as an instance."""
        if Role.RECOVERY not in self.stores:
            return self.stores_for(None)
        return self._of(Role.OWN, Role.REPLICA, Role.RECOVERY)

    def _of(self, *roles: Role) -> list[StoreRef]:
        return [self.stores[role] for role in roles if role in self.stores]


def read_settings(cluster: Obj) -> PluginSettings:
    entry = plugin_entry(cluster)
    parameters = _parameters(cluster)
    stores = stores_of(cluster)
    if dig(entry, "isWALArchiver") and Role.OWN not in stores:
        raise InputError(
            f"{display_name(cluster)}: {PLUGIN_NAME} has isWALArchiver but no store; "
            "set the parameter archive, barmanObjectName or backupConfig"
        )
    mode = parameters.get("sidecarMode") or "Auto"
    if mode.lower() not in _MODES:
        raise InputError(f"{display_name(cluster)}: sidecarMode {mode!r} is not Auto, Native or Classic")
    return PluginSettings(
        enabled=entry is not None,
        stores=stores,
        grafts=_graft_names(cluster, parameters.get("grafts", "")),
        sidecar_mode=_MODES[mode.lower()],
        sidecar_image=parameters.get("sidecarImage", "").strip(),
        follows_another=bool(dig(cluster, "spec", "replica")),
    )


def _entries(cluster: Obj) -> list[Obj]:
    external = [dig(entry, "plugin") for entry in dig(cluster, "spec", "externalClusters") or ()]
    ours = [e for e in external if dig(e, "name") == PLUGIN_NAME and e.get("enabled") is not False]
    own = plugin_entry(cluster)
    return [*ours, own] if own else ours


def _parameters(cluster: Obj) -> dict[str, str]:
    """A Cluster that only recovers through the plugin has no entry in `spec.plugins` to put these in."""
    found: dict[str, str] = {}
    for entry in _entries(cluster):
        found |= entry.get("parameters") or {}
    return found


def _graft_names(cluster: Obj, text: str) -> tuple[str, ...]:
    # Sorted, so that reordering the list restarts nothing.
    names = sorted(set(text.replace(",", " ").split()))
    if len(names) > MAX_GRAFTS:
        raise InputError(
            f"{display_name(cluster)}: grafts names {len(names)} grafts; the limit is {MAX_GRAFTS}"
        )
    for name in names:
        if not _GRAFT_NAME.fullmatch(name):
            raise InputError(f"{display_name(cluster)}: {name!r} in grafts is not the name of a Graft")
    return tuple(names)


def warnings(cluster: Obj) -> list[Finding]:
    """Settings that CloudNativePG accepts, but that do not do what they seem to."""
    found = []
    if problem := _archiver_problem(cluster):
        fix = f"name a store and set isWALArchiver: true on the {PLUGIN_NAME} entry of spec.plugins"
        found.append(
            Finding(
                Code.NOT_WAL_ARCHIVER, Severity.WARNING, display_name(cluster), "spec.plugins", problem, fix
            )
        )
    for name in sorted(set(_parameters(cluster)) - set(PARAMETERS)):
        near = get_close_matches(name, PARAMETERS, 1)
        fix = f"did you mean {near[0]}?" if near else f"the parameters are {', '.join(PARAMETERS)}"
        message = f"the plugin parameter {name!r} is unknown and has no effect"
        found.append(
            Finding(
                Code.UNKNOWN_PARAMETER, Severity.WARNING, display_name(cluster), "spec.plugins", message, fix
            )
        )
    return found


def _archiver_problem(cluster: Obj) -> str:
    entry = plugin_entry(cluster)
    if entry is None or entry.get("isWALArchiver"):
        return ""
    if any(dig(entry, "parameters", kind.parameter) for kind in STORE_KINDS):
        return (
            "WAL CAN BE LOST: without isWALArchiver, CloudNativePG tells PostgreSQL that a segment "
            "is archived whenever the sidecar's socket is missing"
        )
    others = (other for other in cluster["spec"]["plugins"] if other.get("enabled") is not False)
    if any(other.get("isWALArchiver") for other in others) or dig(
        cluster, "spec", "backup", "barmanObjectStore"
    ):
        return ""
    return "WAL IS NOT ARCHIVED: no plugin has isWALArchiver, though ContinuousArchiving may read true"
