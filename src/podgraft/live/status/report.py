"""Gathers the report of `podgraft status`: a status for each workload and graft, the worst first."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from msgspec import structs

from podgraft.cluster.client import Client
from podgraft.delivery.graft_warnings import idle_settings
from podgraft.delivery.stored import refuse_namespaced_cel
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.engine.graft.model import Graft, GraftId, TargetMode
from podgraft.engine.graft.parse import GraftError
from podgraft.engine.record.by_template import template_views
from podgraft.engine.record.format import RecordError
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.syntax.names import bad_subdomain
from podgraft.live.other_kinds import list_recorded
from podgraft.live.pods import pods_of_view
from podgraft.live.snapshot import SnapshotReader
from podgraft.live.status.model import GraftStatus, KnownGraft, Reason
from podgraft.live.status.read import GraftReader
from podgraft.live.targets import matches_nothing

_KINDS = {"graft": "Graft", "clustergraft": "ClusterGraft"}


class StatusReport(NamedTuple):
    """`findings` are those that belong to no one status."""

    statuses: list[GraftStatus]
    findings: list[Finding]


def names_meant(text: str) -> set[str]:
    """The grafts that `proxy`, `graft/proxy` or `clustergraft/proxy` stands for, as findings name them."""
    written, slash, name = text.rpartition("/")
    kind = _KINDS.get(written.lower().removesuffix(".podgraft.dev").removesuffix("s"))
    if (slash and kind is None) or bad_subdomain(name):
        raise InputError(f"{text!r} is not a graft: write NAME, graft/NAME or clustergraft/NAME")
    return {f"{each}/{name}" for each in ([kind] if kind else _KINDS.values())}


async def read_status(
    client: Client,
    namespace: str | None,
    selector: str,
    wanted: set[str],
    previews: Sequence[Graft],
    on_progress: Callable[[str], None],
) -> StatusReport:
    """Of the `wanted` grafts, or else of the previewed ones, or else of all."""
    asked = wanted or {str(graft.id) for graft in previews}
    grafts = GraftReader(client, namespace)
    await grafts.read(previews)
    reader = SnapshotReader(client, namespace, lambda done: on_progress(f"objects read: {done:,}"))
    await reader.read_pod_states(selector)
    statuses: list[GraftStatus] = []
    checked = count(1)
    async for _, found in grafts.judge_all(reader.snapshot):
        statuses += found
        on_progress(f"workloads checked: {next(checked):,}")
    findings = [*reader.gaps(), *reader.unlisted_workloads()]
    if not previews:
        statuses += await _of_other_kinds(client, grafts, namespace, selector, findings)
    met = {str(status.graft) for status in statuses}
    statuses = [status for status in statuses if not asked or str(status.graft) in asked]
    findings += grafts.findings_about(asked, met)
    shown = [known for known in grafts.known if not asked or str(known.graft.id) in asked]
    reached = {(each.graft, home) for each in statuses for home in (None, each.namespace)}
    for known in shown:
        findings += _about_graft(known, grafts, (known.graft.id, known.graft.namespace) in reached)
    if wanted and not (statuses or shown or any(found.grafts for found in findings)):
        message = "No such graft is stored here, and no workload here has it from `podgraft apply`."
        findings += grafts.not_found(wanted, message, met)
    return StatusReport(sorted(merged(statuses), key=_worst_first), findings)


def merged(statuses: Iterable[GraftStatus]) -> list[GraftStatus]:
    """One status for all the pods of an operator's object, with the worst of their causes."""
    joined: dict[tuple[str, GraftId], GraftStatus] = {}
    for status in statuses:
        if other := joined.get((status.object, status.graft)):
            status = structs.replace(
                min(other, status, key=_worst_first),
                current_pods=other.current_pods + status.current_pods,
                stale_pods=other.stale_pods + status.stale_pods,
            )
        joined[status.object, status.graft] = status
    return list(joined.values())


def _worst_first(status: GraftStatus) -> tuple[int, str, str]:
    order = [*Reason, None]
    return order.index(status.cause and status.cause.reason), status.object, str(status.graft)


async def _of_other_kinds(
    client: Client, grafts: GraftReader, namespace: str | None, selector: str, findings: list[Finding]
) -> list[GraftStatus]:
    statuses = []
    for obj in await list_recorded(client, [namespace], selector, findings.extend):
        try:
            views = template_views(obj)
        except RecordError as error:
            grafts.note_damaged(obj, error)
            continue
        for view in views:
            pods = await pods_of_view(client, view)
            statuses += await grafts.judge(Evidence(workload=view, now=time.time(), pods=pods))
    return statuses


def _about_graft(known: KnownGraft, grafts: GraftReader, has_matches: bool) -> Iterator[Finding]:
    graft, name = known.graft, str(known.graft.id)
    # With -A, Grafts of several namespaces can have one name.
    subject = f"Graft/{graft.namespace}/{graft.name}" if graft.namespace and not graft.id.cluster else name

    def finding(code: Code, severity: Severity, message: str, fix: str = "") -> Finding:
        return Finding(code, severity, subject, "", message, fix, (name,))

    if graft.target is TargetMode.ON_REQUEST:
        yield finding(
            Code.NO_MATCH, Severity.NOTE, "It has target: OnRequest, so `serve` gives it to no pod."
        )
        return
    yield from idle_settings(graft, grafts.settings.excluded_namespaces)
    if not has_matches:
        yield structs.replace(matches_nothing(subject), grafts=(name,))
    if known.stored and grafts.is_registered is False:
        message = "No podgraft server is registered, so new pods do not get it."
        yield finding(Code.STALE_GRAFT, Severity.ERROR, message, "install the chart, or see its pods' logs")
    if known.stored is None and not (graft.namespace or graft.id.cluster):
        message = "It is shown for every namespace, but a stored Graft reaches only its own."
        yield finding(Code.NO_MATCH, Severity.NOTE, message, "make it a ClusterGraft")
    if known.stored is None and grafts.is_registered and not grafts.settings.namespaced_cel:
        try:
            refuse_namespaced_cel(graft)
        except GraftError as error:
            yield finding(Code.INVALID, Severity.ERROR, f"The server would refuse it: {error}")
