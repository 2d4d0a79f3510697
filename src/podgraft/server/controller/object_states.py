"""What the leader has found out about each workload and pod, indexed by graft."""

from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

from podgraft.delivery.keys import ObjectKey
from podgraft.delivery.pod_state import SyncState
from podgraft.kube.findings import Finding
from podgraft.runtime.informer import CacheKey

T = TypeVar("T")


class ObjectState(NamedTuple):
    """Whether one workload or pod has one graft, and the findings about that."""

    sync: SyncState
    # The object itself, or a pod's workload.
    workload: ObjectKey
    findings: tuple[Finding, ...] = ()


class ByGraft(Generic[T]):
    """A value for each pair of a graft and an object. It is written by object, and read by graft."""

    def __init__(self, on_change: Callable[[CacheKey], None]) -> None:
        self._on_change = on_change
        self._values: dict[CacheKey, dict[ObjectKey, T]] = {}
        self._grafts: dict[ObjectKey, tuple[CacheKey, ...]] = {}

    def of(self, graft: CacheKey) -> Mapping[ObjectKey, T]:
        return self._values.get(graft, {})

    def grafts_of(self, obj: ObjectKey) -> tuple[CacheKey, ...]:
        return self._grafts.get(obj, ())

    def enter(self, obj: ObjectKey, values: Mapping[CacheKey, T]) -> None:
        """Replace all that was known of the object."""
        for graft in self._grafts.pop(obj, ()):
            if graft not in values:
                del self._values[graft][obj]
                if not self._values[graft]:
                    del self._values[graft]
                self._on_change(graft)
        for graft, value in values.items():
            if self.of(graft).get(obj) != value:
                self._values.setdefault(graft, {})[obj] = value
                self._on_change(graft)
        if values:
            self._grafts[obj] = tuple(values)
