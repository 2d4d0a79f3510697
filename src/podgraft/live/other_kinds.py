"""Finds the objects of other projects' kinds in a cluster, and reads what proves a change to one."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ForbiddenError, InvalidError, NotFoundError
from podgraft.cluster.other_kinds import custom_resources, resolve, unresolved
from podgraft.cluster.resources import PODS, Resource
from podgraft.diagnose.rollout.evidence import Evidence, pod_selector
from podgraft.diagnose.rollout.other_kinds import judge_other_kind, pods_of, unproved, with_usual_status
from podgraft.diagnose.rollout.status import RolloutStatus
from podgraft.diagnose.wording import namespace_of, some
from podgraft.engine.graft.claims import Claim
from podgraft.engine.graft.model import Graft
from podgraft.engine.other_kinds import records_operation
from podgraft.engine.record.by_template import TEMPLATE_RECORDS
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.fields.patch import Patch, format_pointer
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.structure import check_workload
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template, qualified_kind, template_path
from podgraft.kube.other_kinds import KNOWN_KINDS, find_templates, is_other_kind, place_of, value_at, view_of

_LISTS_AT_ONCE = 8

ReportFindings = Callable[[Sequence[Finding]], None]


async def served(client: Client, resource: Resource) -> Resource:
    """The resource that the user named. Raises InputError if the cluster has none of that name."""
    if (found := await resolve(client, resource)) is None:
        raise InputError(f"this cluster has no namespaced kind {resource.kind}.{resource.group}")
    return found


async def list_named_kinds(
    client: Client,
    grafts: Iterable[Graft],
    namespaces: Sequence[str | None],
    selector: str,
    report: ReportFindings,
) -> AsyncIterator[Obj]:
    """The objects of the other kinds that the grafts name."""
    naming = {kind: graft for graft in grafts for kind in graft.match.kinds if is_other_kind(kind)}
    for kind, graft in naming.items():
        resource = (wanted := unresolved(kind)) and await resolve(client, wanted)
        if resource is None or f"{resource.kind}.{resource.group}" != kind:
            message = f"This cluster has no namespaced kind {kind}."
            fix = f"write {resource.kind}.{resource.group}" if resource else "see kubectl api-resources"
            report([Finding(Code.NO_MATCH, Severity.WARNING, str(graft.id), "", message, fix)])
            continue
        for namespace in namespaces:
            try:
                async for page in client.pages(resource, namespace, labels=selector):
                    for obj in page.items:
                        yield obj
            except InvalidError as error:
                raise InputError(f"-l {selector!r}: {error.message}") from None


async def list_recorded(
    client: Client, namespaces: Sequence[str | None], selector: str, report: ReportFindings
) -> list[Obj]:
    """The objects of any other kind that have a record. Without the graft, any kind may be one of its own."""
    missed: list[str] = []
    limit = asyncio.Semaphore(_LISTS_AT_ONCE)

    async def recorded(resource: Resource, namespace: str | None) -> list[Obj | None]:
        async with limit:
            try:
                pages = client.pages(resource, namespace, labels=selector, metadata_only=True)
                marked = [obj async for page in pages for obj in page.items if has_template_records(obj)]
                return [
                    await client.find(resource, obj["metadata"]["name"], namespace_of(obj)) for obj in marked
                ]
            except NotFoundError:
                return []
            except ApiError as error:
                # Most users may not list most kinds, and then have hardly grafted them.
                if (
                    not isinstance(error, ForbiddenError)
                    or f"{resource.kind}.{resource.group}" in KNOWN_KINDS
                ):
                    missed.append(str(resource))
                return []

    resources = await custom_resources(client, missed.append)
    lists = await asyncio.gather(
        *(recorded(each, namespace) for each in resources for namespace in namespaces)
    )
    if missed:
        message = f"Not looked at, as they could not be listed: {some(sorted(missed), 9)}."
        report([Finding(Code.NOT_CHECKED, Severity.NOTE, "", "", message)])
    return [obj for found in lists for obj in found if obj]


def has_template_records(obj: Obj) -> bool:
    return dig(obj, "metadata", "annotations", TEMPLATE_RECORDS) is not None


def same_templates(left: Obj, right: Obj) -> bool:
    """Whether two versions of a workload, or of an object of another kind, have equal pod templates."""
    if template_path(left) is not None:
        return pod_template(left) == pod_template(right)
    return _templates(left) == _templates(right)


def _templates(obj: Obj) -> dict[Position, Obj]:
    return {position: value_at(obj, position) for position in find_templates(obj)}


def restoring_patch(live: Obj, before: Obj, after: Obj) -> Patch:
    """Back to the templates and records of `before`. Empty if someone has edited them since `after`."""
    if not same_templates(live, after):
        return []
    now = _templates(live)
    patch = [
        {"op": "replace", "path": format_pointer(position), "value": template}
        for position, template in _templates(before).items()
        if now.get(position) != template
    ]
    was, has = (dig(obj, "metadata", "annotations", TEMPLATE_RECORDS) for obj in (before, live))
    return patch + [records_operation(live, was)] * (was != has)


def view_asked(obj: Obj, container: str) -> Obj:
    """The view of the object's only template, or of the only one with that container. Raises InputError."""
    positions = find_templates(obj)
    if len(positions) > 1 and container:
        lists = {at: value_at(obj, at)["spec"]["containers"] for at in positions}
        positions = [
            at for at in positions if any(dig(c, "name") == container for c in lists[at])
        ] or positions
    if len(positions) != 1:
        places = some(place_of(obj, position) for position in positions)
        raise InputError(
            f"{display_name(obj)} has several pod templates ({places}): "
            "pick one by a container of its own with -c, or ask about a pod"
            if positions
            else f"{display_name(obj)} has no pod template: ask about one of its pods"
        )
    view = view_of(obj, positions[0])
    check_workload(view)
    return with_usual_status(view)


async def read_pods(client: Client, view: Obj) -> list[Obj]:
    """The pods of the object that a view stands for, as far as they can be told."""
    return pods_of(view, await client.list(PODS, namespace_of(view), labels=pod_selector(view) or ""))


class OtherKindRollout:
    """Judges one object each time that the wait asks. `before` is the object as it was before the change."""

    def __init__(self, client: Client, before: Obj, claims: Sequence[Claim]) -> None:
        self._client, self._before, self._claims = client, before, claims
        self._known = KNOWN_KINDS.get(qualified_kind(before))
        self._had_pods = False

    async def judge(self, obj: Obj) -> RolloutStatus:
        if self._known and not self._known.rolls:
            return unproved(obj, "only the pods that it starts from now on get it", Severity.NOTE)
        positions = find_templates(obj)
        if len(positions) != 1 or positions != find_templates(self._before):
            return unproved(obj, "it has several templates, and a pod does not say which one made it")
        view = with_usual_status(view_of(obj, positions[0]))
        try:
            pods = await read_pods(self._client, view)
        except ForbiddenError:
            return unproved(obj, "that takes `list` on pods")
        self._had_pods |= bool(pods)
        if not (self._known or self._had_pods):
            return unproved(obj, "it controls none directly, and podgraft does not know how it makes them")
        before = pod_template(view_of(self._before, positions[0])) or {}
        return judge_other_kind(Evidence(workload=view, now=time.time(), pods=pods), before, self._claims)
