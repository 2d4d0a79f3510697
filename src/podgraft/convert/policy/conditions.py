"""CEL for whether a graft applies to a pod: its `match`, its params, and its `when`."""

from collections.abc import Iterator

from podgraft.convert.policy import cel
from podgraft.convert.policy.dialect import POD_METADATA, for_the_api_server
from podgraft.convert.policy.guards import IS_LABEL_VALUE
from podgraft.convert.policy.settings import CannotExportError, PolicyGraft, Settings
from podgraft.convert.policy.texts import MARK, Texts, is_computed, names_in
from podgraft.engine.graft.cel.expressions import Expression
from podgraft.engine.graft.claims import Leaf
from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.engine.graft.params import DEFAULT_PATTERN, MAX_VALUE_LENGTH
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match_cel import fits_globs, label_test, literal, name_annotation_and_os_tests
from podgraft.kube.syntax.selectors import requirements

_QUANTITY = "^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$"
_SOURCES = {"Pod": "object", "Namespace": "namespaceObject"}


def match_tests(graft: Graft) -> Iterator[str]:
    """All of the match but `when` and the params."""
    match = graft.match
    if graft.namespace:
        yield f"request.namespace == {literal(graft.namespace)}"
    for sign, names in (("", match.namespaces), ("!", match.exclude_namespaces)):
        if any(map(is_glob, names)):
            yield sign + fits_globs("request.namespace", names)
        elif names:
            yield f"{sign}(request.namespace in {literal(names)})"
    yield from (label_test(each, "object.metadata.labels") for each in requirements(match.selector))
    yield from (
        label_test(each, "namespaceObject.metadata.labels") for each in requirements(match.namespace_selector)
    )
    if match.kinds:
        yield f"variables.workload[0] in {literal(match.kinds)}"
    yield from name_annotation_and_os_tests(match, "object", "variables.workload[1]")
    if graft.failure_policy is not FailurePolicy.FAIL:
        yield f"!variables.skipped.exists(name, name in {literal(['*', graft.name])})"


def params(exported: PolicyGraft) -> str:
    """The params' values by name. One that has neither a good value nor a default is left out."""
    dynamic, values = exported.graft.dynamic, {}
    assert dynamic is not None
    for param in dynamic.params:
        first, *others = (
            f"dyn({_SOURCES[source]}).metadata.?{param.field}s[?{literal(param.key)}]"
            for source in param.sources
        )
        supplied = first + "".join(f".or({other})" for other in others)
        pattern = dynamic.spec["params"][param.name].get("pattern", DEFAULT_PATTERN)
        tests = [f"size(text) <= {MAX_VALUE_LENGTH}", f"text.matches({literal(f'^(?:{pattern})$')})"]
        for settings, leaf in exported.leaves():
            if f"params.{param.name}" in names_in(leaf[1]):
                tests += _fit(Texts(exported.name, {f"params.{param.name}": "text"}), settings, leaf)
        otherwise = (
            "optional.none()" if param.default is None else f"optional.of(dyn({literal(param.default)}))"
        )
        good = f"{cel.all_of(tests)} ? optional.of(dyn(text)) : {otherwise}"
        values[param.name] = f"?{supplied}.optMap(v, string(v)).optFlatMap(text, {good})" + (
            f".or({otherwise})" if param.default is not None else ""
        )
    return cel.mapping(values)


def check_computed_values(exported: PolicyGraft) -> None:
    """Where only some texts are valid, the policy must be able to tell which param is to blame."""
    for settings, (path, value, _) in exported.leaves():
        names = names_in(value)
        has_param = any(name.startswith("params.") for name in names)
        field = path[0] if settings.container else path[1]
        if (has_param and len(set(names)) > 1 and field in ("labels", "nodeSelector", "image")) or (
            names
            and field == "resources"
            and (
                value != f"{MARK}{names[0]}{MARK}"
                or not has_param
                or is_computed(_other_side(settings, path))
            )
        ):
            raise CannotExportError(
                settings.place(path), "a policy does not cover this mix of placeholders", "use one param here"
            )


def _other_side(settings: Settings, path: tuple[str, ...]) -> object:
    """The limit that goes with this request, or the reverse."""
    found = settings.under("resources", "limits" if path[1] == "requests" else "requests", path[2])
    return found[0][1] if found else None


def _fit(texts: Texts, settings: Settings, leaf: Leaf) -> Iterator[str]:
    """Tests that the field can take the param's value `text`."""
    path, value, _ = leaf
    field = path[0] if settings.container else path[1]
    if field in ("labels", "nodeSelector"):
        yield f"({texts.of(value)}){IS_LABEL_VALUE}"
    elif field == "resources":
        yield f"text.matches({literal(_QUANTITY)}) && isQuantity(text)"
        if (other := _other_side(settings, path)) is not None:
            pair = ("text", literal(str(other)))
            yield "!" + cel.exceeds(*(pair if path[1] == "requests" else pair[::-1]))
    elif field == "image":
        yield cel.let("image", texts.of(value), 'image != "" && image == image.trim()')
    if field not in ("env", "command", "args"):
        yield '!text.contains("$(podgraft.")'


def when_test(exported: PolicyGraft, when: Expression) -> str:
    """The graft's own text, inside the variables that it reads. Raises CannotExportError."""

    def only_if_there(holder: str, field: str) -> str:
        # An optional entry that is merely `dyn` crashes the request in which the API server compiles it.
        return cel.only_if(f"{literal(field)} in {holder}", f"{holder}[{literal(field)}]")

    def metadata(source: str, fields: tuple[str, ...]) -> str:
        maps = {field: f"{source}.metadata.?{field}.orValue({{}})" for field in ("labels", "annotations")}
        return cel.mapping(
            maps | {field: only_if_there(f"dyn({source}).metadata", field) for field in fields}
        )

    named = {"name": "variables.workload[1]", "namespace": "request.namespace"}
    variables = {
        "pod": cel.mapping({"metadata": metadata("object", POD_METADATA), "spec": "object.spec"}),
        "workload": cel.mapping({"kind": "variables.workload[0]", "metadata": cel.mapping(named)}),
        "params": f"variables.{exported.name}_params",
        "namespaceObject": cel.mapping({"metadata": metadata("namespaceObject", ("name",))}),
    }
    # The line breaks keep a comment at its end from swallowing the brackets.
    test = f"\n  {for_the_api_server(when)}\n"
    for name in reversed([name for name in variables if name in when.reads]):
        test = f"{cel.laid_out(f'[dyn({variables[name]})]')}.all({name}, {test})"
    return f"({test})"
