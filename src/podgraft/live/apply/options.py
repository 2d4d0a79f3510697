"""The request behind `apply`, `remove` and `hook`: which grafts, which workloads, and how to roll them."""

from collections.abc import Sequence

from msgspec import Struct, structs

from podgraft.delivery.policy import RolloutPolicy, most_cautious
from podgraft.engine.graft.model import Graft, Match
from podgraft.engine.graft.rollout import RolloutSpec
from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE
from podgraft.kube.errors import InputError
from podgraft.kube.syntax.names import bad_dns_label
from podgraft.live.targets import Scope, Wanted

DEFAULT_TIMEOUT = 300.0
REQUESTS_AT_ONCE = 8
_ROLLOUTS_AT_ONCE = 3


class ApplyOptions(Struct, frozen=True, kw_only=True):
    """The flags that say how a change is made and proved."""

    dry_run: bool = False
    # Never along with `dry_run`.
    wait: bool = True
    # For each rollout, and for a named target to appear.
    timeout: float = DEFAULT_TIMEOUT
    # How many workloads are changed at a time. None picks by whether we wait.
    parallel: int | None = None
    # What is given here wins over the grafts' own `rollout`.
    rollout: RolloutSpec = RolloutSpec()
    restart_stale: bool = False
    force: bool = False
    helper_image: str = DEFAULT_HELPER_IMAGE


class Selection(Struct, frozen=True, kw_only=True):
    """The part of a command line that chooses workloads."""

    named: tuple[Wanted, ...] = ()
    namespace: str | None = None
    all_namespaces: bool = False
    selector: str = ""
    # The user has said that a graft with no `match` is meant for everything.
    everything: bool = False

    def check(self, grafts: Sequence[Graft]) -> None:
        """Raises InputError for a selection that contradicts itself or the grafts, or is wide by accident."""
        if self.namespace is not None and (problem := bad_dns_label(self.namespace)):
            raise InputError(f"the namespace {problem}")
        if self.named and (self.all_namespaces or self.selector or self.everything):
            raise InputError("give either KIND/NAME, or -A, -l and --all, but not both")
        for graft in grafts:
            if self.namespace and graft.namespace not in (None, self.namespace):
                raise InputError(
                    f"{graft.id} is for namespace {graft.namespace}, but -n says {self.namespace}"
                )
            if graft.match == Match() and not (self.named or self.selector or self.everything):
                raise InputError(
                    f"{graft.id} has no `match`, so it would change every workload. "
                    "Name the targets (deploy/web), choose them with -l, or pass --all."
                )
        if self.named and len(homes := _homes(grafts)) > 1:
            raise InputError(f"KIND/NAME needs one namespace, but the grafts name {', '.join(homes)}")


class ApplyRequest(Struct, frozen=True, kw_only=True):
    """All that one run of `apply` or `remove` is asked to do."""

    scope: Scope
    grafts: tuple[Graft, ...] = ()
    # Names of the grafts to take back.
    retract: tuple[str, ...] = ()
    options: ApplyOptions = ApplyOptions()

    def policy(self, workloads: int) -> RolloutPolicy:
        """How to roll this many workloads. A run that does not wait can neither stage nor halt."""
        options = self.options
        if not options.wait:
            return RolloutPolicy(spec=RolloutSpec(), width=options.parallel or REQUESTS_AT_ONCE)
        flags = {name: value for name, value in structs.asdict(options.rollout).items() if value is not None}
        spec = structs.replace(most_cautious([graft.rollout for graft in self.grafts], workloads), **flags)
        return RolloutPolicy(spec=spec, width=options.parallel or _ROLLOUTS_AT_ONCE)


def locate(selection: Selection, grafts: Sequence[Graft], usual: str) -> tuple[Scope, tuple[Graft, ...]]:
    """Where to look, and the grafts tied to their namespaces. `usual` is the namespace when none is named."""
    home = selection.namespace or usual
    if selection.named:
        return Scope((next(iter(_homes(grafts)), home),), selection.named), tuple(grafts)
    if not selection.all_namespaces:
        # Else a ClusterGraft, or a Graft of another namespace, would carry this one along.
        grafts = [g if g.namespace or g.id.cluster else structs.replace(g, namespace=home) for g in grafts]
    if not grafts:
        namespaces = [None if selection.all_namespaces else home]
    else:
        namespaces = [selection.namespace or graft.namespace for graft in grafts]
    chosen = (None,) if None in namespaces else tuple(dict.fromkeys(namespaces))
    return Scope(chosen, selector=selection.selector), tuple(grafts)


def _homes(grafts: Sequence[Graft]) -> list[str]:
    return sorted({graft.namespace for graft in grafts if graft.namespace})
