"""Turns probes and lifecycle hooks into arguments for the helper. A user's text never becomes shell text."""

import re

from podgraft.kube.fields.shapes import STRUCTS
from podgraft.kube.objects import Obj, dig
from podgraft.kube.pod.env import expand

# The first digits of the HTTP statuses that count as success. For a hook, any answer does.
_PROBE_STATUSES = "23"
_HOOK_STATUSES = "1-5"


class CannotRun(Exception):
    """The helper cannot do what a probe or hook asks. The text completes "it ..."."""


def setting(probe: Obj, field: str) -> int:
    """One of a probe's numbers, or its default."""
    value = probe.get(field) or STRUCTS["Probe"].defaults[field][0]
    if type(value) is not int or value < 0:
        raise CannotRun(f"has a {field} that is not a whole number of 0 or more")
    return value


def budget(probe: Obj) -> int:
    """For how many seconds after its initial delay the probe may fail."""
    return setting(probe, "failureThreshold") * setting(probe, "periodSeconds")


def only_port_is_checked(probe: Obj) -> bool:
    """Whether the helper can only see if the port is open: busybox has no gRPC, and too little TLS."""
    return bool(probe.get("grpc")) or dig(probe, "httpGet", "scheme") == "HTTPS"


def probe_words(probe: Obj, container: Obj) -> list[str]:
    """The helper's arguments for one attempt at a probe: the timeout, then what to try."""
    timeout = str(setting(probe, "timeoutSeconds"))
    if command := dig(probe, "exec", "command"):
        # The kubelet fills in a probe's command from the values as written, and a hook's not at all.
        values = {
            variable["name"]: str(variable.get("value") or "") for variable in container.get("env") or ()
        }
        return [timeout, "run", *(expand(str(word), values) for word in command)]
    if probe.get("httpGet") and not only_port_is_checked(probe):
        return [timeout, *_http(probe["httpGet"], container, _PROBE_STATUSES, "kube-probe")]
    if action := probe.get("tcpSocket") or probe.get("grpc") or probe.get("httpGet"):
        return [timeout, "tcp", *_endpoint(action, container)]
    raise CannotRun("has none of exec, httpGet, tcpSocket and grpc")


def liveness_words(container: Obj) -> list[str]:
    """The liveness probe, or nothing where the helper cannot run it exactly."""
    probe = container.get("livenessProbe") or {}
    try:
        return [] if only_port_is_checked(probe) else probe_words(probe, container)
    except CannotRun:
        return []


def hook_words(hook: Obj, container: Obj) -> list[str]:
    if command := dig(hook, "exec", "command"):
        return ["run", *map(str, command)]
    if hook.get("sleep"):
        return ["nap", str(hook["sleep"].get("seconds") or 0)]
    if hook.get("httpGet") and not only_port_is_checked(hook):
        return _http(hook["httpGet"], container, _HOOK_STATUSES, "kube-lifecycle")
    raise CannotRun("is none of exec, sleep and plain httpGet")


def _http(action: Obj, container: Obj, statuses: str, agent: str) -> list[str]:
    headers = [(str(h.get("name")), str(h.get("value") or "")) for h in action.get("httpHeaders") or ()]
    given = {name.lower() for name, _ in headers}
    defaults = (("User-Agent", f"{agent}/podgraft"), ("Accept", "*/*"))
    headers += [(name, value) for name, value in defaults if name.lower() not in given]
    if any(re.search(r"[\x00-\x08\x0a-\x1f\x7f]", name + value) for name, value in headers):
        raise CannotRun("has a line break or another control character in a header")
    options = [f"--header={name}: {value}" for name, value in headers]
    return ["http", statuses, *_endpoint(action, container), _request_target(action), *options]


def _request_target(action: Obj) -> str:
    """The path as the kubelet sends it: escapes are kept, and a fragment is left out."""
    target = str(action.get("path") or "").partition("#")[0]
    target = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", target)
    from urllib.parse import quote

    escaped = quote(target, safe="%/?:@!$&'()*+,;=[]", errors="replace")
    return escaped if escaped.startswith("/") else f"/{escaped}"


def _endpoint(action: Obj, container: Obj) -> tuple[str, str]:
    host, port = str(action.get("host") or ""), action.get("port")
    if not re.fullmatch(r"(?!-)[-\w.:]*", host, re.ASCII):
        raise CannotRun("has a host that is neither a name nor an address")
    for declared in container.get("ports") or ():
        if isinstance(port, str) and declared.get("name") == port:
            port = declared.get("containerPort")
    if not re.fullmatch(r"[0-9]{1,5}", str(port)):
        raise CannotRun(f"uses the port {port!r}, which the container does not declare")
    return host, str(port)
