"""Says which webhook changed a pod where the evidence leaves only one, and otherwise lists the suspects."""

from collections.abc import Sequence
from typing import NamedTuple

from podgraft.diagnose.known_injectors import webhooks_behind
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.wording import list_webhooks, name_of, some
from podgraft.kube.commands import kubectl
from podgraft.kube.fields.paths import Path
from podgraft.kube.objects import Obj, dig
from podgraft.kube.syntax.selectors import selects

# How the names of the webhooks of `podgraft serve` end.
PODGRAFT_WEBHOOKS = ".podgraft.dev"
# What the API server's own admission plugins can set, from a LimitRange, a ServiceAccount, a RuntimeClass
# and the like. A change to one of these proves nothing against a webhook.
_BUILT_IN_FIELDS = {
    "imagePullPolicy",
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "resources",
    "securityContext",
    "tolerations",
}


class CalledWebhook(NamedTuple):
    """A mutating webhook whose rules and selectors cover a pod."""

    name: str
    # The name of its MutatingWebhookConfiguration.
    registration: str
    # Whether it is called again after a later webhook has changed the pod.
    reinvoked: bool

    @property
    def is_podgraft(self) -> bool:
        return self.name.endswith(PODGRAFT_WEBHOOKS)


class Attribution(NamedTuple):
    """Who made a change at admission."""

    # Empty, or sentences to append to a message, with a space in front.
    text: str
    # The command that shows what the text names.
    command: str


def _covers(rules: Sequence[Obj] | None, operation: str) -> bool:
    asked = {"operations": (operation, "*"), "apiGroups": ("", "*"), "resources": ("pods", "*", "*/*")}
    return any(
        all({*(rule.get(field) or ())} & {*values} for field, values in asked.items()) for rule in rules or ()
    )


def called_webhooks(inputs: WhyInputs, pod: Obj, operation: str = "CREATE") -> list[CalledWebhook]:
    """In the order in which the API server calls them. `matchConditions` are taken to hold."""

    def is_called(webhook: Obj) -> bool:
        labels = inputs.namespace_labels
        return (
            _covers(webhook.get("rules"), operation)
            and selects(webhook.get("objectSelector") or {}, dig(pod, "metadata", "labels") or {})
            and (labels is None or selects(webhook.get("namespaceSelector") or {}, labels))
        )

    return [
        CalledWebhook(webhook["name"], name_of(registration), webhook.get("reinvocationPolicy") == "IfNeeded")
        for registration in sorted(inputs.webhooks or (), key=name_of)
        for webhook in registration.get("webhooks") or ()
        if is_called(webhook)
    ]


def attribute(
    inputs: WhyInputs,
    pod: Obj,
    paths: Sequence[Path] = (),
    *,
    operation: str = "CREATE",
    seen_now: bool = False,
) -> Attribution:
    """Who changed `paths` in the pod.

    `seen_now` says that a dry run has just made the same change. Without that, the webhook that did it may
    be gone, so even the only one that is left is no more than a suspect.
    """
    limited = dig(pod, "metadata", "annotations", "kubernetes.io/limit-ranger")
    in_spec = [path for path in paths if path[0] == "spec"]
    if limited and in_spec and all("resources" in path for path in in_spec):
        return Attribution(" A LimitRange sets this pod's resources.", kubectl(pod, "describe", "limitrange"))
    if inputs.webhooks is None:
        return Attribution(_known_variables(paths), list_webhooks())
    webhooks = called_webhooks(inputs, pod, operation)
    policies = [
        name_of(policy)
        for policy in inputs.policies or ()
        if _covers(dig(policy, "spec", "matchConstraints", "resourceRules"), operation)
    ]
    command = list_webhooks(*dict.fromkeys(webhook.registration for webhook in webhooks))
    built_in = [path for path in in_spec if _BUILT_IN_FIELDS & {*path[1:2], *path[3:4]}]
    if (
        seen_now
        and len(webhooks) == 1
        and inputs.policies is not None
        and not policies
        and in_spec
        and not built_in
    ):
        return Attribution(f" That is the work of webhook {webhooks[0].name}, the only one called.", command)
    text = _known_variables(paths)
    if built_in:
        text += " The namespace, or the pod's ServiceAccount or RuntimeClass, can set such fields too."
    if policies:
        text += f" Admission policies that may be the cause: {some(policies, 8)}."
    if webhooks:
        text += f" Webhooks that may be the cause: {some((webhook.name for webhook in webhooks), 8)}."
    elif policies:
        command = kubectl(None, "get", "mutatingadmissionpolicies", *dict.fromkeys(policies), "-o", "yaml")
    else:
        text += " No webhook is called for it now."
    return Attribution(text, command)


def _known_variables(paths: Sequence[Path]) -> str:
    known = webhooks_behind(path[4] for path in paths if path[3:4] == ("env",) and path[4:])
    return f" Such variables usually come from {some(known)}." if known else ""
