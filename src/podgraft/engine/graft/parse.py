"""Checking a Graft document and making the model from it."""

from typing import Any

from msgspec import structs

from podgraft.engine.graft.claims import GraftId, Source
from podgraft.engine.graft.model import (
    API_VERSION,
    GRAFT_KINDS,
    DynamicSpec,
    FailurePolicy,
    Graft,
    Match,
    OnConflict,
    SidecarMode,
    TargetMode,
)
from podgraft.engine.graft.parts import parts_of
from podgraft.engine.graft.rollout import parse_rollout
from podgraft.engine.graft.validation.edit_rules import check_edits
from podgraft.engine.graft.validation.globs import check_stray_globs
from podgraft.engine.graft.validation.kinds import read_kinds, read_templates
from podgraft.engine.graft.validation.pod_parts import check_pod_parts
from podgraft.engine.graft.validation.rules import GraftError
from podgraft.engine.graft.validation.size import check_size
from podgraft.engine.graft.validation.spec import SpecChecker, unknown
from podgraft.kube.fields.shapes import METADATA
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax import names

__all__ = ["GraftError", "is_graft", "parse_graft", "parse_stored_graft"]

# What a spec with params or CEL is sure to hold, as text. Only then is the code for them loaded.
_DYNAMIC_WORDS = ("params", "'cel'", "'when'", "'where'", "podgraft.cel.")
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


def is_graft(obj: Any) -> bool:
    return dig(obj, "kind") in GRAFT_KINDS and str(obj.get("apiVersion")).startswith("podgraft.dev/")


def parse_graft(raw: Any, *, source: Source = Source.CLI, allow_unknown_fields: bool = False) -> Graft:
    """Check a Graft or ClusterGraft document and make the model. Raises GraftError at the first mistake."""
    return _parse(raw, source, allow_unknown_fields=allow_unknown_fields, tolerant=False)


def parse_stored_graft(raw: Any, *, source: Source = Source.CLI, allow_unknown_fields: bool = False) -> Graft:
    """As `parse_graft`, for a graft that a cluster holds already, and that pods may depend on.

    An earlier release may have taken it. So its size, a glob that matches nothing, and values that break
    Kubernetes' rules are noted in `tolerated` and raise nothing. The plan still judges each pod.
    """
    try:
        return parse_graft(raw, source=source, allow_unknown_fields=allow_unknown_fields)
    except GraftError as error:
        graft = _parse(raw, source, allow_unknown_fields=allow_unknown_fields, tolerant=True)
        return structs.replace(graft, tolerated=str(error))


def _parse(raw: Any, source: Source, *, allow_unknown_fields: bool, tolerant: bool) -> Graft:
    _check_envelope(raw)
    cluster = raw["kind"] == "ClusterGraft"
    spec = raw.get("spec", {})
    if not tolerant:
        check_size(spec)
    dynamic = _check_spec(spec, cluster=cluster, allow_unknown_fields=allow_unknown_fields, tolerant=tolerant)
    return Graft(
        GraftId(raw["metadata"]["name"], source, cluster),
        spec.get("priority", 0),
        OnConflict(spec.get("onConflict", OnConflict.OVERRIDE)),
        cluster and spec.get("failurePolicy") == FailurePolicy.FAIL,
        namespace=None if cluster else raw["metadata"].get("namespace") or None,
        match=_match(spec.get("match", {})),
        sidecar_mode=SidecarMode(spec.get("sidecarMode", SidecarMode.AUTO)),
        restart_on_config_change=spec.get("restartOnConfigChange", False),
        target=TargetMode(spec.get("target", TargetMode.PODS)),
        failure_policy=FailurePolicy(spec.get("failurePolicy", FailurePolicy.IGNORE)),
        raw=raw,
        allows_unknown_fields=allow_unknown_fields,
        **parts_of(dynamic.spec if dynamic else spec),
        dynamic=dynamic,
        rollout=parse_rollout(spec.get("rollout", {})),
        suspend=spec.get("suspend", False),
    )


def _check_spec(
    spec: Any, *, cluster: bool, allow_unknown_fields: bool, tolerant: bool
) -> DynamicSpec | None:
    """Gives the params and expressions, if the spec has any."""
    checker = SpecChecker(
        allow_unknown_fields=allow_unknown_fields, allow_unknown_values=allow_unknown_fields or tolerant
    )

    def check(filled: Obj) -> None:
        checker.check(filled, cluster=cluster)
        if not tolerant:
            check_stray_globs(filled)
            check_pod_parts(filled)
        check_edits(filled)

    if not _may_be_dynamic(spec):
        check(spec)
        return None
    from podgraft.engine.graft.dynamic import read_dynamic

    dynamic = read_dynamic(spec, check, cluster=cluster, strict=not allow_unknown_fields)
    return dynamic if dynamic.params or dynamic.uses_cel else None


def _may_be_dynamic(spec: Any) -> bool:
    try:
        text = repr(spec) if isinstance(spec, dict) else ""
    except RecursionError:
        # The checker says where it is nested too deeply.
        return False
    return any(word in text for word in _DYNAMIC_WORDS)


def _check_envelope(raw: Any) -> None:
    if not isinstance(raw, dict):
        raise GraftError((), "a graft is a mapping with apiVersion, kind, metadata and spec")
    if raw.get("kind") not in GRAFT_KINDS:
        found = f"this is a {raw['kind']}" if raw.get("kind") else "kind is missing"
        raise GraftError(("kind",), f"{found}: expected Graft or ClusterGraft")
    if raw.get("apiVersion") != API_VERSION:
        raise GraftError(("apiVersion",), f"expected {API_VERSION}")
    for holder, known, path in (
        (raw, _TOP_FIELDS, ()),
        (raw.get("metadata"), METADATA.fields, ("metadata",)),
    ):
        for key in holder if isinstance(holder, dict) else ():
            if key not in known:
                raise GraftError((*path, str(key)), unknown(str(key), known, "field"))
    name, namespace = dig(raw, "metadata", "name"), dig(raw, "metadata", "namespace")
    if reason := names.bad_subdomain(name) if isinstance(name, str) else "a graft needs a name, as text":
        raise GraftError(("metadata", "name"), reason)
    if namespace and (
        reason := names.bad_dns_label(namespace) if isinstance(namespace, str) else "expected text"
    ):
        raise GraftError(("metadata", "namespace"), reason)


def _match(match: Obj) -> Match:
    systems, exclude = match.get("os", ()), match.get("exclude", {})
    return Match(
        kinds=read_kinds(match),
        templates=read_templates(match),
        names=tuple(match.get("names", ())),
        selector=match.get("selector") or None,
        annotations=match.get("annotations", {}),
        os=(systems,) if isinstance(systems, str) else tuple(systems),
        namespaces=tuple(match.get("namespaces", ())),
        namespace_selector=match.get("namespaceSelector") or None,
        exclude_names=tuple(exclude.get("names", ())),
        exclude_namespaces=tuple(exclude.get("namespaces", ())),
    )
