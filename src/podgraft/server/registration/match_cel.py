"""The parts of a match that selectors cannot say, as CEL for a webhook's `matchConditions`.

The API server must come to the same verdict as `engine.match`. An expression that fails refuses the request
under `failurePolicy: Fail`, so every field is tested before it is read.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from podgraft.engine.graft.model import Graft, TargetMode
from podgraft.engine.graft.rules import is_glob
from podgraft.engine.record.format import RECORD
from podgraft.kube.objects import BUILT_IN_KINDS, TARGET_KINDS, Obj
from podgraft.kube.selectors import requirements

_OS_LABELS = ["kubernetes.io/os", "beta.kubernetes.io/os"]
_TERMS = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
_GLOB_PART = re.compile(r"\[(?:!\]|!|\])?+[^\]]*\]|.", re.DOTALL)


def match_test(graft: Graft) -> str:
    """A test of `pod` (the template) and `workload` (kind and name), or "" when selectors say it all."""
    return " && ".join(_tests(graft))


def pod_condition(test: str) -> str:
    return _bind("pod", "object", _bind("workload", _workload_of_pod(), test))


def workload_condition(test: str, *, or_recorded: bool) -> str:
    """It also passes over what the webhook leaves alone: scaling, deletion and controlled workloads."""
    new, old = _template("object"), _template("oldObject")
    rewritten = f"{new} != {old} || {_record('object')} != {_record('oldObject')}"
    parts = [
        "!has(object.metadata.deletionTimestamp)",
        f"!{_controllers()}.exists(o, o.kind in {_literal(TARGET_KINDS)} && {_is_built_in('o')})",
        f"(request.operation == 'CREATE' || {rewritten})",
    ]
    if test:
        test = _bind("pod", new, _bind("workload", f"[string(request.kind.kind), {_own_name()}]", test))
        recorded = f" || (request.operation == 'UPDATE' && {_record('oldObject')} != '')"
        parts.append(f"({test}{recorded if or_recorded else ''})")
    return " && ".join(parts)


def _tests(graft: Graft) -> Iterator[str]:
    match = graft.match
    if any(map(is_glob, match.namespaces)):
        yield _fits("request.namespace", match.namespaces)
    if any(map(is_glob, match.exclude_namespaces)):
        yield "!" + _fits("request.namespace", match.exclude_namespaces)
    if graft.target is TargetMode.WORKLOADS:
        # A webhook's objectSelector sees the workload's own labels, and a graft asks about the pod's.
        yield from map(_label_test, requirements(match.selector))
    elif match.kinds:
        yield f"workload[0] in {_literal(match.kinds)}"
    if match.names:
        yield _fits("workload[1]", match.names)
    if match.exclude_names:
        yield "!" + _fits("workload[1]", match.exclude_names)
    for key, pattern in match.annotations.items():
        present, value = _entry("pod.metadata.annotations", key)
        yield f"({present} && ({value} == {_literal(pattern)} || {_fits(value, [pattern])}))"
    if match.os:
        yield f"{_operating_system()} in {_literal(match.os)}"


def _label_test(requirement: Obj) -> str:
    test, value = _entry("pod.metadata.labels", requirement["key"])
    if requirement["operator"] in ("In", "NotIn"):
        test += f" && {value} in {_literal(requirement['values'])}"
    return f"({test})" if requirement["operator"] in ("In", "Exists") else f"!({test})"


def _workload_of_pod() -> str:
    owner = "[kind, string(owners[0].name)]"
    for kind, key in (("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")):
        present, digest = _entry("object.metadata.labels", key)
        made = f"kind == 'ReplicaSet' && {present} && owners[0].name.endsWith('-' + {digest})"
        name = f"owners[0].name.substring(0, size(owners[0].name) - size({digest}) - 1)"
        owner = f"({made} ? ['{kind}', string({name})] : {owner})"
    owner = f"[{_qualified_kind('owners[0]')}].map(kind, {owner})[0]"
    return f"[{_controllers()}].map(owners, size(owners) == 0 ? ['Pod', {_own_name()}] : {owner})[0]"


def _qualified_kind(owner: str) -> str:
    """As `kube.objects.qualified_kind`."""
    qualified = f"{owner}.kind + '.' + {owner}.apiVersion.find('^[^/]*')"
    built_in = f"!{owner}.apiVersion.contains('/') || {qualified} in {_literal(list(BUILT_IN_KINDS))}"
    return f"string({built_in} ? {owner}.kind : {qualified})"


def _own_name() -> str:
    stem = "has(object.metadata.generateName) ? object.metadata.generateName.find('^.*[^-]') : ''"
    return f"string(has(object.metadata.name) ? object.metadata.name : {stem})"


def _controllers() -> str:
    return f"{_or('object.metadata.ownerReferences', '[]')}.filter(o, has(o.controller) && o.controller)"


def _is_built_in(owner: str) -> str:
    """Other projects reuse kind names such as Job."""
    return f"{owner}.apiVersion.matches('^((apps|batch|extensions|argoproj[.]io)/)?[^/]*$')"


def _operating_system() -> str:
    fits_linux = "e.operator == 'Exists' || (has(e.values) && ('linux' in e.values) == (e.operator == 'In'))"
    excludes = (
        f"has(t.matchExpressions) && t.matchExpressions.exists(e, e.key in {_OS_LABELS} && !({fits_linux}))"
    )
    terms = f"pod.{_TERMS}"
    system = f"({_has(terms)} && size({terms}) > 0 && {terms}.all(t, {excludes}) ? 'windows' : 'linux')"
    for key in reversed(_OS_LABELS):
        present, value = _entry("pod.spec.nodeSelector", key)
        system = f"({present} ? {value} : {system})"
    return _or("pod.spec.os.name", system)


def _template(root: str) -> str:
    expression = "dyn({})"
    for path in ("template", "spec.template", "spec.jobTemplate.spec.template"):
        expression = _or(f"{root}.{path}", expression)
    return expression


def _record(root: str) -> str:
    present, value = _entry(f"{root}.metadata.annotations", RECORD)
    return f"({present} ? {value} : '')"


def _bind(name: str, value: str, test: str) -> str:
    """CEL has no `let` before Kubernetes 1.29, but a list of one does the same."""
    return f"[{value}].all({name}, {test})" if re.search(rf"\b{name}[.\[]", test) else test


def _has(path: str) -> str:
    steps = path.split(".")
    return " && ".join(f"has({'.'.join(steps[:end])})" for end in range(2, len(steps) + 1))


def _or(path: str, default: str) -> str:
    return f"({_has(path)} ? {path} : {default})"


def _entry(path: str, key: str) -> tuple[str, str]:
    """Whether a map has the key, and its value."""
    return f"{_has(path)} && {_literal(key)} in {path}", f"{path}[{_literal(key)}]"


def _fits(value: str, patterns: Sequence[str]) -> str:
    choices = "|".join("".join(map(_regex, _GLOB_PART.findall(pattern))) for pattern in patterns)
    return f"{value}.matches({_literal(f'(?s)^(?:{choices})$')})"


def _regex(part: str) -> str:
    if len(part) == 1:
        return {"*": ".*", "?": "."}.get(part) or _escaped(part)
    # A set is spelt out, so that RE2 need not agree with fnmatch on ranges.
    negated = part.startswith("[!")
    alphabet = sorted({*map(chr, range(128)), *part})
    members = _escaped(letter for letter in alphabet if fnmatchcase(letter, part) != negated)
    if not members:
        return "." if negated else r"[^\s\S]"
    return f"[{'^' if negated else ''}{members}]"


def _escaped(letters: Iterable[str]) -> str:
    return "".join(c if c.isascii() and c.isalnum() else f"\\x{{{ord(c):x}}}" for c in letters)


def _literal(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
