"""A template's tolerations against the taints of the nodes it could otherwise run on."""

from collections.abc import Iterator

from podgraft.diagnose.rollout.evidence import Evidence, own_pods
from podgraft.diagnose.rollout.pod_revisions import is_observed
from podgraft.diagnose.rollout.pod_status import is_active
from podgraft.diagnose.wording import command, name_of, reference, some
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template
from podgraft.kube.pod.tolerations import tolerates
from podgraft.kube.syntax.selectors import satisfies


def _fits_node(spec: Obj, node: Obj) -> bool:
    """Whether the pod's node name, selector and required affinity allow the node."""
    labels = dig(node, "metadata", "labels") or {}
    if spec.get("nodeName") not in (None, "", name_of(node)):
        return False
    if any(labels.get(key) != value for key, value in (spec.get("nodeSelector") or {}).items()):
        return False
    required = dig(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    terms = dig(required, "nodeSelectorTerms")
    return not terms or any(_meets(term, labels, name_of(node)) for term in terms)


def _meets(term: Obj, labels: dict[str, str], name: str) -> bool:
    checks = [satisfies(entry, labels) for entry in term.get("matchExpressions") or ()]
    checks += [satisfies(entry, {"metadata.name": name}) for entry in term.get("matchFields") or ()]
    return bool(checks) and all(checks)


def _untolerated(spec: Obj, node: Obj) -> list[Obj]:
    """The node's taints that keep the pod off. Those for a node's condition are no template's fault."""
    return [
        taint
        for taint in dig(node, "spec", "taints") or ()
        if taint.get("effect") != "PreferNoSchedule"
        and not taint["key"].startswith("node.kubernetes.io/")
        and not any(tolerates(toleration, taint) for toleration in spec.get("tolerations") or ())
    ]


def _as_flag(taint: Obj) -> str:
    """A taint as kubectl and `--toleration` spell it."""
    return f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"


def _toleration_command(workload: Obj, taints: list[str]) -> str:
    flags = [word for taint in taints for word in ("--toleration", taint)]
    return command("podgraft apply", workload, reference(workload), *flags)


def kept_off_by_taints(evidence: Evidence, pod: Obj, scheduler_said: str) -> bool:
    """Nearly every cluster has a tainted control plane, so taints are blamed only if they leave no node."""
    if "taint" not in scheduler_said:
        return False
    if evidence.nodes is not None:
        fitting = [node for node in evidence.nodes if _fits_node(pod["spec"], node)]
        return bool(fitting) and all(_untolerated(pod["spec"], node) for node in fitting)
    reasons = scheduler_said.partition("available: ")[2].split(", ")
    return all("taint" in reason or reason.startswith("that ") for reason in reasons)


def toleration_fix(evidence: Evidence, pod: Obj) -> str:
    """The command that lets the pod onto a node: a worker, if one would do."""
    spec = pod.get("spec") or {}
    choices = [
        list(map(_as_flag, _untolerated(spec, node)))
        for node in evidence.nodes or ()
        if _fits_node(spec, node)
    ]
    best = min(
        filter(None, choices), key=lambda taints: ("node-role" in taints[0], len(taints)), default=None
    )
    return _toleration_command(evidence.workload, best or ["KEY:EFFECT"])


def nodes_left_out(evidence: Evidence) -> Iterator[Finding]:
    """The nodes on which a DaemonSet would run but for a taint."""
    workload = evidence.workload
    if workload["kind"] != "DaemonSet":
        return
    spec = dig(pod_template(workload), "spec") or {}
    served = {dig(pod, "spec", "nodeName") for pod in own_pods(evidence) if is_active(pod)}
    left_out: dict[tuple[str, ...], list[Obj]] = {}
    for node in evidence.nodes or ():
        if name_of(node) not in served and _fits_node(spec, node) and (taints := _untolerated(spec, node)):
            left_out.setdefault(tuple(map(_as_flag, taints)), []).append(node)
    keys = {toleration.get("key") for toleration in spec.get("tolerations") or ()}
    for spelt, nodes in left_out.items():
        message = f"No pod runs on {some(map(name_of, nodes))}: the template does not tolerate {some(spelt)}."
        # Staying off tainted nodes is usual. It is a fault when it was not meant, or leaves no node at all.
        near = [taint["key"] for taint in _untolerated(spec, nodes[0]) if taint["key"] in keys]
        if near:
            message += f" Its toleration for {near[0]} has another value or effect."
        fault = near or (is_observed(workload) and not dig(workload, "status", "desiredNumberScheduled"))
        severity = Severity.WARNING if fault else Severity.NOTE
        fix = _toleration_command(workload, list(spelt))
        yield Finding(
            Code.UNTOLERATED_TAINT, severity, display_name(workload), "spec.tolerations", message, fix
        )
