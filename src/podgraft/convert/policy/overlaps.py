"""Refusing grafts whose result depends on each other.

`plan` weighs all grafts at once, and a policy makes one step after another. The two agree as long as no two
steps want different things of one field, and none changes what another one reads.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from podgraft.convert.policy.assumptions import how_to_assume
from podgraft.convert.policy.marks import names_in
from podgraft.convert.policy.settings import (
    GRACE,
    Assumption,
    CannotExportError,
    PolicyGraft,
    Settings,
    foreign_volumes,
    is_always_there,
)
from podgraft.engine.graft.cel.text import EACH
from podgraft.engine.graft.claims import Leaf, Op
from podgraft.engine.graft.model import APP, SIDECARS, ContainerEdit, Graft, NewContainer, OnConflict
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match import any_glob
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.objects import CONTAINER_LISTS
from podgraft.kube.pod.env import references
from podgraft.kube.syntax.selectors import requirements, satisfies, selector_keys

_FIX = "join them into one, or make their matches exclude each other"


def check_overlaps(exported: PolicyGraft, stronger: Sequence[PolicyGraft]) -> None:
    """Raises CannotExportError if `exported` cannot be in one policy with itself and these."""
    near = [other for other in stronger if not _exclude_each_other(exported.graft, other.graft)]
    # A label that one graft sets can end the exclusion, so here all count.
    for other in (exported, *stronger):
        for writer, reader in ((exported, other), (other, exported)):
            _check_reads(writer, reader.graft, with_when=other is exported or other in near)
    for earlier, later in combinations(exported.settings, 2):
        if may_share_a_container(earlier, later, same_graft=True):
            _check_fields(
                earlier,
                later,
                "another part of it",
                later_wins=_later_wins(exported.graft, earlier, later),
                same_graft=True,
            )
    for other in near:
        _check_pair(exported, other)
    _check_references([exported, *near])
    for other in (exported, *near):
        for one, another in ((exported, other), (other, exported)):
            _check_env_from(one, another)
            _check_security(one, another)


def _exclude_each_other(left: Graft, right: Graft) -> bool:
    for one, other in ((left, right), (right, left)):
        spaces = (one.namespace,) if one.namespace else one.match.namespaces
        allowed = (other.namespace,) if other.namespace else other.match.namespaces or ("*",)
        if spaces and not any(
            is_glob(n) or (any_glob(n, allowed) and not any_glob(n, other.match.exclude_namespaces))
            for n in spaces
        ):
            return True
        for field in ("selector", "namespace_selector"):
            for mine, theirs in product(*(requirements(getattr(g.match, field)) for g in (one, other))):
                key = mine["key"]
                if (
                    mine["operator"] == "In"
                    and key == theirs["key"]
                    and not any(satisfies(theirs, {key: v}) for v in mine["values"])
                ):
                    return True
    return any(
        a and b and set(a).isdisjoint(b)
        for a, b in ((left.match.kinds, right.match.kinds), (left.match.os, right.match.os))
    )


def _check_reads(writer: PolicyGraft, reader: Graft, *, with_when: bool) -> None:
    match, dynamic = reader.match, reader.dynamic
    read: set[Path] = {("metadata", "labels", key) for key in selector_keys(match.selector or {})}
    read |= {("metadata", "annotations", key) for key in match.annotations}
    read |= {
        ("metadata", f"{p.field}s", p.key) for p in (dynamic.params if dynamic else ()) if "Pod" in p.sources
    }
    if match.os or (reader.new_containers and with_when):
        read |= {("spec", "nodeSelector", f"{beta}kubernetes.io/os") for beta in ("", "beta.")}
    when = dynamic.when if dynamic and with_when else None
    for place, path in _written(writer):
        # As in a cap: a graft's own `when` reads the number before the graft writes it.
        if reader is writer.graft and path == GRACE:
            continue
        if path in read or (when and when.may_read("pod", *path)):
            matcher = "its own match" if reader is writer.graft else f"the match of {reader.id}"
            reason = f"{writer.graft.id} writes {place}, which {matcher} depends on"
            raise CannotExportError(place, reason, "match on something that no graft changes")


def _written(exported: PolicyGraft) -> Iterator[tuple[str, Path]]:
    for settings, (path, _, _) in exported.leaves():
        if isinstance(settings.container, NewContainer):
            yield settings.place(()), ("spec", "initContainers", EACH)
        elif settings.container:
            yield from ((settings.place(path), ("spec", field, EACH, path[0])) for field in CONTAINER_LISTS)
        else:
            yield settings.place(path), path[:2] if Key in map(type, path) else path
    for field in (*CONTAINER_LISTS, "volumes") if exported.images else ():
        yield "images", ("spec", field, EACH, "image")


def _later_wins(graft: Graft, earlier: Settings, later: Settings) -> bool:
    """Whether the engine too takes the later value: an edit by name beats a glob, wherever it stands."""
    first, second = (
        isinstance(s.container, ContainerEdit) and is_glob(s.container.pattern) for s in (earlier, later)
    )
    return graft.on_conflict is OnConflict.OVERRIDE and not later.are_defaults and (first or not second)


def _check_pair(exported: PolicyGraft, other: PolicyGraft) -> None:
    name = str(other.graft.id)
    for one, another in ((exported, other), (other, exported)):
        # A namespaced Graft may not rewrite the images of an enforced one.
        if one.images and (another.images or (another.graft.enforced and not one.graft.id.cluster)):
            raise CannotExportError("images", f"it and {name} both have a say in the images", _FIX)
    for mine, theirs in product(exported.settings, other.settings):
        if may_share_a_container(mine, theirs, same_graft=False):
            if isinstance(mine.container, NewContainer) and isinstance(theirs.container, NewContainer):
                raise CannotExportError(mine.place(()), f"{name} also adds this container", _FIX)
            _check_fields(theirs, mine, name, later_wins=False, same_graft=False)
    for mounter, giver in ((exported, other), (other, exported)):
        given = {path[2] for _, (path, _, _) in giver.leaves() if path[:2] == ("spec", "volumes")}
        added = [settings for settings in giver.settings if isinstance(settings.container, NewContainer)]
        for settings in mounter.settings:
            needed = foreign_volumes(mounter, settings)
            is_guarded = (needed or settings.under("resources")) and not (
                settings.are_defaults or is_always_there(settings.container)
            )
            if needed & given or (
                is_guarded and any(may_share_a_container(settings, new, same_graft=False) for new in added)
            ):
                reason = f"whether {mounter.graft.id} fits a pod depends on what {giver.graft.id} adds"
                raise CannotExportError(
                    settings.place(()), reason, "give each graft the volumes that it mounts, or join them"
                )


def _check_fields(
    earlier: Settings, later: Settings, other: str, *, later_wins: bool, same_graft: bool
) -> None:
    wanted = _by_unit(earlier)
    for unit, leaves in _by_unit(later).items():
        if not (rivals := wanted.get(unit)):
            continue
        field = unit[0] if later.container else unit[1]
        operations = {op for _, _, op in (*leaves, *rivals)}
        if earlier.are_defaults != later.are_defaults:
            # A value that the API server would fill in counts as absent, unless a graft has set it.
            agree = len(unit) > (1 if later.container else 2) and field != "tolerations"
        elif later.are_defaults and not same_graft and field != "resources":
            # The stronger graft's comes first, and stays unless it counts as absent.
            agree = (len(unit) > (1 if later.container else 2) and field != "tolerations") or leaves == rivals
        elif operations == {Op.APPEND}:
            agree = leaves[0][1]["separator"] == rivals[0][1]["separator"]
        elif operations == {Op.NARROW} or (
            later_wins and operations == {Op.SET} and field not in ("resources", "securityContext")
        ):
            agree = True
        else:
            agree = leaves == rivals and not any(
                name.startswith("params.") for name in names_in([value for _, value, _ in leaves])
            )
        if not agree:
            raise CannotExportError(later.place(leaves[0][0]), f"{other} sets this too, in another way", _FIX)


def _by_unit(settings: Settings) -> dict[Path, list[Leaf]]:
    """The leaves by what must come from one graft: a field, a list entry, or fields that go together."""
    units: dict[Path, list[Leaf]] = {}
    for leaf in settings.leaves:
        path = leaf[0]
        if path[0] == "resources":
            unit: Path = (path[0], path[-1])
        elif settings.container:
            unit = path[: 1 if path[0] == "securityContext" else 2]
        else:
            unit = path[: next((depth for depth, step in enumerate(path, 1) if type(step) is Key), None)]
        units.setdefault(unit, []).append(leaf)
    return units


def _check_env_from(giver: PolicyGraft, other: PolicyGraft) -> None:
    """The policy looks for the pod's own `envFrom` only."""
    for sources, settings in product(giver.settings, other.settings):
        if may_share_a_container(sources, settings, same_graft=giver is other):
            for (path, source, _), name in product(
                sources.under("envFrom"), other.yielding_to_env_from(settings)
            ):
                if name.startswith(source.get("prefix") or ""):
                    reason = f"{other.graft.id} would hide {name} if this source has it"
                    raise CannotExportError(
                        sources.place(path), reason, how_to_assume(Assumption.NOT_IN_ENV_FROM)
                    )


