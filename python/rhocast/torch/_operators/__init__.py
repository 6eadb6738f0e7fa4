"""The translation of ATen's operators: one rule for each, and PyTorch's decompositions for more."""

from rhocast.torch._operators import (
    convolutions,
    elementwise,
    indexing,
    products,
    reductions,
    views,
    windows,
)
from rhocast.torch._operators.table import RULES, VIEWS, decompositions

__all__ = [
    "RULES",
    "VIEWS",
    "convolutions",
    "decompositions",
    "elementwise",
    "indexing",
    "products",
    "reductions",
    "views",
    "windows",
]
