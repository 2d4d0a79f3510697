"""Refusals by the API server's admission and authorization: webhooks, policies, quotas and Pod Security."""

import re

from msgspec.structs import replace

from podgraft.diagnose.explain.known_error import NAME, KnownError, without_log_tail
from podgraft.diagnose.wording import quoted, some
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity

_LINE = r"[^\n]{0,2000}"
# Why the API server could not use a webhook: what the text has, the cause, and the remedy.
_WEBHOOK_FAILURES = [
    (
        "x509|tls: ",
        "its certificate is not one that the registration's caBundle accepts",
        "renew the certificate, or restart the webhook so that it loads the new one and updates caBundle",
    ),
    (
        r'service\s+"[^"]+"\s+not\s+found',
        "its Service does not exist, as when an uninstall leaves the registration behind",
        "install it again, or delete its registration",
    ),
    (
        r"no\s+endpoints\s+available|connection\s+refused",
        "none of its pods is ready and listening",
        "start its pods: `podgraft why -n ITS_NAMESPACE` says what holds them up",
    ),
    (
        r"deadline\s+exceeded|[Tt]imeout\s+exceeded|i/o\s+timeout|handshake\s+timeout|request\s+canceled"
        r"|no\s+route",
        "it did not answer in time. It is overloaded, or the control plane cannot reach its port",
        "check its pods, and any firewall or NetworkPolicy between the control plane and their port",
    ),
    (
        r"could\s+not\s+find\s+the\s+requested\s+resource",
        "it does not serve the path that is registered, as when the two are of different versions",
        "install one version of both",
    ),
]
# What Pod Security says is wrong, and the setting that mends it.
_SECURITY_SETTINGS = {
    "allowPrivilegeEscalation != false": "allowPrivilegeEscalation: false",
    "unrestricted capabilities": "capabilities: {drop: [ALL]}",
    "runAsNonRoot != true": "runAsNonRoot: true",
    "seccompProfile": "seccompProfile: {type: RuntimeDefault}",
}


def with_reason(finding: Finding, found: re.Match[str]) -> Finding:
    """Ends the message with the group `reason`, which is in somebody else's words."""
    reason = quoted(without_log_tail(found["reason"] or ""), 500)
    return replace(finding, message=f"{finding.message}: {reason}." if reason else f"{finding.message}.")


def _webhook_failure(finding: Finding, found: re.Match[str]) -> Finding:
    for pattern, cause, remedy in _WEBHOOK_FAILURES:
        if re.search(pattern, found["reason"]):
            return replace(
                finding, message=f"{finding.message}: {cause}.", fix=f"{remedy}.\nTo {finding.fix}"
            )
    return with_reason(finding, found)


def _pod_security(finding: Finding, found: re.Match[str]) -> Finding:
    said = " ".join(without_log_tail(found["reason"]).split())
    checks = re.findall(r"(?:^|\), )([\w =!/-]{1,60}?) \(", said)
    names = re.findall(
        r'"([-a-z0-9]{1,63})"', " ".join(re.findall(r'containers? ((?:"[^"]+"(?:, )?)+)', said))
    )
    where = f" in container {some(names)}" if names else ""
    message = f"{finding.message}: {some(checks, 8) if checks else quoted(said)}{where}."
    settings = [_SECURITY_SETTINGS[check] for check in checks if check in _SECURITY_SETTINGS]
    steps = [f"set in each container's securityContext: {{{', '.join(settings)}}}"] if settings else []
    if others := [check for check in checks if check not in _SECURITY_SETTINGS]:
        steps.append(f"do without {some(others, 8)}")
    finding = replace(
        finding, message=message, fix=",\n".join([", and ".join(steps), finding.fix]).lstrip(",\n")
    )
    if found["would"]:
        message += (
            " This is only a warning, but if the namespace also enforces that level, no pod is created."
        )
        return replace(finding, severity=Severity.WARNING, message=message)
    return finding


