"""The splicer on random documents and random changes. A failure names its seed."""

import json
import re
from random import Random

import pytest
import yaml

from podgraft.manifests.documents import load
from tests.manifests.generated import Source, changed, json_document
from tests.manifests.helpers import as_json, spliced

SEEDS = range(1000)


def comments(text):
    return list(dict.fromkeys(re.findall(r"comment-\d+", text)))


def rewritten(random, value, **options):
    for _ in range(random.randint(1, 4)):
        value = changed(random, value, **options)
    return value


def cases(make, **options):
    for seed in SEEDS:
        random = Random(seed)
        text = make(random)
        yield seed, text, rewritten(random, load(text), **options)


def test_the_text_reads_as_the_wanted_value_and_keeps_its_line_ends():
    for seed, text, wanted in cases(lambda random: Source(random).document()):
        if wanted:
            result = spliced(text, wanted)
            assert as_json(load(result)) == as_json(wanted), seed
            assert "\r\n" not in text or not re.search(r"(?<!\r)\n", result), seed
            assert "\r\n" in text or "\r" not in result, seed


def test_the_same_value_takes_no_edit():
    for seed, text, _ in cases(lambda random: Source(random).document()):
        assert spliced(text, json.loads(json.dumps(load(text)))) == text, seed


def test_adding_to_block_style_only_adds_lines():
    for seed, text, wanted in cases(
        lambda random: Source(random, flow=False, aliases=False).document(), only_add=True
    ):
        remaining = iter(spliced(text, wanted).splitlines())
        assert all(line in remaining for line in text.splitlines()), seed


def test_adding_keeps_every_comment():
    for seed, text, wanted in cases(lambda random: Source(random).document(), only_add=True):
        # An entry that a later merge overrides may have to move below it, and its comments stay behind.
        if "<<" not in text:
            assert comments(spliced(text, wanted)) == comments(text), seed


def test_another_parser_accepts_the_result():
    for seed, text, wanted in cases(lambda random: Source(random, aliases=False).document()):
        if wanted and seed % 4 == 0:
            assert len(yaml.compose(spliced(text, wanted), yaml.SafeLoader).value) == len(wanted), seed


@pytest.mark.parametrize("only_add", [False, True])
def test_json_stays_json(only_add):
    for seed, text, wanted in cases(json_document, only_add=only_add):
        assert as_json(json.loads(spliced(text, wanted))) == as_json(wanted), seed
