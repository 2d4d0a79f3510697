"""What the scheduler and the kubelet say about a pod that cannot start."""

import re

from msgspec.structs import replace

from podgraft.diagnose.explain.known_error import ASK_WHY, NAME, KnownError, without_log_tail
from podgraft.diagnose.pull_failures import why_pull_fails
from podgraft.diagnose.wording import quoted
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding

_CONTAINER = r'(?:,? \(pod: "[^"]{1,400}", container: (?P<container>[-a-z0-9]{1,63})\))?'
_KEY = r"[-\w.]{1,253}"
_CREATE = (
    "create it in the pod's namespace, or correct the name. Under kustomize, the name may have a hash after "
    "it"
)
# Why no node fits, and the remedy.
_UNFIT = {
    "Insufficient|Too many pods": "lower the requests, or add a node",
    "affinity/selector|node selector": "correct nodeSelector or the node affinity",
    "anti-affinity|pod affinity|topology spread": (
        "loosen the affinity or spread rules, or roll out with `maxSurge: 0`"
    ),
    "free ports": "free the hostPort, or roll out with `maxSurge: 0`",
    "PersistentVolumeClaim|persistentvolumeclaim|volume": (
        "see to the claim: kubectl describe pvc -n NAMESPACE"
    ),
    "unschedulable": "uncordon a node",
    "taint": "tolerate the taint, if the pod is meant for those nodes",
}


def _pull_failure(finding: Finding, found: re.Match[str]) -> Finding:
    if known := why_pull_fails(found["reason"]):
        cause, fix = known
        return replace(finding, message=f"{finding.message.rstrip('.')}: {cause}.", fix=fix)
    return finding


def _no_node(finding: Finding, found: re.Match[str]) -> Finding:
    said = quoted(without_log_tail(re.split(r"preemption:|no new claims", found["reason"])[0]), 500)
    fixes = [fix for pattern, fix in _UNFIT.items() if re.search(pattern, said)]
    # Nearly every cluster has a tainted control plane, so taints are the cause only where nothing else is.
    code = Code.UNTOLERATED_TAINT if fixes == [_UNFIT["taint"]] else finding.code
    return replace(
        finding, code=code, message=f"No node fits the pod: {said}.", fix=",\nor ".join(fixes) or finding.fix
    )


def _in_container(finding: Finding, found: re.Match[str]) -> Finding:
    """The kubelet does not say in which of the pod's two lists the container is."""
    path = f"spec.(init)containers[{found['container']}]"
    return replace(finding, path=path) if found["container"] else finding


