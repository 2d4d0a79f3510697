"""Last checks of a draft that reads the pod, for what a graft would do otherwise than Kyverno."""

from dataclasses import replace
from typing import Any

from podgraft.convert.grafts.edits import Picked, PodEdit, Verb, terms_in
from podgraft.convert.grafts.formula import ANY_ENTRY, TRUE, Place
from podgraft.convert.grafts.rules import Draft
from podgraft.convert.grafts.sequence import spelt
from podgraft.convert.grafts.spec import spec_of
from podgraft.convert.grafts.terms import Term
from podgraft.convert.kyverno.images import with_image_variable
from podgraft.convert.source import Cursor
from podgraft.engine.graft.model import API_VERSION
from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.engine.inputs import Target
from podgraft.engine.plan import plan

_IMAGES = ("redis", "team/app:1", "docker.io/team/app:1", "quay.io/team/app:1", "localhost:5000/app:1")
_AGAIN = "a second pass would change the pod again, and a graft must give the same pod however often it runs"


def checked(draft: Draft, rule: Cursor) -> Draft:
    """The draft with shorter expressions. Raises CannotImportError."""
    mutate = rule.at("mutate")
    for edit in draft.edits:
        for term in terms_in(edit.value):
            is_data = (
                any(place[0] in ("metadata", "workload") for place in term.reads) or "namespaceO" in term.text
            )
            if (
                is_data
                and "$" in term.text
                and not (term.origin and term.origin[0] == "placeholders")
                and {"env", "args", "command"} & set(edit.path)
            ):
                raise mutate.refuse(
                    "a text with a $ is joined with the pod's metadata, and a graft would escape it"
                )
            if own := next((place for place in edit.places() if _grows(term, place)), None):
                _check_settles(draft, edit, own, mutate)
    draft.edits = [
        edit._replace(value=_shorter(edit.value)) if _in_container(edit) else edit for edit in draft.edits
    ]
    return draft


def _in_container(edit: PodEdit) -> bool:
    return edit.verb is not Verb.ADD_CONTAINER and any(
        isinstance(step, Picked) and step.lists for step in edit.path
    )


def _shorter(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shorter(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_shorter(each) for each in value]
    return replace(value, text=with_image_variable(value.text)) if isinstance(value, Term) else value


def _overlap(one: Place, other: Place) -> bool:
    return all(ANY_ENTRY in pair or pair[0] == pair[1] for pair in zip(one, other, strict=False))


def _grows(term: Term, place: Place) -> bool:
    """Whether the value is built from what it replaces, as a prefix to an image is."""
    builds = any(sign in term.text for sign in (" + ", ".replace(", ".join(", ".split(", ".substring("))
    return builds and any(_overlap(read, place) for read in term.reads)


def _check_settles(draft: Draft, edit: PodEdit, place: Place, mutate: Cursor) -> None:
    """An image is tried out. Any other field needs a condition on it, which can end the growth."""
    if place[-1] != "image":
        conditions = draft.when.reads | edit._replace(value=None).reads()
        if not any(_overlap(read, place) for read in conditions) and " ? null : " not in repr(edit.value):
            raise mutate.refuse(
                f"it builds {spelt(place)} from itself: {_AGAIN}", "test for the result in preconditions"
            )
        return
    spec = spec_of((), TRUE, [edit], cluster=True)
    try:
        graft = parse_graft(
            {
                "apiVersion": API_VERSION,
                "kind": "ClusterGraft",
                "metadata": {"name": "trial"},
                "spec": spec,
            }
        )
    except GraftError:
        # It is refused for that when it is written out.
        return
    for image in _IMAGES:
        containers = {
            field: [{"name": field.lower(), "image": image}] for field in ("containers", "initContainers")
        }
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "trial", "namespace": "trial"},
            "spec": containers,
        }
        if plan([graft], Target(pod)).refused:
            raise mutate.refuse(f"with the image {image}, {_AGAIN}", "use the graft's images field")
