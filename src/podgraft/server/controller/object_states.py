"""How each workload and pod stands with each graft that matches it."""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from podgraft.engine.graft.model import GraftId
from podgraft.kube.findings import Finding, Severity
from podgraft.runtime.informer import CacheKey
from podgraft.server.controller.snapshots import ObjectKey

_GRAFT_NAME = re.compile(r"\b(?:Cluster)?Graft/[a-z0-9.-]*[a-z0-9]")


class SyncState(Enum):
    CURRENT = auto()
    # A pod that was made without it.
    STALE = auto()
    # A workload that the controller will write to.
    PENDING = auto()
    REFUSED = auto()
    REVERTED = auto()


class ObjectState(NamedTuple):
    sync: SyncState
    # The object itself, or a pod's workload.
    workload: ObjectKey
    findings: tuple[Finding, ...] = ()


def graft_key(graft: GraftId, namespace: str) -> CacheKey:
    return "" if graft.cluster else namespace, graft.name


def findings_about(graft: GraftId, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Warnings and errors that name the graft, or that name none."""
    return tuple(
        found
        for found in findings
        if found.severity is not Severity.NOTE
        and str(graft) in (_GRAFT_NAME.findall(found.message) or [str(graft)])
    )


class ObjectStates:
    def __init__(self, on_change: Callable[[CacheKey], None]) -> None:
        self._on_change = on_change
        self._marks: dict[CacheKey, dict[ObjectKey, ObjectState]] = {}
        self._grafts: dict[ObjectKey, tuple[CacheKey, ...]] = {}

    def marks(self, graft: CacheKey) -> Mapping[ObjectKey, ObjectState]:
        return self._marks.get(graft, {})

    def enter(self, obj: ObjectKey, marks: Mapping[CacheKey, ObjectState]) -> None:
        """Replaces all that was known of the object."""
        for graft in self._grafts.pop(obj, ()):
            if graft not in marks:
                del self._marks[graft][obj]
                if not self._marks[graft]:
                    del self._marks[graft]
                self._on_change(graft)
        for graft, mark in marks.items():
            if self.marks(graft).get(obj) != mark:
                self._marks.setdefault(graft, {})[obj] = mark
                self._on_change(graft)
        if marks:
            self._grafts[obj] = tuple(marks)
