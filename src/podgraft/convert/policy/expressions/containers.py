"""CEL about a pod's containers: which ones an edit names, and where new ones go.

Init containers and regular ones are kept in one list, in which `c` is the container at index `i`.
"""

from collections.abc import Sequence

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.settings import PolicyGraft, Settings, is_always_there
from podgraft.engine.graft.model import APP, SIDECARS, NewContainer
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match_cel import fits_globs, literal

IS_NATIVE = 'c.?restartPolicy.orValue("") == "Always"'
_IS_REGULAR = "c.name in variables.regularNames"


def gets_containers(exported: PolicyGraft) -> str:
    """The test that the pod is one to which the graft adds its containers. Empty if all are."""
    return "" if exported.graft.match.os else 'variables.os != "windows"'


def is_target(exported: PolicyGraft, settings: Settings) -> str:
    """Whether the settings are for the container `c`, as `ContainerIndex` decides it."""
    edit = settings.container
    assert edit is not None
    if isinstance(edit, NewContainer):
        return cel.all_of([f"c.name == {literal(edit.name)}", gets_containers(exported)])
    if not is_glob(edit.pattern):
        return f"c.name == {'variables.app' if edit.pattern == APP else literal(edit.pattern)}"
    is_sidecar = f"!({_IS_REGULAR}) && {IS_NATIVE}"
    if edit.pattern == SIDECARS:
        tests = [is_sidecar]
    else:
        tests = [f"{'!' * (edit.field == 'initContainers')}({_IS_REGULAR} || {IS_NATIVE})"]
        tests += [fits_globs("c.name", [edit.pattern])] * (edit.pattern != "*")
    tests += [f"!({is_sidecar})"] * (SIDECARS in edit.excepted) + ["c.name != variables.app"] * (
        APP in edit.excepted
    )
    if globs := [name for name in edit.excepted if name not in (APP, SIDECARS)]:
        tests.append(
            f"!{fits_globs('c.name', globs)}"
            if any(map(is_glob, globs))
            else f"!(c.name in {literal(globs)})"
        )
    if own := [new.name for new in exported.new_containers]:
        tests.append(f"!({cel.all_of([f'c.name in {literal(own)}', gets_containers(exported)])})")
    return cel.all_of(tests)


def reached(exported: PolicyGraft, settings: Settings) -> str:
    """The test that the pod has, or gets, something that the settings are for. Empty if all pods do."""
    if isinstance(settings.container, NewContainer):
        return gets_containers(exported)
    if settings.container is None or is_always_there(settings.container):
        return ""
    has_it = f"variables.own.exists(c, {is_target(exported, settings)})"
    if any(new.name == settings.container.pattern for new in exported.new_containers):
        return gets_containers(exported) and cel.any_of([gets_containers(exported), has_it])
    return has_it


def with_new_containers(grafts: Sequence[PolicyGraft]) -> str:
    """The init containers, with the name of each new one in its place. Its settings follow later."""
    places: dict[str, list[str]] = {"first": [], "last": []}
    sidecars = []
    for exported in grafts:
        for new in exported.new_containers:
            adds = cel.all_of([f"variables.{exported.name}", gets_containers(exported)])
            entry = f'{{"name": {literal(new.name)}}}'
            places[str(new.position)].append(
                f"({adds} && !({literal(new.name)} in variables.ownNames) ? [dyn({entry})] : [])"
            )
            sidecars += [f"{adds} && c.name == {literal(new.name)}"] * new.sidecar
    listed = " + ".join([*places["first"], "object.spec.?initContainers.orValue([])", *places["last"]])
    native = cel.updated("c", {"restartPolicy": '"Always"'})
    return f"({listed}).map(c, {cel.any_of(sidecars)} ? dyn({native}) : c)" if sidecars else listed
