"""The API resources of Graft and ClusterGraft."""

from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS
from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.parse import GraftError

__all__ = ["CLUSTER_GRAFTS", "GRAFTS"]


def refuse_namespaced_cel(graft: Graft) -> None:
    """Raise GraftError for CEL in a namespace's own Graft.

    The library does not limit the memory of an expression, so its author could stop a process that all
    namespaces share.
    """
    dynamic = None if graft.id.cluster else graft.dynamic
    if dynamic and dynamic.uses_cel:
        reason = "only a ClusterGraft may use CEL here: an administrator can set namespacedCel in the chart"
        raise GraftError((dynamic.when or dynamic.expressions[0]).position, reason)
