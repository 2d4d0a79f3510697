"""The parts of a match that selectors cannot say, as CEL for a webhook's `matchConditions`."""

import re
from collections.abc import Iterator

from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.engine.graft.validation.rules import is_glob
from podgraft.engine.match_cel import (
    controllers,
    field_or,
    fits_globs,
    label_test,
    literal,
    map_entry,
    name_annotation_and_os_tests,
    own_name,
    workload_of_pod,
)
from podgraft.engine.record.format import RECORD
from podgraft.kube.objects import TARGET_KINDS
from podgraft.kube.syntax.selectors import requirements


def match_test(graft: Graft) -> str:
    """A test of `pod` (the template) and `workload` (kind and name), or "" when selectors say it all."""
    return " && ".join(_tests(graft))


def pod_condition(test: str) -> str:
    return _bind("pod", "object", _bind("workload", workload_of_pod(), test))


def workload_condition(test: str, *, or_recorded: bool) -> str:
    """It also passes over what the webhook leaves alone: scaling, deletion and controlled workloads."""
    new, old = _template("object"), _template("oldObject")
    rewritten = f"{new} != {old} || {_record('object')} != {_record('oldObject')}"
    parts = [
        "!has(object.metadata.deletionTimestamp)",
        f"!{controllers()}.exists(o, o.kind in {literal(TARGET_KINDS)} && {_is_built_in('o')})",
        f"(request.operation == 'CREATE' || {rewritten})",
    ]
    if test:
        test = _bind("pod", new, _bind("workload", f"[string(request.kind.kind), {own_name()}]", test))
        recorded = f" || (request.operation == 'UPDATE' && {_record('oldObject')} != '')"
        parts.append(f"({test}{recorded if or_recorded else ''})")
    return " && ".join(parts)


def _tests(graft: Graft) -> Iterator[str]:
    match = graft.match
    if any(map(is_glob, match.namespaces)):
        yield fits_globs("request.namespace", match.namespaces)
    if any(map(is_glob, match.exclude_namespaces)):
        yield "!" + fits_globs("request.namespace", match.exclude_namespaces)
    if graft.target is TargetMode.WORKLOADS:
        # A webhook's objectSelector sees the workload's own labels, and a graft asks about the pod's.
        yield from map(label_test, requirements(match.selector))
    elif match.kinds:
        yield f"workload[0] in {literal(match.kinds)}"
    yield from name_annotation_and_os_tests(match)


def _is_built_in(owner: str) -> str:
    """Other projects reuse kind names such as Job."""
    return f"{owner}.apiVersion.matches('^((apps|batch|extensions|argoproj[.]io)/)?[^/]*$')"


def _template(root: str) -> str:
    expression = "dyn({})"
    for path in ("template", "spec.template", "spec.jobTemplate.spec.template"):
        expression = field_or(f"{root}.{path}", expression)
    return expression


def _record(root: str) -> str:
    present, value = map_entry(f"{root}.metadata.annotations", RECORD)
    return f"({present} ? {value} : '')"


def _bind(name: str, value: str, test: str) -> str:
    """CEL has no `let` before Kubernetes 1.29, but a list of one does the same."""
    return f"[{value}].all({name}, {test})" if re.search(rf"\b{name}[.\[]", test) else test
