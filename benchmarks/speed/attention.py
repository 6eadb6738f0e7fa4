"""Attention, against PyTorch's fused kernel and XLA."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from torch.nn.functional import scaled_dot_product_attention as fused

from .case import Case, Peer, compiled, with_torch

# Batch, heads, groups of keys, tokens and head size.
PREFILL = [(1, 8, 8, 1024, 64), (4, 12, 12, 197, 64), (1, 8, 2, 1024, 128), (1, 2, 2, 4096, 64)]
DECODE = [
    (1, 8, 8, 4096, 128),
    (1, 32, 8, 8192, 128),
    (4, 16, 2, 2048, 64),
    (1, 1, 1, 200_000, 128),
]


def _name(kernel: str, b: int, h: int, g: int, t: int, d: int) -> str:
    return f"{kernel} B={b} H={h} G={g} T={t} D={d}"


def _in_jax(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    """XLA has no fused kernel for a CPU, and JAX's own function would want the heads inside."""
    (b, h, n, d), g = q.shape, k.shape[1]
    scores = jnp.einsum("bgrid,bgtd->bgrit", q.reshape(b, g, h // g, n, d), k) / math.sqrt(d)
    if causal:
        scores = jnp.where(jnp.tri(n, dtype=bool), scores, -jnp.inf)
    return jnp.einsum("bgrit,bgtd->bgrid", jax.nn.softmax(scores), v).reshape(q.shape)


def _peers(in_torch: Callable[..., Any], in_jax: Callable[..., Any]) -> dict[str, Peer]:
    return {"PyTorch": with_torch(lambda q, k, v, _: in_torch(q, k, v))} | compiled(
        in_torch, in_jax
    )


def _prefill(causal: bool, b: int, h: int, g: int, t: int, d: int) -> Case:
    kernel = "causal" if causal else "attention"
    peers = _peers(
        lambda q, k, v: fused(q, k, v, is_causal=causal, enable_gqa=g < h),
        partial(_in_jax, causal=causal),
    )
    inputs: list[tuple[int, ...]] = [(b, h, t, d), (b, g, t, d), (b, g, t, d)]
    return Case(_name(kernel, b, h, g, t, d), kernel, inputs, peers)


def _decode(b: int, h: int, g: int, t: int, d: int) -> Case:
    peers = _peers(
        lambda q, k, v: fused(q[:, :, None], k, v, enable_gqa=g < h)[:, :, 0],
        lambda q, k, v: _in_jax(q[:, :, None], k, v)[:, :, 0],
    )
    inputs = [(b, h, d), (b, g, t, d), (b, g, t, d)]
    return Case(_name("decode", b, h, g, t, d), "decode", inputs, peers)


def attention() -> Iterator[Case]:
    """Full, causal, grouped and decode."""
    for causal in (False, True):
        yield from (_prefill(causal, *shape) for shape in PREFILL)
    yield from (_decode(*shape) for shape in DECODE)
