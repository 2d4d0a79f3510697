"""Judges one workload against every graft that reaches it. No I/O.

A stored graft is planned as the webhook and the controller plan it. What `apply` delivered is known only
from the workload's record, so its claims are compared with the template and the pods.
"""

from collections.abc import Iterator, Sequence

from msgspec import structs

from podgraft.delivery.graft_choice import workload_grafts
from podgraft.delivery.graft_warnings import too_late_for_daemon_set
from podgraft.delivery.health import KINDS_WITH_PODS, is_steady, pod_failure
from podgraft.delivery.pod_state import (
    SyncState,
    claims_of,
    findings_about,
    grafts_to_write,
    grafts_with_work,
)
from podgraft.diagnose.rollout.blockers import pods_refused
from podgraft.diagnose.rollout.evidence import Evidence, own_revisions
from podgraft.diagnose.rollout.pod_revisions import sort_pods
from podgraft.diagnose.rollout.pod_status import condition, has_ended
from podgraft.diagnose.template_drift import claims_lacking
from podgraft.diagnose.why.template import lost_claims
from podgraft.diagnose.wording import name_of, namespace_of, places, pod_names
from podgraft.engine.graft.claims import MAKING, GraftId, Op, Source
from podgraft.engine.graft.model import FailurePolicy, TargetMode
from podgraft.engine.inputs import Target
from podgraft.engine.match import match_input, why_untouchable
from podgraft.engine.plan import Plan
from podgraft.engine.record.format import read_record
from podgraft.kube.fields.paths import Path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import TARGET_KINDS, Obj, dig, display_name, workload_of
from podgraft.live.preflight import LookUp, changes_pods, config_findings, uses_by_grafts
from podgraft.live.status import causes
from podgraft.live.status.model import Cause, Deliverer, GraftContext, GraftStatus, KnownGraft, Reason
from podgraft.live.status.plans import plan_as_server, plan_new_pod, states_of_pods, values_dropped_for


def judge_workload(context: GraftContext, evidence: Evidence, look_up: LookUp) -> list[GraftStatus]:
    """Raises RecordError."""
    workload = evidence.workload
    if why_untouchable(workload) or dig(workload, "metadata", "deletionTimestamp") or _is_over(workload):
        return []
    return _Judge(context, evidence, look_up).statuses()


def _is_over(workload: Obj) -> bool:
    if workload["kind"] == "Job":
        return any(condition(workload, end).get("status") == "True" for end in ("Complete", "Failed"))
    return workload["kind"] == "Pod" and has_ended(workload)


def _first_error(graft: GraftId, findings: Sequence[Finding]) -> Finding | None:
    return next((each for each in findings_about(graft, findings) if each.severity is Severity.ERROR), None)


