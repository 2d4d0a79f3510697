"""Reports where the classic form cannot do what the native one does. An error refuses the graft."""

from collections.abc import Iterator

from podgraft.engine.classic import actions, helper
from podgraft.engine.classic.layout import Layout, names_of
from podgraft.engine.findings import finding
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, Path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig
from podgraft.kube.pod.operating_system import operating_system

_ERROR, _WARNING, _NOTE = Severity.ERROR, Severity.WARNING, Severity.NOTE
_ADD_COMMAND = "add command, with the image's entrypoint (and args, with its default arguments)"
_SHARING = ("spec", "shareProcessNamespace")


def shortfalls(layout: Layout) -> list[Finding]:
    found = [*_of_pod(layout)]
    for sidecar in layout.sidecars:
        found += [*_of_start(layout, sidecar), *_of_hooks(layout, sidecar), *_of_restarts(layout, sidecar)]
    for app in layout.apps:
        found += _of_app(layout, app)
    return [shortfall for shortfall in found if shortfall.severity is _ERROR] or found


def _weaker(severity: Severity, path: Path, message: str, fix: str) -> Finding:
    return finding(Code.WEAKER_THAN_NATIVE, severity, path, message, fix)


def _at(container: Obj, *fields: str) -> Path:
    return ("spec", "containers", Key(container["name"]), *fields)


def _of_pod(layout: Layout) -> Iterator[Finding]:
    spec = layout.spec
    for field in ("initContainers", "containers", "volumes"):
        for name in names_of(spec.get(field) or []):
            if name in helper.HELPER_CONTAINERS:
                message = f"classic sidecars need the name {name}, which is taken"
                fix = "rename it, or remove it if an earlier run left it behind"
                yield finding(Code.INVALID_RESULT, _ERROR, ("spec", field, Key(name)), message, fix)
    if not layout.apps:
        message = "the pod has no container besides its sidecars"
        yield finding(Code.INVALID_RESULT, _ERROR, ("spec", "containers"), message, "give the whole manifest")
    if operating_system(spec) == "windows":
        message = "the helper of classic sidecars does not run on Windows"
        yield _weaker(_ERROR, ("spec",), message, "use native sidecars, on Kubernetes 1.29 or later")
    if not layout.sees_processes:
        effect = "the pod would never end" if layout.finite else "it is stopped together with the app"
        message = f"with shareProcessNamespace: false a classic sidecar cannot see the app end, so {effect}"
        fix = "remove the field" + ("" if layout.finite else ", or add a preStop hook that waits for the app")
        yield _weaker(_ERROR if layout.finite else _WARNING, _SHARING, message, fix)
    elif layout.starts_sharing:
        message = "the containers now see each other's processes, and the app is no longer PID 1"
        fix = "" if layout.finite else "if the app cannot run that way, set shareProcessNamespace: false"
        yield _weaker(_NOTE, _SHARING, message, fix)


def _of_start(layout: Layout, sidecar: Obj) -> Iterator[Finding]:
    name = sidecar["name"]
    if later := names_of(layout.inits_behind(sidecar)):
        message = f"the sidecar {name} now starts after the init container {', '.join(later)}, not before"
        fix = "if that needs the sidecar, move its work into the app's command; if not, put the sidecar last"
        yield _weaker(_WARNING, ("spec", "initContainers", Key(later[0])), message, fix)
    if not (probe := sidecar.get("startupProbe")):
        return
    path = _at(sidecar, "startupProbe")
    try:
        actions.probe_words(probe, sidecar)
        seconds = actions.setting(probe, "initialDelaySeconds") + actions.budget(probe)
    except actions.CannotRun as reason:
        yield _weaker(_ERROR, path, f"the startupProbe of {name} cannot be run: it {reason}", "correct it")
        return
    if actions.only_port_is_checked(probe):
        message = (
            f"the helper speaks neither gRPC nor TLS, so the app waits only until the port of {name} is open"
        )
        yield _weaker(_WARNING, path, message, "use an exec or a plain httpGet startupProbe")
    message = f"the app starts anyway if the sidecar {name} cannot start, or is not ready in {seconds} s"
    yield _weaker(_NOTE, path, message, "have the app fail or retry without it, or raise failureThreshold")


def _of_hooks(layout: Layout, sidecar: Obj) -> Iterator[Finding]:
    for hook, replaced in (("postStart", sidecar in layout.gated), ("preStop", layout.sees_processes)):
        if replaced and (own := dig(sidecar, "lifecycle", hook)):
            try:
                actions.hook_words(own, sidecar)
            except actions.CannotRun as reason:
                message = f"the {hook} hook of {sidecar['name']} cannot be kept: it {reason}"
                yield _weaker(_ERROR, _at(sidecar, "lifecycle", hook), message, "write it as an exec hook")


def _of_restarts(layout: Layout, sidecar: Obj) -> Iterator[Finding]:
    name, path = sidecar["name"], _at(sidecar, "livenessProbe")
    if layout.finite and not sidecar.get("command"):
        message = f"the sidecar {name} has no command to wrap, so nothing could end it when the app ends"
        yield _weaker(_ERROR, _at(sidecar, "command"), message, _ADD_COMMAND)
    if not sidecar.get("livenessProbe"):
        return
    if layout.restart_policy == "Never":
        message = f"under restartPolicy: Never, {name} is stopped for good if its livenessProbe fails"
        yield _weaker(
            _WARNING, path, message, "remove the probe and have the sidecar exit, which restarts it"
        )
    elif layout.sees_processes and not actions.liveness_words(sidecar):
        message = (
            f"the helper cannot run the livenessProbe of {name}, so a restart takes the whole grace period"
        )
        fix = (
            "use an exec, tcpSocket or plain httpGet probe, or set the probe's terminationGracePeriodSeconds"
        )
        yield _weaker(_WARNING, path, message, fix)


def _of_app(layout: Layout, app: Obj) -> Iterator[Finding]:
    name = app["name"]
    if layout.restart_policy == "OnFailure" and not app.get("command"):
        message = f"{name} has no command to wrap, so under OnFailure its success cannot be told from a retry"
        yield _weaker(_ERROR, _at(app, "command"), message, f"use restartPolicy: Never, or {_ADD_COMMAND}")
