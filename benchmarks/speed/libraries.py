"""NumPy, PyTorch and JAX under one set of names. Each uses its own function where it can."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch
from jax import lax
from torch.nn import functional


class Library:
    """NumPy, and what JAX spells alike. Any other name is that of the array module."""

    module: Any = np

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def erf(self, x: Any) -> Any:
        return scipy.special.erf(x)

    def softmax(self, x: Any) -> Any:
        return scipy.special.softmax(x, -1)

    def logsumexp(self, x: Any) -> Any:
        most = x.max(-1)
        return most + self.log(self.exp(x - most[..., None]).sum(-1))

    def single(self, x: Any) -> Any:
        return x.astype(np.float32)

    def padded(self, x: Any, widths: list[tuple[int, int]], edge: bool = False) -> Any:
        """The last axes, with zeros or copies of the edge around them."""
        return self.pad(
            x, [(0, 0)] * (x.ndim - len(widths)) + widths, "edge" if edge else "constant"
        )

    def normalized(self, x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) / self.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def attend(self, q: Any, k: Any, v: Any, mask: Any = None) -> Any:
        scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
        return self.softmax(scores if mask is None else self.where(mask, scores, -math.inf)) @ v

    def causal(self, q: Any, k: Any, v: Any) -> Any:
        return self.attend(q, k, v, self.tri(q.shape[-2], dtype=bool))

    def distances(self, x: Any, y: Any) -> Any:
        return self.sqrt(((x[:, None] - y) ** 2).sum(-1))

    def filtered(self, x: Any, taps: Any) -> Any:
        return np.stack([np.convolve(row, taps)[: len(row)] for row in x])

    def pooled(self, x: Any) -> Any:
        x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
        rows = np.maximum(np.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2])
        return np.maximum(np.maximum(rows[..., :-2:2], rows[..., 1:-1:2]), rows[..., 2::2])

    def doubled(self, x: Any) -> Any:
        for _ in range(2):
            wide = self.padded(x, [(1, 1)], edge=True)
            pairs = [0.75 * x + 0.25 * other for other in (wide[..., :-2], wide[..., 2:])]
            x = self.stack(pairs, -1).reshape(*x.shape[:-1], -1).swapaxes(-1, -2)
        return x


class Jax(Library):
    module = jnp

    def erf(self, x: Any) -> Any:
        return lax.erf(x)

    def softmax(self, x: Any) -> Any:
        return jax.nn.softmax(x)

    def filtered(self, x: Any, taps: Any) -> Any:
        return lax.conv_general_dilated(
            x[:, None], taps[None, None, ::-1], [1], [(len(taps) - 1, 0)]
        )[:, 0]

    def pooled(self, x: Any) -> Any:
        widths = [(0, 0), (0, 0), (1, 1), (1, 1)]
        return lax.reduce_window(x, -np.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), widths)


class Torch(Library):
    module = torch

    def erf(self, x: Any) -> Any:
        return torch.erf(x)

    def softmax(self, x: Any) -> Any:
        return torch.softmax(x, -1)

    def logsumexp(self, x: Any) -> Any:
        return torch.logsumexp(x, -1)

    def single(self, x: Any) -> Any:
        return x.float()

    def padded(self, x: Any, widths: list[tuple[int, int]], edge: bool = False) -> Any:
        flat = [width for pair in widths[::-1] for width in pair]
        return functional.pad(x[None], flat, "replicate" if edge else "constant")[0]

    def normalized(self, x: Any) -> Any:
        return functional.layer_norm(x, x.shape[-1:])

    def attend(self, q: Any, k: Any, v: Any, mask: Any = None) -> Any:
        return functional.scaled_dot_product_attention(q[None], k[None], v[None], mask)[0]

    def causal(self, q: Any, k: Any, v: Any) -> Any:
        return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]

    def distances(self, x: Any, y: Any) -> Any:
        return torch.cdist(x, y)

    def filtered(self, x: Any, taps: Any) -> Any:
        return functional.conv1d(
            self.padded(x, [(len(taps) - 1, 0)])[:, None], taps.flip(0)[None, None]
        )[:, 0]

    def pooled(self, x: Any) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)

    def doubled(self, x: Any) -> Any:
        return functional.interpolate(x[None], scale_factor=2, mode="bilinear")[0]


NUMPY, TORCH, JAX = Library(), Torch(), Jax()
