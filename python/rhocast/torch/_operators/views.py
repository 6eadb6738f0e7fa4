"""Operators that only rearrange elements. Each is a function of subscripts, and copies nothing."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from rhocast.torch._builder import Builder
from rhocast.torch._index import Index, NotLinear, Size, Sizes, at_most, fixed, high, low, product
from rhocast.torch._operators.table import RULES, VIEWS, rule
from rhocast.torch._value import Value, constant

# Python's own operators pick one of several results, and compute sizes.
for _function in (
    operator.getitem,
    operator.add,
    operator.sub,
    operator.mul,
    operator.neg,
    operator.floordiv,
    operator.mod,
):
    RULES[_function] = lambda _, *operands, function=_function: function(*operands)
    VIEWS.add(_function)


def replaced(sizes: Sequence[Size], axis: int, *new: Size) -> Sizes:
    return (*sizes[:axis], *new, *sizes[axis + 1 :])


@rule("sym_size.int", view=True)
def size(b: Builder, x: Value, dim: int) -> Size:
    return x.shape[dim]


@rule("clone lift_fresh_copy")
@rule("alias detach", view=True)
def same(b: Builder, x: Value, **_: Any) -> Value:
    return x


@rule("permute", view=True)
def permute(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    dims = [x.axis(dim) for dim in dims]
    back = [dims.index(axis) for axis in range(x.rank)]
    return x.view([x.shape[dim] for dim in dims], lambda i: [i[at] for at in back])


@rule("transpose.int t", view=True)
def transpose(b: Builder, x: Value, first: int = 0, second: int = -1) -> Value:
    swap = {x.axis(first): x.axis(second), x.axis(second): x.axis(first)}
    return permute(b, x, [swap.get(axis, axis) for axis in range(x.rank)])


@rule("unsqueeze", view=True)
def unsqueeze(b: Builder, x: Value, dim: int) -> Value:
    dim %= x.rank + 1
    return x.view((*x.shape[:dim], 1, *x.shape[dim:]), lambda i: replaced(i, dim))


@rule("squeeze squeeze.dim squeeze.dims", view=True)
def squeeze(b: Builder, x: Value, dim: int | Sequence[int] | None = None) -> Value:
    dims = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    gone = {x.axis(dim) for dim in dims}
    return reshape(b, x, [n for at, n in enumerate(x.shape) if n != 1 or at not in gone])


@rule("expand", view=True)
def expand(b: Builder, x: Value, size: Sequence[Size], implicit: bool = False) -> Value:
    new = len(size) - x.rank
    shape = tuple(x.shape[at - new] if n == -1 else n for at, n in enumerate(size))
    if shape == x.shape:
        return x
    if any(own not in (1, wanted) for own, wanted in zip(x.shape, shape[new:], strict=True)):
        raise NotLinear
    if x.work and [n for n in shape if n != 1] != [n for n in x.shape if n != 1]:
        x = b.store(x)
    own = x.shape
    return x.view(shape, lambda i: [0 if n == 1 else i[at] for at, n in enumerate(own, new)])


@rule("view _unsafe_view", view=True)
def reshape(b: Builder, x: Value, size: Sequence[Size]) -> Value:
    shape = _completed(size, x.shape)
    if shape == x.shape:
        return x
    if 0 in shape:
        return constant(shape, x.dtype, 0)
    groups = _groups(x.shape, shape)
    # Subscripts with // and % would hide the shape of the work from the derivation.
    merged = [old for old, _ in groups if len(old) > 1]
    if merged and x.work:
        x = b.store(x, together=merged)
    own = x.shape

    def source(i: Sizes) -> list[Size]:
        subscripts: list[Size] = [0] * len(own)
        for old, new in groups:
            flat = i[new[0]]
            for axis in new[1:]:
                flat = flat * shape[axis] + i[axis]
            for axis in old[:0:-1]:
                flat, subscripts[axis] = flat // own[axis], flat % own[axis]
            subscripts[old[0]] = flat
        return subscripts

    return x.view(shape, source)


def _completed(size: Sequence[Size], old: Sizes) -> Sizes:
    """With the size that -1 stands for."""
    if -1 not in size:
        return tuple(size)
    unmatched, known = list(old), []
    for n in size:
        if n in unmatched:
            unmatched.remove(n)
        elif n != -1:
            known.append(n)
    return replaced(size, list(size).index(-1), product(unmatched) // product(known))


def _groups(old: Sizes, new: Sizes) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that have equally many elements, without axes of one."""
    olds, news = ([at for at, n in enumerate(shape) if n != 1] for shape in (old, new))
    groups = []
    while olds and news:
        these, those = [olds.pop(0)], [news.pop(0)]
        have, want = old[these[0]], new[those[0]]
        while have != want:
            if high(have) < high(want) and olds:
                these.append(olds.pop(0))
                have *= old[these[-1]]
            elif news:
                those.append(news.pop(0))
                want *= new[those[-1]]
            else:
                raise NotLinear
        groups.append((these, those))
    return groups


