"""Races each loop nest of examples/loops against its own source, as `rhocast run` does."""

import argparse
import json
import math
import statistics
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def nests() -> dict[str, list[str]]:
    """The arguments of each file."""
    lines = (ROOT / "benchmarks/loops.txt").read_text().splitlines()
    rows = [line.split("|")[0].split() for line in lines if not line.startswith("#")]
    return {name: sizes for name, *sizes in rows}


def race(rhocast: str, name: str, arguments: list[str]) -> dict[str, Any]:
    command = [rhocast, "run", str(ROOT / "examples/loops" / name), *arguments, "--json"]
    run: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    if run.get("original", {}).get("ok") is not True:
        raise SystemExit(f"{name} does not agree with its source: {run.get('error', run)}")
    return run


def speedup(run: dict[str, Any]) -> str:
    rounds = run["original"]["speedups"]
    return f"{run['original']['speedup']:.2f} ({min(rounds):.2f}–{max(rounds):.2f})"


def summary(runs: list[dict[str, Any]]) -> str:
    all_of_them = [run["original"]["speedup"] for run in runs]
    mean = math.exp(statistics.fmean(map(math.log, all_of_them)))
    return f"{mean:.2f}, least {min(all_of_them):.2f}"


def errors(runs: list[dict[str, Any]]) -> str:
    sizes = sorted(abs(run["prediction_error"]) for run in runs)
    return f"{statistics.median(sizes):.0%} at the median and {sizes[len(sizes) * 9 // 10 - 1]:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the files to race [default: all]")
    parser.add_argument("--rhocast", default=str(ROOT / "target/release/rhocast"))
    options = parser.parse_args()
    print("| nest | sizes | source, ms | derived, ms | predicted, ms | speed-up | on one thread |")
    print("|---|---|--:|--:|--:|--:|--:|")
    shared, alone = [], []
    for name, sizes in nests().items():
        if options.names and name not in options.names:
            continue
        shared.append(run := race(options.rhocast, name, sizes))
        is_alone = run["threads"] == 1
        alone.append(run if is_alone else race(options.rhocast, name, [*sizes, "--threads=1"]))
        times = [run[side]["time_s"] for side in ("original", "measured", "predicted")]
        cells = [name, " ".join(sizes), *(f"{1e3 * time:.3g}" for time in times)]
        print("|", " | ".join([*cells, speedup(run), speedup(alone[-1])]), "|", flush=True)
    print(f"| **geometric mean** | | | | | {summary(shared)} | {summary(alone)} |")
    print(f"\nThe predictions are off by {errors(shared)} at the 90th percentile.")
    print(f"On one thread, they are off by {errors(alone)}.")


if __name__ == "__main__":
    main()
