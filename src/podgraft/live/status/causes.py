"""Words the reason why a workload lacks a graft, with the command that mends it. No I/O."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from podgraft.delivery.keys import ObjectKey
from podgraft.diagnose.other_writers import manager_of, remedy
from podgraft.diagnose.rollout.blockers import holds
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import PodRevisions
from podgraft.diagnose.rollout.pod_status import created
from podgraft.diagnose.wording import (
    command,
    kubectl,
    name_of,
    namespace_of,
    places,
    pod_names,
    reference,
    some,
)
from podgraft.engine.graft.claims import Claim, GraftId, Source
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, controller_of, display_name
from podgraft.live.status.model import Cause, GraftContext, KnownGraft, Reason

_ROLLED_BY_TEMPLATE = ("Deployment", "StatefulSet", "DaemonSet", "Rollout")


def stale(reason: Reason, workload: Obj, graft: GraftId, message: str, fix: str = "") -> Cause:
    name = display_name(workload)
    return Cause(reason, Finding(Code.STALE_GRAFT, Severity.WARNING, name, "", message, fix, (str(graft),)))


def because_of(reason: Reason, workload: Obj, graft: GraftId, finding: Finding) -> Cause:
    """A finding of another rule as the cause."""
    return Cause(reason, structs.replace(finding, object=display_name(workload), grafts=(str(graft),)))


def graft_command(graft: GraftId, workload: Obj, verb: str, *words: str) -> str:
    """A kubectl command on the stored graft."""
    return kubectl(None if graft.cluster else workload, verb, str(graft).lower(), *words)


def replacement_command(workload: Obj, graft: GraftId, pods: Sequence[str]) -> str:
    """How to get new pods in place of these."""
    if workload["kind"] in _ROLLED_BY_TEMPLATE:
        return command("podgraft restart", workload, str(graft).lower(), reference(workload))
    if workload["kind"] in ("Job", "CronJob"):
        return "wait for the next run, or run the Job again"
    delete, owner = kubectl(workload, "delete", "pod", pods[0]), controller_of(workload)
    if workload["kind"] != "Pod":
        return delete + "\nthen each other pod that lacks it, one at a time" * (len(pods) > 1)
    if owner is None:
        return f"{delete}\nthen create it again"
    return f"restart it through the operator of {owner['kind']}/{owner['name']},\nor {delete}"


def not_in_force(context: GraftContext, known: KnownGraft, workload: Obj, effect: str) -> Cause | None:
    """Why the graft is given to nothing at present. `effect` says what it would do."""
    graft = known.graft.id
    if known.stored is None:
        return stale(Reason.NOT_STORED, workload, graft, f"Once stored, {graft} {effect}.")
    if known.graft.suspend:
        fix = graft_command(graft, workload, "patch", "--type=merge", "-p", '{"spec":{"suspend":false}}')
        return stale(Reason.SUSPENDED, workload, graft, f"{graft} is suspended. Resumed, it {effect}.", fix)
    if context.is_registered is False:
        message = f"No podgraft server is registered, so nothing delivers {graft}."
        return stale(Reason.NOT_SERVED, workload, graft, message, "install the chart, or see its pods' logs")
    return None


def lacking_in_pods(context: GraftContext, known: KnownGraft, workload: Obj, pods: Sequence[Obj]) -> Cause:
    """For a graft with `target: Pods` that is in force."""
    graft = known.graft.id
    fix = replacement_command(workload, graft, [name_of(pod) for pod in pods])
    if later := [pod for pod in pods if created(pod) > known.since]:
        message = (
            f"{graft} missed {pod_names(later)}, made after it was stored: podgraft was probably down. "
            "Otherwise the namespace has changed since, or a later webhook undid the graft."
        )
        if context.unlisted_kinds:
            message += " Or a graft that could not be listed overrides it."
        return stale(Reason.MISSED, workload, graft, message, fix)
    edited = known.stored is not None and known.stored.generation > 1
    message = f"{'The last edit of ' * edited}{graft} is newer than {pod_names(pods)}."
    return stale(Reason.OLDER, workload, graft, message, fix)


def keeping_dropped(
    context: GraftContext, known: KnownGraft, workload: Obj, kept: Mapping[str, Sequence[Path]]
) -> Cause:
    """`kept` has, by pod, what an earlier revision of a graft with `target: Pods` gave it."""
    graft, what = known.graft.id, places(dict.fromkeys(path for paths in kept.values() for path in paths))
    if cause := not_in_force(context, known, workload, f"no longer changes {what} as pods are replaced"):
        return cause
    message = f"Since its last edit {graft} no longer changes {what}, as it did in {some(kept)}."
    return stale(Reason.OLDER, workload, graft, message, replacement_command(workload, graft, list(kept)))


def lacking_in_template(known: KnownGraft, workload: Obj) -> Cause:
    """For a graft with `target: Workloads` that is in force."""
    graft, stored = known.graft.id, known.stored
    fix = graft_command(graft, workload, "describe")
    key = ObjectKey(workload["kind"], namespace_of(workload), name_of(workload))
    if stored and stored.delivery.failures and stored.serving.halt.covers(key.namespace):
        failure = stored.delivery.failures[0]
        message = f"{graft} is halted, since {failure.workload} failed with it: {failure.message}"
        return stale(Reason.HALTED, workload, graft, message, f"mend the graft: {fix}")
    if stored and stored.status.get("observedGeneration") != stored.generation:
        message = f"The controller has not looked at {graft} since it changed: podgraft may be down."
    elif stored and stored.serving.revision_for(key) != stored.serving.revision:
        message = f"The template gets {graft} once the canaries have passed."
    else:
        message = f"The controller has yet to write {graft} to the template."
    return stale(Reason.WAITING, workload, graft, message, fix)


def behind_template(
    evidence: Evidence, by_revision: PodRevisions, graft: GraftId, pods: Sequence[Obj]
) -> Cause:
    """The template has the graft, and these pods do not."""
    workload = evidence.workload
    if set(map(name_of, by_revision.stale)).isdisjoint(map(name_of, pods)):
        message = f"The template has {graft}, but admission changed that in {pod_names(pods)}."
        why = command("podgraft why", workload, reference(workload))
        found = Finding(Code.CHANGED_AT_ADMISSION, Severity.ERROR, "", "", message, why)
        return because_of(Reason.UNDONE, workload, graft, found)
    if hold := next(
        (found for found in holds(evidence, by_revision) if found.severity is Severity.ERROR), None
    ):
        return because_of(Reason.OLD_PODS, workload, graft, hold)
    message = f"The template has {graft}, and the rollout has yet to replace {pod_names(pods)}."
    return stale(Reason.OLD_PODS, workload, graft, message)


def undone(workload: Obj, graft: GraftId, lost: Sequence[Claim]) -> Cause:
    manager = manager_of(workload)
    by = manager.name if manager else "another writer"
    message = f"{graft} set {places(claim.path for claim in lost)}, and {by} has since undone that."
    fix = "run `podgraft apply` again" if graft.source is Source.CLI else "see the graft's status"
    fix = remedy(manager, workload) if manager else fix
    found = Finding(Code.OTHER_MANAGER, Severity.WARNING, "", "", message, fix)
    return because_of(Reason.UNDONE, workload, graft, found)
