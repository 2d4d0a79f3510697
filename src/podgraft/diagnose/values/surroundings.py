"""What the value rules know about the objects around a workload: from a cluster, or from a set of files."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct

from podgraft.kube.config import ConfigRef
from podgraft.kube.objects import Obj
from podgraft.kube.pod.service_links import ServiceLink


class PlacedRef(NamedTuple):
    """A ConfigMap or Secret, with its namespace. That is empty if its file names none."""

    ref: ConfigRef
    namespace: str


class Surroundings(Struct, frozen=True, kw_only=True):
    """The ConfigMaps, Secrets and Services that are known. Files show only some of those that exist."""

    # The sources that the pod can see. None means known to be absent; one left out was not seen.
    configs: Mapping[ConfigRef, Obj | None] = {}
    # Sources in any namespace, among which to look for the one that a reference missed.
    nearby: Collection[PlacedRef] = ()
    # The variables that the namespace's Services give, by name.
    links: Mapping[str, ServiceLink] = {}
