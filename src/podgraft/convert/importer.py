"""From files with other tools' rules to grafts, and the findings about them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from podgraft.convert.grafts.rules import Draft, SourceRule
from podgraft.convert.grafts.sequence import DraftSequence, spelt
from podgraft.convert.grafts.spec import spec_of
from podgraft.convert.kubectl.calls import ResourceFinder
from podgraft.convert.kubectl.script import script_rules
from podgraft.convert.kustomize.patches import kustomization_rules
from podgraft.convert.kustomize.resources import FileOpener, is_kustomization
from podgraft.convert.kyverno.policy import policy_rules
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.engine.graft.model import API_VERSION
from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.kube.objects import Obj, dig, display_name, template_path
from podgraft.manifests.documents import Located, split
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.files import ManifestFile

MAX_RULES = 1000
MAX_DOCUMENT_CHARACTERS = 8 << 20
IMPORTED_FROM = "podgraft.dev/imported-from"
DESCRIPTION = "kubernetes.io/description"

_MAX_NAME = 200
# Kinds that edit pods in a way that import does not read, by their API group.
_UNREAD = {
    "policies.kyverno.io": ("MutatingPolicy", "NamespacedMutatingPolicy"),
    "kustomize.toolkit.fluxcd.io": ("Kustomization",),
}


class ImportedRule(NamedTuple):
    """A rule with its grafts. Each of them has passed `parse_graft`."""

    rule: SourceRule
    grafts: list[Obj]


def import_rules(
    files: Iterable[ManifestFile], open_file: FileOpener, find_resource: ResourceFinder
) -> list[ImportedRule]:
    """Every rule in the files, in their order. Raises InputError for what is malformed or too large."""
    objects = [located for file in files for located in _objects(file)]
    exceptions = _exceptions(objects)
    rules: list[SourceRule] = []
    for located in objects:
        listed = dig(located.object, "spec", "rules") or located.object.get("patches")
        if len(rules) + (len(listed) if isinstance(listed, list) else 0) > MAX_RULES:
            raise ManifestError(
                located.locate(),
                f"there are more than {MAX_RULES} rules, which is the limit: import fewer at once",
            )
        try:
            rules += _rules(located, exceptions, open_file, find_resource)
        except CannotImportError as error:
            raise ManifestError(located.locate(error.position or (), key=True), str(error)) from None
    names: set[str] = set()
    imported = [ImportedRule(rule, _written(rule, names)) for rule in rules]
    _warn_of_other_sources(rules)
    _warn_of_several_builds(rules)
    return imported


def _objects(file: ManifestFile) -> Iterable[Located]:
    for document in split(file):
        if len(document.text) > MAX_DOCUMENT_CHARACTERS:
            raise document.error_at(
                0, f"the document is larger than {MAX_DOCUMENT_CHARACTERS >> 20} MiB, which is the limit"
            )
        yield from (located for located in document.contents() if isinstance(located.object, dict))


def _api(located: Located) -> tuple[str, object]:
    return str(located.object.get("apiVersion")).rpartition("/")[0], located.object.get("kind")


def _exceptions(objects: list[Located]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for located in objects:
        try:
            listed = (
                Cursor(located.object).at("spec").at("exceptions").entries()
                if _api(located) == ("kyverno.io", "PolicyException")
                else []
            )
            for each in listed:
                found.setdefault(each.at("policyName").text(), []).extend(each.at("ruleNames").texts())
        except CannotImportError as error:
            raise ManifestError(located.locate(error.position or ()), str(error)) from None
    return found


def _rules(
    located: Located, exceptions: dict[str, list[str]], open_file: FileOpener, find_resource: ResourceFinder
) -> list[SourceRule]:
    obj, (group, kind) = located.object, _api(located)
    if group == "kyverno.io" and kind in ("ClusterPolicy", "Policy"):
        return policy_rules(located, exceptions)
    if is_kustomization(located):
        return kustomization_rules(located, open_file)
    if kind in _UNREAD.get(group, ()) and (kind != "Kustomization" or dig(obj, "spec", "patches")):
        reason = (
            "podgraft reads Kyverno's ClusterPolicy and Policy and kustomize's "
            f"own files, and this is a {kind} of {group}"
        )
        return [SourceRule(display_name(obj), "", located.locate(), "", refusal=CannotImportError(reason))]
    listed = dig(obj, "spec", "rules")
    if isinstance(listed, list) and any(dig(rule, "mutate") for rule in listed):
        # Passed over, it would be lost among the other files of a directory.
        reason = "it has mutate rules, so expected kind ClusterPolicy or Policy and apiVersion kyverno.io/v1"
        raise CannotImportError(reason, position=("kind",) if "kind" in obj else ())
    if template_path(obj) is not None and "kubectl" in repr(obj.get("spec")):
        return script_rules(located, find_resource)
    return []


def _written(rule: SourceRule, taken: set[str]) -> list[Obj]:
    try:
        grafts = [_graft(rule, draft, taken) for draft in rule.drafts]
        for graft in grafts:
            parse_graft(graft)
    except GraftError as error:
        rule.refuse(
            CannotImportError(f"podgraft would not accept its graft: {error}", "mend that, and import again")
        )
    except CannotImportError as error:
        rule.refuse(error)
    else:
        return grafts
    return []


def _graft(rule: SourceRule, draft: Draft, taken: set[str]) -> Obj:
    name = stem = re.sub("[^a-z0-9]+", "-", rule.graft_name.lower())[:_MAX_NAME].strip("-") or "imported"
    number = 1
    while f"{draft.namespace}/{name}" in taken:
        number += 1
        name = f"{stem}-{number}"
    taken.add(f"{draft.namespace}/{name}")
    annotations = {IMPORTED_FROM: f"{rule.source}: {rule.name}"} | (
        {DESCRIPTION: rule.description} if rule.description else {}
    )
    return {
        "apiVersion": API_VERSION,
        "kind": "ClusterGraft" if draft.cluster else "Graft",
        "metadata": {
            "name": name,
            **({"namespace": draft.namespace} if draft.namespace else {}),
            "annotations": annotations,
        },
        "spec": spec_of(draft.kinds, draft.when, draft.edits, cluster=draft.cluster) | draft.settings,
    }


def _warn_of_other_sources(rules: list[SourceRule]) -> None:
    """No order is promised between two policies, two kustomizations or two Jobs."""
    sequence, pending = DraftSequence(), list[SourceRule]()
    for rule in rules:
        if pending and pending[0].source != rule.source:
            for earlier in pending:
                for draft in earlier.drafts:
                    sequence.add(draft, earlier.source)
            pending.clear()
        pending.append(rule)
        if clash := next((clash for draft in rule.drafts for clash in sequence.clashes(draft)), None):
            rule.warn(
                f"It and {clash.label} both use {spelt(clash.place)}, so "
                "the pod depended on which ran first. "
                "Grafts apply together, and each reads the pod as it came.",
                "if both reach the same pods, set priority or join them into one graft",
            )


def _warn_of_several_builds(rules: list[SourceRule]) -> None:
    patches = [rule for rule in rules if rule.drafts and rule.source.startswith("Kustomization/")]
    if len({rule.location.file for rule in patches}) > 1:
        for rule in patches:
            rule.warn("Several kustomizations are imported at once.", "give each build only its own grafts")
