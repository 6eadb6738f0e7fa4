"""Convolutions, against PyTorch's oneDNN and XLA."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from jax import lax

from .case import Case, compiled, with_torch

# Batch, channels in and out, height and width, window, stride and groups: layers of ResNet-50,
# VGG, ResNeXt and MobileNet.
LAYERS = [
    (1, 64, 64, 56, 3, 1, 1), (8, 128, 128, 28, 3, 1, 1), (8, 256, 256, 14, 3, 1, 1),
    (8, 512, 512, 7, 3, 1, 1), (4, 3, 64, 224, 7, 2, 1), (8, 128, 128, 56, 3, 2, 1),
    (8, 256, 64, 56, 1, 1, 1), (8, 256, 512, 28, 1, 2, 1), (8, 256, 256, 28, 3, 1, 8),
    (8, 144, 144, 56, 3, 1, 144),
]  # fmt: skip


def _layer(last: bool, n: int, c: int, o: int, size: int, r: int, stride: int, g: int) -> Case:
    """One layer with its channels first (NCHW), or last (NHWC)."""
    pad, each, result = r // 2, c // g, (size - 1) // stride + 1
    y, x, channel = f"{stride}*y+r-{pad}", f"{stride}*x+s-{pad}", f"o/{o // g}*{each}+c"
    if last:
        inputs: list[tuple[int, ...]] = [(n, size, size, c), (o, r, r, each)]
        shape = (n, result, result, o)
        body = f"Y[n,y,x,o] = sum(r,s,c: (X[n,{y},{x},{channel}] else 0) * F[o,r,s,c])"
    else:
        inputs = [(n, c, size, size), (o, each, r, r)]
        shape = (n, o, result, result)
        body = f"Y[n,o,y,x] = sum(c,r,s: (X[n,{channel},{y},{x}] else 0) * F[o,c,r,s])"
    head = f"X: f32{list(inputs[0])}, F: f32{list(inputs[1])}) -> Y: f32{list(shape)}"

    def in_torch(image: Any, filters: Any) -> Any:
        order, back = ((0, 3, 1, 2), (0, 2, 3, 1)) if last else ((0, 1, 2, 3),) * 2
        a, b = image.permute(order), filters.permute(order)
        return torch.conv2d(a, b, None, stride, pad, 1, g).permute(back)

    in_jax = partial(
        lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding=[(pad, pad)] * 2,
        dimension_numbers=("NHWC", "OHWI", "NHWC") if last else ("NCHW", "OIHW", "NCHW"),
        feature_group_count=g,
    )
    peers = {"PyTorch": with_torch(lambda x, f, _: in_torch(x, f))} | compiled(in_torch, in_jax)
    name = f"{'nhwc' if last else 'nchw'} {n}×{c}×{size}² to {o}, {r}×{r}"
    name += f" stride {stride}" * (stride > 1) + f" groups {g}" * (g > 1)
    return Case(name, f"kernel layer({head} {{\n  {body}\n}}", inputs, peers)


def convolution() -> Iterator[Case]:
    """Every layer in both layouts."""
    return (_layer(last, *layer) for last in (False, True) for layer in LAYERS)
