"""Finds what is wrong with a Cluster's archiving, from the Cluster, its store object and its events. Pure."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from podgraft.cnpg.conditions import recently_checked
from podgraft.cnpg.operator.archiver import SIDECAR
from podgraft.cnpg.operator.settings import warnings
from podgraft.cnpg.stores import StoreRef
from podgraft.diagnose.rollout.pod_status import condition
from podgraft.kube.codes import Code
from podgraft.kube.commands import command, kubectl
from podgraft.kube.findings import Finding, Severity, gravest_first
from podgraft.kube.objects import Obj, dig, display_name

# The findings that the plugin tells only as events, by the event's reason.
_BOOTSTRAP_EVENTS = {
    "RecoveryRefused": Code.RECOVERY_REFUSED,
    "StoreUnreachable": Code.STORE_UNREACHABLE,
    "CannotGraft": Code.CANNOT_GRAFT,
}


class ArchivingEvidence(NamedTuple):
    """A Cluster and what was read about it. It has a `ref` and a `store` if it archives by the plugin."""

    cluster: Obj
    ref: StoreRef | None = None
    store: Obj | None = None
    events: tuple[Obj, ...] = ()
    # What stood in the way of reading the rest.
    read_findings: tuple[Finding, ...] = ()


def archiving_findings(evidence: ArchivingEvidence, now: datetime) -> list[Finding]:
    """All of them, the gravest first."""
    findings = [*operating_findings(evidence), *_last_check(evidence, now), *bootstrap_findings(evidence)]
    return gravest_first(findings)


def operating_findings(evidence: ArchivingEvidence) -> Iterator[Finding]:
    """Those that a look into the store would not give."""
    cluster, name = evidence.cluster, display_name(evidence.cluster)
    primary = dig(cluster, "status", "currentPrimary")
    container = SIDECAR if evidence.ref else "postgres"
    logs = kubectl(cluster, "logs", primary, "-c", container) if primary else ""
    if (archiving := condition(cluster, "ContinuousArchiving")).get("status") == "False":
        message = (
            f"WAL has not been archived since {archiving.get('lastTransitionTime')}, and piles up on the "
            f"primary's volume: {archiving.get('message')}"
        )
        yield Finding(Code.ARCHIVING_FAILING, Severity.ERROR, name, "", message, logs)
    if (backup := condition(cluster, "LastBackupSucceeded")).get("reason") == "LastBackupFailed":
        message = f"the last backup failed: {backup.get('message')}"
        yield Finding(
            Code.BACKUP_FAILED, Severity.WARNING, name, "", message, kubectl(cluster, "get", "backups")
        )
    if error := _server_status(evidence).get("retentionError"):
        message = f"the retention policy cannot be applied: {error}"
        yield Finding(Code.RETENTION_FAILING, Severity.WARNING, name, "", message, logs)
    yield from warnings(cluster)
    yield from evidence.read_findings


def bootstrap_findings(evidence: ArchivingEvidence) -> Iterator[Finding]:
    """Why the Cluster has no primary yet. Once it has one, those events are history."""
    if dig(evidence.cluster, "status", "currentPrimary"):
        return
    events = sorted(evidence.events, key=lambda event: event.get("lastTimestamp") or "")
    newest = {_BOOTSTRAP_EVENTS[e["reason"]]: e for e in events if e.get("reason") in _BOOTSTRAP_EVENTS}
    for code, event in newest.items():
        yield Finding(code, Severity.ERROR, display_name(evidence.cluster), "", event.get("message", ""))


def _server_status(evidence: ArchivingEvidence) -> Obj:
    ref = evidence.ref
    return (ref and dig(evidence.store, "status", "serverRecoveryWindow", ref.server_name)) or {}


def _last_check(evidence: ArchivingEvidence, now: datetime) -> Iterator[Finding]:
    """What the sidecar found when it last checked the store."""
    cluster, ref, store = evidence.cluster, evidence.ref, evidence.store
    if ref is None or store is None:
        return
    status = recently_checked(store, now).get(ref.server_name)
    if status is None:
        message = f"{display_name(store)} holds no recent result of a check of the backups and WAL"
        fix = command("podgraft cnpg verify", cluster, cluster["metadata"]["name"])
        yield Finding(Code.NOT_CHECKED, Severity.NOTE, display_name(cluster), "", message, fix)
        return
    for found in status.get("findings") or ():
        # A newer sidecar may know more codes.
        if found.get("code") in set(Code):
            code, severity = Code(found["code"]), Severity(found["severity"])
            yield Finding(code, severity, display_name(store), "", found["message"], found.get("fix", ""))
