"""Describes each field of a pod template as a `Shape`: its type, its defaults, and how it is merged.

The diff, the engine, the validator and the schemas all walk this one tree. `releases` says which fields
exist. What OpenAPI leaves out (defaults, one-of groups, which values only make sense whole) is stated here,
and tested against real API servers.
"""

from collections.abc import Iterable
from enum import Enum
from typing import Any

from podgraft.kube.fields.releases import CHOICES, FIELDS, LIST_KEYS, REQUIRED


class Form(Enum):
    """Which kind of JSON value a shape describes. A struct has fixed fields, and a map has any keys."""

    STRUCT = "struct"
    LIST = "list"
    MAP = "map"
    SCALAR = "scalar"
    # A field that the table does not know: its value decides.
    ANY = "any"


class Shape:
    """The type of one value in a pod template, with the shapes of the values inside it."""

    __slots__ = (
        "choices",
        "defaults",
        "fields",
        "form",
        "item",
        "keys",
        "name",
        "one_of",
        "otherwise",
        "required",
        "whole",
    )

    def __init__(self, name: str, form: Form, item: "Shape | None" = None) -> None:
        self.name = name
        self.form = form
        self.fields: dict[str, Shape] = {}
        # The shape of a list's entries or a map's values.
        self.item: Shape = item or self
        # The shape under a step that `fields` lacks.
        self.otherwise: Shape = ANY if form in (Form.STRUCT, Form.SCALAR) else self.item
        # For a list, the fields that identify an entry. None of them means the whole entry does.
        self.keys: tuple[str, ...] = ()
        # Replaced as one value, never merged.
        self.whole = form is Form.SCALAR
        self.required: tuple[str, ...] = ()
        self.choices: tuple[str, ...] = ()
        self.one_of: frozenset[str] = frozenset()
        # Per field, the values that mean the same as leaving it out.
        self.defaults: dict[str, tuple[Any, ...]] = {}

    def child(self, step: str | int) -> "Shape":
        return self.fields.get(step, self.otherwise)  # type: ignore[arg-type]

    def at(self, path: Iterable[str | int]) -> "Shape":
        shape = self
        for step in path:
            shape = shape.fields.get(step, shape.otherwise)  # type: ignore[arg-type]
        return shape


ANY = Shape("any", Form.ANY)