class _Judge:
    """Holds one workload's pods and plans while each graft is judged."""

    def __init__(self, context: GraftContext, evidence: Evidence, look_up: LookUp) -> None:
        self._context, self._evidence, self._look_up = context, evidence, look_up
        self._workload, self._by_revision = evidence.workload, sort_pods(evidence)
        self._pods = self._by_revision.current + self._by_revision.stale
        self._up_to_date = set(map(name_of, self._by_revision.current))
        self._record = read_record(None if self._workload["kind"] == "Pod" else self._workload)
        # The pods of another project's kind are workloads of their own to the server.
        self._is_served = self._workload["kind"] in TARGET_KINDS
        self._states = states_of_pods(context, self._pods, look_up) if self._is_served else []

    def statuses(self) -> list[GraftStatus]:
        found = [*self._by_webhook(), *self._by_controller()] if self._is_served else []
        judged = {status.graft for status in found}
        return found + [self._by_record(each.id) for each in self._record.grafts if each.id not in judged]

    def _by_webhook(self) -> Iterator[GraftStatus]:
        if self._workload["kind"] == "PodTemplate":
            return
        planned = plan_new_pod(self._context, self._workload, self._look_up)
        for graft in dict.fromkeys((*planned.matched, *(g for _, states in self._states for g in states))):
            if (known := self._context.grafts[graft]).graft.target is TargetMode.PODS:
                yield self._of_pod_graft(known, planned)

    def _of_pod_graft(self, known: KnownGraft, for_new_pod: Plan) -> GraftStatus:
        workload, context, graft = self._workload, self._context, known.graft.id
        having, lacking = self._sorted_pods(graft)
        planned = for_new_pod
        if graft not in for_new_pod.matched:
            # It matches some pods and not the template, as when they are of an older revision.
            planned = plan_new_pod(context, (lacking + having)[0], self._look_up)
        cause = self._refused_for_pods(graft, for_new_pod, having + lacking)
        if not cause and (lacking or not having):
            cause = self._missing_config(graft, planned)
        in_force = bool(known.stored and known.stored.served) and context.is_registered is not False
        # With no pods to tell, as between a CronJob's runs, what counts is whether the next ones get it.
        next_lack_it = not (having or in_force) and graft in grafts_with_work(workload, for_new_pod)
        if (lacking or next_lack_it) and not cause:
            effect = f"changes {self._changes(graft, planned)} as pods are replaced"
            cause = causes.not_in_force(context, known, workload, effect)
        if lacking and not cause:
            cause = causes.lacking_in_pods(context, known, workload, lacking)
        if kept := self._dropped_but_kept(known, having):
            lacking += [pod for pod in having if name_of(pod) in kept]
            having = [pod for pod in having if name_of(pod) not in kept]
            cause = cause or causes.keeping_dropped(context, known, workload, kept)
        warnings = findings_about(graft, planned.findings)
        if workload["kind"] == "DaemonSet":
            warnings += tuple(too_late_for_daemon_set(known.graft, display_name(workload)))
        fails_closed = known.graft.failure_policy is FailurePolicy.FAIL
        given = in_force and (fails_closed or graft not in for_new_pod.refused)
        status = self._status(graft, Deliverer.WEBHOOK, having, lacking, cause, in_new_pods=given)
        return structs.replace(status, claims=claims_of(graft, planned.claims), warnings=warnings)

    def _refused_for_pods(self, graft: GraftId, for_new_pod: Plan, pods: Sequence[Obj]) -> Cause | None:
        """A running pod knows best. The template decides only while no pod of it runs."""
        for _, states in self._states:
            if graft in states and states[graft].sync is SyncState.REFUSED:
                return self._cannot_apply(graft, states[graft].findings)
        if graft in for_new_pod.refused and self._up_to_date.isdisjoint(map(name_of, pods)):
            return self._cannot_apply(graft, for_new_pod.findings)
        return None

    def _dropped_but_kept(self, known: KnownGraft, pods: Sequence[Obj]) -> dict[str, list[Path]]:
        """By the name of each pod that has any, the values that only the graft's earlier revision gave."""
        if not (known.earlier and pods and self._workload["kind"] in KINDS_WITH_PODS):
            return {}
        dropped = values_dropped_for(self._context, self._workload, known.earlier, self._look_up)
        return {name_of(pod): paths for pod in pods if (paths := dropped.kept_by(pod))}

    def _by_controller(self) -> Iterator[GraftStatus]:
        workload, context = self._workload, self._context
        # A Job's template cannot change, so it keeps what it got when it was created.
        if workload["kind"] in ("Pod", "Job"):
            return
        recorded = [each.id for each in self._record.grafts if each.id.source is Source.CONTROLLER]
        grafts = workload_grafts(context.catalog, match_input(workload, context.facts), recorded)
        target = Target(workload, live=True)
        planned = plan_as_server(context, grafts, target, context.catalog.workloads, self._look_up)
        unwritten = set()
        if changes_pods(workload, planned):
            # A graft that is new to the record and finds its values there already changes no pod.
            edited = set(grafts_to_write(workload, planned)).intersection(recorded)
            unwritten = grafts_with_work(workload, planned) | edited
        for graft in planned.matched:
            known, cause = context.grafts[graft], None
            having, lacking = self._sorted_pods(graft)
            if graft in planned.refused:
                cause = self._cannot_apply(graft, planned.findings)
            elif graft in unwritten:
                effect = f"changes {self._changes(graft, planned)} in the template"
                cause = (
                    self._missing_config(graft, planned)
                    or causes.not_in_force(context, known, workload, effect)
                    or causes.lacking_in_template(known, workload)
                )
            elif lacking:
                cause = causes.behind_template(self._evidence, self._by_revision, graft, lacking)
            given = graft in recorded
            status = self._status(graft, Deliverer.CONTROLLER, having, lacking, cause, in_new_pods=given)
            warnings = findings_about(graft, planned.findings)
            yield structs.replace(status, claims=claims_of(graft, planned.claims), warnings=warnings)

    def _by_record(self, graft: GraftId) -> GraftStatus:
        workload, context = self._workload, self._context
        claims, lost = claims_of(graft, self._record.claims), claims_of(graft, lost_claims(workload))
        lacking = [
            pod
            for pod in self._pods
            if (lost and name_of(pod) in self._up_to_date) or claims_lacking(workload, pod, claims)
        ]
        by_apply, cause = graft.source is Source.CLI, None
        kind = "ClusterGraft" if graft.cluster else "Graft"
        is_known = kind not in context.unlisted_kinds and graft not in context.unknown
        if not by_apply and is_known and workload["kind"] != "Job":
            message = f"{graft} is deleted or no longer matches, and the template still has it."
            cause = causes.stale(Reason.WITHDRAWN, workload, graft, message, "see that podgraft is running")
        elif lost:
            cause = causes.undone(workload, graft, lost)
        elif lacking:
            cause = causes.behind_template(self._evidence, self._by_revision, graft, lacking)
        without = set(map(name_of, lacking))
        having = [pod for pod in self._pods if name_of(pod) not in without]
        deliverer = Deliverer.APPLY if by_apply else Deliverer.CONTROLLER
        status = self._status(graft, deliverer, having, lacking, cause, in_new_pods=not lost)
        return structs.replace(status, claims=claims)

    def _sorted_pods(self, graft: GraftId) -> tuple[list[Obj], list[Obj]]:
        """Those that have the graft, and those that lack it."""
        judged = [(pod, s[graft].sync is SyncState.CURRENT) for pod, s in self._states if graft in s]
        return [pod for pod, has in judged if has], [pod for pod, has in judged if not has]

    def _status(
        self,
        graft: GraftId,
        deliverer: Deliverer,
        having: list[Obj],
        lacking: list[Obj],
        cause: Cause | None,
        *,
        in_new_pods: bool,
    ) -> GraftStatus:
        """Pods that fail with the graft, or cannot be created, outweigh `cause`."""
        workload, now = self._workload, self._evidence.now
        is_refused = cause is not None and cause.reason is Reason.CANNOT_APPLY
        if failure := self._failure(having):
            cause = causes.because_of(Reason.PODS_FAIL, workload, graft, failure)
        elif in_new_pods and not is_refused and (refusal := self._refusal()):
            cause = causes.because_of(Reason.PODS_REFUSED, workload, graft, refusal)
        elif not cause and having and all(_is_starting(pod, now) for pod in having):
            message = f"No pod with {graft} is ready yet: {pod_names(having)}."
            cause = causes.stale(Reason.STARTING, workload, graft, message)
        kind, name = workload_of(workload)
        grouped = f"{kind.partition('.')[0]}/{namespace_of(workload)}/{name}"
        return GraftStatus(
            object=grouped if workload["kind"] == "Pod" else display_name(workload),
            namespace=namespace_of(workload),
            graft=graft,
            deliverer=deliverer,
            current_pods=len(having),
            stale_pods=tuple(map(name_of, lacking)),
            cause=cause,
            fails_anyway=bool(failure and self._failure(lacking)),
        )

    def _failure(self, pods: Sequence[Obj]) -> Finding | None:
        now, events = self._evidence.now, self._evidence.events or ()
        failures = (pod_failure(pod, now, events) for pod in pods if not is_steady(pod, now))
        return next(filter(None, failures), None)

    def _refusal(self) -> Finding | None:
        """The API server's refusal of the workload's new pods, or of those of a CronJob's Jobs."""
        jobs = own_revisions(self._evidence) if self._workload["kind"] == "CronJob" else ()
        makers = [structs.replace(self._evidence, workload=job) for job in jobs if not _is_over(job)]
        found = (each for made in (self._evidence, *makers) for each in pods_refused(made, sort_pods(made)))
        return next(found, None)

    def _cannot_apply(self, graft: GraftId, findings: Sequence[Finding]) -> Cause:
        known, error = self._context.grafts[graft], _first_error(graft, findings)
        blocks = known.graft.failure_policy is FailurePolicy.FAIL
        what = "new pods are" if known.graft.target is TargetMode.PODS else "edits of the template are"
        message = f"{graft} cannot be applied" + (f": {error.message.rstrip('.')}." if error else ".")
        message += f" It has failurePolicy: Fail, so {what} refused." * blocks
        found = error or causes.stale(Reason.CANNOT_APPLY, self._workload, graft, "").finding
        return causes.because_of(
            Reason.CANNOT_APPLY, self._workload, graft, structs.replace(found, message=message)
        )

    def _missing_config(self, graft: GraftId, planned: Plan) -> Cause | None:
        error = _first_error(graft, list(config_findings(planned, uses_by_grafts(planned), self._look_up)))
        return causes.because_of(Reason.MISSING_CONFIG, self._workload, graft, error) if error else None

    def _changes(self, graft: GraftId, planned: Plan) -> str:
        """The containers that the graft adds, and the entries that it sets elsewhere."""
        claims = claims_of(graft, planned.claims)
        added = [claim.path for claim in claims if claim.op is Op.INSERT]
        rest = [claim.path[:5] for claim in claims if claim.op not in MAKING and claim.path[:3] not in added]
        return places(added + rest) or "what it set before"


def _is_starting(pod: Obj, now: float) -> bool:
    """A pod that no scheduler or kubelet has said anything about is not held against the graft."""
    return bool(dig(pod, "status", "conditions")) and not is_steady(pod, now)
