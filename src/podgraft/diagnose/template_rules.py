"""Rules for faults that show in a pod template alone. `why` asks them of live objects and `check` of files.

A finding's path is inside the pod template, as `format_path` spells it, except for `on-delete`.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from podgraft.diagnose.endless_commands import LOWER_SIDECARS, MAKE_SIDECAR, endless_command
from podgraft.diagnose.rollout.blockers import replaces_on_delete
from podgraft.diagnose.wording import patch_command
from podgraft.kube.codes import Code
from podgraft.kube.config import ConfigData, ConfigRef
from podgraft.kube.fields.patch import format_pointer
from podgraft.kube.fields.paths import Key, Path, Position, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import (
    Obj,
    containers,
    dig,
    display_name,
    is_native_sidecar,
    pod_template,
    template_path,
)
from podgraft.kube.pod.env import references, unresolved
from podgraft.kube.pod.service_links import wants_links
from podgraft.kube.pod.tolerations import duplicate_toleration
from podgraft.kube.syntax.versions import NATIVE_SIDECARS_SINCE, Version


def _warning(obj: Obj, code: Code, path: Path, message: str, fix: str) -> Finding:
    return Finding(code, Severity.WARNING, display_name(obj), format_path(path), message, fix)


def is_patchable(obj: Obj) -> bool:
    """Whether the object is in a cluster, and its template can be changed there."""
    return bool(dig(obj, "metadata", "uid")) and obj["kind"] not in ("Pod", "Job")


def _removal(obj: Obj, place: Position, indexes: list[int]) -> str:
    """The command that removes list entries by index, and fails if the object has changed since."""
    version = dig(obj, "metadata", "generation")
    patch = [{"op": "test", "path": "/metadata/generation", "value": version}] if version else []
    for index in sorted(indexes, reverse=True):
        patch.append({"op": "remove", "path": format_pointer((*(template_path(obj) or ()), *place, index))})
    return patch_command(obj, patch)


def duplicate_env(obj: Obj) -> Iterator[Finding]:
    spec = dig(pod_template(obj), "spec") or {}
    for field, container in containers({"spec": spec}):
        variables = container.get("env") or ()
        for name, times in Counter(variable.get("name") for variable in variables).items():
            if times == 1:
                continue
            message = (
                f"{name} is defined {times} times, and the last counts. Server-side apply refuses that, "
                "and a client-side apply that removes one removes them all."
            )
            fix = "keep one definition"
            if is_patchable(obj):
                indexes = [index for index, variable in enumerate(variables) if variable.get("name") == name]
                # An earlier definition may feed a reference, as in PATH=$(PATH):/more.
                if not any(name in references(variable) for variable in variables):
                    fix = _removal(obj, ("spec", field, spec[field].index(container), "env"), indexes[:-1])
            path = ("spec", field, Key(container["name"]), "env", Key(name))
            yield _warning(obj, Code.DUPLICATE_ENV, path, message, fix)


def unresolved_references(
    obj: Obj,
    configs: Mapping[ConfigRef, ConfigData | None] | None = None,
    links: Collection[str] = (),
    *,
    has_all_links: bool = False,
) -> Iterator[Finding]:
    """`$(NAME)` that stays literal.

    With `configs`, what `envFrom` supplies is known and not assumed. `links` are the variables that Services
    are known to give.
    """
    template = pod_template(obj) or {}
    if not wants_links(template):
        links, has_all_links = (), True
    for field, container in containers(template):
        for gap in dict.fromkeys(unresolved(container, configs)):
            if gap.reference in links and not gap.defined_later:
                continue
            severity = Severity.NOTE if gap.may_be_link and not has_all_links else Severity.WARNING
            path = format_path(("spec", field, Key(container["name"]), "env", Key(gap.variable)))
            message, fix = gap.message_and_fix(links_known=has_all_links)
            yield Finding(Code.UNRESOLVED_REFERENCE, severity, display_name(obj), path, message, fix)


def duplicate_tolerations(obj: Obj) -> Iterator[Finding]:
    tolerations = dig(pod_template(obj), "spec", "tolerations") or []
    if found := duplicate_toleration(obj, tolerations, live=bool(dig(obj, "metadata", "uid"))):
        yield _warning(obj, Code.DUPLICATE_TOLERATION, *found)


def init_never_ends(obj: Obj) -> Iterator[Finding]:
    for container in dig(pod_template(obj), "spec", "initContainers") or ():
        if not is_native_sidecar("initContainers", container) and (endless := endless_command(container)):
            name = container["name"]
            message = f"Init container {name} runs `{endless}` and never ends, so the app cannot start."
            yield _warning(
                obj, Code.INIT_NEVER_ENDS, ("spec", "initContainers", Key(name)), message, MAKE_SIDECAR
            )


def sidecar_unsupported(obj: Obj, version: Version) -> Iterator[Finding]:
    if version >= NATIVE_SIDECARS_SINCE:
        return
    for field, container in containers(pod_template(obj) or {}):
        if is_native_sidecar(field, container):
            message = (
                f"Kubernetes {version[0]}.{version[1]} refuses or drops `restartPolicy` on an init "
                f"container. Without it, the app waits for ever for {container['name']} to end."
            )
            path = ("spec", field, Key(container["name"]), "restartPolicy")
            fix = LOWER_SIDECARS.replace("1.27", f"{version[0]}.{version[1]}")
            yield Finding(
                Code.SIDECAR_UNSUPPORTED, Severity.ERROR, display_name(obj), format_path(path), message, fix
            )


def on_delete(obj: Obj) -> Iterator[Finding]:
    """A note where OnDelete was chosen, and a warning where an old API version implies it."""
    old = {"DaemonSet": "extensions/v1beta1", "StatefulSet": "apps/v1beta1"}.get(obj.get("kind", ""))
    implied = (
        old is not None and obj.get("apiVersion") == old and not dig(obj, "spec", "updateStrategy", "type")
    )
    if implied or replaces_on_delete(obj):
        cause = f"Under {old} the update strategy defaults to" if implied else "The update strategy is"
        message = f"{cause} OnDelete: a change to the template reaches a pod only when that pod is deleted."
        severity = Severity.WARNING if implied else Severity.NOTE
        fix = "set spec.updateStrategy.type to RollingUpdate, unless something else replaces the pods"
        yield Finding(Code.ON_DELETE, severity, display_name(obj), "spec.updateStrategy.type", message, fix)
