"""The result of planning one object."""

from msgspec import Struct

from podgraft.engine.graft.claims import Claim, GraftId
from podgraft.kube.config import ConfigRef
from podgraft.kube.fields.patch import Patch
from podgraft.kube.findings import Finding
from podgraft.kube.objects import Obj


class Plan(Struct, frozen=True):
    """The changes that bring one object in line with the grafts, and the findings about them."""

    # RFC 6902, against the whole object. Empty when there is nothing to do.
    patch: Patch
    # An error among them means that something was refused.
    findings: tuple[Finding, ...]
    # The values that the grafts ask for and the result has.
    claims: tuple[Claim, ...]
    # The patched object. It shares its untouched parts with the input, and new ones with the grafts.
    result: Obj
    # Strongest first, refused ones included.
    matched: tuple[GraftId, ...] = ()
    refused: tuple[GraftId, ...] = ()
    # Sources that `restartOnConfigChange` needs. Put them in `Facts.configs` and plan again.
    unseen_configs: tuple[ConfigRef, ...] = ()