def span(length: Size, start: Size | None, end: Size | None, step: int) -> tuple[Size, Size]:
    """The first element of a slice, and how many it has."""

    def within(at: Size, least: Size) -> Size:
        at = at if at_most(0, at) else at + length
        return least if at_most(at, least) else at if at_most(at, length) else length

    first = within(0 if start is None else start, 0)
    count = (within(length if end is None else end, first) - first + (step - 1)) // fixed(step)
    if low(count) < 2 and not isinstance(count, int):
        raise NotLinear
    return first, count


@rule("slice.Tensor", view=True)
def slice_(
    b: Builder,
    x: Value,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: int = 1,
) -> Value:
    dim = x.axis(dim)
    first, count = span(x.shape[dim], start, end, step)
    if count == x.shape[dim]:
        return x
    return x.view(replaced(x.shape, dim, count), lambda i: replaced(i, dim, first + i[dim] * step))


@rule("select.int", view=True)
def select(b: Builder, x: Value, dim: int, index: Size) -> Value:
    dim = x.axis(dim)
    at = index if at_most(0, index) else index + x.shape[dim]
    if low(at) < 0 or low(x.shape[dim] - at) < 1:
        raise NotLinear
    return x.view(replaced(x.shape, dim), lambda i: (*i[:dim], at, *i[dim:]))


@dataclass(frozen=True)
class Parts:
    """Views that are made when they are picked. Each layer's piece may pick one of thousands."""

    part: Callable[[int], Value]

    def __getitem__(self, at: int) -> Value:
        return self.part(at)


@rule("split_with_sizes", view=True)
def split_with_sizes(
    b: Builder, x: Value, sizes: Sequence[Size], dim: int = 0
) -> Parts | list[Value]:
    x, ends = b.stored(x), [0, *accumulate(sizes)]
    parts = Parts(lambda at: slice_(b, x, dim, ends[at], ends[at + 1]))
    # Where the axis grows, every part bounds the range of a plan.
    return [parts[at] for at in range(len(sizes))] if isinstance(ends[-1], Index) else parts


@rule("split.Tensor", view=True)
def split(b: Builder, x: Value, each: Size, dim: int = 0) -> Parts:
    length, count, x = fixed(x.shape[dim]), fixed(each), b.stored(x)
    return Parts(lambda at: slice_(b, x, dim, at * count, min((at + 1) * count, length)))


@rule("unbind.int", view=True)
def unbind(b: Builder, x: Value, dim: int = 0) -> Parts:
    fixed(x.shape[dim])
    x = b.stored(x)
    return Parts(lambda at: select(b, x, dim, at))


@rule("unfold", view=True)
def unfold(b: Builder, x: Value, dim: int, size: int, step: int) -> Value:
    x = b.stored(x)
    if not x.rank:
        return expand(b, x, [size])
    dim = x.axis(dim)
    shape = (*replaced(x.shape, dim, (x.shape[dim] - size) // step + 1), size)
    return x.view(shape, lambda i: replaced(i[:-1], dim, i[dim] * step + i[-1]))


@rule("flip")
def flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    axes, shape = {x.axis(dim) for dim in dims}, x.shape
    return x.view(shape, lambda i: [shape[a] - 1 - k if a in axes else k for a, k in enumerate(i)])


@rule("roll")
def roll(b: Builder, x: Value, shifts: Sequence[Size], dims: Sequence[int] = ()) -> Value:
    if 0 in x.shape:
        return x
    if not dims:
        return reshape(b, roll(b, reshape(b, x, [-1]), shifts, [0]), x.shape)
    by: list[Size] = [0] * max(x.rank, 1)
    for shift, dim in zip(shifts, dims, strict=True):
        by[dim] += shift
    shape = x.shape
    return b.stored(x).view(shape, lambda i: [(k - by[a]) % shape[a] for a, k in enumerate(i)])


@rule("repeat")
def repeat(b: Builder, x: Value, repeats: Sequence[Size]) -> Value:
    own = (1,) * (len(repeats) - x.rank) + x.shape
    shape = [n * times for n, times in zip(own, repeats, strict=True)]
    x = reshape(b, b.stored(x), own)
    return x.view(shape, lambda i: [k if repeats[a] == 1 else k % own[a] for a, k in enumerate(i)])
