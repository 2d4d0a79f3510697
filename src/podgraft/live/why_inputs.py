"""Reads what `why` needs to know about one workload.

Nothing is stored in the cluster, and the number of requests does not grow with the pods.
"""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ConflictError, NotFoundError
from podgraft.cluster.resources import BY_KIND, Resource
from podgraft.diagnose.rollout.evidence import TELLING_EVENTS, pod_selector
from podgraft.diagnose.rollout.pod_failures import required_uses
from podgraft.diagnose.rollout.pod_status import condition, created, is_ready
from podgraft.diagnose.why.admission import is_edited
from podgraft.diagnose.why.file_to_template import pending
from podgraft.diagnose.why.inputs import Question, WhyInputs
from podgraft.diagnose.why.missing_variable import is_absent
from podgraft.diagnose.why.snapshot import REVISION_KINDS, inputs_for, sources_needed
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.kube.config import ConfigRef
from podgraft.kube.errors import AccessError
from podgraft.kube.objects import Obj, controller_of, display_name, pod_template, template_path
from podgraft.kube.versions import parse_version
from podgraft.live.inside_containers import look_inside
from podgraft.live.snapshot import SnapshotReader

_LATEST_JOBS = 10


async def read_why_inputs(client: Client, target: Obj, question: Question) -> WhyInputs:
    """`target` is a workload, or a pod that is then judged against the workload that owns it."""
    return await _WorkloadReader(client, target, question).run()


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
        _, refusal, insides = await asyncio.gather(
            self._read_surroundings(inputs),
            self._try_update(pod),
            look_inside(self._client, self._reader, inputs),
        )
        inputs = inputs_for(self._snapshot, workload, self._question, pod)
        inputs = replace(inputs, update_refusal=refusal, insides=insides)
        if refusal or is_edited(inputs):
            await self._reader.read_webhooks()
            webhooks = self._reader.snapshot.all_of(resources.MUTATING_WEBHOOKS.kind)
            inputs = replace(inputs, webhooks=webhooks, namespace_labels=self._snapshot.labels)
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

    async def _read_surroundings(self, inputs: WhyInputs) -> None:
        """The ConfigMaps and Secrets, and events and nodes where they can explain something."""
        census, pods = inputs.census, inputs.pods
        requests = [self._read_configs(sources_needed(inputs))]
        if len(census.current) < census.desired or not all(map(is_ready, pods)):
            requests.append(self._read(resources.EVENTS, "the events", fields=TELLING_EVENTS))
        unscheduled = any(condition(pod, "PodScheduled").get("status") == "False" for pod in pods)
        if unscheduled or inputs.workload["kind"] == "DaemonSet":
            requests.append(self._read(resources.NODES, "the nodes' taints"))
        await asyncio.gather(*requests)

    async def _read_configs(self, refs: Iterable[ConfigRef]) -> None:
        async def read(ref: ConfigRef) -> None:
            self._snapshot.configs[ref] = await self._client.find(
                BY_KIND[ref.kind], ref.name, self._namespace
            )

        await asyncio.gather(
            *(self._reader.if_allowed(read(ref), " ".join(ref), f"get {BY_KIND[ref.kind]}") for ref in refs)
        )

    async def _try_update(self, pod: Obj | None) -> str:
        """The API server's refusal of a dry run that changes nothing, if it gives one."""
        if pod is None:
            return ""
        request = self._client.patch(resources.PODS, name_of(pod), self._namespace, {}, dry_run=True)
        try:
            await self._reader.if_allowed(
                request, "whether the pod can be updated", "patch pods (for a dry run)"
            )
        except (ConflictError, NotFoundError):
            pass
        except ApiError as error:
            if isinstance(error, AccessError):
                raise
            return error.message
        return ""

    async def _namesakes(self, inputs: WhyInputs) -> list[Obj]:
        """Objects in other namespaces that are named like the workload, or like a source that it lacks."""
        required = {use.ref for use in required_uses(inputs.template)}
        sought = [ref for ref, config in inputs.configs.items() if config is None and ref in required]
        if is_absent(inputs) or (inputs.file and not namespace_of(inputs.file.object) and pending(inputs)):
            sought.append(ConfigRef(inputs.workload["kind"], name_of(inputs.workload)))
        lists = await asyncio.gather(*(self._named(BY_KIND[kind], name) for kind, name in sought))
        return [obj for found in lists for obj in found or () if namespace_of(obj) != self._namespace]

    async def _named(self, resource: Resource, name: str) -> list[Obj] | None:
        # The values of another namespace's Secrets are none of our business.
        bare = resource in (resources.SECRETS, resources.CONFIG_MAPS)
        request = self._client.list(resource, fields=f"metadata.name={name}", metadata_only=bare)
        what = f"a {resource.kind} {name} in another namespace"
        return await self._reader.if_allowed(request, what, f"list {resource} in all namespaces")
