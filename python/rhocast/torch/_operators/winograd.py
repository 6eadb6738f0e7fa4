"""Winograd's F(2×2, 3×3): each 2 × 2 tile of a convolution takes 16 products in place of 36.

    Y = Aᵀ [Σ over channels of (G w Gᵀ) ⊙ (Bᵀ d B)] A,  for a filter w and a 4 × 4 patch d

The method and its matrices are from Lavin and Gray, "Fast Algorithms for Convolutional Neural
Networks" (2016).
"""

from collections.abc import Callable

from rhocast.torch._builder import Builder
from rhocast.torch._index import Index, Size, Sizes, fixed
from rhocast.torch._operators.reductions import reduced
from rhocast.torch._operators.views import permute, reshape, slice_
from rhocast.torch._value import Element, Kind, Value, bare, fill

# With fewer channels, transforming the patches takes what the products save. With fewer tiles,
# transforming the filters does.
FEWEST_CHANNELS, FEWEST_TILES = 32, 32

# Entries of G and of Aᵀ. Row u of Aᵀ is 0 outside the columns u to u + 2.
G = (
    "where({0} == 0, 1.0 * ({1} == 0), where({0} == 3, 1.0 * ({1} == 2),"
    " where({0} == 2 and {1} == 1, -0.5, 0.5)))"
)
A = "where({0} == 1 and {1} > 0, -1.0, 1.0)"


def repays(x: Value, w: Value, padding: Sizes) -> bool:
    """For a convolution with no stride, dilation or groups."""
    if w.shape[2:] != (3, 3) or x.dtype != "f32" or any(isinstance(n, Index) for n in x.shape):
        return False
    rows, columns = (
        fixed(n + 2 * margin - 2) // 2 for n, margin in zip(x.shape[2:], padding, strict=True)
    )
    return (
        min(map(fixed, w.shape[:2])) >= FEWEST_CHANNELS
        and fixed(x.shape[0]) * rows * columns >= FEWEST_TILES
    )


def winograd(b: Builder, x: Value, w: Value, direct: Value, sizes: Sizes) -> Value:
    """`x` is padded to whole tiles. `direct` is its plain convolution, to be cut to `sizes`."""
    (batch, channels, *_), filters = x.shape, w.shape[0]
    tiles = (batch, *(size // 2 for size in direct.shape[2:]))

    def part(shape: Sizes, element: Element) -> Value:
        value = b.folding(Kind.FOLD, shape, "f32", element)
        return b.store(value, order=range(len(shape)), attached=True)

    def square(matrix: str, rows: int) -> Value:
        """The matrix on both sides of a 3 × 3 window."""

        def element(i: Sizes) -> str:
            return fill("{0} * {1}", *(fill(matrix, str(i[at]), str(i[at + 2])) for at in (0, 1)))

        return part((rows, rows, 3, 3), element)

    def filter_(i: Sizes) -> str:
        *place, channel, own = i
        return b.fold(
            "sum", [3, 3], lambda t: f"({g.at((*place, *t))} * {w.at((own, channel, *t))})"
        )

    def patch(i: Sizes) -> str:
        row, column, image, y, z, channel = i
        return _combined(
            row, lambda r: _combined(column, lambda s: x.at((image, channel, 2 * y + r, 2 * z + s)))
        )

    def product(i: Sizes) -> str:
        return b.fold(
            "sum", [channels], lambda c: f"({v.at(i[:5] + c)} * {u.at(i[:2] + c + i[5:])})"
        )

    def result(i: Sizes) -> str:
        image, y, row, z, column, own = i

        def term(t: Sizes) -> str:
            place = row + t[0], column + t[1], image, y, z, own
            return f"({a.at((row, column, *t))} * {m.at(place)})"

        return b.fold("sum", [3, 3], term)

    g, a = square(G, 4), square(A, 2)
    u, v = part((4, 4, channels, filters), filter_), part((4, 4, *tiles, channels), patch)
    m = part((4, 4, *tiles, filters), product)
    shape = (batch, tiles[1], 2, tiles[2], 2, filters)
    y = b.store(b.folding(Kind.ALONE, shape, "f32", result), order=range(6))

    # The transforms make NaN of an infinity, so a result that is not finite is computed again.
    total = b.store(reduced(b, "sum", y, None))

    def repair(i: Sizes) -> str:
        plain = direct.at((i[0], i[5], 2 * i[1] + i[2], 2 * i[3] + i[4]))
        is_spoilt = f"not abs({total.at((0,) * 6)}) < inf"
        return f"for again < 1 while {is_spoilt} {{ {y.at(i)} = {bare(plain)} }}"

    b.update(y, repair, is_rare=True)
    whole = permute(b, reshape(b, y, (batch, *direct.shape[2:], filters)), [0, 3, 1, 2])
    return slice_(b, slice_(b, whole, 2, 0, sizes[0]), 3, 0, sizes[1])


def _combined(row: Size, at: Callable[[Size], str]) -> str:
    """A row of Bᵀ d: d₀ − d₂, d₁ + d₂, d₂ − d₁ or d₁ − d₃."""
    first, second = row - 2 * (row // 3), 2 - row // 2 + 2 * (row // 3)
    return f"({at(first)} + where({row} == 1, 1.0, -1.0) * {at(second)})"
