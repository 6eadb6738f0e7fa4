"""Cuts a list of statements into kernels, and writes each in the kernel language.

A kernel has at most one product with weights, so layers that are alike have the same text, and
share their code. Within a kernel, fusion is left to the derivation.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rhocast.torch._builder import READ, Builder, Statement, ranges
from rhocast.torch._index import Index, Size, Sizes, atoms, high, is_data
from rhocast.torch._value import REALS, Array, Kind, computed_in

# The most statements and reads in a kernel: well within what the language takes, and what is fused.
MOST_STATEMENTS, MOST_READS = 24, 128


@dataclass
class Kernel:
    text: str
    arrays: list[Array]
    """Its arguments, and then its results."""
    results: int
    statements: list[Statement]

    @property
    def node(self) -> Any:
        """That of its costliest statement."""
        return max(reversed(self.statements), key=lambda it: it.kind).node


@dataclass(eq=False)
class _Group:
    statements: list[Statement] = field(default_factory=list)
    written: set[Array] = field(default_factory=set)
    kind: Kind = Kind.ELEMENTWISE
    precision: str | None = None
    reads: int = 0

    def add(self, unit: list[Statement]) -> "_Group":
        for statement in unit:
            self.statements.append(statement)
            self.written.add(statement.array)
            self.kind = max(self.kind, statement.kind)
            self.precision = self.precision or statement.precision
            self.reads += len(statement.sources)
        return self

    def feeds(self, other: "_Group") -> set[Array]:
        return {it for own in other.statements for it in own.sources if it in self.written}


def kernels(builder: Builder, growth: Index | None) -> list[Kernel]:
    """In an order in which they can run. `growth` is the run-time integer, if there is one."""
    statements = _needed(builder.statements)
    readers: dict[Array, set[Statement]] = defaultdict(set)
    for statement in statements:
        for array in statement.sources:
            readers[array].add(statement)
    return [_Writer(builder, it, readers).kernel(growth) for it in _groups(statements, readers)]


def _needed(statements: list[Statement]) -> list[Statement]:
    wanted: set[Array] = set()
    needed = []
    for statement in reversed(statements):
        if statement.array.position is not None or statement.array in wanted:
            wanted.update(statement.sources)
            needed.append(statement)
    return needed[::-1]


def _groups(statements: list[Statement], readers: dict[Array, set[Statement]]) -> list[_Group]:
    waiting: dict[Array, Statement] = {}

    def with_attached(statement: Statement) -> list[Statement]:
        own = (waiting.pop(array) for array in statement.sources if array in waiting)
        return [*(it for attached in own for it in with_attached(attached)), statement]

    groups: list[_Group] = []
    for statement in statements:
        if statement.is_attached and statement.array.position is None:
            waiting[statement.array] = statement
            continue
        unit = with_attached(statement)
        # What a reader of another precision needs cannot be in its kernel.
        is_mixed = len({it.precision for it in unit} - {None}) > 1
        for part in [[it] for it in unit] if is_mixed else [unit]:
            new = _Group().add(part)
            if groups and _joins(groups[-1], new, readers):
                groups[-1].add(part)
            elif groups and groups[-1].kind == Kind.BATCHED and not groups[-1].feeds(new):
                # The values of attention may be computed between its two products.
                groups.insert(-1, new)
            else:
                groups.append(new)
    return groups


def _joins(last: _Group, new: _Group, readers: dict[Array, set[Statement]]) -> bool:
    if (
        new.kind >= Kind.ALONE
        or len({last.precision, new.precision} - {None}) > 1
        or len(last.statements + new.statements) > MOST_STATEMENTS
        or last.reads + new.reads > MOST_READS
    ):
        return False
    if last.kind == Kind.BATCHED:
        return bool(last.feeds(new))
    if last.kind == Kind.ALONE:
        [reader, *others] = new.statements
        is_only = (
            readers[it] == {reader} and it.span == reader.array.span for it in last.feeds(new)
        )
        return not others and reader.kind == Kind.ELEMENTWISE and any(is_only)
    return max(last.kind, new.kind) <= Kind.FOLD


class _Writer:
    def __init__(self, builder: Builder, group: _Group, readers: dict[Array, set[Statement]]):
        self.reads, self.group = builder.reads, group
        inside = set(group.statements)
        self.lets = {
            it.array
            for it in group.statements
            if it.axes is not None
            and it.array.position is None
            and not it.array.is_rounded
            and readers[it.array] <= inside
        }
        # A kernel computes in the widest real type that it declares.
        arrays = (it for own in group.statements for it in (own.array, *own.sources))
        real = [
            it for it in arrays if it.dtype in REALS and computed_in(it.dtype) == group.precision
        ]
        if real and self.lets.issuperset(real):
            self.lets.remove(real[0])
        self.names: dict[tuple[Array, tuple[int, ...]], str] = {}
        self.counts: dict[str, int] = defaultdict(int)

    def kernel(self, growth: Index | None) -> Kernel:
        body = "".join(f"  {self._statement(it)}\n" for it in self.group.statements)
        updated = {it.array for it in self.group.statements if it.axes is None or it.array.grows}
        arguments, results = list[tuple[Array, str]](), list[tuple[Array, str]]()
        for (array, shape), name in self.names.items():
            mode = "inout " if array in updated else ""
            declared = array, f"{name}: {mode}{array.dtype}[{','.join(map(str, shape))}]"
            if array not in self.lets:
                is_result = array in self.group.written and not mode
                (results if is_result else arguments).append(declared)
        takes, gives = ([text for _, text in it] for it in (arguments, results))
        if growth is not None and re.search(rf"\b{growth}\b", body):
            takes.append(f"{growth}: {growth.low}..={growth.high}")
        head = f"({', '.join(takes)})" + (f" -> {', '.join(gives)}" if gives else "")
        arrays = [array for array, _ in arguments + results]
        return Kernel(
            f"kernel step{head} {{\n{body}}}\n", arrays, len(results), self.group.statements
        )

    def _statement(self, statement: Statement) -> str:
        text = READ.sub(self._read, statement.text)
        array, order = statement.array, statement.array.order or ()
        if statement.axes is None:
            return text
        axes, extents = ([sizes[at] for at in order] for sizes in (statement.axes, array.shape))
        name, is_let = self._name(array, tuple(map(high, extents))), array in self.lets
        left = ranges(axes, extents) if is_let or array.grows else ", ".join(map(str, axes))
        return f"{'let ' * is_let}{name}{f'[{left}]' if left else ''} = {text}"

    def _read(self, match: re.Match[str]) -> str:
        array, subscripts = self.reads[int(match[1])]
        layout = array.shape, array.strides, array.order
        shape, text = _access(layout, subscripts, array in self.group.written)
        return self._name(array, shape) + (READ.sub(self._read, text) if "$" in text else text)

    def _name(self, array: Array, shape: tuple[int, ...]) -> str:
        if (array, shape) not in self.names:
            letter = "a" if array in self.lets else "y" if array in self.group.written else "x"
            self.names[array, shape] = f"{letter}{self.counts[letter]}"
            self.counts[letter] += 1
        return self.names[array, shape]


@lru_cache(maxsize=1 << 12)
def _access(
    layout: tuple[Sizes, tuple[int, ...], tuple[int, ...] | None], subscripts: Sizes, is_own: bool
) -> tuple[tuple[int, ...], str]:
    """The shape under which a kernel knows an array, and a read's subscripts in it.

    An argument may have any shape that covers its memory, so merged axes stay merged.
    """
    shape, strides, order = layout
    axes: list[tuple[int, Size]] = []
    if order is None:
        offset = sum(index * stride for index, stride in zip(subscripts, strides, strict=True))
        return (Array(shape, "", strides, None).span,), f"[{offset}]"
    # An axis of one element still checks a subscript that is data.
    checked = [at for at, index in enumerate(subscripts) if is_data(index) and at not in order]
    for at in [*checked, *order]:
        size, index = high(shape[at]), subscripts[at]
        axes.append((size, index))
        while not is_own and len(axes) > 1:
            (outer_size, outer), (size, index) = axes[-2:]
            if atoms(outer * size + index) >= atoms(outer) + atoms(index) or not _divides(index):
                break
            axes[-2:] = [(outer_size * size, outer * size + index)]
    text = ", ".join(str(index) for _, index in axes)
    return tuple(size for size, _ in axes), f"[{text}]" if axes else ""


def _divides(index: Size) -> bool:
    return isinstance(index, Index) and any(atom.is_remainder for atom, _ in index.terms)
