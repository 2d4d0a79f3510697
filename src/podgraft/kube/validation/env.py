"""Rules for environment variables, and for the downward API, which variables and volumes share."""

import re

from podgraft.kube.objects import Obj
from podgraft.kube.syntax import names
from podgraft.kube.syntax.quantities import millis
from podgraft.kube.validation.rules import Changed, Reasons, StructRule, StructRules, forbid, matches

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_FOR_VARIABLES = (
    *_IDENTITY,
    *("spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
FOR_FILES = (*_IDENTITY, "metadata.labels", "metadata.annotations")


def readable_field(allowed: tuple[str, ...], reader: str) -> StructRule:
    """For a mapping with a `fieldRef`. Variables and files may read different fields of the pod."""

    def rule(source: Obj) -> Reasons:
        path, position = source["fieldRef"].get("fieldPath"), ("fieldRef", "fieldPath")
        # `spec.host` is an old name that the API server still takes.
        if not path or (path if path != "spec.host" else "spec.nodeName") in allowed:
            return
        if found := re.fullmatch(r"(?s)metadata\.(labels|annotations)\['(.*)'\]", path):
            yield position, names.bad_key(found[2] if found[1] == "labels" else found[2].lower())
        else:
            choices = ", ".join((*allowed, "metadata.labels['KEY']", "metadata.annotations['KEY']"))
            yield position, f"{reader} cannot read the field {path}: use one of {choices}"

    return rule


def _divisor(selector: Obj) -> Reasons:
    """The API server compares the canonical spelling, so 1024Ki passes for 1Mi and 1024 not for 1Ki."""
    text, resource = str(selector["divisor"]), selector.get("resource")
    amount = millis(text)
    if not amount or not resource:
        return
    base = 1024 if text.endswith("i") else 1 if re.search("[eE][-+0-9]", text) else 1000
    if resource.endswith(".cpu"):
        if amount != 1000 and (amount, base) != (1, 1000):
            yield ("divisor",), "the divisor for cpu is 1 or 1m"
    elif all(amount != 1000 * base**power for power in range(7)):
        yield ("divisor",), "the divisor is 1, or one unit such as 1k, 1M, 1Ki or 1Mi"


def _bad_source_name(name: str) -> str | None:
    """`envFrom` checks the name as if more were to be appended, so it may end in a dash."""
    masked = f"{name[:-2]}a" if len(name) > 1 and name.endswith("-") else name
    return names.bad_subdomain(masked) and names.bad_subdomain(name)


_NAME = Changed(
    32,
    matches(
        r"(?!\.$|\.\.)[-._a-zA-Z][-._a-zA-Z0-9]*",
        "letters, digits, '_', '-' or '.', with no digit first, before Kubernetes 1.32",
    ),
    names.bad_env_name,
)
_KEY_SELECTOR = StructRules(
    values={
        "name": names.bad_subdomain,
        "key": matches(r"(?!\.$|\.\.)[-._a-zA-Z0-9]+", "at most 253 letters, digits, '-', '_' or '.'", 253),
    },
    required=("name",),
)
_ENV_SOURCE = StructRules(values={"name": _bad_source_name}, required=("name",))

RULES = {
    "ConfigMapEnvSource": _ENV_SOURCE,
    "ConfigMapKeySelector": _KEY_SELECTOR,
    "EnvFromSource": StructRules(values={"prefix": _NAME}),
    "EnvVar": StructRules(
        values={"name": _NAME},
        clashes={
            "valueFrom": forbid(
                "valueFrom", lambda variable: variable.get("value"), "give value or valueFrom, not both"
            )
        },
    ),
    "EnvVarSource": StructRules(clashes={"fieldRef": readable_field(_FOR_VARIABLES, "a variable")}),
    "FileKeySelector": StructRules(
        values={"volumeName": names.bad_dns_label, "path": names.bad_backstep, "key": names.bad_env_name}
    ),
    "ObjectFieldSelector": StructRules(values={"apiVersion": matches("v1", "v1")}),
    "ResourceFieldSelector": StructRules(
        values={
            "resource": matches(
                r"(?s)(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.*)",
                "limits. or requests. and then cpu, memory, ephemeral-storage or hugepages-SIZE",
            )
        },
        clashes={"divisor": _divisor},
    ),
    "SecretEnvSource": _ENV_SOURCE,
    "SecretKeySelector": _KEY_SELECTOR,
}
