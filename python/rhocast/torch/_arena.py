"""Places for a program's temporaries. Those whose lifetimes do not meet share memory."""

import bisect
import heapq
import sys

from rhocast.torch._program import Program
from rhocast.torch._value import Array

# Each array starts on a cache line, so that no vector straddles two.
LINE_BYTES = 64


def lifetimes(program: Program) -> dict[Array, tuple[int, int]]:
    """The first and the last kernel that use each array, in the order of their first uses."""
    spans: dict[Array, tuple[int, int]] = {}
    for at, kernel in enumerate(program.kernels):
        for array in kernel.arrays:
            spans[array] = spans.get(array, (at,))[0], at
    return spans


def arena(program: Program) -> tuple[dict[Array, int], int]:
    """The offset of each array that is not the caller's, or that grows, and the bytes of all.

    Each takes the lowest gap that is free for its whole life, which is usually still in a cache.
    """
    offsets: dict[Array, int] = {}
    # The free ranges of bytes in order, and a heap of those in use, each after its last kernel.
    gaps, live = [(0, sys.maxsize)], list[tuple[int, int, int]]()
    total = 0
    for array, (first, last) in lifetimes(program).items():
        if array.position is not None and not array.grows:
            continue
        while live and live[0][0] < first:
            _free(gaps, *heapq.heappop(live)[1:])
        size = -(-array.bytes // LINE_BYTES) * LINE_BYTES
        start = _allocate(gaps, size)
        heapq.heappush(live, (last, start, start + size))
        offsets[array], total = start, max(total, start + size)
    return offsets, total


def _allocate(gaps: list[tuple[int, int]], size: int) -> int:
    """The start of the first gap that is large enough, which it shortens."""
    at = next(at for at, (start, end) in enumerate(gaps) if end - start >= size)
    start, end = gaps[at]
    gaps[at : at + 1] = [(start + size, end)] if start + size < end else []
    return start


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    """Adds a gap, and merges it with those that it touches."""
    at = bisect.bisect(gaps, (start, end))
    if gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
