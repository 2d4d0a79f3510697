"""The API server's refusals of pod updates that carry no diff, and its errors on sidecars and variables."""

from podgraft.diagnose.endless_commands import LOWER_SIDECARS
from podgraft.diagnose.explain.known_error import FIND_WEBHOOK, KnownError
from podgraft.diagnose.explain.overwritten import KEEP_THE_SPEC
from podgraft.kube.codes import Code

_ENV = r"[\w.\[\]]{1,80}\.env\[\d{1,5}\]"
_INIT = r"[\w.]{0,60}initContainers\[\d{1,5}\]"
_BY_NAME = r'[\w.]{1,60}\[name="[^"]{1,63}"\]'
_LONG_RUNNING = (
    rf"({_INIT})\.(?:\w{{1,9}}Probe|lifecycle): Forbidden: (?:may|must) not be set for init containers"
)


KNOWN_ERRORS = [
    KnownError(
        "add or remove",
        r"(?:(spec\.\w{1,20}): Forbidden: )?pod updates may not add or remove containers",
        Code.CONTAINER_ADDED,
        "The update has more or fewer containers than the pod. If you changed none, either the sender's own "
        "copy of the spec lacks an injected sidecar, or an injector also acts on UPDATE.",
        "change the workload's template, or create the pod anew. `podgraft why pod/{name}` tests for such an "
        "injector",
    ),
    KnownError(
        "existing toleration can",
        r"(?:(spec\.tolerations): Forbidden: )?existing toleration can not be modified",
        Code.TOLERATION_CHANGED,
        "The update removes or rewrites one of the pod's tolerations. A pod can only gain tolerations, and a "
        "merge patch or an apply replaces the whole list.",
        "send the pod's own tolerations as they are spelt, with the new ones after them",
    ),
    KnownError(
        "without restartPolicy",
        rf"{_LONG_RUNNING} without restartPolicy=Always",
        Code.SIDECAR_FIELD_STRIPPED,
        "This init container has a probe or a hook, and no `restartPolicy: Always`. If your manifest has "
        "that field, an old webhook dropped it on the way, or the SidecarContainers feature gate is off.",
        f"write the field if it is missing. Otherwise {FIND_WEBHOOK}",
    ),
    KnownError(
        'for init containers|restartPolicy[":]',
        rf'{_LONG_RUNNING}|unknown field "(?:({_INIT})\.restartPolicy"'
        r'|(?<!\.containers\[\d\]\):\sunknown\sfield\s")restartPolicy" in '
        r"io\.k8s\.api\.core\.v1\.Container\b)"
        r'|\.([\w.]{0,60}initContainers\[name="[^"]{1,63}"\])\.restartPolicy: field not declared in schema',
        Code.SIDECAR_UNSUPPORTED,
        "This API server is older than native sidecars. It refuses or drops `restartPolicy` on an init "
        "container, and without that field the app waits for ever for the sidecar to end.",
        LOWER_SIDECARS,
    ),
    KnownError(
        "InitContainerRestart",
        "InitContainerRestartPolicyForbidden",
        Code.SIDECAR_UNSUPPORTED,
        "The API server took a native sidecar, and the node's kubelet is too old for it or has the "
        "SidecarContainers feature gate off.",
        f"upgrade that node, or {LOWER_SIDECARS}",
    ),
    KnownError(
        "may not be specified",
        rf'({_ENV})\.valueFrom: Invalid value: "": may not be specified when `?value`? is not empty',
        Code.INVALID_ENV,
        "The variable has both value and valueFrom. If your file has only one, the other is left on the live "
        "object: an apply removes only what an apply wrote.",
        "write `value: null` beside valueFrom, or `valueFrom: null` beside value, and apply once",
    ),
    KnownError(
        r"\]\.name: ",
        rf'({_ENV})\.name: (?:Required value|Invalid value: "(?P<variable>[^"=\n]{{0,200}}).{{0,200}}?": '
        r"a valid (?:environment|C identifier))",
        Code.INVALID_ENV,
        "The name of variable {variable} is missing or not allowed. Before 1.32 a name has only letters, "
        "digits, '_', '-' and '.', and no digit first. Later it is any printable ASCII without '='.",
        "rename it",
    ),
    KnownError(
        "cannot unmarshal|: expected string",
        r"cannot unmarshal (?:number|bool) into Go struct field EnvVar\.([\w.]{1,80})\.value of type string"
        rf'|\.({_BY_NAME}\.env\[name="[^"]{{1,200}}"\])\.value: expected string',
        Code.INVALID_ENV,
        "A variable's value is a number or a boolean. YAML reads 8080, true, yes and no as such.",
        "put the value in quotes: `podgraft check FILE` gives the line",
    ),
    KnownError(
        "duplicate entries",
        rf"\.({_BY_NAME}\.env): duplicate entries for key" r'(?: \[name="(?P<variable>[^"\n]{1,200})"\])?',
        Code.INVALID_ENV,
        "The variable {variable} is defined twice, which server-side apply refuses.",
        "keep one definition: `podgraft check FILE` gives the lines",
    ),
    KnownError(
        "activeDeadlineSeconds: ",
        r"(spec\.activeDeadlineSeconds): Invalid value: [\w\"]{1,20}: "
        r"must (?:be less than or equal to previous|not update from)",
        Code.FIELD_CHANGED,
        "A pod's deadline can be set or shortened, never lengthened or removed.",
        "create the pod anew",
    ),
    KnownError(
        "when serviceAccountName is not",
        r"(spec\.volumes)[\w.\[\]]{1,80}: Forbidden: must not be specified when serviceAccountName is not "
        r"set",
        Code.FIELD_CHANGED,
        "The update drops the serviceAccountName that the cluster filled in, so the sender writes its own "
        "copy of the spec.",
        KEEP_THE_SPEC,
        vague=True,
    ),
    KnownError(
        "only deletion",
        r"(spec\.schedulingGates)\[\d{1,5}\]\.name: Forbidden: only deletion is allowed",
        Code.FIELD_CHANGED,
        "A pod's scheduling gates can be removed, never added.",
        "add the gate when the pod is created",
    ),
]
