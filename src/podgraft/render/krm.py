"""Finds the graft when kustomize or kpt run podgraft as a KRM function, and send it a ResourceList."""

from podgraft.engine.graft.model import API_VERSION, GRAFT_KINDS, Graft
from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.kube.objects import dig, display_name
from podgraft.manifests.documents import split
from podgraft.manifests.errors import ManifestError
from podgraft.manifests.files import ManifestFile


def function_graft(file: ManifestFile, *, allow_unknown_fields: bool) -> Graft | None:
    """The graft that is the `functionConfig` of the ResourceList in `file`, if there is one."""
    if "functionConfig" not in file.text:
        return None
    document = next((document for document in split(file) if document.value is not None), None)
    if document is None or dig(document.value, "kind") != "ResourceList":
        return None
    config = document.value.get("functionConfig")
    if dig(config, "kind") not in GRAFT_KINDS and dig(config, "apiVersion") != API_VERSION:
        return None
    try:
        return parse_graft(config, allow_unknown_fields=allow_unknown_fields)
    except GraftError as error:
        # The line is one of kustomize's own stream, so the graft's name is the better guide.
        place = document.locate(("functionConfig", *error.path), key=True)
        raise ManifestError(place, f"{display_name(config)}: {error}") from None
