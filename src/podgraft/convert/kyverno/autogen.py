"""Kyverno's autogen, by which a rule for pods also edits the pod templates of workloads.

A graft for pods alone gives the same pod, unless the rule reads a field that a pod is given on admission.
Such a rule sees an absent field only in the template, so it needs a graft for templates too.
"""

from podgraft.convert.grafts.edits import Picked
from podgraft.convert.grafts.formula import ANY_ENTRY
from podgraft.convert.grafts.rules import Draft
from podgraft.convert.kyverno.match import KINDS, filters
from podgraft.convert.source import Cursor

_ANNOTATION = "pod-policies.kyverno.io/autogen-controllers"
_CONTROLLERS = "CronJob,DaemonSet,Deployment,Job,ReplicaSet,ReplicationController,StatefulSet"
_ADMITTED = frozenset(
    {"tolerations", "requests", "imagePullSecrets", "serviceAccountName", "enableServiceLinks"}
)
# Admission adds the ServiceAccount's token to these, so a pod's are hardly ever empty.
_TOKEN_LISTS = (("volumes", ANY_ENTRY), ("volumeMounts", ANY_ENTRY))


def autogen_kinds(annotations: Cursor, rules: Cursor) -> tuple[str, ...]:
    """The kinds to whose templates Kyverno applies a policy's rules for pods."""
    if any(map(_prevents_autogen, rules.entries())):
        return ()
    named = set((annotations.at(_ANNOTATION).text() or _CONTROLLERS).split(","))
    return tuple(kind for kind in KINDS if kind in named and kind in _CONTROLLERS.split(","))


def _prevents_autogen(rule: Cursor) -> bool:
    mutate = rule.at("mutate")
    if not rule.at("generate").is_blank() or any(
        each.at("patchesJson6902").value for each in (mutate, *mutate.at("foreach").entries())
    ):
        return True
    for block in (*filters(rule.at("match")), *filters(rule.at("exclude"))):
        resources = block.at("resources")
        kinds = resources.at("kinds").texts()
        if any(resources.at(field).value for field in ("name", "names", "selector", "annotations")):
            return True
        if "Pod" in kinds and kinds[1:]:
            return True
    return False


def admitted_field(draft: Draft) -> str | None:
    """A field that the draft reads, and that a pod can have where its template does not."""
    read = {step for place in draft.reads() for step in place} & _ADMITTED
    picks = (step.where for edit in draft.edits for step in edit.path if isinstance(step, Picked))
    for test in (part for condition in (draft.when, *picks) for part in condition.conjuncts()):
        if test.negated and all(place[-3:-1] in _TOKEN_LISTS for place in test.reads):
            read |= {place[-3] for place in test.reads}
    return min(read, default=None)
