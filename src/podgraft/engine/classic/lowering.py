"""Turns native sidecars into classic ones."""

from collections.abc import Collection

from msgspec import Struct

from podgraft.engine.classic import actions, helper
from podgraft.engine.classic.keep_existing import settle
from podgraft.engine.classic.layout import Layout, names_of
from podgraft.engine.classic.lifting import lift
from podgraft.engine.classic.limitations import shortfalls
from podgraft.engine.classic.marker import (
    MARKER,
    VERSION,
    LifecycleHook,
    Marker,
    Sidecar,
    read_marker,
    write_marker,
)
from podgraft.engine.inputs import DEFAULT_HELPER_IMAGE
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import DEFAULT_CONTAINER, Obj, dig, grace_period


class Lowered(Struct, frozen=True):
    """A template with its sidecars in the classic form, and the findings about that form."""

    # The template as it was given, if a finding is an error.
    template: Obj
    findings: list[Finding]


def lower(
    template: Obj,
    names: Collection[str],
    *,
    before: Obj | None = None,
    helper_image: str = DEFAULT_HELPER_IMAGE,
    is_pod: bool = False,
) -> Lowered:
    """Turn the native sidecars with these names into classic ones.

    `before` is the template as it came, before `lift`. Whatever it already has stays as and where it is.
    """
    old = read_marker(before)
    bystanders: set[str] = set()
    if before and old:
        # A run that names no image must not undo the choice of a mirror.
        helper_image = old.helper_image if helper_image == DEFAULT_HELPER_IMAGE else helper_image
        if is_pod:
            # Later webhooks added these containers, so they are not changed or waited for.
            bystanders = set(names_of(dig(before, "spec", "containers") or [])) - set(old.apps)
    layout = Layout(template, names, bystanders)
    if not layout.sidecars:
        return Lowered(template, [])
    findings = shortfalls(layout)
    if any(finding.severity is Severity.ERROR for finding in findings):
        return Lowered(template, findings)
    result = _build(template, layout, helper_image)
    if before and old:
        earlier = Layout(*lift(before), bystanders)
        result = settle(result, before, _helpers(earlier, old.helper_image), layout)
    return Lowered(result, findings)


def _build(template: Obj, layout: Layout, image: str) -> Obj:
    helpers = _helpers(layout, image)
    apps = [_app(layout, c) if c in layout.apps else c for c in layout.regular]
    regular = [*(_sidecar(layout, sidecar) for sidecar in layout.sidecars), *apps]
    inits = [container for container in layout.inits if container not in layout.sidecars]
    spec = {**layout.spec, "initContainers": inits, "containers": regular}
    if layout.needs_helper:
        inits.append(helpers[helper.HELPER])
        spec["volumes"] = [*(spec.get("volumes") or ()), helper.volume()]
    if layout.finite:
        regular.append(helpers[helper.WATCHER])
    if layout.starts_sharing:
        spec["shareProcessNamespace"] = True
    if not inits:
        del spec["initContainers"]
    metadata = template.get("metadata") or {}
    annotations = _annotations(metadata.get("annotations") or {}, layout, image)
    return {**template, "metadata": {**metadata, "annotations": annotations}, "spec": spec}


def _helpers(layout: Layout, image: str) -> dict[str, Obj]:
    model = layout.sidecars[0] if layout.sidecars else {}
    return {
        helper.HELPER: helper.installer(image, model, layout.spec),
        helper.WATCHER: helper.watcher(image, model, layout.spec, names_of(layout.apps)),
    }


def _annotations(annotations: Obj, layout: Layout, image: str) -> Obj:
    default = None
    if annotations.get(DEFAULT_CONTAINER) not in names_of(layout.inits + layout.regular):
        default = (layout.apps[0]["name"], annotations.get(DEFAULT_CONTAINER))
        annotations = {**annotations, DEFAULT_CONTAINER: default[0]}
    sidecars = [
        Sidecar(
            sidecar["name"],
            next(iter(names_of(layout.inits_behind(sidecar))), None),
            {hook: own for hook in _hook_words(layout, sidecar) if (own := dig(sidecar, "lifecycle", hook))},
        )
        for sidecar in layout.sidecars
    ]
    marker = Marker(VERSION, sidecars, names_of(layout.apps), image, layout.starts_sharing, default)
    return {**annotations, MARKER: write_marker(marker)}


def _sidecar(layout: Layout, native: Obj) -> Obj:
    name = native["name"]
    sidecar = {field: value for field, value in native.items() if field != "restartPolicy"}
    for hook, words in _hook_words(layout, native).items():
        if own := dig(native, "lifecycle", hook):
            own_words = actions.hook_words(own, native)
            words = ["first", str(len(own_words)), *own_words, *words]
        handler = {"exec": {"command": helper.call(name, *words)}}
        sidecar["lifecycle"] = {**(sidecar.get("lifecycle") or {}), hook: handler}
    if layout.finite:
        others = " ".join([helper.WATCHER, *layout.outlived_by(native)])
        # Its exit status after a failed probe: 1 gets it restarted, but under Never would fail the Job.
        early_status = "1" if layout.restart_policy == "OnFailure" else "0"
        sidecar = _wrapped(sidecar, ["supervise", str(_patience(layout.spec)), early_status, others])
    return _mounting(sidecar, helper.mount(name)) if layout.needs_helper else sidecar


def _hook_words(layout: Layout, sidecar: Obj) -> dict[LifecycleHook, list[str]]:
    hooks: dict[LifecycleHook, list[str]] = {}
    if probe := sidecar.get("startupProbe"):
        times = actions.setting(probe, "initialDelaySeconds"), actions.budget(probe)
        hooks["postStart"] = ["gate", *map(str, times), *actions.probe_words(probe, sidecar)]
    if layout.sees_processes:
        hooks["preStop"] = ["linger", " ".join(layout.outlived_by(sidecar)), *actions.liveness_words(sidecar)]
    return hooks


def _patience(spec: Obj) -> int:
    """How long a Job's sidecar may take to stop. Its wrapper must exit before the kubelet kills it."""
    return max(grace_period(spec) - 3, 1)


def _app(layout: Layout, app: Obj) -> Obj:
    reports = layout.restart_policy == "OnFailure"
    if reports:
        app = _wrapped(app, ["report"])
    if layout.sees_processes:
        app = _mounting(app, helper.mount(app["name"], writable=reports))
    if layout.restart_policy == "Never":
        app = _mounting(app, helper.creation_mount(app["name"]))
    return app


def _wrapped(container: Obj, words: list[str]) -> Obj:
    wrapper = helper.call(container["name"], *words, helper.END_OF_WRAPPER)
    return {**container, "command": [*wrapper, *container["command"]]}


def _mounting(container: Obj, mount: Obj) -> Obj:
    return {**container, "volumeMounts": [*(container.get("volumeMounts") or ()), mount]}
