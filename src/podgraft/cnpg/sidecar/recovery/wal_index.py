"""The WAL files that a listing found, kept as unbroken runs of segments.

A segment costs eight bytes here, and the end of a chain is found without walking it.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from podgraft.cnpg.sidecar.postgres.segments import PARTIAL, Segment, is_history, is_segment


class SegmentRun(NamedTuple):
    """Consecutive segments of one timeline: the number of the first, and when each was stored."""

    first: int
    times: "array[float]"

    @property
    def stop(self) -> int:
        return self.first + len(self.times)


class WalIndex:
    """Answers which segments, partial segments and history files are stored, and since when."""

    def __init__(self, files: Iterable[tuple[str, datetime]], segment_size: int) -> None:
        self.segment_size = segment_size
        self.histories: set[int] = set()
        self._partials: dict[str, datetime] = {}
        found: dict[int, list[SegmentRun]] = {}
        for name, time in files:
            if is_segment(name):
                timeline, number, _ = Segment.named(name, segment_size)
                runs = found.setdefault(timeline, [])
                if not runs or runs[-1].stop != number:
                    runs.append(SegmentRun(number, array("d")))
                runs[-1].times.append(time.timestamp())
            elif is_history(name):
                self.histories.add(int(name[:8], 16))
            elif name.endswith(PARTIAL):
                self._partials[name.removesuffix(PARTIAL)] = time
        self.runs = {timeline: _joined(runs) for timeline, runs in sorted(found.items())}

    def _run_at_or_after(self, timeline: int, number: int) -> SegmentRun | None:
        runs = self.runs.get(timeline, [])
        place = bisect_right(runs, number, key=lambda run: run.stop)
        return runs[place] if place < len(runs) else None

    def first_missing(self, timeline: int, number: int) -> int:
        """The first segment from `number` on that is not stored."""
        run = self._run_at_or_after(timeline, number)
        return run.stop if run and run.first <= number else number

    def first_stored(self, timeline: int, number: int) -> int | None:
        """The first segment from `number` on that is stored."""
        run = self._run_at_or_after(timeline, number)
        return max(run.first, number) if run else None

    def stored_at(self, segment: Segment) -> datetime | None:
        run = self._run_at_or_after(segment.timeline, segment.number)
        if run is None or run.first > segment.number:
            return None
        return datetime.fromtimestamp(run.times[segment.number - run.first], UTC)

    def partial_stored_at(self, segment: Segment) -> datetime | None:
        return self._partials.get(segment.name)

    def newest(self) -> Segment | None:
        """The last segment of the last timeline."""
        timeline = max(self.runs, default=None)
        return (
            None
            if timeline is None
            else Segment(timeline, self.runs[timeline][-1].stop - 1, self.segment_size)
        )


def _joined(runs: list[SegmentRun]) -> list[SegmentRun]:
    """A listing need not be in order, and may hold a segment twice, under two compressions."""
    joined: list[SegmentRun] = []
    for run in sorted(runs, key=lambda run: run.first):
        if joined and run.first <= joined[-1].stop:
            joined[-1].times.extend(run.times[joined[-1].stop - run.first :])
        else:
            joined.append(run)
    return joined