KNOWN_ERRORS = [
    KnownError(
        "denied the request",
        # Kyverno gives its reasons on the lines that follow.
        rf'admission webhook "?(?P<webhook>{NAME})"? denied the request'
        rf"(?::(?P<reason>\s{{0,9}}(?:resource|policy) \S{{1,600}} (?:was blocked|for resource){_LINE}"
        rf"(?:\n{{1,3}}(?:[-\w]{{1,253}}:(?=\s*\n)|\x20{_LINE})){{0,12}}|{_LINE}))?",
        Code.REJECTED,
        "Webhook {webhook} refused it",
        "change the object to meet that rule, or have the webhook's owner exempt it",
        with_reason,
    ),
    KnownError(
        "failed calling",
        rf"failed calling (?:admission )?webhook "
        rf'"?(?P<webhook>{NAME})"?:?(?P<reason>{_LINE}(?:\n\x20{_LINE}){{0,5}})',
        Code.WEBHOOK_FAILED,
        "Your object is not at fault. The API server must call webhook {webhook} and cannot",
        "find its registration: kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations "
        "-o custom-columns='KIND:.kind,NAME:.metadata.name,WEBHOOKS:.webhooks[*].name' | grep -F {webhook}",
        _webhook_failure,
    ),
    KnownError(
        "does not support dry",
        rf'admission webhook "(?P<webhook>{NAME})" does not support dry run',
        Code.WEBHOOK_FAILED,
        "Webhook {webhook} is registered as having side effects, so no dry run can pass it.",
        "register it with `sideEffects: None` or `NoneOnDryRun`",
    ),
    KnownError(
        "Internal error occurred: ",
        r"Internal error occurred: (?:jsonpatch )?(?:add|replace|remove) operation does not apply: "
        r'doc is missing (?:path|key): "?(?P<pointer>/[^\s":]{1,300})',
        Code.WEBHOOK_FAILED,
        "A mutating webhook answered with a patch for {pointer}, whose parent this object does not have.",
        "give the object that parent as a stopgap, and report it to the webhook's makers",
    ),
    KnownError(
        "denied request",
        rf"(?:ValidatingAdmissionPolicy|policy) ['\"]+(?P<policy>{NAME})['\"]+ "
        rf"(?:with binding \S{{1,260}} )?denied request:(?P<reason>{_LINE})",
        Code.REJECTED,
        "The admission policy {policy} refused it",
        "change the object to meet it. To read it: kubectl get validatingadmissionpolicy {policy} -o yaml",
        with_reason,
    ),
    KnownError(
        'PodSecurity "',
        rf'(?:violates|(?P<would>would) violate) PodSecurity "(?P<level>[\w.:]{{1,40}})": '
        rf"(?P<reason>{_LINE}(?:\n\x20{_LINE}){{0,12}})",
        Code.POD_SECURITY,
        "The pod does not meet the namespace's Pod Security level {level}",
        "or lower the namespace's label pod-security.kubernetes.io/enforce",
        _pod_security,
    ),
    KnownError(
        "unable to (?:validate against|admit pod)|no providers",
        r"(?:unable to validate against any (?:security context constraint|pod security policy)"
        rf"|PodSecurityPolicy: unable to admit pod|no providers available to validate pod request){_LINE}",
        Code.POD_SECURITY,
        "No SecurityContextConstraint or PodSecurityPolicy that the pod's ServiceAccount may use allows it.",
        "take out the user ID, privilege or volume that the message lists, or grant the ServiceAccount one "
        "that does",
    ),
    KnownError(
        "exceeded quota",
        rf"exceeded quota: (?P<quota>{NAME}), requested: (?P<asked>\S{{1,400}}), used: "
        rf"(?P<used>\S{{1,400}}), "
        r"limited: (?P<limit>[-\w./=,]{0,400}\w)",
        Code.QUOTA_EXCEEDED,
        "ResourceQuota {quota} is used up: this asks for {asked}, and {used} of {limit} is taken. A rolling "
        "update needs room for its extra pods.",
        "raise the quota, ask for less, or roll out with `maxSurge: 0`: kubectl describe quota -n NAMESPACE "
        "{quota}",
    ),
    KnownError(
        "failed quota",
        rf"failed quota: (?P<quota>{NAME}): must specify(?P<reason>{_LINE})",
        Code.NAMESPACE_LIMITS,
        "ResourceQuota {quota} makes every container, init containers and injected sidecars too, state these",
        "set them in `resources`, or give the namespace a LimitRange with defaults",
        with_reason,
    ),
    KnownError(
        "usage per|limit to request ratio",
        r"(?P<reason>(?:(?:maximum|minimum) \S{1,60} usage|\S{1,60} max limit to request ratio) per "
        r"(?:Container|Pod) is[^\n\]]{0,600})",
        Code.NAMESPACE_LIMITS,
        "The pod's resources are outside a LimitRange of its namespace",
        "change `resources` to fit: kubectl describe limitrange -n NAMESPACE",
        with_reason,
    ),
    KnownError(
        "looking up service",
        rf"error looking up service account (?P<space>{NAME})/(?P<account>{NAME})",
        Code.MISSING_REFERENCE,
        "The pod's ServiceAccount {account} does not exist in namespace {space}.",
        "kubectl -n {space} create serviceaccount {account}\nor correct serviceAccountName",
    ),
    KnownError(
        'no PriorityClass|RuntimeClass "',
        rf"no (?P<kind>PriorityClass) with name (?P<missing>{NAME})"
        rf'|(?P<kind2>RuntimeClass) "(?P<missing2>{NAME})" not found',
        Code.MISSING_REFERENCE,
        "The pod names the {kind} {missing}, which does not exist.",
        "create it, or correct the name",
    ),
    KnownError(
        "must not be provided in pod",
        r"(?:value of priority|string value of PreemptionPolicy) \S{1,40} must not be provided in pod spec",
        Code.INVALID_POD,
        "The pod has a `priority` or `preemptionPolicy` that is not its PriorityClass's. It was copied from "
        "a running pod, or a webhook changed priorityClassName alone.",
        "remove spec.priority and spec.preemptionPolicy",
    ),
    KnownError(
        "insufficient quota",
        r"insufficient quota to (?:match these scopes|consume)",
        Code.QUOTA_EXCEEDED,
        "This cluster allows such a pod, usually one of a system PriorityClass, only under a quota for it.",
        "use another PriorityClass, or create a ResourceQuota with that scope in the namespace",
    ),
    KnownError(
        "is being terminated",
        rf"unable to create new content in namespace (?P<space>{NAME}) because it is being terminated",
        Code.REJECTED,
        "Namespace {space} is being deleted, so nothing can be created in it.",
        "wait until it is gone, and create it again. What holds it up: kubectl describe namespace {space}",
    ),
    KnownError(
        '" cannot ',
        r'User "(?P<user>[^"\n]{1,300})" cannot (?P<verb>[a-z]{1,20}) (?:resource '
        r')?"?(?P<resource>[a-z./]{1,80})"?'
        r'(?: in API group "[^"]{0,100}")?(?: (?P<scope>in the namespace "[-a-z0-9]{1,63}"'
        r"|at the cluster scope))?",
        Code.MISSING_RBAC,
        "{user} may not {verb} {resource} {scope}.",
        "bind a role that allows `{verb}` on {resource} to that user, or use another context",
    ),
]
