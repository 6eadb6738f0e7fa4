"""Products of matrices, and attention."""

import math
from typing import Any

from rhocast.torch._builder import Builder
from rhocast.torch._index import Size, Sizes, fixed, high, least
from rhocast.torch._operators.elementwise import converted, formula, narrowed
from rhocast.torch._operators.table import rule
from rhocast.torch._operators.views import expand, reshape
from rhocast.torch._value import Kind, Number, Unsupported, Value, computed_in, fill, literal

# The elements in the widest vector. A layout is the same for every machine, and so are the bits.
LANES = 16
# From this many rows on, transposing the weights takes under 2% of a product's time.
MANY_ROWS = 512
# Vectors lie along the rows only if those fill this fraction of their lanes, since the rest idle.
FULL_FRACTION = 0.9


def _fills_lanes(rows: Size) -> bool:
    return high(rows) >= FULL_FRACTION * LANES * math.ceil(high(rows) / LANES)


@rule("mm")
def mm(b: Builder, x: Value, w: Value) -> Value:
    x, w = b.stored(x), b.stored(w)
    rows, terms = x.shape
    # A linear layer's weights lie along the sum. With the lanes along the rows of x, they are
    # broadcast from where they lie, and only x is packed.
    along_rows = _fills_lanes(rows) and high(rows) < MANY_ROWS and b.innermost(w) == 0

    def element(i: Sizes) -> str:
        b.prefer(*(i[::-1] if along_rows else i))
        return b.fold("sum", [terms], lambda k: f"({x.at((i[0], *k))} * {w.at((*k, i[1]))})")

    return narrowed(b, b.folding(Kind.ALONE, (rows, w.shape[1]), b.dtype, element))


@rule("bmm")
def bmm(b: Builder, x: Value, y: Value) -> Value:
    x, y = b.stored(x), b.stored(y)
    batch, rows, terms = x.shape
    along_rows = _fills_lanes(rows) and b.innermost(x) == 1

    def element(i: Sizes) -> str:
        at, row, column = i
        b.prefer(at, *((column, row) if along_rows else (row, column)))
        return b.fold(
            "sum", [terms], lambda k: f"({x.at((at, row, *k))} * {y.at((at, *k, column))})"
        )

    return narrowed(b, b.folding(Kind.BATCHED, (batch, rows, y.shape[2]), b.dtype, element))


@rule("mv dot")
def mv(b: Builder, x: Value, y: Value) -> Value:
    matrix = x if x.rank == 2 else reshape(b, x, (1, *x.shape))
    return reshape(b, mm(b, matrix, reshape(b, y, (*y.shape, 1))), x.shape[:-1])


@rule("addmm baddbmm")
def addmm(b: Builder, c: Value, x: Value, y: Value, beta: Number = 1, alpha: Number = 1) -> Value:
    z = (mm if x.rank == 2 else bmm)(b, x, y)
    if alpha == 0:
        raise Unsupported("its product is scaled by 0")
    z = z if alpha == 1 else formula(b, "{0} * {1}", b.dtype, z, literal(alpha, b.dtype))
    c = b.stored(c) if c.kind else c
    c = c if beta == 1 else formula(b, "{0} * {1}", b.dtype, c, literal(beta, b.dtype))
    # With a beta of 0, a NaN in c is ignored.
    return narrowed(b, z if beta == 0 else formula(b, "{0} + {1}", b.dtype, z, c))


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    b: Builder,
    q: Value,
    k: Value,
    v: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: float | None = None,
) -> list[Value]:
    """The result, and the logarithm of each row's sum. A query that sees no key gives zeros."""
    if dropout_p or 0 in q.shape + k.shape + v.shape:
        raise Unsupported("it has dropout, or no elements")
    # Blocks of queries read one head's keys and values again and again, so those lie together.
    q, k, v = (
        b.store(it, order=range(4)) if it.work and b.innermost(it) == 3 else b.stored(it)
        for it in (q, k, v)
    )
    (batch, heads, queries, depth), keys = q.shape, k.shape[2]
    rows, wide = (batch, heads, queries), computed_in(b.dtype)
    factor = literal(fixed(depth) ** -0.5 if scale is None else scale, wide)
    along_queries = _fills_lanes(queries) and (b.innermost(q) == 2 or high(queries) >= MANY_ROWS)

    def of_group(x: Value, i: Sizes, *rest: Size) -> str:
        return x.at((i[0], i[1] // (heads // x.shape[1]), *rest))

    def over_keys(operation: str, i: Sizes, term: Any) -> str:
        return b.fold(operation, [least(i[2] + 1, keys) if is_causal else keys], term)

    def part(shape: Sizes, element: Any) -> Value:
        order = (0, 1, 3, 2) if along_queries and len(shape) == 4 else range(len(shape))
        return b.store(b.folding(Kind.FOLD, shape, wide, element), order=order, attached=True)

    def score(i: Sizes) -> str:
        dot = b.fold("sum", [depth], lambda d: f"({q.at(i[:3] + d)} * {of_group(k, i, i[3], *d)})")
        return f"({dot} * {factor} + {mask.at(i)})" if mask else f"({dot} * {factor})"

    mask = attn_mask and expand(b, b.stored(converted(b, attn_mask, wide)), (*rows, keys))
    scores = part((*rows, keys), score)
    top = part(rows, lambda i: over_keys("max", i, lambda t: scores.at(i + t)))
    top = part(rows, lambda i, top=top: fill("where({0} == -inf, 0.0, {0})", top.at(i)))
    weights = part((*rows, keys), lambda i: f"exp({scores.at(i)} - {top.at(i[:3])})")
    total = part(rows, lambda i: over_keys("sum", i, lambda t: weights.at(i + t)))

    def element(i: Sizes) -> str:
        b.prefer(*((*i[:2], i[3], i[2]) if along_queries else (i[0], i[2], i[1], i[3])))
        mixed = over_keys(
            "sum", i, lambda t: f"({weights.at(i[:3] + t)} * {of_group(v, i, *t, i[3])})"
        )
        return f"({mixed} / max({total.at(i[:3])}, 1.0))"

    result = b.folding(Kind.ALONE, (*rows, v.shape[3]), b.dtype, element)
    return [result, formula(b, "{0} + log(max({1}, 1.0))", wide, top, total)]
