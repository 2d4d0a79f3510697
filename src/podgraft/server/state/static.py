"""All that a replica knows when it answers a review. Nothing here asks the API server on demand."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TypeVar

from msgspec import structs

from podgraft.delivery.stored import Catalog
from podgraft.engine.graft.model import Graft, Source
from podgraft.engine.inputs import Facts, NativeSidecars
from podgraft.kube.admission.namespace_rules import NamespaceRules
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.runtime.scheduler import FairScheduler

T = TypeVar("T")
# The labels and the annotations of a namespace.
NamespaceMetadata = tuple[Mapping[str, str], Mapping[str, str]]


class View:
    """The grafts and facts that reviews are answered from. These are fixed, as for `serve -g`."""

    # Whose entries in a workload's record are ours to keep up.
    source = Source.CLI

    def __init__(
        self,
        grafts: Sequence[Graft],
        facts: Facts,
        excluded: Collection[str] = (),
        *,
        allow_unknown_fields: bool = False,
    ) -> None:
        self.excluded = frozenset(excluded)
        self.allow_unknown_fields = allow_unknown_fields
        self.match_conditions = True
        self.reads_secrets = True
        self.namespaced_cel = True
        self.scheduler = FairScheduler()
        self._catalog = Catalog(grafts)
        self._catalog_is_stale = False
        self._facts = facts

    @property
    def catalog(self) -> Catalog:
        """The grafts in force. A job of `in_turn` gets them as they were when it was given, or newer."""
        if self._catalog_is_stale and not self.scheduler.is_in_job:
            self._catalog, self._catalog_is_stale = self._build_catalog(), False
        return self._catalog

    def in_turn(self, namespace: str, job: Callable[[], T]) -> Awaitable[T]:
        """Run `job`, which plans for this namespace and only reads the view, without delaying other work."""
        _ = self.catalog
        return self.scheduler.run(namespace, job)

    def grafts_in(self, namespace: str) -> list[Graft]:
        """The valid Grafts that the namespace has stored, in force or not."""
        return []

    def facts(self, namespace: str | None) -> Facts:
        facts = self._facts
        labels, annotations = self._namespace(namespace) or (None, None)
        # That a sidecar is native is no news, and would come back as a warning with every pod.
        reason = "" if facts.native_sidecars is NativeSidecars.YES else facts.sidecar_reason
        return structs.replace(
            facts,
            namespace=namespace,
            namespace_labels=labels,
            namespace_annotations=annotations,
            sidecar_reason=reason,
            namespace_rules=self._rules(namespace),
        )

    def configs(self, namespace: str, refs: Collection[ConfigRef]) -> dict[ConfigRef, ConfigData | None]:
        """Those of `refs` that can be seen. None for one that does not exist."""
        return {}

    def is_behind(self, namespace: str | None, spec_version: tuple[str, int] | None) -> bool:
        """Whether the API server knows a namespace, or a graft's uid and generation, that we do not yet."""
        return False

    def graft_at(self, spec_version: tuple[str, int]) -> Graft | None:
        return None

    def _build_catalog(self) -> Catalog:
        return self._catalog

    def _rules(self, namespace: str | None) -> NamespaceRules | None:
        return None

    def _namespace(self, namespace: str | None) -> NamespaceMetadata | None:
        return None
