"""Chooses the stored grafts to plan one pod or workload with, for `serve` and `status` alike."""

import re
from collections.abc import Collection, Sequence

from msgspec import structs

from podgraft.delivery.graft_index import GraftIndex
from podgraft.delivery.stored import Catalog
from podgraft.engine.graft.model import Graft, GraftId, Match, OnConflict
from podgraft.engine.match import MatchInput, matches
from podgraft.kube.objects import TARGET_KINDS

# A CronJob names each Job after itself and the minute it was due.
_SCHEDULED_JOB = re.compile(r"(.+)-[0-9]{8,}")


def pod_grafts(catalog: Catalog, subject: MatchInput) -> list[Graft]:
    """The grafts to plan a new Pod with."""
    grafts = catalog.pods.candidates(subject)
    if catalog.enforced_on_workloads and any(not g.id.cluster and matches(g, subject) for g in grafts):
        grafts += _guards(catalog.enforced_on_workloads, subject)
    return grafts


def _guards(enforced: GraftIndex, subject: MatchInput) -> list[Graft]:
    """The enforced grafts of the pod's template, which a namespace's own Graft must not undo in the pod.

    They keep what the pod has, since its template has settled that, and reach the containers that are new.
    """
    if subject.kind == "Pod" or subject.kind not in TARGET_KINDS:
        return []
    guards = {graft.id: graft for graft in enforced.matching(subject)}
    if subject.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(subject.name)):
        for graft in enforced.matching(structs.replace(subject, kind="CronJob", name=scheduled[1])):
            guards.setdefault(graft.id, structs.replace(graft, match=Match(os=graft.match.os)))
    return [structs.replace(graft, on_conflict=OnConflict.KEEP) for graft in guards.values()]


def workload_grafts(catalog: Catalog, subject: MatchInput, recorded: Collection[GraftId]) -> list[Graft]:
    """With the recorded ones, so that those that no longer match are taken back."""
    grafts = catalog.workloads.candidates(subject)
    known = (catalog.workload_graft(subject, graft) for graft in recorded)
    return _joined(grafts, [graft for graft in known if graft])


def _joined(grafts: list[Graft], others: Sequence[Graft]) -> list[Graft]:
    present = {graft.id for graft in grafts}
    return grafts + [graft for graft in others if graft.id not in present]
