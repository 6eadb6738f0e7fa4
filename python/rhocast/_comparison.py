"""Paired comparison of two forms of a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rhocast import _native
from rhocast._answer import build
from rhocast._settings import KernelSource, settings_of, text_of


@dataclass(frozen=True)
class Comparison:
    """How the time of B differs from that of A, in the fields of `rhocast compare --json`."""

    epsilon: float
    """(t_B − t_A) / t_A: the median of the rounds."""
    epsilon_low: float
    epsilon_high: float
    difference_shown: bool
    bits_changed: bool | None
    rounds: list[dict[str, Any]]
    warnings: list[str]


def compare(
    kernel: KernelSource,
    /,
    a: Mapping[str, object] | None = None,
    b: Mapping[str, object] | None = None,
    *,
    rounds: int | None = None,
    **common: object,
) -> Comparison:
    """Races two forms of a kernel on generated inputs.

    `a` and `b` hold the keywords of `compile` in which they differ, or `pin="pack=4x3"`, or
    `lever="fast-math"`. Other keywords and sizes apply to both. A wrong result raises RuntimeError.
    """
    first, second, both = (settings_of(own or {}, "pin", "lever") for own in (a, b, common))
    return build(Comparison, _native.compare(text_of(kernel), first, second, both, rounds))
