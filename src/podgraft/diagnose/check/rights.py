"""Finds kubectl calls that the Roles and bindings in a set of files do not allow a pod's ServiceAccount."""

import re
from collections import defaultdict
from typing import Any

from podgraft.convert.kubectl.calls import Call, KubectlResource
from podgraft.diagnose.wording import name_of, namespace_of, some
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template
from podgraft.manifests.editing.writer import flow

RBAC_KINDS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")
# With these, kubectl acts as somebody else, somewhere else, or on something else.
_ELSEWHERE = {"as", "context", "kubeconfig", "local", "server", "subresource", "token", "user"}
_ACCOUNT_AS_USER = re.compile(r"system:serviceaccount:([^:]+):([^:]+)")
_ACCOUNTS_AS_GROUP = re.compile(r"system:authenticated|system:serviceaccounts(?::([^:]+))?")


class Rights:
    """Collects Roles and bindings, then says whether a ServiceAccount may make a kubectl call."""

    def __init__(self) -> None:
        self._roles: dict[tuple[str, str], list[Obj]] = defaultdict(list)
        self._bindings: dict[str, list[tuple[str, Obj]]] = defaultdict(list)
        # To every account of a namespace, or with an empty name of all namespaces.
        self._group_bindings: list[tuple[str, Obj]] = []

    def add(self, obj: Obj) -> None:
        if not str(obj.get("apiVersion")).startswith("rbac.authorization.k8s.io/"):
            return
        if not obj["kind"].endswith("Binding"):
            self._roles[obj["kind"], name_of(obj)].append(obj)
        for subject in _mappings(obj.get("subjects")):
            if subject.get("kind") == "ServiceAccount":
                home = subject.get("namespace") or namespace_of(obj)
                self._bindings[str(subject.get("name"))].append((str(home), obj))
            elif user := _ACCOUNT_AS_USER.fullmatch(str(subject.get("name"))):
                self._bindings[user[2]].append((user[1], obj))
            elif group := _ACCOUNTS_AS_GROUP.fullmatch(str(subject.get("name"))):
                self._group_bindings.append((group[1] or "", obj))

    def missing_rbac(self, job: Obj, path: str, call: Call) -> Finding | None:
        """Only where the files bind the account, and hold every role that they bind it to."""
        spec, resource = dig(pod_template(job), "spec") or {}, call.resource
        account = str(spec.get("serviceAccountName") or spec.get("serviceAccount") or "default")
        bound = [entry for home, entry in self._bindings[account] if _may_be_same(home, namespace_of(job))]
        if resource is None or not bound or any(map(call.has, _ELSEWHERE)):
            return None
        bound += [entry for home, entry in self._group_bindings if _may_be_same(home, namespace_of(job))]
        namespace = call.flags.get("namespace") or namespace_of(job)
        everywhere = call.has("all-namespaces") or not resource.namespaced
        rules = []
        for binding in bound:
            reaches = not everywhere and _may_be_same(namespace_of(binding), namespace)
            if binding["kind"] == "ClusterRoleBinding" or reaches:
                if (role := self._role_of(binding)) is None or "aggregationRule" in role:
                    return None
                rules += _mappings(role.get("rules"))
        lacking = [
            verb for verb in call.verbs() if not any(_grants(r, verb, resource, call.name) for r in rules)
        ]
        if not lacking:
            return None
        where = " across the cluster" if everywhere else f" in {namespace}" if namespace else ""
        message = (
            f"`kubectl {call.command}` needs {some(lacking)} on {resource.plural}{where}, "
            f"which these files do not give to the ServiceAccount {account}."
        )
        if call.command in ("rollout status", "wait") and "get" not in lacking:
            message += " It retries until its timeout, and then fails."
        rule = flow({"apiGroups": [resource.group], "resources": [resource.plural], "verbs": lacking})
        fix = f"add to its {'ClusterRole' if everywhere else 'Role'}: {rule}"
        return Finding(Code.MISSING_RBAC, Severity.WARNING, display_name(job), path, message, fix)

    def _role_of(self, binding: Obj) -> Obj | None:
        kind, name = (str(dig(binding, "roleRef", field)) for field in ("kind", "name"))
        for role in reversed(self._roles[kind, name]):
            if kind == "ClusterRole" or _may_be_same(namespace_of(role), namespace_of(binding)):
                return role
        return None


def _may_be_same(left: str, right: str) -> bool:
    """A name that is left to the moment of applying, or to a shell variable, could be any."""
    return left == right or not left or not right or "$" in left + right


def _grants(rule: Obj, verb: str, resource: KubectlResource, name: str) -> bool:
    for field, wanted in (("verbs", verb), ("apiGroups", resource.group), ("resources", resource.plural)):
        if not {wanted, "*"} & set(_words(rule.get(field))):
            return False
    names = _words(rule.get("resourceNames"))
    return not names or name in names or "$" in name


def _mappings(value: Any) -> list[Obj]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _words(value: Any) -> list[str]:
    return [str(entry or "") for entry in value] if isinstance(value, list) else []
