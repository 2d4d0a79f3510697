"""Diffs are exact enough to apply, and never show a Secret's values."""

import io
from pathlib import Path
from random import Random

import pytest

from podgraft.cli.output.diff import print_edits, print_object_diff
from podgraft.manifests.documents import split
from podgraft.manifests.editing.edits import apply_edits
from podgraft.manifests.editing.splice import splice
from podgraft.manifests.files import ManifestFile
from tests.manifests.generated import Source, changed
from tests.render.samples import WEB, WITH_A
from tests.support.commands import run


def test_the_diff_holds_only_the_change(render):
    assert render("--env", "A=b", "--diff", "a.yaml", a=WEB).out.splitlines() == [
        "--- a.yaml",
        "+++ a.yaml",
        "@@ -12,3 +12,6 @@",
        "       containers:",
        "         - name: app  # é",
        "           image: web:1",
        "+          env:",
        "+            - name: A",
        "+              value: b",
    ]
    assert render("--env", "A=b", "--diff", stdin=WITH_A) == (0, b"", "")


def test_git_applies_the_diffs_of_random_edits(tmp_path):
    diff, expected = io.StringIO(newline=""), {}
    for seed in range(300):
        random = Random(seed)
        text, name = Source(random).document(), f"{seed}.yaml"
        [document] = split(ManifestFile(name, text))
        if wanted := changed(random, changed(random, document.value)):
            edits = splice(document, wanted)
            (tmp_path / name).write_bytes(text.encode())
            print_edits(document.file, edits, diff)
            expected[name] = apply_edits(text, edits).encode()
    run(["git", "apply", "-p0", "--unidiff-zero"], input=diff.getvalue(), cwd=tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_the_diff_of_a_file_with_a_byte_order_mark_applies(render):
    one_line = "\ufeff{kind: Pod, spec: {containers: [{name: a, image: a}]}}\n"
    run(["git", "apply", "-p0"], input=render("--env", "A=b", "--diff", "a.yaml", a=one_line).raw)
    assert Path("a.yaml").read_bytes() == render("--env", "A=b", stdin=one_line).raw


@pytest.mark.parametrize(
    "stream",
    [
        WEB + "---\nstringData: {key: hunter2}\nkind: Secret\n",
        WEB + "---\nstringData:\n  key: |\n    hunter2\nkind: Secret\n",
        '{"kind":"List","items":[{"kind":"Secret","data":{"key":"hunter2"}},'
        '{"kind":"Pod","spec":{"containers":[{"name":"a","image":"a"}]}}]}',
    ],
    ids=["next document", "block scalar", "same line"],
)
def test_a_secret_beside_the_change_is_masked(render, stream):
    out = render("--env", "A=b", "--diff", stdin=stream).out
    assert "env" in out
    assert "hunter2" not in out


def test_a_changed_secret_shows_which_key_changed():
    stream = io.StringIO()
    before = {"kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "b2xk", "b": "c2FtZQ=="}}
    print_object_diff(before, before | {"data": {"a": "bmV3", "b": "c2FtZQ=="}}, stream)
    assert '-  a: "***"\n+  a: "*** (changed)"\n   b: "***"\n' in stream.getvalue()


def test_colour_is_for_terminals(render, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m+          env:\x1b[0m\n" in render("--env", "A=b", "--diff", stdin=WEB).out
