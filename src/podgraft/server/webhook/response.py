"""What the webhook says to a request."""

from collections.abc import Sequence

from msgspec import Struct

from podgraft.kube.fields.patch import Patch


class AdmissionResponse(Struct, frozen=True):
    """A patch with warnings, or a refusal."""

    patch: Patch = []
    warnings: Sequence[str] = ()
    # Why the request is refused.
    refusal: str = ""


ADMIT = AdmissionResponse()
