"""How PyTorch's tensors reach a kernel: by emitted Triton, and by the Python package.

With `--device opencl --small` on PoCL, both steps run on the CPU: Triton in its interpreter, and
tensors of the host.
"""

import importlib.util
import math
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from . import peers
from .cases import BYTES, RACES, TAILS
from .check import NO_SENSOR, ROOT, Check, Failed, Row, Skipped, Stopped

PRODUCTS = ["matmul", "bmm", "attention", "causal", "decode", "conv"]
SIGNS = """kernel signs(x: f32[4]) -> y: f32[4], z: f32[4] {
  y[i] = -x[i]
  z[i] = where(x[i] < 1, -0.0, x[i])
}
"""
EXTENSION = "librhocast_native.so"


def triton(check: Check) -> None:
    def module(*words: object) -> Path:
        file = Path(tempfile.mkdtemp(dir=check.scratch)) / "emitted.py"
        check.ask(
            "emit", *words, "--machine", check.machine["file"], "--target", "triton", "-o", file
        )
        return file

    def ready() -> Row:
        peers.wait(check, 0.5)
        if importlib.util.find_spec("triton") is None:
            raise Skipped(f"{sys.executable} has no Triton")
        signs = check.scratch / "signs.moa"
        signs.write_text(SIGNS, encoding="utf-8")
        large = [e for e in RACES if BYTES[e.dtype] == 2 and e.against == "PyTorch"]
        names = [entry.words(check.options.small) for entry in large if check.takes(entry.kernel)]
        cases = {name: check.ask("predict", *name.split(), *check.on) for name in names}
        for name, case in cases.items():
            case["module"] = str(module(*name.split()))
        given = {"signs": str(module(signs)), "cases": cases}
        return record(check, *peers.ask(check, "modules", given, limit=90))

    def verified(kernel: str, dtype: str) -> Row:
        file = module(kernel, *TAILS[kernel].split(), "--dtype", dtype, "--main")
        env = {**peers.environment(check), **only_the_device(check)}
        # The interpreter takes minutes over a long fold, and that is no fault.
        limit = math.inf if check.gpu["is_cpu"] else 90
        said = check.run(sys.executable, file, limit=limit, env=env).strip()
        if not said.startswith("verified"):
            raise Skipped(said)
        return {"note": said.partition(";")[0]}

    if check.attempt("entry points", ready)["status"] != "skipped":
        cases = [(kernel, "f16") for kernel in PRODUCTS] + [(kernel, "f32") for kernel in TAILS]
        cases += [("matmul", "bf16"), ("layernorm", "f64")]
        taken = [case for case in cases if check.takes(case[0])]
        check.together([(" ".join(case), partial(verified, *case)) for case in taken])


def only_the_device(check: Check) -> dict[str, str]:
    """A module's main program takes the first GPU that it sees."""
    index, visible = peers.device(check).partition(":")[2], os.environ.get("CUDA_VISIBLE_DEVICES")
    if not index:
        return {}
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[int(index)] if visible else index}


def tensors(check: Check) -> None:
    def calls() -> Row:
        env = {**NO_SENSOR, **package(check)}
        peers.wait(check, 0.5)
        given = {"device": check.options.device, "machine": check.machine["file"]}
        return record(check, *peers.ask(check, "tensors", given, limit=60, env=env))

    check.attempt("the Python package", calls)


def package(check: Check) -> dict[str, str]:
    """The checkout's package with the extension module beside the command, or an installed one."""
    built = Path(shutil.which(check.options.rhocast) or "").with_name(EXTENSION)
    if built.exists():
        copy = shutil.copytree(ROOT / "python/rhocast", check.scratch / "site/rhocast")
        for stale in copy.glob("_native.*so"):
            stale.unlink()
        shutil.copy(built, copy / "_native.abi3.so")
        return {"PYTHONPATH": str(copy.parent)}
    if importlib.util.find_spec("rhocast") is None:
        raise Skipped(f"rhocast's package is not installed, and there is no {built}")
    return {}


def record(check: Check, lines: list[Row], ending: Stopped | None) -> Row:
    """Each named line of a program is a check. The program as a whole is one more."""

    def verdict(line: Row) -> Row:
        if "error" in line:
            raise Failed(line["error"])
        if "skipped" in line:
            raise Skipped(line["skipped"])
        return {"note": line["note"], "answer": line}

    for line in (line for line in lines if "name" in line):
        check.attempt(line["name"], partial(verdict, line))
    if ending:
        raise ending
    return {"note": lines[0]["about"]}
