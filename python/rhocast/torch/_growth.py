"""Sizes that grow a little with every call, as those of a KV cache do.

A size is a constant of the code, so each new one would be compiled. Once sizes are seen to grow in
step, they all become a + b·n for one run-time integer n, and one plan serves a range of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from rhocast.torch._index import Index, Size, Sizes, variable

# Growth by more than this is taken for another problem, and not for the next step of this one.
MOST_STEP = 8
# The first range ends here, and each later one at twice the last.
FIRST_END = 256

Numbers = tuple[int, ...]


@dataclass(frozen=True)
class Line:
    """The numbers `starts + n * steps` of a call. The one at `leader` is n itself."""

    starts: Numbers
    steps: Numbers
    leader: int

    @staticmethod
    def through(before: Numbers, now: Numbers) -> "Line | None":
        changes = [new - old for old, new in zip(before, now, strict=True)]
        least = min(filter(None, changes), default=0)
        if not 0 < least <= MOST_STEP or any(change % least for change in changes):
            return None
        leader, steps = changes.index(least), tuple(change // least for change in changes)
        starts = tuple(new - now[leader] * step for new, step in zip(now, steps, strict=True))
        return Line(starts, steps, leader)

    def at(self, n: Size) -> Sizes:
        return tuple(start + n * step for start, step in zip(self.starts, self.steps, strict=True))

    def ranges(self, n: int) -> Iterator[Index]:
        """Ranges around n, from wide to narrow. A graph may hold only up to the end of a table."""
        end = max(FIRST_END, 1 << n.bit_length())
        yield variable("n", min(n, end // 2 if end > FIRST_END else 2), end - 1)
        last = end - 1
        while last > n:
            yield variable("n", n, last)
            last = (n + last) // 2
