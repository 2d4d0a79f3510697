"""One run of `restart`: sorts out the workloads that new pods would give a stored graft, and rolls them."""

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.cluster.resources import resource_of
from podgraft.delivery.health import replaces_pods
from podgraft.diagnose.rollout.blockers import replaces_on_delete
from podgraft.diagnose.why.inputs import Question
from podgraft.diagnose.why.snapshot import inputs_for
from podgraft.diagnose.wording import command, name_of, namespace_of, quoted, reference, some
from podgraft.engine.graft.rollout import OnFailure
from podgraft.kube.codes import Code
from podgraft.kube.findings import Action, Finding, Result, Severity
from podgraft.kube.objects import Obj, controller_of, dig, display_name
from podgraft.live.apply.options import ApplyOptions, ApplyRequest
from podgraft.live.apply.reporter import Reporter
from podgraft.live.apply.rights import ROLLING
from podgraft.live.apply.run import Run
from podgraft.live.restart.restarter import Restarter, grafts_lacking
from podgraft.live.snapshot import SnapshotReader
from podgraft.live.status.causes import replacement_command
from podgraft.live.status.model import GraftStatus, Reason
from podgraft.live.status.read import GraftReader
from podgraft.live.targets import Packed, Scope, matches_nothing
from podgraft.live.why.dry_runs import DryRuns

# The reasons that new pods put an end to.
_CURABLE = (Reason.OLDER, Reason.MISSED)