def _check_security(setter: PolicyGraft, adder: PolicyGraft) -> None:
    """Whether a new container meets the Pod Security level is judged without other settings."""
    added = [settings for settings in adder.settings if isinstance(settings.container, NewContainer)]
    for (settings, (path, _, _)), new in product(setter.leaves(), added):
        if path[1:] in (("securityContext", "runAsNonRoot"), ("securityContext", "seccompProfile")) or (
            path[0] == "securityContext"
            and settings is not new
            and may_share_a_container(settings, new, same_graft=setter is adder)
        ):
            reason = f"{setter.graft.id} sets the securityContext for a container that {adder.graft.id} adds"
            raise CannotExportError(
                settings.place(path), reason, "set it for the pod's own containers only, with except"
            )


def _check_references(grafts: Sequence[PolicyGraft]) -> None:
    """The policy orders variables by one step of `$(NAME)`, and not by chains of them."""
    referring = [
        (settings, path, names)
        for exported in grafts
        for settings, (path, value, _) in exported.leaves()
        if path[0] == "env" and (names := references({"value": value.get("value", value.get("append"))}))
    ]
    links = {path[1] for _, path, _ in referring}
    for settings, path, names in referring:
        if chained := [name for name in names if name in links]:
            reason = f"{path[1]} refers to {chained[0]}, which itself refers to a variable"
            raise CannotExportError(settings.place(path), reason, "write out the value of the second")


def may_share_a_container(left: Settings, right: Settings, *, same_graft: bool) -> bool:
    """Whether some pod has a container that both are for. In doubt, it has."""
    for one, other in ((left.container, right.container), (right.container, left.container)):
        if one is None or other is None:
            return one is other
        name = one.name if isinstance(one, NewContainer) else one.pattern
        if is_glob(name) or name == APP:
            continue
        if isinstance(other, NewContainer):
            return name == other.name
        if other.pattern == APP:
            return not isinstance(one, NewContainer)
        if isinstance(one, NewContainer) and is_glob(other.pattern):
            is_for_sidecars = other.field == "containers" or other.pattern == SIDECARS
            if same_graft or one.sidecar != is_for_sidecars:
                return False
        return (other.pattern == SIDECARS or any_glob(name, [other.pattern])) and not any_glob(
            name, other.excepted
        )
    return True
