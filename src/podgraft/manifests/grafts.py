"""Grafts read from files, with each mistake traced to its line."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import structs

from podgraft.engine.graft.model import API_VERSION, GRAFT_KINDS, Graft, Source
from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.kube.errors import InputError
from podgraft.kube.objects import dig
from podgraft.manifests.documents import Located, split
from podgraft.manifests.errors import Location, ManifestError
from podgraft.manifests.files import STDIN, ManifestFile, read_files
from podgraft.manifests.graft_lines import line_of
from podgraft.manifests.nodes import repeated_key


def read_grafts(
    paths: Iterable[str], *, source: Source = Source.CLI, allow_unknown_fields: bool = False
) -> list[Graft]:
    """The grafts in files, directories or `-`. Only a directory may hold other things too."""
    places: dict[Location, Graft] = {}
    for path in paths:
        found = [located for file in read_files([path]) for located in _candidates(file)]
        if not found:
            raise InputError(f"{STDIN if path == '-' else path}: there is no Graft or ClusterGraft in it")
        for located in found:
            graft = parse_located(located, source=source, allow_unknown_fields=allow_unknown_fields)
            twin = next((place for place, other in places.items() if clash(graft, other)), None)
            if twin is None:
                places[located.locate()] = graft
            elif places[twin].raw != graft.raw:
                cause = f"{graft.id} is also defined at {twin}: give each graft its own name"
                raise ManifestError(located.locate(("metadata", "name")), cause)
    return list(places.values())


def parse_located(
    located: Located, *, source: Source = Source.CLI, allow_unknown_fields: bool = False
) -> Graft:
    """Parse one graft. Unlike in a manifest, a repeated key is an error: it would drop settings unseen."""
    node = located.node()
    if node is not None and (key := repeated_key(node)):
        cause = f"the key {key.value!r} is written twice here, and only the last would count: join the two"
        raise located.document.error_at(key.start, cause)
    try:
        graft = parse_graft(located.object, source=source, allow_unknown_fields=allow_unknown_fields)
    except GraftError as error:
        raise located.error(error) from None
    return structs.replace(graft, line_of=partial(line_of, located))


def clash(a: Graft, b: Graft) -> bool:
    """Whether two grafts could reach one object under one name."""
    return a.id == b.id and (a.namespace == b.namespace or None in (a.namespace, b.namespace))


def _candidates(file: ManifestFile) -> Iterator[Located]:
    for document in split(file):
        for located in document.contents():
            # A graft with a misspelt kind or apiVersion must not pass for something else.
            kind, version = dig(located.object, "kind"), dig(located.object, "apiVersion")
            if not file.in_directory or kind in GRAFT_KINDS or version == API_VERSION:
                yield located
