"""Operators that join arrays, replace parts of them, or take subscripts from data."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from rhocast.torch._builder import Builder, loop, ranges
from rhocast.torch._index import Index, NotLinear, Size, Sizes, data, fixed, high, low, product
from rhocast.torch._operators.elementwise import broadcast, converted, formula
from rhocast.torch._operators.table import rule
from rhocast.torch._operators.views import expand, replaced, reshape, span, unsqueeze
from rhocast.torch._operators.windows import guarded
from rhocast.torch._value import (
    Array,
    Kind,
    Number,
    Unsupported,
    Value,
    bare,
    choice,
    constant,
    literal,
)

# More arrays than this are joined in several steps, to keep a kernel's arguments few.
MOST_PARTS = 16

Selection = tuple[Sizes, Sequence[int], Callable[[Sizes], Sizes]]
"""Some elements of an array: their shape, its axes that need a loop, and each one's subscripts."""


@rule("cat")
def cat(b: Builder, tensors: Sequence[Value], dim: int = 0) -> Value:
    # An empty vector may stand beside arrays of any rank.
    shaped = [x for x in tensors if x.shape != (0,)] or tensors
    dim = shaped[0].axis(dim)
    parts = [converted(b, x, b.dtype) for x in shaped if x.shape[dim] != 0]
    if len(parts) < 2:
        return parts[0] if parts else converted(b, shaped[0], b.dtype)
    if len(parts) > MOST_PARTS:
        runs = range(0, len(parts), MOST_PARTS)
        return cat(b, [cat(b, parts[at : at + MOST_PARTS], dim) for at in runs], dim)
    parts = [b.stored(x) for x in parts]
    first = parts[0].base if parts[0].is_whole else None
    if first and first.grows and b.is_input(first) and len(parts) == 2:
        with contextlib.suppress(NotLinear):
            return _appended(b, first, parts[1], dim)
    starts: list[Size] = [0]
    for x in parts:
        starts.append(starts[-1] + x.shape[dim])

    def element(i: Sizes, at: int = 0) -> str:
        if low(i[dim] - starts[at + 1]) >= 0 and at + 1 < len(parts):
            return element(i, at + 1)
        own = parts[at].at(
            replaced(i, dim, 0 if parts[at].shape[dim] == 1 else i[dim] - starts[at])
        )
        if high(i[dim] - starts[at + 1]) < 0 or at + 1 == len(parts):
            return own
        return choice(f"{i[dim]} < {starts[at + 1]}", own, element(i, at + 1), parts[0].dtype)

    return Value(replaced(parts[0].shape, dim, starts[-1]), b.dtype, element, work=len(parts))


def _appended(b: Builder, first: Array, new: Value, dim: int) -> Value:
    """An input that grows is copied anyway, so it goes straight to its place in the result."""
    fixed(product(new.shape))
    shape = replaced(first.shape, dim, first.shape[dim] + new.shape[dim])
    joined = Array.dense(shape, first.dtype, first.order or ())
    joined.starts_as = first
    whole = b.value(joined)
    selection = new.shape, [dim], lambda i: replaced(i, dim, first.shape[dim] + i[dim])
    return _assigned(b, whole, new, selection, "=")


