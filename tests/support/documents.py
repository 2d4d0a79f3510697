"""Reads a stream of YAML or JSON documents as podgraft does, to compare output by value."""

from podgraft.manifests.documents import split
from podgraft.manifests.files import BOM, ManifestFile


def load_all(text: str) -> list:
    """The values of the documents that are not empty."""
    documents = split(ManifestFile("<text>", text.removeprefix(BOM)))
    return [document.value for document in documents if document.value is not None]
