"""Writes a plan to a live workload, for the command line and the controller alike."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ConflictError, InvalidError, NotFoundError, RejectedError
from podgraft.cluster.resources import resource_of
from podgraft.cluster.retry import retry_delay
from podgraft.engine.plan import Plan
from podgraft.kube.codes import Code
from podgraft.kube.errors import PodgraftError
from podgraft.kube.findings import Action, Finding, Severity
from podgraft.kube.objects import Obj, display_name
from podgraft.live.managed_fields import is_unreleased, release_patch

PlanFunction = Callable[[Obj], Awaitable[Plan]]

# Of any number of writers one wins each round, so this is far more than a crowd of them needs.
_ATTEMPTS = 50


class WriteOutcome(Struct, frozen=True):
    """What came of trying to write a plan to a workload."""

    action: Action
    before: Obj
    # As the server returned it. The same as `before` when nothing was written.
    after: Obj
    plan: Plan
    findings: tuple[Finding, ...]


async def graft_workload(
    client: Client, workload: Obj, planner: PlanFunction, *, dry_run: bool = False
) -> WriteOutcome:
    """Bring one workload to what `planner` wants, in one atomic write, or in none if it is there already.

    `workload` may be a stale copy: after a conflict it is read and planned again.
    """
    for attempt in range(_ATTEMPTS):
        plan = await planner(workload)
        findings = plan.findings
        warnings: list[str] = []
        try:
            after = await _write(client, workload, plan, dry_run, warnings) if plan.patch else workload
        except ConflictError:
            await _back_off(attempt)
        except NotFoundError:
            return WriteOutcome(Action.SKIPPED, workload, workload, plan, ())
        except (InvalidError, RejectedError) as error:
            # The server applies a patch before it compares versions, so a stale one can fail as invalid.
            fresh = await _read(client, workload)
            if fresh is not None and _version(fresh) == _version(workload):
                findings += (_rejected(workload, error),)
                return WriteOutcome(Action.REFUSED, workload, workload, plan, findings)
        else:
            if not dry_run and (plan.patch or (is_unreleased(after) and not plan.refused)):
                findings += await _release(client, after, workload)
            findings += tuple(_warning(workload, text) for text in warnings)
            return WriteOutcome(_action(plan), workload, after, plan, findings)
        if (fresh := await _read(client, workload)) is None:
            return WriteOutcome(Action.SKIPPED, workload, workload, plan, ())
        workload = fresh
    raise PodgraftError(
        f"{display_name(workload)} was changed by someone else during each of {_ATTEMPTS} attempts"
    )


def _action(plan: Plan) -> Action:
    if plan.patch:
        return Action.CHANGED
    if plan.refused:
        return Action.REFUSED
    return Action.UNCHANGED if plan.matched else Action.SKIPPED


async def _write(client: Client, workload: Obj, plan: Plan, dry_run: bool, warnings: list[str]) -> Obj:
    # Set, not tested: a stale version then comes back as a conflict, where a failed test would be a 422.
    guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": _version(workload)}
    return await _patch(client, workload, [*plan.patch, guard], dry_run, warnings)


async def _release(client: Client, after: Obj, before: Obj) -> tuple[Finding, ...]:
    """Give up our managedFields entry. The change is made by now, so a refusal is only a warning."""
    current: Obj | None = after
    refusal = ""
    for attempt in range(_ATTEMPTS):
        if current is None or not (patch := release_patch(current, before)):
            return ()
        try:
            await _patch(client, current, patch, dry_run=False, warnings=[])
        except (ConflictError, InvalidError, NotFoundError, RejectedError) as error:
            refusal = error.message
        else:
            return ()
        await _back_off(attempt)
        tried, current = _version(current), await _read(client, current)
        if current is not None and _version(current) == tried:
            break
    message = (
        f"The owner's next server-side apply may conflict: podgraft could not give up its fields: {refusal}"
    )
    return (
        Finding(
            Code.BREAKS_NEXT_DEPLOY, Severity.WARNING, display_name(after), "", message, "run this again"
        ),
    )


async def _patch(client: Client, workload: Obj, patch: list[Obj], dry_run: bool, warnings: list[str]) -> Obj:
    name, namespace = workload["metadata"]["name"], workload["metadata"]["namespace"]
    return await client.patch(
        resource_of(workload), name, namespace, patch, dry_run=dry_run, strict=True, warnings=warnings
    )


async def _read(client: Client, workload: Obj) -> Obj | None:
    metadata = workload["metadata"]
    return await client.find(resource_of(workload), metadata["name"], metadata["namespace"])


async def _back_off(attempt: int) -> None:
    await asyncio.sleep(retry_delay(attempt, 1, first=0.01))


def _version(workload: Obj) -> str:
    return str(workload["metadata"]["resourceVersion"])


def _warning(workload: Obj, text: str) -> Finding:
    return Finding(
        Code.SERVER_WARNING, Severity.WARNING, display_name(workload), "", f"The API server warns: {text}"
    )


def _rejected(workload: Obj, error: ApiError) -> Finding:
    message = error.message
    # Before a complaint about unknown fields, the server quotes the whole object.
    if (start := message.rfind("strict decoding error")) > 0:
        message = message[start:]
    return Finding(
        Code.REJECTED,
        Severity.ERROR,
        display_name(workload),
        "",
        f"The API server refused the change: {message}",
    )
