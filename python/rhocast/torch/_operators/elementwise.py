"""Operators that compute each element from the same one of their operands, and conversions."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from rhocast.torch._builder import Builder
from rhocast.torch._index import Index, NotLinear, Size, Sizes, written
from rhocast.torch._operators.table import rule
from rhocast.torch._operators.views import expand
from rhocast.torch._value import (
    REALS,
    TORCH_TYPES,
    TYPES,
    Number,
    Unsupported,
    Value,
    constant,
    fill,
    literal,
    rounded,
)

Operand = Value | Number

# Kernels compute integers in 64 bits. These give the value that a narrower type would hold.
NARROWED = {
    "bool": "{0} != 0",
    "u8": "{0} & 255",
    "i8": "(({0} + 128) & 255) - 128",
    "i32": "(({0} + 2147483648) & 4294967295) - 2147483648",
}

# The operands are converted to the result's type.
ARITHMETIC = {
    "neg": "-{0}",
    "abs": "abs({0})",
    "mul.Tensor mul.Scalar": "{0} * {1}",
    "div.Tensor div.Scalar": "{0} / {1}",
    "maximum clamp_min": "max({0}, {1})",
    "minimum clamp_max": "min({0}, {1})",
    "relu": "max({0}, 0)",
    "sign sgn": "({0} > 0) - ({0} < 0)",
    "reciprocal": "1.0 / {0}",
    "sqrt": "sqrt({0})",
    "rsqrt": "1.0 / sqrt({0})",
    "exp": "exp({0})",
    "exp2": "pow(2.0, {0})",
    "expm1": "where(abs({0}) < 1.0, tanh({0} / 2.0) * (exp({0}) + 1.0), exp({0}) - 1.0)",
    "log": "log({0})",
    "log2": f"log({{0}}) / {math.log(2)}",
    "log10": f"log({{0}}) / {math.log(10)}",
    "log1p": "where(1.0 + {0} == 1.0 or {0} == inf, {0},"
    " log(1.0 + {0}) * ({0} / ((1.0 + {0}) - 1.0)))",
    "sin": "sin({0})",
    "cos": "cos({0})",
    "atan": "atan2({0}, 1.0)",
    "atan2": "atan2({0}, {1})",
    "tanh": "tanh({0})",
    "erf": "erf({0})",
    "sigmoid": "1.0 / (1.0 + exp(-{0}))",
    "silu": "{0} / (1.0 + exp(-{0}))",
    "bitwise_and.Tensor bitwise_and.Scalar": "{0} & {1}",
    "bitwise_or.Tensor bitwise_or.Scalar": "{0} | {1}",
    "bitwise_xor.Tensor bitwise_xor.Scalar": "{0} ^ {1}",
}
# The same, and they leave integers as they are.
ROUNDINGS = {
    "floor": "floor({0})",
    "ceil": "-floor(-{0})",
    "trunc": "where({0} < 0.0, -floor(-{0}), floor({0}))",
    "round": "where({0} - floor({0}) == 0.5, 2.0 * floor({0} / 2.0 + 0.5),"
    " where({0} - floor({0}) > 0.5, -floor(-{0}), floor({0})))",
}
# The operands are converted to their common type.
COMPARISONS = {
    "eq.Tensor eq.Scalar": "{0} == {1}",
    "ne.Tensor ne.Scalar": "{0} != {1}",
    "lt.Tensor lt.Scalar": "{0} < {1}",
    "le.Tensor le.Scalar": "{0} <= {1}",
    "gt.Tensor gt.Scalar": "{0} > {1}",
    "ge.Tensor ge.Scalar": "{0} >= {1}",
    "isnan": "{0} != {0}",
}
# The operands are converted to `bool`.
LOGIC = {
    "logical_and": "{0} and {1}",
    "logical_or": "{0} or {1}",
    "logical_xor": "{0} != {1}",
    "logical_not": "not {0}",
}
POWERS = {
    1: "{0}",
    2: "{0} * {0}",
    3: "{0} * {0} * {0}",
    0.5: "sqrt({0})",
    -0.5: "1.0 / sqrt({0})",
    -1: "1.0 / {0}",
    -2: "1.0 / ({0} * {0})",
}
GELU = {
    "none": f"0.5 * {{0}} * (1.0 + erf({{0}} * {math.sqrt(0.5)}))",
    "tanh": f"0.5 * {{0}} * (1.0 + tanh({math.sqrt(2 / math.pi)}"
    " * ({0} + 0.044715 * {0} * {0} * {0})))",
}


def broadcast(*shapes: Sizes) -> Sizes:
    shape: list[Size] = [1] * max(map(len, shapes))
    for own in shapes:
        for at, size in enumerate(own, len(shape) - len(own)):
            shape[at] = shape[at] if size == 1 else size
    return tuple(shape)


def formula(b: Builder, template: str, dtype: str, *operands: Value | str) -> Value:
    """The template on each element of the broadcast operands. A string is a number's text."""
    shape = broadcast(*(x.shape for x in operands if isinstance(x, Value)))
    values: list[Value] = []
    for at, x in enumerate(operands):
        if isinstance(x, str):
            values.append(Value(shape, dtype, lambda _, text=x: text))  # type: ignore[misc]
            continue
        # A statement has one fold, and computes nothing twice.
        later = (it for it in operands[at + 1 :] if isinstance(it, Value))
        if template.count(f"{{{at}}}") > 1 or (x.kind and any(it.kind for it in later)):
            x = b.stored(x)
        values.append(expand(b, x, shape))
    main, elements = max(values, key=lambda x: x.kind), [x.at for x in values]

    def element(i: Sizes) -> str:
        return fill(template, *[at(i) for at in elements])

    work, views = 1 + sum(x.work for x in values), max(x.views for x in values)
    return Value(shape, dtype, element, work, main.kind, main.node, views=views)


