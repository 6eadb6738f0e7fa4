"""What NVIDIA's own tools find in the code."""

import tempfile
from functools import partial
from pathlib import Path

from .cases import BYTES, RACES, TAILS, Race
from .check import NO_SENSOR, Check, Checks, Failed, Row

NCU_METRICS = [
    "gpu__time_duration.sum",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",
    "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
]


def reach(check: Check) -> None:
    profiles: list[str] = []

    def one(entry: Race) -> Row:
        check.needs_cuda()
        ncu = ["ncu", "--clock-control", "none", "--launch-count", "3", "--csv", "--page", "raw"]
        ours = [check.options.rhocast, "run", entry.kernel, *entry.sizes.split(), *check.on]
        metrics = ",".join(NCU_METRICS)
        said = check.run(*ncu, "--metrics", metrics, *ours, "--dtype", entry.dtype, env=NO_SENSOR)
        profiles.append(f"{entry}\n{said}")
        check.write("ncu.txt", "\n".join(profiles))
        file = check.scratch / "profile.csv"
        file.write_text(said, encoding="utf-8")
        matrix = check.ask("reach", file)["units"]["matrix"]
        note = f"tensor cores reached: {matrix['reached']}, to the degree {matrix['degree']}"
        if matrix["reached"] is not (BYTES[entry.dtype] == 2):
            raise Failed(note)
        return {"note": note, "answer": matrix}

    products = [entry for entry in RACES if entry.kernel in ("matmul", "attention")]
    for entry in (entry for entry in products if check.takes(entry.kernel)):
        check.attempt(f"{entry.kernel} {entry.dtype}", partial(one, entry))


def tools(check: Check) -> None:
    """NVIDIA's checks for stray accesses and races, and emitted files that stand alone."""

    def sanitized(tool: str, words: list[str]) -> Row:
        check.needs_cuda()
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", 9]
        sanitizer += ["--launch-count", 6]
        check.run(*sanitizer, check.options.rhocast, "run", *words, *check.on, env=NO_SENSOR)
        return {}

    def alone(words: list[str]) -> Row:
        check.needs_cuda()
        program = Path(tempfile.mkdtemp(dir=check.scratch)) / "main"
        source = program.with_suffix(".cu")
        check.ask("emit", *words, *check.on, "--target", "cuda", "--main", "-o", source)
        check.run("nvcc", "-O2", "-arch=native", "-o", program, source)
        return {"note": " ".join(check.run(program).split())}

    checks: Checks = []
    for case in ["matmul f16", "causal f16", "matmul f32", "softmax f32", "decode f16"]:
        kernel, dtype = case.split()
        words = [kernel, *TAILS[kernel].split(), "--dtype", dtype]
        if check.takes(kernel):
            checks.append((f"{case}, emitted for nvcc", partial(alone, words)))
            for tool in ["memcheck", "racecheck"]:
                checks.append((f"{case}, {tool}", partial(sanitized, tool, words)))
    check.together(checks)