class Restart:
    """`wanted` holds the grafts as findings name them."""

    def __init__(
        self, client: Client, wanted: set[str], scope: Scope, options: ApplyOptions, reporter: Reporter
    ) -> None:
        self._client, self._wanted, self._scope, self._reporter = client, wanted, scope, reporter
        self._options, self._grafts = options, GraftReader(client, scope.namespaces[0])
        self._pending: list[Packed] = []
        # Those that fail with the graft already. Without them each rerun would take a bad graft further.
        self._failed: list[Packed] = []

    async def carry_out(self) -> None:
        await self._grafts.read()
        grafts = tuple(known.graft for known in self._grafts.known if str(known.graft.id) in self._wanted)
        self._reporter.findings(self._grafts.findings_about(self._wanted))
        if not grafts:
            message = "No valid graft of this name is stored here. `podgraft apply` rolls its own grafts."
            self._reporter.findings(self._grafts.not_found(self._wanted, message))
            return
        await self._sort_workloads()
        request = ApplyRequest(scope=self._scope, grafts=grafts, options=self._options)
        if request.policy(0).on_failure is OnFailure.ROLLBACK:
            # Pods that were made with the graft cannot be returned to what they were.
            halting = structs.replace(self._options.rollout, on_failure=OnFailure.HALT)
            request = structs.replace(request, options=structs.replace(self._options, rollout=halting))
        changer = Restarter(self._client, request, self._reporter, self._grafts)
        await Run(self._client, request, self._reporter, changer).roll(self._pending, [], self._failed)

    async def _sort_workloads(self) -> None:
        scope = self._scope
        reader = SnapshotReader(self._client, scope.namespaces[0])
        await reader.read_pod_states(scope.selector)
        if not scope.named:
            self._reporter.findings(reader.unlisted_workloads())
        unseen, matched = set(scope.named), False
        async for evidence, statuses in self._grafts.judge_all(reader.snapshot):
            workload, resource = evidence.workload, resource_of(evidence.workload)
            named = {
                each for each in scope.named if each.name == name_of(workload) and resource in each.resources
            }
            if scope.named and not named:
                continue
            unseen -= named
            stored = (await self._grafts.context(namespace_of(workload))).grafts
            if ours := [
                each for each in statuses if str(each.graft) in self._wanted and each.graft in stored
            ]:
                matched = True
                await self._sort(reader, workload, ours)
            elif damage := self._grafts.damage_of(workload):
                self._reporter.result(Result(display_name(workload), Action.SKIPPED))
                self._reporter.findings([damage])
            elif named:
                self._skip(workload, Code.NO_MATCH, "The graft does not match it.")
        # Only now, since a dry run that is forbidden adds to them.
        self._reporter.findings(reader.gaps())
        for wanted in sorted(unseen, key=str):
            name = wanted.label(str(scope.namespaces[0]))
            self._reporter.result(Result(name, Action.SKIPPED))
            self._error(Code.NOT_FOUND, name, "It does not exist, or another workload controls it.")
        if not (matched or scope.named):
            self._reporter.findings([matches_nothing(max(self._wanted))])

    async def _sort(self, reader: SnapshotReader, workload: Obj, statuses: list[GraftStatus]) -> None:
        name = display_name(workload)
        causes = [
            (each, each.cause) for each in statuses if each.cause and each.cause.reason is not Reason.STARTING
        ]
        if not causes:
            self._reporter.result(Result(name, Action.UNCHANGED))
        elif incurable := [(each, cause) for each, cause in causes if cause.reason not in _CURABLE]:
            status, cause = incurable[0]
            self._reporter.result(Result(name, Action.SKIPPED))
            self._reporter.findings([structs.replace(cause.finding, severity=Severity.ERROR)])
            if cause.reason in (Reason.PODS_FAIL, Reason.PODS_REFUSED) and not status.fails_anyway:
                self._failed.append(Packed.of(workload))
        elif obstacle := self._obstacle(workload, causes[0][0]):
            self._skip(
                workload,
                Code.STALE_GRAFT,
                f"Its pods lack {causes[0][0].graft}, but {obstacle[0]}.",
                obstacle[1],
            )
        elif problem := await self._try_new_pod(reader, workload):
            why = command("podgraft why", workload, reference(workload))
            self._skip(workload, Code.STALE_GRAFT, f"Not restarted, since a pod made now {problem}.", why)
        else:
            self._pending.append(Packed.of(workload))

    def _obstacle(self, workload: Obj, status: GraftStatus) -> tuple[str, str] | None:
        """Why a change of the template would not do, and what would."""
        fix = replacement_command(workload, status.graft, status.stale_pods)
        if resource_of(workload) not in ROLLING:
            return f"a {workload['kind']} cannot be rolled", fix
        if (owner := controller_of(workload)) and not self._scope.named:
            by = f"{owner['kind']}/{owner['name']}"
            return f"the operator of {by} may undo a restart", f"restart it through that operator,\nor {fix}"
        if dig(workload, "spec", "paused"):
            return "it is paused", "resume it, and run this again"
        if dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition") and not replaces_on_delete(
            workload
        ):
            return "a partition holds them", "set the partition to 0, and run this again"
        if not (replaces_pods(workload) or self._options.restart_stale):
            return (
                "its controller replaces no running pod",
                "pass --restart-stale, which evicts one at a time",
            )
        return None

    async def _try_new_pod(self, reader: SnapshotReader, workload: Obj) -> str:
        """What a dry run finds wrong with a new pod. While podgraft is down, a restart loses grafts."""
        inputs = inputs_for(reader.snapshot.namespace(namespace_of(workload)), workload, Question())
        inputs = await DryRuns(self._client, reader).with_new_pods(inputs)
        if inputs.new_pod_refusal:
            return f"would be refused: {quoted(inputs.new_pod_refusal, 600)}"
        if lacking := await grafts_lacking(self._grafts, self._wanted, list(inputs.new_pods[:1])):
            return f"would lack {some(lacking)} too: podgraft may be down"
        return ""

    def _skip(self, workload: Obj, code: Code, message: str, fix: str = "") -> None:
        self._reporter.result(Result(display_name(workload), Action.SKIPPED))
        self._error(code, display_name(workload), message, fix)

    def _error(self, code: Code, subject: str, message: str, fix: str = "") -> None:
        self._reporter.findings([Finding(code, Severity.ERROR, subject, "", message, fix)])
