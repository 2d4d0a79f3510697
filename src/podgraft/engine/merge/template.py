"""Merging grafts into a pod template: containers first, then their settings, then what they inherit.

Recorded edits are first all undone, so applying, editing and removing a graft are one and the same job.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector, refusal
from podgraft.engine.graft.claims import LATE_OPS, Claim, GraftId, Op, is_container_path
from podgraft.engine.graft.model import Graft, GraftPrecedence, Inherit, OnConflict
from podgraft.engine.limits import ValueCounter, size_of
from podgraft.engine.merge import foreign_edits
from podgraft.engine.merge.additive import rewrite_image
from podgraft.engine.merge.config_digest import config_digest
from podgraft.engine.merge.conflicts import WinningClaims, pick_winners
from podgraft.engine.merge.env_sources import EnvSources
from podgraft.engine.merge.expand import ContainerIndex, Expansion, image_paths
from podgraft.engine.merge.ordering import name_first
from podgraft.engine.merge.pod_admission import undo_admission
from podgraft.engine.merge.write import TemplateWriter
from podgraft.engine.record.format import DIGEST_PATH, Edit
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef
from podgraft.kube.fields.paths import Key, Path, get, put
from podgraft.kube.objects import Obj
from podgraft.kube.pod.derived_fields import follow

if TYPE_CHECKING:
    from podgraft.engine.merge.late_claims import LateClaims


class MergedTemplate(Struct, frozen=True):
    """A template with the grafts in it, and what is needed to record and check that."""

    # With every sidecar in its native place.
    template: Obj
    precedences: list[GraftPrecedence]
    edits: list[Edit]
    satisfied: list[Claim]
    # Each loser with the claim that beat it.
    lost: list[tuple[Claim, Claim]]
    # The strongest graft that adds each sidecar.
    sidecars: dict[str, Graft]
    unseen_configs: tuple[ConfigRef, ...]


def merge_template(
    context: PlanContext,
    grafts: Sequence[Graft],
    retained: frozenset[GraftId],
    collector: FindingCollector,
    counter: ValueCounter,
    unfit: Collection[Path] = (),
) -> MergedTemplate:
    """`grafts` come strongest first. `retained` are recorded ones that stay as they are.

    The defaults for the fields in `unfit` are left out. Raises Refusal.
    """
    return _Merge(context, grafts, retained, collector, counter).merged(unfit)


class _Merge:
    """The state of one call of `merge_template`."""

    def __init__(
        self,
        context: PlanContext,
        grafts: Sequence[Graft],
        retained: frozenset[GraftId],
        collector: FindingCollector,
        counter: ValueCounter,
    ) -> None:
        self._context, self._grafts, self._collector, self._counter = context, grafts, collector, counter
        self._expansions = [Expansion(graft, context.subject, collector, counter) for graft in grafts]
        self._recorded = context.recorded_claims(retained) if retained else []
        self._precedences: list[GraftPrecedence] = [*grafts]
        if retained:
            self._precedences += [
                precedence for precedence in context.record.grafts if precedence.id in retained
            ]
            self._precedences.sort(key=GraftPrecedence.rank)
        self._policies = {precedence.id: _policy(precedence) for precedence in self._precedences}
        self._lost: list[tuple[Claim, Claim]] = []
        self._new = self._new_containers()
        self._env_sources = EnvSources(context, collector, counter)
        self._writer = TemplateWriter(
            foreign_edits.without_dropped_containers(context, self._new, collector),
            [*(state.template for state in context.states), *filter(None, [context.received])],
            context.undone.remnants,
            self._policies,
            self._env_sources,
            collector,
            counter,
        )

    def merged(self, unfit: Collection[Path]) -> MergedTemplate:
        context, writer = self._context, self._writer
        self._write(self._pick(self._container_claims()))
        index = ContainerIndex(writer.template, self._new)
        self._write_settings(index, unfit)
        _check_sidecars_stay_sidecars(writer.satisfied, index)
        unseen = tuple(dict.fromkeys((*self._write_config_digest(), *self._env_sources.unseen)))
        template, carried = foreign_edits.settle_remnants(
            context, writer.template, writer.satisfied, self._collector
        )
        sidecars = {
            name: expansion.graft
            for expansion in reversed(self._expansions)
            for name, new in expansion.new.items()
            if new.sidecar
        }
        if context.is_pod:
            template = undo_admission(context, template, writer.satisfied, self._collector)
        template = follow(context.lifted, template, is_pod=context.is_pod)
        return MergedTemplate(
            template,
            self._precedences,
            carried + writer.edits,
            writer.satisfied,
            self._lost,
            sidecars,
            unseen,
        )

    def _new_containers(self) -> dict[str, bool]:
        """Whether each container that some graft adds is long-running."""
        new: dict[str, bool] = {}
        for expansion in sorted(self._expansions, key=lambda expansion: not expansion.graft.enforced):
            for name, container in expansion.new.items():
                if new.setdefault(name, container.sidecar) != container.sidecar:
                    reason = f"another graft gives the name {name} to another kind of container"
                    raise refusal(expansion.graft.id, Code.INVALID_RESULT, _path_of(name), reason)
        restarting = {claim.path for claim in self._recorded if claim.value == "Always"}
        for claim in self._recorded:
            if claim.op is Op.INSERT:
                policy = (*claim.path, "restartPolicy")
                sidecar = policy in restarting or get(self._context.undone.template, policy) == "Always"
                new.setdefault(claim.path[-1], sidecar or claim.path[1] == "containers")
        return new

    def _new_paths(self) -> list[Path]:
        recorded = [claim.path for claim in self._recorded if claim.op is Op.INSERT]
        return [path for expansion in self._expansions for path in expansion.new_paths()] + recorded

    def _container_claims(self) -> list[Claim]:
        """Which containers there are, and which is the app, must be settled before a glob can be expanded."""
        template, index = self._writer.template, None
        claims = [
            claim for claim in self._recorded if _decides_containers(claim) and claim.path != DIGEST_PATH
        ]
        for expansion in self._expansions:
            claims += expansion.insertions(template, self._context.undone.remnants)
            if expansion.graft.removes_containers:
                index = index or ContainerIndex(template, self._new, coming=self._new_paths())
                claims += expansion.container_removals(index)
        return claims

    def _write_settings(self, index: ContainerIndex, unfit: Collection[Path]) -> None:
        claims = [claim for claim in self._recorded if not _decides_containers(claim)]
        for expansion in self._expansions:
            claims += expansion.settings(index)
        for expansion in self._expansions:
            if expansion.graft.images:
                claims += expansion.rewrites(image_paths(index, self._writer.template, claims))
        inheritors = self._inheritors(index)
        late = None if LATE_OPS.isdisjoint([claim.op for claim in claims]) else self._late_claims(unfit)
        if late:
            claims = late.hold_back(claims)
        self._write(self._pick([c for c in claims if c.path[:3] not in inheritors] if inheritors else claims))
        if late:
            late.write_command_lines(self._write)
            late.write_defaults(apart_from=inheritors)
        if inheritors:
            self._write_inheritors(inheritors, claims, index, late)

    def _late_claims(self, unfit: Collection[Path]) -> "LateClaims":
        from podgraft.engine.merge.late_claims import LateClaims

        return LateClaims(
            self._context, self._writer, self._precedences, self._policies, self._collector, unfit
        )

    def _write_inheritors(
        self,
        inheritors: dict[Path, list[tuple[Expansion, Inherit]]],
        claims: list[Claim],
        index: ContainerIndex,
        late: "LateClaims | None",
    ) -> None:
        others = [path for path in index.paths.values() if path not in inheritors]
        by_container: dict[Path, list[Claim]] = {}
        for claim in claims:
            by_container.setdefault(claim.path[:3], []).append(claim)
        self._count_inherited(inheritors, by_container, index)
        for inheritor, inherits in inheritors.items():
            own = by_container.get(inheritor, [])
            winners = self._pick([claim for claim in own if claim.op is not Op.INHERIT])
            inherited = [c for c in own if c.op is Op.INHERIT and not self._lost_its_source(c, others)]
            for expansion, inherit in inherits:
                inherited += expansion.inherited(inheritor, inherit, index, self._writer.template)
            self._write_inherited(inherited, winners)
            self._write(winners)
            if late:
                late.write_defaults(only=inheritor)
            if inherited:
                self._writer.template = put(
                    self._writer.template, inheritor, name_first(get(self._writer.template, inheritor))
                )

    def _inheritors(self, index: ContainerIndex) -> dict[Path, list[tuple[Expansion, Inherit]]]:
        """The containers that inherit, each behind those that it inherits from."""
        inherits: dict[Path, list[tuple[Expansion, Inherit]]] = {}
        for claim in self._recorded:
            if claim.op is Op.INHERIT:
                inherits[claim.path[:3]] = []
        for expansion in self._expansions:
            for name, inherit in expansion.inheritors():
                path = index.find(name)
                # What other webhooks have since given the app is not new work.
                if path and not (self._context.is_pod and get(self._context.lifted, path)):
                    inherits.setdefault(path, []).append((expansion, inherit))
        ordered: dict[Path, list[tuple[Expansion, Inherit]]] = {}

        def visit(inheritor: Path, trail: tuple[Path, ...]) -> None:
            for expansion, inherit in inherits[inheritor]:
                source = index.find(inherit.source)
                if source in trail:
                    reason = f"{inheritor[-1]} would inherit from itself, by way of {inherit.source}"
                    raise refusal(expansion.graft.id, Code.INVALID_RESULT, inheritor, reason)
                if source in inherits and source not in ordered:
                    visit(source, (*trail, source))
            ordered[inheritor] = inherits[inheritor]

        for inheritor in inherits:
            visit(inheritor, (inheritor,))
        return ordered

    def _count_inherited(
        self,
        inheritors: dict[Path, list[tuple[Expansion, Inherit]]],
        own: dict[Path, list[Claim]],
        index: ContainerIndex,
    ) -> None:
        """Count all that will be inherited before any is written, so that too much is refused quickly."""
        gains: dict[Path, int] = {}
        for inheritor, inherits in inheritors.items():
            gains[inheritor] = size_of([claim.value for claim in own.get(inheritor, ())])
            for expansion, inherit in inherits:
                if source := index.find(inherit.source):
                    lists = (get(self._writer.template, (*source, field)) or () for field in inherit.fields)
                    size = sum(map(size_of, lists)) + gains.get(source, 0)
                    gains[inheritor] += size
                    self._counter.add(expansion.graft.id, size)

    def _lost_its_source(self, claim: Claim, sources: list[Path]) -> bool:
        """Whether this plan takes back the entry that a recorded one was copied from."""
        paths = [source + claim.path[3:] for source in sources]
        had, has = (
            any(get(state, path) for path in paths) for state in (self._context.lifted, self._writer.template)
        )
        return had and not has

    def _write_inherited(self, claims: list[Claim], own: WinningClaims) -> None:
        template = self._writer.template
        winners = WinningClaims(template)
        for claim in claims:
            if not own.decides(claim.path) and get(template, claim.path) is None:
                winners.offer(claim)
        self._writer.write(winners)

    def _write_config_digest(self) -> tuple[ConfigRef, ...]:
        given = [
            graft.id for graft in self._grafts if graft.restart_on_config_change and not self._context.is_pod
        ]
        owners = given + [claim.graft for claim in self._recorded if claim.path == DIGEST_PATH]
        if not owners:
            return ()
        digest, unseen = config_digest(self._context, self._writer.template, given, self._collector)
        if digest is not None:
            self._writer.overwrite([Claim(DIGEST_PATH, digest, owner) for owner in owners])
        return unseen

    def _pick(self, claims: Iterable[Claim]) -> WinningClaims:
        return pick_winners(claims, self._precedences, self._writer.template)

    def _write(self, winners: WinningClaims) -> None:
        self._writer.write(winners)
        for loser, winner in winners.lost:
            if loser.graft != winner.graft and not self._is_idle(loser):
                self._lost.append((loser, winner))
                meant = self._priorities[winner.graft] > self._priorities[loser.graft]
                self._collector.graft_conflict(loser, winner, meant=meant)

    @cached_property
    def _priorities(self) -> dict[GraftId, int]:
        return {precedence.id: precedence.priority for precedence in self._precedences}

    def _is_idle(self, claim: Claim) -> bool:
        """Image rules claim every image, also those that they would leave alone."""
        image = get(self._writer.template, claim.path) if claim.op is Op.REWRITE else None
        return claim.op is Op.REWRITE and (not image or rewrite_image(image, claim.value) == image)


def _check_sidecars_stay_sidecars(satisfied: list[Claim], index: ContainerIndex) -> None:
    for claim in satisfied:
        stalls = claim.path[1::2] == ("initContainers", "restartPolicy") and claim.value != "Always"
        if stalls and claim.path[2] not in index.one_shots:
            reason = "without restartPolicy: Always the sidecar would hold the pod in Init for ever"
            fix = "for an old cluster, use sidecarMode: Classic or --lower-sidecars"
            raise refusal(claim.graft, Code.INVALID_RESULT, claim.path, reason, fix)


def _policy(precedence: GraftPrecedence) -> OnConflict:
    """A graft that is only replayed cannot be refused: nobody is asking for it."""
    if isinstance(precedence, Graft) or precedence.on_conflict is not OnConflict.FAIL:
        return precedence.on_conflict
    return OnConflict.KEEP


def _decides_containers(claim: Claim) -> bool:
    return (claim.path[0] == "metadata" and claim.op is not Op.DEFAULT) or is_container_path(claim.path)


def _path_of(name: str) -> Path:
    return "spec", "initContainers", Key(name)
