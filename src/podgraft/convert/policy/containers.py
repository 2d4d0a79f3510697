"""CEL about a pod's containers: which ones an edit names, their images, and the order of their variables.

Init containers and regular ones are kept in one list, in which `c` is the container at index `i`.
"""

from collections.abc import Sequence

from podgraft.convert.policy import cel
from podgraft.convert.policy.settings import CannotExportError, PolicyGraft, Settings
from podgraft.engine.graft.model import APP, SIDECARS, NewContainer
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match import any_glob
from podgraft.engine.match_cel import fits_globs, literal
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.images import full_name

IS_NATIVE = 'c.?restartPolicy.orValue("") == "Always"'
_IS_REGULAR = "c.name in variables.regularNames"
_REFERENCES = (
    r'{}.?value.orValue("").findAll("[$][$]|[$][(][^)]*[)]?")'
    '.filter(r, r.endsWith(")")).map(r, names.lastIndexOf(r.substring(2, size(r) - 1)))'
)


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


def in_reference_order(containers: str) -> str:
    """Moves a new variable ahead of the first that refers to it, as `engine/merge/ordering.py` does.

    This CEL cannot flatten a list, so the indexes are joined into a text and split again.
    """
    needed = (
        f'({_REFERENCES.format("c.env[m]")}.filter(d, d >= own).map(d, string(d)) + [string(m)]).join(" ")'
    )
    is_free = f"{_REFERENCES.format('c.env[m]')}.all(d, d >= own || d < j)"
    ahead = f"{_REFERENCES.format('e')}.filter(m, m >= own && {is_free}).map(m, {needed})"
    step = f'e.?value.orValue("").contains("$(") ? ({ahead} + [string(j)]).join(" ") : string(j)'
    order = f'c.env.transformList(j, e, {step}).join(" ").split(" ").map(j, int(j))'
    is_first = "j < own || size(order) == size(names) || order.indexOf(j) == place"
    once = f"order.transformList(place, j, {is_first}, c.env[j])"
    env = cel.let("names", "c.env.map(e, string(e.name))", cel.let("order", order, once))
    original = "variables.own[variables.ownNames.indexOf(c.name)]"
    own = f"c.name in variables.ownNames ? size({original}.?env.orValue([])) : 0"
    refers = 'has(c.env) && size(c.env) > own && c.env.exists(e, has(e.value) && e.value.contains("$("))'
    ordered = f"{refers} ? dyn({cel.updated('c', {'env': env})}) : c"
    return f"{containers}.map(c, {cel.let('own', own, ordered)})"


def rewritten(image: str, rules: Sequence[Obj]) -> str:
    """The image as `rewrite_image` leaves it. Raises CannotExportError if that may take several steps."""
    _check_one_step(rules)

    def is_under(target: str) -> str:
        return f"image.startsWith({literal(target)}) || full.startsWith({literal(target)})"

    result = "image"
    if anywhere := next((rule["to"] for rule in rules if rule["from"] == "*"), None):
        registry = 'full.split("/")[0].lowerAscii().replace(":", "-") + full.substring(full.indexOf("/"))'
        result = (
            f"{cel.any_of(is_under(rule['to']) for rule in rules)} ? image : {literal(anywhere)} + {registry}"
        )
    for rule in reversed([rule for rule in rules if rule["from"] != "*"]):
        moved = f"{literal(rule['to'])} + full.substring({len(rule['from'])})"
        moved = f"({is_under(rule['to'])} ? image : {moved})"
        result = f"full.startsWith({literal(rule['from'])}) ? {moved} : {result}"
    short = 'image.matches("^(index[.])?docker[.]io/") ? image.substring(image.indexOf("/") + 1) : image'
    on_hub = cel.let("short", short, '(short.contains("/") ? "docker.io/" : "docker.io/library/") + short')
    elsewhere = 'image.matches("^([^/]*[.:][^/]*|localhost)/") && !image.matches("^(index[.])?docker[.]io/")'
    return cel.let("image", f"string({image})", cel.let("full", f"{elsewhere} ? image : {on_hub}", result))


def _check_one_step(rules: Sequence[Obj]) -> None:
    for rule in rules:
        target = rule["to"]
        starts = {target, full_name(f"{target}x")[:-1], full_name(f"{target}x/x")[:-3]}
        others = [other["from"] for other in rules if other is not rule and other["from"] != "*"]
        chains = any(
            start.startswith(source) or source.startswith(start) for start in starts for source in others
        )
        if chains or "/" not in target or rule["from"].startswith(target):
            raise CannotExportError(
                "images",
                f"what is rewritten to {target} may be rewritten again",
                "give each rule its final prefix",
            )
