"""Folds (reductions) along axes, and the normalizations that are made of them."""

import math
from collections.abc import Sequence
from typing import Any

from rhocast.torch._builder import Builder, loop
from rhocast.torch._index import Size, Sizes, fixed, product
from rhocast.torch._operators.elementwise import converted, formula, narrowed
from rhocast.torch._operators.table import rule
from rhocast.torch._operators.views import replaced, reshape, squeeze
from rhocast.torch._value import (
    REALS,
    Kind,
    Number,
    Unsupported,
    Value,
    computed_in,
    constant,
    literal,
)

Dims = int | Sequence[int] | None


def _axes(x: Value, dims: Dims) -> list[int]:
    """No axis means all of them."""
    given = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted({x.axis(dim) for dim in given}) if x.rank else []


def reduced(b: Builder, operation: str, x: Value, dims: Dims, keepdim: bool = True) -> Value:
    axes, x = _axes(x, dims), b.stored(x) if x.kind else x
    extents = [x.shape[axis] for axis in axes]

    def element(i: Sizes) -> str:
        def term(folded: Sizes) -> str:
            taken = dict(zip(axes, folded, strict=True))
            return x.at(tuple(taken.get(axis, index) for axis, index in enumerate(i)))

        return b.fold(operation, extents, term)

    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    y = b.folding(Kind.FOLD, shape, "i64" if operation.startswith("arg") else x.dtype, element)
    return y if keepdim else squeeze(b, y, axes)


def _count(x: Value, dims: Dims) -> Size:
    return product(x.shape[axis] for axis in _axes(x, dims))


def _plain(operation: str) -> Any:
    def fold(b: Builder, x: Value, dim: Dims = None, keepdim: bool = False, **_: Any) -> Value:
        return narrowed(b, reduced(b, operation, converted(b, x, b.dtype), dim, keepdim))

    return fold


rule("sum sum.dim_IntList")(_plain("sum"))
rule("prod prod.dim_int")(_plain("prod"))
rule("amax max")(_plain("max"))
rule("amin min")(_plain("min"))


@rule("mean mean.dim")
def mean(b: Builder, x: Value, dim: Dims = None, keepdim: bool = False, **_: Any) -> Value:
    x = converted(b, x, b.dtype)
    total = reduced(b, "sum", x, dim, keepdim)
    return formula(b, "{0} / {1}", x.dtype, total, literal(_count(x, dim), x.dtype))


@rule("any any.dim any.dims")
def any_(b: Builder, x: Value, dim: Dims = None, keepdim: bool = False, fold: str = "max") -> Value:
    x = converted(b, x, "bool")
    # Here an empty list means no axis, and not all of them.
    has_axes = dim is None or isinstance(dim, int) or dim
    return formula(b, "{0} > 0", b.dtype, reduced(b, fold, x, dim, keepdim) if has_axes else x)


