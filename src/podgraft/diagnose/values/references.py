"""Finds references that miss their ConfigMap or Secret: by kustomize's hash, or as a pull secret."""

from collections.abc import Iterator

from podgraft.diagnose.pod_sources import (
    pull_secrets,
    required_uses,
    without_hash,
)
from podgraft.diagnose.values.surroundings import PlacedRef, Surroundings
from podgraft.diagnose.wording import namespace_of
from podgraft.kube.codes import Code
from podgraft.kube.commands import kubectl
from podgraft.kube.config import ConfigRef, ConfigUse, config_uses
from podgraft.kube.fields.paths import Key, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, display_name, pod_template

_REGISTRY_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")


def _hashed_twin(ref: ConfigRef, namespace: str, around: Surroundings) -> PlacedRef | None:
    """The source that kustomize generated under this name, if the name itself is not to be found."""
    if around.configs.get(ref) is not None:
        return None
    twins = [
        placed
        for placed in around.nearby
        if placed.ref != ref and (placed.ref.kind, without_hash(placed.ref.name)) == ref
    ]
    return min(twins, key=lambda twin: (twin.namespace != namespace, twin), default=None)


def _place(template: Obj, use: ConfigUse) -> str:
    if use.how == "volume":
        return format_path(("spec", "volumes", Key(use.user)))
    field = next(field for field, container in containers(template) if container.get("name", "") == use.user)
    return format_path(("spec", field, Key(use.user), use.how))


def missed_hashes(obj: Obj, around: Surroundings) -> Iterator[Finding]:
    template, namespace = pod_template(obj) or {}, namespace_of(obj)
    if not around.nearby:
        return
    places = {use.ref: _place(template, use) for use in config_uses(template)}
    places |= {
        ref: format_path(("spec", "imagePullSecrets", Key(ref.name))) for ref in pull_secrets(template)
    }
    required = {use.ref for use in required_uses(template)}
    for ref, place in places.items():
        if (twin := _hashed_twin(ref, namespace, around)) is None:
            continue
        message = f"The pod asks for {ref.kind} {ref.name}, but what kustomize generated is {twin.ref.name}"
        if twin.namespace == namespace:
            message += ". It rewrites a reference only in the same build, and only in kinds that it knows."
            fix = "build the generator and the workload in one kustomization, or set disableNameSuffixHash"
        else:
            where = f"in namespace {twin.namespace}" if twin.namespace else "with no namespace"
            message += f", {where}. It rewrites a reference only if both have the same namespace."
            fix = f"give the generator `namespace: {namespace}`" if namespace else "give both one namespace"
        # An optional source may be absent on purpose, and a namesake elsewhere may be somebody else's.
        is_doubtful = ref not in required and twin.namespace not in ("", namespace)
        severity = Severity.NOTE if is_doubtful else Severity.WARNING
        yield Finding(Code.MISSING_CONFIG, severity, display_name(obj), place, message, fix)


def unusable_pull_secrets(obj: Obj, around: Surroundings, *, harmless: bool = False) -> Iterator[Finding]:
    """The kubelet pulls without these, in silence. `harmless` says that the pods got their images."""
    namespace = namespace_of(obj)
    for ref in pull_secrets(pod_template(obj) or {}):
        secret = around.configs.get(ref)
        elsewhere = [placed.namespace for placed in around.nearby if placed.ref == ref]
        login = "--docker-server=REGISTRY", "--docker-username=USER", "--docker-password=PASSWORD"
        fix = kubectl(obj, "create", "secret", "docker-registry", ref.name, *login)
        if secret is not None and secret.get("type") not in _REGISTRY_TYPES:
            fault = f"is of type {secret.get('type') or 'Opaque'}, not {_REGISTRY_TYPES[0]}"
            fix = f"delete it, then {fix}"
        elif secret is not None or _hashed_twin(ref, namespace, around):
            continue
        elif elsewhere:
            fault = f"is in namespace {elsewhere[0]}, where this pod cannot see it"
        elif ref in around.configs:
            fault = "does not exist"
        else:
            continue
        message = f"The pull secret {ref.name} {fault}, so a node pulls the images without it."
        is_sure = not harmless and ref in around.configs
        place = format_path(("spec", "imagePullSecrets", Key(ref.name)))
        severity = Severity.WARNING if is_sure else Severity.NOTE
        yield Finding(Code.MISSING_CONFIG, severity, display_name(obj), place, message, fix)
