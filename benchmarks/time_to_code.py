"""Times the way from a kernel's text to loaded code, with our own back end and through C.

Each figure is the median over fresh processes with an empty cache. It covers reading the machine
file, parsing, deriving, compiling and loading, and not the start of Python. Files that are given as
arguments are timed too, apart from the summary.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
REPEATS = {"asm": 9, "c": 1}
CHILD = """
import sys, time, rhocast
start = time.perf_counter()
rhocast.compile(sys.argv[1], target=sys.argv[2], **{
    name: int(value) for name, value in (word.split("=") for word in sys.argv[3:])
})
print(time.perf_counter() - start)
"""


def _output(*words: str) -> str:
    return subprocess.run([sys.executable, *words], capture_output=True, check=True).stdout.decode()


def _milliseconds(path: Path, target: str, home: Path) -> float:
    # `compile` waits for the first call unless every size is given, so it gets the file's own.
    answer = json.loads(_output("-m", "rhocast", "predict", str(path), "--json"))
    sizes = [f"{name}={value}" for name, value in answer["sizes"].items()]
    times = []
    for _ in range(REPEATS[target]):
        for cache in home.glob("kernels-*"):
            shutil.rmtree(cache)
        times.append(float(_output("-c", CHILD, str(path), target, *sizes)))
    return 1e3 * statistics.median(times)


def main() -> None:
    own = sorted((ROOT / "crates/algebra/kernels").glob("*.moa"))
    own += sorted((ROOT / "examples").glob("*.moa"))
    with tempfile.TemporaryDirectory() as home:
        os.environ["RHOCAST_HOME"] = home
        _output("-m", "rhocast", "probe")
        print("| Kernel | own code, ms | through C, ms |\n|---|--:|--:|")
        rows = []
        for path in own + [Path(name) for name in sys.argv[1:]]:
            rows.append([_milliseconds(path, target, Path(home)) for target in REPEATS])
            print(f"| {path.stem} | {rows[-1][0]:.1f} | {rows[-1][1]:.0f} |", flush=True)
    ours, through_c = (statistics.median(column) for column in zip(*rows[: len(own)], strict=True))
    print(f"| **median of the first {len(own)}** | {ours:.1f} | {through_c:.0f} |")


if __name__ == "__main__":
    main()
