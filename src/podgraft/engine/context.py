"""Reading an object once for all the attempts of a plan: its template, with and without the grafts."""

from msgspec import Struct, structs

from podgraft.engine.classic import lift
from podgraft.engine.graft.claims import Claim, GraftId, Source
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import MatchInput
from podgraft.engine.record.format import Edit, Record, record_text
from podgraft.engine.record.owner import Owner
from podgraft.engine.record.rollback import rolled_back_to
from podgraft.engine.record.undo import Undone, undo
from podgraft.kube.fields.paths import is_under_any
from podgraft.kube.objects import Obj, pod_template
from podgraft.kube.ownership.declared import is_deployed_by_merging
from podgraft.kube.pod.derived_fields import follow


class LiftedTemplate(Struct, frozen=True):
    """A template with every sidecar in its native place, and the names of those that were classic."""

    template: Obj
    classic: frozenset[str]


class PlanContext(Struct, frozen=True):
    """What every attempt needs to know about the object."""

    target: Target
    facts: Facts
    subject: MatchInput
    # Exactly as the object has it.
    template: Obj
    # The object's own state, then that of the one it replaces.
    states: tuple[LiftedTemplate, ...]
    # The record that describes the template, without the edits in `adopted`.
    record: Record
    # What there would be without any recorded graft.
    undone: Undone
    owner: Owner
    # The record as the annotation has it.
    stored: Record
    # Edits whose result the owner has since declared. They are not undone.
    adopted: list[Edit]
    # Whether `record` is an older one, because the template was rolled back.
    rolled_back: bool
    # The template as it was received, if this is a further pass over the result of the first.
    received: Obj | None = None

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
        replayed, stale = replays_job(self.target), set(self.undone.stale)
        return [
            claim
            for claim in self.record.claims
            if claim.graft in grafts
            and (
                (replayed and claim.graft.source is Source.CONTROLLER) or not is_under_any(claim.path, stale)
            )
        ]


def replays_job(target: Target) -> bool:
    """A Job's file, applied again, must come out as it did the first time, whatever the grafts say now."""
    return target.previous is not None and target.object["kind"] == "Job"


def record_in_force(obj: Obj, template: Obj, stored: Record, facts: Facts) -> Record:
    """The stored record, or an older one if the template was rolled back without it."""
    if not (stored.earlier or facts.revisions):
        return stored
    lifted, classic = lift(template)
    owner = Owner(obj, facts.helm_manifest, lifted, classic)
    return rolled_back_to(stored, record_text(obj), facts.revisions, template, lifted, owner) or stored


def read_context(
    target: Target,
    facts: Facts,
    subject: MatchInput,
    template: Obj,
    record: Record,
    stored: Record | None = None,
    received: Obj | None = None,
) -> PlanContext:
    """`record` is the one in force, and `stored` the annotation's if that is another."""
    stored = stored or record
    rolled_back = record is not stored
    states: tuple[LiftedTemplate, ...] = (LiftedTemplate(*lift(template)),)
    if previous := target.previous and pod_template(target.previous):
        states += (LiftedTemplate(*lift(previous)),)
    lifted = states[0].template
    owner = Owner(target.object, facts.helm_manifest, lifted, states[0].classic)
    # A Job's template cannot change, so what it has is never given up.
    adopted = (
        owner.adopted(record, rolled_back=rolled_back) if record.edits and not replays_job(target) else []
    )
    if adopted:
        paths = {edit.path for edit in adopted}
        record = structs.replace(record, edits=tuple(edit for edit in record.edits if edit.path not in paths))
    undone = undo(lifted, record.edits)
    if record.edits:
        undone.template = follow(lifted, undone.template, is_pod=False)
    return PlanContext(
        target,
        facts,
        subject,
        template,
        states,
        record,
        undone,
        owner,
        stored,
        adopted,
        rolled_back,
        received,
    )
