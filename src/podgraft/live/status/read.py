"""Reads the stored grafts and what `serve` knows of each namespace, and judges a snapshot's workloads."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from functools import partial

from msgspec import structs

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.discovery import serves
from podgraft.cluster.errors import ForbiddenError, NotFoundError
from podgraft.cluster.resources import Resource
from podgraft.delivery.dropped_values import EarlierRevision, earlier_revision
from podgraft.delivery.keys import stored_graft_id
from podgraft.delivery.settings import ServeSettings, settings_of
from podgraft.delivery.stored import Catalog, StoredGraft, read_stored
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_status import condition, moment
from podgraft.diagnose.why.snapshot import ClusterSnapshot
from podgraft.diagnose.why.webhooks import PODGRAFT_WEBHOOKS
from podgraft.engine.graft.model import Graft, GraftId, TargetMode
from podgraft.engine.inputs import Facts
from podgraft.engine.record.format import RecordError
from podgraft.kube.codes import Code
from podgraft.kube.fields.structure import closest
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.live.facts.configs import ConfigReader
from podgraft.live.facts.namespace_rules import NamespaceRulesReader
from podgraft.live.facts.namespaces import NamespaceReader, needs_namespace
from podgraft.live.facts.sidecar_support import probe_sidecar_support
from podgraft.live.status.judge import judge_workload
from podgraft.live.status.model import GraftContext, GraftStatus, KnownGraft
from podgraft.live.status.plans import can_tell_replicas_apart


class GraftReader:
    """The grafts of one namespace, or of all if that is None. Its requests do not grow with the workloads."""

    def __init__(self, client: Client, namespace: str | None) -> None:
        self._client, self._namespace = client, namespace
        self.configs = ConfigReader(client, recheck_absent=False)
        self.known: list[KnownGraft] = []
        self.settings = ServeSettings()
        self.is_registered: bool | None = None
        # Grafts that do not parse, damaged records, and checks that were left out.
        self.findings: list[Finding] = []
        # Those that cannot be judged, each with its namespace.
        self._unknown: list[tuple[str, GraftId]] = []
        self._unlisted: list[Resource] = []
        self._facts = Facts()
        self._namespaces = NamespaceReader(client)
        self._rules = NamespaceRulesReader(client)
        self._contexts: dict[str, GraftContext] = {}

    async def read(self, previews: Sequence[Graft] = ()) -> None:
        """Each of `previews` takes the place of the stored graft of its name."""
        lists = await asyncio.gather(*map(self._list, (resources.CLUSTER_GRAFTS, resources.GRAFTS)))
        objects = [obj for found in lists for obj in found]
        if not (objects or previews):
            return
        await self._read_registration()
        in_force: dict[tuple[str | None, GraftId], EarlierRevision] = {}
        for obj in objects:
            # What the server's own settings make of it, its status says.
            stored = read_stored(obj, None, allow_unknown_fields=True, namespaced_cel=True)
            name = stored_graft_id(stored.namespace, stored.name)
            if not any(each.id == name and each.namespace in (None, stored.namespace) for each in previews):
                self._keep(obj, stored)
            elif (served := stored.served.get(stored.delivery.revision)) and served.target is TargetMode.PODS:
                in_force[served.namespace, name] = EarlierRevision(served)
        self.known += (KnownGraft(each, earlier=in_force.get((each.namespace, each.id))) for each in previews)
        grafts = [known.graft for known in self.known]
        version = await self._client.kube_version()
        self._facts = Facts(helper_image=self.settings.helper_image, kube_version=version)
        if any(graft.has_sidecars for graft in grafts):
            support = await probe_sidecar_support(self._client)
            self._facts = structs.replace(self._facts, native_sidecars=support.native)
        await self._read_namespaces([graft for graft in grafts if needs_namespace(graft)])

    def findings_about(self, asked: Collection[str], met: Collection[str] = ()) -> list[Finding]:
        """The findings that bear on the grafts with these names, or on all if there are none.

        `met` are the grafts that workloads were found to have.
        """
        found = [f for f in self.findings if not (asked and f.grafts) or set(asked).intersection(f.grafts)]
        for resource in sorted(self._unlisted, key=str):
            severity = self._severity_of_unlisted(resource.kind, asked, met)
            message = f"Not checked: the {resource.kind}s."
            if severity is not Severity.NOTE:
                message += " Pods may lack one, or its newest revision."
            everywhere = " in all namespaces" * (resource.namespaced and self._namespace is None)
            fix = f"needs the right to list {resource}{everywhere}"
            found.append(Finding(Code.NOT_CHECKED, severity, "", "", message, fix))
        return found

    def _severity_of_unlisted(self, kind: str, asked: Collection[str], met: Collection[str]) -> Severity:
        """An error if the question may be about a graft of this kind.

        No right in a namespace lets its users list ClusterGrafts. So for them it is a warning, as long as
        they ask about their namespace, or about a name that is one of its Grafts'.
        """
        stored = set(asked) - {str(known.graft.id) for known in self.known if known.stored is None}
        if asked and not any(name.startswith(f"{kind}/") for name in stored):
            return Severity.NOTE
        seen = {*met, *(str(known.graft.id) for known in self.known)}
        is_answered = not asked or any(name.startswith("Graft/") for name in seen.intersection(asked))
        is_tenant = self._namespace is not None and self._unlisted == [resources.CLUSTER_GRAFTS]
        return Severity.WARNING if is_tenant and is_answered else Severity.ERROR

    def not_found(self, wanted: Collection[str], message: str, others: Collection[str] = ()) -> list[Finding]:
        """The error for a graft that was not met, unless it may be among those that could not be listed.

        `others` are further grafts that the user may have meant.
        """
        kinds, name = {each.partition("/")[0] for each in wanted}, max(wanted).partition("/")[2]
        names = {*others, *(str(known.graft.id) for known in self.known)}
        by_name = {each.partition("/")[2]: each.lower() for each in sorted(names)}
        near = closest(name, by_name)
        if not near and any(resource.kind in kinds for resource in self._unlisted):
            return []
        fix = f"did you mean {by_name[near]}?" if near else "check the name, and the context and namespace"
        return [Finding(Code.NOT_FOUND, Severity.ERROR, max(wanted), "", message, fix)]

    async def context(self, namespace: str) -> GraftContext:
        if namespace not in self._contexts:
            near = (known for known in self.known if known.graft.namespace in (None, namespace))
            grafts = {k.graft.id: k for k in near if k.graft.target is not TargetMode.ON_REQUEST}
            served = {} if namespace in self.settings.excluded_namespaces else grafts
            facts = self._namespaces.add_to(structs.replace(self._facts, namespace=namespace), namespace)
            if served:
                kinds = [resource.kind for resource in resources.NAMESPACE_RULES]
                rules, unread = await self._rules.read(namespace, kinds)
                facts = structs.replace(facts, namespace_rules=rules)
                self.findings += unread
            self._contexts[namespace] = GraftContext(
                grafts=grafts,
                catalog=Catalog(known.graft for known in served.values()),
                facts=facts,
                settings=self.settings,
                is_registered=self.is_registered,
                unknown=[graft for home, graft in self._unknown if home in ("", namespace)],
                unlisted_kinds=[resource.kind for resource in self._unlisted],
                tells_replicas_apart=any(can_tell_replicas_apart(known.graft) for known in served.values()),
            )
        return self._contexts[namespace]

    async def judge(self, evidence: Evidence) -> list[GraftStatus]:
        namespace = evidence.workload["metadata"]["namespace"]
        work = partial(judge_workload, await self.context(namespace), evidence)
        try:
            return await self.configs.supply(namespace, work)
        except RecordError as error:
            self.note_damaged(evidence.workload, error)
            return []

    def note_damaged(self, workload: Obj, error: RecordError) -> None:
        name, message = display_name(workload), f"Its grafts are not known: {error}."
        self.findings.append(Finding(Code.DAMAGED_RECORD, Severity.ERROR, name, "", message, error.fix))

    def damage_of(self, workload: Obj) -> Finding | None:
        """The error for a workload that could not be judged because of its record."""
        wanted = Code.DAMAGED_RECORD, display_name(workload)
        return next((found for found in self.findings if (found.code, found.object) == wanted), None)

    async def judge_all(self, snapshot: ClusterSnapshot) -> AsyncIterator[tuple[Evidence, list[GraftStatus]]]:
        for _, namespace in sorted(snapshot.namespaces.items()):
            for workload in namespace.workloads():
                evidence = namespace.evidence_for(workload)
                yield evidence, await self.judge(evidence)

    async def _list(self, resource: Resource) -> list[Obj]:
        try:
            return await self._client.list(resource, self._namespace if resource.namespaced else None)
        except NotFoundError:
            return []
        except ForbiddenError:
            # Authorization comes first, so a kind that is not even installed is forbidden too.
            if await serves(self._client, resource):
                self._unlisted.append(resource)
            return []

    async def _read_registration(self) -> None:
        with suppress(ForbiddenError):
            ours = [
                registration
                for registration in await self._client.list(resources.MUTATING_WEBHOOKS)
                if any(
                    each["name"].endswith(PODGRAFT_WEBHOOKS) for each in registration.get("webhooks") or ()
                )
            ]
            self.is_registered = bool(ours)
            self.settings = settings_of(ours[0]) if ours else self.settings

    def _keep(self, obj: Obj, stored: StoredGraft) -> None:
        graft = stored_graft_id(stored.namespace, stored.name)
        ready = condition(obj, "Ready")
        is_rejected = (ready.get("reason"), ready.get("observedGeneration")) == ("Invalid", stored.generation)
        if stored.graft is None or is_rejected:
            self._unknown.append((stored.namespace, graft))
            code = Code.INVALID
            message = f"It is not valid, so no pod gets it: {stored.problem or ready.get('message')}"
            if (ready.get("status"), ready.get("observedGeneration")) == ("True", stored.generation):
                # The server is newer, or has an optional library that is not installed here.
                code = Code.NOT_CHECKED
                message = f"The server accepts it, but this podgraft cannot read it: {stored.problem}"
            self.findings.append(
                Finding(code, Severity.ERROR, display_name(obj), "", message, "", (str(graft),))
            )
            return
        since = max(stored.edited_at, moment(ready.get("lastTransitionTime")))
        self.known.append(KnownGraft(stored.graft, stored, since, earlier_revision(stored)))

    async def _read_namespaces(self, needing: Sequence[Graft]) -> None:
        try:
            await self._namespaces.read(self._namespace)
        except ForbiddenError:
            self._unknown += ((graft.namespace or "", graft.id) for graft in needing)
            for name in (str(graft.id) for graft in needing):
                message = f"Not checked: {name}, which goes by the namespace's labels or annotations."
                fix = "needs the right to read namespaces"
                self.findings.append(
                    Finding(Code.NOT_CHECKED, Severity.ERROR, name, "", message, fix, (name,))
                )
