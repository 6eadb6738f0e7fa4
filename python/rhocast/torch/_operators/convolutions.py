"""Convolutions, in any number of dimensions."""

from typing import Any

from rhocast.torch._builder import Builder
from rhocast.torch._index import Sizes, fixed, high, product
from rhocast.torch._operators.elementwise import formula
from rhocast.torch._operators.products import LANES
from rhocast.torch._operators.table import rule
from rhocast.torch._operators.views import permute, reshape, slice_
from rhocast.torch._operators.windows import for_each, guarded, padded
from rhocast.torch._operators.winograd import repays, winograd
from rhocast.torch._value import (
    REALS,
    Kind,
    Unsupported,
    Value,
)


@rule("convolution")
def convolution(b: Builder, x: Value, w: Value, bias: Value | None, *options: Any) -> Value:
    stride, padding, dilation, transposed, extra, groups = options
    if b.dtype not in REALS or 0 in x.shape + w.shape or x.rank != w.rank:
        raise Unsupported("it is on integers, on no elements, or has no batch")
    stride, padding, dilation, extra = for_each(x.rank - 2, stride, padding, dilation, extra or [0])
    if transposed:
        y = _transposed(b, x, b.stored(w), (stride, padding, dilation, extra), groups)
    elif not b.is_library and {*stride, *dilation, groups} == {1} and repays(x, w, padding):
        y = _in_tiles(b, x, b.stored(w), padding)
    else:
        y = _correlated(b, x, b.stored(w), (stride, padding, padding, dilation), groups)
    if bias is None:
        return y
    return formula(b, "{0} + {1}", b.dtype, y, reshape(b, bias, [-1] + [1] * (x.rank - 2)))


def _in_tiles(b: Builder, x: Value, w: Value, padding: Sizes) -> Value:
    if x.work or b.innermost(x) != 1:
        x = b.store(x, order=(0, 2, 3, 1))
    sizes = tuple(size + 2 * margin - 2 for size, margin in zip(x.shape[2:], padding, strict=True))
    x = padded(
        b, x, padding, tuple(margin + n % 2 for margin, n in zip(padding, sizes, strict=True)), 0
    )
    return winograd(b, x, w, _summed(b, x, w, (1, 1), (1, 1), 1), sizes)


def _correlated(b: Builder, x: Value, w: Value, options: Any, groups: int) -> Value:
    stride, before, after, dilation = options
    # A sum runs in the order of its input's memory. Filters of over half the input's size should
    # be read in their own order instead, so such an input is stored with its channels first.
    is_large = product(w.shape[2:]) != 1 and 2 * high(product(w.shape)) > high(product(x.shape))
    if is_large and not b.is_library and (x.work or b.innermost(x) == 1):
        x = b.store(x, order=range(x.rank))
    return _summed(b, padded(b, x, before, after, 0), w, stride, dilation, groups)


def _summed(b: Builder, x: Value, w: Value, stride: Any, dilation: Any, groups: int) -> Value:
    """The plain sums, over an input that has its padding."""
    filters, channels, *window = w.shape
    axes = list(zip(x.shape[2:], window, stride, dilation, strict=True))
    sizes = [(size - gap * (taps - 1) - 1) // step + 1 for size, taps, step, gap in axes]
    each = fixed(filters) // groups

    def element(i: Sizes) -> str:
        image, filter, *place = i
        b.prefer(*((image, *place, filter) if fixed(filters) >= LANES // 2 else i))

        def term(folded: Sizes) -> str:
            channel, *tap = folded
            at = (
                p * step + t * gap for p, t, (*_, step, gap) in zip(place, tap, axes, strict=True)
            )
            pixel = x.at((image, filter // each * channels + channel, *at))
            return f"({pixel} * {w.at((filter, *folded))})"

        return b.fold("sum", [channels, *window], term)

    return b.folding(Kind.ALONE, (x.shape[0], filters, *sizes), b.dtype, element)


def _transposed(b: Builder, x: Value, w: Value, options: Any, groups: int) -> Value:
    """Results s·q + r are a correlation over q with the taps r, r + s, …, so no zeros are added."""
    stride, padding, dilation, extra = options
    if set(dilation) != {1}:
        raise Unsupported("it is both transposed and dilated")
    (sources, each, *window), count = map(fixed, w.shape), len(stride)
    taps = [-(-size // step) for size, step in zip(window, stride, strict=True)]
    shape = (*stride, groups * each, sources // groups, *taps)

    def weight(i: Sizes) -> str:
        filter, channel, *tap = i[count:]
        axes = zip(i, tap, taps, stride, strict=False)
        at = (phase + (most - 1 - t) * step for phase, t, most, step in axes)
        source = filter // each * (sources // groups) + channel
        return guarded(w, (source, filter % each, *at), lambda: "0.0")

    # With the groups outermost, each keeps its filters together.
    phases = b.store(Value(shape, w.dtype, weight, work=1), order=range(len(shape)))
    phases = reshape(b, phases, (*stride, groups, each, *shape[count + 1 :]))
    phases = permute(b, phases, [count, *range(count), *range(count + 1, phases.rank)])
    filters = reshape(b, phases, (-1, *shape[count + 1 :]))
    before = tuple(most - 1 for most in taps)
    after = tuple(most - 1 + (more > 0) for most, more in zip(taps, extra, strict=True))
    y = b.store(_correlated(b, x, filters, ((1,) * count, before, after, (1,) * count), groups))
    y = reshape(b, y, (y.shape[0], groups, *stride, each, *y.shape[2:]))
    interleaved = [axis for at in range(count) for axis in (count + 3 + at, 2 + at)]
    y = permute(b, y, [0, 1, count + 2, *interleaved])
    sizes = [size * step for size, step in zip(y.shape[3::2], stride, strict=True)]
    y = reshape(b, y, (y.shape[0], groups * each, *sizes))
    for at, size in enumerate(x.shape[2:]):
        end = (size - 1) * stride[at] + window[at] + extra[at] - padding[at]
        y = slice_(b, y, at + 2, padding[at], end)
    return formula(b, "{0}", y.dtype, y)
