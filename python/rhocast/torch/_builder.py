"""Turns values into statements, and chooses the layout of each array that they define."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rhocast.torch._index import Index, Size, Sizes, high, step, variable
from rhocast.torch._value import (
    REALS,
    TYPES,
    Array,
    Element,
    Kind,
    Value,
    bare,
    computed_in,
    constant,
)

FREE_NAMES, FOLDED_NAMES = "ijklmpq", "rstuvw"
# In a statement's text, this stands for the read with that number.
READ = re.compile(r"\$(\d+)\$")

Read = tuple[Array, Sizes]
Guide = Sequence[tuple[Size, float]]
"""Subscripts, each with the stride that it has or should have."""


@dataclass(eq=False, slots=True)
class Statement:
    """`array[axes] = text`. An update has no axes, and its text is all of it."""

    array: Array
    axes: Sizes | None
    text: str
    sources: list[Array]
    kind: Kind
    node: Any
    is_attached: bool = False
    """Whether it belongs in the kernel of its first reader."""
    is_rare: bool = False
    """Whether only infinities and NaN give it any work."""

    @property
    def precision(self) -> str | None:
        """The type in which it computes with reals, if it has any."""
        types = {array.dtype for array in (self.array, *self.sources)}
        return None if types.isdisjoint(REALS) else computed_in(*types)


class Builder:
    """The statements so far. Rules call it as `b`."""

    def __init__(self, is_library: bool = False) -> None:
        self.is_library = is_library
        """Whether a vendor's library runs the kernels, and so chooses its own algorithms."""
        self.inputs: list[Array] = []
        self.statements: list[Statement] = []
        self.reads: list[Read] = []
        self.node: Any = None
        """The node of the graph that is being translated."""
        self.dtype = ""
        """The type of its result, or of the first."""
        self._folded = 0
        self._guide: Guide | None = None

    def is_input(self, array: Array) -> bool:
        return array.position is not None and array.position < len(self.inputs)

    def result_types(self) -> list[str]:
        """Those of a node with several results."""
        return [TYPES[tensor.dtype] for tensor in self.node.meta["val"]]

    def read(self, array: Array, subscripts: Sizes) -> str:
        self.reads.append((array, subscripts))
        return f"${len(self.reads) - 1}$"

    def value(self, array: Array) -> Value:
        if 0 in array.shape:
            return constant(array.shape, array.dtype, 0)
        return Value(
            array.shape, array.dtype, lambda i: self.read(array, i), base=array, is_whole=True
        )

    def folded(self, *extents: Size) -> tuple[Sizes, str]:
        """New indices for a fold (a reduction) or a loop, and the text of their ranges."""
        axes = _axes(FOLDED_NAMES, self._folded, extents)
        self._folded += len(extents)
        return axes, ranges(axes, extents)

    def fold(self, operation: str, extents: Sequence[Size], term: Callable[[Sizes], str]) -> str:
        axes, over = self.folded(*extents)
        if not over:
            return "0" if operation.startswith("arg") else term(axes)
        return f"{operation}({over}: {bare(term(axes))})"

    def folding(self, kind: Kind, shape: Sequence[Size], dtype: str, at: Element) -> Value:
        """A value whose elements are folds."""
        return Value(tuple(shape), dtype, at, 1, kind, self.node)

    def prefer(self, *subscripts: Size) -> None:
        """Asks that the statement's array be laid out along these, the last one innermost."""
        self._guide = [(index, 2.0 ** (-32 * at)) for at, index in enumerate(subscripts)]

    def stored(self, x: Value) -> Value:
        """A value that may be read many times."""
        return self.store(x) if x.work else x

    def rounded(self, x: Value) -> Value:
        """A real as its type holds it, for a reader that computes in another type."""
        if x.dtype not in REALS or 0 in x.shape:
            return x
        x = x if x.base else self.store(x)
        if x.base and x.base.dtype in ("f16", "bf16"):
            x.base.is_rounded = True
        return x

    def store(
        self,
        x: Value,
        *,
        order: Sequence[int] | None = None,
        together: Sequence[Sequence[int]] = (),
        attached: bool = False,
    ) -> Value:
        """A new array with these elements. Each list of axes in `together` can then be merged."""
        if 0 in x.shape:
            return constant(x.shape, x.dtype, 0)
        axes, text, reads = self._evaluate(x)
        if order is None:
            order = _order(axes, self._guide or _largest(reads, axes, x.shape), together)
        array, sources = Array.dense(x.shape, x.dtype, order), [source for source, _ in reads]
        node = x.node or self.node
        self.statements.append(Statement(array, axes, bare(text), sources, x.kind, node, attached))
        return self.value(array)

    def update(self, x: Value, statement: Element, is_rare: bool = False) -> None:
        """Changes an array. `statement` gets an index for each axis, and uses none that grows."""
        assert x.base is not None
        _, text, reads = self._evaluate(Value(x.shape, x.dtype, statement))
        sources = [source for source, _ in reads]
        self.statements.append(
            Statement(x.base, None, text, sources, Kind.CHECKED, self.node, is_rare=is_rare)
        )

    def innermost(self, x: Value) -> int | None:
        """The axis along which its elements lie closest, or would if it were stored."""
        axes, _, reads = self._evaluate(x)
        steps = _steps(axes, self._guide or _largest(reads, axes, x.shape))
        return min((at for at in range(x.rank) if steps[at]), key=steps.__getitem__, default=None)

    def _evaluate(self, x: Value) -> tuple[Sizes, str, list[Read]]:
        self._folded, self._guide, first = 0, None, len(self.reads)
        axes = _axes(FREE_NAMES, 0, x.shape)
        return axes, x.at(axes), self.reads[first:]


