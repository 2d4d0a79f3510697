"""Rules for the pod's own settings: names, DNS, host namespaces, and which of them exclude each other."""

from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax import names
from podgraft.kube.validation import resources, scheduling, security
from podgraft.kube.validation.rules import (
    INT32_MAX,
    Changed,
    Reasons,
    StructRule,
    StructRules,
    between,
    forbid,
    matches,
)

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SERVICE_LABEL = "_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_SHORT = r"(?=.{1,253}\.?$)"
_SEARCH = Changed(
    33,
    matches(
        rf"{_SHORT}{_LABEL}(\.{_LABEL})*\.?",
        "a lower-case domain, with no '_' before 1.33",
        254,
    ),
    matches(rf"\.|{_SHORT}{_SERVICE_LABEL}(\.{_SERVICE_LABEL})*\.?", "one domain in lower case, or '.'", 254),
)
_IP = Changed(36, names.bad_legacy_ip, names.bad_ip)


def _search_length(most: int) -> StructRule:
    return forbid(
        "searches",
        lambda config: len(" ".join(filter(None, config["searches"]))) > most,
        f"the search list may have at most {most} characters",
    )


def _hostname_override(spec: Obj) -> Reasons:
    for field in ("hostNetwork", "setHostnameAsFQDN"):
        if spec.get(field):
            yield ("hostnameOverride",), f"it cannot be combined with {field}"
    if len(spec["hostnameOverride"]) > 64:
        yield ("hostnameOverride",), "it may have at most 64 characters"


def _old_account(spec: Obj) -> Reasons:
    """`serviceAccount` is an old name for `serviceAccountName`, and counts only where that is absent."""
    if not spec.get("serviceAccountName"):
        yield ("serviceAccount",), names.bad_subdomain(spec["serviceAccount"])


def _bad_responder(name: str) -> str | None:
    return names.bad_key(name) if "/" in name else f"{name!r} must have a domain, as in example.com/drain"


def _set_by_class(field: str, class_field: str, default: object = None) -> StructRule:
    """Admission fills these in from a class, and refuses a pod that brings another value."""
    return forbid(
        field,
        lambda spec: spec[field] not in (default, {}) and not spec.get(class_field),
        f"the API server takes it from the class that {class_field} names: set that instead",
    )


_SUBDOMAINS = ("hostnameOverride", "nodeName", "priorityClassName", "runtimeClassName", "serviceAccountName")

RULES = {
    "EvictionResponder": StructRules(values={"name": _bad_responder, "priority": between(0, 100_000)}),
    "HostAlias": StructRules(values={"ip": _IP, "hostnames": names.bad_subdomain}),
    "PodDNSConfig": StructRules(
        values={"nameservers": _IP, "searches": _SEARCH},
        max_items={"nameservers": 3, "searches": Changed(26, 6, 32)},
        clashes={"searches": Changed(26, _search_length(256), _search_length(2048))},
    ),
    "PodDNSConfigOption": StructRules(required=("name",)),
    "PodReadinessGate": StructRules(values={"conditionType": names.bad_key}),
    "PodSpec": StructRules(
        values={
            **dict.fromkeys(_SUBDOMAINS, names.bad_subdomain),
            "hostname": names.bad_dns_label,
            "subdomain": names.bad_dns_label,
            "activeDeadlineSeconds": between(1, INT32_MAX),
            "nodeSelector": names.bad_label_value,
        },
        keys={"nodeSelector": names.bad_key},
        never_empty=("hostnameOverride", "preemptionPolicy", "runtimeClassName"),
        max_items={"evictionResponders": 10},
        unique=dict.fromkeys(("evictionResponders", "resourceClaims", "schedulingGates", "volumes"), "name"),
        clashes={
            "evictionResponders": forbid(
                "evictionResponders",
                lambda spec: spec.get("schedulingGroup"),
                "it cannot be combined with schedulingGroup",
            ),
            "hostPID": forbid(
                "shareProcessNamespace",
                lambda spec: spec["hostPID"] and spec.get("shareProcessNamespace"),
                "it cannot be combined with hostPID",
            ),
            "hostUsers": security.user_namespace,
            "hostnameOverride": _hostname_override,
            "os": security.operating_system,
            "overhead": resources.overhead,
            "resources": resources.pod_resources,
            "schedulingGates": forbid(
                "nodeName", lambda spec: spec.get("nodeName"), "it cannot be combined with schedulingGates"
            ),
            "securityContext": Changed(29, None, security.host_sysctls),
            "topologySpreadConstraints": scheduling.distinct_constraints,
        },
        needs={
            "dnsPolicy": forbid(
                "dnsPolicy",
                lambda spec: spec["dnsPolicy"] == "None" and not dig(spec, "dnsConfig", "nameservers"),
                "None needs dnsConfig.nameservers",
            ),
            "overhead": _set_by_class("overhead", "runtimeClassName"),
            "runtimeClassName": resources.overhead_complete,
            "preemptionPolicy": _set_by_class(
                "preemptionPolicy", "priorityClassName", "PreemptLowerPriority"
            ),
            "priority": _set_by_class("priority", "priorityClassName", 0),
            "serviceAccount": _old_account,
        },
    ),
}
