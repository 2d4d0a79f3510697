"""Reads the stored grafts for `why`, and gives it the findings about them."""

from collections.abc import Callable

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.diagnose.why.inputs import Question, WhyInputs
from podgraft.diagnose.why.snapshot import ClusterSnapshot, inputs_for
from podgraft.diagnose.wording import namespace_of
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.live.status.read import GraftReader
from podgraft.live.why.graft_rules import graft_findings


async def with_graft_findings(client: Client, inputs: WhyInputs) -> WhyInputs:
    grafts = GraftReader(client, namespace_of(inputs.workload))
    await grafts.read()
    found = await _findings(grafts, inputs)
    return structs.replace(inputs, graft_findings=found, gaps=[*inputs.gaps, *_gaps(grafts)])


async def sweep_grafts(
    client: Client,
    namespace: str | None,
    snapshot: ClusterSnapshot,
    question: Question,
    on_progress: Callable[[str], None],
) -> tuple[dict[str, list[Finding]], list[Finding]]:
    """The findings by the uid of their workload, and notes on what was not checked."""
    grafts, by_uid = GraftReader(client, namespace), {}
    await grafts.read()
    for each in snapshot.namespaces.values():
        for workload in each.workloads() if (await grafts.context(each.name)).grafts else ():
            by_uid[workload["metadata"]["uid"]] = await _findings(
                grafts, inputs_for(each, workload, question)
            )
            on_progress(f"workloads planned: {len(by_uid):,}")
    return by_uid, _gaps(grafts)


async def _findings(grafts: GraftReader, inputs: WhyInputs) -> list[Finding]:
    context = await grafts.context(namespace_of(inputs.workload))
    if not (context.grafts or inputs.variable or grafts.findings):
        return []
    return graft_findings(context, inputs, await grafts.judge(inputs.evidence))


def _gaps(grafts: GraftReader) -> list[Finding]:
    """A graft that is not valid may or may not be meant for this workload. `why` reports a damaged record."""
    found = (each for each in grafts.findings_about(()) if each.code is not Code.DAMAGED_RECORD)
    return [structs.replace(each, severity=Severity.NOTE) for each in found]
