"""The names of WAL segments."""

from hypothesis import given
from hypothesis import strategies as st

from podgraft.cnpg.sidecar.postgres.segments import SEGMENT_SIZES, Segment


@given(st.integers(0, 2**64 - 1), st.sampled_from(SEGMENT_SIZES))
def test_a_segments_name_is_that_of_its_position_at_any_size(lsn, size):
    segment = Segment(3, lsn // size, size)

    assert segment.name == f"00000003{lsn >> 32:08X}{(lsn & 0xFFFFFFFF) // size:08X}"
    assert Segment.named(segment.name, size) == segment
