"""The inputs of a plan besides the grafts: the object, and what is known of its surroundings."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from podgraft.kube.admission.namespace_rules import NamespaceRules
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.versions import Version

DEFAULT_HELPER_IMAGE = "docker.io/library/busybox:1.37.0-musl"


class NativeSidecars(StrEnum):
    """Whether the cluster runs init containers with `restartPolicy: Always` as sidecars."""

    YES = "yes"
    # Perhaps, or only on some nodes: `Auto` picks classic, and `sidecarMode: Native` is allowed.
    OPT_IN = "opt-in"
    NO = "no"


class Target(Struct, frozen=True):
    """The object to graft."""

    object: Obj
    # It exists in a cluster, so a Pod or Job is frozen.
    live: bool = False
    # Whether a workload keeps a record of the claims. By default a live one does.
    recorded: bool | None = None
    # The stored object that this one is about to replace: `oldObject` at admission.
    previous: Obj | None = None


class Revision(Struct, frozen=True):
    """A ControllerRevision: a template that a workload once had, and the record that it had then."""

    template: Obj
    record_text: str | None


class Facts(Struct, frozen=True, kw_only=True):
    """What the caller knows of the object's namespace and cluster. A plan does no I/O to find out more."""

    # The namespace of an object that names none.
    namespace: str | None = None
    # None when they could not be seen.
    namespace_labels: Mapping[str, str] | None = None
    namespace_annotations: Mapping[str, str] | None = None
    # Sources in the object's namespace. None means known to be absent; one left out was not seen.
    configs: Mapping[ConfigRef, ConfigData | None] = {}
    native_sidecars: NativeSidecars = NativeSidecars.YES
    sidecar_reason: str = ""
    # Also lower the native sidecars that the object already has, unless the cluster runs them.
    lower_sidecars: bool = False
    helper_image: str = DEFAULT_HELPER_IMAGE
    # The API server's major and minor version, which decides what a valid pod is. None means the newest.
    kube_version: Version | None = None
    # What the namespace demands of a new pod. None when nothing is known of that.
    namespace_rules: NamespaceRules | None = None
    # This very object as its Helm release declares it. None when there is none, or it could not be read.
    helm_manifest: Obj | None = None
    # This StatefulSet's or DaemonSet's revisions, newest first.
    revisions: tuple[Revision, ...] = ()
