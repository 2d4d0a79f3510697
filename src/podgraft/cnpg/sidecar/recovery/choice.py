"""Chooses the backup that a recovery starts from. The restore hook and `verify` share this rule."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from podgraft.cnpg.report import format_time
from podgraft.cnpg.sidecar.postgres.segments import format_lsn
from podgraft.cnpg.sidecar.recovery.catalog import Backup
from podgraft.cnpg.sidecar.recovery.route import ChainEnd, Histories, RecoveryTarget, Route, route_from

ALLOW_GAP = "podgraft.dev/allow-wal-gap"


class BackupChoice(NamedTuple):
    """The route from the chosen backup, if any, and what spoke against each newer one."""

    route: Route | None
    objections: list[str]

    @property
    def reason(self) -> str:
        """The first two objections and the last."""
        return "; ".join([*self.objections[:-1][:2], *self.objections[-1:]])


def choose_backup(
    backups: Sequence[Backup],
    target: RecoveryTarget,
    histories: Histories,
    gap_on: Callable[[Route], ChainEnd | None],
    *,
    allow_gap: bool = False,
) -> BackupChoice:
    """The newest backup from which the target can be reached."""
    objections = []
    for backup in filter(target.admits, reversed(backups)):
        if backup.missing_data:
            objections.append(f"backup {backup.id} has lost {backup.missing_data}")
            continue
        route = route_from(backup, target, histories)
        if route is None:
            objections.append(f"backup {backup.id} is not in the history of the target timeline")
            continue
        gap = gap_on(route)
        if gap is None or (allow_gap and not gap.within_backup):
            return BackupChoice(route, objections)
        objections.append(_explain(backup, gap))
        if not gap.within_backup:
            # An older backup would meet the same gap.
            break
    return BackupChoice(None, objections or [_none_fits(backups, target)])


def _none_fits(backups: Sequence[Backup], target: RecoveryTarget) -> str:
    if backups and target.time and target.time < backups[0].ended:
        return f"no finished backup fits: the oldest ended at {format_time(backups[0].ended)}"
    return "no finished backup fits"


def _explain(backup: Backup, gap: ChainEnd) -> str:
    if gap.within_backup:
        return f"backup {backup.id} needs WAL segment {gap.missing.name}, which is missing"
    end = format_lsn(gap.missing.number * gap.missing.size)
    return (
        f"WAL file {gap.missing_file} is missing, so replay from backup {backup.id} would stop at {end}. "
        f'Choose an earlier target, or accept the loss with the Cluster annotation {ALLOW_GAP}: "true"'
    )
