"""Whether a cluster runs native sidecars, decided from versions and from what dry runs showed."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from podgraft.engine.inputs import NativeSidecars
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.syntax.versions import NATIVE_SIDECARS_SINCE, Version, format_version, parse_version

_BEHIND_A_GATE = (1, 28)


class DryRun(Enum):
    """What became of an init container's `restartPolicy` in a dry run."""

    KEPT = auto()
    LOST = auto()
    UNKNOWN = auto()


class SidecarSupport(Struct, frozen=True):
    """Whether the cluster runs native sidecars, and why. `native` and `reason` go into `Facts`."""

    native: NativeSidecars
    reason: str
    # Checks that could not be made, each with its cause. They never count against the native form.
    unchecked: tuple[str, ...] = ()

    def findings(self, subject: str) -> list[Finding]:
        """What to tell about `subject` when checks were left out that could have changed the verdict."""
        fix = "if its pods stay in Init, set sidecarMode: Classic"
        return [Finding(Code.NOT_CHECKED, Severity.NOTE, subject, "", check, fix) for check in self.unchecked]


def offline_support(kube_version: str | None) -> SidecarSupport:
    """The verdict for `--kube-version`. Raises InputError for what is not a version."""
    if kube_version is None:
        return SidecarSupport(NativeSidecars.YES, "no --kube-version was given, so 1.29 or later is assumed")
    return _by_version(parse_version(kube_version))


def cluster_support(
    server: str | None,
    kubelets: Mapping[str, str],
    workload: DryRun = DryRun.UNKNOWN,
    pod: DryRun = DryRun.UNKNOWN,
    unchecked: Sequence[str] = (),
) -> SidecarSupport:
    """The verdict from the API server's version, each node's kubelet version, and the two dry runs."""
    version = _readable(server)
    if version is not None and version < _BEHIND_A_GATE:
        return _by_version(version)
    if workload is DryRun.LOST:
        cause = "the SidecarContainers feature gate is off, or a webhook strips the field"
        return SidecarSupport(NativeSidecars.NO, f"a dry run of the workload lost restartPolicy: {cause}")
    if pod is DryRun.LOST:
        cause = "a webhook strips the field"
        if workload is DryRun.UNKNOWN:
            cause += ", or the SidecarContainers feature gate is off"
        return SidecarSupport(NativeSidecars.NO, f"a dry run of a Pod lost restartPolicy: {cause}")

    nodes = [(parsed, name) for name, text in kubelets.items() if (parsed := _readable(text))]
    if version == _BEHIND_A_GATE:
        return SidecarSupport(NativeSidecars.OPT_IN, _by_version(version).reason, tuple(unchecked))
    if nodes and min(nodes)[0] < NATIVE_SIDECARS_SINCE:
        oldest, node = min(nodes)
        reason = f"node {node} runs kubelet {format_version(oldest)}, and native sidecars need 1.29"
        return SidecarSupport(NativeSidecars.OPT_IN, reason, tuple(unchecked))

    seen = [
        f"the API server is {format_version(version)}" if version else "the API server's version is unknown"
    ]
    if nodes:
        seen.append(f"the oldest kubelet is {format_version(min(nodes)[0])}")
    if DryRun.KEPT in (workload, pod):
        seen.append(f"a dry run of {'a Pod' if pod is DryRun.KEPT else 'the workload'} kept restartPolicy")
    return SidecarSupport(NativeSidecars.YES, ", ".join(seen), tuple(unchecked))


def _by_version(version: Version) -> SidecarSupport:
    name = f"Kubernetes {format_version(version)}"
    if version < _BEHIND_A_GATE:
        return SidecarSupport(NativeSidecars.NO, f"{name} has no native sidecars")
    if version < NATIVE_SIDECARS_SINCE:
        reason = f"{name} has native sidecars only behind the SidecarContainers feature gate"
        return SidecarSupport(NativeSidecars.OPT_IN, reason)
    return SidecarSupport(NativeSidecars.YES, f"{name} has native sidecars")


def _readable(text: str | None) -> Version | None:
    # Virtual nodes report anything, and a development build says v0.0.0. Neither is an old Kubernetes.
    try:
        version = parse_version(text or "")
    except InputError:
        return None
    return version if version[0] else None
