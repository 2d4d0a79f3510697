"""Splitting files into documents, and what is said of those that cannot be read."""

import codecs

import pytest

from podgraft.kube.errors import InputError
from podgraft.manifests import files, limits
from podgraft.manifests.documents import read_objects, split
from podgraft.manifests.files import ManifestFile, decode
from tests.support.documents import load_all

POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: é\n"


def objects(text):
    return [found for document in split(ManifestFile("f.yaml", text)) for found in document.objects()]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("", []),
        ("# only a comment\n---\n---\n\n---", []),
        ("---\na: 1\n--- # two\na: 2\n...\n---   \na: 3", [1, 2, 3]),
        ("a: 1\r\n---\r\na: 2\r\n", [1, 2]),
        ("a: 1\r---\ra: 2\r", [1, 2]),
        ("a: 1\n--- {a: 2}\n", [1, 2]),
        ("%YAML 1.2\n---\na: 1\n", [1]),
        ("a: |\n  ---\n---\na: x ---\n", ["---\n", "x ---"]),
        ("a: 1\n\ufeff---\na: 2\n---\n\ufeffa: 3\n", [1, 2, 3]),
        ('{"a": 1}\n{"a": "\\ud83d\\ude00"}', [1, "😀"]),
        ('{"a": 1}\n---\n{"a": 2}\n', [1, 2]),
        ("{a: 1}\n", [1]),
    ],
)
def test_documents_join_to_the_file_again(text, values):
    assert "".join(d.lead + d.text for d in split(ManifestFile("f", text))) == text
    assert [value["a"] for value in load_all(text)] == values


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + POD.encode(),
        codecs.BOM_UTF16_LE + POD.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + POD.encode("utf-16-be"),
        POD.encode("utf-32"),
    ],
)
def test_a_file_is_decoded_and_can_be_written_back(data):
    file = decode(data, "f")
    assert (file.text, file.encode(file.text)) == (POD, data)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_refused(encoding):
    with pytest.raises(InputError, match=r"^f:1:\d: .*save the file as UTF-8"):
        [document.value for document in split(decode("kind: Pod\n".encode(encoding), "f"))]


def test_another_encoding_is_refused_at_its_place():
    with pytest.raises(InputError, match=r"^f:4:9: not valid UTF-8"):
        decode(POD.encode("latin-1"), "f")


def test_lists_are_opened_and_their_items_located():
    inner = "- kind: PodList\n  apiVersion: v1\n  items:\n  - metadata: {name: a}\n"
    found = objects(f"kind: List\nitems:\n{inner}- kind: Job\n")
    assert [(item.object["kind"], item.locate().line) for item in found] == [("Pod", 6), ("Job", 7)]
    assert str(found[0].locate(("metadata", "name"))) == "f.yaml:6:22"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MISTAKES = {
    "indentation": (POD + "---\nkind: Pod\nspec:\n  a: 1\n b: 2\n", "9:2: not valid YAML.*indentation"),
    "tab": ("kind: Pod\nspec:\n\ta: 1\n", "3:1: .*a tab is used"),
    "open quote": ('kind: Pod\na: "x\nb: 1\n', "2:4: .*a quote is not closed"),
    "control character": ("kind: é\na: \x00\n", "2:4: the control character U.0000"),
    "merge conflict": ("kind: Pod\n<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> b\n", "2:1: .*merge conflict"),
    "Markdown": ("```yaml\nkind: Pod\n```\n", "1:1: .*Markdown fence"),
    "pasted from a page": ("apiVersion:\xa0v1\nkind: Pod\n", "1:12: .*no-break space"),
    "unknown alias": ("kind: Pod\nname: *web\n", "2:7: no anchor"),
    "alias of its own parent": ("kind: Pod\na: &a [*a]\n", "2:8: .*inside its own anchor"),
    "alias of the merge key": ("kind: Pod\nb: {&m <<: {}}\na: *m\n", "3:4: .*write << itself"),
    "infinity": ("kind: Pod\na: .inf\n", "2:4: .*infinity"),
    "JSON": ('{\n  "kind": "Pod"\n  "a": 1\n}', "3:3: not valid JSON"),
    "cut-off JSON": ('{"kind": "Pod", "a": [', "1:23: not valid JSON"),
    "Helm value": ("kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", "3:9: .*unrendered Helm template"),
    "Helm condition": ("{{- if .Values.on }}\nkind: Pod\n{{- end }}\n", "1:1: .*unrendered Helm template"),
    "Helm include": (
        'kind: Pod\nlabels:\n  {{- include "l" . | nindent 2 }}\n',
        "3:3: .*unrendered Helm template",
    ),
    "Helm in a name": (
        "kind: Pod\nmetadata:\n  name: web-{{ .Values.id }}\n",
        "3:9: .*unrendered Helm template",
    ),
    "Helm in quotes": ('kind: Pod\nname: "{{ include "n" . }}-test"\n', "2:8: .*unrendered Helm template"),
    "Helm default in quotes": ('kind: A\nb: "x:{{ .Values.b | default "1" }}"\n', "2:7: .*unrendered Helm"),
    "Helm licence header": ("{{- /*\nCopyright A\nSPDX: a: b\n*/}}\nkind: A\n", "1:1: .*unrendered Helm"),
    "Helm after a quoted key": ('kind: A\n"b": {{ .b | quote }}\n', "2:6: .*unrendered Helm template"),
    "Helm in a flow list": ('kind: A\nb: ["c", {{ .d }}]\n', "2:10: .*unrendered Helm template"),
    "quotes in an alert rule": ('kind: A\nrule: "{{ printf "%d" $value }}"\n', r"2:\d+: not valid YAML"),
    "a fault near an alert rule": ("kind: A\nrule: '{{ $x }}'\n b: 1\n", "3:2: not valid YAML"),
    "plain text": ("404 page not found\n", "1:1: expected a Kubernetes object"),
    "a list": ('[{"kind": "Pod"}]', "1:1: expected a Kubernetes object, found a list"),
    "no kind": ("replicas: 2\n", "1:1: .*kind is missing"),
    "metadata": ("kind: Pod\nmetadata: web\n", "2:11: metadata must be a mapping"),
    "alias expansion": (BOMB, r"\d+:\d+: aliases expand to more than"),
    "depth": ("a: " + "[" * 100_000, r"1:\d+: nested more than 200"),
    "depth of blocks": ("- " * 100_000 + "a", r"1:\d+: nested more than 200"),
    "depth of JSON": ('{"a":' * 100_000 + "1" + "}" * 100_000, r"1:\d+: nested more than 200"),
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match=f"^f.yaml:{message}"):
        objects(text)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.yaml"
    with path.open("wb") as stream:
        stream.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 256 MiB"):
        files.read_file(str(path))


def test_a_directory_is_searched_in_order_and_may_hold_other_files(tmp_path):
    for name, text in {
        "b.yml": "kind: B\n",
        "a.json": '{"kind": "A"}',
        "sub/c.yaml": "kind: C\n",
        "values.yaml": "replicas: 2\n",
        "notes.txt": "{",
        ".git/d.yaml": "kind: D\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = read_objects([str(tmp_path), str(tmp_path / "b.yml")])
    assert [item.object["kind"] for item in found] == ["A", "B", "C"]
