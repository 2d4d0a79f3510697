"""The rights that a change needs. `apply` checks them before its first write, and `hook` grants them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError, NotFoundError
from podgraft.cluster.resources import BY_KIND, PODS, Resource
from podgraft.delivery.health import KINDS_WITH_PODS
from podgraft.diagnose.wording import some
from podgraft.kube.errors import AccessError
from podgraft.live.apply.options import ApplyOptions

ROLLING = tuple(BY_KIND[kind] for kind in KINDS_WITH_PODS)


class Right(NamedTuple):
    """One RBAC permission."""

    verb: str
    resource: Resource
    # None stands for all namespaces, and an empty name for all objects.
    namespace: str | None
    name: str = ""
    subresource: str = ""

    @property
    def what(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else str(self.resource)


def rights_to_change(
    resource: Resource, namespace: str | None, name: str, options: ApplyOptions
) -> Iterator[Right]:
    """What it takes to change a workload, once it has been found."""
    yield Right("get", resource, namespace, name)
    yield Right("patch", resource, namespace, name)
    if options.wait and resource in ROLLING:
        yield Right("list", PODS, namespace)
        if options.restart_stale:
            yield Right("create", PODS, namespace, subresource="eviction")


async def require(client: Client, rights: Iterable[Right]) -> None:
    """Raises AccessError that names all that is missing."""
    answers: dict[Right, bool] = {}

    async def granted(right: Right) -> bool:
        if right not in answers:
            answers[right] = await client.allowed(
                right.verb, right.resource, right.namespace, name=right.name, subresource=right.subresource
            )
        return answers[right]

    missing: dict[tuple[str, str], list[str]] = {}
    try:
        for right in rights:
            lacking = missing.get((right.verb, right.what), ())
            if right.namespace in lacking:
                continue
            # Widest first, so that one answer covers thousands of workloads.
            for wider in (right._replace(namespace=None, name=""), right._replace(name=""), right):
                if await granted(wider):
                    break
            else:
                missing[right.verb, right.what] = [*lacking, str(right.namespace)]
    except (ForbiddenError, NotFoundError):
        # Some gateways do not pass these questions on. The requests themselves will tell.
        return
    if missing:
        lines = [
            f"cannot {verb} {what} in namespace {some(names)}" for (verb, what), names in missing.items()
        ]
        hint = "\nPods are listed to prove the change: --no-wait does without." * (
            ("list", "pods") in missing
        )
        raise AccessError("rights are missing, so nothing was changed:\n  " + "\n  ".join(lines) + hint)
