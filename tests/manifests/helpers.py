import json

from podgraft.manifests.documents import split
from podgraft.manifests.editing.edits import apply_edits
from podgraft.manifests.editing.splice import splice
from podgraft.manifests.files import ManifestFile
from tests.support.commands import run
from tests.support.programs import program


def spliced(text, wanted):
    [document] = split(ManifestFile("input", text))
    return document.lead + apply_edits(document.text, splice(document, wanted))


def as_json(value):
    """Unlike ==, this tells true from 1."""
    return json.dumps(value, sort_keys=True)


def read_by_kubectl(body):
    """What kubectl makes of top-level YAML entries, without a cluster."""
    text = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\n" + body
    command = [program("kubectl"), "patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-o", "json"]
    value = json.loads(run(command, input=text).stdout)
    return {key: item for key, item in value.items() if key not in ("apiVersion", "kind", "metadata")}
