"""Works out what a later step will still do to a manifest, so that `check` does not report what it mends."""

from collections.abc import Sequence
from typing import NamedTuple

from podgraft.kube.objects import Obj, containers, dig, pod_template
from podgraft.manifests.kustomize import Kustomization

_ADDS = ("components", "patches", "patchesJson6902", "patchesStrategicMerge")
_REPLACES = ("replacements", "transformers")


class LaterEdits(NamedTuple):
    """What is still to be done to one object before it reaches the API server."""

    # It is read by kustomize, or is a patch.
    is_unbuilt: bool = False
    # It will be merged with others, so nothing that is absent counts as missing.
    adds: bool = False
    # Any value may be a stand-in for another.
    replaces: bool = False
    # kustomize's `vars`.
    variables: frozenset[str] = frozenset()
    # The images whose tag or digest kustomize sets.
    pinned_images: frozenset[str] = frozenset()

    def fills_in(self, value: object) -> bool:
        """Whether the value holds a variable of kustomize, of envsubst or of a template engine."""
        marks = ("${", "{{", *(f"$({name})" for name in self.variables))
        return isinstance(value, str) and any(mark in value for mark in marks)

    def pins(self, image: str) -> bool:
        return self.replaces or image.removesuffix(":latest") in self.pinned_images


def later_edits(obj: Obj, builds: Sequence[Kustomization]) -> LaterEdits:
    """`builds` are the kustomizations of each build that reads the object's file."""
    if not builds:
        return LaterEdits(True, True) if _looks_like_patch(obj) else LaterEdits()
    images = (image for each in builds for image in each.entries("images"))
    return LaterEdits(
        True,
        adds=any(each.fields.get(field) for each in builds for field in (*_ADDS, *_REPLACES)),
        replaces=any(each.fields.get(field) for each in builds for field in _REPLACES),
        variables=frozenset(str(dig(entry, "name")) for each in builds for entry in each.entries("vars")),
        pinned_images=frozenset(
            str(dig(image, "name")).removesuffix(":latest")
            for image in images
            if dig(image, "digest") or dig(image, "newTag") not in (None, "latest")
        ),
    )


def _looks_like_patch(obj: Obj) -> bool:
    """A patch leaves out what no whole object of its kind can do without."""
    kind, template = obj["kind"], pod_template(obj) or {}
    if obj.get("apiVersion") == "apps/v1" or kind == "Rollout":
        return not dig(obj, "spec", "selector")
    if kind == "CronJob":
        return not dig(obj, "spec", "schedule")
    if not dig(template, "spec", "containers"):
        return True
    has_images = all(container.get("image") for _, container in containers(template))
    return kind != "Pod" and not has_images and not dig(template, "spec", "restartPolicy")
