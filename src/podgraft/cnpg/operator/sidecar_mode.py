"""Chooses between native and classic sidecars for a Cluster, and records the choice on its Role.

It is chosen only once, so that an old node that joins later restarts no database.
"""

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ConflictError
from podgraft.cnpg.operator.rbac import ROLES, read_owned, write_owned
from podgraft.engine.graft.model import SidecarMode
from podgraft.engine.inputs import NativeSidecars
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name
from podgraft.live.facts.sidecar_support import probe_sidecar_support

# On the Cluster's Role, which lives as long as the Cluster and which no GitOps tool replaces.
PIN = "podgraft.dev/sidecar-mode"
REASON = "podgraft.dev/sidecar-mode-reason"


async def pinned_mode(
    client: Client, cluster: Obj, asked: SidecarMode, obj: Obj
) -> tuple[SidecarMode, list[Finding]]:
    """Native or Classic. A mode that the Cluster asks for becomes the pin. `obj` serves for dry runs."""
    while True:
        role = await read_owned(client, ROLES, cluster)
        pin = dig(role, "metadata", "annotations", PIN)
        if pin in (SidecarMode.NATIVE, SidecarMode.CLASSIC) and asked in (SidecarMode.AUTO, pin):
            return SidecarMode(pin), []
        mode, reason, findings = await _choose(client, cluster, asked, obj)
        role["metadata"].setdefault("annotations", {}).update({PIN: mode.value, REASON: reason})
        try:
            await write_owned(client, ROLES, role)
        except ConflictError:
            # Perhaps another replica chose first. The call's deadline ends this loop.
            continue
        message = f"sidecars are {mode.lower()} from now on: {reason}"
        return mode, [
            Finding(Code.SIDECAR_FORM, Severity.NOTE, display_name(cluster), "", message),
            *findings,
        ]


async def _choose(
    client: Client, cluster: Obj, asked: SidecarMode, obj: Obj
) -> tuple[SidecarMode, str, list[Finding]]:
    by_parameter = f"the plugin parameter sidecarMode was {asked}"
    if asked is SidecarMode.CLASSIC:
        return asked, by_parameter, []
    support = await probe_sidecar_support(client, obj)
    if asked is SidecarMode.NATIVE:
        if support.native is NativeSidecars.NO:
            raise InputError(f"{display_name(cluster)}: sidecarMode cannot be Native: {support.reason}")
        return asked, by_parameter, []
    mode = SidecarMode.NATIVE if support.native is NativeSidecars.YES else SidecarMode.CLASSIC
    return mode, support.reason, support.findings(display_name(cluster))
