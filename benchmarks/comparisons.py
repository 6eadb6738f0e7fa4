"""Prints the tables of benchmarks/results/comparisons.md, which takes about seven minutes."""

import argparse
import json
import shlex
import subprocess
from collections.abc import Callable
from typing import Any

EIGHT = [
    (32, 32, 32), (128, 128, 128), (512, 512, 512), (1024, 1024, 1024),
    (256, 1024, 128), (1024, 128, 256), (127, 193, 61), (513, 257, 129),
]  # fmt: skip

LEVERS = {
    "auto-vectorize": ["matmul --threads 1", "matmul M=128 N=128 K=128 --order i,k,j --threads 1"],
    "fast-math": ["matmul --threads 1", "layernorm --threads 1"],
    "omp-simd": ["stencil --threads 1", "matmul M=128 N=128 K=128 --order i,j,k --threads 1"],
    "dynamic": ["matmul", "causal N=1024"],
    "guided": ["matmul", "causal N=1024"],
}

SWEEPS = [
    ("matmul --threads 1", "pack"),
    ("matmul --threads 1", "block"),
    ("matmul M=127 N=193 K=61 --threads 1", "pack"),
    ("matmul M=64 N=2048 K=2048 --threads 1", "block"),
    ("matmul M=128 N=128 K=128", "threads"),
    ("attention H=2 N=1024 --threads 1", "pack"),
    ("attention H=2 N=1024 --threads 1", "rows"),
    ("causal H=2 N=1024 --threads 1", "block"),
    ("causal H=2 N=1024 --threads 1", "rows"),
]

Compare = Callable[[str], Any]


def _epsilon(found: Any) -> str:
    text = "{epsilon:+.1%} ({epsilon_low:+.1%} to {epsilon_high:+.1%})".format(**found)
    return text if found["difference_shown"] else f"{text}, not shown"


def packs(compare: Compare) -> None:
    print("| M×N×K | Cartesian packs are this many times as fast |\n|---|--:|")
    for m, n, k in EIGHT:
        found = compare(f"matmul M={m} N={n} K={k} --threads 1 --b=single-row")
        ratio, low, high = (1 + found[f"epsilon{end}"] for end in ("", "_low", "_high"))
        print(f"| {m}×{n}×{k} | {ratio:.2f} ({low:.2f}–{high:.2f}) |", flush=True)


def levers(compare: Compare) -> None:
    print("| Lever | Kernel | ε | Bits |\n|---|---|--:|---|")
    for lever, kernels in LEVERS.items():
        for kernel in kernels:
            found = compare(f"{kernel} --b={lever}")
            bits = "changed" if found["bits_changed"] else "same"
            bits += "" if found["b"]["verified"]["ok"] else ", out of bounds"
            print(f"| {lever} | `{kernel}` | {_epsilon(found)} | {bits} |", flush=True)


def sweeps(compare: Compare) -> None:
    print("| Kernel | Fastest other value | Its ε | Derived over best |\n|---|---|--:|--:|")
    for kernel, field in SWEEPS:
        found = compare(f"{kernel} --sweep {field}")
        other, gap = (found["sweep"][name] for name in ("fastest_other", "derived_over_best"))
        print(f"| `{kernel}` | {other} | {_epsilon(found)} | {gap:.1%} |", flush=True)


def itself(compare: Compare) -> None:
    kernels = ["matmul", "softmax --threads 1", "dot N=4096", "causal", "gemv --threads 1"] * 4
    claims = sum(compare(f"{kernel} --b=")["difference_shown"] for kernel in kernels)
    print(f"{claims} of {len(kernels)} comparisons of a kernel with itself claim a difference.")


def main() -> None:
    tables = {table.__name__: table for table in (packs, levers, sweeps, itself)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--command", default="rhocast", help="default: rhocast")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"no table is called {', '.join(unknown)}")

    def compare(line: str) -> Any:
        words = [options.command, "compare", "--json", *shlex.split(line)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if "epsilon" not in (found := json.loads(done.stdout or "{}")):
            raise SystemExit(done.stderr)
        return found

    for name in options.tables or tables:
        tables[name](compare)
        print()


if __name__ == "__main__":
    main()
