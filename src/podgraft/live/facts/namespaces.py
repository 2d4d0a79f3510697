"""Reads the labels and annotations of namespaces, for one command."""

from contextlib import suppress

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.resources import NAMESPACES
from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts
from podgraft.engine.match import NAMESPACE_NAME
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.selectors import selector_keys


def needs_namespace(graft: Graft) -> bool:
    """Whether a plan with the graft reads the Namespace object: its labels, or its annotations."""
    selects_by_labels = selector_keys(graft.match.namespace_selector or {}) - {NAMESPACE_NAME}
    return graft.reads_namespace or bool(selects_by_labels)


async def require_namespace(client: Client, name: str) -> None:
    """Raise InputError if it is known to be absent. A list in a mistyped namespace is merely empty."""
    with suppress(ForbiddenError):
        if not await client.find(NAMESPACES, name, metadata_only=True):
            raise InputError(f"there is no namespace {name}")


class NamespaceReader:
    """Keeps what it has read."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._metadata: dict[str, Obj] = {}

    async def read(self, namespace: str | None) -> None:
        """One namespace, or all for None. Raises ForbiddenError."""
        if namespace is None:
            found = await self._client.list(NAMESPACES, metadata_only=True)
        else:
            one = await self._client.find(NAMESPACES, namespace, metadata_only=True)
            found = [one] if one else []
        self._metadata |= {each["metadata"]["name"]: each["metadata"] for each in found}

    def knows(self, namespace: str) -> bool:
        return namespace in self._metadata

    def add_to(self, facts: Facts, namespace: str) -> Facts:
        """The facts with the namespace's labels and annotations, if it has been read."""
        if not self.knows(namespace):
            return facts
        labels, annotations = (self._metadata[namespace].get(key) or {} for key in ("labels", "annotations"))
        return structs.replace(facts, namespace_labels=labels, namespace_annotations=annotations)