def narrowed(b: Builder, x: Value) -> Value:
    return formula(b, NARROWED[x.dtype], x.dtype, x) if x.dtype in NARROWED else x


def converted(b: Builder, x: Value, dtype: str) -> Value:
    """A kernel computes all its reals in one type, so a change of precision goes through memory."""
    if x.dtype == dtype:
        return x
    if dtype == "bool":
        return formula(b, NARROWED[dtype], dtype, b.rounded(x))
    if dtype not in REALS:
        y = formula(b, "int({0})" if x.dtype in REALS else "{0}", dtype, b.rounded(x))
        return y if x.dtype == "bool" else narrowed(b, y)
    if x.dtype not in REALS:
        y = formula(b, "{0} * 1.0", dtype, x)
        return y if dtype in ("f32", "f64") else b.rounded(y)
    if x.dtype != "f64" and dtype == "f32":
        y = x.view(x.shape, lambda i: i)
        y.dtype = dtype
        return y
    y = formula(b, "{0}", dtype, b.rounded(x) if "f64" in (x.dtype, dtype) else x)
    if dtype != "f64" and (y := b.store(y)).base:
        y.base.is_rounded = True
    return y


def operand(b: Builder, x: Operand, dtype: str, *, exact: bool = False) -> Value | str:
    """As PyTorch does, arithmetic on 16-bit reals keeps a number or a scalar in f32."""
    if isinstance(x, Value):
        keeps = not exact and not x.rank and dtype in ("f16", "bf16") and x.dtype != dtype
        return converted(b, x, "f32" if keeps else dtype)
    if isinstance(x, Index) and dtype not in ("i64", "f32", "f64"):
        raise NotLinear
    is_kept = isinstance(x, Index) or (dtype in REALS and not exact)
    return literal(x if is_kept else rounded(x, dtype), dtype)  # type: ignore[arg-type]


def arithmetic(b: Builder, template: str, *operands: Operand) -> Value:
    values = [operand(b, x, b.dtype) for x in operands]
    if not any(isinstance(x, Value) for x in values):
        raise Unsupported("none of its operands is a tensor")
    return narrowed(b, formula(b, template, b.dtype, *values))


