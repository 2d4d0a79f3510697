"""Reading what `why` needs. Nothing is written, and the number of requests does not grow with the pods."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ConflictError, ForbiddenError, NotFoundError, UnreachableError
from podgraft.cluster.resources import BY_KIND, Resource
from podgraft.diagnose.rollout.evidence import TELLING_EVENTS, Evidence, own_revisions, pod_selector
from podgraft.diagnose.rollout.pod_failures import required_uses
from podgraft.diagnose.rollout.pod_revisions import take_census
from podgraft.diagnose.rollout.pod_status import condition, created, is_ready
from podgraft.diagnose.why.admission import is_edited
from podgraft.diagnose.why.configs import frozen_files, worth_entering
from podgraft.diagnose.why.file_to_template import file_template, find_written, pending
from podgraft.diagnose.why.inputs import Inside, Question, WhyInputs, container_asked
from podgraft.diagnose.why.missing_variable import is_absent
from podgraft.diagnose.wording import name_of, namespace_of, quoted, some
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, config_data, config_uses
from podgraft.kube.errors import AccessError
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj, controller_of, dig, display_name, pod_template, template_path
from podgraft.kube.versions import parse_version

T = TypeVar("T")

_REVISIONS = {
    "Deployment": resources.REPLICA_SETS,
    "Rollout": resources.REPLICA_SETS,
    "StatefulSet": resources.CONTROLLER_REVISIONS,
    "DaemonSet": resources.CONTROLLER_REVISIONS,
    "CronJob": resources.JOBS,
}
# A process started by exec gets the environment that the container was created with. Process 1 would not
# do: it may be the pause container's, or the node's.
_ENVIRONMENT_READERS = (("cat", "/proc/self/environ"), ("env", "-0"))
_LATEST_JOBS = 10


async def gather_case(client: Client, target: Obj, question: Question) -> WhyInputs:
    return await _Inquiry(client, target, question).run()


class _Inquiry:
    def __init__(self, client: Client, target: Obj, question: Question) -> None:
        self._client, self._target, self._question = client, target, question
        self._namespace = namespace_of(target)
        # What was not checked, by the way to get it checked.
        self._gaps: dict[str, list[str]] = {}

    async def run(self) -> WhyInputs:
        target, written = self._target, self._question.written or ()
        pod = target if target["kind"] == "Pod" else None
        workload = await self._top_owner(target) if pod else target
        pods, revisions = await self._pods_and_revisions(workload)
        evidence = Evidence(workload=workload, now=time.time(), pods=pods, revisions=revisions)
        case = WhyInputs(
            question=self._question,
            evidence=evidence,
            census=take_census(evidence),
            container="",
            pod=pod,
            file=find_written(written, workload["kind"], name_of(workload), self._namespace),
        )
        case = await self._with_surroundings(replace(case, container=container_asked(case)))
        refusal, insides = await asyncio.gather(self._try_update(pod), self._look_inside(case))
        case = await self._with_webhooks(replace(case, update_refusal=refusal, insides=insides))
        namesakes = await self._namesakes(case)
        if pending(case):
            case = replace(case, version=parse_version((await self._client.version())["gitVersion"]))
        gaps = [
            case.finding(Code.NOT_CHECKED, Severity.NOTE, f"Not checked: {some(sorted(what))}.", fix)
            for fix, what in sorted(self._gaps.items())
        ]
        return replace(case, namesakes=namesakes, gaps=gaps)

    async def _optional(self, request: Awaitable[T], what: str, right: str) -> T | None:
        try:
            return await request
        except ForbiddenError:
            self._gaps.setdefault(f"needs the right to {right}", []).append(what)
            return None

    async def _list(
        self, resource: Resource, what: str, *, labels: str = "", fields: str = "", everywhere: bool = False
    ) -> list[Obj] | None:
        namespace = None if everywhere else self._namespace
        # The values of another namespace's Secrets are none of our business.
        bare = resource in (resources.SECRETS, resources.CONFIG_MAPS)

        async def at_once() -> list[Obj]:
            pages = self._client.pages(
                resource, namespace, labels=labels, fields=fields, metadata_only=bare, limit=0
            )
            return [item async for page in pages for item in page.items]

        scope = " in all namespaces" if everywhere else ""
        return await self._optional(at_once(), what, f"list {resource}{scope}")

    async def _top_owner(self, obj: Obj) -> Obj:
        # Nothing is deeper than a pod, its ReplicaSet or Job, and theirs. Owners can form a loop.
        for _ in range(2):
            owner = controller_of(obj)
            if owner is None or not template_path(owner):
                break
            resource = BY_KIND[owner["kind"]]
            request = self._client.find(resource, owner["name"], self._namespace)
            found = await self._optional(request, f"the template of {display_name(owner)}", f"get {resource}")
            if found is None or found["metadata"]["uid"] != owner["uid"] or pod_template(found) is None:
                break
            obj = found
        return obj

    async def _pods_and_revisions(self, workload: Obj) -> tuple[list[Obj] | None, list[Obj] | None]:
        kind, selector = workload["kind"], pod_selector(workload) or ""
        if kind in ("Pod", "PodTemplate"):
            return [], None
        if kind == "CronJob":
            jobs = await self._list(resources.JOBS, "the Jobs and their pods")
            own = own_revisions(Evidence(workload=workload, now=0, revisions=jobs))
            names = ",".join(map(name_of, sorted(own, key=created)[-_LATEST_JOBS:]))
            if not names:
                return [], jobs
            return await self._list(resources.PODS, "the pods", labels=f"job-name in ({names})"), jobs
        pods = self._list(resources.PODS, "the pods", labels=selector)
        if kind not in _REVISIONS:
            return await pods, None
        return await asyncio.gather(pods, self._list(_REVISIONS[kind], "the revisions", labels=selector))

    async def _with_surroundings(self, case: WhyInputs) -> WhyInputs:
        """Add the ConfigMaps and Secrets, and events and nodes where they can explain something."""
        census, pods = case.census, case.pods
        holders = [
            case.template,
            file_template(case) or {},
            *census.current[:1],
            *census.stale[:1],
            *pods[:1],
        ]
        uses = (use for holder in holders for use in config_uses(holder))
        # Every pod is given the cluster's CA by way of a ConfigMap.
        refs = {use.ref for use in uses if not use.user.startswith("kube-api-access-")}
        unplaced = any(condition(pod, "PodScheduled").get("status") == "False" for pod in pods)
        troubled = len(census.current) < census.desired or not all(map(is_ready, pods))
        configs, events, nodes = await asyncio.gather(
            self._configs(sorted(refs)),
            _when(troubled, lambda: self._list(resources.EVENTS, "the events", fields=TELLING_EVENTS)),
            _when(
                unplaced or case.workload["kind"] == "DaemonSet",
                lambda: self._list(resources.NODES, "the nodes' taints"),
            ),
        )
        summaries = {ref: config_data(config) if config else None for ref, config in configs.items()}
        evidence = replace(case.evidence, events=events, nodes=nodes, configs=summaries)
        return replace(case, evidence=evidence, configs=configs)

    async def _configs(self, refs: Iterable[ConfigRef]) -> dict[ConfigRef, Obj | None]:
        found: dict[ConfigRef, Obj | None] = {}

        async def read(ref: ConfigRef) -> None:
            found[ref] = await self._client.find(BY_KIND[ref.kind], ref.name, self._namespace)

        await asyncio.gather(
            *(self._optional(read(ref), " ".join(ref), f"get {BY_KIND[ref.kind]}") for ref in refs)
        )
        return dict(sorted(found.items()))

    async def _try_update(self, pod: Obj | None) -> str:
        """The API server's refusal of a dry run that changes nothing, if it gives one."""
        if pod is None:
            return ""
        request = self._client.patch(resources.PODS, name_of(pod), self._namespace, {}, dry_run=True)
        try:
            await self._optional(request, "whether the pod can be updated", "patch pods (for a dry run)")
        except (ConflictError, NotFoundError):
            pass
        except ApiError as error:
            if isinstance(error, AccessError):
                raise
            return error.message
        return ""

    async def _with_webhooks(self, case: WhyInputs) -> WhyInputs:
        if not (case.update_refusal or is_edited(case)):
            return case
        webhooks = await self._list(resources.MUTATING_WEBHOOKS, "which webhooks are called for the pods")
        if not webhooks:
            return replace(case, webhooks=webhooks)
        request = self._client.get(resources.NAMESPACES, self._namespace)
        namespace = await self._optional(request, "the webhooks' namespace selectors", "get namespaces")
        return replace(case, webhooks=webhooks, namespace_labels=dig(namespace, "metadata", "labels"))

    async def _namesakes(self, case: WhyInputs) -> list[Obj]:
        required = {use.ref for use in required_uses(case.template)}
        sought = [ref for ref, config in case.configs.items() if config is None and ref in required]
        if is_absent(case) or (case.file and not namespace_of(case.file.object) and pending(case)):
            sought.append(ConfigRef(case.workload["kind"], name_of(case.workload)))
        lists = await asyncio.gather(
            *(
                self._list(
                    BY_KIND[kind],
                    f"a {kind} {name} in another namespace",
                    fields=f"metadata.name={name}",
                    everywhere=True,
                )
                for kind, name in sought
            )
        )
        return [obj for found in lists for obj in found or () if namespace_of(obj) != self._namespace]

    async def _look_inside(self, case: WhyInputs) -> list[Inside]:
        if not self._question.look_inside:
            return []
        places = worth_entering(case)
        if not places:
            self._gaps["run this again once a container is running"] = ["the running container"]
        found = await asyncio.gather(
            *(
                self._optional(
                    self._enter(pod, container), "the running container", "get and create pods/exec"
                )
                for pod, container in places
            )
        )
        return [inside for inside in found if inside is not None]

    async def _enter(self, pod: Obj, container: Obj) -> Inside | None:
        async def output(*command: str) -> bytes | None:
            try:
                result = await self._client.exec(name_of(pod), self._namespace, container["name"], command)
            except ForbiddenError:
                raise
            except (ApiError, UnreachableError) as error:
                failures.append(str(error))
                return None
            return None if result.status else result.stdout

        failures: list[str] = []
        for reader in _ENVIRONMENT_READERS:
            if (raw := await output(*reader)) is not None:
                break
        else:
            other = [failure for failure in failures if "executable file not found" not in failure]
            fix = quoted(other[0]) if other else "needs `cat` or `env` in the image"
            self._gaps.setdefault(fix, []).append(f"the inside of container {container['name']}")
            return None
        pairs = (entry.partition("=") for entry in raw.decode(errors="replace").split("\0") if entry)
        paths = [] if self._question.variable else [file.path for file in frozen_files(pod, container)]
        files = {path: data for path in paths if (data := await output("cat", "--", path)) is not None}
        if unread := [path for path in paths if path not in files]:
            self._gaps.setdefault("needs `cat` in the image, and leave to read the file", []).extend(unread)
        return Inside(pod, container, {name: value for name, _, value in pairs}, files)


async def _when(needed: bool, request: Callable[[], Awaitable[T]]) -> T | None:
    return await request() if needed else None
