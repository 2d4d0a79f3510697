"""Keeping a variable's value when it comes from `envFrom` or `valueFrom`, and is not in the template.

A variable in `env` hides one from `envFrom`, and `value` excludes `valueFrom`. So an append builds on such a
value by a `$(NAME)` reference, which the kubelet expands. A reference to nothing stays literal and can break
the app, so it is written only where the value is known to exist.
"""

from podgraft.engine.context import PlanContext
from podgraft.engine.findings import FindingCollector
from podgraft.engine.graft.claims import Claim, Op
from podgraft.engine.graft.model import Graft, OnConflict
from podgraft.engine.limits import ValueCounter
from podgraft.engine.merge.conflicts import WinningClaims
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigRef, EnvSource, env_source, env_sources
from podgraft.kube.fields.compare import identity
from podgraft.kube.fields.paths import Key, Path, get
from podgraft.kube.fields.shapes import CONTAINER
from podgraft.kube.findings import Severity
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig
from podgraft.kube.pod.env import references

# An appended variable's own `valueFrom` moves to a variable with this prefix.
ORIGINAL_PREFIX = "PODGRAFT_ORIGINAL_"
# Looking into so many sources takes as long as writing one value.
_SOURCES_PER_VALUE = 8


def reads_configs(graft: Graft) -> bool:
    """Whether planning with this graft can depend on ConfigMaps and Secrets."""
    if graft.restart_on_config_change:
        return True
    spec = graft.raw.get("spec") or {}
    if any("env" in edit for field in CONTAINER_LISTS for edit in dig(spec, "defaults", "spec", field) or ()):
        return True
    edits = (edit for field in CONTAINER_LISTS for edit in dig(spec, "template", "spec", field) or ())
    added = (*spec.get("sidecars", ()), *spec.get("initContainers", ()))
    return any(
        "append" in variable or graft.on_conflict is not OnConflict.OVERRIDE
        for container in (*edits, *added)
        for variable in container.get("env", ())
    )


class EnvSources:
    """Tells what `envFrom` gives each container, and keeps a list of the sources that it could not see."""

    def __init__(self, context: PlanContext, collector: FindingCollector, counter: ValueCounter) -> None:
        self.unseen: dict[ConfigRef, None] = {}
        self._context, self._collector, self._counter = context, collector, counter
        self._claimed: tuple[WinningClaims | None, dict[Path, list[EnvSource]]] = None, {}

    def defines(self, claim: Claim, template: Obj, winners: WinningClaims) -> bool:
        """Whether `envFrom` is known to define the variable that `claim` is about."""
        name = claim.path[-1]
        sources = self._sources(claim.path[:3], template, winners)
        configs = {} if self._collector.is_silent(claim.graft) else self._context.facts.configs
        self._counter.add(claim.graft, len(sources) // _SOURCES_PER_VALUE)
        answers = {
            source.ref: answer for source in sources if (answer := source.defines(name, configs)) is not False
        }
        if not answers or any(answers.values()):
            return bool(answers)
        # In doubt a reference that is there stays, so that a plan which sees less changes nothing.
        referred = claim.op is Op.APPEND and any(
            name in references(get(state.template, claim.path) or {}) for state in self._context.states
        )
        if not self._collector.is_silent(claim.graft):
            self.unseen |= dict.fromkeys(ref for ref in answers if ref not in configs)
            if not referred:
                self._may_hide(claim, next(iter(answers)))
        return referred

    def movable(self, path: Path, variable: Obj, template: Obj) -> Obj | None:
        """The variable under another name, if an append can refer to its `valueFrom` there."""
        origin = variable["valueFrom"]
        name = ORIGINAL_PREFIX + path[-1]
        moved = (*path[:-1], Key(name))
        # An optional key may be absent. A Secret must not show up under a name that no log filter knows.
        if origin.get("secretKeyRef") or any(dig(source, "optional") for source in origin.values()):
            return None
        if get(template, moved) is not None or ")" in name:
            return None
        # The owner's next deploy would put `valueFrom` back beside our `value`, and be refused.
        if self._context.merges_deploys and not get(self._context.lifted, moved):
            return None
        return {"name": name, "valueFrom": origin}

    def _sources(self, container: Path, template: Obj, winners: WinningClaims) -> list[EnvSource]:
        """What the container's `envFrom` will be once the winning claims are written."""
        if self._claimed[0] is not winners:
            self._claimed = winners, {}
            for path, slot in winners.slots.items():
                if path[3:4] == ("envFrom",) and slot.base and slot.base.op is Op.SET and len(path) == 5:
                    self._claimed[1].setdefault(path[:3], []).append(env_source(slot.base.value))
        staying = [
            entry
            for entry in get(template, (*container, "envFrom")) or ()
            if not winners.removes((*container, "envFrom", Key(identity(entry, CONTAINER.child("envFrom")))))
        ]
        return env_sources({"envFrom": staying}) + self._claimed[1].get(container, [])

    def _may_hide(self, claim: Claim, ref: ConfigRef) -> None:
        appends = claim.op is Op.APPEND
        source, name = f"{ref.kind}/{ref.name}", claim.path[-1]
        message = f"{source} could not be seen. If it has {name}, {claim.graft} hides that value"
        message += " and does not add to it" if appends else ""
        fix = f"render {source} along with the workload, or grant the right to read it"
        severity = Severity.WARNING if appends else Severity.NOTE
        self._collector.add(Code.SHADOWED_ENV, severity, claim.path, message, fix, grafts=[claim.graft])
