"""Many labels are learned in growing chunks, so that members are judged and drift is found as if they came singly."""

from collections.abc import Iterator

LEAST_CHUNK = 20
_GROWTH = 0.4


def growing_chunks(start: int, stop: int, learned: int, most: int) -> Iterator[slice]:
    """Covers the rows from `start` to `stop`, which follow `learned` earlier labels. No chunk has over `most`."""
    while start < stop:
        size = min(max(int(_GROWTH * learned), LEAST_CHUNK), most)
        yield slice(start, start + size)
        start, learned = start + size, learned + size
