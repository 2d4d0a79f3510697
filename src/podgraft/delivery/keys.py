"""The short names by which a workload, a pod or a stored graft is known during a delivery."""

from typing import NamedTuple

from podgraft.engine.graft.claims import GraftId, Source


class ObjectKey(NamedTuple):
    """A workload's or pod's kind, namespace and name. It prints as `Deployment/shop/web`."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


def stored_graft_id(namespace: str, name: str) -> GraftId:
    """The namespace of a ClusterGraft is empty."""
    return GraftId(name, Source.CONTROLLER, cluster=not namespace)


def graft_key(graft: GraftId, namespace: str) -> tuple[str, str]:
    """Where the graft that reaches an object of this namespace is stored."""
    return "" if graft.cluster else namespace, graft.name
