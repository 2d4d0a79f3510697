"""The kubectl lines in a workload's containers that edit a pod template."""

import re
from collections.abc import Iterator

from podgraft.convert.grafts.comparisons import fits
from podgraft.convert.grafts.edits import ListEntry, Picked, PodEdit, Steps, Verb
from podgraft.convert.grafts.rules import SUSPENDED, SourceRule, drafts_of
from podgraft.convert.grafts.sequence import put_in_order
from podgraft.convert.grafts.terms import WORKLOAD_NAME
from podgraft.convert.kubectl.calls import Call, ResourceFinder, parse_call
from podgraft.convert.kubectl.shell import KubectlLine, kubectl_lines, script_location
from podgraft.convert.patches.json_patch import JsonPatch
from podgraft.convert.patches.reader import is_container_list
from podgraft.convert.patches.strategic import StrategicMerge
from podgraft.convert.patches.workload import template_part
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.kube.errors import InputError
from podgraft.kube.fields.shapes import Shape
from podgraft.kube.fields.structure import FieldError, check_workload
from podgraft.kube.objects import CONTAINER_LISTS, dig, display_name, pod_template, template_path
from podgraft.manifests.documents import Located, load

_READ = ("patch", "set env", "set image")
_EDITS = (*_READ, "set resources", "set serviceaccount", "set sa", "edit", "replace")
_FLAGS = {
    "namespace",
    "patch",
    "type",
    "containers",
    "env",
    "overwrite",
    "output",
    "record",
    "request-timeout",
    "v",
}
_CONTEXTS = {"set-context", "use-context"}
_SHELL_VALUE = re.compile(r"\$(?!patch\b)[{(\w@*#?]|`")


