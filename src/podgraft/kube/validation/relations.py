"""Rules that relate one part of a pod to another, or the pod to the workload that holds it."""

from functools import cached_property

from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig, grace_period, is_native_sidecar
from podgraft.kube.syntax import names
from podgraft.kube.validation import metadata, resources, scheduling, security
from podgraft.kube.validation.containers import host_port
from podgraft.kube.validation.rules import Fault, FaultKind, Reasons, entries

_ENDLESS_KINDS = ("DaemonSet", "Deployment", "ReplicaSet", "ReplicationController", "Rollout", "StatefulSet")
_LONG_RUNNING_ONLY = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle")
# Labels that a workload's controller gives each pod.
_CONTROLLER_LABELS = {
    "DaemonSet": ("controller-revision-hash",),
    "Deployment": ("pod-template-hash",),
    "StatefulSet": ("controller-revision-hash",),
}


class Relations:
    """Checks one pod template against these rules. Positions are inside the template."""

    def __init__(self, owner: Obj, template: Obj, minor: int) -> None:
        self._owner, self._template, self._minor = owner, template, minor
        self._spec: Obj = template.get("spec") or {}
        self._kind = owner.get("kind")
        self._is_stored_pod = self._kind == "Pod" and dig(owner, "metadata", "uid")
        self._host_ports: set[tuple[int, str, str]] = set()
        self._faults: list[Fault] = []

    def faults(self, old: Obj | None) -> list[Fault]:
        """`old` is an earlier form of the template, if there is one."""
        for position, reason in self._in_spec((old and old.get("spec")) or {}):
            if reason:
                self._faults.append(Fault(("spec", *position), reason))
        if dig(self._template, "metadata", "annotations"):
            annotated = metadata.annotations_against_spec(self._template, self._kind == "Pod", self._minor)
            self._faults += [Fault(position, reason) for position, reason in annotated if reason]
        return self._faults

    @cached_property
    def _volumes(self) -> dict[str, Obj]:
        volumes = {volume.get("name"): volume for volume in self._spec.get("volumes") or ()}
        for claim in dig(self._owner, "spec", "volumeClaimTemplates") or ():
            volumes[dig(claim, "metadata", "name")] = {"persistentVolumeClaim": {}}
        return volumes

    def _in_spec(self, old: Obj) -> Reasons:
        spec, seen, on_windows = self._spec, set(), False
        for field in CONTAINER_LISTS:
            for index, container in entries(spec, field):
                if (name := container.get("name")) and name in seen:
                    yield (field, index), f"the name {name} is taken by another container"
                seen.add(name)
                for setting, rule in _CONTAINER_RULES:
                    if container.get(setting):
                        for position, reason in rule(self, field, container):
                            yield (field, index, *position), reason
                if field == "initContainers" and not is_native_sidecar(field, container):
                    for setting in _LONG_RUNNING_ONLY:
                        if container.get(setting) is not None:
                            yield (
                                (field, index, setting),
                                f"a one-shot init container cannot have a {setting}",
                            )
                elif (
                    field == "containers" and container.get("restartPolicy") == "Always" and self._minor == 34
                ):
                    position = ("spec", field, index, "restartPolicy")
                    reason = "Kubernetes 1.34 drops it unless the feature gate ContainerRestartRules is on"
                    self._faults.append(Fault(position, reason, FaultKind.GATED))
                on_windows = on_windows or dig(container, "securityContext", "windowsOptions")
        if on_windows or dig(spec, "securityContext", "windowsOptions"):
            yield from security.host_process(spec)
        if spec.get("resources"):
            yield from resources.pod_resources_complete(spec, self._kind == "Pod")
        if spec.get("affinity") or spec.get("topologySpreadConstraints"):
            labels = {
                *(dig(self._template, "metadata", "labels") or ()),
                *_CONTROLLER_LABELS.get(str(self._kind), ()),
            }
            yield from scheduling.merged_label_keys(spec, () if self._is_stored_pod else labels, self._minor)
        if self._kind == "Pod" and spec.get("volumes") is not old.get("volumes"):
            yield from self._ephemeral_claims()
        if spec.get("ephemeralContainers") and not self._is_stored_pod:
            yield ("ephemeralContainers",), "they can only be added to a running pod, as kubectl debug does"
        yield from self._for_kind(seen)

    def _for_kind(self, container_names: set[str]) -> Reasons:
        kind, policy = self._kind, self._spec.get("restartPolicy") or "Always"
        if kind in _ENDLESS_KINDS:
            if policy != "Always":
                yield ("restartPolicy",), f"a {kind} needs Always"
            if self._spec.get("activeDeadlineSeconds") is not None:
                yield ("activeDeadlineSeconds",), f"a {kind} cannot have it"
            if self._minor == 25 and kind not in ("Rollout", "StatefulSet"):
                yield from self._shared_disks()
        elif kind in ("Job", "CronJob"):
            job = dig(self._owner, "spec", "jobTemplate") or self._owner
            failures = dig(job, "spec", "podFailurePolicy")
            if policy == "Always":
                yield ("restartPolicy",), f"a {kind} needs Never or OnFailure"
            elif failures and policy != "Never":
                yield ("restartPolicy",), f"a {kind} with a podFailurePolicy needs Never"
            for rule in dig(failures, "rules") or ():
                if (name := dig(rule, "onExitCodes", "containerName")) and name not in container_names:
                    yield ("containers",), f"podFailurePolicy needs a container named {name}"

    def _shared_disks(self) -> Reasons:
        replicas = dig(self._owner, "spec", "replicas")
        several = self._kind == "DaemonSet" or (type(replicas) is int and replicas > 1)
        for index, volume in entries(self._spec, "volumes") if several else ():
            if volume.get("gcePersistentDisk") and not dig(volume, "gcePersistentDisk", "readOnly"):
                yield ("volumes", index), "a gcePersistentDisk for several pods needs readOnly: true"

    def _ephemeral_claims(self) -> Reasons:
        """The claim of an ephemeral volume is named after the pod and the volume."""
        pod = dig(self._owner, "metadata", "name")
        made = {f"{pod}-{name}" for name, volume in self._volumes.items() if pod and volume.get("ephemeral")}
        for index, volume in entries(self._spec, "volumes") if made else ():
            if volume.get("ephemeral"):
                yield ("volumes", index), names.bad_subdomain(f"{pod}-{volume.get('name')}")
            elif dig(volume, "persistentVolumeClaim", "claimName") in made:
                yield ("volumes", index), "it cannot use the claim that is made for an ephemeral volume"

    def _mounts(self, field: str, container: Obj) -> Reasons:
        for index, mount in enumerate(container["volumeMounts"]):
            name = mount.get("name")
            if name and name not in self._volumes:
                yield ("volumeMounts",), f"there is no volume or claim template named {name}"
            elif name and self._volumes[name].get("image"):
                unfit = ("bindMountOptions", *(("subPath", "subPathExpr") if self._minor < 33 else ()))
                for setting in filter(mount.get, unfit):
                    yield ("volumeMounts", index, setting), "the mount of an image volume cannot have it"

    def _devices(self, field: str, container: Obj) -> Reasons:
        if self._spec.get("hostUsers") is False and self._minor >= 34:
            yield ("volumeDevices",), "it cannot be combined with hostUsers: false"
        for index, device in enumerate(container["volumeDevices"]):
            volume = self._volumes.get(name := device.get("name"))
            if name and volume is None:
                yield ("volumeDevices",), f"there is no volume or claim template named {name}"
            elif volume and volume.get("persistentVolumeClaim") is None and volume.get("ephemeral") is None:
                yield ("volumeDevices", index), "a device needs a persistentVolumeClaim or ephemeral volume"

    def _env_files(self, field: str, container: Obj) -> Reasons:
        for index, variable in enumerate(container["env"]):
            if "valueFrom" in variable and (name := dig(variable, "valueFrom", "fileKeyRef", "volumeName")):
                volume = self._volumes.get(name)
                # A volume with no source is an emptyDir.
                if volume is None or any(
                    volume[key] is not None for key in volume.keys() - {"name", "emptyDir"}
                ):
                    yield (
                        ("env", index, "valueFrom", "fileKeyRef"),
                        f"there is no emptyDir volume named {name}",
                    )

    def _ports(self, field: str, container: Obj) -> Reasons:
        host_network = self._spec.get("hostNetwork")
        # Init containers run one at a time, so each may take the same ports.
        taken = self._host_ports if field == "containers" else set()
        for index, port in enumerate(container["ports"]):
            if used := host_port(port, host_network):
                if host_network and field == "containers" and used[0] != port.get("containerPort"):
                    yield ("ports",), "with hostNetwork, hostPort must equal containerPort"
                if used in taken:
                    yield ("ports", index), f"the host port {used[0]} is used twice"
                taken.add(used)

    def _lifecycle(self, field: str, container: Obj) -> Reasons:
        grace = grace_period(self._spec)
        for hook in ("postStart", "preStop"):
            seconds = dig(container, "lifecycle", hook, "sleep", "seconds")
            if type(seconds) is int and seconds > (grace if grace >= 0 else 1):
                yield ("lifecycle", hook), "a hook cannot sleep for longer than terminationGracePeriodSeconds"
        if signal := container["lifecycle"].get("stopSignal"):
            system = dig(self._spec, "os", "name")
            if not system:
                yield ("lifecycle", "stopSignal"), "it needs the pod's os.name"
            elif system == "windows" and signal not in ("SIGKILL", "SIGTERM"):
                yield ("lifecycle", "stopSignal"), "on Windows it is SIGKILL or SIGTERM"

    def _claims(self, field: str, container: Obj) -> Reasons:
        for index, claim in entries(container["resources"], "claims"):
            if (name := claim.get("name")) and name not in self._declared_claims:
                yield ("resources", "claims", index), f"the pod's resourceClaims has none named {name}"

    @cached_property
    def _declared_claims(self) -> set[str]:
        return {claim.get("name") for claim in self._spec.get("resourceClaims") or ()}

    def _resizing(self, field: str, container: Obj) -> Reasons:
        for index, policy in enumerate(container["resizePolicy"]):
            if (
                self._spec.get("restartPolicy") == "Never"
                and policy.get("restartPolicy") == "RestartContainer"
            ):
                yield ("resizePolicy", index), "a pod with restartPolicy: Never needs NotRequired"

    def _restarting(self, field: str, container: Obj) -> Reasons:
        if field == "containers" and self._minor < 34:
            yield ("restartPolicy",), "before Kubernetes 1.34 only an init container can have it"
        if is_native_sidecar(field, container) and container.get("restartPolicyRules") and self._minor == 34:
            yield ("restartPolicyRules",), "before Kubernetes 1.35 a sidecar cannot have them"

    def _proc_mount(self, field: str, container: Obj) -> Reasons:
        unmasked = container["securityContext"].get("procMount") == "Unmasked"
        if unmasked and self._minor >= 30 and self._spec.get("hostUsers") is not False:
            yield ("securityContext", "procMount"), "Unmasked needs hostUsers: false"


# Each runs for a container that has this field.
_CONTAINER_RULES = (
    ("env", Relations._env_files),
    ("lifecycle", Relations._lifecycle),
    ("ports", Relations._ports),
    ("resizePolicy", Relations._resizing),
    ("resources", Relations._claims),
    ("restartPolicy", Relations._restarting),
    ("securityContext", Relations._proc_mount),
    ("volumeDevices", Relations._devices),
    ("volumeMounts", Relations._mounts),
)
