"""Where a graft is enforced otherwise than the Kyverno rule that it comes from."""

from podgraft.convert.grafts.rules import SourceRule

FAILS = (
    "Kyverno fails on a pod that lacks a field which the rule reads, "
    "and with failurePolicy: Fail refuses it. "
    "The graft leaves such a pod alone."
)

_PICK_NODES = ("tolerations", "nodeSelector", "affinity")
_ACCOUNT = ("serviceAccountName", "automountServiceAccountToken")


def add_remarks(rule: SourceRule, autogen: tuple[str, ...]) -> None:
    """`autogen` has the kinds whose templates Kyverno edits too."""
    has_twin = any(draft.settings.get("suspend") for draft in rule.drafts)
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
        if "DaemonSet" in autogen and not has_twin and not written.isdisjoint(_PICK_NODES):
            rule.warn(
                "Kyverno's autogen also edits the template by which a DaemonSet "
                "picks its nodes. The graft edits pods.",
                "store a copy of the graft with target: Workloads as well",
            )
