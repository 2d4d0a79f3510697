"""The objects that a kustomization builds, as far as local files tell: their names, labels and containers."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from podgraft.convert.source import Cursor
from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import Located, split
from podgraft.manifests.files import ManifestFile

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# In the order in which kustomize applies them.
PATCH_FIELDS = ("patchesStrategicMerge", "patches", "patchesJson6902")
# Gives a file, or a directory's kustomization. None if there is none.
FileOpener = Callable[[str], ManifestFile | None]

_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}
# These can add, rename or change any object.
_OPAQUE = ("components", "generators", "helmCharts", "replacements", "transformers")
_MOST_KUSTOMIZATIONS = 200


@dataclass
class BuiltObject:
    """One object on its way through the kustomizations."""

    # As its file has it.
    obj: Obj
    # A patch finds it by its first and by its present name and namespace.
    name: str
    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    # Whether a base may have patched it, so that `obj` is not to be trusted in detail.
    patched: bool = False
    # Whether an earlier patch has edited its own labels or annotations.
    relabelled: bool = False
    # Whether its name gets a hash at the end of the build.
    hashed: bool = False
    # By the name of a list, the lowest index from which imported patches have moved its entries.
    moved: dict[str, int] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return str(self.obj.get("kind"))

    @property
    def names(self) -> tuple[str, str]:
        return str(dig(self.obj, "metadata", "name")), self.name


class Inventory:
    """Reads a kustomization's resources, and those of its bases."""

    def __init__(self, open_file: FileOpener) -> None:
        self._open_file, self._read = open_file, 0
        # What podgraft cannot look into, such as a remote base.
        self.unseen: list[str] = []
        # The names of the bases' `vars`, which kustomize fills in at the end of the whole build.
        self.variables: list[str] = []

    def open(self, located: Located, path: Cursor) -> ManifestFile | None:
        return self._open_file(os.path.join(os.path.dirname(located.document.file.name), path.text()))

    def before_patches(self, located: Located) -> list[BuiltObject]:
        """The objects as the kustomization's own patches meet them."""
        spec, objects = Cursor(located.object), []
        self._read += 1
        if self._read > _MOST_KUSTOMIZATIONS:
            raise spec.refuse(
                f"it has more than {_MOST_KUSTOMIZATIONS} bases, or they form a circle", "correct it"
            )
        for entry in (*spec.at("resources").entries(), *spec.at("bases").entries()):
            file = self.open(located, entry)
            self.unseen += [] if file else [entry.text()]
            for each in (each for document in (split(file) if file else ()) for each in document.contents()):
                objects += self._built(each) if is_kustomization(each) else [_as_read(each.object)]
        for generator, kind in _GENERATORS.items():
            for entry in spec.at(generator).entries():
                options = (
                    dig(holder.value, *path, "disableNameSuffixHash")
                    for holder, path in ((entry, ["options"]), (spec, ["generatorOptions"]))
                )
                objects.append(_as_read({"kind": kind, "metadata": {"name": entry.at("name").text()}}))
                objects[-1].hashed = not any(options)
        if opaque := [name for name in _OPAQUE if spec.at(name).value]:
            self.unseen += opaque
            for built in objects:
                built.patched = built.patched or opaque != ["helmCharts"]
        return objects

    def _built(self, located: Located) -> list[BuiltObject]:
        spec, objects = Cursor(located.object), self.before_patches(located)
        self.variables += [entry.at("name").text() for entry in spec.at("vars").entries()]
        for each in objects:
            each.name = final_name(spec, each.name)
            each.namespace = spec.at("namespace").text() or each.namespace
            each.labels |= common_labels(spec)
            each.annotations |= _texts(spec.at("commonAnnotations").value)
            each.patched = each.patched or any(spec.at(name).value for name in PATCH_FIELDS)
        return objects


def is_kustomization(located: Located) -> bool:
    if not isinstance(located.object, dict):
        return False
    if "kind" in located.object:
        version = str(located.object.get("apiVersion", "kustomize.config.k8s.io/"))
        return version.startswith("kustomize.config.k8s.io/")
    return os.path.basename(located.document.file.name) in FILE_NAMES


def final_name(spec: Cursor, name: str) -> str:
    return f"{spec.at('namePrefix').text()}{name}{spec.at('nameSuffix').text()}"


def common_labels(spec: Cursor) -> dict[str, str]:
    pairs = [spec.at("commonLabels"), *(entry.at("pairs") for entry in spec.at("labels").entries())]
    return {key: value for each in pairs for key, value in _texts(each.value).items()}


def labels_selectors(spec: Cursor) -> bool:
    """Whether the kustomization adds its labels to label selectors, such as those of a pod's affinity."""
    listed = spec.at("labels").entries()
    return bool(spec.at("commonLabels").value) or any(each.at("includeSelectors").value for each in listed)


def _texts(pairs: object) -> dict[str, str]:
    return {str(key): str(value) for key, value in pairs.items()} if isinstance(pairs, dict) else {}


def _as_read(obj: object) -> BuiltObject:
    name, namespace, labels, annotations = (
        dig(obj, "metadata", key) for key in ("name", "namespace", "labels", "annotations")
    )
    return BuiltObject(
        obj if isinstance(obj, dict) else {},
        str(name),
        str(namespace or ""),
        _texts(labels),
        _texts(annotations),
    )
