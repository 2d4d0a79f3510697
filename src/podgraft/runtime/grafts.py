"""The API resources of Graft and ClusterGraft."""

from podgraft.cluster.resources import CLUSTER_GRAFTS, GRAFTS

__all__ = ["CLUSTER_GRAFTS", "GRAFTS"]
