"""Where a graft is enforced otherwise than the Kyverno rule that it comes from."""

from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.kyverno.match import filters
from podgraft.convert.source import Cursor

FAILS = (
    "Kyverno fails on a pod that lacks a field which the rule reads, "
    "and with failurePolicy: Fail refuses it. "
    "The graft leaves such a pod alone."
)

_AUTOGEN = "pod-policies.kyverno.io/autogen-controllers"
_PICK_NODES = ("tolerations", "nodeSelector", "affinity")
# Admission gives these to a pod, and not to a template.
_ADMITTED = frozenset(
    {"tolerations", "requests", "imagePullSecrets", "serviceAccountName", "enableServiceLinks"}
)
_ACCOUNT = ("serviceAccountName", "automountServiceAccountToken")


def has_autogen(annotations: Cursor, rules: Cursor) -> bool:
    """Whether Kyverno also applies the policy's rules for pods to the templates of workloads."""
    for rule in rules.entries():
        mutate = rule.at("mutate")
        if rule.at("generate").value or any(
            each.at("patchesJson6902").value for each in (mutate, *mutate.at("foreach").entries())
        ):
            return False
        for resources in (
            each.at("resources") for block in ("match", "exclude") for each in filters(rule.at(block))
        ):
            kinds = resources.at("kinds").texts()
            if any(resources.at(field).value for field in ("name", "names", "selector", "annotations")) or (
                "Pod" in kinds and kinds[1:]
            ):
                return False
    return annotations.at(_AUTOGEN).text() != "none"


def add_remarks(rule: SourceRule, *, autogen: bool) -> None:
    for draft in rule.drafts:
        written = {place[1] for edit in draft.edits for place in edit.places()}
        if draft.settings.get("suspend"):
            rule.warn(
                "The graft edits workloads that exist already, which rolls "
                "them, so it is imported suspended.",
                "preview it with `podgraft status -g`, then set suspend: false",
            )
        elif not written.isdisjoint(_ACCOUNT):
            rule.note(
                "Kyverno leaves the token volume that admission has added by then. The graft takes it out."
            )
        if not autogen or draft.kinds:
            continue
        twin = "store a copy of the graft with target: Workloads as well"
        if not written.isdisjoint(_PICK_NODES):
            rule.warn(
                "Kyverno's autogen also edits the template by which a DaemonSet "
                "picks its nodes. The graft edits pods.",
                twin,
            )
        if read := sorted(_ADMITTED & {step for place in draft.reads() for step in place}):
            rule.warn(
                f"Kyverno's autogen reads {read[0]} in a workload's template. "
                "The graft reads the pod, where the "
                "API server may have filled that in.",
                twin,
            )
