"""The parts of a match as CEL, for the API server to evaluate in a webhook's conditions or in a policy.

It must come to the same verdict as `engine.match`. An expression that fails can refuse the request, so every
field is tested before it is read.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from podgraft.engine.graft.model import Match
from podgraft.kube.objects import BUILT_IN_KINDS, Obj
from podgraft.kube.pod.operating_system import OS_LABELS, REQUIRED_TERMS

_GLOB_PART = re.compile(r"\[(?:!\]|!|\])?+[^\]]*\]|.", re.DOTALL)


def name_annotation_and_os_tests(match: Match, pod: str = "pod", name: str = "workload[1]") -> Iterator[str]:
    """`pod` and `name` are expressions for the pod template and its workload's name."""
    if match.names:
        yield fits_globs(name, match.names)
    if match.exclude_names:
        yield "!" + fits_globs(name, match.exclude_names)
    for key, pattern in match.annotations.items():
        present, value = map_entry(f"{pod}.metadata.annotations", key)
        yield f"({present} && ({value} == {literal(pattern)} || {fits_globs(value, [pattern])}))"
    if match.os:
        yield f"{operating_system(pod)} in {literal(match.os)}"


def label_test(requirement: Obj, labels: str = "pod.metadata.labels") -> str:
    test, value = map_entry(labels, requirement["key"])
    if requirement["operator"] in ("In", "NotIn"):
        test += f" && {value} in {literal(requirement['values'])}"
    return f"({test})" if requirement["operator"] in ("In", "Exists") else f"!({test})"


def workload_of_pod() -> str:
    owner = "[kind, string(owners[0].name)]"
    for kind, key in (("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")):
        present, digest = map_entry("object.metadata.labels", key)
        made = f"kind == 'ReplicaSet' && {present} && owners[0].name.endsWith('-' + {digest})"
        name = f"owners[0].name.substring(0, size(owners[0].name) - size({digest}) - 1)"
        owner = f"({made} ? ['{kind}', string({name})] : {owner})"
    owner = f"[{_qualified_kind('owners[0]')}].map(kind, {owner})[0]"
    return f"[{controllers()}].map(owners, size(owners) == 0 ? ['Pod', {own_name()}] : {owner})[0]"


def _qualified_kind(owner: str) -> str:
    """As `kube.objects.qualified_kind`."""
    qualified = f"{owner}.kind + '.' + {owner}.apiVersion.find('^[^/]*')"
    built_in = f"!{owner}.apiVersion.contains('/') || {qualified} in {literal(list(BUILT_IN_KINDS))}"
    return f"string({built_in} ? {owner}.kind : {qualified})"


def own_name() -> str:
    stem = "has(object.metadata.generateName) ? object.metadata.generateName.find('^.*[^-]') : ''"
    return f"string(has(object.metadata.name) ? object.metadata.name : {stem})"


def controllers() -> str:
    return f"{field_or('object.metadata.ownerReferences', '[]')}.filter(o, has(o.controller) && o.controller)"


def operating_system(pod: str) -> str:
    fits_linux = "e.operator == 'Exists' || (has(e.values) && ('linux' in e.values) == (e.operator == 'In'))"
    rules_out = f"e.key in {list(OS_LABELS)} && !({fits_linux})"
    excludes = f"has(t.matchExpressions) && t.matchExpressions.exists(e, {rules_out})"
    terms = ".".join((pod, "spec", "affinity", *REQUIRED_TERMS))
    system = f"({_has(terms)} && size({terms}) > 0 && {terms}.all(t, {excludes}) ? 'windows' : 'linux')"
    for key in reversed(OS_LABELS):
        present, value = map_entry(f"{pod}.spec.nodeSelector", key)
        system = f"({present} ? {value} : {system})"
    return field_or(f"{pod}.spec.os.name", system)


def _has(path: str) -> str:
    steps = path.split(".")
    return " && ".join(f"has({'.'.join(steps[:end])})" for end in range(2, len(steps) + 1))


def field_or(path: str, default: str) -> str:
    return f"({_has(path)} ? {path} : {default})"


def map_entry(path: str, key: str) -> tuple[str, str]:
    """Whether a map has the key, and its value."""
    return f"{_has(path)} && {literal(key)} in {path}", f"{path}[{literal(key)}]"


def fits_globs(value: str, patterns: Sequence[str]) -> str:
    choices = "|".join("".join(map(_regex, _GLOB_PART.findall(pattern))) for pattern in patterns)
    return f"{value}.matches({literal(f'(?s)^(?:{choices})$')})"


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


def literal(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
