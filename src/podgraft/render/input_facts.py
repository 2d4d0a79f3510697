"""Finds an object's `Facts` elsewhere in the input: its Namespace, and the config that it uses."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from podgraft.engine.graft.model import Graft
from podgraft.engine.inputs import Facts
from podgraft.engine.merge.env_sources import reads_configs
from podgraft.kube.config import ConfigData, ConfigRef, config_data
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import Located, split
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.files import ManifestFile


class InputFacts:
    """Collects the input's Namespaces, ConfigMaps and Secrets before grafting, if a graft needs them."""

    def __init__(self, files: Iterable[ManifestFile], grafts: Sequence[Graft], facts: Facts) -> None:
        self._facts = facts
        # The labels and the annotations of each.
        self._namespaces: dict[str | None, list[Obj]] = {}
        self._configs: dict[str | None, dict[ConfigRef, ConfigData | None]] = {}
        self._unreadable: dict[tuple[str | None, ConfigRef], ManifestError] = {}
        asks = any(graft.match.namespace_selector or graft.reads_namespace for graft in grafts)
        kinds = {"Namespace"} if asks else set()
        self._needs_digests = any(graft.restart_on_config_change for graft in grafts)
        if any(map(reads_configs, grafts)):
            kinds |= {"ConfigMap", "Secret"}
        for file in files if kinds else ():
            for document in split(file):
                for located in document.objects() if document.may_hold(kinds) else ():
                    if located.object["kind"] in kinds and located.object.get("apiVersion") in ("v1", None):
                        self._learn(located)

    def _learn(self, located: Located) -> None:
        obj = located.object
        name = str(dig(obj, "metadata", "name"))
        if obj["kind"] == "Namespace":
            self._namespaces[name] = [_mapping(located, field) for field in ("labels", "annotations")]
            return
        namespace, ref = self._namespace_of(obj), ConfigRef(obj["kind"], name)
        try:
            self._configs.setdefault(namespace, {})[ref] = config_data(obj)
        except InputError as error:
            # Encrypted or templated Secrets are common in Git, and matter only to a pod that uses them.
            self._unreadable[namespace, ref] = ManifestError(located.locate(), str(error))

    def facts_for(self, obj: Obj) -> Facts:
        if not (self._namespaces or self._configs):
            return self._facts
        namespace = self._namespace_of(obj)
        labels, annotations = self._namespaces.get(namespace) or (self._facts.namespace_labels, None)
        configs = self._configs.get(namespace, {})
        return replace(
            self._facts, namespace_labels=labels, namespace_annotations=annotations, configs=configs
        )

    def check_readable(self, obj: Obj, missed: Iterable[ConfigRef]) -> None:
        """Raise if a source that a digest needs is in the input, but malformed."""
        for ref in missed if self._needs_digests else ():
            if error := self._unreadable.get((self._namespace_of(obj), ref)):
                raise error

    def _namespace_of(self, obj: Obj) -> str | None:
        namespace = dig(obj, "metadata", "namespace")
        return str(namespace) if namespace else self._facts.namespace


def _mapping(located: Located, field: str) -> Obj:
    values = dig(located.object, "metadata", field) or {}
    if not isinstance(values, dict):
        raise ManifestError(located.locate(("metadata", field)), f"{field} must be a mapping")
    return values