@rule("all all.dim all.dims")
def all_(b: Builder, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return any_(b, x, dim, keepdim, "min")


@rule("argmax")
def argmax(
    b: Builder, x: Value, dim: int | None = None, keepdim: bool = False, fold: str = "max"
) -> Value:
    if dim is None:
        place = argmax(b, reshape(b, x, [-1]), 0, fold=fold)
        return reshape(b, place, [1] * x.rank * keepdim)
    return reduced(b, f"arg{fold}", b.rounded(x), dim, keepdim)


@rule("argmin")
def argmin(b: Builder, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return argmax(b, x, dim, keepdim, "min")


@rule("max.dim")
def max_(b: Builder, x: Value, dim: int, keepdim: bool = False, fold: str = "max") -> list[Value]:
    x = b.stored(x)
    return [_plain(fold)(b, x, dim, keepdim), argmax(b, x, dim, keepdim, fold)]


@rule("min.dim")
def min_(b: Builder, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    return max_(b, x, dim, keepdim, "min")


@rule("linalg_vector_norm")
def norm(
    b: Builder, x: Value, ord: Any = 2, dim: Dims = None, keepdim: bool = False, **_: Any
) -> Value:
    forms = {2: ("sum", "{0} * {0}"), 1: ("sum", "abs({0})"), math.inf: ("max", "abs({0})")}
    if ord not in forms or 0 in x.shape:
        raise Unsupported(f"it is a norm of order {ord}, or of no elements")
    terms = formula(b, forms[ord][1], b.dtype, converted(b, x, b.dtype))
    total = reduced(b, forms[ord][0], terms, dim, keepdim)
    return formula(b, "sqrt({0})", b.dtype, total) if ord == 2 else total


@rule("cumsum")
def cumsum(b: Builder, x: Value, dim: int, **_: Any) -> Value:
    x, dim = converted(b, x, b.dtype), x.axis(dim)
    if not x.rank or 0 in x.shape or x.shape[dim] == 1:
        return x
    fixed(product(replaced(x.shape, dim)))
    # As PyTorch does, it adds reals in f64.
    sums = b.store(converted(b, x, "f64" if x.dtype in REALS else "i64"))

    def statement(i: Sizes) -> str:
        [before], steps = b.folded(x.shape[dim] - 1)
        this, last = (sums.at(replaced(i, dim, at)) for at in (before + 1, before))
        return loop(steps, f"{this} += {last}")

    b.update(sums, statement)
    return converted(b, sums, b.dtype)


def _moments(b: Builder, x: Value, dims: Dims, lost: Number = 0) -> tuple[Value, Value]:
    """The mean, and the sum of squares about it over count − `lost`. `x` is stored."""
    axes, count, dtype = _axes(x, dims), _count(x, dims), computed_in(x.dtype)
    # About its first element, the mean of a constant row is exact.
    first = x.view([1 if at in axes else n for at, n in enumerate(x.shape)], lambda i: i)
    origin = b.store(formula(b, "where(abs({0}) < inf, {0}, 0.0)", dtype, first), attached=True)
    total = reduced(b, "sum", formula(b, "{0} - {1}", dtype, x, origin), axes)
    mean = formula(b, "{0} + {1} / {2}", dtype, origin, total, literal(count, dtype))
    mean = b.store(mean, attached=True)
    squares = reduced(b, "sum", formula(b, "({0} - {1}) * ({0} - {1})", dtype, x, mean), axes)
    freedom = max(fixed(count) - lost, 0) if lost else count
    return mean, formula(b, "{0} / {1}", dtype, squares, literal(freedom, dtype))


@rule("var_mean.correction")
def var_mean(
    b: Builder, x: Value, dim: Dims = None, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    mean, variance = _moments(b, b.stored(x), dim, 1 if correction is None else correction)
    both = [formula(b, "{0}", b.dtype, it) for it in (variance, mean)]
    return both if keepdim else [squeeze(b, it, _axes(x, dim)) for it in both]


rule("var.correction")(lambda b, *args, **options: var_mean(b, *args, **options)[0])
rule("std.correction")(
    lambda b, *args, **options: formula(b, "sqrt({0})", b.dtype, var_mean(b, *args, **options)[0])
)


def _standardized(b: Builder, x: Value, dims: Dims, eps: float) -> tuple[Value, Value, Value]:
    """With the mean, and the inverse of the standard deviation."""
    x = b.stored(x)
    mean, variance = _moments(b, x, dims)
    scale = formula(b, "1.0 / sqrt({0} + {1})", mean.dtype, variance, literal(eps, "f64"))
    scale = b.store(scale, attached=True)
    return formula(b, "({0} - {1}) * {2}", x.dtype, x, mean, scale), mean, scale


def _affine(b: Builder, y: Value, weight: Value | None, bias: Value | None) -> Value:
    y = y if weight is None else formula(b, "{0} * {1}", y.dtype, y, weight)
    return y if bias is None else formula(b, "{0} + {1}", y.dtype, y, bias)


def _as_results(b: Builder, *values: Value) -> list[Value]:
    """The statistics of a 16-bit array have its type or f32, as PyTorch has decided."""
    types = b.result_types()[1:]
    return [formula(b, "{0}", dtype, x) for x, dtype in zip(values, types, strict=True)]


@rule("native_layer_norm")
def layer_norm(
    b: Builder, x: Value, shape: Sizes, weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    if 0 in shape:
        raise Unsupported("it normalizes no elements")
    y, mean, scale = _standardized(b, x, range(x.rank - len(shape), x.rank), eps)
    return [_affine(b, y, weight, bias), *_as_results(b, mean, scale)]


@rule("native_group_norm")
def group_norm(
    b: Builder, x: Value, weight: Value | None, bias: Value | None, *sizes: Any
) -> list[Value]:
    batch, channels, _, groups, eps = sizes
    if 0 in x.shape:
        raise Unsupported("it normalizes no elements")
    x, each = b.stored(x), fixed(channels) // groups
    grouped = reshape(b, x, (batch, groups, each, *x.shape[2:]))
    _, mean, scale = _standardized(b, grouped, range(2, grouped.rank), eps)
    shape, rest = (batch, channels, *[1] * (x.rank - 2)), (0,) * (x.rank - 1)
    per_channel = [
        b.store(it.view(shape, lambda i: (i[0], i[1] // each, *rest)), attached=True)
        for it in (mean, scale)
    ]
    y = formula(b, "({0} - {1}) * {2}", x.dtype, x, *per_channel)
    weight, bias = (it and reshape(b, it, shape[1:]) for it in (weight, bias))
    statistics = (reshape(b, it, (batch, groups)) for it in (mean, scale))
    return [_affine(b, y, weight, bias), *_as_results(b, *statistics)]


@rule("_native_batch_norm_legit.no_stats")
def instance_norm(b: Builder, x: Value, *arguments: Any) -> list[Value]:
    *arrays, _, _, eps = arguments
    if 0 in x.shape:
        raise Unsupported("it normalizes no elements")
    y, *statistics = _standardized(b, x, [0, *range(2, x.rank)], eps)
    weight, bias = (it and reshape(b, it, (x.shape[1], *[1] * (x.rank - 2))) for it in arrays)
    statistics = [reshape(b, it, x.shape[1:2]) for it in statistics]
    return [_affine(b, y, weight, bias), *_as_results(b, *statistics)]


@rule("_native_batch_norm_legit_no_training")
def batch_norm(b: Builder, x: Value, *arguments: Any) -> list[Value]:
    *arrays, _, eps = arguments
    shape, dtype = (x.shape[1], *[1] * (x.rank - 2)), computed_in(x.dtype)
    weight, bias, mean, variance = (it and reshape(b, it, shape) for it in arrays)
    scale = formula(b, "1.0 / sqrt({0} + {1})", dtype, variance, literal(eps, dtype))
    scale = b.store(_affine(b, scale, weight, None))
    shift = b.store(_affine(b, formula(b, "-{0} * {1}", dtype, mean, scale), None, bias))
    unused = [constant((0,), dtype, 0) for dtype in b.result_types()[1:]]
    return [_affine(b, x, scale, shift), *unused]


def _shifted(b: Builder, x: Value, dim: int, template: str, top: str = "{0}") -> Value:
    """The template on each element and the greatest of its row."""
    x = b.stored(converted(b, x, b.dtype))
    greatest = formula(b, "{0}", computed_in(b.dtype), reduced(b, "max", x, dim))
    greatest = formula(b, top, greatest.dtype, b.store(greatest, attached=True))
    return b.store(formula(b, template, greatest.dtype, x, greatest), attached=True)


@rule("_softmax")
def softmax(b: Builder, x: Value, dim: int, half_to_float: bool = False) -> Value:
    weights = _shifted(b, x, dim, "exp({0} - {1})")
    scale = formula(b, "1.0 / {0}", weights.dtype, reduced(b, "sum", weights, dim))
    return formula(b, "{0} * {1}", b.dtype, weights, b.store(scale, attached=True))


@rule("_safe_softmax")
def safe_softmax(b: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    """A row that is all −∞ gives zeros."""
    weights = _shifted(b, x, dim, "exp({0} - {1})", "where({0} == -inf, 0.0, {0})")
    total = b.store(reduced(b, "sum", weights, dim), attached=True)
    return formula(b, "{0} * (1.0 / max({1}, 1.0))", b.dtype, weights, total)


@rule("_log_softmax")
def log_softmax(b: Builder, x: Value, dim: int, half_to_float: bool = False) -> Value:
    shifted = _shifted(b, x, dim, "{0} - {1}")
    total = reduced(b, "sum", formula(b, "exp({0})", shifted.dtype, shifted), dim)
    offset = b.store(formula(b, "log({0})", shifted.dtype, total), attached=True)
    return formula(b, "{0} - {1}", b.dtype, shifted, offset)