def ranges(axes: Sequence[Size], extents: Sequence[Size]) -> str:
    pairs = zip(axes, extents, strict=True)
    return ", ".join(f"{axis} < {extent}" for axis, extent in pairs if isinstance(axis, Index))


def loop(over: str, statement: str) -> str:
    """The statement for each step of some `ranges`, of which there may be none."""
    return f"for {over} {{ {statement} }}" if over else statement


def _axes(names: str, first: int, extents: Sequence[Size]) -> Sizes:
    """An axis with one element needs no index."""
    axes: list[Size] = []
    for at, extent in enumerate(extents, first):
        name = names[at] if at < len(names) else f"{names[0]}{at}"
        axes.append(0 if extent == 1 else variable(name, 0, max(high(extent) - 1, 0)))
    return tuple(axes)


def _steps(axes: Sizes, guide: Guide) -> list[float]:
    """The stride of each axis, or 0 where it has none."""
    steps = []
    for axis in axes:
        moves = [move for index, stride in guide if (move := step(index, axis) * stride)]
        steps.append(min(moves, default=0))
    return steps


def _largest(reads: list[Read], axes: Sizes, shape: Sizes) -> Guide:
    """The first of the reads that vary over the most results."""
    best: tuple[int, Guide] = 0, ()
    whole = math.prod(map(high, shape))
    for array, subscripts in reads:
        guide = list(zip(subscripts, array.strides, strict=True))
        steps = zip(shape, _steps(axes, guide), strict=True)
        covered = math.prod(high(size) for size, moves in steps if moves)
        best = (covered, guide) if covered > best[0] else best
        if covered == whole:
            break
    return best[1]


def _order(axes: Sizes, guide: Guide, together: Sequence[Sequence[int]]) -> list[int]:
    """The axes as the guide has them, outermost first. Those that it lacks keep their places."""
    steps = _steps(axes, guide)
    guided = iter(
        sorted((at for at, moves in enumerate(steps) if moves), key=lambda at: -steps[at])
    )
    order = [next(guided) if moves else at for at, moves in enumerate(steps)]
    for group in together:
        before = order[: order.index(group[-1])]
        place = sum(axis not in group for axis in before)
        order = [axis for axis in order if axis not in group]
        order[place:place] = group
    return order
