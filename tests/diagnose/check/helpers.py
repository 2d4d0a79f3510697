"""Running `check` inside the test's process."""

import json

from podgraft.cluster.resources import known_resource
from podgraft.diagnose.check.run import Check
from podgraft.kube.syntax.versions import NEWEST
from podgraft.manifests.documents import split
from podgraft.manifests.files import ManifestFile


def file_of(source) -> ManifestFile:
    """From text, or from objects."""
    if not isinstance(source, str):
        source = "\n".join(map(json.dumps, source if isinstance(source, list) else [source]))
    return ManifestFile("app.yaml", source)


def spots(source, version=NEWEST, against=None):
    old = [found for document in split(file_of(against)) for found in document.objects()] if against else []
    check = Check(version, known_resource, old)
    check.add(file_of(source))
    assert not check.errors
    return check.finish()


def codes(source, **options):
    return [spot.finding.code for spot in spots(source, **options)]