KNOWN_ERRORS = [
    KnownError(
        "non-numeric user",
        r"container has runAsNonRoot and image has non-numeric user \((?P<user>[^)\n]{1,100})\)"
        rf"(?:, cannot verify user is non-root)?{_CONTAINER}",
        Code.CONTAINER_CONFIG,
        "The image's USER is the name {user}, so the kubelet cannot tell that it is not root, as "
        "runAsNonRoot demands.",
        "set a numeric `securityContext.runAsUser` on container {container}, or a numeric USER in the image",
        _in_container,
    ),
    KnownError(
        "will run as root|breaks non-root",
        rf"(?:container has runAsNonRoot and image will run as root"
        rf"|runAsUser breaks non-root policy){_CONTAINER}",
        Code.CONTAINER_CONFIG,
        "The container would run as root, and runAsNonRoot forbids that. The pod's setting holds for "
        "sidecars and init containers too.",
        "set a `securityContext.runAsUser` other than 0 on container {container}, or `runAsNonRoot: false` "
        "if it needs root",
        _in_container,
    ),
    KnownError(
        "t find key",
        rf"[Cc]ouldn'{{1,2}}t find key (?P<key>{_KEY}) in (?P<kind>Secret"
        rf"|ConfigMap) (?P<source>{NAME}/{NAME})",
        Code.MISSING_CONFIG,
        "A variable is to come from the key {key}, which {kind} {source} does not have.",
        "add that key, or correct `key` in the variable's valueFrom",
    ),
    KnownError(
        "references non-existent",
        rf"references non-existent (?:config|secret) key(?:: (?P<key>{_KEY}))?",
        Code.MISSING_CONFIG,
        "A volume's `items` name the key {key}, which its ConfigMap or Secret does not have.",
        "add that key, or correct the item",
    ),
    KnownError(
        '" not found',
        rf"(?:MountVolume\.SetUp failed for volume \S{{1,70}} : )?(?P<kind>[Ss]ecret"
        rf'|[Cc]onfig[Mm]ap)s? "(?P<source>{NAME})" not found',
        Code.MISSING_CONFIG,
        "The {kind} {source} does not exist in the pod's namespace.",
        _CREATE,
    ),
    KnownError(
        "some image pull|retrieve pull secret",
        r"Unable to retrieve (?:some image pull secrets \((?P<source>[-a-z0-9.,\s]{1,600})\)|pull secret)",
        Code.MISSING_CONFIG,
        "The pull secret {source} does not exist in the pod's namespace, so the node pulls without it.",
        "create it there with `kubectl create secret docker-registry`, or take it out of imagePullSecrets",
    ),
    KnownError(
        "from the EnvFrom",
        r"Keys \[(?P<keys>[^\]\n]{1,600})\] from the EnvFrom \w{1,10} (?P<source>\S{1,320}) were skipped",
        Code.INVALID_ENV,
        "The keys {keys} of {source} are not valid names of variables for this kubelet, so envFrom leaves "
        "them out.",
        "rename the keys, or mount them as files",
    ),
    KnownError(
        "failed to sync |not registered",
        rf'failed to sync (?:secret|configmap) cache|object "{NAME}"/"{NAME}" not registered',
        Code.ROLLOUT_STUCK,
        "The kubelet has not got a ConfigMap or Secret from the API server yet. The pod's spec is not at "
        "fault.",
        "wait: it tries again. If it lasts, check the API server's load and the node's connection to it",
        vague=True,
    ),
    KnownError(
        "ailed to pull ",
        r"[Ff]ailed to pull (?:and unpack )?image "
        r'"(?P<image>[^"\s]{1,400})"(?P<reason>[^\n]{0,2000}(?:\n\x20{4}[^\n]{0,300}){0,5})',
        Code.ROLLOUT_STUCK,
        "The node cannot pull the image {image}.",
        "correct the image's name, or add the pull secret that it needs",
        _pull_failure,
    ),
    KnownError(
        "pull policy of Never",
        r'image "(?P<image>[^"\s]{1,400})" is not present with pull policy of Never',
        Code.ROLLOUT_STUCK,
        "The image {image} is not on the node, and imagePullPolicy forbids pulling it.",
        "load it onto the node, or set `imagePullPolicy: IfNotPresent`",
    ),
    KnownError(
        "default image tag",
        r'Failed to apply default image tag "(?P<image>[^"\n]{0,400})"',
        Code.CONTAINER_CONFIG,
        '"{image}" is not the name of an image. It may hold a capital, a URL\'s scheme, or a placeholder '
        "that nothing filled in.",
        "correct the container's image",
    ),
    KnownError(
        "prepare subPath|missing value for",
        r'failed to prepare subPath for volumeMount "(?P<volume>[-a-z0-9]{1,63})" of container '
        r'"(?P<container>[-a-z0-9]{1,63})"',
        Code.CONTAINER_CONFIG,
        "The kubelet cannot mount the subPath of volume {volume}.",
        "check that the path exists in the volume, then delete the pod. The kubelet's log has the reason",
        _in_container,
    ),
    KnownError(
        "missing value for",
        rf"Error: missing value for (?P<variable>{_KEY})",
        Code.CONTAINER_CONFIG,
        "A subPathExpr refers to the variable {variable}, which is empty or not defined.",
        "define {variable} in the container's env",
    ),
    KnownError(
        "forbidden sysctl",
        r'forbidden sysctl: "(?P<sysctl>[\w./-]{1,200})"',
        Code.ROLLOUT_STUCK,
        "The kubelet does not allow the sysctl {sysctl}.",
        "take it out, or add it to the kubelet's allowedUnsafeSysctls",
    ),
    KnownError(
        "hostPath type check",
        r"hostPath type check failed: (?P<host>\S{1,300}) is not a",
        Code.CONTAINER_CONFIG,
        "The node has no {host} of the type that the hostPath volume demands.",
        "create it on the node, or correct the volume's `type`",
    ),
    KnownError(
        "Multi-Attach error",
        "Multi-Attach error for volume",
        Code.ROLLOUT_STUCK,
        "The volume can be on one node at a time, and an old pod still has it. A rolling update then waits "
        "for ever.",
        "set the Deployment's strategy to Recreate",
    ),
    KnownError(
        "nodes are available",
        r"0/\d{1,6} nodes are available: (?P<reason>[^\n]{1,2000}(?:\n\x20{4}[^\n]{0,300}){0,5})",
        Code.ROLLOUT_STUCK,
        "",
        ASK_WHY,
        _no_node,
    ),
    KnownError(
        "StartHook",
        r"FailedPostStartHook|PostStartHookError",
        Code.ROLLOUT_STUCK,
        "The container's postStart hook failed, so the kubelet killed the container.",
        "mend the hook. It may run before the container's own command has started",
        vague=True,
    ),
    KnownError(
        "probe failed",
        r"(?P<probe>Liveness|Readiness|Startup) probe failed",
        Code.ROLLOUT_STUCK,
        "{probe} probe: the container runs, but does not pass it.",
        "check the probe's port and path, that the app listens on the pod's address, and that it has time to "
        "start",
        vague=True,
    ),
    KnownError(
        "BackOff|ErrImage|CreateContainer|RunContainerError|OOMKilled|Back-off ",
        r"(?P<state>CrashLoopBackOff|ImagePullBackOff|ErrImagePull|CreateContainer(?:Config)?Error"
        r"|RunContainerError|OOMKilled"
        r"|Back-off (?:pulling image|restarting failed container))",
        Code.ROLLOUT_STUCK,
        "A container does not run ({state}). This text does not say why.",
        ASK_WHY,
        vague=True,
    ),
]
