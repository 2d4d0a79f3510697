"""A marker in `managedFields` that shows whether the owner has applied the workload since podgraft's write.

podgraft hands a field that it changed back to its manager, so that the owner's next server-side apply meets
no conflict. If that apply sets the very value that the graft set, it changes nothing and leaves no trace. So
podgraft adds to the owner's entry a field that no object has. Any apply replaces the entry, and the marker
with it.
"""

from podgraft.kube.fields.patch import Patch, format_pointer
from podgraft.kube.objects import Obj
from podgraft.kube.ownership.declared import template_appliers

MARKER = "f:podgraft.dev/not-applied-since"


def has_marker(entry: Obj) -> bool:
    return MARKER in entry["fieldsV1"]


def marker_patch(obj: Obj, *, wanted: bool) -> Patch:
    """The patch that gives each applier of the template the marker, or takes it away."""
    patch: Patch = []
    for index, entry in template_appliers(obj).items():
        if has_marker(entry) != wanted:
            pointer = format_pointer(("metadata", "managedFields", index, "fieldsV1", MARKER))
            patch.append(
                {"op": "add", "path": pointer, "value": {}} if wanted else {"op": "remove", "path": pointer}
            )
    return patch
