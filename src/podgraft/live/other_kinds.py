"""Finds the objects of other projects' kinds in a cluster."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ForbiddenError, InvalidError, NotFoundError
from podgraft.cluster.other_kinds import custom_resources, resolve, unresolved
from podgraft.cluster.resources import Resource
from podgraft.diagnose.rollout.other_kinds import with_usual_status
from podgraft.diagnose.wording import namespace_of, some
from podgraft.engine.graft.model import Graft
from podgraft.engine.record.by_template import TEMPLATE_RECORDS
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.fields.structure import check_workload
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name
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
