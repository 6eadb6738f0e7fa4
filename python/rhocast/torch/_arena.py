"""Places for a program's temporaries. Those whose lifetimes do not meet share memory."""

import bisect

from rhocast.torch._program import Program
from rhocast.torch._value import Array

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
    live: list[tuple[int, int, int]] = []
    total = 0
    for array, (first, last) in lifetimes(program).items():
        if array.position is not None and not array.grows:
            continue
        size, start = -(-array.bytes // LINE_BYTES) * LINE_BYTES, 0
        live = [block for block in live if block[2] >= first]
        for begin, end, _ in live:
            if begin - start >= size:
                break
            start = end
        bisect.insort(live, (start, start + size, last))
        offsets[array], total = start, max(total, start + size)
    return offsets, total
