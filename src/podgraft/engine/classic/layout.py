"""Sorts a pod's containers into sidecars and apps, and works out what the classic form needs for them."""

from collections.abc import Collection

from podgraft.kube.objects import Obj


class Layout:
    """A native template, seen as the sidecars to lower and the apps that they serve."""

    def __init__(self, template: Obj, names: Collection[str], bystanders: Collection[str]) -> None:
        self.spec: Obj = template.get("spec") or {}
        self.inits: list[Obj] = self.spec.get("initContainers") or []
        self.regular: list[Obj] = self.spec.get("containers") or []
        self.sidecars = [container for container in self.inits if container["name"] in names]
        self.gated = [sidecar for sidecar in self.sidecars if sidecar.get("startupProbe")]
        self.apps = [container for container in self.regular if container["name"] not in bystanders]
        self.restart_policy: str = self.spec.get("restartPolicy") or "Always"
        # The pod is meant to end, as a Job's is.
        self.finite = self.restart_policy != "Always"
        # One container can see another's processes. A pod may opt out with an explicit false.
        self.sees_processes = (
            bool(self.spec.get("hostPID")) or self.spec.get("shareProcessNamespace") is not False
        )
        self.starts_sharing = not self.spec.get("hostPID") and self.spec.get("shareProcessNamespace") is None
        self.needs_helper = self.sees_processes or bool(self.gated)

    def outlived_by(self, sidecar: Obj) -> list[str]:
        """The containers that end before it: the apps, and the sidecars that started later."""
        return names_of([*self.apps, *self.sidecars[self.sidecars.index(sidecar) + 1 :]])

    def inits_behind(self, sidecar: Obj) -> list[Obj]:
        """The init containers that stay, and that used to start after it."""
        return [c for c in self.inits[self.inits.index(sidecar) + 1 :] if c not in self.sidecars]


def names_of(containers: list[Obj]) -> list[str]:
    return [container["name"] for container in containers]
