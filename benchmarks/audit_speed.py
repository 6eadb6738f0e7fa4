"""Times `rhocast audit` on 100,000 generated lines of each language. See docs/inspect.md.

python benchmarks/audit_speed.py [COMMAND…]    # default: rhocast audit --json
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LINES = 100_000
RUNS = 3

COMPILE = "gcc -O2 -march=znver4 -ffp-contract=off -Wall -Iinclude -DN={n} -c k{n}.c -o k{n}.o"

# For each file, its first lines, and a block that is repeated with a new number.
FILES = {
    "k.c": (
        "",
        """void scale{n}(double *a, const double *b, int count) {{
  double sum = 0; /* a comment */
#pragma omp parallel for num_threads(8) schedule(static) reduction(+:sum)
  for (int i = 0; i < count; i++) sum += a[i] * b[i] + {n};
}}
""",
    ),
    "k.f90": (
        "",
        """subroutine scale{n}(a, count)
  real(8) :: a(count)
  !$omp parallel do num_threads(8) &
  !$omp& schedule(dynamic)
  do i = 1, count; a(i) = {n} * a(i); end do
end subroutine
""",
    ),
    "k.py": (
        "import triton\nimport triton.language as tl\n",
        """@triton.jit
def scale{n}(p, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(p + i, {n} * tl.load(p + i, mask=i < count), mask=i < count)

def run{n}(x, count):
    scale{n}[(1,)](x, count, BLOCK=128, num_warps=4, num_stages=1)

""",
    ),
    "build.sh": ("#!/bin/sh\n", COMPILE + "\n"),
    "build.log": ("", COMPILE + "\n"),
    "Makefile": (
        "CC = gcc\nCFLAGS = -O2 -march=znver4 -ffp-contract=off -Wall -Iinclude\n",
        "k{n}.o: k{n}.c\n\t$(CC) $(CFLAGS) -DN={n} -c $< -o $@\n",
    ),
    "compile_commands.json": (
        "[\n",
        '{{"directory": "/build",\n "command": "' + COMPILE + '",\n "file": "k{n}.c"}},\n',
    ),
}


def generate(head: str, block: str) -> str:
    text = head + "".join(block.format(n=n) for n in range(LINES // block.count("\n")))
    return text.rstrip(",\n") + "]\n" if head.startswith("[") else text


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    status = subprocess.run(command, capture_output=True, check=False).returncode
    if status not in (0, 1):
        sys.exit(f"{' '.join(command)} exited with {status}")
    return time.perf_counter() - start


def main() -> None:
    command = sys.argv[1:] or ["rhocast", "audit", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        for name, (head, block) in FILES.items():
            path = Path(folder, name)
            path.write_text(generate(head, block))
            times = [seconds([*command, str(path)]) for _ in range(RUNS)]
            print(f"{name:24}{statistics.median(times):6.2f} s", flush=True)


if __name__ == "__main__":
    main()
