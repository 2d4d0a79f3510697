"""One object, read once for all the attempts that a plan may need."""

from msgspec import Struct

from podgraft.engine.classic import lift
from podgraft.engine.graft.claims import Claim, GraftId, Source
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import MatchInput
from podgraft.engine.record.format import Record
from podgraft.engine.record.undo import Undone, undo
from podgraft.kube.declared import is_deployed_by_merging
from podgraft.kube.derived_fields import follow
from podgraft.kube.objects import Obj, pod_template
from podgraft.kube.paths import is_under


class LiftedTemplate(Struct, frozen=True):
    """A template with every sidecar in its native place, and the names of those that were classic."""

    template: Obj
    classic: frozenset[str]


class PlanContext(Struct, frozen=True):
    target: Target
    facts: Facts
    subject: MatchInput
    # Exactly as the object has it.
    template: Obj
    # The object's own state, then that of the one it replaces.
    states: tuple[LiftedTemplate, ...]
    record: Record
    # What there would be without any recorded graft.
    undone: Undone

    @property
    def lifted(self) -> Obj:
        return self.states[0].template

    @property
    def is_pod(self) -> bool:
        return self.target.object.get("kind") == "Pod"

    @property
    def merges_deploys(self) -> bool:
        """Whether the owner's next deploy will be merged into the result of this plan."""
        target = self.target
        stored = not self.is_pod and (target.live or bool(target.recorded))
        return stored and is_deployed_by_merging(target.object)

    def recorded_claims(self, grafts: frozenset[GraftId]) -> list[Claim]:
        """What these grafts claim by the record, less what someone else has changed since."""
        replayed = replays_job(self.target)
        return [
            claim
            for claim in self.record.claims
            if claim.graft in grafts
            and (
                (replayed and claim.graft.source is Source.CONTROLLER)
                or not any(is_under(claim.path, path) for path in self.undone.stale)
            )
        ]


def replays_job(target: Target) -> bool:
    """A Job's file, applied again, must come out as it did the first time, whatever the grafts say now."""
    return target.previous is not None and target.object["kind"] == "Job"


def read_context(
    target: Target, facts: Facts, subject: MatchInput, template: Obj, record: Record
) -> PlanContext:
    states: tuple[LiftedTemplate, ...] = (LiftedTemplate(*lift(template)),)
    if previous := target.previous and pod_template(target.previous):
        states += (LiftedTemplate(*lift(previous)),)
    undone = undo(states[0].template, record.edits)
    if record.edits:
        undone.template = follow(states[0].template, undone.template, is_pod=False)
    return PlanContext(target, facts, subject, template, states, record, undone)
