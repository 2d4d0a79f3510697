"""A Kyverno ClusterPolicy or Policy, rule by rule."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from podgraft.convert.grafts.comparisons import as_glob
from podgraft.convert.grafts.formula import FALSE, TRUE, shortened
from podgraft.convert.grafts.rules import SUSPENDED, Draft, SourceRule, drafts_of
from podgraft.convert.grafts.sequence import put_in_order
from podgraft.convert.kyverno import remarks
from podgraft.convert.kyverno.autogen import admitted_field, autogen_kinds
from podgraft.convert.kyverno.conditions import preconditions
from podgraft.convert.kyverno.match import KINDS, RuleMatcher, is_kind, named_kinds
from podgraft.convert.kyverno.mutation import PATCHES, MutationReader, reaches_template
from podgraft.convert.kyverno.results import checked
from podgraft.convert.kyverno.variables import check_no_marks, root_scope
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.objects import dig, display_name, template_path
from podgraft.manifests.documents import Located

_OTHER_ACTIONS = ("validate", "generate", "verifyImages")
_RULE_FIELDS = ("name", "match", "exclude", "context", "preconditions", "mutate", "skipBackgroundRequests")
_TRIGGERS = (
    "use restartOnConfigChange if it restarts pods for a ConfigMap or "
    "Secret, or else leave this rule in Kyverno"
)


def policy_rules(located: Located, exceptions: Mapping[str, list[str]]) -> list[SourceRule]:
    """`exceptions` has, by policy, the patterns for the names of the rules that a PolicyException covers."""
    policy = _Policy(located)
    pairs = [
        (policy.source_rule(cursor), cursor)
        for cursor in policy.spec.at("rules").entries()
        # Kyverno derives these from the others. Old versions stored them.
        if not cursor.at("name").text().startswith("autogen-")
    ]
    excepted = [
        as_glob(each) for name, listed in exceptions.items() if policy.is_called(name) for each in listed
    ]
    for rule, cursor in pairs:
        try:
            if any(fnmatchcase(rule.name, glob) for glob in excepted) and cursor.at("mutate").value:
                raise cursor.refuse(
                    "a PolicyException covers it", "copy the exception into the rule's exclude"
                )
            policy.read(rule, cursor)
        except CannotImportError as error:
            rule.refuse(error, located.locate(error.position or cursor.position, key=True))
    # A workload is admitted before its pods.
    put_in_order(sorted((rule for rule, _ in pairs), key=lambda rule: not all(d.kinds for d in rule.drafts)))
    return [rule for rule, _ in pairs]


class _Policy:
    """What the rules of one policy share."""

    def __init__(self, located: Located) -> None:
        self._located, document = located, Cursor(located.object)
        metadata, self.spec = document.at("metadata"), document.at("spec")
        self.name, self._is_cluster = metadata.at("name").text(), located.object["kind"] == "ClusterPolicy"
        self.namespace = "" if self._is_cluster else metadata.at("namespace").text()
        self._annotations = metadata.at("annotations")
        self._autogen = autogen_kinds(self._annotations, self.spec.at("rules"))
        self._mutates = sum(bool(rule.at("mutate").value) for rule in self.spec.at("rules").entries())

    def is_called(self, reference: str) -> bool:
        """A PolicyException writes NAMESPACE/NAME for a Policy, whose own file may lack the namespace."""
        namespace, _, name = reference.rpartition("/")
        if self._is_cluster:
            return reference == self.name
        return name == self.name and self.namespace in ("", namespace)

    def source_rule(self, cursor: Cursor) -> SourceRule:
        name = cursor.at("name").text()
        graft_name = name if name.startswith(self.name) else f"{self.name}-{name}"
        if self.name.startswith(name):
            graft_name = self.name
        description = self._annotations.at("policies.kyverno.io/description").text().strip()
        location = self._located.locate(cursor.position)
        return SourceRule(display_name(self._located.object), name, location, graft_name, description)

    def read(self, rule: SourceRule, cursor: Cursor) -> None:
        mutate = cursor.at("mutate")
        if not mutate.value:
            action = next((action for action in _OTHER_ACTIONS if not cursor.at(action).is_blank()), None)
            if action is None:
                raise cursor.refuse("it has no mutate, validate, generate or verifyImages", "correct it")
            rule.stays = f"It is a {action} rule, so it stays with Kyverno."
            return
        cursor.check_size()
        check_no_marks(cursor)
        cursor.only((*_RULE_FIELDS, "reportProperties"))
        mutate.only((*PATCHES, "targets", "mutateExistingOnPolicyUpdate"))
        patterns = named_kinds(cursor.at("match"))
        if not patterns:
            raise cursor.at("match").refuse("it matches no kinds", "correct it")
        targets = [target.at("kind").text() for target in mutate.at("targets").entries()]
        kinds = [kind for kind in KINDS if any(is_kind(pattern, kind) for pattern in targets or patterns)]
        kinds = [kind for kind in kinds if reaches_template(mutate, template_path({"kind": kind}) or ())]
        if not kinds:
            if any("Pod/" in pattern for pattern in patterns):
                raise cursor.at("match").refuse(
                    "it acts on a subresource of a pod, and a graft when the pod is created"
                )
            rule.stays = "It edits no pod and no pod template, so it stays with Kyverno."
            return
        self._check_settings()
        if targets:
            _check_targets(rule, cursor, kinds)
        self._add_drafts(rule, cursor, kinds)
        if others := [
            p for p in dict.fromkeys(patterns) if "*" in p or not any(is_kind(p, kind) for kind in kinds)
        ]:
            rule.warn(
                f"It also matches {', '.join(others)}, where it edits no pod. That part stays with Kyverno.",
                "keep the rule for those kinds",
            )

    def _failure_policy(self) -> str:
        given = (dig(self.spec.value, *path, "failurePolicy") for path in (("webhookConfiguration",), ()))
        policy: str = next(filter(None, given), "Fail")
        return policy

    def _check_settings(self) -> None:
        spec = self.spec
        if spec.at("applyRules").value == "One" and self._mutates > 1:
            raise spec.at("applyRules").refuse(
                "with applyRules: One, each rule depends on the others", "make their matches exclusive"
            )
        if spec.at("admission").value is False:
            raise spec.at("admission").refuse("the policy does not run at admission")
        if (conditions := spec.at("webhookConfiguration").at("matchConditions")).value:
            raise conditions.refuse(
                "matchConditions read the admission request", "write them as preconditions"
            )

    def _add_drafts(self, rule: SourceRule, cursor: Cursor, kinds: list[str]) -> None:
        drafts: list[Draft] = []
        for kind in kinds:
            found = self._drafts(rule, cursor, kind, "CREATE")
            if kind != "Pod" and found != (updated := self._drafts(rule, cursor, kind, "UPDATE")):
                if updated:
                    raise cursor.refuse(
                        "it treats an update otherwise than a new workload, and a graft cannot tell"
                    )
                rule.warn(
                    "It acts only when a workload is created. The graft keeps acting when it is updated."
                )
            for draft in found:
                twin = next((other for other in drafts if replace(other, kinds=draft.kinds) == draft), None)
                if twin and twin.kinds and draft.kinds:
                    twin.kinds += draft.kinds
                else:
                    drafts.append(draft)
        if not drafts:
            raise cursor.refuse(
                "it changes no pod that is being created", "correct it, or leave it in Kyverno"
            )
        policy = self._failure_policy()
        existing = bool(cursor.at("mutate").at("targets").value)
        for draft in (each for whole in drafts for each in _by_target(whole, cursor)):
            draft.namespace, draft.cluster = self.namespace, self._is_cluster
            # A failure to edit an existing workload refuses nothing.
            draft.settings |= {} if policy == "Ignore" or existing else {"failurePolicy": policy}
            rule.drafts.append(checked(draft, cursor))
        names_pods = any(kind.split("/")[-1] == "Pod" for kind in named_kinds(cursor.at("match")))
        autogen = self._autogen if names_pods else ()
        _add_template_drafts(rule, autogen)
        remarks.add_remarks(rule, autogen)

    def _drafts(self, rule: SourceRule, cursor: Cursor, kind: str, operation: str) -> list[Draft]:
        matched = RuleMatcher(kind, operation, self.namespace).condition(cursor)
        if matched == FALSE:
            return []
        mutate = cursor.at("mutate")
        scope = root_scope(kind, operation, mutates_existing=bool(mutate.at("targets").value))
        scope = scope.with_context(cursor.at("context"))
        verdict = preconditions(cursor.at("preconditions"), scope)
        if shortened(verdict.passes) == FALSE:
            return []
        reader = MutationReader(
            rule, template_path({"kind": kind}) or (), frozenset(scope.loaded), verdict.passes
        )
        effect = reader.effect(mutate, scope)
        with mutate.blamed():
            if shortened(verdict.succeeds & (~verdict.passes | effect.succeeds), matched) != TRUE:
                if self._mutates > 1 and self._failure_policy() == "Ignore":
                    raise mutate.refuse(
                        "it fails on a pod that lacks a field which it reads, and with failurePolicy: Ignore "
                        "Kyverno then drops the edits of the policy's other rules too",
                        "give the field a fallback with ||, or move the rule to a policy of its own",
                    )
                rule.warn(remarks.FAILS)
            when = matched & verdict.passes & effect.succeeds
            return drafts_of(() if kind == "Pod" else (kind,), when, effect.edits)


def _add_template_drafts(rule: SourceRule, kinds: tuple[str, ...]) -> None:
    """Do what autogen does, where a graft for pods alone would give another pod."""
    for_pods = [draft for draft in rule.drafts if not draft.kinds and draft.reads()]
    if kinds and (field := next(filter(None, map(admitted_field, for_pods)), None)):
        rule.drafts += [replace(d, kinds=kinds, settings=d.settings | SUSPENDED) for d in for_pods]
        rule.note(
            f"By autogen it reads {field} in a workload's template, before the API server adds its own "
            "to the pod. So there is a graft for workloads beside the one for pods."
        )


def _by_target(draft: Draft, cursor: Cursor) -> list[Draft]:
    """Give a draft for workloads its target.

    A graft does not edit a workload that another controls, so a CronJob's Jobs are reached by their pods.
    """
    if not draft.kinds:
        return [draft]
    if "ReplicaSet" in draft.kinds and "Deployment" not in draft.kinds:
        raise cursor.at("match").refuse(
            "a graft leaves a Deployment's ReplicaSets alone", "match the Deployment too"
        )
    drafts = []
    if "Job" in draft.kinds and "CronJob" not in draft.kinds:
        if any(place[0] == "workload" for place in draft.reads()):
            reason = "it reads a Job's own metadata, which a graft cannot see for the Jobs of a CronJob"
            raise cursor.at("match").refuse(reason, "match the labels of the Job's pods instead")
        drafts.append(replace(draft, kinds=("Job",), settings={}))
        draft.kinds = tuple(kind for kind in draft.kinds if kind != "Job")
    draft.settings |= SUSPENDED
    return [draft, *drafts] if draft.kinds else drafts


def _check_targets(rule: SourceRule, cursor: Cursor, kinds: list[str]) -> None:
    """Refuse `mutate.targets` unless each target is the very workload that the rule matched."""
    targets = cursor.at("mutate").at("targets")
    patterns = named_kinds(cursor.at("match"))
    if "Pod" in kinds or {kind for kind in KINDS if any(is_kind(p, kind) for p in patterns)} != set(kinds):
        what = "running pods" if "Pod" in kinds else "workloads when another object changes"
        raise targets.refuse(f"its targets make it edit {what}", _TRIGGERS)
    for target in targets.entries():
        target.only(("apiVersion", "kind", "name", "namespace"))
        name, namespace = ("".join(target.at(field).text().split()) for field in ("name", "namespace"))
        own = ("{{request.namespace}}", "{{request.object.metadata.namespace}}")
        if name != "{{request.object.metadata.name}}" or namespace not in ("", *own):
            raise target.refuse(
                "its target is another workload than the one that it matches", "match the target itself"
            )
        if not namespace:
            rule.warn(
                "Its target has no namespace, so Kyverno also edits workloads of the same name in other "
                "namespaces. The graft edits only those that match."
            )
