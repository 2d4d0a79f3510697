"""Finds the pods that still have a value which the last edit of a `target: Pods` graft has dropped.

A pod keeps no record of who gave it what, and planning it shows only what it lacks. So its workload's
template is planned with the earlier revision and with the newest, and the pod is compared where those differ.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from podgraft.delivery.state import revision_name
from podgraft.delivery.stored import StoredGraft, parse_revision
from podgraft.diagnose.rollout.pod_status import created
from podgraft.engine.classic import lift
from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.engine.plan import Plan
from podgraft.kube.fields.compare import same
from podgraft.kube.fields.diff import diff
from podgraft.kube.fields.paths import Path, get, is_under
from podgraft.kube.fields.shapes import TEMPLATE
from podgraft.kube.objects import Obj, pod_template


class EarlierRevision(NamedTuple):
    """The revision that pods got before the graft's newest spec."""

    graft: Graft
    # A later pod did not get its values from this revision, but from a LimitRange or another webhook.
    until: float = inf


class DroppedValues(NamedTuple):
    """What an earlier revision gave to one workload's pods, and a new pod would not have."""

    # None for what it removed.
    values: dict[Path, object]
    until: float

    def kept_by(self, pod: Obj) -> list[Path]:
        if created(pod) > self.until:
            return []
        own = _lifted(pod)
        return [path for path, value in self.values.items() if same(get(own, path), value, TEMPLATE.at(path))]


def earlier_revision(stored: StoredGraft) -> EarlierRevision | None:
    """None if the status has kept none, or if it is not for pods, as a template has a record."""
    newest, delivery = stored.graft, stored.delivery
    if newest is None or newest.target is not TargetMode.PODS:
        return None
    # The edit of a suspended graft is not in force yet.
    is_in_force = delivery.revision == revision_name(newest.raw.get("spec") or {})
    graft = parse_revision(stored, delivery, delivery.fallback if is_in_force else delivery.revision)
    if graft is None or graft.target is not TargetMode.PODS:
        return None
    return EarlierRevision(graft, stored.edited_at if is_in_force else inf)


def dropped_values(
    earlier: EarlierRevision, grafts: Sequence[Graft], plan_template: Callable[[Sequence[Graft]], Plan]
) -> DroppedValues:
    """`grafts` are the newest revisions of all that may match the workload that `plan_template` plans."""
    graft = earlier.graft
    then = plan_template([graft, *(other for other in grafts if other.id != graft.id)])
    had, has = _lifted(then.result), _lifted(plan_template(grafts).result)
    changed = [change.path for change in diff(has, had)]
    values = {
        path: value
        for path in (claim.path for claim in then.claims if claim.graft == graft.id)
        if any(is_under(path, each) or is_under(each, path) for each in changed)
        # An entry that is only made, such as a sidecar, is told by the values inside it.
        and not any(other.path != path and is_under(other.path, path) for other in then.claims)
        and not same(value := get(had, path), get(has, path), TEMPLATE.at(path))
    }
    return DroppedValues(values, earlier.until)


def _lifted(obj: Obj) -> Obj:
    return lift(pod_template(obj) or {})[0]
