"""The inputs of the rules of `why`: the user's question, and what was read about one workload."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Struct

from podgraft.diagnose.rollout.evidence import Evidence
from podgraft.diagnose.rollout.pod_revisions import PodRevisions
from podgraft.diagnose.rollout.pod_status import created
from podgraft.diagnose.template_drift import changes_of_each
from podgraft.diagnose.values.surroundings import PlacedRef
from podgraft.diagnose.why.variables import ConfigObjects, Definition, environment
from podgraft.diagnose.wording import some
from podgraft.kube.codes import Code
from podgraft.kube.errors import InputError
from podgraft.kube.fields.diff import Change
from podgraft.kube.fields.paths import Key, Path, Position, format_path
from podgraft.kube.fields.structure import FieldError, check_structure
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, default_container, dig, display_name, pod_template
from podgraft.kube.ownership import declared
from podgraft.kube.pod.service_links import ServiceLink
from podgraft.kube.syntax.versions import Version


class Written(NamedTuple):
    """An object in one of the user's files."""

    object: Obj
    # Empty for standard input.
    file: str
    # `app.yaml:12`, for a position inside the object.
    locate: Callable[[Position], str]


class Question(Struct, frozen=True, kw_only=True):
    """What the user asked for on the command line, apart from the workload."""

    variable: str = ""
    container: str = ""
    # The workloads, ConfigMaps and Secrets in the files. None if no file was given.
    written: Sequence[Written] | None = None
    look_inside: bool = False
    # Every workload is asked, so none is at fault merely for lacking or overriding the variable.
    is_sweep: bool = False


class Inside(Struct, frozen=True):
    """What was read in one running container. Any of it may be a Secret's value."""

    pod: Obj
    container: Obj
    environment: Mapping[str, str]
    # The files mounted with `subPath`, by their path in the container.
    files: Mapping[str, bytes]

    def __repr__(self) -> str:
        return f"Inside({display_name(self.pod)})"


