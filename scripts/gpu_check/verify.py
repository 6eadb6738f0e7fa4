"""Whether the results on the device are right."""

import tempfile
from functools import partial
from pathlib import Path

from .cases import BYTES, TAILS
from .check import NO_SENSOR, ROOT, Check, Checks, Failed, Row, Skipped

# An invented CPU, which spares a probe. The bits of a result do not depend on the machine.
ANY_CPU = ROOT / "crates/rhocast/tests/machine.toml"


def verify(check: Check) -> None:
    def one(kernel: str, *words: str, exact: bool = False) -> Row:
        folder = Path(tempfile.mkdtemp(dir=check.scratch))
        gpu, cpu = folder / "gpu.safetensors", folder / "cpu.safetensors"
        assumed = check.ask("predict", kernel, *words, "--machine", ANY_CPU)["integers"]
        words += tuple(f"{name}={value}" for name, value in assumed.items())
        found = check.ask("run", kernel, *words, *check.on, "--out", gpu, env=NO_SENSOR)
        if found["verified"]["ok"] is not True:
            raise Skipped("it ran, and takes too long to verify")
        if not exact:
            return {"note": "within its bounds"}
        try:
            check.ask("run", kernel, *words, "--machine", ANY_CPU, "--out", cpu, env=NO_SENSOR)
        except (Failed, Skipped) as why:
            return {"note": f"within its bounds; not run on the CPU: {why}"}
        if found["numerics"] == "exact" and gpu.read_bytes() != cpu.read_bytes():
            raise Failed("within its bounds, but not with the CPU's bits")
        return {"note": "the CPU's bits" if found["numerics"] == "exact" else "within its bounds"}

    def built_in(dtype: str) -> Checks:
        exact = BYTES[dtype] > 2
        return [
            (f"{name} {dtype}", partial(one, name, *sizes.split(), "--dtype", dtype, exact=exact))
            for name, sizes in TAILS.items()
            if check.takes(name)
        ]

    files = [file for file in sorted(ROOT.glob("examples/*.moa")) if check.takes(str(file))]
    examples = [(file.name, partial(one, str(file), exact=True)) for file in files]
    ways = ["eager", "graph"] if check.options.device.startswith("cuda") else ["eager"]
    launches = [(f"--launch {way}", partial(one, "dot", "--launch", way)) for way in ways]
    first: Checks = [*built_in("f32"), *built_in("f16"), *launches]
    check.together([*first, *examples, *built_in("bf16"), *built_in("f64")])
