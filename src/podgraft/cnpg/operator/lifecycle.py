"""Computes the patch for a Pod or Job that CloudNativePG is about to create, or to compare with a live one.

CloudNativePG restarts an instance whenever this patch makes another pod than the last time, so it
depends on nothing but its arguments.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from podgraft.cnpg.operator.archiver import own_graft
from podgraft.cnpg.operator.bootstrap import reach_sidecar
from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts, Target
from podgraft.engine.match import any_glob, match_input, matches
from podgraft.engine.plan import plan
from podgraft.kube.errors import InputError, PodgraftError
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig, display_name, pod_template
from podgraft.kube.other_kinds import is_other_kind

DIGEST = "PODGRAFT_DIGEST"

# These say which pods a graft reaches, and nothing of what it does to them.
_NOT_IN_DIGEST = ("match", "target", "failurePolicy")
_CLUSTER_KIND = "Cluster.postgresql.cnpg.io"


class Grafted(NamedTuple):
    """The JSON patch for the operator, and the warnings to tell the Cluster's owner."""

    patch: list[Obj]
    findings: list[Finding]


def job_role(obj: Obj) -> str | None:
    """None for an instance pod."""
    if obj.get("kind") != "Job":
        return None
    return str(dig(pod_template(obj), "metadata", "labels", "cnpg.io/jobRole"))


def main_container(obj: Obj) -> Obj:
    """The one that runs the instance manager. In a Job it is named after the role."""
    name = job_role(obj) or "postgres"
    for container in dig(pod_template(obj), "spec", "containers") or ():
        if dig(container, "name") == name:
            return dict(container)
    raise InputError(f"{display_name(obj)} has no container {name}, so CloudNativePG did not make it")


def is_evaluated(obj: Obj) -> bool:
    """Whether this is the result of an earlier call, which CloudNativePG has noted as the pod's spec."""
    return any(variable.get("name") == DIGEST for variable in main_container(obj).get("env") or ())


def graft_object(obj: Obj, grafts: Sequence[Graft], facts: Facts) -> Grafted:
    """Raises rather than leave a graft out: CloudNativePG would restart the database without it."""
    subject = match_input(obj, facts)
    matching = [graft for graft in (_for_plugin(graft, obj) for graft in grafts) if matches(graft, subject)]
    if not matching:
        return Grafted(reach_sidecar(obj), [])
    planned = plan([*matching, _digest_graft(obj, matching, facts)], Target(obj), facts)
    errors = [finding.message for finding in planned.findings if finding.severity is Severity.ERROR]
    if errors := errors or list(_forbidden_changes(obj, planned.result)):
        raise PodgraftError(f"cannot graft {display_name(obj)}: {'; '.join(errors)}")
    return Grafted([*planned.patch, *reach_sidecar(planned.result)], list(planned.findings))


def _for_plugin(graft: Graft, obj: Obj) -> Graft:
    """The graft with the kind Cluster standing for its instance pods, which have no owner yet in a hook."""
    match = graft.match
    if _CLUSTER_KIND not in match.kinds:
        if match.kinds and all(map(is_other_kind, match.kinds)):
            named = ", ".join(match.kinds)
            raise PodgraftError(f"{graft.id} matches only {named}: for the instances, name {_CLUSTER_KIND}")
        return graft
    name = str(dig(obj, "metadata", "labels", "cnpg.io/cluster"))
    wanted = (not match.names or any_glob(name, match.names)) and not any_glob(name, match.exclude_names)
    if job_role(obj) is not None or not wanted:
        return graft
    return structs.replace(graft, match=structs.replace(match, kinds=(), names=(), exclude_names=()))


def _digest_graft(obj: Obj, grafts: Sequence[Graft], facts: Facts) -> Graft:
    """CloudNativePG's rollout check overlooks args, annotations and much else, but not a variable."""
    specs: list[object] = [
        [graft.name, {key: value for key, value in graft.raw["spec"].items() if key not in _NOT_IN_DIGEST}]
        for graft in grafts
    ]
    if dynamic := {graft.id for graft in grafts if graft.dynamic}:
        # What a param or an expression gives can change while the graft stays the same.
        claims = plan(grafts, Target(obj), facts).claims
        specs += [[claim.path, claim.value] for claim in claims if claim.graft in dynamic]
    digest = hashlib.sha256(json.dumps(specs, sort_keys=True).encode()).hexdigest()[:16]
    edit = {"name": main_container(obj)["name"], "env": [{"name": DIGEST, "value": digest}]}
    return own_graft("digest", {"failurePolicy": "Fail", "template": {"spec": {"containers": [edit]}}})


def _forbidden_changes(before: Obj, after: Obj) -> Iterator[str]:
    """Changes to what CloudNativePG checks on the running pod. It would restart that pod for ever."""
    old, new = pod_template(before) or {}, pod_template(after) or {}
    images = {container["name"]: container.get("image") for _, container in containers(new)}
    settings = {
        main_container(before)["name"]: "the Cluster's imageName",
        "bootstrap-controller": "the operator's OPERATOR_IMAGE_NAME",
    }
    for _, container in containers(old):
        name = container["name"]
        if name in settings and images.get(name) != container.get("image"):
            yield f"a graft cannot change the image of {name}: set {settings[name]} instead"
    if _projected_volume(old) != _projected_volume(new):
        yield "a graft cannot set the volume named projected: set projectedVolumeTemplate instead"
    for key, value in (dig(old, "metadata", "labels") or {}).items():
        if "cnpg.io/" in key and dig(new, "metadata", "labels", key) != value:
            yield f"a graft cannot change the label {key}, by which CloudNativePG finds its pods"


def _projected_volume(template: Obj) -> Obj | None:
    volumes = dig(template, "spec", "volumes") or ()
    return next((volume.get("projected") for volume in volumes if volume.get("name") == "projected"), None)
