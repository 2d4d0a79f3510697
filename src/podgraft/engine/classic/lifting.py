"""Turns classic sidecars back into native ones. What others have added to the pod since then stays."""

from podgraft.engine.classic import helper
from podgraft.engine.classic.marker import MARKER, Marker, Sidecar, read_marker
from podgraft.kube.objects import DEFAULT_CONTAINER, Obj, dig


def lift(template: Obj) -> tuple[Obj, frozenset[str]]:
    """The template with native sidecars and no trace of the helper, and the names of those sidecars.

    Raises InputError for a damaged marker.
    """
    marker = read_marker(template)
    if marker is None:
        return template, frozenset()
    spec = template.get("spec") or {}
    inits, regular = _own_containers(spec, "initContainers"), _own_containers(spec, "containers")
    lifted = set()
    for sidecar in marker.sidecars:
        if container := next((c for c in regular if c["name"] == sidecar.name), None):
            regular.remove(container)
            place = next((n for n, c in enumerate(inits) if c["name"] == sidecar.before), len(inits))
            inits.insert(place, _native(container, sidecar))
            lifted.add(sidecar.name)
    volumes = [volume for volume in spec.get("volumes") or () if volume["name"] != helper.HELPER]
    spec = _replace(spec, initContainers=inits, containers=regular, volumes=volumes)
    if marker.shared_processes and spec.get("shareProcessNamespace"):
        spec = _replace(spec, shareProcessNamespace=None)
    return _replace(template, metadata=_metadata(template["metadata"], marker), spec=spec), frozenset(lifted)


def _own_containers(spec: Obj, field: str) -> list[Obj]:
    return [_unwrapped(c) for c in spec.get(field) or () if c["name"] not in helper.HELPER_CONTAINERS]


def _unwrapped(container: Obj) -> Obj:
    mounts = container.get("volumeMounts") or []
    own_mounts = [mount for mount in mounts if mount.get("name") != helper.HELPER]
    if own_mounts != mounts:
        container = _replace(container, volumeMounts=own_mounts)
    for field in ("command", "args"):
        if span := wrapper_span(container, field):
            words = container[field]
            container = _replace(container, **{field: words[: span.start] + words[span.stop :]})
    return container


def wrapper_span(container: Obj, field: str) -> slice | None:
    """Where our wrapper is in `command` or `args`. Secret injectors move a whole command into `args`."""
    words = container.get(field) or []
    try:
        start = words.index(helper.busybox(container["name"]))
        return slice(start, words.index(helper.END_OF_WRAPPER, start) + 1)
    except ValueError:
        return None


def _native(container: Obj, sidecar: Sidecar) -> Obj:
    lifecycle = container.get("lifecycle") or {}
    ours = [
        hook
        for hook in lifecycle
        if helper.busybox(sidecar.name) in (dig(lifecycle, hook, "exec", "command") or ())
    ]
    if ours:
        restored = _replace(lifecycle, **{hook: sidecar.hooks.get(hook) for hook in ours})
        container = _replace(container, lifecycle=restored)
    return {**container, "restartPolicy": "Always"}


def _metadata(metadata: Obj, marker: Marker) -> Obj:
    annotations = {key: value for key, value in metadata["annotations"].items() if key != MARKER}
    if marker.default_container and annotations.get(DEFAULT_CONTAINER) == marker.default_container[0]:
        annotations[DEFAULT_CONTAINER] = marker.default_container[1]
        if marker.default_container[1] is None:
            del annotations[DEFAULT_CONTAINER]
    return _replace(metadata, annotations=annotations)


def _replace(holder: Obj, **fields: object) -> Obj:
    """A copy with these fields, less those of them that are empty."""
    return {key: value for key, value in (holder | fields).items() if value or key not in fields}
