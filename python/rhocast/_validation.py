"""Predicted against measured."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rhocast import _native
from rhocast._answer import build
from rhocast._settings import settings_of


class Case(NamedTuple):
    """One kernel at given sizes."""

    arguments: str
    """What `rhocast run` takes for it."""
    predicted_s: float
    predicted_low_s: float
    predicted_high_s: float
    measured_s: float


@dataclass(frozen=True)
class Validation:
    """What `validate` found. Errors are fractions of the measured time."""

    seed: int | None
    median_error: float
    p90_error: float
    inside_interval: float
    """The fraction of the cases that were measured inside their intervals."""
    roofline_median_error: float
    noise: float | None
    """How far a case's time is from that in the round before, at the median."""
    rows: list[Case]
    warnings: list[str]
    power_median_error: float | None = None
    """Over the rows of a table whose power is both given and predicted."""


def validate(
    *kernels: str | os.PathLike[str],
    seed: int | None = None,
    cases: int = 120,
    rounds: int = 5,
    longest_s: float = 1.0,
    cold: bool = False,
    machine: str | os.PathLike[str] | None = None,
    device: object = "cpu",
    measurements: str | os.PathLike[str] | None = None,
) -> Validation:
    """Draws cases from a seed, predicts all of them, and then measures them, in a minute or two.

    `kernels` are drawn beside the built-in ones and generated einsums. With `measurements`, a CSV
    file, the cases and their times come from there and nothing runs. `machine` is then that of the
    rows that name it or none, and of all the rows of a table about one machine. With `cold`,
    each call finds its arrays in no cache.
    """
    seed = random.randrange(10**6) if seed is None else seed
    if min(seed, cases, rounds) < 0:
        raise ValueError("seed, cases and rounds cannot be negative")
    names = [os.fspath(kernel) for kernel in kernels]
    draw = {
        "kernels": names,
        "seed": seed,
        "cases": cases,
        "rounds": rounds,
        "longest_s": longest_s,
        "cold": cold,
    }
    place = settings_of({"machine": machine, "device": device})
    return build(Validation, _native.validate(draw, place, measurements))


def fit(
    *measurements: str | os.PathLike[str],
    machine: str | os.PathLike[str],
    output: str | os.PathLike[str],
    set: Mapping[str, object] | None = None,
    credit: str | None = None,
) -> Validation:
    """Fits the rates of the GPU `machine` to CSV files of timings, as `rhocast probe --from` does.

    It writes the machine file `output`, which any `machine=` then takes, and returns the errors of
    the same rows on it. The fields in `set` stay as given. `credit` names who measured the timings.
    """
    base = settings_of({"machine": machine, "set": set})
    return build(Validation, _native.fit(measurements, base, credit, output))
