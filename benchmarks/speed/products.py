"""Matrix products."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from . import halide_peer
from .case import Array, Case, Peer, compiled
from .protocol import Call

EIGHT = [
    (32, 32, 32), (128, 128, 128), (512, 512, 512), (1024, 1024, 1024),
    (256, 1024, 128), (1024, 128, 256), (127, 193, 61), (513, 257, 129),
]  # fmt: skip

# M, N, K, and for each operand whether it is stored as it is (n) or transposed (t).
OTHERS = [
    (2048, 2048, 2048, "nn"), (1000, 1000, 1000, "nn"),
    (1024, 1024, 1024, "nt"), (1024, 1024, 1024, "tn"), (1024, 1024, 1024, "tt"),
    (127, 193, 61, "nt"), (127, 193, 61, "tn"), (513, 257, 129, "tt"), (64, 64, 64, "nt"),
    # Skinny.
    (1, 4096, 4096, "nn"), (1, 4096, 4096, "nt"), (2, 1000, 1000, "nn"), (4, 4096, 4096, "nn"),
    (4, 4096, 4096, "nt"), (8, 4096, 1024, "nn"), (8, 4096, 1024, "nt"), (4096, 4, 1024, "nn"),
    # Short K, and tall K.
    (2048, 2048, 4, "nn"), (1024, 1024, 16, "nn"), (4096, 4096, 32, "nt"),
    (32, 32, 100_000, "nn"), (64, 64, 65_536, "nt"), (16, 16, 500_000, "tn"),
    # Strides that are powers of two.
    (256, 256, 4096, "nn"), (256, 4096, 256, "tn"),
    # From DeepBench (Baidu Research), turned from column-major.
    (16, 1760, 1760, "nn"), (64, 2048, 2048, "nn"), (128, 2560, 2560, "nn"),
    (32, 4096, 4096, "nt"), (16, 7680, 2560, "nn"), (700, 35, 2048, "nn"),
    (1500, 3072, 128, "nn"), (1500, 176, 1408, "nn"), (2, 512, 500_000, "nt"),
]  # fmt: skip

DOUBLE = [
    (32, 32, 32, "nn"), (128, 128, 128, "nn"), (1024, 1024, 1024, "nn"), (513, 257, 129, "nt"),
    (512, 512, 512, "tn"), (127, 193, 61, "tt"), (4, 2048, 2048, "nn"), (4, 2048, 2048, "nt"),
    (1024, 1024, 16, "nn"), (32, 32, 100_000, "tn"),
]  # fmt: skip


def _product(m: int, n: int, k: int, layout: str, dtype: str) -> Case:
    left, right = (letter == "t" for letter in layout)

    def openblas(a: Array, b: Array, out: Array) -> Call:
        a, b = a.T if left else a, b.T if right else b
        return lambda: np.matmul(a, b, out=out)

    def pytorch(a: Array, b: Array, out: Array) -> Call:
        x, y = torch.from_numpy(a.T if left else a), torch.from_numpy(b.T if right else b)
        z = torch.from_numpy(out)
        return lambda: torch.mm(x, y, out=z)

    def product(a: Any, b: Any) -> Any:
        return (a.T if left else a) @ (b.T if right else b)

    peers: dict[str, Peer] = {"OpenBLAS": openblas, "PyTorch": pytorch}
    peers |= compiled(product, product)
    if (m, n, k, layout, dtype) == (1000, 1000, 1000, "nn", "float32"):
        peers["Halide"] = halide_peer.matmul
    return Case(
        f"{m}×{n}×{k} {layout}{' f64' if dtype == 'float64' else ''}",
        f"{'ki' if left else 'ik'},{'jk' if right else 'kj'}->ij",
        [(k, m) if left else (m, k), (n, k) if right else (k, n)],
        peers,
        dtype,
    )


def eight() -> Iterator[Case]:
    """The built-in `matmul` at eight shapes, against OpenBLAS alone."""
    for shape in EIGHT:
        case = _product(*shape, "nn", "float32")
        yield Case(case.name, "matmul", case.inputs, {"OpenBLAS": case.peers["OpenBLAS"]})


def products() -> Iterator[Case]:
    """Products of every kind."""
    yield from (_product(*shape, "nn", "float32") for shape in EIGHT)
    yield from (_product(*shape, "float32") for shape in OTHERS)
    yield from (_product(*shape, "float64") for shape in DOUBLE)