class WhyInputs(Struct, frozen=True, kw_only=True, dict=True):
    """The question, and all that was read about one workload to answer it."""

    question: Question
    evidence: Evidence
    by_revision: PodRevisions
    # The container whose variable is followed.
    container: str
    # The pod that was asked about. The workload is then its owner, if that has a template.
    pod: Obj | None = None
    # The workload as the files have it.
    file: Written | None = None
    configs: ConfigObjects = {}
    # Workloads of the same kind and name in other namespaces.
    namesakes: Sequence[Obj] = ()
    # ConfigMaps and Secrets, in any namespace, whose names start like that of one which is absent.
    similar_sources: Sequence[PlacedRef] = ()
    # The variables that the namespace's Services give, if those were needed and could be read.
    links: Mapping[str, ServiceLink] | None = None
    # MutatingWebhookConfigurations, if they were needed and could be read.
    webhooks: Sequence[Obj] | None = None
    # MutatingAdmissionPolicies, likewise.
    policies: Sequence[Obj] | None = None
    # The stored Grafts of the namespace and the ClusterGrafts, if podgraft's webhook is registered.
    grafts: Sequence[Obj] = ()
    # What one or two dry runs made of a pod from the template, or of the pod itself if it has none.
    new_pods: Sequence[Obj] = ()
    # The API server's refusal of that dry run, if a controller would be refused too.
    new_pod_refusal: str = ""
    # What a dry run made of the first of `current_pods`, submitted again with its sidecars.
    readmitted: Obj | None = None
    namespace_labels: Mapping[str, str] | None = None
    # The API server's answer to an update of `pod` that changes nothing, if it refused.
    update_refusal: str = ""
    # The API server's, if the file has something that it may have refused.
    version: Version | None = None
    insides: Sequence[Inside] = ()
    # What `live/status` has found about the grafts.
    graft_findings: Sequence[Finding] = ()
    # `not-checked` notes.
    gaps: Sequence[Finding] = ()

    @property
    def workload(self) -> Obj:
        return self.evidence.workload

    @property
    def variable(self) -> str:
        return self.question.variable

    @property
    def template(self) -> Obj:
        return pod_template(self.workload) or {}

    @cached_property
    def pods(self) -> list[Obj]:
        """The pods to look at. A Job that has ended is judged by its last one."""
        if self.pod is not None:
            return [self.pod]
        active = self.by_revision.current + self.by_revision.stale
        is_batch = self.workload["kind"] in ("Job", "CronJob")
        return active or (sorted(self.by_revision.ended, key=created)[-1:] if is_batch else [])

    @cached_property
    def current_pods(self) -> list[Obj]:
        """Those of `pods` that were made from the template as it is now."""
        if self.workload["kind"] == "Job":
            return self.pods
        current = {pod["metadata"]["uid"] for pod in self.by_revision.current}
        return [pod for pod in self.pods if pod["metadata"]["uid"] in current]

    @cached_property
    def origin(self) -> Obj | None:
        """What the pods were made from. For a pod with no template, only kubectl's last applied copy says."""
        if self.workload["kind"] != "Pod":
            return self.workload
        applied = last_applied(self.workload)
        return applied and {**applied, "kind": "Pod"}

    @cached_property
    def admitted(self) -> list[tuple[Obj, list[Change]]]:
        """Each of `current_pods` with what admission changed in it. Empty if their origin is unknown."""
        origin = self.origin
        return list(changes_of_each(origin, self.current_pods)) if origin else []

    @cached_property
    def variable_path(self) -> Path:
        holders = (self.template, *self.pods[:1])
        lists = (
            field for held in holders for field, entry in containers(held) if entry["name"] == self.container
        )
        return ("spec", next(lists, "containers"), Key(self.container), "env", Key(self.variable))

    def definitions(self, holder: Obj | None, configs: ConfigObjects | None = None) -> list[Definition]:
        """The variable's definitions in a template or a pod."""
        container = container_named(holder, self.container) or {}
        if configs is not None:
            return environment(container, configs, self.variable)[self.variable]
        # Hundreds of pods share one environment, which may draw on thousands of keys.
        key = msgspec.json.encode([container.get("env"), container.get("envFrom")])
        if key not in self._known_definitions:
            self._known_definitions[key] = self.definitions(holder, self.configs)
        return self._known_definitions[key]

    @cached_property
    def _known_definitions(self) -> dict[bytes, list[Definition]]:
        return {}

    def finding(
        self, code: Code, severity: Severity, message: str, fix: str = "", path: Path = ()
    ) -> Finding:
        return Finding(code, severity, display_name(self.workload), format_path(path), message, fix)


def container_named(holder: Obj | None, name: str) -> Obj | None:
    return next((entry for _, entry in containers(holder or {}) if entry.get("name") == name), None)


def container_asked(inputs: WhyInputs) -> str:
    """The container that was named, or else the default one. A sweep takes one that has the variable."""
    holders = [inputs.template, (inputs.file and pod_template(inputs.file.object)) or {}, *inputs.pods[:1]]
    names = [container["name"] for holder in holders for _, container in containers(holder)]
    asked = inputs.question.container
    if inputs.question.is_sweep and asked not in names:
        having = (
            entry for _, entry in containers(inputs.template) if inputs.variable in environment(entry, {})
        )
        asked = next(having, {}).get("name", "") if inputs.variable else ""
    if asked and asked not in names:
        raise InputError(
            f"{display_name(inputs.workload)} has no container {asked}. It has {some(names, 10)}"
        )
    return asked or str(dig(default_container(inputs.template), "name"))


def last_applied(workload: Obj) -> Obj | None:
    """The template in the copy that client-side apply keeps. None if that is absent or malformed."""
    try:
        if (template := pod_template(declared.last_applied(workload) or {})) is not None:
            check_structure(template)
    except (FieldError, RecursionError):
        return None
    return template
