"""What an edit looks like in each style of writing."""

import pytest

from podgraft.kube.fields.patch import apply_patch
from podgraft.manifests.documents import load
from podgraft.manifests.editing.splice import SpliceError
from tests.manifests.helpers import spliced

NEW = {"name": "B", "value": "no"}


def add(path, value=NEW):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


CASES = {
    "a list indented under its key": (
        "env:\n  - name: A  # why\n# about x\nx: 1\n",
        [add("/env/-")],
        'env:\n  - name: A  # why\n  - name: B\n    value: "no"\n# about x\nx: 1\n',
    ),
    "a new list follows its neighbours": (
        "spec:\n    ports:\n    -   port: 1\n",
        [add("/spec/env", [NEW])],
        'spec:\n    ports:\n    -   port: 1\n    env:\n    -   name: B\n        value: "no"\n',
    ),
    "a comment stays with the entry that it introduces": (
        "env:\n# about A\n- name: A\n",
        [add("/env/0")],
        'env:\n- name: B\n  value: "no"\n# about A\n- name: A\n',
    ),
    "a list on one line": (
        "env: [{name: A}]  # c\n",
        [add("/env/-")],
        'env: [{name: A}, {name: B, value: "no"}]  # c\n',
    ),
    "entries on one line each": (
        "env:\n  - {name: A}\n",
        [add("/env/-")],
        'env:\n  - {name: A}\n  - {name: B, value: "no"}\n',
    ),
    "an empty list": ("env: []  # none\n", [add("/env/-")], 'env:  # none\n  - name: B\n    value: "no"\n'),
    "a null": ("env:\nx: 1\n", [add("/env", [NEW])], 'env:\n  - name: B\n    value: "no"\nx: 1\n'),
    "quotes and spelling stay": (
        "a: 'x'  # c\nb: \"x\"\nmode: 0400\n",
        [add("/a", "y2"), add("/b", "z")],
        "a: 'y2'  # c\nb: \"z\"\nmode: 0400\n",
    ),
    "Windows line ends": (
        "a:\r\n  b: 1\r\n",
        [add("/a/c", "x\ny\n")],
        "a:\r\n  b: 1\r\n  c: |\r\n    x\r\n    y\r\n",
    ),
    "no line break at the end": ("a: 1", [add("/b", 2)], "a: 1\nb: 2"),
    "after a block scalar": ("a: |+\n  x\n\n# c\n", [add("/b", 2)], "a: |+\n  x\n\nb: 2\n# c\n"),
    "before the end marker": ("a: 1\n...\n", [add("/b", 2)], "a: 1\nb: 2\n...\n"),
    "text beyond ASCII": ("a: é😀  # é\nb: 1\n", [add("/b", 2)], "a: é😀  # é\nb: 2\n"),
    "the entry beside a dash": ("l:\n- a: 1\n  b: 2\n", [remove("/l/0/a")], "l:\n- b: 2\n"),
    "the last entry": ("l:\n- a\nx: 1\n", [remove("/l/0")], "l: []\nx: 1\n"),
    "an edit to an anchor does not reach its alias": (
        "a: &x\n  - 1\nb: *x\n",
        [add("/a/-", 2)],
        "a: &x\n  - 1\n  - 2\nb:\n  - 1\n",
    ),
    "an edit to an alias does not reach its anchor": (
        "a: &x\n  - 1\nb: *x\n",
        [add("/b/-", 2)],
        "a: &x\n  - 1\nb:\n  - 1\n  - 2\n",
    ),
    "the same edit to both keeps the alias": (
        "a: &x\n  - 1\nb: *x\n",
        [add("/a/-", 2), add("/b/-", 2)],
        "a: &x\n  - 1\n  - 2\nb: *x\n",
    ),
    "a merged key is overridden": (
        "a: &x {k: 1}\nb:\n  <<: *x\n",
        [add("/b/k", 2)],
        "a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n",
    ),
    "a new key does not reach those who merge": (
        "a: &x\n  k: 1\nb:\n  <<: *x\n  z: 1\n",
        [add("/a/new", 2)],
        "a: &x\n  k: 1\n  new: 2\nb:\n  z: 1\n  k: 1\n",
    ),
    "of a repeated key the last is edited": ("a: [1]\na: [2]\n", [add("/a/-", 3)], "a: [2, 3]\n"),
    "after a key with no value": ("{a: }\n", [add("/b", 1)], "{a: , b: 1 }\n"),
    "mixed line ends": ("a:\rb:\n- 1\n", [add("/b/-", 2)], "a:\rb:\n- 1\n- 2\r"),
    "comments without a space": (
        'a: []# c\nb: "x"# d\n',
        [add("/a/-", 1), add("/b", 2)],
        "a: # c\n  - 1\nb: 2 # d\n",
    ),
    "a key without a colon": ("? a\n:b: 1\n", [add("/a", 2)], "a: 2\n:b: 1\n"),
    "indented JSON": (
        '{\n\t"env": [\n\t\t1\n\t]\n}\n',
        [add("/env/-", {"a": "é"})],
        '{\n\t"env": [\n\t\t1,\n\t\t{\n\t\t\t"a": "é"\n\t\t}\n\t]\n}\n',
    ),
    "compact JSON": ('{"env":[]}', [add("/env/-")], '{"env":[{"name":"B","value":"no"}]}'),
}


@pytest.mark.parametrize(("before", "patch", "after"), CASES.values(), ids=CASES)
def test_edit(before, patch, after):
    assert spliced(before, apply_patch(load(before), patch)) == after


def test_an_edit_that_would_change_the_meaning_is_refused():
    # Without its comma, the bare tag would take in the brace.
    with pytest.raises(SpliceError, match="input:1:1: cannot edit this document"):
        spliced("{!, a}\n", {"": None})
