"""Describes the sidecar `wal-archiver` as a Graft, so that the engine adds it like any other."""

from collections.abc import Sequence
from posixpath import dirname

from podgraft.cnpg import SOCKET_PATH
from podgraft.cnpg.archive import Archive
from podgraft.engine.graft.model import API_VERSION, Graft
from podgraft.engine.graft.parse import parse_graft
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj

# CloudNativePG 1.27.0 takes the first container status for PostgreSQL's, and the kubelet sorts them by name.
SIDECAR = "wal-archiver"

# Other plugins share this volume, under this name.
_VOLUME = "plugins"
SOCKET_MOUNT = {"name": _VOLUME, "mountPath": dirname(SOCKET_PATH)}
SIDECAR_COMMAND = ["podgraft", "cnpg", "sidecar"]
_HARDENED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
# The sidecar reads PostgreSQL's files and logs in by peer authentication, so it must be the same user.
_IDENTITY = ("runAsUser", "runAsGroup", "seLinuxOptions", "seccompProfile")


def archiver_graft(main: Obj, archives: Sequence[Archive], image: str, *, classic: bool) -> Graft:
    """The sidecar for the container `main`. Where `archives` disagree, the first one counts."""
    context = main.get("securityContext") or {}
    resources = next((archive.sidecar.resources for archive in archives if archive.sidecar.resources), None)
    common = {
        "image": image,
        "securityContext": _HARDENED | {key: context[key] for key in _IDENTITY if key in context},
        "volumeMounts": [SOCKET_MOUNT],
        **({"resources": resources} if resources else {}),
    }
    sidecar = common | {
        "name": SIDECAR,
        "command": SIDECAR_COMMAND,
        "env": _variables(archives),
        "inherit": {"from": main["name"], "env": True, "envFrom": True, "volumeMounts": True},
        "startupProbe": {
            "exec": {"command": [*SIDECAR_COMMAND, "--probe"]},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
            "failureThreshold": 120,
        },
    }
    # The kubelet goes past a classic sidecar that fails to start, and the instance manager lists the
    # sockets only once. With a file there, it finds the sidecar later and loses no segment meanwhile.
    placeholder = common | {"name": f"{SIDECAR}-socket", "command": ["touch", SOCKET_PATH]}
    spec = {
        # A user's graft may tune the sidecar.
        "priority": -1000,
        # So that no podgraft.dev/skip annotation switches archiving off.
        "failurePolicy": "Fail",
        "template": {
            "spec": {
                "volumes": [{"name": _VOLUME, "emptyDir": {}}],
                "containers": [{"name": main["name"], "volumeMounts": [SOCKET_MOUNT]}],
            }
        },
        "sidecars": [sidecar],
        "initContainers": [placeholder] if classic else [],
    }
    try:
        return own_graft("archiver", spec)
    except GraftError as error:
        sources = " or ".join(archive.label for archive in archives) or "the parameter sidecarImage"
        raise InputError(f"{sources}: the sidecar's settings are not valid: {error}") from error


def own_graft(name: str, spec: Obj) -> Graft:
    metadata = {"name": f"{name}.cnpg.podgraft.dev"}
    return parse_graft({"apiVersion": API_VERSION, "kind": "Graft", "metadata": metadata, "spec": spec})


def _variables(archives: Sequence[Archive]) -> list[Obj]:
    found: dict[object, Obj] = {}
    for archive in archives:
        found |= {v.get("name"): v for v in archive.sidecar.env if v.get("name") not in found}
    return list(found.values())
