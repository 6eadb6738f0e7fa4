"""Predicts our GPU code and a vendor's library on the same kernels, and prints their ratios.

    python3 benchmarks/gpu_kernels.py [--rhocast PATH] [WORD ...]

No GPU is needed, and nothing is timed: both sides come from the model. Words keep only the cases
whose names have one of them.
"""

import argparse
import json
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent
MACHINES = ["a100", "h100"]
TARGETS = ["cuda", "triton"]
# Sizes that fill a card. A second type is tried where the kernel is made of products.
BUILT_IN = """
matmul M=4096 N=4096 K=4096 +f16
bmm B=64 M=1024 N=1024 K=1024 +f16
conv C=256 O=256 H=256 W=256 +f16
attention B=2 H=16 N=4096 D=128 +f16
causal B=2 H=16 N=4096 D=128 +f16
decode B=16 H=32 G=8 T=8192 D=128 +f16
gemv M=16Ki N=16Ki
softmax M=32Ki N=4096
layernorm M=32Ki N=4096
transpose M=8192 N=8192
stencil M=8192 N=8192
triad N=64Mi
dot N=128Mi
"""
EXAMPLES = """
attention_backward H=32 N=2048 D=64 +f16
batchnorm B=128 C=256
blur H=8192 W=8192
covariance N=64Ki D=2048 +f16
cross_entropy B=1024
decode_step T=128Ki
distances M=8192 N=8192 D=128
fir C=64 N=1Mi
gated_mlp N=2048 D=4096 F=14336 +bf16
gaussian_mixture N=1Mi
gray_scott H=8192 W=8192
harris H=8192 W=8192
heat3d Z=512 Y=512 X=512
kmeans N=1Mi K=64 D=64
kronecker C=512 M=256 N=256 +f16
lattice_boltzmann H=4096 W=4096
maxpool B=128
nbody N=64Ki
pagerank N=16Ki
rmsnorm_rope N=16Ki
shortest_paths N=4096
sliding_window H=32 N=16Ki W=1024 D=128 +f16
transformer_block N=8192 H=32 E=128 F=16Ki +bf16
triangular N=4096 M=4096
upsample C=16 H=2048 W=2048
wave3d Z=384 Y=384 X=384
widest_path N=4096
"""

Case = tuple[str, list[str]]


def listed(table: str, folder: str | None) -> list[Case]:
    """The name and the arguments of each case in a table."""
    cases = []
    for name, *words in map(str.split, table.strip().splitlines()):
        kernel = str(ROOT / folder / f"{name}.moa") if folder else name
        given = [kernel, *(word for word in words if not word.startswith("+"))]
        cases.append((name, given))
        for dtype in (word[1:] for word in words if word.startswith("+")):
            cases.append((f"{name}, {dtype}", [*given, "--dtype", dtype]))
    return cases


def seconds(rhocast: str, given: list[str]) -> float | None:
    """The predicted time, unless the target refuses the kernel."""
    ran = subprocess.run([rhocast, "predict", "--json", *given], capture_output=True, check=False)
    if ran.returncode not in (0, 2):
        raise SystemExit(f"{' '.join(given)}: {ran.stderr.decode()}")
    return None if ran.returncode else float(json.loads(ran.stdout)["predicted"]["time_s"])


def ratios(rhocast: str, given: list[str]) -> list[float | None]:
    """Our time over the library's, for each machine and target."""
    found = []
    for machine in MACHINES:
        on = [*given, "--machine", machine]
        library = seconds(rhocast, [*on, "--realization", "library"])
        for target in TARGETS:
            ours = seconds(rhocast, [*on, "--target", target])
            found.append(ours / library if ours and library else None)
    return found


def show(title: str, cases: list[Case], rhocast: str) -> None:
    """Prints one table, with its geometric means."""
    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(lambda case: ratios(rhocast, case[1]), cases))
    heads = [f"{machine}, {target}" for machine in MACHINES for target in TARGETS]
    print(f"\n## {title}\n\n| Kernel | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    columns = zip(*rows, strict=True)
    means = [statistics.geometric_mean(list(filter(None, column)) or [1]) for column in columns]
    names = [name for name, _ in cases]
    rows.append(list(means))
    for name, row in zip([*names, "**geometric mean**"], rows, strict=True):
        print(f"| {name} | {' | '.join(f'{it:.2f}' if it else 'refused' for it in row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rhocast", default=str(ROOT / "target/release/rhocast"))
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    fused = [(file.stem, [str(file)]) for file in sorted((ROOT / "benchmarks/gpu").glob("*.moa"))]
    for title, cases in [
        ("Built-in kernels", listed(BUILT_IN, None)),
        ("Examples", listed(EXAMPLES, "examples")),
        ("Fused kernels", fused),
    ]:
        kept = [case for case in cases if any(word in case[0] for word in arguments.words or [""])]
        if kept:
            show(title, kept, arguments.rhocast)


if __name__ == "__main__":
    main()
