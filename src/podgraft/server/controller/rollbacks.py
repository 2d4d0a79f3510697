"""Warns when `kubectl rollout undo` gives a StatefulSet or DaemonSet back a graft that was taken off it.

Such a rollback restores the template without its record, which only a ControllerRevision still has. An owner
who makes the same change on purpose ends up with that very revision, so the controller does not take it back.
"""

from podgraft.cluster.client import Client
from podgraft.delivery.keys import ObjectKey
from podgraft.diagnose.rollout.evidence import pod_selector
from podgraft.diagnose.wording import kubectl, places, reference
from podgraft.engine.context import record_in_force
from podgraft.engine.graft.claims import MAKING, Op, Source
from podgraft.engine.inputs import Facts
from podgraft.engine.record.format import RecordError, read_record, record_text
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, display_name, pod_template
from podgraft.live.facts.owners import OwnerFacts
from podgraft.runtime.events import Events


class OwnerRollbacks:
    """Reads a workload's revisions when its template changes and its record does not."""

    def __init__(self, client: Client, events: Events) -> None:
        self._client, self._events = client, events
        # Hashes of each workload's template and record, as they were last seen.
        self._seen: dict[ObjectKey, tuple[int, int]] = {}

    def forget(self, key: ObjectKey) -> None:
        self._seen.pop(key, None)

    async def check(self, key: ObjectKey, workload: Obj) -> None:
        if key.kind not in ("StatefulSet", "DaemonSet"):
            return
        template, record = hash(repr(pod_template(workload))), hash(record_text(workload))
        last_template, last_record = self._seen.get(key, (template, record))
        if template != last_template and record == last_record:
            owner = OwnerFacts(self._client)
            facts = await owner.with_revisions(Facts(), workload, pod_selector(workload) or "")
            await self._events.tell(workload, _returned_grafts(workload, facts))
        self._seen[key] = template, record


def _returned_grafts(workload: Obj, facts: Facts) -> list[Finding]:
    """A warning for each stored graft that the template has by its revision, and not by its record."""
    try:
        stored = read_record(workload)
    except RecordError:
        return []
    template = pod_template(workload) or {}
    known, actual = (record_in_force(workload, template, stored, each) for each in (Facts(), facts))
    findings = []
    for graft in {each.id for each in actual.grafts} - {each.id for each in known.grafts}:
        if graft.source is Source.CONTROLLER:
            claims = (claim for claim in actual.claims if claim.graft == graft)
            paths = (c.path[:5] for c in claims if c.op is Op.INSERT or c.op not in MAKING)
            message = (
                f"Its template is again one that {graft} had changed: {places(paths)}. That now counts as "
                "the owner's, and podgraft will not take it back."
            )
            fix = f"if that was not meant: {kubectl(workload, 'rollout', 'undo', reference(workload))}"
            name = display_name(workload)
            findings.append(Finding(Code.CHANGED_SINCE, Severity.WARNING, name, "", message, fix))
    return findings
