"""Builds the Archive's CustomResourceDefinition, with a schema derived from the types that read one."""

from msgspec import inspect

from podgraft.cnpg import object_store
from podgraft.cnpg.stores import ARCHIVE
from podgraft.kube.objects import Obj

# What the model's types cannot say, by field name.
_DETAILS: dict[str, Obj] = {
    "engine": {"description": "The program that takes base backups and owns the layout. barman if absent."},
    "retentionPolicy": {
        "description": "How far back recovery must stay possible: 30d, 4w or 6m. For ever if absent.",
        "pattern": "^[1-9][0-9]*[dwm]$",
    },
    "destinationPath": {
        "description": "s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or the URL of an Azure container.",
        "minLength": 1,
    },
    "endpointURL": {"description": "The address of an S3-compatible store."},
    "endpointCA": {"description": "A Secret's key that holds the store's CA bundle."},
    "serverName": {"description": "Must be empty: use the plugin parameter serverName.", "maxLength": 0},
    "maxParallel": {"description": "How many segments are uploaded or fetched at once."},
    "instanceSidecarConfiguration": {"description": "A change to env or resources restarts the instances."},
}
_SCALARS: dict[type, str] = {
    inspect.StrType: "string",
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
}
_WINDOW_FIELDS = (
    "firstRecoverabilityPoint",
    "lastSuccessfulBackupTime",
    "lastFailedBackupTime",
    "retentionError",
    "lastCheckTime",
)
_FINDING_FIELDS = ("code", "severity", "message", "fix")
_CONDITION_FIELDS = ("type", "status", "reason", "message", "lastTransitionTime")
_CONDITION_COLUMNS = {"Reachable": "StoreReachable", "Backup": "BaseBackupAvailable", "WAL": "WalContinuous"}


def _strings(names: tuple[str, ...]) -> Obj:
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def archive_crd() -> Obj:
    window = _strings(_WINDOW_FIELDS)
    window["properties"]["findings"] = {"type": "array", "items": _strings(_FINDING_FIELDS)}
    status = {
        "serverRecoveryWindow": {"type": "object", "additionalProperties": window},
        "conditions": {"type": "array", "items": _strings(_CONDITION_FIELDS)},
    }
    schema = {
        "type": "object",
        "description": "Where and how CloudNativePG Clusters keep their WAL and base backups.",
        "required": ["spec"],
        "properties": {
            "spec": _schema(inspect.type_info(object_store.ArchiveSpec)),
            "status": {"type": "object", "properties": status},
        },
    }
    columns = [
        {"name": "Destination", "type": "string", "jsonPath": ".spec.configuration.destinationPath"},
        {"name": "Engine", "type": "string", "jsonPath": ".spec.engine"},
        {"name": "Retention", "type": "string", "jsonPath": ".spec.retentionPolicy"},
        *(
            {"name": name, "type": "string", "jsonPath": f'.status.conditions[?(@.type=="{kind}")].status'}
            for name, kind in _CONDITION_COLUMNS.items()
        ),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]
    version = {
        "name": ARCHIVE.resource.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{ARCHIVE.resource.plural}.{ARCHIVE.resource.group}"},
        "spec": {
            "group": ARCHIVE.resource.group,
            "scope": "Namespaced",
            "names": {
                "kind": ARCHIVE.kind,
                "plural": ARCHIVE.resource.plural,
                "singular": ARCHIVE.kind.lower(),
            },
            "versions": [version],
        },
    }


def _schema(info: inspect.Type) -> Obj:
    match info:
        case inspect.UnionType():
            (only,) = (option for option in info.types if not isinstance(option, inspect.NoneType))
            return _schema(only)
        case inspect.StructType():
            fields = {f.encode_name: _schema(f.type) | _DETAILS.get(f.encode_name, {}) for f in info.fields}
            required = [field.encode_name for field in info.fields if field.required]
            return {"type": "object", "properties": fields} | ({"required": required} if required else {})
        case inspect.DictType(value_type=inspect.AnyType()):
            return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _schema(info.value_type)}
        case inspect.ListType() | inspect.VarTupleType():
            return {"type": "array", "items": _schema(info.item_type)}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case inspect.IntType(ge=int(least)):
            return {"type": "integer", "minimum": least}
    return {"type": _SCALARS[type(info)]}
