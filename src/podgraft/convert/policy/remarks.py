"""Warnings for an exported graft that reaches other pods than its author may think."""

from collections.abc import Iterator, Sequence

from podgraft.convert.policy.assumptions import how_to_assume
from podgraft.convert.policy.settings import Assumption, PolicyGraft
from podgraft.engine.graft.claims import Op
from podgraft.engine.graft.model import FailurePolicy, Graft
from podgraft.kube.fields.paths import Key
from podgraft.kube.objects import dig

SYSTEM_NAMESPACE = "kube-system"


def remarks(exported: PolicyGraft, excluded_namespaces: Sequence[str]) -> list[tuple[str, str]]:
    """Each is a field of the graft's spec or a path in the pod, and a message."""
    places: dict[str, str] = {}
    for place, message in (*_on_the_spec(exported.graft, excluded_namespaces), *_on_settings(exported)):
        places.setdefault(message, place)
    return [(place, message) for message, place in places.items()]


def _on_the_spec(graft: Graft, excluded: Sequence[str]) -> Iterator[tuple[str, str]]:
    if not (graft.id.cluster or graft.namespace):
        yield (
            "",
            "It names no namespace, so the policy gives it to the pods of every namespace. "
            "Write a Graft with metadata.namespace to narrow that, or a ClusterGraft if it is meant.",
        )
    if named := [name for name in graft.match.namespaces if name in excluded]:
        yield (
            "match.namespaces",
            f"The policy leaves {', '.join(named)} alone. Change --exclude-namespace to reach its pods.",
        )
    if excluded and SYSTEM_NAMESPACE not in excluded and not (graft.namespace or graft.match.namespaces):
        yield (
            "",
            f"The policy reaches {SYSTEM_NAMESPACE}, since --exclude-namespace replaces its default. "
            f"Add --exclude-namespace {SYSTEM_NAMESPACE} to leave it alone.",
        )
    if dig(graft.raw, "spec", "rollout"):
        yield "rollout", "A policy has no canaries, so every new pod gets the graft at once."
    if graft.failure_policy is FailurePolicy.FAIL:
        yield (
            "failurePolicy",
            "A pod that cannot get the graft is admitted without it, in spite of failurePolicy: Fail.",
        )


def _on_settings(exported: PolicyGraft) -> Iterator[tuple[str, str]]:
    for settings in exported.settings:
        for name, op in exported.yielding_to_env_from(settings).items():
            loss = "its pod does not get the graft" if op is Op.APPEND else "it does not get the variable"
            yield (
                settings.place(("env", Key(name))),
                f"A policy cannot read envFrom. If a container may have the variable from there, {loss}. "
                f"To graft those too, {how_to_assume(Assumption.NOT_IN_ENV_FROM)}.",
            )
        for path, _, _ in settings.under("resources"):
            loss = "this default" if settings.are_defaults else "the graft"
            yield settings.place(path), f"A pod that has its own spec.resources does not get {loss}."
