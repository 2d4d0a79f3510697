"""Reads what `why` needs to know about one workload.

Nothing is stored in the cluster, and the number of requests does not grow with the pods.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.resources import BY_KIND, Resource, resource_of
from podgraft.diagnose.rollout.evidence import TELLING_EVENTS, pod_selector
from podgraft.diagnose.rollout.pod_status import condition, created, is_ready
from podgraft.diagnose.why.inputs import Question, WhyInputs
from podgraft.diagnose.why.rules.admission import involves_admission
from podgraft.diagnose.why.rules.file_to_template import pending
from podgraft.diagnose.why.rules.late_sidecars import has_grafted_sidecar, run_once_before_podgraft
from podgraft.diagnose.why.rules.missing_variable import is_absent
from podgraft.diagnose.why.rules.values import may_involve_links
from podgraft.diagnose.why.snapshot import REVISION_KINDS, inputs_for, refreshed, sources_needed
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.kube.config import ConfigRef
from podgraft.kube.objects import Obj, controller_of, display_name, pod_template, template_path
from podgraft.kube.other_kinds import KNOWN_KINDS, as_viewed, is_other_kind
from podgraft.kube.syntax.versions import parse_version
from podgraft.live.pods import pods_of_view
from podgraft.live.snapshot import SnapshotReader
from podgraft.live.why.dry_runs import DryRuns
from podgraft.live.why.inside_containers import look_inside
from podgraft.live.why.stored_grafts import with_graft_findings

_LATEST_JOBS = 10


async def read_why_inputs(client: Client, target: Obj, question: Question) -> WhyInputs:
    """`target` is a workload, or a pod that is then judged against the workload that owns it."""
    return await with_graft_findings(client, await _WorkloadReader(client, target, question).run())


class _WorkloadReader:
    """Fills a snapshot with one workload's objects, then makes the requests that a sweep cannot afford."""

    def __init__(self, client: Client, target: Obj, question: Question) -> None:
        self._client, self._target, self._question = client, target, question
        self._namespace = namespace_of(target)
        self._reader = SnapshotReader(client, self._namespace)
        self._snapshot = self._reader.snapshot.namespace(self._namespace)

    async def run(self) -> WhyInputs:
        pod = self._target if self._target["kind"] == "Pod" else None
        workload = await self._top_owner(pod) if pod else self._target
        await self._read_pods_and_revisions(workload)
        inputs = inputs_for(self._snapshot, workload, self._question, pod)
        dry_runs = DryRuns(self._client, self._reader)
        _, refusal, insides = await asyncio.gather(
            self._read_surroundings(inputs),
            dry_runs.update_refusal(pod),
            look_inside(self._client, self._reader, inputs),
        )
        inputs = inputs_for(self._snapshot, workload, self._question, pod)
        inputs = await dry_runs.with_new_pods(replace(inputs, update_refusal=refusal, insides=insides))
        if refusal or involves_admission(inputs):
            await self._reader.read_admission()
            inputs = refreshed(inputs, self._snapshot)
        if run_once_before_podgraft(inputs) and has_grafted_sidecar(inputs):
            inputs = await dry_runs.with_readmitted(inputs)
        namesakes = await self._namesakes(inputs)
        if pending(inputs):
            inputs = replace(inputs, version=parse_version((await self._client.version())["gitVersion"]))
        return replace(inputs, namesakes=namesakes, gaps=self._reader.gaps(display_name(workload)))

    async def _read(self, resource: Resource, what: str, *, labels: str = "", fields: str = "") -> None:
        await self._reader.read(resource, what, labels=labels, fields=fields, limit=0)

    async def _top_owner(self, obj: Obj) -> Obj:
        # Nothing is deeper than a pod, its ReplicaSet or Job, and theirs. Owners can form a loop.
        for _ in range(2):
            owner = controller_of(obj)
            if owner is None or not template_path(owner):
                break
            resource = BY_KIND[owner["kind"]]
            request = self._client.find(resource, owner["name"], self._namespace)
            what = f"the template of {display_name(owner)}"
            found = await self._reader.if_allowed(request, what, f"get {resource}")
            if found is None or found["metadata"]["uid"] != owner["uid"] or pod_template(found) is None:
                break
            obj = found
        return obj

    async def _read_pods_and_revisions(self, workload: Obj) -> None:
        kind, selector = workload["kind"], pod_selector(workload) or ""
        if kind in ("Pod", "PodTemplate"):
            return
        if is_other_kind(kind):
            await self._read_pods_of_view(workload)
            return
        if kind == "CronJob":
            await self._read(resources.JOBS, "the Jobs and their pods")
            jobs = sorted(self._snapshot.evidence_for(workload).revisions or (), key=created)
            if names := ",".join(map(name_of, jobs[-_LATEST_JOBS:])):
                await self._read(resources.PODS, "the pods", labels=f"job-name in ({names})")
            return
        requests = [self._read(resources.PODS, "the pods", labels=selector)]
        for resource in (resources.REPLICA_SETS, resources.CONTROLLER_REVISIONS):
            if resource.kind == REVISION_KINDS.get(kind):
                requests.append(self._read(resource, "the revisions", labels=selector))
        await asyncio.gather(*requests)

    async def _read_pods_of_view(self, view: Obj) -> None:
        pods = await self._reader.if_allowed(pods_of_view(self._client, view), "the pods", "list pods")
        known = KNOWN_KINDS.get(view["kind"])
        if pods or (pods is not None and known and known.rolls):
            for pod in pods:
                self._snapshot.add(pod)
            self._reader.snapshot.listed.add("Pod")
        elif pods is not None:
            self._reader.skip("the pods, as it controls none directly", "ask about a pod, or its controller")

    async def _read_surroundings(self, inputs: WhyInputs) -> None:
        """The ConfigMaps and Secrets, and events and nodes where they can explain something."""
        by_revision, pods = inputs.by_revision, inputs.pods
        requests = [self._read_configs(sources_needed(inputs))]
        if len(by_revision.current) < by_revision.desired or not all(map(is_ready, pods)):
            requests.append(self._read(resources.EVENTS, "the events", fields=TELLING_EVENTS))
        unscheduled = any(condition(pod, "PodScheduled").get("status") == "False" for pod in pods)
        if unscheduled or inputs.workload["kind"] == "DaemonSet":
            requests.append(self._read(resources.NODES, "the nodes' taints"))
        if may_involve_links(inputs):
            requests.append(self._read(resources.SERVICES, "the variables that Services give"))
        await asyncio.gather(*requests)
        kinds = {ref.kind for ref, config in self._snapshot.configs.items() if config is None}
        await asyncio.gather(*(self._read_source_names(BY_KIND[kind]) for kind in sorted(kinds)))

    async def _read_source_names(self, resource: Resource) -> None:
        """A source that is absent may be in another namespace, or have a hash after its name."""
        # The values of other Secrets are none of our business.
        request = self._client.list(resource, metadata_only=True)
        what = f"the {resource.kind}s of other namespaces"
        found = await self._reader.if_allowed(request, what, f"list {resource} in all namespaces")
        if found is None:
            with suppress(ForbiddenError):
                found = await self._client.list(resource, self._namespace, metadata_only=True)
        for obj in found or ():
            self._reader.snapshot.note_source(obj)

    async def _read_configs(self, refs: Iterable[ConfigRef]) -> None:
        async def read(ref: ConfigRef) -> None:
            self._snapshot.configs[ref] = await self._client.find(
                BY_KIND[ref.kind], ref.name, self._namespace
            )

        await asyncio.gather(
            *(self._reader.if_allowed(read(ref), " ".join(ref), f"get {BY_KIND[ref.kind]}") for ref in refs)
        )

    async def _namesakes(self, inputs: WhyInputs) -> list[Obj]:
        """Workloads of the same kind and name in other namespaces, where a change may have gone."""
        if not (
            is_absent(inputs) or (inputs.file and not namespace_of(inputs.file.object) and pending(inputs))
        ):
            return []
        resource, name = resource_of(inputs.workload), name_of(inputs.workload)
        found = await self._reader.if_allowed(
            self._client.list(resource, fields=f"metadata.name={name}"),
            f"a {resource.kind} {name} in another namespace",
            f"list {resource} in all namespaces",
        )
        others = (obj for obj in found or () if namespace_of(obj) != self._namespace)
        return [as_viewed(obj, inputs.workload) for obj in others]
