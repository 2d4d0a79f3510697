"""Rules for a container's own fields: its name, image, ports, probes, hooks and mounts."""

from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax import names
from podgraft.kube.validation.resources import container_resources, container_resources_complete
from podgraft.kube.validation.rules import (
    PORT,
    Changed,
    Reasons,
    StructRule,
    StructRules,
    at_least,
    between,
    entries,
    forbid,
    matches,
    repeats,
)


def host_port(port: Obj, host_network: object = False) -> tuple[int, str, str] | None:
    """What the port takes on the node, if anything."""
    number = port.get("hostPort") or (host_network and port.get("containerPort"))
    return (number, port.get("protocol") or "TCP", port.get("hostIP") or "") if number else None


def _bad_image(image: str) -> str | None:
    return None if image == image.strip() else "a container needs an image, with no space around its name"


def _bad_port(port: int | str) -> str | None:
    return names.bad_port_name(port) if isinstance(port, str) else PORT(port)


def _one_success(probe: str) -> StructRule:
    def rule(container: Obj) -> Reasons:
        if (container[probe].get("successThreshold") or 1) != 1:
            yield (probe, "successThreshold"), "successThreshold must be 1"

    return rule


def _readiness(container: Obj) -> Reasons:
    if container["readinessProbe"].get("terminationGracePeriodSeconds") is not None:
        position = ("readinessProbe", "terminationGracePeriodSeconds")
        yield position, "only a livenessProbe or a startupProbe can have it"


def _host_ports(container: Obj) -> Reasons:
    for index, taken in repeats(map(host_port, container["ports"])):
        yield ("ports", index), f"the host port {taken[0]} is used twice"


def _devices(container: Obj) -> Reasons:
    mounts = container.get("volumeMounts") or ()
    volumes, paths = {mount.get("name") for mount in mounts}, {mount.get("mountPath") for mount in mounts}
    for index, device in entries(container, "volumeDevices"):
        if (device.get("name") and device["name"] in volumes) or device.get("devicePath") in paths:
            yield ("volumeDevices", index), "a device cannot share its volume or its path with a mount"
    for index, path in repeats(device.get("devicePath") for device in container["volumeDevices"]):
        yield ("volumeDevices", index), f"the devicePath {path!r} is used twice"


def _mount_paths(container: Obj) -> Reasons:
    for index, path in repeats(mount.get("mountPath") for mount in container["volumeMounts"]):
        yield ("volumeMounts", index), f"the mountPath {path!r} is used twice"


def _propagation(container: Obj) -> Reasons:
    for index, mount in entries(container, "volumeMounts"):
        bidirectional = mount.get("mountPropagation") == "Bidirectional"
        if bidirectional and not dig(container, "securityContext", "privileged"):
            yield ("volumeMounts", index), "Bidirectional propagation needs a privileged container"


def _is_recursive(mount: Obj) -> bool:
    return mount["recursiveReadOnly"] in ("Enabled", "IfPossible")


_PROBE_NUMBERS = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds")

RULES = {
    "Container": StructRules(
        values={"name": names.bad_dns_label, "image": _bad_image},
        required=("image",),
        self_contained=("livenessProbe", "ports", "readinessProbe", "resources", "startupProbe"),
        never_empty=("image", "restartPolicy"),
        max_items={"restartPolicyRules": 20},
        unique={"ports": "name", "resizePolicy": "resourceName", "volumeDevices": "name"},
        clashes={
            "livenessProbe": _one_success("livenessProbe"),
            "startupProbe": _one_success("startupProbe"),
            "readinessProbe": _readiness,
            "ports": _host_ports,
            "resources": container_resources,
            "volumeDevices": _devices,
            "volumeMounts": _mount_paths,
        },
        needs={
            "resources": container_resources_complete,
            "volumeMounts": _propagation,
            "restartPolicyRules": forbid(
                "restartPolicyRules",
                lambda container: not container.get("restartPolicy"),
                "the container needs a restartPolicy of its own",
            ),
        },
    ),
    "ContainerPort": StructRules(
        values={"name": names.bad_port_name, "containerPort": PORT, "hostPort": between(0, 65535)}
    ),
    "ContainerRestartRule": StructRules(required=("exitCodes",)),
    "ContainerRestartRuleOnExitCodes": StructRules(max_items={"values": 255}),
    "ExecAction": StructRules(required=("command",)),
    "GRPCAction": StructRules(values={"port": PORT}, never_empty=("mode",)),
    "HTTPGetAction": StructRules(values={"port": _bad_port}, never_empty=("port", "protocol")),
    "HTTPHeader": StructRules(
        values={"name": matches("[-A-Za-z0-9]+", "letters, digits or '-'")}, optional=("value",)
    ),
    "Lifecycle": StructRules(never_empty=("stopSignal",)),
    "Probe": StructRules(
        values={
            **dict.fromkeys((*_PROBE_NUMBERS, "successThreshold", "failureThreshold"), at_least(0)),
            "terminationGracePeriodSeconds": at_least(1),
        }
    ),
    "SleepAction": StructRules(
        values={"seconds": at_least(0)},
        optional=("seconds",),
        needs={
            "": Changed(
                33,
                forbid("seconds", lambda sleep: not sleep.get("seconds"), "before 1.33 it is at least 1"),
                None,
            )
        },
    ),
    "TCPSocketAction": StructRules(values={"port": _bad_port}, never_empty=("port",)),
    "VolumeDevice": StructRules(values={"devicePath": names.bad_backstep}),
    "VolumeMount": StructRules(
        values={"subPath": names.bad_relative_path, "subPathExpr": names.bad_relative_path},
        never_empty=("mountPropagation", "recursiveReadOnly"),
        clashes={
            "subPath": forbid(
                "subPath", lambda mount: mount.get("subPathExpr"), "give subPath or subPathExpr, not both"
            ),
            "recursiveReadOnly": forbid(
                "recursiveReadOnly",
                lambda mount: _is_recursive(mount) and mount.get("mountPropagation") not in (None, "None"),
                "it goes only with mountPropagation: None",
            ),
        },
        needs={
            "recursiveReadOnly": forbid(
                "recursiveReadOnly",
                lambda mount: _is_recursive(mount) and not mount.get("readOnly"),
                "it needs readOnly: true",
            )
        },
    ),
}
