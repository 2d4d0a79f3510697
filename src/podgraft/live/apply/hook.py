"""The Job that runs `apply` inside the cluster, and the least rights that it needs. Nothing here does I/O."""

import re
import zlib
from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct, structs

from podgraft.cluster.resources import CONFIG_MAPS, NAMESPACES, SECRETS
from podgraft.engine.graft.model import Graft
from podgraft.engine.graft.rollout import OnFailure
from podgraft.engine.match import SKIP
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj
from podgraft.live.apply.options import ApplyOptions, Selection, locate
from podgraft.live.apply.rights import Right, rights_to_change
from podgraft.live.facts.namespaces import needs_namespace
from podgraft.live.targets import Scope, Wanted, required_resources
from podgraft.manifests.editing.writer import dump_all

_RBAC = "rbac.authorization.k8s.io"
# The grafts travel in an annotation of the pod. In `args` the kubelet would expand their `$(NAME)`.
_GRAFTS = "podgraft.dev/grafts"
_JOB_DIGEST = "podgraft.dev/job-digest"
_FOLDER, _FILE = "/etc/podgraft", "grafts.yaml"
# Annotations may total 256 KiB, and `kubectl apply` keeps an escaped copy of the Job in one.
_LARGEST_GRAFTS = 128 * 1024
# A Job's name becomes a label value, and may get a digest of nine characters.
_LONGEST_NAME = 54
# The namespace that the manifests are installed in, when nothing names one.
_WHEREVER = ""


class Runner(StrEnum):
    """The tool that runs the Job, which decides the hook annotations that it gets."""

    ARGOCD = "argocd"
    HELM = "helm"
    PLAIN = "plain"


class SyncPhase(StrEnum):
    """When Argo CD runs the Job: beside the workloads, or once they are all healthy."""

    SYNC = "Sync"
    POST_SYNC = "PostSync"


# Only the Job is a hook. Its rights are ordinary objects, which are there before it and go with the release.
_ANNOTATIONS = {
    Runner.ARGOCD: {"argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation"},
    Runner.HELM: {
        "helm.sh/hook": "post-install,post-upgrade,post-rollback",
        "helm.sh/hook-delete-policy": "before-hook-creation",
    },
}


class HookJob(Struct, frozen=True, kw_only=True):
    """What `podgraft hook` was asked for: the `apply` to run, and the Job to run it in."""

    grafts: Sequence[Graft]
    selection: Selection
    options: ApplyOptions
    image: str
    runner: Runner = Runner.PLAIN
    job_namespace: str | None = None
    pull_secrets: Sequence[str] = ()
    allow_unknown_fields: bool = False
    phase: SyncPhase = SyncPhase.POST_SYNC
    wave: int | None = None


def hook_text(hook: HookJob) -> str:
    text = dump_all(hook_objects(hook))
    if hook.runner is not Runner.HELM:
        return text
    if "<no value>" in text:
        raise InputError("a graft holds the text <no value>, which Helm deletes from whatever it renders")
    # In a chart's templates, Helm would take braces in a graft's values for its own.
    return text.replace("{{", '{{"{{"}}')


def hook_objects(hook: HookJob) -> list[Obj]:
    hook = structs.replace(hook, selection=_narrowed(hook.selection, hook.grafts))
    scope, _ = locate(hook.selection, hook.grafts, hook.job_namespace or _WHEREVER)
    home = hook.job_namespace or (scope.namespaces[0] if len(scope.namespaces) == 1 else None)
    if home is None:
        raise InputError(
            "the grafts reach more than one namespace: say where the Job runs with --job-namespace"
        )
    name = _name(hook)
    objects = [_object("v1", "ServiceAccount", name, home)]
    by_namespace: dict[str | None, list[Right]] = {}
    for right in _rights(hook, scope):
        by_namespace.setdefault(right.namespace, []).append(right)
    for namespace, rights in by_namespace.items():
        objects += _grant(name, home, namespace, rights)
    job = _job(hook, name, home)
    if hook.runner is Runner.ARGOCD:
        # Argo CD does not compare hooks, so an edit of the Job alone would start no automated sync.
        objects[0]["metadata"]["annotations"] = {_JOB_DIGEST: _digest(job["spec"])}
    if hook.wave is not None:
        # In a later wave than a Sync hook, its rights would wait for the Job that waits for them.
        for obj in [*objects, job] if hook.phase is SyncPhase.SYNC else [job]:
            obj["metadata"].setdefault("annotations", {})["argocd.argoproj.io/sync-wave"] = str(hook.wave)
    return [*objects, job]


