"""Integer expressions for subscripts and sizes: sums of multiples of indices, with // and %."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import mul
from typing import NoReturn

# Layers that are alike do the same arithmetic, so each operation remembers its results.
_remembered = lru_cache(maxsize=1 << 13)


class NotLinear(Exception):
    """A size that grows from call to call is used in a way that needs its value."""


@dataclass(frozen=True, eq=False, slots=True)
class Atom:
    """An index, or an expression that is no sum. `low` and `high` are its inclusive bounds."""

    text: str
    low: int
    high: int
    inner: "Index | None" = None
    """What a quotient or a remainder divides by `divisor`."""
    divisor: int = 0
    is_remainder: bool = False
    is_data: bool = False


class Index:
    """A constant plus at least one multiple of an atom. Arithmetic gives an `int` where it can."""

    __slots__ = ("terms", "constant", "low", "high", "text", "_hash")

    def __init__(self, terms: Iterable[tuple[Atom, int]], constant: int = 0) -> None:
        self.terms = tuple(sorted(terms, key=lambda term: (-abs(term[1]), term[0].text)))
        self.constant = self.low = self.high = constant
        self._hash = hash((self.terms, constant))
        text = ""
        for atom, times in self.terms:
            ends = times * atom.low, times * atom.high
            self.low, self.high = self.low + min(ends), self.high + max(ends)
            text += " - " if times < 0 else " + "
            text += atom.text if abs(times) == 1 else f"{abs(times)}*{atom.text}"
        text += f" {'-' if constant < 0 else '+'} {abs(constant)}" if constant else ""
        self.text = text[3:] if text[1] == "+" else f"-{text[3:]}"

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        is_index = isinstance(other, Index)
        return is_index and (self.terms, self.constant) == (other.terms, other.constant)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: "Size") -> "Size":
        return _add(self, other)

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Index):
            raise NotLinear
        return _times(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return _times(self, -1)

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    def __floordiv__(self, divisor: "Size") -> "Size":
        return _divide(self, divisor)[0]

    def __mod__(self, divisor: "Size") -> "Size":
        return _divide(self, divisor)[1]

    def _needs_value(self, *_: object) -> NoReturn:
        raise NotLinear

    __rfloordiv__ = __rmod__ = __index__ = __float__ = _needs_value
    __lt__ = __le__ = __gt__ = __ge__ = _needs_value


Size = int | Index
Sizes = tuple[Size, ...]


@_remembered
def variable(name: str, low: int, high: int) -> Index:
    return Index([(Atom(name, low, high), 1)])


def data(text: str) -> Index:
    """A subscript that is loaded from an array, and checked when the kernel runs."""
    return Index([(Atom(text, 0, 1 << 62, is_data=True), 1)])


def low(size: Size) -> int:
    return size if isinstance(size, int) else size.low


def high(size: Size) -> int:
    return size if isinstance(size, int) else size.high


def product(sizes: Iterable[Size]) -> Size:
    return reduce(mul, sizes, 1)


def fixed(size: Size) -> int:
    if isinstance(size, Index):
        raise NotLinear
    return size


def at_most(a: Size, b: Size) -> bool:
    """Whether a <= b, which must be the same for all values, except where they are equal."""
    if low(b - a) < 0 < high(b - a):
        raise NotLinear
    return low(b - a) >= 0


def least(a: Size, b: Size) -> Size:
    if high(a - b) <= 0 or low(a - b) >= 0:
        return a if high(a - b) <= 0 else b
    return Index([(Atom(f"min({a}, {b})", min(low(a), low(b)), min(high(a), high(b))), 1)])


def greatest(a: Size, b: Size) -> Size:
    if high(a - b) <= 0 or low(a - b) >= 0:
        return b if high(a - b) <= 0 else a
    return Index([(Atom(f"max({a}, {b})", max(low(a), low(b)), max(high(a), high(b))), 1)])


def linear(size: Size) -> tuple[int, int]:
    """The a and b of a size a + b·n."""
    if isinstance(size, int):
        return size, 0
    [(atom, times), *others] = size.terms
    if others or not atom.text.isidentifier():
        raise NotLinear
    return size.constant, times


def is_data(index: Size) -> bool:
    return isinstance(index, Index) and any(atom.is_data for atom, _ in index.terms)


def atoms(index: Size) -> int:
    return 0 if isinstance(index, int) else len(index.terms)


@_remembered
def step(index: Size, axis: Size) -> float:
    """How far `index` moves for one step of the variable `axis`: the least, if it is divided."""
    if isinstance(index, int) or isinstance(axis, int):
        return 0
    steps = []
    for atom, times in index.terms:
        if atom is axis.terms[0][0]:
            steps.append(float(abs(times)))
        elif atom.inner is not None and (inner := step(atom.inner, axis)):
            steps.append(abs(times) * inner / (1 if atom.is_remainder else atom.divisor))
    return min(steps, default=0)


def written(index: Size) -> str:
    """As an operand: in brackets, unless it is one word."""
    text = str(index)
    return text if text.isalnum() else f"({text})"


def _sum(terms: Iterable[tuple[Atom, int]], constant: int) -> Size:
    kept = [term for term in terms if term[1]]
    return Index(kept, constant) if kept else constant


@_remembered
def _times(index: Index, factor: int) -> Size:
    return _sum(((atom, factor * times) for atom, times in index.terms), factor * index.constant)


@_remembered
def _add(a: Index, b: Size) -> Size:
    if isinstance(b, int):
        return Index(a.terms, a.constant + b) if b else a
    terms = dict(a.terms)
    for atom, times in b.terms:
        terms[atom] = terms.get(atom, 0) + times
    # d·(x // d) + x % d = x
    for atom, times in terms.items():
        if atom.is_remainder and atom.inner is not None:
            quotient = _parts(atom.inner, atom.divisor)[0]
            if times and terms.get(quotient) == times * atom.divisor:
                rest = (term for term in terms.items() if term[0] not in (atom, quotient))
                return _sum(rest, a.constant + b.constant) + atom.inner * times
    return _sum(terms.items(), a.constant + b.constant)


@_remembered
def _parts(inner: Index, divisor: int) -> tuple[Atom, Atom]:
    text, ends = written(inner), (inner.low // divisor, inner.high // divisor)
    quotient = Atom(f"({text} // {divisor})", *ends, inner, divisor)
    return quotient, Atom(f"({text} % {divisor})", 0, divisor - 1, inner, divisor, True)


@_remembered
def _divide(index: Index, divisor: Size) -> tuple[Size, Size]:
    """The quotient, rounded down, and the remainder."""
    if isinstance(divisor, Index) or divisor < 1:
        raise NotLinear
    even = ((atom, times // divisor) for atom, times in index.terms if times % divisor == 0)
    whole = _sum(even, index.constant // divisor)
    rest = index - whole * divisor
    if isinstance(rest, int) or rest.low // divisor == rest.high // divisor:
        more = low(rest) // divisor
        return whole + more, rest - more * divisor
    # (g·x + y) // (g·d) = x // d, where 0 <= y < g.
    for count in range(len(rest.terms), 0, -1):
        common = math.gcd(divisor, *(times for _, times in rest.terms[:count]))
        coarse = _sum(((a, k // common) for a, k in rest.terms[:count]), rest.constant // common)
        fine = rest - coarse * common
        if common > 1 and low(fine) >= 0 and high(fine) < common:
            inner = divisor // common
            return whole + coarse // inner, coarse % inner * common + fine
    quotient, remainder = _parts(rest, divisor)
    return whole + Index([(quotient, 1)]), Index([(remainder, 1)])
