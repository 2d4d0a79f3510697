"""What the API server asks in a review, and what the webhook answers."""

from collections.abc import Sequence

from msgspec import Struct

from podgraft.kube.fields.patch import Patch
from podgraft.kube.findings import Finding, gravest_first
from podgraft.kube.objects import Obj

# The API server cuts warnings short once they pass 4096 characters in all.
_MOST_WARNINGS, _LONGEST_WARNING = 10, 400


class AdmissionOptions(Struct, rename="camel"):
    """The part of a request's options that says who writes."""

    field_manager: str = ""


class AdmissionRequest(Struct, rename="camel"):
    """The fields of an AdmissionReview's request that podgraft reads."""

    uid: str
    operation: str
    namespace: str | None = None
    sub_resource: str | None = None
    object: Obj | None = None
    old_object: Obj | None = None
    options: AdmissionOptions | None = None
    dry_run: bool | None = None


class AdmissionResponse(Struct, frozen=True):
    """A patch with warnings, or a refusal."""

    patch: Patch = []
    warnings: Sequence[str] = ()
    # Why the request is refused.
    refusal: str = ""


ADMIT = AdmissionResponse()


def as_warnings(findings: Sequence[Finding]) -> list[str]:
    return [f"podgraft: {line}"[:_LONGEST_WARNING] for line in as_lines(findings)]


def as_lines(findings: Sequence[Finding]) -> list[str]:
    """The gravest first. The API server drops a warning that holds a control character."""
    gravest = gravest_first(findings)
    lines = []
    for found in gravest[:_MOST_WARNINGS]:
        text = ": ".join(filter(None, [found.code, found.path, found.message.rstrip(".")]))
        text += f" ({found.fix})" if found.fix else ""
        lines.append(text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text))
    return lines
