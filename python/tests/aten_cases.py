"""Arguments for each operator that has a rule. A case gets a `Maker`, and gives a list of calls."""

import math
import operator

import torch

INF, NAN = math.inf, math.nan
SPECIAL = [NAN, INF, -INF, 0.0, -0.0, 1e-30, -1e-7, 1e4, -100.0, 0.5, -0.5, 1.5, 2.5, 1.0, -1.0]


class Maker:
    """Tensors of one type and style. `n` is the length of the axis that may be empty."""

    def __init__(self, dtype, style):
        self.dtype, self.style, self.n = dtype, style, 0 if style == "empty" else 3
        self.random = torch.Generator().manual_seed(1)

    def __call__(self, *shape, finite=False):
        if not self.dtype.is_floating_point:
            return self.laid_out(torch.randint(-300, 300, shape, generator=self.random) // 2)
        x = torch.randn(shape, generator=self.random, dtype=torch.float64) * 2
        if self.style == "special" and not finite:
            places = torch.randperm(x.numel(), generator=self.random)[: max(x.numel() // 7, 1)]
            places = places[: len(SPECIAL) * 2]
            x.view(-1)[places] = x.new_tensor((SPECIAL * 2)[: len(places)])
        return self.laid_out(x)

    def laid_out(self, x, dtype=None):
        dtype = dtype or self.dtype
        x = x % 2 == 0 if dtype == torch.bool else x.to(dtype)
        if self.style == "transposed":
            back = list(reversed(range(x.dim())))
            return x.permute(back).contiguous().permute(back)
        if self.style == "sliced" and x.dim():
            whole = x.new_zeros([2 * size + 3 for size in x.shape])
            return whole[tuple(slice(1, 2 * size + 1, 2) for size in x.shape)].copy_(x)
        return x

    def ids(self, low, high, *shape):
        return self.laid_out(torch.randint(low, high, shape, generator=self.random), torch.int64)

    def distinct(self, high, count):
        return self.laid_out(torch.randperm(high, generator=self.random)[:count], torch.int64)

    def mask(self, *shape):
        return self.laid_out(self.ids(0, 2, *shape), torch.bool)

    def blocking(self, *shape):
        """A mask for attention, under which the first query sees no key."""
        mask = torch.where(self.mask(*shape), 0.0, -INF)
        mask[..., 0, :] = -INF
        return mask.to(self.dtype)

    def like(self):
        return {"dtype": self.dtype}


def unary(t):
    return [(t(t.n, 5, 7),), (t(),)]


def binary(t):
    same = t(t.n, 37)
    mixed = [(t(t.n, 7), t.ids(1, 5, 7)), (t(7), t().double())]
    return [(t(t.n, 5, 7), t(t.n, 5, 7)), (t(t.n, 1, 7), t(5, 1)), (same, same), *mixed]


def scalar(t):
    return [(t(t.n, 37), number) for number in (2, 0.1, -1, True)]


def dims(t):
    return [(t(t.n, 5, 37), [-1]), (t(t.n, 5, 7), [0, 2], True), (t(t.n, 5), []), (t(), [0])]


def dim(t):
    return [(t(t.n, 5, 37), -1), (t(t.n, 5, 7), 0, True), (t(t.n, 1), 1), (t(), 0)]


def moments(t):
    options = [{}, {"correction": 0, "keepdim": True}, {"correction": 2.5}]
    return [*((t(t.n, 5, 37), [-1], it) for it in options), (t(t.n, 5), None), (t(t.n, 1), [1])]


def softmax(t):
    rows = t.blocking(t.n, 5, 37) if t.style == "special" else t(t.n, 5, 37)
    return [(t(t.n, 5, 37), -1, False), (t(t.n, 5, 7), 0, False), (rows, 2, False), (t(), 0, False)]


def convolutions(t):
    def call(shape, window, bias, stride, padding, dilation, groups, extra=None):
        count = window[1] * groups if extra else window[0]
        options = stride, padding, dilation, bool(extra), extra or [0], groups
        return t(*shape), t(*window, finite=True), t(count) if bias else None, *options

    return [
        call((t.n, 3, 9, 11), (10, 3, 3, 3), True, [1], [1], [1], 1),
        call((t.n, 17, 3, 4), (19, 17, 3, 2), False, [2, 1], [2, 1], [1, 2], 1),
        # Large enough for Winograd's method.
        call((t.n, 33, 9, 8), (35, 33, 3, 3), True, [1], [1, 2], [1], 1),
        call((t.n, 6, 9, 8), (4, 3, 1, 1), True, [2], [0], [1], 2),
        call((t.n, 9, 7, 7), (9, 1, 5, 5), False, [2], [2], [1], 9),
        call((t.n, 5, 23), (7, 5, 4), True, [3], [1], [2], 1),
        call((t.n, 2, 4, 5, 3), (3, 2, 2, 3, 1), True, [1], [1, 0, 0], [1], 1),
        call((t.n, 5, 4, 3), (5, 9, 2, 2), True, [2], [0], [1], 1, [0]),
        *(
            call((t.n, 6, 4, 5), (6, 2, 4, 3), True, [2, 3], [1, 0], [1], 2, [1, 2])
            for _ in range(t.style != "special")
        ),
    ]


def attention(t):
    def heads(queries, keys, groups):
        return [t(t.n, count, rows, 8, finite=True).contiguous() for count, rows in
                [(4, queries), (groups, keys), (groups, keys)]]  # fmt: skip

    return [
        (*heads(5, 7, 4),),
        (*heads(37, 37, 2), 0.0, True),
        (*heads(9, 4, 4), 0.0, True, {"scale": 0.3}),
        (*heads(1, 33, 1),),
        (*heads(5, 7, 4), {"attn_mask": t.blocking(1, 1, 5, 7)}),
    ]


def pads(count):
    return lambda t: [(t(t.n, 2, *[5, 4, 3][:count]), [2, 1, 0, 2, 1, 1][: 2 * count])]


def put(t):
    return [
        (t(7, 5), [t.distinct(7, t.n) - 7], t(t.n, 5)),
        (t(4, 7, 5), [None, t.distinct(7, t.n)], t(5)),
        (t(4, 7, 5), [t.ids(0, 4, t.n, 9), None, t.ids(-5, 5, 9)], t(t.n, 9, 7), True),
    ]


def index(t):
    return [
        (t(7, 5), [t.ids(-7, 7, t.n, 4)]),
        (t(4, 7, 5), [None, t.ids(0, 7, t.n, 1), t.ids(-5, 5, 2)]),
        (t(4, 7, 5, 1), [None, t.ids(0, 7, t.n), None, t.ids(0, 1, t.n)]),
    ]


CASES = {
    """neg abs relu sign sgn reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos atan
    tanh erf sigmoid silu floor ceil trunc round isnan isinf logical_not bitwise_not clone
    lift_fresh_copy alias detach zeros_like ones_like sum prod mean max min any all
    squeeze""": unary,
    """mul.Tensor div.Tensor maximum minimum atan2 bitwise_and.Tensor bitwise_or.Tensor
    bitwise_xor.Tensor eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor logical_and
    logical_or logical_xor pow.Tensor_Tensor rsub.Tensor""": binary,
    """mul.Scalar div.Scalar clamp_min clamp_max bitwise_and.Scalar bitwise_or.Scalar
    bitwise_xor.Scalar eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar add.Scalar
    sub.Scalar rsub.Scalar leaky_relu full_like""": scalar,
    "add.Tensor sub.Tensor": lambda t: [*binary(t), (t(t.n, 7), t(7), {"alpha": 3}), (t(7), 0.1)],
    "floor_divide remainder.Scalar": lambda t: [(t(t.n, 37), 7)],
    "div.Tensor_mode": lambda t: [
        (t(t.n, 37), 7, {"rounding_mode": mode}) for mode in ("floor", "trunc", None)
    ],
    "pow.Tensor_Scalar": lambda t: [(t(t.n, 37), y) for y in (1, 2, 3, 0.5, -0.5, -1.0, -2.0, 1.7)],
    "pow.Scalar": lambda t: [(1.5, t(t.n, 37))],
    "gelu": lambda t: [(t(t.n, 37, finite=True), {"approximate": it}) for it in ("none", "tanh")],
    "clamp": lambda t: [(t(t.n, 37), 1, 3), (t(t.n, 37), None, 0.5), (t(t.n, 37), 3, 1)],
    "hardtanh": lambda t: [(t(t.n, 37), -1, 3)],
    "clamp.Tensor": lambda t: [(t(t.n, 37), t(37), t(t.n, 1)), (t(37), None, t(37))],
    "where.self": lambda t: [(t.mask(t.n, 1, 7), t(5, 7), t()), (t.mask(7), t(7), t.ids(0, 9, 7))],
    "masked_fill.Scalar": lambda t: [(t(t.n, 7), t.mask(7), it) for it in (1, -INF, 0.1)],
    "masked_fill.Tensor": lambda t: [(t(t.n, 7), t.mask(t.n, 7), t())],
    "tril triu": lambda t: [(t(t.n, 5, 7), at) for at in (0, 2, -9)] + [(t(1, 7),)],
    "_to_copy": lambda t: [
        (t(t.n, 37, finite=not dtype.is_floating_point), {"dtype": dtype})
        for dtype in (torch.float64, torch.float32, torch.float16, torch.int32, torch.bool)
    ],
    "copy": lambda t: [(t(t.n, 7).contiguous(), t(7)), (torch.zeros(5, 7), t(5, 1))],
    "full": lambda t: [([t.n, 7], it, t.like()) for it in (1, 0.1, NAN)],
    "scalar_tensor": lambda t: [(it, t.like()) for it in (1, -0.0, -INF)],
    "new_full": lambda t: [(t(2), [t.n, 7], 3)],
    "zeros ones": lambda t: [([t.n, 7], t.like())],
    "new_zeros new_ones": lambda t: [(t(2), [t.n, 7])],
    "arange": lambda t: [(t.n * 11, t.like())],
    "arange.start": lambda t: [(2, 2 + t.n * 11, t.like())],
    "arange.start_step": lambda t: [
        (9, 0, -2, t.like()),
        (0.1, 2.0, 0.3),
        (0.1, 9.0, 1.3, t.like()),
    ],
    "permute": lambda t: [(t(t.n, 5, 7), [2, 0, -2]), (t(), [])],
    "transpose.int": lambda t: [(t(t.n, 5, 7), 0, -1), (t(), 0, 0)],
    "t": lambda t: [(t(t.n, 5),), (t(5),)],
    "unsqueeze": lambda t: [(t(t.n, 5), at) for at in (0, -1, 1)],
    "squeeze.dim": lambda t: [(t(t.n, 1, 5), at) for at in (1, -1)],
    "squeeze.dims": lambda t: [(t(1, t.n, 1, 1), [0, -1])],
    "expand": lambda t: [(t(t.n, 1, 5), [2, -1, 4, 5]), (t(1), [t.n])],
    "view _unsafe_view": lambda t: [
        (t(t.n, 4, 6).contiguous(), shape) for shape in ([-1], [-1, 3, 8], [t.n, 2, 2, 1, 6])
    ],
    "slice.Tensor": lambda t: [
        (t(t.n, 11), 1, *it) for it in [(2, 9, 3), (-4, None), (None, -20), (5, 2), (0, 2**63 - 1)]
    ],
    "select.int": lambda t: [(t(t.n, 5, 7), 1, -2)],
    "split.Tensor": lambda t: [(t(t.n, 11), 4, 1), (t(t.n, 11), 2)],
    "split_with_sizes": lambda t: [(t(t.n, 11), [4, 0, 7], -1)],
    "unbind.int": lambda t: [(t(t.n, 2, 5), 1)],
    "unfold": lambda t: [(t(t.n, 11, 2), 1, 4, 3)],
    "flip": lambda t: [(t(t.n, 5, 17), [0, -1])],
    "roll": lambda t: [(t(t.n, 5, 17), [-7, 3], [1, -1]), (t(t.n, 5), [4])],
    "repeat": lambda t: [(t(t.n, 5), [2, 1, 3]), (t(1, 5), [t.n, 2])],
    "sum.dim_IntList mean.dim amax amin any.dims all.dims": dims,
    "prod.dim_int any.dim all.dim max.dim min.dim": dim,
    "argmax argmin": lambda t: [*dim(t), (t(t.n, 5),), (t(t.n, 5), None, True)],
    "linalg_vector_norm": lambda t: [(t(t.n, 37), ord, [1], True) for ord in (2, 1, INF)],
    "cumsum": lambda t: [(t(t.n, 5, 37), -1), (t(t.n, 2, 7), 1), (t(t.n, 7), 0), (t(), 0)],
    "var_mean.correction": lambda t: [(t(t.n, 37, finite=True), [1], {"correction": 0})],
    "var.correction std.correction": moments,
    "native_layer_norm": lambda t: [
        (t(t.n, 5, 37, finite=True), [37], t(37), t(37), 1e-5),
        (t(t.n, 5, 7, finite=True), [5, 7], None, None, 0.1),
    ],
    "native_group_norm": lambda t: [
        (t(t.n, 6, 5, 3, finite=True).contiguous(), *t(2, 6).contiguous(), t.n, 6, 15, 2, 1e-5),
        (t(t.n, 5, finite=True).contiguous(), None, None, t.n, 5, 1, 1, 0.1),
    ],
    "_native_batch_norm_legit_no_training": lambda t: [
        (t(t.n, 5, 3, 7), *[t(5, finite=True).abs() for _ in range(4)], 0.1, 1e-5),
        (t(t.n, 5), None, None, t(5, finite=True), t(5, finite=True).abs(), 0.1, 1e-5),
    ],
    "_native_batch_norm_legit.no_stats": lambda t: [
        (t(3, 5, 7, finite=True), *t(2, 5, finite=True).contiguous(), True, 0.1, 1e-5),
        (t(1, 5, 4, 3, finite=True), None, None, True, 0.1, 0.1),
    ],
    "_softmax _log_softmax": softmax,
    "_safe_softmax": lambda t: [call[:2] for call in softmax(t)],
    "mm": lambda t: [(t(t.n, 37), t(37, 19)), (t(16, t.n), t(t.n, 5)), (t(1, 700), t(70, 700).T)],
    "bmm": lambda t: [(t(t.n, 16, 7), t(t.n, 7, 9)), (t(2, 5, t.n), t(2, t.n, 1))],
    "mv": lambda t: [(t(t.n, 37), t(37))],
    "dot": lambda t: [(t(t.n * 11), t(t.n * 11))],
    "addmm": lambda t: [
        (t(9), t(t.n, 7), t(7, 9), it) for it in ({}, {"beta": 0}, {"beta": 2, "alpha": 3})
    ],
    "baddbmm": lambda t: [(t(5, 1), t(t.n, 5, 7), t(t.n, 7, 9), {"beta": 2, "alpha": 3})],
    "_scaled_dot_product_flash_attention_for_cpu": lambda t: attention(t) if t.n else [],
    "convolution": convolutions,
    "constant_pad_nd": lambda t: [(t(t.n, 5, 7), [2, -1, 0, 3], 1), (t(t.n, 5), [0, 0, 1, 2])],
    "reflection_pad1d replication_pad1d": pads(1),
    "reflection_pad2d replication_pad2d": pads(2),
    "reflection_pad3d replication_pad3d": pads(3),
    "max_pool2d_with_indices": lambda t: [
        (t(t.n, 2, 9, 12), [3], [2], [1]),
        (t(2, 9, 12), [2, 3], [], [1, 1], [2, 1], True),
    ],
    "max_pool3d_with_indices": lambda t: [(t(t.n, 2, 5, 4, 7), [2], [2], [1], [1], True)],
    "avg_pool2d": lambda t: [
        (t(t.n, 2, 9, 12), [3], [2], [1], *it)
        for it in [(), (True,), (True, False), (False, True, 5)]
    ],
    "avg_pool3d": lambda t: [(t(t.n, 2, 5, 4, 7), [2, 1, 3])],
    "_adaptive_avg_pool2d": lambda t: [(t(t.n, 2, 9, 12), it) for it in ([3, 4], [4, 5], [11, 1])],
    "_adaptive_avg_pool3d": lambda t: [(t(t.n, 2, 5, 4, 7), [2, 2, 3])],
    "cat": lambda t: [
        ([t(t.n, 5), t(t.n, 1), t(t.n, 0), t(t.n, 17)], -1),
        ([t(0), t(t.n, 5), t.ids(0, 9, 2, 5)],),
        ([t(t.n, 2) for _ in range(35)], 1),
    ],
    "slice_scatter": lambda t: [
        (t(t.n, 11).contiguous(), t(t.n, 3), 1, *it) for it in [(2, 9, 3), (-3,), (4, 7)]
    ],
    "select_scatter": lambda t: [(t(t.n, 5, 7).contiguous(), t(t.n, 7), 1, at) for at in (-1, 2)],
    "index.Tensor _unsafe_index.Tensor": index,
    "embedding": lambda t: [(t(9, 37), t.ids(0, 9, t.n, 4)), (t(1, 5), t.ids(0, 1), 0)],
    "index_select": lambda t: [(t(4, 7, 5), 1, t.ids(0, 7, t.n)), (t(4, 7), -1, t.ids(0, 7))],
    "gather": lambda t: [(t(4, 7, 5), 1, t.ids(0, 7, t.n, 9, 2))],
    "index_put _unsafe_index_put index_put_": put,
    "index_copy index_copy_": lambda t: [(t(4, 7, 5), 1, t.distinct(7, t.n), t(4, t.n, 5))],
    "index_add": lambda t: [(t(4, 2), 1, t.ids(0, 2, t.n), t(4, t.n), {"alpha": 2})],
    "scatter.src": lambda t: [(t(4, 7), 1, t.distinct(7, t.n).expand(2, -1), t(4, 5))],
    "scatter.value": lambda t: [(t(4, 7), 0, t.ids(0, 4, t.n, 5), 1)],
    "scatter_add": lambda t: [(t(4, 7), 1, t.ids(0, 7, t.n, 9), t(4, 9))],
}
# Their elements are not defined, or they are not on tensors. `test_torch_compile.py` has them.
OTHERS = """empty.memory_format empty_like new_empty sym_size.int"""
PYTHON = {operator.getitem, operator.add, operator.sub, operator.mul, operator.neg}
PYTHON |= {operator.floordiv, operator.mod}
