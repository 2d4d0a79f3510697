"""Reading and writing, with the real kubectl as the judge."""

from random import Random

import yaml

from podgraft.manifests.documents import load
from podgraft.manifests.editing.writer import dump, flow
from tests.manifests.generated import Source
from tests.manifests.helpers import as_json, read_by_kubectl

SPELLINGS = r"""
y n Y N yes no Yes NO on off On OFF true True TRUE tRue false ~ null Null nULL
0 -0 +1 0644 0o644 0O17 089 08 -017 0x1F 0X1f -0x1F 0b11 -0b11 0b2 1_000 1__0 _1 1_ 0x_1 0_7
1e3 1E3 1e+3 1e-3 25921e05 1.0 1. .5 -.5 +.5 ._5 1.5e3 1e 1e999 1.2.3 1,000 9007199254740993
12:30 1:2:3 190:20:30.15 = 2024-01-01 2024-01-01T10:00:00Z 500m 1Gi -x -- . .. + 0x 0o inf nan é😀
"no" 'yes' "\x41\u00e9\t" 'it''s'
"""
SCALARS = SPELLINGS.split()
TAGGED = [
    "!!str 1",
    "!!str no",
    "!!int '7'",
    "!!float 1",
    "!!bool 'yes'",
    "!!null ''",
    "!!binary aGk=",
    "!x 1",
    "! 1",
]
STRUCTURES = """\
keys: {on: a, 80: b, 0x10: c, 1.5: d, "no": e, n: f}
base: &base {a: 1, b: 2}
other: &other {a: 3, c: 4}
explicit-after: {<<: *base, a: 9}
explicit-before: {a: 9, <<: *base}
first-wins: {<<: [*base, *other]}
quoted-merge: {"<<": 1}
redefined: [&x 1, *x, &x 2, *x]
repeated: {a: 1, a: 2}
folded: >
  one
  two

  three
kept: |+
  text

plain: one
  two
last: |
  no line break at the end"""
AWKWARD = [
    *SCALARS,
    *[
        "",
        " ",
        " a",
        "a ",
        "a: b",
        "a:",
        "a #b",
        "#a",
        "- a",
        "-",
        "? a",
        "*a",
        "&a",
        "!a",
        "|",
        ">",
        "%a",
        "@a",
    ],
    *[
        "[a]",
        "{a}",
        "a, b",
        "<<",
        "---",
        "...",
        "{{ .Values.a }}",
        "$(A)",
        "\\",
        "a\tb",
        ".inf",
        "-.INF",
        ".NaN",
    ],
    *["a\nb", "a\nb\n", "a\n\n", "\na", " a\nb", "a \nb", "a\n---\nb\n", "a\r\nb", "a\n\tb", "a\n #b\n"],
    *["\x00", "\x1b[31m", "\x7f", "\x85", "\xa0", "\u2028", "\ufeff", "\uffff", "2001-12-14 21:59:43.10 -5"],
]


def test_scalars_and_structures_are_read_as_kubectl_reads_them():
    body = "".join(f"case-{index}: {text}\n" for index, text in enumerate(SCALARS + TAGGED)) + STRUCTURES
    ours, theirs = load(body), read_by_kubectl(body)
    assert {key: as_json(value) for key, value in ours.items()} == {
        key: as_json(value) for key, value in theirs.items()
    }


def test_random_documents_are_read_as_kubectl_reads_them():
    body = ""
    for seed in range(150):
        lines = Source(Random(seed)).document().splitlines()
        body += f"seed-{seed}:\n" + "".join(f"  {line}\n" if line else "\n" for line in lines)
    ours, theirs = load(body), read_by_kubectl(body)
    for key in ours:
        assert as_json(ours[key]) == as_json(theirs[key]), key


def test_text_stays_text_whatever_it_looks_like():
    value = {"values": AWKWARD, "keys": {text: text for text in AWKWARD if text != "<<"}}
    for text in (dump(value), "".join(f"{key}: {flow(item)}\n" for key, item in value.items())):
        assert read_by_kubectl(text) == value
        assert yaml.safe_load(text) == value
        assert load(text) == value
