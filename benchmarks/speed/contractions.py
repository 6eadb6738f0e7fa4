"""Tensor contractions with permuted axes."""

import math
from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytblis
import torch

from .case import Case, compiled, with_numpy, with_torch

# Shapes from the benchmark of Springer and Bientinesi (TCCG), turned row-major.
# The sizes are those of a, b, c and so on.
SHAPES = {
    "adb,cd->cba": (384, 384, 24, 384),
    "aebd,ce->dcba": (96, 84, 24, 96, 96),
    "aced,eb->dcba": (96, 24, 84, 96, 84),
    "dabe,ec->dcba": (96, 84, 24, 84, 96),
    "afbce,df->edcba": (48, 36, 36, 24, 48, 48),
    "dacfe,fb->edcba": (48, 24, 36, 36, 48, 36),
    "ae,dcbe->dcba": (96, 84, 84, 84, 96),
    "ce,deba->dcba": (96, 84, 84, 84, 96),
    "ca,bc->ba": (7248, 7240, 7248),
    "dca,cbd->ba": (384, 376, 376, 384),
    "dca,bd->cba": (384, 376, 376, 384),
    "da,cdb->cba": (384, 384, 376, 376),
    "cda,db->cba": (384, 384, 376, 376),
    "ceda,dbe->cba": (96, 84, 84, 84, 96),
    "fbea,ecfd->dcba": (96, 84, 84, 96, 84, 84),
    "fbea,cedf->dcba": (96, 84, 84, 84, 84, 96),
    "fcea,debf->dcba": (96, 84, 84, 84, 84, 96),
    "fdea,ecfb->dcba": (96, 96, 84, 84, 84, 84),
    "fdea,cebf->dcba": (96, 84, 84, 84, 84, 96),
    "cfea,debf->dcba": (96, 84, 84, 84, 84, 96),
    "bfae,cedf->dcba": (96, 84, 84, 84, 96, 96),
    "cfae,edfb->dcba": (96, 96, 84, 84, 96, 84),
    "aged,cbfg->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "bged,cafg->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "cged,bafg->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "bgfd,caeg->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "cgfd,baeg->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "agfe,cbdg->fedcba": (24, 20, 20, 20, 24, 20, 24),
    "cgfe,badg->fedcba": (24, 20, 20, 20, 24, 20, 24),
    "badg,cgfe->fedcba": (24, 20, 20, 20, 24, 20, 24),
    "cadg,bgfe->fedcba": (24, 20, 20, 20, 24, 20, 24),
    "baeg,cgfd->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "caeg,bgfd->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "cbeg,agfd->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "cafg,bged->fedcba": (24, 20, 20, 24, 20, 20, 24),
    "cbfg,aged->fedcba": (24, 20, 20, 24, 20, 20, 24),
}

# Larger cases are scaled down to this many operations, each axis by the same factor.
LARGE_FLOPS = 30e9


def _flops(sizes: tuple[int, ...]) -> int:
    return 2 * math.prod(sizes)


def _contraction(string: str, sizes: tuple[int, ...]) -> Case:
    operands = string.split("->")[0].split(",")
    return Case(
        string,
        string,
        [tuple(sizes[ord(letter) - ord("a")] for letter in operand) for operand in operands],
        {
            "NumPy": with_numpy(lambda a, b, out: np.einsum(string, a, b, out=out, optimize=True)),
            "PyTorch": with_torch(lambda a, b, out: out.copy_(torch.einsum(string, a, b))),
            "TBLIS": with_numpy(lambda a, b, out: pytblis.contract(string, a, b, out=out)),
            **compiled(lambda a, b: torch.einsum(string, a, b), partial(jnp.einsum, string)),
        },
    )


def small() -> Iterator[Case]:
    """The cases below 30 GFLOP, at their own sizes."""
    for string, sizes in SHAPES.items():
        if _flops(sizes) < LARGE_FLOPS:
            yield _contraction(string, sizes)


def large() -> Iterator[Case]:
    """The others, scaled down in multiples of 4."""
    for string, sizes in SHAPES.items():
        if _flops(sizes) >= LARGE_FLOPS:
            scale = (LARGE_FLOPS / _flops(sizes)) ** (1 / len(sizes))
            yield _contraction(string, tuple(4 * round(size * scale / 4) for size in sizes))
