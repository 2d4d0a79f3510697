"""The API resources of Graft and ClusterGraft."""

from podgraft.cluster.resources import Resource
from podgraft.engine.graft.model import API_VERSION

GRAFTS = Resource(API_VERSION, "Graft", "grafts")
CLUSTER_GRAFTS = Resource(API_VERSION, "ClusterGraft", "clustergrafts", namespaced=False)
