"""Deciding which grafts match an object. The answer is the same for a workload and for its pods.

Only names, labels, annotations and the operating system are read here. `match.when` needs the whole pod, so
`engine/binding` tests it afterwards.
"""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.engine.graft.params import ParamSources
from podgraft.engine.inputs import Facts
from podgraft.kube.objects import (
    TARGET_KINDS,
    Obj,
    controller_of,
    dig,
    pod_template,
    qualified_kind,
    workload_of,
)
from podgraft.kube.other_kinds import KNOWN_KINDS, is_other_kind
from podgraft.kube.pod.operating_system import operating_system, same_operating_system
from podgraft.kube.syntax.selectors import selector_keys, selects

SKIP = "podgraft.dev/skip"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
_MIRROR = "kubernetes.io/config.mirror"


class MatchInput(Struct, frozen=True):
    """What a graft's `match` is compared with. For a Pod, `kind` and `name` are those of its workload."""

    kind: str
    name: str
    namespace: str | None
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    os: str
    namespace_labels: Mapping[str, str] | None
    namespace_annotations: Mapping[str, str] | None = None


def match_input(obj: Obj, facts: Facts, template: Obj | None = None) -> MatchInput:
    """Read from an object what matching needs. If `template` is given, it replaces the object's own."""
    template = template or pod_template(obj) or {}
    metadata = template.get("metadata") or {}
    return MatchInput(
        *workload_of(obj),
        dig(obj, "metadata", "namespace") or facts.namespace,
        metadata.get("labels") or {},
        metadata.get("annotations") or {},
        operating_system(template.get("spec") or {}),
        facts.namespace_labels,
        facts.namespace_annotations,
    )


def param_sources(subject: MatchInput) -> ParamSources:
    return ParamSources(
        subject.labels, subject.annotations, subject.namespace_labels, subject.namespace_annotations
    )


def same_subject(before: Obj, after: Obj) -> bool:
    """Whether two templates of one object have the same metadata and operating system, and so match alike."""
    old, new = before.get("spec") or {}, after.get("spec") or {}
    return before.get("metadata") == after.get("metadata") and same_operating_system(old, new)


def why_untouchable(obj: Obj) -> str | None:
    """Why no graft may change this target, whatever it matches."""
    if obj.get("kind") == "Pod":
        mirrored = _MIRROR in (dig(obj, "metadata", "annotations") or ())
        return "it mirrors a static pod: edit the file on the node" if mirrored else None
    owner = controller_of(obj)
    kind = qualified_kind(owner) if owner else ""
    if owner and (kind in TARGET_KINDS or (kind in KNOWN_KINDS and is_other_kind(obj["kind"]))):
        return f"it is controlled by {kind}/{owner.get('name')}: graft that instead"
    return None


def in_scope(graft: Graft, subject: MatchInput) -> bool:
    """Whether the graft may touch this namespace at all. A manifest that names none may land in any."""
    return graft.namespace is None or subject.namespace in (None, graft.namespace)


def is_undecidable(graft: Graft, subject: MatchInput) -> bool:
    """Whether the graft needs the namespace's name, labels or annotations, and they are not known."""
    match = graft.match
    if graft.dynamic and any(
        seen is None and graft.dynamic.may_read("namespaceObject", "metadata", field)
        for field, seen in (
            ("labels", subject.namespace_labels),
            ("annotations", subject.namespace_annotations),
        )
    ):
        return True
    if subject.namespace is None:
        return bool(match.namespaces or match.exclude_namespaces or match.namespace_selector)
    selector = match.namespace_selector
    return bool(selector and subject.namespace_labels is None and selector_keys(selector) - {NAMESPACE_NAME})


def matches(graft: Graft, subject: MatchInput) -> bool:
    return (
        fits_workload(graft, subject)
        and not is_undecidable(graft, subject)
        and _fits_namespace(graft, subject)
    )


def fits_workload(graft: Graft, subject: MatchInput) -> bool:
    """Whether the graft matches, if a ClusterGraft's choice of namespaces is ignored."""
    match = graft.match
    if not in_scope(graft, subject) or (match.kinds and subject.kind not in match.kinds):
        return False
    if match.selector and not selects(match.selector, subject.labels):
        return False
    if not _admits(subject.name, match.names, match.exclude_names) or (
        match.os and subject.os not in match.os
    ):
        return False
    for key, pattern in match.annotations.items():
        value = subject.annotations.get(key)
        if value != pattern and (value is None or not fnmatchcase(str(value), pattern)):
            return False
    # A param without a default is the opt-in.
    for param in graft.dynamic.params if graft.dynamic else ():
        if param.default is None and param.supplied(param_sources(subject)) is None:
            return False
    skipped = subject.annotations.get(SKIP)
    if skipped and graft.failure_policy is not FailurePolicy.FAIL:
        return not {"*", graft.name} & set(str(skipped).replace(",", " ").split())
    return True


def any_glob(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _admits(name: str, included: tuple[str, ...], excluded: tuple[str, ...]) -> bool:
    return (not included or any_glob(name, included)) and not (excluded and any_glob(name, excluded))


def _fits_namespace(graft: Graft, subject: MatchInput) -> bool:
    match, namespace = graft.match, subject.namespace or ""
    if not _admits(namespace, match.namespaces, match.exclude_namespaces):
        return False
    selector = match.namespace_selector
    return not selector or selects(selector, {**(subject.namespace_labels or {}), NAMESPACE_NAME: namespace})
