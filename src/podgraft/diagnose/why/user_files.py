"""Takes from the user's files the objects that `why -f` compares with the cluster, and checks them."""

from collections.abc import Iterable

from podgraft.diagnose.why.inputs import Written
from podgraft.kube.config import config_data
from podgraft.kube.errors import InputError
from podgraft.kube.fields.paths import Position
from podgraft.kube.fields.structure import FieldError, check_workload
from podgraft.kube.objects import VIEW_PATH, qualified_kind, template_path
from podgraft.kube.other_kinds import find_templates, is_other_kind, view_of
from podgraft.manifests.documents import Located
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.files import STDIN


def written_objects(objects: Iterable[Located]) -> list[Written]:
    """Raises ManifestError for one that is malformed."""
    return [_checked(view) for found in objects for view in _relevant(found)]


def _relevant(found: Located) -> list[Located]:
    """The object if it is a workload, ConfigMap or Secret, or else a view of each of its templates."""
    obj = found.object
    if template_path(obj) is not None or obj.get("kind") in ("ConfigMap", "Secret"):
        return [found]
    positions = find_templates(obj, with_images=True) if is_other_kind(qualified_kind(obj)) else ()
    return [found._replace(object=view_of(obj, position)) for position in positions]


def _checked(found: Located) -> Written:

    def locate(position: Position) -> str:
        # A view spells a list's index as text.
        depth = len(found.object.get(VIEW_PATH, ()))
        steps = (int(step) if str(step).isdecimal() else step for step in position[:depth])
        location = found.locate((*steps, *position[depth:]))
        return f"{location.file}:{location.line}"

    try:
        if template_path(found.object) is None:
            config_data(found.object)
        else:
            check_workload(found.object)
    except InputError as error:
        inside = error.path if isinstance(error, FieldError) else ()
        raise ManifestError(found.locate(inside), str(error)) from None
    name = found.document.file.name
    return Written(found.object, "" if name == STDIN else name, locate)