def comparison(b: Builder, template: str, *operands: Operand) -> Value:
    kinds: list[Any] = [
        (x.dtype, x.rank > 0) if isinstance(x, Value) else type(x) for x in operands
    ]
    dtype = _common_type(kinds[0], kinds[-1])
    for x in operands:
        if isinstance(x, int) and dtype not in REALS and rounded(x, dtype) != x:
            raise Unsupported(f"it compares {dtype} with {x}")
    values = [operand(b, x, dtype, exact=True) for x in operands]
    return formula(
        b, template, "bool", *(x if isinstance(x, str) else b.rounded(x) for x in values)
    )


@cache
def _common_type(*kinds: Any) -> str:
    examples = [
        torch.empty([1] * kind[1], dtype=TORCH_TYPES[kind[0]], device="cpu")
        if isinstance(kind, tuple)
        else (int if kind is Index else kind)()
        for kind in kinds
    ]
    return TYPES[torch.result_type(*examples)]


def rounding(b: Builder, template: str, x: Value) -> Value:
    return arithmetic(b, template, b.rounded(x)) if x.dtype in REALS else x


def logic(b: Builder, template: str, *operands: Value) -> Value:
    return formula(b, template, "bool", *(converted(b, x, "bool") for x in operands))


for _table, _way in [
    (ARITHMETIC, arithmetic),
    (ROUNDINGS, rounding),
    (COMPARISONS, comparison),
    (LOGIC, logic),
]:
    for _names, _template in _table.items():
        rule(_names)(lambda b, *operands, way=_way, text=_template: way(b, text, *operands))


@rule("add.Tensor add.Scalar")
def add(b: Builder, x: Operand, y: Operand, alpha: Number = 1, sign: str = "+") -> Value:
    if alpha == 1:
        return arithmetic(b, f"{{0}} {sign} {{1}}", x, y)
    return arithmetic(b, f"{{0}} {sign} {{2}} * {{1}}", x, y, alpha)


@rule("sub.Tensor sub.Scalar")
def sub(b: Builder, x: Operand, y: Operand, alpha: Number = 1) -> Value:
    return add(b, x, y, alpha, "-")


@rule("rsub.Tensor rsub.Scalar")
def rsub(b: Builder, x: Value, y: Operand, alpha: Number = 1) -> Value:
    return sub(b, y, x, alpha)


@rule("floor_divide div.Tensor_mode")
def floor_divide(b: Builder, x: Value, y: Operand, rounding_mode: str | None = "floor") -> Value:
    if rounding_mode is None:
        return arithmetic(b, "{0} / {1}", x, y)
    trunc = "where({0} < 0, ({0} + {1} - 1) // {1}, {0} // {1})"
    return _divided(b, "{0} // {1}" if rounding_mode == "floor" else trunc, x, y)


@rule("remainder.Scalar")
def remainder(b: Builder, x: Value, y: Number) -> Value:
    return _divided(b, "{0} % {1}", x, y)


def _divided(b: Builder, template: str, x: Value, y: Operand) -> Value:
    # PyTorch raises for a divisor of 0, where a kernel gives 0.
    if b.dtype in REALS or not isinstance(y, int) or not 0 < y == rounded(y, b.dtype):
        raise Unsupported("it is not an integer that is divided by a positive number")
    return arithmetic(b, template, x, y)


