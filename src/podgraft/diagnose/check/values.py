"""Asks the value rules of the workloads in a set of files, with the other objects in them as surroundings."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress

from podgraft.diagnose.check.located_findings import LocatedFinding, in_template
from podgraft.diagnose.pod_sources import (
    sources_of,
    without_hash,
)
from podgraft.diagnose.template_rules import unresolved_references
from podgraft.diagnose.values import links, merge_keys, references, shell_syntax, whitespace
from podgraft.diagnose.values.surroundings import PlacedRef, Surroundings
from podgraft.diagnose.wording import name_of, namespace_of
from podgraft.kube.config import ConfigRef, config_data
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, pod_template
from podgraft.kube.pod.service_links import ServiceLink, service_links
from podgraft.manifests.documents import Located

SURROUNDING_KINDS = ("ConfigMap", "Secret", "Service")


class ValueCheck:
    """Add every object, then ask for the findings: a workload may come before the objects that it uses."""

    def __init__(self) -> None:
        self._workloads: list[tuple[Located, Obj | None]] = []
        # By kind and name, then by namespace.
        self._configs: dict[ConfigRef, dict[str, Obj]] = {}
        # By the name that each would have without kustomize's hash.
        self._by_stem: dict[str, list[PlacedRef]] = {}
        self._links: dict[str, dict[str, ServiceLink]] = {}

    def add_workload(self, located: Located, built: Obj | None) -> None:
        """`built` is the workload with the variables that a later build adds. None if they are unknown."""
        self._workloads.append((located, built))

    def add_surrounding(self, obj: Obj) -> None:
        """One of `SURROUNDING_KINDS`. One that still holds a template's placeholders is passed over."""
        ref, namespace = ConfigRef(obj["kind"], name_of(obj)), namespace_of(obj)
        if obj.get("apiVersion") != "v1":
            return
        if ref.kind == "Service":
            self._links.setdefault(namespace, {}).update(service_links([obj]))
            return
        # The values of a file that SOPS has encrypted are not the real ones.
        if "sops" in obj:
            obj = {key: value for key, value in obj.items() if key not in ("data", "stringData")}
        with suppress(InputError):
            config_data(obj)
            self._configs.setdefault(ref, {})[namespace] = obj
            self._by_stem.setdefault(without_hash(ref.name), []).append(PlacedRef(ref, namespace))

    def findings(self) -> Iterator[tuple[Located, LocatedFinding]]:
        for located, built in self._workloads:
            obj, around = located.object, self._surroundings(located.object)
            for finding in (
                *(unresolved_references(built, links=around.links) if built else ()),
                *shell_syntax.unexpanded(obj, around),
                *whitespace.stray_whitespace(obj, around),
                *(links.links_used_as_numbers(built, around) if built else ()),
                *references.missed_hashes(obj, around),
                *references.unusable_pull_secrets(obj, around),
                *merge_keys.shared_merge_keys(obj),
            ):
                yield located, in_template(located, finding)

    def _surroundings(self, obj: Obj) -> Surroundings:
        """An object that names no namespace may go to any."""
        namespace = namespace_of(obj)
        configs, nearby = {}, []
        for ref in set(sources_of(pod_template(obj) or {})):
            held = self._configs.get(ref, {})
            anywhere = None if namespace else next(iter(held.values()), None)
            if config := held.get(namespace) or held.get("") or anywhere:
                configs[ref] = config
            nearby += [*(PlacedRef(ref, there) for there in held), *self._by_stem.get(ref.name, ())]
        known = ChainMap(self._links.get(namespace, {}), self._links.get("", {}))
        return Surroundings(configs=configs, nearby=nearby, links=known)
