"""From a Graft document to the model."""

from typing import Any

from podgraft.engine.graft.claims import GraftId, Leaf, Op, Source, removed_leaves, wanted_leaves
from podgraft.engine.graft.model import (
    API_VERSION,
    APP,
    GRAFT_KINDS,
    ContainerEdit,
    FailurePolicy,
    Fragment,
    Graft,
    Inherit,
    Match,
    NewContainer,
    OnConflict,
    SidecarMode,
    TargetMode,
)
from podgraft.engine.graft.placeholders import names_in
from podgraft.engine.graft.rollout import parse_rollout
from podgraft.engine.graft.rules import GraftError
from podgraft.engine.graft.size import check_size
from podgraft.engine.graft.validate import SpecChecker, unknown
from podgraft.kube import names
from podgraft.kube.objects import CONTAINER_LISTS, Obj, dig
from podgraft.kube.shapes import CONTAINER, METADATA, TEMPLATE

__all__ = ["GraftError", "is_graft", "parse_graft"]

_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


def is_graft(obj: Any) -> bool:
    return dig(obj, "kind") in GRAFT_KINDS and str(obj.get("apiVersion")).startswith("podgraft.dev/")


def parse_graft(raw: Any, *, source: Source = Source.CLI, allow_unknown_fields: bool = False) -> Graft:
    """Check a Graft or ClusterGraft document and make the model. Raises GraftError at the first mistake."""
    _check_envelope(raw)
    cluster = raw["kind"] == "ClusterGraft"
    spec = raw.get("spec", {})
    check_size(spec)
    SpecChecker(allow_unknown_fields=allow_unknown_fields).check(spec, cluster=cluster)
    template, removal = spec.get("template", {}), spec.get("remove", {})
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
        pod=Fragment([_without_containers(template), _without_containers(removal)], _pod_leaves),
        edits=(*_edits(template, removes=False), *_edits(removal, removes=True)),
        # One-shot containers first: a sidecar more often needs what they prepare than the other way round.
        new_containers=(
            *(_new_container(container, sidecar=False) for container in spec.get("initContainers", ())),
            *(_new_container(container, sidecar=True) for container in spec.get("sidecars", ())),
        ),
        images=tuple(sorted(spec.get("images", ()), key=lambda rule: -len(rule["from"]))),
        placeholders=tuple(sorted(set(names_in(repr(spec))))),
        rollout=parse_rollout(spec.get("rollout", {})),
        suspend=spec.get("suspend", False),
    )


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
        kinds=tuple(match.get("kinds", ())),
        names=tuple(match.get("names", ())),
        selector=match.get("selector") or None,
        annotations=match.get("annotations", {}),
        os=(systems,) if isinstance(systems, str) else tuple(systems),
        namespaces=tuple(match.get("namespaces", ())),
        namespace_selector=match.get("namespaceSelector") or None,
        exclude_names=tuple(exclude.get("names", ())),
        exclude_namespaces=tuple(exclude.get("namespaces", ())),
    )


def _omit(mapping: Obj, *keys: str) -> Obj:
    return {key: value for key, value in mapping.items() if key not in keys}


def _without_containers(template: Obj) -> Obj:
    spec = _omit(template.get("spec", {}), *CONTAINER_LISTS)
    return {**_omit(template, "spec"), **({"spec": spec} if spec else {})}


def _pod_leaves(parts: list[Obj]) -> list[Leaf]:
    return [*wanted_leaves(parts[0], TEMPLATE), *removed_leaves(parts[1], TEMPLATE)]


def _container_leaves(body: Obj) -> list[Leaf]:
    leaves = list(wanted_leaves(_omit(body, "appendArgs"), CONTAINER))
    if body.get("appendArgs"):
        leaves.append((("args",), body["appendArgs"], Op.APPEND_ARGS))
    return leaves


def _container_removals(body: Obj) -> list[Leaf]:
    return list(removed_leaves(body, CONTAINER))


def _edits(template: Obj, *, removes: bool) -> list[ContainerEdit]:
    edits = []
    for field in CONTAINER_LISTS:
        for edit in dig(template, "spec", field) or ():
            body = _omit(edit, "name", "except")
            fragment = Fragment(body, _container_removals if removes else _container_leaves)
            whole = removes and not body
            edits.append(
                ContainerEdit(
                    field, edit["name"], tuple(edit.get("except", ())), None if whole else fragment, removes
                )
            )
    return edits


def _new_container(container: Obj, *, sidecar: bool) -> NewContainer:
    wishes = container.get("inherit", {})
    fields = tuple(field for field in ("env", "envFrom", "volumeMounts") if wishes.get(field))
    body = _omit(container, "name", "inherit", "position")
    if sidecar:
        body = {"image": body["image"], "restartPolicy": "Always", **body}
    return NewContainer(
        container["name"],
        container["image"],
        sidecar,
        container.get("position", "last"),
        Inherit(fields, wishes.get("from", APP)) if fields else None,
        Fragment(body, _container_leaves),
    )
