"""Reads and judges the pods of another project's kind, while `apply` or `remove` waits for them."""

import time
from collections.abc import Sequence

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.other_kinds import judge_other_kind, unproved, with_usual_status
from podgraft.diagnose.rollout.status import RolloutStatus
from podgraft.engine.graft.claims import Claim
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj, pod_template, qualified_kind
from podgraft.kube.other_kinds import KNOWN_KINDS, find_templates, view_of
from podgraft.live.pods import pods_of_view


class OtherKindRollout:
    """Judges one object each time that the wait asks. `before` is the object as it was before the change."""

    def __init__(self, client: Client, before: Obj, claims: Sequence[Claim]) -> None:
        self._client, self._before, self._claims = client, before, claims
        self._known = KNOWN_KINDS.get(qualified_kind(before))
        self._had_pods = False

    async def judge(self, obj: Obj) -> RolloutStatus:
        if self._known and not self._known.rolls:
            return unproved(obj, "only the pods that it starts from now on get it", Severity.NOTE)
        positions = find_templates(obj)
        if len(positions) != 1 or positions != find_templates(self._before):
            return unproved(obj, "it has several templates, and a pod does not say which one made it")
        view = with_usual_status(view_of(obj, positions[0]))
        try:
            pods = await pods_of_view(self._client, view)
        except ForbiddenError:
            return unproved(obj, "that takes `list` on pods")
        self._had_pods |= bool(pods)
        if not (self._known or self._had_pods):
            return unproved(obj, "it controls none directly, and podgraft does not know how it makes them")
        before = pod_template(view_of(self._before, positions[0])) or {}
        return judge_other_kind(Evidence(workload=view, now=time.time(), pods=pods), before, self._claims)
