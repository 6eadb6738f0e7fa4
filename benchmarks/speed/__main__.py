"""Races each family of cases, and prints its table in Markdown."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import jax
import numpy as np
import pytblis
import threadpoolctl
import torch

import rhocast

from . import (
    attention,
    contractions,
    convolution,
    examples,
    products,
    protocol,
    roofline,
    streaming,
    through_c,
)
from .case import Array, Case

FAMILIES: Mapping[str, Callable[[], Iterator[Case]]] = {
    "eight": products.eight,
    "products": products.products,
    "contractions": contractions.small,
    "large-contractions": contractions.large,
    "attention": attention.attention,
    "streaming": streaming.streaming,
    "halves": streaming.halves,
    "convolution": convolution.convolution,
    "examples": examples.examples,
}

# A peer's result may differ from ours by this fraction of the largest element.
TOLERANCE = {"float64": 1e-9, "float32": 2e-3, "float16": 2e-2}


@dataclass(frozen=True)
class Row:
    """What one case gave."""

    seconds: float
    flops: int
    roofline: float
    """The roofline's time as a fraction of ours."""
    compile_s: float
    peer: str | None
    """The fastest one."""
    ratios: list[float]
    """Its time over ours, in each round."""

    def cells(self) -> list[str]:
        low, middle, high = (f(self.ratios or [0]) for f in (min, statistics.median, max))
        return [
            f"{self.seconds * 1e3:.4g}",
            f"{self.flops / self.seconds / 1e9:.1f}",
            f"{self.roofline:.0%}",
            self.peer or "",
            f"{middle:.2f} ({low:.2f}–{high:.2f})" if self.ratios else "",
            f"{self.compile_s:.2f}",
        ]


def _check(case: Case, peer: str, theirs: object, ours: tuple[Array, ...]) -> None:
    for their, our in zip(theirs if isinstance(theirs, tuple) else (theirs,), ours, strict=True):
        gap = np.abs(np.asarray(their) - our).max()
        if not gap <= TOLERANCE[case.dtype] * np.abs(our).max():
            raise SystemExit(f"{case.name}: {peer} and rhocast differ by {gap}")


def _race(case: Case, options: argparse.Namespace) -> Row:
    inputs = case.arrays()
    start = time.perf_counter()
    kernel = rhocast.compile(case.kernel, threads=options.threads, **case.settings())
    out = kernel(*inputs)
    first = time.perf_counter() - start
    results = out if isinstance(out, tuple) else (out,)
    # The peers start from what this call left in an inout array.
    again = kernel(*(a.copy() if any(r is a for r in results) else a for a in inputs))
    expected = again if isinstance(again, tuple) else (again,)
    # Everyone writes to arrays that NumPy allocated, which are aligned less well than our own.
    # An inout array is its own result.
    results = tuple(r if any(r is a for a in inputs) else np.array(r) for r in results)
    out = results if len(results) > 1 else results[0]

    peers = {}
    for name, peer in {} if options.alone else case.peers.items():
        peers[name] = peer(*inputs, np.zeros_like(results[0]))
        _check(case, name, peers[name](), expected)
    calls = {"rhocast": lambda: kernel(*inputs, out=out), **protocol.contenders(peers)}
    read, written = (sum(array.nbytes for array in arrays) for arrays in (inputs, results))
    movers = roofline.movers(read, written)
    times = (protocol.QUICK if options.quick else protocol.FULL).race(calls | movers, movers)
    ours = times.pop("rhocast")
    copies = min((times.pop(name) for name in movers), key=statistics.median)
    best = min(times, key=lambda name: statistics.median(times[name]), default=None)
    ratios = [theirs / own for theirs, own in zip(times[best], ours, strict=True)] if best else []

    seconds, flops = statistics.median(ours), kernel.predict().flops
    computing = roofline.computing_time(flops, case.dtype == "float64", options.threads)
    shares = [max(computing, copy) / own for copy, own in zip(copies, ours, strict=True)]
    return Row(seconds, flops, statistics.median(shares), max(0, first - seconds), best, ratios)


def _cases(family: str, options: argparse.Namespace) -> Iterator[Case]:
    for case in FAMILIES[family]():
        if not options.only or any(part in case.name for part in options.only):
            yield case


def _table(family: str, options: argparse.Namespace) -> None:
    print(f"\n| {family} | ms | GFLOP/s | of roofline | fastest peer | speed-up | compile s |")
    print("|---|--:|--:|--:|---|--:|--:|")
    rows = []
    for case in _cases(family, options):
        rows.append(_race(case, options))
        print(f"| {' | '.join([case.name, *rows[-1].cells()])} |", flush=True)
    ratios = [statistics.median(row.ratios) for row in rows if row.ratios]
    if rows:
        share = statistics.geometric_mean(row.roofline for row in rows)
        mean = f"{statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}" if ratios else ""
        print(f"| **geometric mean** | | | {share:.0%} | | {mean} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run-speed", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--threads", type=int, default=1, help="for everyone; default 1")
    parser.add_argument("--only", action="append", metavar="TEXT", help="cases named with this")
    parser.add_argument("--quick", action="store_true", help="shorter windows")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--against-c", action="store_true", help="race --target c, and no peer")
    parser.add_argument("--avx2", action="store_true", help="with --against-c, derive for AVX2")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no family is called {', '.join(unknown)}")

    if options.against_c:
        # The eight products are among the others too.
        names = options.families or [name for name in FAMILIES if name != "eight"]
        through_c.tables({name: _cases(name, options) for name in names}, options)
        return

    # JAX starts a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    jax.config.update("jax_enable_x64", True)
    protocol.keep_freed_memory()
    os.environ["HL_NUM_THREADS"] = str(options.threads)
    threadpoolctl.threadpool_limits(options.threads)
    torch.set_num_threads(options.threads)
    pytblis.set_num_threads(options.threads)
    versions = f"NumPy {np.__version__}, PyTorch {torch.__version__}, JAX {jax.__version__}"
    print(f"{options.threads} thread(s); {versions}", end="")
    for library in threadpoolctl.threadpool_info():
        if library["user_api"] == "blas":
            kernel = library.get("architecture") or "its own choice of"
            print(f", {library['internal_api']} {library['version']} ({kernel} kernels)", end="")
    print()
    with torch.inference_mode():
        for family in options.families or FAMILIES:
            _table(family, options)


if __name__ == "__main__":
    main()
