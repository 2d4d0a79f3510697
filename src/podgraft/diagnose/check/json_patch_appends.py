"""Finds kubectl patches that add a list entry again on every run, and writes the Graft to use instead."""

import re

from podgraft.convert.grafts.comparisons import fits
from podgraft.convert.grafts.edits import Picked, Step, Steps
from podgraft.convert.grafts.rules import SourceRule
from podgraft.convert.grafts.spec import spec_of
from podgraft.convert.grafts.terms import WORKLOAD_NAME
from podgraft.convert.kubectl.calls import Call
from podgraft.convert.patches.json_patch import JsonPatch
from podgraft.convert.source import CannotImportError, Cursor
from podgraft.engine.graft.model import API_VERSION, APP
from podgraft.engine.graft.parse import parse_graft
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.fields.shapes import Shape
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, dig, display_name, template_path
from podgraft.manifests.documents import load
from podgraft.manifests.editing.writer import dump
from podgraft.manifests.errors import Location

# Far above a real patch. It keeps the time linear.
_MOST_OPERATIONS = 200
# A number after one of these is a key, such as a port in a ConfigMap of TCP services.
_MAPPINGS = ("annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "stringData")


def append_patch(job: Obj, path: str, call: Call, conditional: bool) -> Finding | None:
    if call.command != "patch" or call.flags.get("type") != "json" or call.has("dry-run"):
        return None
    operations = _operations(call.flags.get("patch", ""))
    appends = [each for each in operations if _is_append(each) and not _makes_room(operations, each)]
    if not appends:
        return None
    lists = ", ".join(dict.fromkeys(append["path"].rsplit("/", 2)[1] for append in appends))
    guarded = conditional or any(operation.get("op") == "test" for operation in operations)
    message = (
        f"This patch adds to {lists} each time it runs, so every retry and every sync leaves a duplicate. "
        "It fails where the list does not exist yet."
    )
    if guarded:
        message = f"This patch adds to {lists} each time it runs. Only its guard keeps duplicates out."
    fix = "check for the entry first, or write the whole list"
    if graft := _graft(job, call, operations):
        fix = f"save this Graft, and run it with `podgraft apply -g` or `podgraft hook -g`:\n{dump(graft)}"
    severity = Severity.NOTE if guarded else Severity.WARNING
    return Finding(Code.APPEND_PATCH, severity, display_name(job), path, message, fix.rstrip("\n"))


def _operations(patch: str) -> list[Obj]:
    try:
        value = load(patch)
    except InputError:
        # As with a variable that stands for a whole value. The paths can still be read.
        paths = re.findall(r"""["'](/[^"'\s]{1,200}/-)["']""", patch) if "add" in patch else []
        return [{"op": "add", "path": path} for path in paths]
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _is_append(operation: Obj) -> bool:
    path = operation.get("path")
    end = re.search(r"/(\w+)/(?:-|\d+)$", path) if isinstance(path, str) else None
    return operation.get("op") == "add" and end is not None and end[1] not in _MAPPINGS


def _makes_room(operations: list[Obj], append: Obj) -> bool:
    """Whether the patch also writes that list anew, or takes an entry out of it."""
    entries = append["path"].rpartition("/")[0]
    for operation in operations[:_MOST_OPERATIONS]:
        verb, path = operation.get("op"), str(operation.get("path"))
        if verb in ("add", "replace") and f"{entries}/".startswith(f"{path}/"):
            return True
        if verb == "remove" and path.rpartition("/")[0] == entries:
            return True
    return False


def _graft(job: Obj, call: Call, operations: list[Obj]) -> Obj | None:
    """None unless a Graft says all that the patch does."""
    prefix = template_path({"kind": call.resource.kind}) if call.resource else None
    if call.resource is None or prefix is None or not call.name:
        return None
    appends = [operation for operation in operations if operation.get("op") != "test"]
    if not all(
        _is_append(each) and each["path"].startswith("/".join(("", *prefix, "spec"))) for each in appends
    ):
        return None
    try:
        edits = _AppendReader(SourceRule("", "", Location("", 0, 0), "")).edits(Cursor(appends), prefix)
        spec = spec_of([call.resource.kind], fits(WORKLOAD_NAME, [call.name]), edits, cluster=False)
    except CannotImportError:
        return None
    # This is advice, not a copy: a new container is better off as a sidecar that starts ahead of the app.
    if any("position" in container for container in spec.get("initContainers", ())):
        return None
    spec.pop("sidecarMode", None)
    spec["match"].pop("os", None)
    metadata = {"name": dig(job, "metadata", "name") or call.name}
    if namespace := call.flags.get("namespace") or dig(job, "metadata", "namespace"):
        metadata["namespace"] = namespace
    graft = {"apiVersion": API_VERSION, "kind": "Graft", "metadata": metadata, "spec": spec}
    try:
        parse_graft(graft)
    except InputError:
        return None
    # A shell variable whose value is not known here would become literal text.
    return None if re.search(r"\$[{\w]", dump(graft)) else graft


class _AppendReader(JsonPatch):
    """Reads a patch as `import` does, but names the first container as a person would."""

    def entry(self, path: Steps, shape: Shape, index: str) -> Step:
        if (path, index) != (("spec", "containers"), "0"):
            raise CannotImportError("it picks an entry by its index")
        return Picked(lists=("containers",), name=APP)
