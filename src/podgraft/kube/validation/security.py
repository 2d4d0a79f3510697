"""Rules for security contexts, and for the settings that only one operating system has."""

import re

from podgraft.kube.fields.paths import Position
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig
from podgraft.kube.syntax import names
from podgraft.kube.validation.rules import USER_ID, Reasons, StructRules, entries, forbid, is_set, matches

_SYSCTL_PART = "[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_NAMESPACED_SYSCTLS = {
    "hostNetwork": r"net[./].*",
    "hostIPC": r"fs[./]mqueue[./].*|kernel[./](sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)",
}
_HOST_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_WINDOWS_USER = (
    r"(?!.*[\x00-\x1f\x7f])"
    rf'(((?=[^\\]{{1,255}}\\){_HOST_LABEL}(\.{_HOST_LABEL})*|[^\\/:*?"<>|.][^\\/:*?"<>|]{{0,14}})\\)?'
    r'(?![. ]+$)[^"/\\:;|=,+*?<>@\[\]]{1,104}'
)
_LINUX_IN_BOTH = ("appArmorProfile", "runAsGroup", "runAsUser", "seLinuxOptions", "seccompProfile")
# By `os.name`, the fields of a pod's or a container's securityContext that belong to the other system.
_FOREIGN = {
    "linux": ("windowsOptions",),
    "windows": (
        *_LINUX_IN_BOTH,
        *("fsGroup", "fsGroupChangePolicy", "seLinuxChangePolicy", "sysctls"),
        *("supplementalGroups", "supplementalGroupsPolicy"),
        *("allowPrivilegeEscalation", "capabilities", "privileged", "procMount", "readOnlyRootFilesystem"),
    ),
}


def _escalation(context: Obj) -> Reasons:
    if context["allowPrivilegeEscalation"] is False:
        reason = "it cannot be combined with allowPrivilegeEscalation: false"
        if context.get("privileged"):
            yield ("privileged",), reason
        if "CAP_SYS_ADMIN" in (dig(context, "capabilities", "add") or ()):
            yield ("capabilities", "add"), f"CAP_SYS_ADMIN is added, and {reason}"


def host_sysctls(spec: Obj) -> Reasons:
    """A pod cannot tune a kernel namespace that it shares with the node."""
    for index, sysctl in entries(spec["securityContext"], "sysctls"):
        for field, pattern in _NAMESPACED_SYSCTLS.items():
            if spec.get(field) and re.fullmatch(pattern, sysctl.get("name") or ""):
                yield ("securityContext", "sysctls", index), f"it cannot be combined with {field}"


def user_namespace(spec: Obj) -> Reasons:
    for field in ("hostNetwork", "hostPID", "hostIPC") if spec["hostUsers"] is False else ():
        if spec.get(field):
            yield (field,), "it cannot be combined with hostUsers: false"


def operating_system(spec: Obj) -> Reasons:
    system = spec["os"].get("name")
    reason = f"a pod with os.name: {system} cannot have it"
    holders: list[tuple[Position, Obj]] = [((), spec)]
    holders += [((field, index), each) for field in CONTAINER_LISTS for index, each in entries(spec, field)]
    for position, holder in holders:
        for field, value in (holder.get("securityContext") or {}).items():
            if field in _FOREIGN.get(system, ()) and is_set(value):
                yield (*position, "securityContext", field), reason
    for field in ("hostPID", "hostIPC", "hostUsers", "shareProcessNamespace", "resources"):
        value = spec.get(field)
        if system == "windows" and (value if field in ("hostPID", "hostIPC") else value is not None):
            yield (field,), reason


def host_process(spec: Obj) -> Reasons:
    """On Windows, all of a pod's containers run as host processes or none does."""
    pod = dig(spec, "securityContext", "windowsOptions", "hostProcess")
    own = {
        (field, index): dig(container, "securityContext", "windowsOptions", "hostProcess")
        for field in CONTAINER_LISTS
        for index, container in entries(spec, field)
    }
    any_is = any(pod if value is None else value for value in own.values())
    for position, value in own.items():
        if None not in (pod, value) and pod != value:
            yield (*position, "securityContext"), "windowsOptions.hostProcess must equal the pod's"
        elif any_is and not (value or pod):
            yield position, "beside a host process, each container needs windowsOptions.hostProcess: true"
    if any_is and not spec.get("hostNetwork"):
        yield ("hostNetwork",), "a pod of host processes needs hostNetwork: true"


def _bad_apparmor_name(name: str) -> str | None:
    fits = name == name.strip() and len(name) < 4096
    return None if fits else "it must be at most 4095 characters, with no space around them"


_LOCALHOST = forbid(
    "localhostProfile",
    lambda profile: (profile["type"] == "Localhost") != (profile.get("localhostProfile") is not None),
    "it goes with type: Localhost, and only with it",
)

RULES = {
    "AppArmorProfile": StructRules(
        values={"localhostProfile": _bad_apparmor_name},
        never_empty=("localhostProfile",),
        needs={"type": _LOCALHOST},
    ),
    "PodSecurityContext": StructRules(
        values=dict.fromkeys(("fsGroup", "runAsGroup", "runAsUser", "supplementalGroups"), USER_ID),
        never_empty=("fsGroupChangePolicy", "seLinuxChangePolicy", "supplementalGroupsPolicy"),
        unique={"sysctls": "name"},
    ),
    "SeccompProfile": StructRules(
        values={"localhostProfile": names.bad_relative_path}, needs={"type": _LOCALHOST}
    ),
    "SecurityContext": StructRules(
        values={"runAsGroup": USER_ID, "runAsUser": USER_ID},
        never_empty=("procMount",),
        clashes={"allowPrivilegeEscalation": _escalation},
    ),
    "Sysctl": StructRules(
        values={
            "name": matches(
                f"({_SYSCTL_PART}[./])*{_SYSCTL_PART}",
                "lower-case words joined by '.' or '/', such as net.core.somaxconn",
                253,
            )
        },
        optional=("value",),
    ),
    "WindowsSecurityContextOptions": StructRules(
        values={
            "gmsaCredentialSpec": matches("(?s).*", "at most 64 KiB", 64 * 1024),
            "gmsaCredentialSpecName": names.bad_subdomain,
            "runAsUserName": matches(_WINDOWS_USER, r"USER or DOMAIN\USER, as Windows allows them", 360),
        },
        never_empty=("gmsaCredentialSpec", "gmsaCredentialSpecName", "runAsUserName"),
    ),
}