def _narrowed(selection: Selection, grafts: Sequence[Graft]) -> Selection:
    """Grafts that name their workloads outright make named targets, which a Role can be limited to."""
    if selection.named or selection.selector or selection.all_namespaces:
        return selection
    named = all(
        graft.match.names and not re.search(r"[*?\[]", "".join(graft.match.names)) for graft in grafts
    )
    namespaces = locate(selection, grafts, _WHEREVER)[0].namespaces
    if not named or len(namespaces) > 1 or None in namespaces:
        return selection
    wanted = (Wanted(required_resources([graft]), name) for graft in grafts for name in graft.match.names)
    return structs.replace(selection, named=tuple(dict.fromkeys(wanted)), everything=False)


def _name(hook: HookJob) -> str:
    # Two hooks that bring one graft to different workloads must not replace each other.
    selection = hook.selection
    words = [graft.name for graft in hook.grafts] + [wanted.name for wanted in selection.named]
    if selection.namespace and hook.job_namespace not in (None, selection.namespace):
        words.append(selection.namespace)
    if selection.selector:
        words.append(_digest(selection.selector))
    name = "-".join(["podgraft", *dict.fromkeys(words)]).replace(".", "-")
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9].rstrip('-')}-{_digest(name)}"


def _digest(value: object) -> str:
    return f"{zlib.crc32(repr(value).encode()):08x}"


def _rights(hook: HookJob, scope: Scope) -> Iterator[Right]:
    for namespace in scope.namespaces:
        for wanted in scope.named:
            for resource in wanted.resources:
                yield from rights_to_change(resource, namespace, wanted.name, hook.options)
        for resource in () if scope.named else required_resources(hook.grafts):
            yield Right("list", resource, namespace)
            yield from rights_to_change(resource, namespace, "", hook.options)
        if any(map(needs_namespace, hook.grafts)):
            # A Role can let its own namespace be read.
            yield Right("list" if namespace is None else "get", NAMESPACES, namespace)
        if any(graft.restart_on_config_change for graft in hook.grafts):
            yield from (Right("get", resource, namespace) for resource in (CONFIG_MAPS, SECRETS))


