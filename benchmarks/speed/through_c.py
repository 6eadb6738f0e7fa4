"""Races rhocast's own machine code against the same loops through a C compiler."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

import rhocast

from . import protocol
from .case import Case
from .protocol import Call

# Code for 16 registers of 32 bytes, on a host that has more.
AVX2 = {"isa": "avx2", "vector.width": "32B", "vector.registers": 16}


def _hide_avx512(folder: Path) -> None:
    """Leaves the compiler what it has on a host with AVX2 alone. The last flags win."""
    script, compiler = folder / "cc", os.environ.get("CC", "cc")
    script.write_text(f'#!/bin/sh\nexec {compiler} "$@" -mno-avx512f -mtune=haswell\n')
    script.chmod(0o700)
    os.environ["CC"] = str(script)


def _race(case: Case, options: argparse.Namespace) -> tuple[float, list[float]]:
    """Our seconds, and the C's time over ours in each round."""
    inputs = case.arrays()
    settings = {"threads": options.threads, "set": AVX2 if options.avx2 else None}
    own, through_c = (
        rhocast.compile(case.kernel, target=target, **settings, **case.settings())
        for target in ("asm", "c")
    )
    first = [kernel(*(array.copy() for array in inputs)) for kernel in (own, through_c)]
    ours, theirs = (out if isinstance(out, tuple) else (out,) for out in first)
    if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(ours, theirs, strict=True)):
        raise SystemExit(f"{case.name}: the two results differ")
    # Both write to the same arrays, which NumPy allocated. An inout array is its own result.
    out = own(*inputs)
    results = out if isinstance(out, tuple) else (out,)
    results = tuple(r if any(r is a for a in inputs) else np.array(r) for r in results)
    out = results if len(results) > 1 else results[0]
    calls: dict[str, Call] = {
        "own": lambda: own(*inputs, out=out),
        "c": lambda: through_c(*inputs, out=out),
    }
    times = (protocol.QUICK if options.quick else protocol.ALTERNATING).race(calls)
    ratios = [c / ours for c, ours in zip(times["c"], times["own"], strict=True)]
    return statistics.median(times["own"]), ratios


def _summary(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.3f}, least {min(ratios):.2f}"


def tables(families: Mapping[str, Iterator[Case]], options: argparse.Namespace) -> None:
    """Prints a table for each family, and the mean of all cases."""
    with tempfile.TemporaryDirectory() as folder:
        if options.avx2:
            _hide_avx512(Path(folder))
        _tables(families, options)


def _tables(families: Mapping[str, Iterator[Case]], options: argparse.Namespace) -> None:
    every = []
    for family, cases in families.items():
        print(f"\n| {family} | ms | speed-up over C |\n|---|--:|--:|")
        medians = []
        for case in cases:
            seconds, ratios = _race(case, options)
            medians.append(statistics.median(ratios))
            low, _, high = statistics.quantiles(ratios)
            cells = f"{seconds * 1e3:.4g} | {medians[-1]:.2f} ({low:.2f}–{high:.2f})"
            print(f"| {case.name} | {cells} |", flush=True)
        if medians:
            print(f"| **geometric mean** | | {_summary(medians)} |")
        every += medians
    if every:
        print(f"\nOver all {len(every)} cases, the geometric mean is {_summary(every)}.")
