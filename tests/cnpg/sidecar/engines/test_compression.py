"""barman's compressions, as the sidecar streams them."""

import io
import random

import pytest

from podgraft.cnpg.sidecar.engines.compression import CODECS, decompress, default_level
from podgraft.cnpg.sidecar.errors import DamagedError
from tests.cnpg.rig.segments import content_of


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("content", [content_of(1), b"1\t0/200000\treason\n" * 9], ids=["segment", "history"])
def test_a_cut_stream_never_passes_for_the_whole(name, content):
    codec, packed, plain = CODECS[name], io.BytesIO(), io.BytesIO()
    codec.compress(io.BytesIO(content), packed, codec.levels[1])
    whole = packed.getvalue()
    decompress(codec, io.BytesIO(whole), plain, "file")
    assert plain.getvalue() == content

    for length in (3, 12, len(whole) // 2, len(whole) - 5, len(whole) - 1):
        with pytest.raises(DamagedError):
            decompress(codec, io.BytesIO(whole[:length]), io.BytesIO(), "file")


def test_zstds_level_is_lowered_only_where_that_costs_no_space():
    chance = random.Random(1)
    phrases = [chance.randbytes(12).hex() for _ in range(3000)]
    hashes, prose = chance.randbytes(1 << 20).hex(), " ".join(chance.choices(phrases, k=80_000))

    levels = [default_level(CODECS["zstd"], io.BytesIO(text.encode())) for text in (hashes, prose)]

    assert levels == [1, 4]