class _KubectlMerge(StrategicMerge):
    """The API server's strategic merge, which knows more lists than kustomize does."""

    merged_lists = StrategicMerge.merged_lists | {"resourceClaims", "schedulingGates"}

    def entries(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        if path[-1] == "topologySpreadConstraints":
            raise patch.refuse("the API server merges topologySpreadConstraints by another key than a graft")
        return super().entries(patch, path, shape)


class _MergePatch(StrategicMerge):
    """A JSON merge patch (RFC 7386), which replaces every list."""

    merged_lists = frozenset()

    def entries(self, patch: Cursor, path: Steps, shape: Shape) -> Iterator[PodEdit]:
        if is_container_list(path):
            raise patch.refuse(f"--type=merge replaces all {path[-1]}", "use a strategic merge patch")
        return super().entries(patch, path, shape)


def script_rules(located: Located, find_resource: ResourceFinder) -> list[SourceRule]:
    obj, rules = located.object, []
    try:
        check_workload(obj)
    except FieldError as error:
        raise located.error(error) from None
    for field in CONTAINER_LISTS:
        for index, container in enumerate(dig(pod_template(obj), "spec", field) or ()):
            reconfigured = False
            for line in kubectl_lines(container):
                call = parse_call(line.words, find_resource)
                reconfigured |= call.command == "config" and not _CONTEXTS.isdisjoint(line.words)
                if call.command not in _EDITS or call.has("dry-run") or call.has("list") or call.has("local"):
                    continue
                position = (*(template_path(obj) or ()), "spec", field, index, *line.position)
                name = str(dig(obj, "metadata", "name") or call.name)
                location = (
                    located.locate(position)
                    if line.offset is None
                    else script_location(located, position, line.offset)
                )
                rule = SourceRule(display_name(obj), f"kubectl {call.command}", location, name)
                try:
                    _read(rule, call, line, str(dig(obj, "metadata", "namespace") or ""))
                    if reconfigured and rule.drafts:
                        raise CannotImportError(
                            "an earlier kubectl config changes its namespace or its cluster",
                            "delete that line, and give --namespace",
                        )
                except CannotImportError as error:
                    rule.refuse(error)
                rules.append(rule)
    put_in_order(rules)
    return rules


def _read(rule: SourceRule, call: Call, line: KubectlLine, namespace: str) -> None:
    prefix = template_path({"kind": call.resource.kind}) if call.resource else None
    is_other_kind = call.resource is not None and prefix is None
    if not is_other_kind and (line.cut_short or any(map(_SHELL_VALUE.search, line.words))):
        raise CannotImportError(
            "it uses a value that is known only when the script runs", "write the value out"
        )
    if not is_other_kind and (flag := next((flag for flag in call.flags if flag not in _FLAGS), None)):
        raise CannotImportError(f"--{flag} has no counterpart in a graft")
    if call.resource is None or prefix is None:
        rule.stays = "It edits no workload, so it stays in the script."
        return
    if call.command not in _READ or not prefix or not call.name or call.flags.get("overwrite") == "false":
        raise CannotImportError(f"only {', '.join(_READ)} of one named workload can be imported")
    if line.conditional:
        raise CannotImportError(
            "it runs only if a test in the script says so",
            "take it out of the test, since a graft can run twice",
        )
    if line.indirect:
        raise CannotImportError(
            "whether it runs depends on a function, a loop, a wrapper or an exit in the script",
            "make it a line of its own at the top of the script",
        )
    if line.chained:
        rule.warn("It runs only if the command before it succeeds. The graft applies regardless.")
    if call.command == "patch" and call.operands:
        raise CannotImportError("it patches several objects", "give each a line of its own")
    edits = _patch(rule, call, prefix) if call.command == "patch" else list(_settings(call))
    if not edits:
        rule.stays = "It leaves the pod template alone, so it stays in the script."
        return
    rule.drafts = drafts_of((call.resource.kind,), fits(WORKLOAD_NAME, [call.name]), edits)
    for draft in rule.drafts:
        draft.namespace = call.flags.get("namespace") or namespace
        draft.settings = dict(SUSPENDED)
    rule.warn(
        "The graft edits a workload that exists already, so it is imported suspended.",
        "run it with `podgraft apply -g` or `podgraft hook -g`, or store it and set suspend: false",
    )


def _patch(rule: SourceRule, call: Call, prefix: tuple[str, ...]) -> list[PodEdit]:
    try:
        patch = Cursor(load(call.flags.get("patch", "")))
    except InputError:
        raise CannotImportError("its patch is neither JSON nor YAML", "correct it") from None
    patch.check_size()
    kind = call.flags.get("type", "strategic")
    if kind == "json":
        return JsonPatch(rule).edits(patch, prefix)
    if kind not in ("strategic", "merge"):
        raise CannotImportError(f"--type={kind} is no kind of patch", "correct it")
    return (_KubectlMerge if kind == "strategic" else _MergePatch)(rule).edits(
        template_part(patch, prefix, rule)
    )


def _settings(call: Call) -> Iterator[PodEdit]:
    """`set env` and `set image`. Both reach init containers too."""
    for operand in call.operands:
        name, equals, value = operand.partition("=")
        if call.command == "set image" and equals:
            yield PodEdit(Verb.SET, (*_containers(name), "image"), value)
            continue
        variable = ListEntry((("name", name if equals else name.removesuffix("-")),))
        path = (*_containers(call.flags.get("containers", "*")), "env", variable)
        if equals:
            yield PodEdit(Verb.SET, path, {"name": name, "value": value})
        elif name.endswith("-") and name[:-1] and call.command == "set env":
            yield PodEdit(Verb.REMOVE, path)
        else:
            raise CannotImportError(
                f"cannot read the argument {operand}", "name one workload, and write NAME=value"
            )


def _containers(pattern: str) -> Steps:
    if "*" not in pattern:
        return "spec", Picked(lists=("containers", "initContainers"), name=pattern)
    if pattern != "*":
        raise CannotImportError(
            f"kubectl matches {pattern} by other rules than a graft", "name the container"
        )
    return "spec", Picked(lists=CONTAINER_LISTS)
