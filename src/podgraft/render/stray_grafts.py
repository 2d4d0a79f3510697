"""Finds files of grafts that were named as manifests, as the shell does with `-g grafts/*.yaml`."""

from collections.abc import Iterator, Sequence

from podgraft.engine.graft.model import API_VERSION, GRAFT_KINDS, Graft
from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import dig
from podgraft.manifests.documents import split
from podgraft.manifests.errors import Location
from podgraft.manifests.files import STDIN, ManifestFile


def stray_grafts(files: Sequence[ManifestFile], given: Sequence[Graft]) -> Iterator[tuple[Location, Finding]]:
    """A warning for each graft that is not applied, in a named file that holds nothing but grafts."""
    applied = {str(graft.id) for graft in given}
    for file in files:
        if file.in_directory or file.name == STDIN or API_VERSION not in file.text:
            continue
        objects = [located for document in split(file) for located in document.contents()]
        if not all(dig(located.object, "kind") in GRAFT_KINDS for located in objects):
            continue
        for located in objects:
            name = f"{located.object['kind']}/{dig(located.object, 'metadata', 'name')}"
            if name not in applied:
                message = "Its file was given as a manifest, so it is passed on and not applied"
                fix = "put -g before each file of grafts, or give -g their directory"
                yield located.locate(), Finding(Code.NOT_APPLIED, Severity.WARNING, name, "", message, fix)
