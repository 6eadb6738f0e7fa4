#!/usr/bin/env python3
"""Checks rhocast on a real GPU, within a time limit, and writes all that it finds to a folder.

It needs the built command and this checkout. PyTorch, Triton, rhocast's extension module, NVML,
ncu, compute-sanitizer and nvcc are used if they are there. No failure stops it, and it changes no
setting of the card. See docs/targets.md.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from gpu_check import peers
from gpu_check.check import ROOT, Check
from gpu_check.energy import energy
from gpu_check.machine import identify, probe, validate
from gpu_check.nvidia import reach, tools
from gpu_check.pytorch import tensors, triton
from gpu_check.race import race
from gpu_check.summary import summary
from gpu_check.verify import verify

# Each step, with its weight in sharing the time that is left. Those that need PyTorch come after
# two that do not, so that its first import has time.
STEPS = [
    (probe, 60),
    (verify, 75),
    (race, 135),
    (energy, 40),
    (triton, 55),
    (tensors, 20),
    (reach, 25),
    (validate, 30),
    (tools, 20),
]


def parse() -> argparse.Namespace:
    built = ROOT / "target/release/rhocast"
    names = [step.__name__ for step, _ in STEPS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", help="where the results go")
    add("--device", default="cuda", help="cuda[:N] or opencl[:N]")
    add("--rhocast", default=built if built.exists() else "rhocast", help="the built command")
    add("--machine", help="to derive for unless the probe succeeds (default: the driver's shape)")
    add("--seconds", type=float, default=460, help="the time limit (default: 460)")
    add("--steps", nargs="+", choices=names, default=names, help="only these steps")
    add("--kernels", nargs="+", metavar="NAME", help="only these built-in kernels or examples")
    add("--small", action="store_true", help="race at small sizes, to try the script itself")
    return parser.parse_args()


def save(check: Check) -> None:
    about = {"version": 1, "device": check.options.device, "machine": check.machine}
    check.write("results.json", json.dumps({**about, "checks": check.rows}, indent=1))
    check.write("summary.md", summary(check))


def main() -> int:
    options = parse()
    Path(options.folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as background:
        check = Check(options, Path(scratch))
        end = check.deadline
        check.write("log.txt", "")
        is_there = check.attempt(options.device, partial(identify, check))["status"] == "passed"
        steps = [step for step in STEPS if is_there and step[0].__name__ in options.steps]
        try:
            if any(step in (race, triton, tensors) for step, _ in steps):
                peers.start_importing(check, background)
            for at, (step, weight) in enumerate(steps):
                share = weight / sum(weight for _, weight in steps[at:])
                check.step = step.__name__
                check.deadline = time.monotonic() + share * (end - time.monotonic())
                step(check)
                save(check)
        finally:
            save(check)
    print("\n" + summary(check))
    return 3 if not is_there else int(any(row["status"] == "failed" for row in check.rows))


if __name__ == "__main__":
    sys.exit(main())
