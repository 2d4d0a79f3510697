"""Messages that are recognised by a fragment or by their frame alone. They are tried after all others."""

from podgraft.diagnose.explain.catalogue.admission import with_reason
from podgraft.diagnose.explain.field_errors import FIXED_STATEFUL_SET
from podgraft.diagnose.explain.known_error import ASK_WHY, KnownError
from podgraft.kube.codes import Code

KNOWN_ERRORS = [
    KnownError(
        "updates to statefulset",
        "updates to statefulset spec for fields other than",
        Code.FIELD_CHANGED,
        *FIXED_STATEFUL_SET,
    ),
    KnownError(
        "field is immutable",
        "field is immutable",
        Code.FIELD_CHANGED,
        "The update changes a field that cannot change. This text lacks the part that says which.",
        "paste the whole message. In a Job it is the template, and in other workloads the selector",
    ),
    KnownError(
        '" is forbidden: ',
        r"is forbidden: (?P<reason>[^\n]{1,2000})",
        Code.REJECTED,
        "An admission plugin of the API server refused it",
        "take that out of the template, or out of the sidecar that is injected, or have the policy changed",
        with_reason,
    ),
    KnownError(
        "failed to (?:start|create|generate) container|OCI runtime|create pod sandbox|from daemon"
        "|create failed",
        r"(?:Error: Error response from daemon|container create failed"
        r"|failed to (?:start|create|generate) container|OCI runtime \w{1,10} failed"
        r"|[Ff]ailed to create pod sandbox)",
        Code.ROLLOUT_STUCK,
        # Its reason is not repeated, since a runtime may quote a variable's value.
        "The node's container runtime could not start the pod or its container, for the reason it gives.",
        f"if only one node does that, look at its runtime and network plugin. Otherwise: {ASK_WHY}",
    ),
    KnownError(
        "failed for volume|Unable to attach",
        r'(?:MountVolume\.\w{1,20}|AttachVolume\.Attach) failed for volume "(?P<volume>[^"\s]{1,253})"'
        "|Unable to attach or mount volumes",
        Code.ROLLOUT_STUCK,
        "The node cannot attach or mount the volume {volume}, so no container starts.",
        "check the volume's settings, and the log of its storage driver on that node",
    ),
    KnownError(
        "time allotted|etcdserver: |cluster unreachable|to the server|unable to handle the request",
        "unable to return a response in the time allotted|etcdserver: (?:request timed out|leader changed)"
        r"|cluster unreachable|Unable to connect to the server|connection to the server \S{1,300} was refused"
        "|server is currently unable to handle the request",
        Code.TIMED_OUT,
        "The API server did not answer, or not in time. This says nothing against your object.",
        "check the context and `kubectl get --raw /readyz`, then try again",
        vague=True,
    ),
]
