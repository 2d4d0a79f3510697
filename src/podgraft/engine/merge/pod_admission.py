"""Making a setting take effect on a Pod that the API server's admission plugins have already acted on.

The plugins run before any webhook, and once more if a webhook changed the pod. They only add. So what they
added for a setting's old value is taken out here, and their second run adds what the new value calls for.
Priority and overhead are handled in `kube.derived_fields`.
"""

import re
from collections.abc import Sequence

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector, refusal
from podgraft.engine.graft.claims import Claim, Op
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import get
from podgraft.kube.findings import Severity
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig
from podgraft.kube.pod.tolerations import is_default_toleration

_TOKEN_VOLUME = re.compile(r"kube-api-access-[a-z0-9]{5}")
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
# What admission works out, and the class that it works it out from.
_COMPUTED = {
    "priority": "priorityClassName",
    "preemptionPolicy": "priorityClassName",
    "overhead": "runtimeClassName",
}
_ACCOUNT = ("serviceAccountName", "serviceAccount")
_SETTINGS = frozenset({*_ACCOUNT, "automountServiceAccountToken", "runtimeClassName", *_COMPUTED})
_USE_WORKLOADS = "set target: Workloads"


def undo_admission(
    context: PlanContext, pod: Obj, satisfied: Sequence[Claim], collector: FindingCollector
) -> Obj:
    """`pod` without what admission added for settings that the claims change. Raises Refusal."""
    _check_node_selector(context, pod, satisfied)
    claims = {
        claim.path[1]: claim for claim in satisfied if claim.path[0] == "spec" and claim.path[1] in _SETTINGS
    }
    if not claims:
        return pod
    old, spec = context.lifted.get("spec") or {}, pod["spec"]
    changed = {field: claim for field, claim in claims.items() if old.get(field) != spec.get(field)}
    account = next((changed[field] for field in _ACCOUNT if field in changed), None)
    if account or (
        "automountServiceAccountToken" in claims and spec.get("automountServiceAccountToken") is False
    ):
        spec = _without_token(spec)
    if account and old.get("imagePullSecrets") and _was_added(context, "imagePullSecrets"):
        spec = _without_pull_secrets(spec, old, satisfied, account, collector)
    # Admission gives every pod a priority, so one without has not been through it.
    if "priority" in old and not context.target.live:
        _check_computed_fields(old, spec, changed)
        if "runtimeClassName" in changed and old.get("runtimeClassName"):
            _check_runtime_class(context, old, changed["runtimeClassName"], collector)
    return pod if spec is pod["spec"] else {**pod, "spec": spec}


def _was_added(context: PlanContext, field: str) -> bool:
    """Whether the pod's creator did not send this field. `managedFields` is filled in before admission."""
    entries = dig(context.target.object, "metadata", "managedFields")
    return bool(entries) and all(dig(entry, "fieldsV1", "f:spec", f"f:{field}") is None for entry in entries)


def _without_token(spec: Obj) -> Obj:
    """The service account token's mounts go, and its volume too unless it is also mounted elsewhere."""
    volumes = spec.get("volumes") or []
    tokens = {v["name"] for v in volumes if v.get("projected") and _TOKEN_VOLUME.fullmatch(v["name"])}
    if not tokens:
        return spec
    mounted: set[str] = set()

    def unmounted(container: Obj) -> Obj:
        mounts = container.get("volumeMounts") or []
        kept = [m for m in mounts if m.get("name") not in tokens or m.get("mountPath") != _TOKEN_PATH]
        mounted.update(mount.get("name") for mount in kept)
        return container if len(kept) == len(mounts) else _with_list(container, "volumeMounts", kept)

    spec = spec | {field: list(map(unmounted, spec[field])) for field in CONTAINER_LISTS if spec.get(field)}
    return _with_list(
        spec, "volumes", [v for v in volumes if v["name"] not in tokens or v["name"] in mounted]
    )


def _without_pull_secrets(
    spec: Obj, old: Obj, satisfied: Sequence[Claim], account: Claim, collector: FindingCollector
) -> Obj:
    """Admission copies an account's pull secrets only into a pod that has none, so the old ones must go."""
    path = ("spec", "imagePullSecrets")
    wanted = {claim.path[2] for claim in satisfied if claim.path[:2] == path and len(claim.path) > 2}
    kept = [entry for entry in spec.get("imagePullSecrets") or () if entry.get("name") in wanted]
    if kept != old["imagePullSecrets"]:
        message = f"{account.graft} changes the service account, so the former one's pull secrets are dropped"
        collector.add(Code.CONFLICT, Severity.NOTE, path, message, grafts=[account.graft])
    return _with_list(spec, "imagePullSecrets", kept)


def _check_computed_fields(old: Obj, spec: Obj, changed: dict[str, Claim]) -> None:
    for field, source in _COMPUTED.items():
        if field in changed and old.get(source) == spec.get(source):
            reason = f"the API server works {field} out from {source}, and refuses a pod with another value"
            raise refusal(changed[field].graft, Code.WRONG_TARGET, ("spec", field), reason, f"set {source}")


def _check_node_selector(context: PlanContext, pod: Obj, satisfied: Sequence[Claim]) -> None:
    """Admission refuses a pod whose node selector contradicts that of its RuntimeClass."""
    old = context.lifted.get("spec") or {}
    name = old.get("runtimeClassName")
    if not (name and name == dig(pod, "spec", "runtimeClassName") and _was_added(context, "nodeSelector")):
        return
    for claim in satisfied:
        sets_it = claim.path[:2] == ("spec", "nodeSelector") and claim.op is Op.SET
        if sets_it and get(context.lifted, claim.path) not in (None, claim.value):
            reason = f"the RuntimeClass {name} gives another value, and the API server would refuse the pod"
            raise refusal(claim.graft, Code.INVALID_RESULT, claim.path, reason, "set onConflict: Keep")


def _check_runtime_class(context: PlanContext, old: Obj, claim: Claim, collector: FindingCollector) -> None:
    """A RuntimeClass's node selector and tolerations are merged into the pod's own, with no trace."""
    if old.get("nodeSelector") and _was_added(context, "nodeSelector"):
        reason = "the pod has already got the node selector of its former RuntimeClass"
        raise refusal(claim.graft, Code.WRONG_TARGET, claim.path, reason, _USE_WORKLOADS)
    if old.get("nodeSelector") or not all(map(is_default_toleration, old.get("tolerations") or ())):
        message = (
            f"{claim.graft} changes the RuntimeClass, but any node selector or toleration of the former stays"
        )
        collector.add(
            Code.WRONG_TARGET, Severity.WARNING, claim.path, message, _USE_WORKLOADS, grafts=[claim.graft]
        )


def _with_list(holder: Obj, field: str, entries: list[Obj]) -> Obj:
    return {**holder, field: entries} if entries else {key: holder[key] for key in holder if key != field}
