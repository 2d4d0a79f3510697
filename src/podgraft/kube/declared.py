"""What an object says about who deploys it and what they declared: last-applied and `managedFields`."""

from podgraft.kube.objects import Obj, dig

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
HELM_RELEASE = "meta.helm.sh/release-name"


def is_deployed_by_merging(obj: Obj) -> bool:
    """Whether someone deploys it with `kubectl apply`, server-side apply or Helm."""
    annotations = dig(obj, "metadata", "annotations") or {}
    entries = dig(obj, "metadata", "managedFields") or ()
    return LAST_APPLIED in annotations or HELM_RELEASE in annotations or any(map(is_apply_entry, entries))


def is_apply_entry(entry: Obj) -> bool:
    """Whether a `managedFields` entry is that of a server-side apply to the object itself."""
    return dig(entry, "operation") == "Apply" and not entry.get("subresource")
