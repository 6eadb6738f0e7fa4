"""Times of large cases, against the prediction, the copy bandwidth and PyTorch.

The copy bandwidth is the greater of the probe's and PyTorch's. A kernel's bytes are those of its
arrays, each counted once. The goals in `cases.py` are for an H100, and missing one is no failure.
"""

import math
from functools import partial
from typing import Any

from . import peers
from .cases import BYTES, RACES, Race
from .check import Check, Row, Skipped


def race(check: Check) -> None:
    """PyTorch is timed before and after rhocast, and its better time counts. No fault of its own
    fails the check."""
    races = [entry for entry in RACES if check.takes(entry.kernel)]
    theirs: dict[str, float] = {}

    def name(entry: Race) -> str:
        return entry.words(check.options.small)

    def pytorch(patience: float) -> Row:
        peers.wait(check, patience)
        cases = {name(e): check.ask("predict", *name(e).split(), *check.on) for e in races}
        lines, ending = peers.ask(check, "timings", cases, limit=60)
        for line in lines:
            if "time_s" in line:
                theirs[line["name"]] = min(line["time_s"], theirs.get(line["name"], math.inf))
            check.copy_rate = max(check.copy_rate, line.get("copy_rate", 0))
        if ending:
            raise Skipped(str(ending))
        return {"note": lines[0]["about"], "answer": lines}

    def ours(entry: Race) -> Row:
        found = check.ask("run", *name(entry).split(), *check.on, limit=30)
        return {"note": f"{found['measured']['time_s']:.3g} s", "answer": found}

    check.attempt("PyTorch, before", partial(pytorch, 0.1))
    rows = [(entry, check.attempt(name(entry), partial(ours, entry))) for entry in races]
    check.attempt("PyTorch, after", partial(pytorch, 0.7))
    timed = [(entry, row) for entry, row in rows if row["status"] == "passed"]
    table = "kernel,sizes,dtype,time_s,power_w\n"
    for entry, row in timed:
        row["race"] = judge(entry, row["answer"], theirs.get(row["name"]), check.copy_rate)
        if check.options.small or row["answer"]["device"]["kind"] != "gpu":
            row["race"]["met"] = None
        sizes, measured = " ".join(row["name"].split()[1:-2]), row["answer"]["measured"]
        table += f"{entry.kernel},{sizes},{entry.dtype},{measured['time_s']},"
        table += f"{measured['power_w'] or ''}\n"
    check.write("times.csv", table)


def judge(entry: Race, answer: Any, theirs_s: float | None, copy_rate: float) -> Row:
    time_s = answer["measured"]["time_s"]
    moved = sum(math.prod(array["shape"]) * BYTES[array["dtype"]] for array in answer["arrays"])
    parts = {
        "PyTorch": theirs_s / time_s if theirs_s else None,
        "copy": moved / time_s / copy_rate if copy_rate else None,
    }
    part = parts[entry.against]
    met = None if part is None or entry.target is None else part >= entry.target
    return {**parts, "against": entry.against, "target": entry.target, "met": met}
