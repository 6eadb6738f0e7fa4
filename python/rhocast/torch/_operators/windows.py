"""Padding and pooling."""

from collections.abc import Callable, Sequence
from typing import Any

from rhocast.torch._builder import Builder
from rhocast.torch._index import Size, Sizes, fixed, greatest, high, least, low, written
from rhocast.torch._operators.elementwise import formula
from rhocast.torch._operators.reductions import mean
from rhocast.torch._operators.table import rule
from rhocast.torch._operators.views import reshape
from rhocast.torch._value import (
    REALS,
    Kind,
    Number,
    Unsupported,
    Value,
    choice,
    constant,
    fill,
)


def guarded(x: Value, subscripts: Sequence[Size], otherwise: Callable[[], str]) -> str:
    """An element of a stored value, if it exists."""
    conditions = []
    for index, size in zip(subscripts, x.shape, strict=True):
        if high(index) < 0 or low(index - size) >= 0:
            return otherwise()
        conditions += [f"{index} >= 0"] if low(index) < 0 else []
        conditions += [f"{index} < {size}"] if high(index - size) >= 0 else []
    element = x.at(tuple(subscripts))
    return (
        choice(" and ".join(conditions), element, otherwise(), x.dtype) if conditions else element
    )


def padded(b: Builder, x: Value, before: Sizes, after: Sizes, number: Number) -> Value:
    """The margins are those of the last axes, and may be negative."""
    before, after = ((0,) * (x.rank - len(it)) + it for it in (before, after))
    x, border = b.stored(x), constant((), x.dtype, number).at(())
    shape = tuple(sum(sizes) for sizes in zip(before, x.shape, after, strict=True))
    if 0 in x.shape:
        return constant(shape, x.dtype, number)

    def element(i: Sizes) -> str:
        return guarded(
            x, [at - margin for at, margin in zip(i, before, strict=True)], lambda: border
        )

    return Value(shape, x.dtype, element, work=1)


@rule("constant_pad_nd")
def constant_pad(b: Builder, x: Value, pad: Sequence[Size], value: Number = 0) -> Value:
    return padded(b, x, tuple(pad[-2::-2]), tuple(pad[::-2]), value)


def _pad_from_inside(source: Callable[[Size, Size], Size]) -> Any:
    def pad(b: Builder, x: Value, pad: Sequence[Size]) -> Value:
        before, after = ((0,) * (x.rank - len(it)) + tuple(it) for it in (pad[-2::-2], pad[::-2]))
        sides = list(zip(before, x.shape, after, strict=True))

        def inside(i: Sizes) -> list[Size]:
            pairs = zip(i, sides, strict=True)
            return [source(at - margin, size - 1) for at, (margin, size, _) in pairs]

        return formula(b, "{0}", x.dtype, b.stored(x).view([sum(it) for it in sides], inside))

    return pad


def _reflected(at: Size, last: Size) -> Size:
    return greatest(least(greatest(at, -at), 2 * last - at), 0)


rule("reflection_pad1d reflection_pad2d reflection_pad3d")(_pad_from_inside(_reflected))
rule("replication_pad1d replication_pad2d replication_pad3d")(
    _pad_from_inside(lambda at, last: least(greatest(at, 0), last))
)


def for_each(count: int, *options: Sequence[int]) -> list[tuple[int, ...]]:
    """An option may give one number for all axes."""
    return [tuple(map(fixed, option)) * (count // len(option)) for option in options]


def _pooled(b: Builder, fold: str, x: Value, options: Any, border: float) -> Value:
    window, stride, padding, dilation, ceil_mode = options
    if x.dtype not in REALS or 0 in x.shape:
        raise Unsupported("it is on integers, or on no elements")
    x, sizes, edge = b.stored(x), [], constant((), x.dtype, border).at(())
    axes = list(zip(window, stride, padding, dilation, strict=True))
    for size, (taps, step, margin, gap) in zip(
        map(fixed, x.shape[-len(axes) :]), axes, strict=True
    ):
        count = (size + 2 * margin - gap * (taps - 1) - 1 + ceil_mode * (step - 1)) // step + 1
        sizes.append(count - (ceil_mode and (count - 1) * step >= size + margin))
    outer = x.rank - len(axes)

    def element(i: Sizes) -> str:
        def term(tap: Sizes) -> str:
            places = zip(i[outer:], tap, axes, strict=True)
            at = (p * step + t * gap - margin for p, t, (_, step, margin, gap) in places)
            return guarded(x, (*i[:outer], *at), lambda: edge)

        return b.fold(fold, window, term)

    return b.folding(Kind.FOLD, (*x.shape[:outer], *sizes), x.dtype, element)


def _max_pool(count: int) -> Any:
    def pool(
        b: Builder,
        x: Value,
        window: Any,
        stride: Any = (),
        padding: Any = (0,),
        dilation: Any = (1,),
        ceil_mode: bool = False,
    ) -> list[Value]:
        if any(user.args[1] == 1 and user.users for user in b.node.users):
            raise Unsupported("the positions of its maxima are used")
        options = for_each(count, window, stride or window, padding, dilation)
        y = _pooled(b, "max", x, (*options, ceil_mode), -float("inf"))
        return [y, constant(y.shape, "i64", 0)]

    return pool


def _avg_pool(count: int) -> Any:
    def pool(
        b: Builder,
        x: Value,
        window: Any,
        stride: Any = (),
        padding: Any = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        window, stride, padding, dilation = for_each(count, window, stride or window, padding, [1])
        total = _pooled(b, "sum", x, (window, stride, padding, dilation, ceil_mode), 0)
        axes = list(zip(x.shape[-count:], window, stride, padding, strict=True))

        def divisor(i: Sizes) -> str:
            sides = []
            for at, (size, taps, step, margin) in zip(i[-count:], axes, strict=True):
                start, counted = at * step - margin, margin * count_include_pad
                sides.append(least(start + taps, size + counted) - greatest(start, -counted))
            return _area([divisor_override] if divisor_override else sides)

        return formula(b, "{0} / {1}", x.dtype, total, Value(total.shape, x.dtype, divisor))

    return pool


rule("max_pool2d_with_indices")(_max_pool(2))
rule("max_pool3d_with_indices")(_max_pool(3))
rule("avg_pool2d")(_avg_pool(2))
rule("avg_pool3d")(_avg_pool(3))


@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_avg_pool(b: Builder, x: Value, size: Sequence[Size]) -> Value:
    outer = x.rank - len(size)
    axes = list(zip(map(fixed, x.shape[outer:]), map(fixed, size), strict=True))
    if 0 in x.shape or 0 in size:
        raise Unsupported("it is on no elements")
    x = b.stored(x)
    if all(old % new == 0 for old, new in axes):
        cells = reshape(b, x, [*x.shape[:outer], *(n for o, c in axes for n in (c, o // c))])
        return mean(b, cells, range(outer + 1, cells.rank, 2))

    def element(i: Sizes) -> str:
        cells = list(zip(i[outer:], axes, strict=True))
        starts = [at * old // new for at, (old, new) in cells]
        ends = [(at * old + (old + new - 1)) // new for at, (old, new) in cells]
        sides = [end - start for start, end in zip(starts, ends, strict=True)]

        def term(tap: Sizes) -> str:
            return x.at((*i[:outer], *(a + t for a, t in zip(starts, tap, strict=True))))

        return fill("{0} / {1}", b.fold("sum", sides, term), _area(sides))

    return b.folding(Kind.FOLD, (*x.shape[:outer], *size), x.dtype, element)


def _area(sides: Sequence[Size]) -> str:
    return f"({' * '.join(['1.0', *map(written, sides)])})"
