"""Times each kind of job at a usual size and at ten times that, and then past rhocast's limits.

    python3 benchmarks/scaling.py [--rhocast PATH] [WORD ...]

Each figure is the median over three fresh processes, of the wall time and of the peak resident set.
Words keep only the jobs whose names have one of them. It needs GNU time. The row for PyTorch needs
the package and Transformers in this Python.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
RUNS = 3

# It writes a job's files into the current folder, and gives the command's arguments.
Job = Callable[[int], list[str]]


def saved(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def network(layers: int) -> str:
    """Transformer blocks, each called in a statement of its own."""
    weights = "Wq: f32[L,64,1,64], Wo: f32[L,1,64,64], W: f32[L,64,64]"
    block = (EXAMPLES / "transformer_block.moa").read_text()
    block = block.replace("N = 256, H = 6, E = 64, F = 1536", "N = 64, H = 1, E = 64, F = 64")
    call = (
        "  let x{1} = transformer_block(x{0}, Wq[{0}], Wq[{0}], Wq[{0}], Wo[{0}], W[{0}], W[{0}])\n"
    )
    calls = "".join(call.format(layer, layer + 1) for layer in range(layers))
    head = f"kernel network(x0: f32[N,64], {weights}) -> y: f32[N,64] {{\n"
    return saved("network.moa", f"size L = {layers}\n{block}{head}{calls}  y = x{layers}\n}}\n")


def statements(count: int) -> str:
    chain = "".join(f"  let x{n + 1} = x{n} * x0 + {n}\n" for n in range(count))
    head = "kernel chain(x0: f32[4096]) -> y: f32[4096] {\n"
    return saved("chain.moa", f"{head}{chain}  y = x{count}\n}}\n")


def nests(count: int) -> str:
    nest = (
        "  for (int i = 1; i < n - 1; i++)\n    {0}[i] = 0.5 * ({1}[i - 1] + {1}[i + 1]) + {2};\n"
    )
    body = "".join(nest.format(*("ab", "ba")[n % 2], n) for n in range(count))
    return saved("nests.c", f"void nests(int n, double a[n], double b[n]) {{\n{body}}}\n")


def sources(lines: int) -> str:
    loop = "#pragma omp for schedule(static)\n  for (int i = 0; i < 9; i++) x[i]++;\n"
    function = "void f{0}(float *x) {{\n" + loop + "}}\n"
    return saved("sources.c", "".join(function.format(n) for n in range(lines // 4)))


def config(layers: int) -> str:
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
    fields = {"model_type": "llama", "num_hidden_layers": layers, "vocab_size": 32000, **sizes}
    return saved("config.json", json.dumps(fields))


def power_log(rows: int) -> str:
    start, step = datetime(2026, 1, 1), timedelta(milliseconds=100)
    stamps = (f"{start + row // 4 * step:%Y/%m/%d %H:%M:%S.%f}"[:-3] for row in range(rows))
    lines = (f"{at}, {n % 4}, {200 + n % 97}.5 W, 90 %\n" for n, at in enumerate(stamps))
    head = "timestamp, index, power.draw [W], utilization.gpu [%]\n"
    return saved("power.csv", head + "".join(lines))


def timings(rows: int) -> str:
    lines = (f"h100,matmul,bf16,M={64 + n} N=4096 K=4096,1e-4\n" for n in range(rows))
    return saved("times.csv", "machine,kernel,dtype,sizes,time_s\n" + "".join(lines))


PYTORCH = """
import sys, torch, transformers, rhocast
sizes = dict(hidden_size=64, intermediate_size=128, num_attention_heads=4, vocab_size=100)
config = transformers.LlamaConfig(num_hidden_layers=int(sys.argv[1]), **sizes)
model = transformers.LlamaModel(config)
rhocast.predict(model.eval(), torch.zeros(1, 16, dtype=torch.long))
"""
JACOBI = str(EXAMPLES / "loops/jacobi.c")

# Each with its usual size.
JOBS: list[tuple[str, int, Job]] = [
    ("steps of a stencil, `predict`", 1000, lambda n: ["predict", JACOBI, f"steps={n}", "n=300"]),
    ("steps of a stencil, `run`", 100, lambda n: ["run", JACOBI, f"steps={n}", "n=300"]),
    ("layers of a kernel, `predict`", 32, lambda n: ["predict", network(n)]),
    ("layers of a kernel, `explain`", 32, lambda n: ["explain", network(n)]),
    ("layers of a kernel, `run`", 32, lambda n: ["run", network(n)]),
    ("layers of a kernel, CUDA", 32, lambda n: ["emit", network(n), "--target=cuda"]),
    ("layers of a config", 32, lambda n: ["predict", config(n), "--machine=h100"]),
    ("tokens of a config", 1000, lambda n: ["predict", config(32), f"generate={n}"]),
    ("layers of a PyTorch model", 8, lambda n: [sys.executable, "-c", PYTORCH, str(n)]),
    ("statements of a kernel", 900, lambda n: ["predict", statements(n)]),
    ("loop nests in a function", 200, lambda n: ["predict", nests(n), "n=10000"]),
    ("lines for `audit`", 100_000, lambda n: ["audit", sources(n), "--json"]),
    ("rows of a power log", 100_000, lambda n: ["energy", "--log", power_log(n)]),
    ("rows of timings", 2000, lambda n: ["validate", "--measurements", timings(n)]),
    ("devices of a plan", 1000, lambda n: ["split", "decode", "H=1", "T=1e9", f"--on=h100:{n}"]),
]
REFUSED: list[tuple[str, int, Job]] = [
    ("statements of a kernel", 100_000, lambda n: ["predict", statements(n)]),
    ("layers of a kernel", 3200, lambda n: ["predict", network(n)]),
    ("loop nests in a function", 12_000, lambda n: ["predict", nests(n), "n=10000"]),
    ("loop nests in a file", 100_000, lambda n: ["predict", nests(n), "n=10000"]),
    ("elements that do not fit", 10**12, lambda n: ["run", "dot", f"N={n}"]),
    ("values of a range", 10**6, lambda n: ["predict", "dot", f"N=1..{n}:1"]),
]


def measure(command: list[str], statuses: tuple[int, ...]) -> tuple[float, float, str]:
    """The seconds, the MiB, and the first line of standard error."""
    samples = []
    for _ in range(RUNS):
        with Path("stderr").open("w") as errors:
            start = time.perf_counter()
            # A child's peak would start from this process's, so `time` starts it.
            timed = ["/usr/bin/time", "--quiet", "--format=%M", "--output=peak", *command]
            status = subprocess.call(timed, stdout=subprocess.DEVNULL, stderr=errors)
        samples.append((time.perf_counter() - start, int(Path("peak").read_text()) / 1024))
        if status not in statuses:
            sys.exit(f"{command[1:]} exited with {status}:\n{Path('stderr').read_text()[:2000]}")
    seconds, mib = (statistics.median(column) for column in zip(*samples, strict=True))
    return seconds, mib, Path("stderr").read_text().partition("\n")[0]


def tables(rhocast: str, words: list[str]) -> None:
    def command(arguments: list[str]) -> list[str]:
        return arguments if arguments[0] == sys.executable else [rhocast, *arguments]

    def chosen(jobs: list[tuple[str, int, Job]]) -> list[tuple[str, int, Job]]:
        return [job for job in jobs if not words or any(word in job[0] for word in words)]

    subprocess.run([rhocast, "predict", "dot"], capture_output=True, check=True)
    print("| Job | Size | Time, s | At ten times | Ratio | Memory, MiB | At ten times | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, size, job in chosen(JOBS):
        (s, mib, _), (s10, mib10, _) = (measure(command(job(n)), (0,)) for n in (size, 10 * size))
        times = f"{s:.3f} | {s10:.3f} | {s10 / s:.1f}"
        print(f"| {name} | {size:,} | {times} | {mib:.0f} | {mib10:.0f} | {mib10 / mib:.1f} |")
    print("\n| Past a limit | Size | Time, s | Message |\n|---|--:|--:|---|")
    for name, size, job in chosen(REFUSED):
        seconds, _, message = measure(command(job(size)), (1, 2))
        print(f"| {name} | {size:,} | {seconds:.3f} | `{message.replace('`', '')}` |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--rhocast", type=Path, default="target/release/rhocast", metavar="PATH")
    options = parser.parse_args()
    rhocast = str(options.rhocast.resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        tables(rhocast, options.words)


if __name__ == "__main__":
    main()
