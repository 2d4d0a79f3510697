"""The Pod Security levels `baseline` and `restricted`: which settings keep a pod out of each.

A namespace that enforces a level refuses such a pod, so a graft must not add one of these settings there.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from podgraft.kube.errors import InputError
from podgraft.kube.fields.paths import Key
from podgraft.kube.objects import Obj, containers, dig
from podgraft.kube.syntax.versions import NEWEST, Version, parse_version
from podgraft.kube.validation import Problem

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"
ENFORCE_VERSION_LABEL = "pod-security.kubernetes.io/enforce-version"

_APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
_BASELINE_CAPABILITIES = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"}
    | {"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
)
_RESTRICTED_VOLUMES = frozenset(
    {"name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"}
    | {"projected", "secret"}
)
# These two map each allowed value to the minor release that first allowed it.
_SELINUX_TYPES = {
    "": 0,
    "container_t": 0,
    "container_init_t": 0,
    "container_kvm_t": 0,
    "container_engine_t": 31,
}
_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": since
    for since, names in {
        0: "ip_local_port_range tcp_syncookies ping_group_range ip_unprivileged_port_start",
        27: "ip_local_reserved_ports",
        29: "tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes",
        32: "tcp_rmem tcp_wmem",
        37: "tcp_slow_start_after_idle tcp_notsent_lowat",
    }.items()
    for name in names.split()
}
_HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)


def policy_version(namespace_labels: Mapping[str, str], server: Version | None) -> Version:
    """The edition of the levels that a namespace enforces: the one it pins, or else the server's own."""
    if pinned := namespace_labels.get(ENFORCE_VERSION_LABEL):
        with suppress(InputError):
            return min(parse_version(pinned), server or NEWEST)
    return server or NEWEST


def violations(template: Obj, level: str, version: Version = NEWEST) -> Iterator[Problem]:
    """What keeps the pod out of `baseline` or `restricted`. Each reason is a setting that it lacks."""
    if level not in ("baseline", "restricted"):
        return
    spec, restricted = template.get("spec") or {}, level == "restricted"
    # Root in a user namespace is not root on the node.
    remapped = spec.get("hostUsers") is False and version >= (1, 35)
    for field, container in containers(template):
        path = ("spec", field, Key(container.get("name")))
        for reason in _restricted_gaps(container, spec, version, remapped) if restricted else ():
            yield Problem(path, reason)
        for reason in _baseline_gaps(container, version, any_proc_mount=remapped and not restricted):
            yield Problem(path, reason)
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(field):
            yield Problem(("spec", field), f"{field}: false")
    for reason in _pod_gaps(spec.get("securityContext") or {}, version, restricted and not remapped):
        yield Problem(("spec", "securityContext"), reason)
    for volume in spec.get("volumes") or ():
        for source in sorted(volume.keys() - _RESTRICTED_VOLUMES):
            if volume[source] is not None and (restricted or source == "hostPath"):
                yield Problem(("spec", "volumes", Key(volume.get("name"))), f"another source than {source}")
    for key, profile in (dig(template, "metadata", "annotations") or {}).items():
        allowed = not profile or profile == "runtime/default" or str(profile).startswith("localhost/")
        if key.startswith(_APPARMOR_ANNOTATION) and not allowed:
            yield Problem(("metadata", "annotations", key), "the profile runtime/default")


def _restricted_gaps(container: Obj, spec: Obj, version: Version, remapped: bool) -> Iterator[str]:
    own, pod = container.get("securityContext") or {}, spec.get("securityContext") or {}
    linux = dig(spec, "os", "name") != "windows" or version < (1, 25)
    if linux and version >= (1, 8) and own.get("allowPrivilegeEscalation") is not False:
        yield "securityContext.allowPrivilegeEscalation: false"
    if linux and version >= (1, 22):
        if "ALL" not in (dig(own, "capabilities", "drop") or ()):
            yield "securityContext.capabilities.drop: [ALL]"
        for capability in dig(own, "capabilities", "add") or ():
            if capability != "NET_BIND_SERVICE" and capability in _BASELINE_CAPABILITIES:
                yield f"no added capability {capability}"
    non_root = pod.get("runAsNonRoot") if own.get("runAsNonRoot") is None else own["runAsNonRoot"]
    if not remapped and (not non_root or (own.get("runAsUser") == 0 and version >= (1, 23))):
        yield "securityContext.runAsNonRoot: true and a user other than 0"
    if linux and version >= (1, 19) and not (own.get("seccompProfile") or pod.get("seccompProfile")):
        yield "securityContext.seccompProfile.type: RuntimeDefault"


def _baseline_gaps(container: Obj, version: Version, *, any_proc_mount: bool) -> Iterator[str]:
    own = container.get("securityContext") or {}
    yield from _shared_gaps(own, version)
    if own.get("privileged"):
        yield "securityContext.privileged: false"
    if own.get("procMount") not in (None, "Default") and not any_proc_mount:
        yield "securityContext.procMount: Default"
    for capability in dig(own, "capabilities", "add") or ():
        if capability not in _BASELINE_CAPABILITIES:
            yield f"no added capability {capability}"
    if any(port.get("hostPort") for port in container.get("ports") or ()):
        yield "no hostPort"
    for handler in _HANDLERS if version >= (1, 34) else ():
        if any(dig(container, *handler, action, "host") for action in ("httpGet", "tcpSocket")):
            yield f"no host in {'.'.join(handler)}"


def _pod_gaps(context: Obj, version: Version, non_root: bool) -> Iterator[str]:
    """The pod's own values count even where every container overrides them."""
    yield from _shared_gaps(context, version)
    if non_root and (
        context.get("runAsNonRoot") is False or (context.get("runAsUser") == 0 and version >= (1, 23))
    ):
        yield "securityContext.runAsNonRoot: true and a user other than 0"
    for sysctl in context.get("sysctls") or ():
        if not _allowed(_SYSCTLS, sysctl.get("name"), version):
            yield f"no sysctl {sysctl.get('name')}"


def _shared_gaps(context: Obj, version: Version) -> Iterator[str]:
    """The baseline rules for the fields that a pod's and a container's securityContext both have."""
    for profile in ("seccompProfile", "appArmorProfile"):
        if dig(context, profile, "type") == "Unconfined":
            yield f"securityContext.{profile}.type: RuntimeDefault"
    if options := context.get("seLinuxOptions"):
        if not _allowed(_SELINUX_TYPES, options.get("type") or "", version):
            yield "securityContext.seLinuxOptions.type: container_t"
        if options.get("user") or options.get("role"):
            yield "no user or role in securityContext.seLinuxOptions"
    if dig(context, "windowsOptions", "hostProcess"):
        yield "securityContext.windowsOptions.hostProcess: false"


def _allowed(since: Mapping[str, int], value: str, version: Version) -> bool:
    return value in since and version >= (1, since[value])