_MODE = {"defaultMode": (0o644,)}
_DEFAULTS: dict[str, dict[str, tuple[Any, ...]]] = {
    "AWSElasticBlockStoreVolumeSource": {"partition": (0,)},
    "AzureDiskVolumeSource": {"cachingMode": ("ReadWrite",), "fsType": ("ext4",), "kind": ("Shared",)},
    "ConfigMapVolumeSource": _MODE,
    "Container": {
        "resources": ({},),
        "stdin": (False,),
        "stdinOnce": (False,),
        "terminationMessagePath": ("/dev/termination-log",),
        "terminationMessagePolicy": ("File",),
        "tty": (False,),
    },
    "ContainerPort": {"hostPort": (0,), "protocol": ("TCP",)},
    "DownwardAPIVolumeSource": _MODE,
    "GCEPersistentDiskVolumeSource": {"partition": (0,)},
    "HTTPGetAction": {"path": ("/",), "scheme": ("HTTP",)},
    "ISCSIVolumeSource": {
        "chapAuthDiscovery": (False,),
        "chapAuthSession": (False,),
        "iscsiInterface": ("default",),
    },
    "ObjectFieldSelector": {"apiVersion": ("v1",)},
    "PersistentVolumeClaimSpec": {"resources": ({},), "volumeMode": ("Filesystem",)},
    "PersistentVolumeClaimTemplate": {"metadata": ({},)},
    "PodSpec": {
        "dnsPolicy": ("ClusterFirst",),
        "enableServiceLinks": (True,),
        "hostIPC": (False,),
        "hostNetwork": (False,),
        "hostPID": (False,),
        "preemptionPolicy": ("PreemptLowerPriority",),
        "priority": (0,),
        "restartPolicy": ("Always",),
        "schedulerName": ("default-scheduler",),
        "securityContext": ({},),
        "serviceAccount": ("default",),
        "serviceAccountName": ("default",),
        "terminationGracePeriodSeconds": (30,),
    },
    "PodTemplateSpec": {"metadata": ({},)},
    "Probe": {
        "failureThreshold": (3, 0),
        "initialDelaySeconds": (0,),
        "periodSeconds": (10, 0),
        "successThreshold": (1, 0),
        "timeoutSeconds": (1, 0),
    },
    "ProjectedVolumeSource": _MODE,
    "RBDVolumeSource": {"keyring": ("/etc/ceph/keyring",), "pool": ("rbd",), "user": ("admin",)},
    "ResourceFieldSelector": {"divisor": (0,)},
    "ScaleIOVolumeSource": {"fsType": ("xfs",), "sslEnabled": (False,), "storageMode": ("ThinProvisioned",)},
    "SecretVolumeSource": _MODE,
    "ServiceAccountTokenProjection": {"expirationSeconds": (3600,)},
    "Toleration": {"operator": ("Equal",)},
}
# OpenAPI gives lists of these no key, but whoever reads them goes by this one. An entry is replaced whole.
ATOMIC_ENTRY_KEYS = {
    "ContainerResizePolicy": "resourceName",
    "DownwardAPIVolumeFile": "path",
    "HTTPHeader": "name",
    "KeyToPath": "path",
    "PodDNSConfigOption": "name",
    "PodReadinessGate": "conditionType",
    "Sysctl": "name",
}
_ONE_OF = {
    "EnvFromSource": ("configMapRef", "secretRef"),
    "EnvVarSource": tuple(FIELDS["EnvVarSource"]),
    "LifecycleHandler": tuple(FIELDS["LifecycleHandler"]),
    "Probe": ("exec", "grpc", "httpGet", "tcpSocket"),
    "Volume": tuple(field for field in FIELDS["Volume"] if field != "name"),
}
_WHOLE_STRUCTS = (
    "AppArmorProfile",
    "EnvFromSource",
    "EnvVar",
    "NodeSelector",
    "SeccompProfile",
    "Toleration",
    *ATOMIC_ENTRY_KEYS,
)
_WHOLE_LISTS = ("command", "args")
_LIST_KEYS = {
    **LIST_KEYS,
    "Container.envFrom": ("configMapRef", "secretRef", "prefix"),
    "PodSpec.tolerations": ("key", "operator", "value", "effect"),
}

STRUCTS = {name: Shape(name, Form.STRUCT) for name in FIELDS}


def shape_of(spelling: str) -> Shape:
    """The shape for a type as the table spells it, such as `[]EnvVar` or `{}string`."""
    if spelling[:2] in ("[]", "{}"):
        return Shape(spelling, Form.LIST if spelling[0] == "[" else Form.MAP, shape_of(spelling[2:]))
    return ANY if spelling == "any" else STRUCTS.get(spelling) or Shape(spelling, Form.SCALAR)


def _fill(struct: Shape) -> None:
    struct.required = REQUIRED.get(struct.name, ())
    struct.one_of = frozenset(_ONE_OF.get(struct.name, ()))
    struct.whole = struct.name in _WHOLE_STRUCTS
    struct.defaults = dict(_DEFAULTS.get(struct.name, {}))
    for field, spelling in FIELDS[struct.name].items():
        shape = struct.fields[field] = shape_of(spelling)
        place = f"{struct.name}.{field}"
        if place in CHOICES:
            shape.item.choices = CHOICES[place]
        if shape.form is Form.LIST:
            key = ATOMIC_ENTRY_KEYS.get(shape.item.name)
            shape.keys = (key,) if key else _LIST_KEYS.get(place, ())
            shape.whole = field in _WHOLE_LISTS
        elif field == "readOnly":
            struct.defaults[field] = (False,)
        # An empty class name asks for no class at all, which differs from asking for the default one.
        elif spelling == "string" and field != "storageClassName":
            struct.defaults[field] = (*struct.defaults.get(field, ()), "")


for _struct in STRUCTS.values():
    _fill(_struct)

TEMPLATE = STRUCTS["PodTemplateSpec"]
METADATA = STRUCTS["ObjectMeta"]
POD_SPEC = STRUCTS["PodSpec"]
CONTAINER = STRUCTS["Container"]
