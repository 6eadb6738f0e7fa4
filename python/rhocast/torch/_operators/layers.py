"""Whole layers that PyTorch has as single operators, restated in those that have rules.

Their masks have rules of their own for rows that see nothing, so a call with one stays PyTorch's.
"""

from typing import Any

import torch
from torch.nn import functional

aten = torch.ops.aten


def _linear(x: Any, weight: Any, bias: Any) -> Any:
    return aten.addmm(bias, x.reshape(-1, x.shape[-1]), weight.T).view(*x.shape[:-1], -1)


def _is_plain(x: Any, mask: Any) -> bool:
    return mask is None and x.device.type == "cpu" and not x.is_nested and 0 not in x.shape


def _attention(inputs: Any, heads: int, weight: Any, bias: Any) -> tuple[Any, Any]:
    """The heads' results side by side, and their weights."""
    q, k, v = (
        _linear(x, w, b).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, w, b in zip(inputs, weight.chunk(3), bias.chunk(3), strict=True)
    )
    weights = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1)
    return (weights @ v).transpose(1, 2).flatten(2), weights


def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    _width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    proj_weight: Any,
    proj_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: Any = None,
) -> Any:
    if not _is_plain(query, mask):
        return NotImplemented
    mixed, weights = _attention((query, key, value), heads, qkv_weight, qkv_bias)
    weights = weights.mean(1) if average_attn_weights else weights
    return _linear(mixed, proj_weight, proj_bias), weights if need_weights else query.new_empty(0)


def encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    qkv, projection, (use_gelu, norm_first, eps) = rest[0:2], rest[2:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    if not _is_plain(x, rest[15] if len(rest) > 15 else None):
        return NotImplemented

    def attend(y: Any) -> Any:
        return _linear(_attention((y, y, y), heads, *qkv)[0], *projection)

    def feed(y: Any) -> Any:
        return _linear((functional.gelu if use_gelu else functional.relu)(_linear(y, *up)), *down)

    for step, norm in zip((attend, feed), norms, strict=True):
        if norm_first:
            x = x + step(functional.layer_norm(x, [width], *norm, eps))
        else:
            x = functional.layer_norm(x + step(x), [width], *norm, eps)
    return x.contiguous()


LAYERS = {
    aten._native_multi_head_attention.default: multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: encoder_layer,
}
