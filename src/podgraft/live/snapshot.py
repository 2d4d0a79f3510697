"""Lists objects into a snapshot, and notes what the user may not read.

`read_all` makes one paged list for each kind, however many namespaces and workloads there are.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.discovery import serves
from podgraft.cluster.errors import ForbiddenError, NotFoundError
from podgraft.cluster.resources import Resource
from podgraft.diagnose.rollout.evidence import TELLING_EVENTS
from podgraft.diagnose.why.snapshot import ClusterSnapshot
from podgraft.diagnose.why.webhooks import PODGRAFT_WEBHOOKS
from podgraft.diagnose.wording import some
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.live.facts.namespaces import require_namespace

T = TypeVar("T")

# As kubectl's. A page is the most that is ever held as mappings.
_PAGE_SIZE = 500
_WORKLOADS = tuple(resource for resource in resources.TARGETS if resource is not resources.POD_TEMPLATES)
# A cluster serves these in any of three versions, or not at all.
_POLICIES = tuple(
    Resource(
        f"admissionregistration.k8s.io/{version}",
        "MutatingAdmissionPolicy",
        "mutatingadmissionpolicies",
        False,
    )
    for version in ("v1", "v1beta1", "v1alpha1")
)
# Helm keeps every revision of a release in a Secret, and no pod uses those.
_NOT_HELM_RELEASES = "type!=helm.sh/release.v1"


class SnapshotReader:
    """Fills `snapshot` from one namespace, or from all if that is None.

    `on_page` is told how many objects have been read so far.
    """

    def __init__(
        self, client: Client, namespace: str | None, on_page: Callable[[int], None] | None = None
    ) -> None:
        self.snapshot = ClusterSnapshot(time.time())
        self._client, self._namespace, self._on_page = client, namespace, on_page
        self._count = 0
        # The kinds of workload that the cluster has and the user may not list, in the plural.
        self._unlisted: list[str] = []
        # What was not checked, by the way to get it checked.
        self._gaps: dict[str, list[str]] = {}

    def skip(self, what: str, remedy: str) -> None:
        """Note a check that was left out."""
        self._gaps.setdefault(remedy, []).append(what)

    def gaps(self, subject: str = "") -> list[Finding]:
        """A `not-checked` note for each thing that would have let more be checked."""
        return [
            Finding(Code.NOT_CHECKED, Severity.NOTE, subject, "", f"Not checked: {some(sorted(what))}.", fix)
            for fix, what in sorted(self._gaps.items())
        ]

    def unlisted_workloads(self) -> list[Finding]:
        """An error for the kinds of workload that could not be listed, for a command that judges them all."""
        kinds = some(sorted(self._unlisted), 9)
        message = f"The {kinds} could not be listed, so some that lack a graft may be left out."
        return [Finding(Code.NOT_CHECKED, Severity.ERROR, "", "", message)] if self._unlisted else []

    async def if_allowed(self, request: Awaitable[T], what: str, right: str) -> T | None:
        """The request's result, or None and a note that `what` needs `right`."""
        try:
            return await request
        except ForbiddenError:
            self.skip(what, f"needs the right to {right}")
            return None

    async def read(
        self, resource: Resource, what: str, *, labels: str = "", fields: str = "", limit: int = _PAGE_SIZE
    ) -> None:
        """Add a kind's objects to the snapshot. `what` names the checks that need them."""
        everywhere = resource.namespaced and self._namespace is None
        right = f"list {resource}{' in all namespaces' if everywhere else ''}"
        await self.if_allowed(self._list(resource, labels, fields, limit), what, right)

    async def _list(self, resource: Resource, labels: str, fields: str, limit: int) -> None:
        pages = self._client.pages(resource, self._namespace, labels=labels, fields=fields, limit=limit)
        # A kind that is not installed has no objects.
        with suppress(NotFoundError):
            async for page in pages:
                self._count += len(page.items)
                # Emptied, or each list would hold its page while it waits for the next.
                page.items.reverse()
                while page.items:
                    self.snapshot.add(page.items.pop())
                if self._on_page:
                    self._on_page(self._count)
        self.snapshot.listed.add(resource.kind)

    async def read_workloads(self) -> None:
        """Every workload, revision and pod.

        Raises ForbiddenError if not one kind may be listed, and InputError if there is no such namespace.
        """
        # Authorization comes first, so a kind that is not even installed would count as forbidden.
        has_rollouts = await serves(self._client, resources.ROLLOUTS)
        kinds = [resource for resource in _WORKLOADS if has_rollouts or resource is not resources.ROLLOUTS]
        lists = (self.read(each, f"the {each.kind}s") for each in (*kinds, resources.CONTROLLER_REVISIONS))
        await asyncio.gather(*lists)
        if not self.snapshot.listed:
            await self._list(kinds[0], "", "", _PAGE_SIZE)
        self._unlisted = [f"{each.kind}s" for each in kinds if each.kind not in self.snapshot.listed]
        self.snapshot.now = time.time()
        if self._namespace and not self.snapshot.namespaces:
            await require_namespace(self._client, self._namespace)

    async def read_pod_states(self, labels: str) -> None:
        """The workloads with these labels, their pods and the events: what `status` and `restart` judge.

        Raises ForbiddenError without the pods, as nothing could be told.
        """
        await asyncio.gather(
            self.read_workloads(), self.read(resources.EVENTS, "the events", fields=TELLING_EVENTS)
        )
        if "Pod" not in self.snapshot.listed:
            await self._client.list(resources.PODS, self._namespace, metadata_only=True)
        if labels:
            await self.select(labels)

    async def select(self, labels: str) -> None:
        """Narrow the snapshot's workloads to those with these labels. What they own need not have them."""
        kinds = [resource for resource in _WORKLOADS if resource.kind in self.snapshot.listed]
        self.snapshot.selected = set()
        for resource in kinds:
            with suppress(NotFoundError):
                found = await self._client.list(resource, self._namespace, labels=labels, metadata_only=True)
                self.snapshot.selected.update(obj["metadata"]["uid"] for obj in found)

    async def read_admission(self) -> None:
        """The mutating policies and webhooks, and for the webhooks the namespace labels and stored grafts."""
        what = "what edits the pods at admission"
        await self.read(resources.MUTATING_WEBHOOKS, what)
        if resources.MUTATING_WEBHOOKS.kind in self.snapshot.listed:
            await asyncio.gather(*(self.read(resource, what) for resource in _POLICIES))
        registrations = self.snapshot.all_of(resources.MUTATING_WEBHOOKS.kind) or ()
        names = [webhook["name"] for each in registrations for webhook in each.get("webhooks") or ()]
        if not names:
            return
        if any(name.endswith(PODGRAFT_WEBHOOKS) for name in names):
            await asyncio.gather(
                *(
                    self.read(kind, "the stored grafts")
                    for kind in (resources.GRAFTS, resources.CLUSTER_GRAFTS)
                )
            )
        what = "the webhooks' namespace selectors"
        if self._namespace is None:
            await self.read(resources.NAMESPACES, what)
        elif found := await self.if_allowed(
            self._client.find(resources.NAMESPACES, self._namespace), what, "get namespaces"
        ):
            self.snapshot.add(found)

    async def read_all(self) -> ClusterSnapshot:
        """All that `why` needs to judge every workload."""
        # These come first, since only the ConfigMaps and Secrets that they use are kept.
        await self.read_workloads()
        requests = [
            self.read(resources.EVENTS, "the events", fields=TELLING_EVENTS),
            self.read(resources.NODES, "the nodes' taints"),
            self.read(resources.SERVICES, "the variables that Services give"),
            self.read_admission(),
        ]
        used = {ref.kind for namespace in self.snapshot.namespaces.values() for ref in namespace.used}
        if "ConfigMap" in used:
            requests.append(self.read(resources.CONFIG_MAPS, "the ConfigMaps"))
        if "Secret" in used:
            requests.append(self.read(resources.SECRETS, "the Secrets", fields=_NOT_HELM_RELEASES))
        await asyncio.gather(*requests)
        return self.snapshot
