"""CEL for whether a graft applies to a pod: its `match` and its params."""

import re
from collections.abc import Iterator

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.expressions.texts import Texts
from podgraft.convert.policy.marks import names_in
from podgraft.convert.policy.settings import CannotExportError, PolicyGraft, Settings
from podgraft.engine.graft.claims import Leaf
from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.engine.graft.params import DEFAULT_PATTERN, MAX_VALUE_LENGTH, compile_pattern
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
        whole = f"^(?:{pattern})$"
        check_pattern(f"params.{param.name}.pattern", whole)
        tests = [f"size(text) <= {MAX_VALUE_LENGTH}", f"text.matches({literal(whole)})"]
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


def check_pattern(place: str, pattern: str) -> None:
    """Raises CannotExportError for a regular expression that would make the API server refuse the policy."""
    try:
        compile_pattern(pattern)
    except ValueError as error:
        raise CannotExportError(place, f"its pattern is not valid: {error}", "correct the pattern") from None
    # Go has RE2's syntax, but for this.
    if r"\C" in re.findall(r"\\Q.*?(?:\\E|$)|\\.", pattern, re.DOTALL):
        raise CannotExportError(place, r"the API server does not know \C in a pattern", "write . instead")


def _fit(texts: Texts, settings: Settings, leaf: Leaf) -> Iterator[str]:
    """Tests that the field can take the param's value `text`."""
    path, value, _ = leaf
    field = path[0] if settings.container else path[1]
    if field in ("labels", "nodeSelector"):
        yield from texts.label_tests(leaf)
    elif field == "resources":
        yield f"text.matches({literal(_QUANTITY)}) && isQuantity(text)"
        if (other := settings.other_side(path)) is not None:
            pair = ("text", literal(str(other)))
            yield "!" + cel.exceeds(*(pair if path[1] == "requests" else pair[::-1]))
    elif field == "image":
        yield cel.let("image", texts.of(value), 'image != "" && image == image.trim()')
    if field not in ("env", "command", "args"):
        yield '!text.contains("$(podgraft.")'
