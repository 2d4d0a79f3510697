"""Finding the workloads that a command is about."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.discovery import serves
from podgraft.cluster.errors import ForbiddenError, InvalidError, NotFoundError
from podgraft.cluster.other_kinds import unresolved
from podgraft.cluster.resources import TARGETS, Resource, known_resource, resource_of
from podgraft.delivery.keys import ObjectKey
from podgraft.engine.graft.model import Graft
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, controller_of, pod_template, qualified_kind, template_path
from podgraft.kube.packed import pack, unpack
from podgraft.kube.syntax.names import bad_subdomain
from podgraft.live.other_kinds import served

# What a graft without `match.kinds` must be able to list.
USUAL = (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.DAEMON_SETS, resources.CRON_JOBS)
# Nearly every change to a live Pod or Job is refused, so they are looked at only when asked for.
_FROZEN = (resources.PODS, resources.JOBS)
# Most ReplicaSets are old revisions of something else. The server can leave those out.
_NOT_REVISIONS = "!pod-template-hash,!rollouts-pod-template-hash"


class Named(NamedTuple):
    """One workload, by its resource and name."""

    resource: Resource
    name: str


class Wanted(NamedTuple):
    """A target on the command line. Of several kinds, whichever exist are meant."""

    resources: tuple[Resource, ...]
    name: str

    def __str__(self) -> str:
        return f"{','.join(resource.kind.lower() for resource in self.resources)}/{self.name}"

    def label(self, namespace: str) -> str:
        return f"{','.join(resource.kind for resource in self.resources)}/{namespace}/{self.name}"


class Scope(Struct, frozen=True):
    """Where a command looks for workloads."""

    # (None,) stands for all namespaces.
    namespaces: tuple[str | None, ...]
    named: tuple[Wanted, ...] = ()
    selector: str = ""


class Packed(NamedTuple):
    """A workload that waits to be changed, compressed to save memory."""

    resource: Resource
    namespace: str
    name: str
    data: bytes

    @classmethod
    def of(cls, workload: Obj) -> "Packed":
        metadata, data = workload["metadata"], pack(workload)
        return cls(resource_of(workload), metadata["namespace"], metadata["name"], data)

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(
            qualified_kind({"apiVersion": self.resource.api_version, "kind": self.resource.kind}),
            self.namespace,
            self.name,
        )

    def unpack(self) -> Obj:
        return unpack(self.data)


def parse_target(text: str) -> Named:
    """`deploy/web`, as kubectl reads it."""
    kind, slash, name = text.partition("/")
    if not (kind and slash and name):
        raise InputError(f"{text!r} is not a target: write KIND/NAME, such as deploy/web")
    resource = known_resource(kind) or unresolved(kind)
    if resource is None or (resource.plural and resource not in TARGETS):
        kinds = ", ".join(target.kind for target in TARGETS)
        raise InputError(
            f"{kind!r} is not a kind that has pods. Use one of these, or its short name: {kinds}. "
            "Write another project's kind with its group, as in trainer.example.com/nightly"
        )
    if problem := bad_subdomain(name):
        raise InputError(f"the name {problem}")
    return Named(resource, name)


def parse_wanted(texts: Iterable[str]) -> tuple[Wanted, ...]:
    """Targets such as `deploy/web` or `deploy,sts/web`, each once."""
    wanted = []
    for text in texts:
        kinds, slash, name = text.partition("/")
        found = [parse_target(kind + slash + name).resource for kind in kinds.split(",")]
        wanted.append(Wanted(tuple(dict.fromkeys(found)), name))
    return tuple(dict.fromkeys(wanted))


def required_resources(grafts: Iterable[Graft]) -> tuple[Resource, ...]:
    """The kinds that must be listed to find what the grafts match."""
    kinds = {kind for graft in grafts for kind in graft.match.kinds or [usual.kind for usual in USUAL]}
    return tuple(resource for resource in TARGETS if resource.kind in kinds)


async def read_named(client: Client, wanted: Wanted, namespace: str) -> list[Obj]:
    found = [
        await client.find(await served(client, each), wanted.name, namespace) for each in wanted.resources
    ]
    return [workload for workload in found if workload is not None]


async def list_workloads(
    client: Client, scope: Scope, required: Sequence[Resource], on_denied: Callable[[Resource], None]
) -> AsyncIterator[Obj]:
    """Every workload in scope that no other workload controls.

    Kinds beyond `required` are read where the user may, because a graft may have matched them once.
    """
    for resource in TARGETS:
        if resource in _FROZEN and resource not in required:
            continue
        terms = (scope.selector, _NOT_REVISIONS if resource is resources.REPLICA_SETS else "")
        for namespace in scope.namespaces:
            try:
                async for page in client.pages(resource, namespace, labels=",".join(filter(None, terms))):
                    for workload in page.items:
                        if pod_template(workload) is not None and not is_left_to_owner(workload):
                            yield workload
            except InvalidError as error:
                raise InputError(f"-l {scope.selector!r}: {error.message}") from None
            except NotFoundError:
                break
            except ForbiddenError:
                # Authorization comes first, so a kind that is not even installed is forbidden too.
                if resource is resources.ROLLOUTS and not await serves(client, resource):
                    break
                if resource in required:
                    raise
                on_denied(resource)


def matches_nothing(graft: str) -> Finding:
    fix = "check its `match`, and the context and namespace"
    return Finding(Code.NO_MATCH, Severity.WARNING, graft, "", "It matches no workload here.", fix)


def is_left_to_owner(workload: Obj) -> bool:
    owner = controller_of(workload)
    return owner is not None and template_path(owner) is not None
