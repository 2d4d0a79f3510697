"""Derives an Archive's conditions from the findings that its Clusters' sidecars have put in its status.

Several Clusters may share an Archive, each under its own serverName. A condition is true only if it is so
for all of them.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from podgraft.cnpg.report import format_time
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj, dig

RECOVERY_ACCEPTED = "RecoveryAccepted"

# Each condition: the finding that makes it false, and those that leave it unknown.
_CONDITIONS = {
    "StoreReachable": (Code.STORE_UNREACHABLE, ()),
    "BaseBackupAvailable": (Code.NO_BASE_BACKUP, (Code.STORE_UNREACHABLE,)),
    "WalContinuous": (Code.WAL_GAP, (Code.STORE_UNREACHABLE, Code.NO_BASE_BACKUP, Code.NOT_CHECKED)),
}
_RECOVERY_SHOWN_FOR = timedelta(days=1)
_MOST_FINDINGS = 10
_LONGEST_MESSAGE = 2000


def status_findings(findings: Iterable[Finding]) -> list[Obj]:
    """As they are stored under `status.serverRecoveryWindow.SERVER.findings`."""
    stored = [{"code": f.code, "severity": f.severity, "message": f.message, "fix": f.fix} for f in findings]
    return stored[-_MOST_FINDINGS:]


def recently_checked(archive: Obj, now: datetime) -> dict[str, Obj]:
    """The status of each server, but for those whose Cluster is gone or asleep and has stopped checking."""
    interval = dig(archive, "spec", "instanceSidecarConfiguration", "retentionPolicyIntervalSeconds") or 1800
    oldest = format_time(now - timedelta(seconds=max(3 * interval, 3600)))
    servers: dict[str, Obj] = dig(archive, "status", "serverRecoveryWindow") or {}
    return {name: status for name, status in servers.items() if status.get("lastCheckTime", "") >= oldest}


def archive_conditions(archive: Obj, now: datetime) -> list[Obj]:
    """All of the Archive's conditions, as they should be now."""
    servers = sorted(recently_checked(archive, now).items())
    findings = [(name, finding) for name, status in servers for finding in status.get("findings") or ()]
    present = {condition["type"]: condition for condition in dig(archive, "status", "conditions") or ()}
    conditions = []
    for kind, (failing, unknown) in _CONDITIONS.items() if servers else ():
        failures = [(name, finding) for name, finding in findings if finding["code"] == failing]
        causes = failures or [(name, finding) for name, finding in findings if finding["code"] in unknown]
        status = "False" if failures else "Unknown" if causes else "True"
        reason = _reason(causes[0][1]["code"]) if causes else "Checked"
        message = "; ".join(f"{name}: {finding['message']}" for name, finding in causes)
        condition = _condition(kind, status, reason, message, now)
        if dig(present, kind, "status") == status:
            condition["lastTransitionTime"] = present[kind]["lastTransitionTime"]
        conditions.append(condition)
    recovery = present.get(RECOVERY_ACCEPTED)
    if recovery and recovery["lastTransitionTime"] >= format_time(now - _RECOVERY_SHOWN_FOR):
        conditions.append(recovery)
    return conditions


def with_recovery(archive: Obj, cluster_name: str, refusal: str | None, now: datetime) -> list[Obj]:
    """The Archive's conditions, with the outcome of the latest recovery from it."""
    others = [c for c in dig(archive, "status", "conditions") or () if c["type"] != RECOVERY_ACCEPTED]
    status, reason = ("False", _reason(Code.RECOVERY_REFUSED)) if refusal else ("True", "BackupRestored")
    message = f"Cluster {cluster_name}: {refusal or 'the base backup is restored'}"
    return [*others, _condition(RECOVERY_ACCEPTED, status, reason, message, now)]


def _reason(code: str) -> str:
    return code.title().replace("-", "")


def _condition(kind: str, status: str, reason: str, message: str, now: datetime) -> Obj:
    return {
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "lastTransitionTime": format_time(now),
    }
