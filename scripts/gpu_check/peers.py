"""The programs of `in_torch`, which run in processes of their own. Each prints lines of JSON, so
that a crash loses nothing that came before it."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping

from .check import ROOT, Check, Row, Skipped, Stopped, cause

# It leaves the device alone, which is being probed meanwhile.
FIRST_IMPORT = "import torch, importlib.util as it; it.find_spec('triton') and __import__('triton')"


def start_importing(check: Check, background: contextlib.ExitStack) -> None:
    """A first import can take minutes from a cold disk, so no check's limit is spent on it."""
    with contextlib.suppress(Skipped):
        importing = check.started(sys.executable, "-W", "ignore", "-c", FIRST_IMPORT)
        check.importing = background.enter_context(importing)


def wait(check: Check, patience: float) -> None:
    """Waits for the first import, for that part of the step's time at most."""
    if not check.options.device.startswith("cuda") and not check.gpu["is_cpu"]:
        raise Skipped("PyTorch is used only on CUDA")
    if check.importing is None:
        raise Skipped("the time was up")
    try:
        _, complaint = check.importing.communicate(timeout=max(patience * check.left_s(), 0))
    except subprocess.TimeoutExpired:
        raise Skipped("PyTorch was still being imported") from None
    if check.importing.returncode != 0:
        raise Skipped(f"{sys.executable} cannot import PyTorch: {cause(complaint)}")


def device(check: Check) -> str:
    """As PyTorch names it. Where a CPU plays the GPU, as with PoCL, PyTorch uses the CPU too."""
    return "cpu" if check.gpu["is_cpu"] else f"cuda:{check.options.device.partition(':')[2] or 0}"


def environment(check: Check) -> dict[str, str]:
    interpreted = str(int(check.gpu["is_cpu"]))
    return {"TRITON_INTERPRET": interpreted, "TRITON_CACHE_DIR": str(check.scratch / "triton")}


def ask(
    check: Check, program: str, given: Row, limit: float, env: Mapping[str, str] = {}
) -> tuple[list[Row], Stopped | None]:
    """The lines of a program, and what ended it early."""
    file = check.scratch / f"{program}.json"
    file.write_text(json.dumps(given), encoding="utf-8")
    folders = [str(ROOT / "scripts"), env.get("PYTHONPATH"), os.environ.get("PYTHONPATH")]
    env = {**environment(check), **env, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    command = [sys.executable, "-m", f"gpu_check.in_torch.{program}", device(check), file]
    ending: Stopped | None = None
    try:
        said = check.run(*command, limit=limit, env=env)
    except Stopped as why:
        said, ending = why.said, why
    whole = (line for line in said.splitlines() if line.startswith("{") and line.endswith("}"))
    lines = [json.loads(line) for line in whole]
    return lines, next((Skipped(line["lacks"]) for line in lines if "lacks" in line), ending)
