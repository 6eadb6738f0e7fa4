"""Races the example programs on one core, and prints a table in Markdown. See docs/speed.md."""

import argparse
import os
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import numba
import numpy as np
import scipy
import threadpoolctl
from speed import protocol

import rhocast

from . import with_jax, with_numba, with_numpy
from .inputs import INPUTS, Arguments, sizes_of

FOLDER = Path(__file__).parents[2] / "examples" / "programs"
PEERS = {"NumPy or SciPy": with_numpy, "Numba": with_numba, "JAX": with_jax}
CASES: list[tuple[str, dict[str, int]]] = [
    ("jacobi", {"N": 4000, "STEPS": 32}),
    ("fdtd", {"M": 2000, "N": 2600, "STEPS": 32}),
    ("gauss_seidel", {"N": 500, "STEPS": 10}),
    ("thomas", {"B": 1000, "N": 200}),
    ("cholesky", {"N": 1000}),
    ("lu", {"N": 1000}),
    ("floyd_warshall", {"N": 500}),
    ("edit_distance", {"M": 1000, "N": 1200}),
    ("conjugate_gradients", {"N": 1000}),
    ("csr", {"M": 100_000, "NNZ": 1_600_000}),
    ("histogram", {"N": 1_000_000, "B": 256}),
    ("mandelbrot", {"H": 400, "W": 600, "MOST": 50}),
    ("fft", {"B": 64, "L": 10}),
    ("cumsum", {"N": 1_000_000}),
    ("selective_scan", {"T": 512, "D": 512, "S": 16}),
    ("embedding_loss", {"T": 128, "V": 8000, "D": 256}),
    ("paged_attention", {"B": 8, "H": 8, "D": 64, "P": 16, "MOST": 64}),
    ("int8_weights", {"M": 32_000, "K": 4096}),
    ("int4_weights", {"M": 64_000, "K": 4096}),
    ("decoder", {"L": 4, "H": 8, "G": 2, "E": 64, "F": 1536, "T": 512, "V": 8000, "past": 400}),
]


def _copies(arguments: Arguments) -> Arguments:
    return tuple(it.copy() if isinstance(it, np.ndarray) else it for it in arguments)


def _peer(
    module: ModuleType, name: str, sizes: Mapping[str, int], given: Arguments
) -> protocol.Call:
    function: Callable[..., Arguments] = getattr(module, name)
    own = sizes_of(function, sizes)
    if module is with_jax:
        compiled, arrays = jax.jit(function, static_argnames=list(own)), jax.device_put(given)
        return lambda: jax.block_until_ready(compiled(*arrays, **own))
    return lambda: function(*given, **own)


def _ours(name: str, sizes: Mapping[str, Any], given: Arguments) -> tuple[protocol.Call, float]:
    """A call, and the predicted time of the kernel in it."""
    kernel = rhocast.compile(str(FOLDER / f"{name}.moa"), threads=1, **sizes)
    # A matrix is factored once, so its copy is timed, as SciPy's is.
    fresh = _copies if name == "lu" else tuple
    results = kernel(*_copies(given))
    if name == "conjugate_gradients":
        # A prediction is for the most steps, so it is told how many were taken.
        taken = {**sizes, "MOST": int(results[1])}
        predicted = rhocast.predict(str(FOLDER / f"{name}.moa"), threads=1, **taken)
    else:
        predicted = kernel.predict(*given)
    return lambda: kernel(*fresh(given)), predicted.time_s


def _check(name: str, peer: str, theirs: Any, ours: Arguments) -> None:
    for their, our in zip(theirs, ours, strict=False):
        # A point on the edge of the Mandelbrot set escapes sooner or later with other roundings.
        close = np.isclose(their, our, rtol=1e-3, atol=1e-3 * np.abs(our).max())
        if np.mean(close) < (0.999 if name == "mandelbrot" else 1):
            raise SystemExit(f"{name}: {peer} and rhocast differ")


def _row(name: str, sizes: Mapping[str, int], options: argparse.Namespace) -> tuple[float, float]:
    """Prints a row. Returns the speed-up, and the predicted time over the measured one."""
    given = INPUTS[name](np.random.default_rng(1), **sizes)
    ours, predicted = _ours(name, sizes, _copies(given))
    results = ours()
    calls = {"rhocast": ours}
    for peer, module in PEERS.items():
        if hasattr(module, name):
            calls[peer] = _peer(module, name, sizes, _copies(given))
            _check(name, peer, calls[peer](), results if isinstance(results, tuple) else (results,))
    times = (protocol.QUICK if options.quick else protocol.FULL).race(calls)
    own = times.pop("rhocast")
    best = min(times, key=lambda peer: statistics.median(times[peer]))
    ratios = [theirs / mine for theirs, mine in zip(times[best], own, strict=True)]
    seconds, ratio = statistics.median(own), statistics.median(ratios)
    shown = " ".join(f"{key}={value}" for key, value in sizes.items())
    print(
        f"| {name} | {shown} | {seconds * 1e3:.3g} | {predicted * 1e3:.3g} | {best} "
        f"| {ratio:.2f} ({min(ratios):.2f}–{max(ratios):.2f}) |",
        flush=True,
    )
    return ratio, predicted / seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run-programs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help="default: all")
    parser.add_argument("--quick", action="store_true", help="shorter windows")
    options = parser.parse_args()
    if unknown := set(options.names) - set(INPUTS):
        parser.error(f"no program is called {', '.join(unknown)}")
    # JAX starts a thread for each core that it may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    protocol.keep_freed_memory()
    jax.config.update("jax_enable_x64", True)
    threadpoolctl.threadpool_limits(1)
    print(", ".join(f"{it.__name__} {it.__version__}" for it in (np, scipy, numba, jax)))
    print("\n| program | sizes | ms | predicted ms | fastest peer | speed-up |")
    print("|---|---|--:|--:|---|--:|")
    rows = [_row(*case, options) for case in CASES if case[0] in (options.names or INPUTS)]
    ratios, errors = [ratio for ratio, _ in rows], [abs(share - 1) for _, share in rows]
    mean = statistics.geometric_mean(ratios)
    print(f"| **geometric mean** | | | | | {mean:.2f}, least {min(ratios):.2f} |")
    print(f"\nThe median error of the predictions is {statistics.median(errors):.0%}.")


if __name__ == "__main__":
    main()
