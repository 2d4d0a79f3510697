"""Runs every rule of `check` on every object in a set of files."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from podgraft.convert.kubectl.calls import Call, ResourceFinder, parse_call
from podgraft.convert.kubectl.shell import KubectlLine, kubectl_lines
from podgraft.diagnose import template_rules
from podgraft.diagnose.check.floating_images import floating_image
from podgraft.diagnose.check.located_findings import LocatedFinding, at, in_script, in_template, is_silenced
from podgraft.diagnose.check.rights import RBAC_KINDS, Rights
from podgraft.diagnose.check.unbuilt import LaterEdits, later_edits
from podgraft.diagnose.check.validity import invalid_pod
from podgraft.diagnose.check.values import SURROUNDING_KINDS, ValueCheck
from podgraft.diagnose.removed_apis import REMOVED, removed_api
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.kube.admission.updates import FROZEN_KINDS
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Key, Position, format_path, put
from podgraft.kube.fields.shapes import ANY
from podgraft.kube.fields.structure import FieldError, check_structure
from podgraft.kube.findings import Action, Finding, Result, Severity
from podgraft.kube.objects import (
    CONTAINER_LISTS,
    TARGET_KINDS,
    Obj,
    dig,
    display_name,
    pod_template,
    template_path,
)
from podgraft.kube.syntax.versions import Version
from podgraft.manifests.documents import HELM_TEMPLATE, Document, Located, missing_separators, split
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.files import ManifestFile
from podgraft.manifests.kustomize import Kustomization

_GRAFT_KINDS = ("Graft", "ClusterGraft")
_KINDS = {*TARGET_KINDS, *RBAC_KINDS, *SURROUNDING_KINDS, *_GRAFT_KINDS, *(kind for _, kind in REMOVED)}


class Check:
    """Collects the findings for a set of files: `add` each, then call `finish`.

    A document that cannot be read does not stop the others.
    """

    def __init__(
        self,
        version: Version,
        find_resource: ResourceFinder,
        old: Iterable[Located] = (),
        *,
        allow_unknown_fields: bool = False,
    ) -> None:
        self.objects = 0
        self.errors: list[ManifestError] = []
        # What the API server will do with each Pod or Job that has an old version.
        self.results: list[Result] = []
        self._version = version
        self._find_resource = find_resource
        self._allow_unknown_fields = allow_unknown_fields
        # The kustomizations that read the file at hand.
        self._builds: Sequence[Kustomization] = ()
        self._spots: dict[str, list[LocatedFinding]] = {}
        self._rights = Rights()
        self._values = ValueCheck()
        # Their roles may be in a later file.
        self._calls: list[tuple[Located, Position, KubectlLine, str, Call]] = []
        self._old: dict[tuple[str, str], list[Obj]] = {}
        for located in filter(_is_frozen, old):
            if fault := _structure_fault(located.object, strict=True):
                raise located.error(fault)
            self._old.setdefault((located.object["kind"], name_of(located.object)), []).append(located.object)

    def add(
        self, file: ManifestFile, *, only_manifests: bool = False, builds: Sequence[Kustomization] = ()
    ) -> None:
        """With `only_manifests`, it is no error if the file is a Helm template or some other YAML."""
        self._spots[file.name], self._builds = [], builds
        errors = list(self._read(replace(file, in_directory=True) if only_manifests else file))
        is_other = "kind" not in file.text or any(error.cause == HELM_TEMPLATE for error in errors)
        if not (only_manifests and is_other):
            self.errors += errors

    def _read(self, file: ManifestFile) -> Iterator[ManifestError]:
        try:
            yield from missing_separators(file)
            for document in split(file):
                try:
                    self._document(document)
                except ManifestError as error:
                    yield error
        except ManifestError as error:
            yield error

    def _document(self, document: Document) -> None:
        if not document.may_hold(_KINDS):
            document.check()
            self.objects += 1
            return
        for located in document.objects():
            self.objects += 1
            self._keep(located, self._object(located))

    def finish(self) -> list[LocatedFinding]:
        """The findings, by file and line."""
        for located, position, line, path, call in self._calls:
            if finding := self._rights.missing_rbac(located.object, path, call):
                self._keep(located, [_on_line(located, position, line, finding)])
        for located, spot in self._values.findings():
            self._keep(located, [spot])
        return [spot for spots in self._spots.values() for spot in sorted(spots, key=lambda s: s.location)]

    def _keep(self, located: Located, spots: Iterable[LocatedFinding]) -> None:
        file = located.document.file
        self._spots[file.name] += [spot for spot in dict.fromkeys(spots) if not is_silenced(spot, file.text)]

    def _object(self, located: Located) -> Iterator[LocatedFinding]:
        obj = located.object
        if finding := removed_api(obj, self._version):
            yield at(located, ("apiVersion",), finding)
        if obj["kind"] in RBAC_KINDS:
            self._rights.add(obj)
        elif obj["kind"] in SURROUNDING_KINDS:
            self._values.add_surrounding(obj)
        elif obj["kind"] in _GRAFT_KINDS and str(obj.get("apiVersion")).startswith("podgraft."):
            from podgraft.manifests.grafts import parse_located

            parse_located(located, allow_unknown_fields=self._allow_unknown_fields)
        elif pod_template(obj) is not None and not _is_merge_patch(located):
            yield from self._workload(located)

    def _workload(self, located: Located) -> Iterator[LocatedFinding]:
        obj, version = located.object, self._version
        if fault := _structure_fault(obj):
            if "env" not in fault.path:
                raise located.error(fault)
            path = format_path(fault.path[len(template_path(obj) or ()) :])
            message = f"The API server refuses this: {fault.reason}."
            yield at(
                located,
                fault.path,
                Finding(Code.INVALID_ENV, Severity.ERROR, display_name(obj), path, message),
            )
            return
        later = later_edits(obj, self._builds)
        yield from invalid_pod(located, version, later, allow_unknown=self._allow_unknown_fields)
        self._values.add_workload(located, None if later.adds else _with_variables(obj, later))
        for finding in chain(
            template_rules.duplicate_env(obj),
            template_rules.duplicate_tolerations(obj),
            () if later.adds and not _has_images(obj) else template_rules.init_never_ends(obj),
            template_rules.sidecar_unsupported(obj, version),
        ):
            yield in_template(located, finding)
        for finding in template_rules.on_delete(obj):
            strategy = ("spec", "updateStrategy", "type")
            yield at(located, strategy if finding.severity is Severity.NOTE else ("apiVersion",), finding)
        yield from self._containers(located, later)
        if self._old:
            yield from self._update(located)

    def _containers(self, located: Located, later: LaterEdits) -> Iterator[LocatedFinding]:
        obj = located.object
        spec = (pod_template(obj) or {}).get("spec") or {}
        for field in CONTAINER_LISTS:
            for index, container in enumerate(spec.get(field) or ()):
                lines = list(kubectl_lines(container))
                finding = floating_image(obj, field, container, runs_kubectl=bool(lines))
                if finding and not later.pins(container["image"]):
                    yield in_template(located, finding)
                for line in lines:
                    from podgraft.diagnose.check.json_patch_appends import append_patch

                    position = (*(template_path(obj) or ()), "spec", field, index, *line.position)
                    path = format_path(("spec", field, Key(container["name"]), line.position[0]))
                    call = parse_call(line.words, self._find_resource)
                    self._calls.append((located, position, line, path, call))
                    if finding := append_patch(obj, path, call, line.conditional):
                        yield _on_line(located, position, line, finding)

    def _update(self, located: Located) -> Iterator[LocatedFinding]:
        from podgraft.diagnose.check.against import Update

        obj, namespace = located.object, namespace_of(located.object)
        namesakes = self._old.get((obj["kind"], name_of(obj)), []) if name_of(obj) else []
        matches = [old for old in namesakes if namespace_of(old) == namespace]
        matches = matches or [old for old in namesakes if not (namespace and namespace_of(old))]
        if not matches:
            return
        # The API server does not even decode such a value, so its rules for updates never meet one.
        if fault := _structure_fault(obj, strict=True):
            raise located.error(fault)
        update = Update(matches[-1], obj, self._version)
        spots = [in_template(located, finding) for finding in update.in_template()]
        spots += [at(located, tuple(each.path.split(".")), each) for each in update.in_job()]
        action = (
            Action.REFUSED if spots else Action.CHANGED if update.changes_anything() else Action.UNCHANGED
        )
        self.results.append(Result(display_name(obj), action))
        yield from spots


def _with_variables(obj: Obj, later: LaterEdits) -> Obj:
    """The object as if each container defined the variables that kustomize fills in."""
    path = (*(template_path(obj) or ()), "spec")
    defined = [{"name": name} for name in later.variables]
    for field in CONTAINER_LISTS if defined else ():
        given = [
            {**each, "env": [*defined, *(each.get("env") or ())]} for each in dig(obj, *path, field) or ()
        ]
        obj = put(obj, (*path, field), given, ANY)
    return obj


def _has_images(obj: Obj) -> bool:
    """A container with no image is a patch for one that is defined elsewhere."""
    return all(each.get("image") for each in dig(pod_template(obj), "spec", "initContainers") or ())


def _is_frozen(located: Located) -> bool:
    return located.object["kind"] in FROZEN_KINDS and pod_template(located.object) is not None


def _is_merge_patch(located: Located) -> bool:
    """A kustomize patch looks like a workload, and the API server never sees its directives."""

    def has_directive(value: object) -> bool:
        if isinstance(value, dict):
            return "$patch" in value or any(map(has_directive, value.values()))
        return isinstance(value, list) and any(map(has_directive, value))

    return "$patch" in located.document.text and has_directive(located.object)


def _structure_fault(obj: Obj, *, strict: bool = False) -> FieldError | None:
    try:
        check_structure(pod_template(obj), path=template_path(obj) or (), strict=strict)
    except FieldError as error:
        return error
    return None


def _on_line(located: Located, position: Position, line: KubectlLine, finding: Finding) -> LocatedFinding:
    if line.offset is None:
        return at(located, position, finding)
    return in_script(located, position, line.offset, finding)