def _grant(name: str, home: str, namespace: str | None, rights: Sequence[Right]) -> list[Obj]:
    kind = "ClusterRole" if namespace is None else "Role"
    # Outside its own namespace, the same hook may be installed more than once.
    role = name if namespace == home else f"{name}-{home}"
    subject = {"kind": "ServiceAccount", "name": name} | ({"namespace": home} if home else {})
    binding = {"roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role}, "subjects": [subject]}
    return [
        _object(f"{_RBAC}/v1", kind, role, namespace) | {"rules": _rules(rights)},
        _object(f"{_RBAC}/v1", f"{kind}Binding", role, namespace) | binding,
    ]


def _rules(rights: Sequence[Right]) -> list[Obj]:
    grouped: dict[tuple[str, str, bool], list[Right]] = {}
    for right in rights:
        resource = "/".join(filter(None, (right.resource.plural, right.subresource)))
        grouped.setdefault((right.resource.group, resource, bool(right.name)), []).append(right)
    return [
        {"apiGroups": [group], "resources": [resource]}
        | ({"resourceNames": sorted({right.name for right in members})} if named else {})
        | {"verbs": sorted({right.verb for right in members})}
        for (group, resource, named), members in grouped.items()
    ]


def _job(hook: HookJob, name: str, namespace: str) -> Obj:
    grafts = dump_all(map(_portable, hook.grafts))
    if len(grafts.encode()) > _LARGEST_GRAFTS:
        raise InputError(f"a hook can carry {_LARGEST_GRAFTS // 1024} KiB of grafts: split them over several")
    source = {"path": _FILE, "fieldRef": {"fieldPath": f"metadata.annotations['{_GRAFTS}']"}}
    pod = {
        "serviceAccountName": name,
        "restartPolicy": "Never",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [_container(hook)],
        "volumes": [{"name": "grafts", "downwardAPI": {"items": [source]}}],
    }
    if hook.pull_secrets:
        pod["imagePullSecrets"] = [{"name": secret} for secret in hook.pull_secrets]
    template = {
        "metadata": {"labels": _labels(name), "annotations": {SKIP: "*", _GRAFTS: grafts}},
        "spec": pod,
    }
    # A second try covers a lost node, and repeats nothing that the first has done.
    job: Obj = _object("batch/v1", "Job", name, namespace) | {
        "spec": {"backoffLimit": 1, "template": template}
    }
    job["metadata"]["labels"] = _labels(name)
    if hook.runner is Runner.PLAIN:
        # Nothing deletes this Job, and a Job cannot be edited. So each version has its own name, and expires.
        job["metadata"]["name"] = f"{name}-{_digest(template)}"
        job["spec"] = {"ttlSecondsAfterFinished": 3600, **job["spec"]}
    else:
        phase = {"argocd.argoproj.io/hook": hook.phase.value} if hook.runner is Runner.ARGOCD else {}
        job["metadata"]["annotations"] = phase | _ANNOTATIONS[hook.runner]
    return job


def _container(hook: HookJob) -> Obj:
    return {
        "name": "podgraft",
        "image": hook.image,
        "args": [word.replace("$", "$$") for word in _arguments(hook)],
        "resources": {
            "requests": {"cpu": "50m", "memory": "64Mi"},
            "limits": {"cpu": "1", "memory": "256Mi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        # Argo CD shows this beside a failed hook.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "grafts", "mountPath": _FOLDER, "readOnly": True}],
    }


def _arguments(hook: HookJob) -> list[str]:
    selection, options, usual = hook.selection, hook.options, ApplyOptions()
    canary, soak, on_failure = options.rollout.canary, options.rollout.soak, options.rollout.on_failure
    flags = {
        "graft": f"{_FOLDER}/{_FILE}",
        "allow-unknown-fields": hook.allow_unknown_fields,
        "namespace": selection.namespace,
        "all-namespaces": selection.all_namespaces,
        "selector": selection.selector,
        "all": selection.everything,
        "no-wait": not options.wait,
        "timeout": options.timeout != usual.timeout and _duration(options.timeout),
        "parallel": options.parallel,
        "canary": canary and f"{canary.amount}{'%' * canary.percent}",
        "soak": soak is not None and _duration(soak),
        "keep-going": on_failure is OnFailure.CONTINUE,
        "on-failure": on_failure is not OnFailure.CONTINUE and (on_failure or "").lower(),
        "restart-stale": options.restart_stale,
        "force": options.force,
        "helper-image": options.helper_image != usual.helper_image and options.helper_image,
    }
    words = [f"--{flag}" if value is True else f"--{flag}={value}" for flag, value in flags.items() if value]
    return ["apply", *map(str, selection.named), *words]


def _duration(seconds: float) -> str:
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"


def _portable(graft: Graft) -> Obj:
    """The graft without what a cluster adds, in case it came from `kubectl get`."""
    metadata = {key: value for key, value in graft.raw["metadata"].items() if key in ("name", "namespace")}
    return {key: value for key, value in graft.raw.items() if key != "status"} | {"metadata": metadata}


def _object(api_version: str, kind: str, name: str, namespace: str | None) -> Obj:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _labels(name: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": "podgraft-hook", "podgraft.dev/hook": name}
