"""Finds the tools that also write a workload, since they may take back a change made in the cluster."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podgraft.diagnose.wording import quoted
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, controller_of, dig, display_name, template_path

_WEBHOOK = "graft the pods with the webhook (`podgraft serve`, target: Pods)"
_ADD_ON_MANAGERS = {"eks": "the EKS add-on manager", "kube-addon-manager": "the add-on manager"}
_BY_HAND = ("kubectl-edit", "kubectl-patch", "kubectl-set")


class Manager(NamedTuple):
    """A tool that holds its own copy of the workload."""

    # "helm", "argocd", "flux", "operator", "addon", "longhorn", or "kubelet" for a static pod.
    tool: str
    # As a sentence would name it: "the Helm release shop".
    name: str
    # When it writes its copy again: "at its next sync".
    reverts: str


def manager_of(workload: Obj) -> Manager | None:
    """The tool with the last word on the workload, if its marks are there."""
    found = next(_managers(workload), None)
    # The name comes from an annotation, which may be of any length and hold line breaks.
    return found and found._replace(name=quoted(found.name, 120))


def _managers(workload: Obj) -> Iterator[Manager]:
    # Outermost first: Argo CD and Flux install charts, which then carry Helm's marks too.
    labels = dig(workload, "metadata", "labels") or {}
    annotations = dig(workload, "metadata", "annotations") or {}
    writers = {str(entry.get("manager")) for entry in _managed_fields(workload)}
    if (owner := controller_of(workload)) and owner["kind"] == "Node":
        yield Manager("kubelet", f"the kubelet of node {owner['name']}", "at once")
    elif owner and template_path(owner) is None:
        yield Manager("operator", f"the operator of {owner['kind']}/{owner['name']}", "when it reconciles")
    if labels.get("addonmanager.kubernetes.io/mode") == "Reconcile":
        yield Manager("addon", "the add-on manager", "within minutes")
    for writer in sorted(writers & _ADD_ON_MANAGERS.keys()):
        if labels.get("addonmanager.kubernetes.io/mode") != "EnsureExists":
            yield Manager("addon", _ADD_ON_MANAGERS[writer], "when it next updates the add-on")
    tracked = annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    application = tracked or labels.get("argocd.argoproj.io/instance")
    if application or writers & {"argocd-controller", "argocd-application-controller"}:
        application = application or labels.get("app.kubernetes.io/instance")
        name = f"the Argo CD application {application}" if application else "Argo CD"
        yield Manager("argocd", name, "at its next sync")
    for group, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        if source := labels.get(f"{group}.toolkit.fluxcd.io/name"):
            yield Manager("flux", f"the Flux {kind} {source}", "when it next reconciles or upgrades")
    if release := annotations.get("meta.helm.sh/release-name"):
        yield Manager("helm", f"the Helm release {release}", "at its next upgrade or rollback")
    if "longhorn.io/last-applied-tolerations" in annotations or "driver.longhorn.io/version" in annotations:
        yield Manager("longhorn", "Longhorn", "when an upgrade recreates it")


def other_manager(workload: Obj, patch: Iterable[Obj] = ()) -> Finding | None:
    """A warning that a change made in the cluster will not last. `patch` is that change."""
    manager = manager_of(workload)
    if manager is None:
        return None
    message = f"This is managed by {manager.name}, which may take the change back {manager.reverts}."
    fix = remedy(manager, workload, patch)
    return Finding(Code.OTHER_MANAGER, Severity.WARNING, display_name(workload), "", message, fix)


def remedy(manager: Manager, workload: Obj, patch: Iterable[Obj] = ()) -> str:
    """How to make a change last under this manager."""
    if manager.tool == "kubelet":
        return "edit the static pod's manifest on that node"
    if manager.tool == "helm":
        return f"run `podgraft render` as Helm's post-renderer,\nor {_WEBHOOK}"
    if manager.tool == "flux":
        return f"commit the output of `podgraft render` to Flux's source,\nor {_WEBHOOK}"
    if manager.tool == "argocd":
        advice = f"commit the output of `podgraft render`,\nor {_WEBHOOK}"
        if pointers := _pointers(workload, patch):
            advice += f",\nor add to the Application's spec:\n{_ignoring(workload, pointers)}"
        return advice
    if manager.tool == "longhorn":
        return "also put it in Longhorn's settings (taint-toleration),\nor apply again after each upgrade"
    return f"set it in the {'add-on' if manager.tool == 'addon' else 'owner'}'s own settings,\nor {_WEBHOOK}"


def _pointers(workload: Obj, patch: Iterable[Obj]) -> list[str]:
    """The parts of the template that a patch touches. Argo CD leaves our annotation alone anyway."""
    root = "".join(f"/{step}" for step in template_path(workload) or ())
    pointers = set()
    for operation in patch:
        if operation["op"] == "test" or not operation["path"].startswith(f"{root}/"):
            continue
        steps = operation["path"].removeprefix(f"{root}/").split("/")
        in_container = len(steps) > 3 and steps[1] in ("containers", "initContainers")
        depth = 4 if in_container else 3 if steps[0] == "metadata" else 2
        pointers.add("/".join([root, *steps[:depth]]))
    return sorted(pointers)


def _ignoring(workload: Obj, pointers: list[str]) -> str:
    lines = [
        "  ignoreDifferences:",
        f"    - group: {json.dumps(workload.get('apiVersion', '').rpartition('/')[0])}",
        f"      kind: {workload['kind']}",
        f"      name: {json.dumps(dig(workload, 'metadata', 'name'))}",
        "      jsonPointers:",
        *(f"        - {json.dumps(pointer)}" for pointer in pointers),
        "  syncPolicy:",
        "    syncOptions: [RespectIgnoreDifferences=true]",
    ]
    return "\n".join(lines)


def _managed_fields(obj: Obj) -> list[Obj]:
    """The entries of those who wrote the spec, which leaves out status writers and autoscalers."""
    entries = dig(obj, "metadata", "managedFields") or ()
    return [entry for entry in entries if not entry.get("subresource") and dig(entry, "fieldsV1", "f:spec")]


def writers_of(obj: Obj, *fields: str) -> list[Obj]:
    """The managedFields entries that own something at `fields` (spelt `f:spec`), the latest last."""
    owning = [entry for entry in _managed_fields(obj) if dig(entry, "fieldsV1", *fields) is not None]
    return sorted(owning, key=lambda entry: entry.get("time") or "")


def _owns(entry: Obj, root: Path, path: Path) -> bool:
    fields = entry["fieldsV1"]
    for step in (*root, *path):
        # A list that is owned whole, as tolerations are, has no entries of its own here.
        if not fields:
            return True
        if isinstance(step, Key):
            keys = (key for key in fields if key.startswith("k:"))
            fields = next((fields[key] for key in keys if _is_entry(key, step)), None)
        else:
            fields = fields.get(f"f:{step}")
        if fields is None:
            return False
    return True


def _is_entry(key: str, identity: str) -> bool:
    return identity == "/".join(map(str, json.loads(key.removeprefix("k:")).values()))


def writer_at(workload: Obj, path: Path) -> Obj | None:
    """The managedFields entry of whoever last wrote this part of the pod template."""
    root = template_path(workload) or ()
    return next((entry for entry in reversed(writers_of(workload)) if _owns(entry, root, path)), None)


def hand_editors(workload: Obj, path: Path = ()) -> list[str]:
    """The kubectl commands that own something at `path` in the template, by default in its spec."""
    root = template_path(workload) or ()
    entries = (entry for entry in writers_of(workload) if _owns(entry, root, path or ("spec",)))
    return [entry["manager"].replace("-", " ") for entry in entries if entry.get("manager") in _BY_HAND]