@rule("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(b: Builder, x: Operand, y: Operand) -> Value:
    if isinstance(y, int | float) and y in POWERS and (b.dtype in REALS or y > 0):
        return arithmetic(b, POWERS[y], x)
    if b.dtype not in REALS:
        raise Unsupported("it is a power of integers")
    return arithmetic(b, "pow({0}, {1})", x, y)


@rule("bitwise_not")
def bitwise_not(b: Builder, x: Value) -> Value:
    return arithmetic(b, "not {0}" if x.dtype == "bool" else "-1 - {0}", x)


@rule("isinf")
def isinf(b: Builder, x: Value) -> Value:
    if x.dtype not in REALS:
        return constant(x.shape, "bool", False)
    return comparison(b, "abs({0}) == inf", x)


@rule("gelu")
def gelu(b: Builder, x: Value, approximate: str = "none") -> Value:
    return arithmetic(b, GELU[approximate], x)


@rule("leaky_relu")
def leaky_relu(b: Builder, x: Value, slope: Number = 0.01) -> Value:
    return arithmetic(b, "where({0} > 0.0, {0}, {0} * {1})", x, slope)


@rule("clamp clamp.Tensor")
def clamp(b: Builder, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = x if min is None else arithmetic(b, "max({0}, {1})", x, min)
    return x if max is None else arithmetic(b, "min({0}, {1})", x, max)


@rule("hardtanh")
def hardtanh(b: Builder, x: Value, least: Number = -1, most: Number = 1) -> Value:
    if b.dtype not in REALS:
        raise Unsupported("it is on integers")
    return clamp(b, x, least, most)


@rule("where.self")
def where(b: Builder, condition: Value, x: Operand, y: Operand) -> Value:
    choices = [operand(b, it, b.dtype, exact=True) for it in (x, y)]
    chosen = formula(b, "where({0}, {1}, {2})", b.dtype, converted(b, condition, "bool"), *choices)
    return narrowed(b, chosen) if b.dtype == "bool" else chosen


@rule("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(b: Builder, x: Value, mask: Value, value: Operand) -> Value:
    return where(b, mask, value, x)


@rule("tril")
def tril(b: Builder, x: Value, diagonal: Size = 0, relation: str = "<=") -> Value:
    kept = Value(x.shape, "bool", lambda i: f"({i[-1]} {relation} {i[-2] + diagonal})")
    return where(b, kept, x, 0)


@rule("triu")
def triu(b: Builder, x: Value, diagonal: Size = 0) -> Value:
    return tril(b, x, diagonal, ">=")


@rule("_to_copy")
def to_copy(b: Builder, x: Value, **_: Any) -> Value:
    return converted(b, x, b.dtype)


@rule("copy")
def copy(b: Builder, target: Value, x: Value, non_blocking: bool = False) -> Value:
    if not isinstance(x, Value):
        return constant(target.shape, b.dtype, x)
    return expand(b, converted(b, x, b.dtype), target.shape)


@rule("full")
def full(b: Builder, size: Sequence[Size], number: Number, **_: Any) -> Value:
    return constant(size, b.dtype, number)


rule("scalar_tensor")(lambda b, number, **_: full(b, (), number))
rule("full_like")(lambda b, x, number, **_: full(b, x.shape, number))
rule("new_full")(lambda b, x, size, number, **_: full(b, size, number))
rule("zeros empty.memory_format")(lambda b, size, **_: full(b, size, 0))
rule("zeros_like empty_like")(lambda b, x, **_: full(b, x.shape, 0))
rule("new_zeros new_empty")(lambda b, x, size, **_: full(b, size, 0))
rule("ones")(lambda b, size, **_: full(b, size, 1))
rule("ones_like")(lambda b, x, **_: full(b, x.shape, 1))
rule("new_ones")(lambda b, x, size, **_: full(b, size, 1))


@rule("arange.start arange.start_step")
def arange(b: Builder, start: Any, end: Any, step: Any = 1, **_: Any) -> Value:
    if not any(isinstance(it, float) for it in (start, end, step)):
        count = (end - start + step - 1) // step if step > 0 else (start - end - step - 1) // -step
        whole = Value((count,), "i64", lambda i: written(start + i[0] * step))
        return converted(b, whole, b.dtype)
    if b.dtype not in REALS or any(isinstance(it, Index) for it in (start, end)):
        raise Unsupported("it counts integers between reals")
    count = math.ceil((end - start) / step)
    steps = Value((count,), "f64", lambda i: literal(i[0], "f64"), work=1)
    reals = formula(b, "{0} * {1} + {2}", "f64", steps, literal(step, "f64"), literal(start, "f64"))
    return converted(b, reals, b.dtype)


rule("arange")(lambda b, end, **_: arange(b, 0, end))
