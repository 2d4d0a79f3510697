"""The first half of a run, which writes nothing: find the workloads, and sort out which have work to do."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.cluster.discovery import serves
from podgraft.cluster.errors import ApiError, UnreachableError
from podgraft.cluster.resources import ROLLOUTS, Resource
from podgraft.cluster.retry import Outage
from podgraft.diagnose.wording import command, reference, some
from podgraft.engine.graft.model import GraftId, Source
from podgraft.engine.match import SKIP, why_untouchable
from podgraft.engine.record.by_template import template_views
from podgraft.engine.record.format import RecordError, recorded_grafts
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Action, Finding, Result, Severity
from podgraft.kube.objects import Obj, dig, display_name, pod_template, qualified_kind
from podgraft.kube.other_kinds import is_other_kind
from podgraft.live.apply.options import ApplyRequest
from podgraft.live.apply.planner import Planner
from podgraft.live.apply.reporter import Reporter
from podgraft.live.facts.namespaces import require_namespace
from podgraft.live.managed_fields import is_unreleased
from podgraft.live.other_kinds import list_named_kinds, list_recorded
from podgraft.live.targets import (
    USUAL,
    Packed,
    Wanted,
    list_workloads,
    matches_nothing,
    read_named,
    required_resources,
)

_POLL_SECONDS = 1.0


def _absent_containers(findings: Sequence[Finding]) -> list[Finding]:
    """As errors, for a workload that was asked for by name and gets nothing else."""
    absent = [f for f in findings if f.code == Code.NO_MATCH and f.severity is Severity.WARNING]
    return [structs.replace(found, severity=Severity.ERROR) for found in absent]


class Discovery:
    """Finds the workloads of a request, and reports targets and grafts that lead nowhere."""

    def __init__(self, client: Client, request: ApplyRequest, planner: Planner, reporter: Reporter) -> None:
        self._client, self._request, self._planner, self._reporter = client, request, planner, reporter
        # Those whose template is as it should be, and those that need a write.
        self.settled: list[Packed] = []
        self.pending: list[Packed] = []
        self._matched: set[GraftId] = set()
        self._carried: set[GraftId] = set()
        # The grafts that a plan had a finding about, such as one that a rollback brought back with no record.
        self._reported: set[str] = set()

    async def find(self) -> None:
        named = bool(self._request.scope.named)
        async for workload in self._named() if named else self._listed():
            planned = await self._planner.preview(workload)
            self._matched.update(planned.matched, planned.refused)
            if self._request.retract:
                self._note_carried(workload)
                self._reported.update(graft for found in planned.findings for graft in found.grafts)
            work = planned.patch or planned.refused
            if named and not (work or planned.claims) and (absent := _absent_containers(planned.findings)):
                self._reporter.result(Result(display_name(workload), Action.SKIPPED))
                self._reporter.findings(absent)
            # A `remove` that was killed has left no record to find its workloads by.
            elif work or planned.matched or (self._request.retract and (named or is_unreleased(workload))):
                (self.pending if work else self.settled).append(Packed.of(workload))
                self._planner.keep(workload, planned)
            elif named:
                self._reporter.result(Result(display_name(workload), Action.SKIPPED))
                unreached = [found for found in planned.findings if found.code == Code.NOT_GRAFTED]
                self._reporter.findings([*unreached, self._passed_over(workload)])
            else:
                self._reporter.findings([f for f in planned.findings if f.severity is not Severity.NOTE])
        unused = [graft for graft in self._request.grafts if graft.id not in self._matched and not named]
        namespace, *others = self._request.scope.namespaces
        if unused and namespace and not (others or self._matched):
            await require_namespace(self._client, namespace)
        self._reporter.findings([matches_nothing(str(graft.id)) for graft in unused])
        self._reporter.findings(list(filter(None, map(self._not_carried, self._request.retract))))

    async def _listed(self) -> AsyncIterator[Obj]:
        request = self._request
        required = required_resources(request.grafts) if request.grafts else USUAL
        denied: list[Resource] = []
        async for workload in list_workloads(self._client, request.scope, required, denied.append):
            yield workload
        scope, report = (request.scope.namespaces, request.scope.selector), self._reporter.findings
        async for workload in list_named_kinds(self._client, request.grafts, *scope, report):
            yield workload
        for workload in await list_recorded(self._client, *scope, report) if request.retract else ():
            yield workload
        if denied:
            message = f"Not looked at, for lack of the right to list them: {some(map(str, denied), 9)}."
            self._reporter.findings([Finding(Code.NOT_CHECKED, Severity.NOTE, "", "", message)])

    async def _named(self) -> AsyncIterator[Obj]:
        scope, options = self._request.scope, self._request.options
        namespace = str(scope.namespaces[0])
        found = {wanted: await read_named(self._client, wanted, namespace) for wanted in scope.named}
        absent = [wanted for wanted, workloads in found.items() if not workloads]
        if any(w.resources == (ROLLOUTS,) for w in absent) and not await serves(self._client, ROLLOUTS):
            raise InputError("this cluster has no Rollouts: Argo Rollouts is not installed")
        patient = options.wait and not self._request.retract
        if absent and patient:
            found |= await self._await_creation(absent, namespace)
        for wanted, workloads in found.items():
            if not workloads:
                name = wanted.label(namespace)
                message = f"It did not appear in {options.timeout:g} s." if patient else "It does not exist."
                fix = "check the kind and name, and the context and namespace"
                self._reporter.result(Result(name, Action.SKIPPED))
                self._reporter.findings([Finding(Code.NOT_FOUND, Severity.ERROR, name, "", message, fix)])
        for workload in {
            display_name(each): each for workloads in found.values() for each in workloads
        }.values():
            yield workload

    async def _await_creation(self, absent: Sequence[Wanted], namespace: str) -> dict[Wanted, list[Obj]]:
        """Operators make their workloads some time after they are installed themselves."""
        timeout = self._request.options.timeout
        deadline, outage = time.monotonic() + timeout, Outage()
        found: dict[Wanted, list[Obj]] = {wanted: [] for wanted in absent}
        for wanted in absent:
            self._reporter.waiting(
                wanted.label(namespace), f"does not exist yet, waiting up to {timeout:g} s"
            )
        while not all(found.values()) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                for wanted in absent:
                    found[wanted] = found[wanted] or await read_named(self._client, wanted, namespace)
            except (ApiError, UnreachableError) as error:
                if not outage.explains(error) or time.monotonic() >= deadline:
                    raise
        for wanted in absent:
            self._reporter.waited(wanted.label(namespace), "")
        return found

    def _passed_over(self, workload: Obj) -> Finding:
        """Why a workload that was asked for by name gets nothing."""
        grafts = some(str(graft.id) for graft in self._request.grafts)
        fix = ""
        kind = qualified_kind(workload)
        if reason := why_untouchable(workload | {"kind": kind}):
            message = f"Left alone: {reason}."
        elif is_other_kind(kind):
            message = f"Not matched by {grafts}."
            fix = f"the graft's match.kinds must name {kind}, and the rest of its match must fit"
        elif (template := pod_template(workload)) is None:
            message, fix = "It has no pod template of its own.", "graft the workload that it refers to"
        elif dig(template, "metadata", "annotations", SKIP):
            message = f"Not matched by {grafts}. Its pods carry the annotation {SKIP}, which opts out."
        else:
            message = f"Not matched by {grafts}."
            fix = (
                f"compare `match` with it: {command('kubectl get', workload, reference(workload), '-oyaml')}"
            )
        return Finding(Code.NO_MATCH, Severity.ERROR, display_name(workload), "", message, fix)

    def _note_carried(self, workload: Obj) -> None:
        try:
            self._carried.update(*map(recorded_grafts, template_views(workload)))
        except RecordError:
            return  # The plan reports it.

    def _not_carried(self, name: str) -> Finding | None:
        ours = sorted({graft.name for graft in self._carried if graft.source is Source.CLI})
        if name in ours:
            return None
        if delivered := sorted(str(graft) for graft in self._carried if graft.name == name):
            message = "The controller applied it, and takes it back when the graft is deleted."
            fix = "delete it with kubectl"
            return Finding(Code.NO_MATCH, Severity.ERROR, delivered[0], "", message, fix)
        if not self._reported.isdisjoint(str(GraftId(name, cluster=cluster)) for cluster in (False, True)):
            return None
        others = f" Those found are {some(ours, 20)}." if ours else ""
        return Finding(
            Code.NO_MATCH, Severity.WARNING, f"Graft/{name}", "", f"No workload here has it.{others}"
        )
