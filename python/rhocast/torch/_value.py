"""What a tensor is during translation: a shape, a type, and the expression for each element."""

import enum
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import torch

from rhocast.torch._index import Index, NotLinear, Size, Sizes, high, written

TYPES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.bool: "bool",
}
TORCH_TYPES = {name: dtype for dtype, name in TYPES.items()}
REALS = ("f64", "f32", "f16", "bf16")

Number = bool | int | float | Index
Element = Callable[[Sizes], str]
"""Gives an element's text. That is in brackets unless it is a number, a read or a call."""


class Unsupported(Exception):
    """This use of an operator has no translation. The message says why."""


class Kind(enum.IntEnum):
    """The costliest thing in an expression, which decides the kernel that its statement joins."""

    ELEMENTWISE = 0
    FOLD = 1
    BATCHED = 2
    """A product of two batches of matrices. It shares a kernel with those that it feeds."""
    ALONE = 3
    """A product, a convolution or attention. It shares a kernel with its epilogue alone."""
    CHECKED = 4
    """It has subscripts that are data, or it updates an array. It shares its kernel with none."""


@dataclass(eq=False, slots=True)
class Array:
    """Memory. A size that grows has room for its greatest value, so strides are constants."""

    shape: Sizes
    dtype: str
    strides: tuple[int, ...]
    order: tuple[int, ...] | None
    """The axes that it stores, outermost first, unless it has gaps."""
    position: int | None = None
    """Among the inputs and then the outputs of the program, if it is one of them."""
    starts_as: "Array | None" = None
    """An input that grows, which is copied into its first elements before any statement."""
    is_rounded: bool = False
    """Whether readers must see it in its own type, and not in that of the arithmetic."""

    @staticmethod
    def dense(shape: Sizes, dtype: str, order: Sequence[int]) -> "Array":
        kept = tuple(axis for axis in order if shape[axis] != 1)
        strides, stride = [0] * len(shape), 1
        for axis in reversed(kept):
            strides[axis], stride = stride, stride * high(shape[axis])
        return Array(shape, dtype, tuple(strides), kept)

    @property
    def grows(self) -> bool:
        return any(isinstance(size, Index) for size in self.shape)

    @property
    def span(self) -> int:
        """The elements from its first to its last."""
        ends = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((high(size) - 1) * step for size, step in ends)

    @property
    def bytes(self) -> int:
        return self.span * int(TORCH_TYPES[self.dtype].itemsize)


@dataclass(eq=False, slots=True)
class Value:
    """Nothing computes it until it is stored. One that takes work has one reader."""

    shape: Sizes
    dtype: str
    at: Element
    work: int = 0
    """The operators in an element. A constant, or a view of an array, has none."""
    kind: Kind = Kind.ELEMENTWISE
    node: Any = None
    """The node of the graph whose fold this has."""
    base: Array | None = None
    """The array that it is a view of."""
    is_whole: bool = False
    """Whether it is `base`, subscript for subscript."""
    views: int = 0
    """The views between it and the arrays that it reads."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    def view(self, shape: Sequence[Size], source: Callable[[Sizes], Sequence[Size]]) -> "Value":
        """ψ-reduction: the element at `i` is this value's at `source(i)`."""
        inner = self.at
        like = self.work, self.kind, self.node, self.base, False, self.views + 1
        return Value(tuple(shape), self.dtype, lambda i: inner(tuple(source(i))), *like)

    def axis(self, dim: int) -> int:
        """Counted from the first. PyTorch lets a scalar have an axis 0."""
        return dim % max(self.rank, 1)


def computed_in(*dtypes: str) -> str:
    """The type of the arithmetic on reals of these types."""
    return "f64" if "f64" in dtypes else "f32"


def constant(shape: Sequence[Size], dtype: str, number: Number) -> Value:
    if isinstance(number, Index):
        if dtype != "i64":
            raise NotLinear
        text = written(number)
    else:
        text = literal(rounded(number, dtype), dtype)
    return Value(tuple(shape), dtype, lambda _: text)


def rounded(number: bool | int | float, dtype: str) -> Any:
    """The nearest value of that type, or for a narrow integer the one with the same low bits."""
    return _rounded(repr(number), number, dtype)


@lru_cache(maxsize=1024)
def _rounded(_spelling: str, number: bool | int | float, dtype: str) -> Any:
    wide = torch.float64 if isinstance(number, float) else torch.int64
    return torch.tensor(number, dtype=wide, device="cpu").to(TORCH_TYPES[dtype]).item()


def literal(number: Number, dtype: str) -> str:
    """A number as an operand of arithmetic in that type."""
    if isinstance(number, Index):
        return f"({written(number)} * 1.0)" if dtype in REALS else written(number)
    if dtype == "bool":
        return "(1 > 0)" if number else "(0 > 0)"
    if dtype in REALS and math.isnan(number):
        return "(inf - inf)"
    text = repr(float(number) if dtype in REALS else int(number))
    return f"({text})" if text[0] == "-" else text


def bare(text: str) -> str:
    """Without the brackets that made it an operand."""
    return text[1:-1] if text[0] == "(" else text


def choice(condition: str, then: str, otherwise: str, dtype: str) -> str:
    text = f"where({condition}, {bare(then)}, {bare(otherwise)})"
    return f"({text} != 0)" if dtype == "bool" else text


def fill(template: str, *operands: str) -> str:
    """A template such as `max({0}, 0.0)`, as an operand."""
    return _prepared(template, len(operands)).format(*operands, *map(bare, operands))


@cache
def _prepared(template: str, count: int) -> str:
    """Slots between commas or brackets take the bare operands, which follow the others."""
    alone = r"(?:(?<=\()|(?<=, ))\{(\d+)\}(?=[,)])"
    text = re.sub(alone, lambda slot: f"{{{int(slot[1]) + count}}}", template)
    outside = template
    while (shorter := re.sub(r"\([^()]*\)", "", outside)) != outside:
        outside = shorter
    return text if re.fullmatch(r"\w+|\{\d+\}", outside) else f"({text})"
