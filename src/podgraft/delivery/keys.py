"""The short name by which a workload or pod is known during a delivery."""

from typing import NamedTuple


class ObjectKey(NamedTuple):
    """A workload's or pod's kind, namespace and name. It prints as `Deployment/shop/web`."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)