@rule("slice_scatter")
def slice_scatter(
    b: Builder,
    x: Value,
    part: Value,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: int = 1,
) -> Value:
    dim, x, part = x.axis(dim), b.stored(x), b.stored(converted(b, part, b.dtype))
    first, count = span(x.shape[dim], start, end, step)
    if count == 0:
        return x

    def element(i: Sizes) -> str:
        offset = i[dim] - first
        new = guarded(part, replaced(i, dim, offset // step), lambda: x.at(i))
        return new if step == 1 else choice(f"{offset % step} == 0", new, x.at(i), x.dtype)

    return Value(x.shape, b.dtype, element, work=1)


@rule("select_scatter")
def select_scatter(b: Builder, x: Value, part: Value, dim: int, index: Size) -> Value:
    dim = x.axis(dim)
    end = None if index == -1 else index + 1
    return slice_scatter(b, x, unsqueeze(b, part, dim), dim, index, end)


def _subscripts(b: Builder, ids: Value, size: Size, wraps: bool) -> Value:
    """Integers whose check against the axis, as it lies in memory, is PyTorch's check."""
    if ids.dtype not in ("i64", "i32"):
        raise Unsupported("a mask selects its elements")
    length = literal(size, "i64")
    ids = formula(b, "where({0} < 0, {0} + {1}, {0})", "i64", ids, length) if wraps else ids
    if isinstance(size, Index):
        ids = formula(b, "where({0} < {1}, {0}, -1)", "i64", ids, length)
    return ids if ids.base else b.store(ids, attached=not ids.kind)


def _gathered(b: Builder, x: Value, shape: Sizes, source: Callable[[Sizes], Sizes]) -> Value:
    if 0 in x.shape and 0 not in shape:
        raise Unsupported("it reads from no elements")
    # Only the axes of a dense array itself can check a subscript.
    is_dense = x.is_whole and x.base and x.base.order is not None and 0 not in _strides(x)
    whole = x if is_dense else b.store(x)
    return b.store(b.folding(Kind.CHECKED, shape, x.dtype, lambda i: whole.at(source(i))))


def _strides(x: Value) -> list[int]:
    """Those of the axes with several elements."""
    assert x.base is not None
    return [step for step, size in zip(x.base.strides, x.shape, strict=True) if size != 1]


def _advanced(b: Builder, x: Value, indices: Sequence[Value | None], wraps: bool) -> Selection:
    """NumPy's indexing by arrays: the loops are over the axes of those."""
    given = {axis: ids for axis, ids in enumerate(indices) if ids is not None}
    common = broadcast(*(ids.shape for ids in given.values()))
    ready = {
        axis: expand(b, _subscripts(b, ids, x.shape[axis], wraps), common)
        for axis, ids in given.items()
    }
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [size for axis, size in enumerate(x.shape) if axis not in given]
    place = range(first, first + len(common))

    def source(i: Sizes) -> Sizes:
        own, rest = i[place.start : place.stop], iter(i[: place.start] + i[place.stop :])
        return tuple(data(ready[a].at(own)) if a in ready else next(rest) for a in range(x.rank))

    return (*others[:first], *common, *others[first:]), place, source


@rule("index.Tensor _unsafe_index.Tensor")
def index(b: Builder, x: Value, indices: Sequence[Value | None], wraps: bool = True) -> Value:
    shape, _, source = _advanced(b, x, indices, wraps)
    return _gathered(b, x, shape, source)


@rule("embedding")
def embedding(b: Builder, table: Value, ids: Value, *_: Any, **__: Any) -> Value:
    return index(b, table, [ids], wraps=False)


def _along(b: Builder, x: Value, dim: int, ids: Value) -> list[Value | None]:
    if not x.rank:
        raise Unsupported("it is on a scalar")
    return [*[None] * x.axis(dim), reshape(b, ids, ids.shape or (1,))]


@rule("index_select")
def index_select(b: Builder, x: Value, dim: int, ids: Value) -> Value:
    return index(b, x, _along(b, x, dim, ids), wraps=False)


@rule("gather")
def gather(b: Builder, x: Value, dim: int, ids: Value, sparse_grad: bool = False) -> Value:
    if not x.rank or not ids.rank:
        raise Unsupported("it is on a scalar")
    dim, ids = x.axis(dim), _subscripts(b, ids, x.shape[dim], wraps=False)
    return _gathered(b, x, ids.shape, lambda i: replaced(i, dim, data(ids.at(i))))


def _scattered(
    b: Builder, x: Value, new: Value, selection: Selection, adds: bool, in_place: bool = False
) -> Value:
    """The elements go in one after another, so that the last of two for one place wins."""
    shape = selection[0]
    if 0 in shape:
        return x
    if 0 in x.shape or (adds and x.dtype not in ("f64", "f32", "i64")):
        raise Unsupported("it is on no elements, or adds in a narrow type")
    fixed(product(x.shape))
    if in_place and not (x.is_whole and x.base and x.base.order):
        raise Unsupported("it changes an array that has gaps")
    new, y = expand(b, b.stored(new), shape), x if in_place else b.store(x)
    return _assigned(b, y, new, selection, "+=" if adds else "=")


def _assigned(b: Builder, y: Value, new: Value, selection: Selection, sign: str) -> Value:
    shape, looped, target = selection

    def statement(_: Sizes) -> str:
        # An index that no loop has bound is free.
        i = b.folded(*shape)[0]
        steps = ranges([i[axis] for axis in looped], [shape[axis] for axis in looped])
        return loop(steps, f"{y.at(target(i))} {sign} {bare(new.at(i))}")

    b.update(y, statement)
    return y


def _index_put(wraps: bool, in_place: bool) -> Callable[..., Value]:
    def put(
        b: Builder, x: Value, indices: Sequence[Value | None], new: Value, adds: bool = False
    ) -> Value:
        selection = _advanced(b, x, indices, wraps)
        extra = max(new.rank - len(selection[0]), 0)
        return _scattered(b, x, reshape(b, new, new.shape[extra:]), selection, adds, in_place)

    return put


def _index_copy(in_place: bool, adds: bool = False) -> Any:
    def copy(b: Builder, x: Value, dim: int, ids: Value, new: Value, alpha: Number = 1) -> Value:
        if alpha != 1:
            new = formula(b, "{0} * {1}", b.dtype, new, literal(alpha, b.dtype))
        return _index_put(False, in_place)(b, x, _along(b, x, dim, ids), new, adds)

    return copy


rule("index_put _unsafe_index_put")(_index_put(wraps=True, in_place=False))
rule("index_put_")(_index_put(wraps=True, in_place=True))
rule("index_copy")(_index_copy(in_place=False))
rule("index_copy_")(_index_copy(in_place=True))
rule("index_add")(_index_copy(in_place=False, adds=True))


@rule("scatter.src scatter.value")
def scatter(b: Builder, x: Value, dim: int, ids: Value, new: Any, adds: bool = False) -> Value:
    if not x.rank or x.rank != ids.rank:
        raise Unsupported("it is on a scalar")
    dim, ids = x.axis(dim), _subscripts(b, ids, x.shape[dim], wraps=False)
    if not isinstance(new, Value):
        new = constant(ids.shape, b.dtype, new)
    selection = ids.shape, range(ids.rank), lambda i: replaced(i, dim, data(ids.at(i)))
    return _scattered(b, x, new.view(ids.shape, lambda i: i[: new.rank]), selection, adds)


@rule("scatter_add")
def scatter_add(b: Builder, x: Value, dim: int, ids: Value, new: Value) -> Value:
    return scatter(b, x, dim, ids, new, adds=True)
