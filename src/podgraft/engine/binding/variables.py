"""The values of the CEL variables for one object."""

from podgraft.engine.context import PlanContext
from podgraft.engine.record.format import RECORD
from podgraft.kube.objects import Obj, controller_of, dig
from podgraft.kube.ownership.declared import LAST_APPLIED
from podgraft.kube.syntax.images import full_name

# These change with every write of a workload. A value made from one would start rollouts without end.
_BOOKKEEPING = (
    RECORD,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    LAST_APPLIED,
    "rollout.argoproj.io/revision",
)


class Variables(dict[str, object]):
    """The variables that all expressions share. Each is made when an expression first reads it."""

    def __init__(self, context: PlanContext, template: Obj, params: object) -> None:
        super().__init__(params=params)
        self._context, self._template = context, template

    def for_template(self, template: Obj) -> "Variables":
        """The variables as they would be if the object had this template."""
        return Variables(self._context, template, self["params"])

    def __missing__(self, name: str) -> object:
        if name == "pod":
            self[name] = _pod(self._template)
        elif name == "workload":
            self[name] = _workload(self._context, self._template)
        else:
            self[name] = _namespace(self._context)
        return self[name]


def image_parts(image: str) -> dict[str, str]:
    """The variable `image`. All but `rest` are as the runtime reads the name."""
    registry, _, path = full_name(image).partition("/")
    name, _, digest = path.partition("@")
    repository, _, tag = name.partition(":")
    first, slash, rest = image.partition("/")
    return {
        "registry": registry,
        "repository": repository,
        "tag": tag or ("" if digest else "latest"),
        "digest": digest,
        "rest": rest if slash and first in (registry, "index.docker.io") else image,
    }


def _maps(metadata: Obj | None) -> Obj:
    return {field: dig(metadata, field) or {} for field in ("labels", "annotations")}


def _pod(template: Obj) -> Obj:
    metadata = template.get("metadata") or {}
    # The list of field managers holds the time, and a null counts as absent.
    return {
        "metadata": metadata | _maps(metadata) | {"managedFields": None},
        "spec": template.get("spec") or {},
    }


def _workload(context: PlanContext, template: Obj) -> Obj:
    """A Pod does not know its workload's labels and annotations, so reading them fails for it."""
    obj, subject = context.target.object, context.subject
    metadata: Obj = {"name": subject.name, "namespace": subject.namespace}
    if not (context.is_pod and controller_of(obj)):
        metadata |= _maps((template if context.is_pod else obj).get("metadata"))
        metadata["annotations"] = {k: v for k, v in metadata["annotations"].items() if k not in _BOOKKEEPING}
    return {"kind": subject.kind, "metadata": metadata}


def _namespace(context: PlanContext) -> Obj:
    facts = context.facts
    labels, annotations = dict(facts.namespace_labels or {}), dict(facts.namespace_annotations or {})
    return {"metadata": {"name": context.subject.namespace, "labels": labels, "annotations": annotations}}
