"""Calls emitted modules of Triton, and races the large ones against PyTorch."""

import importlib.util
from functools import partial
from typing import Any

import torch

from . import attempt, require, start
from .timings import functions, inputs, seconds

# Of the norm. Both sides round to 8 bits in bf16, and a misplaced tile is off by far more.
TOLERANCE = 0.02


def entry_point(file: str, kernel: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location("emitted", file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, f"rhocast_{kernel}")


def signs(device: Any, file: str) -> dict[str, object]:
    x = torch.tensor([0.0, -0.0, 2.0, -3.0], device=device)
    found = [result.tolist() for result in entry_point(file, "signs")(x)]
    require(str(found) == "[[-0.0, 0.0, -2.0, 3.0], [-0.0, -0.0, 2.0, -0.0]]", f"it gives {found}")
    return {"note": f"they are kept by Triton {importlib.import_module('triton').__version__}"}


def race(device: Any, case: Any) -> dict[str, object]:
    ours, theirs = entry_point(case["module"], case["kernel"]), functions()[case["kernel"]]
    arrays = inputs(case, device)
    found, wanted = ours(*arrays).float(), theirs(*arrays).float()
    error = float((found - wanted).norm() / wanted.norm())
    require(error < TOLERANCE, f"it is off PyTorch's result by {error:.2g} of the norm")
    if device.type == "cpu":
        return {"note": f"within {error:.1g} of PyTorch's result, in the interpreter"}
    time_s, theirs_s = seconds(ours, *arrays), seconds(theirs, *arrays)
    note = (
        f"{time_s:.3g} s, {theirs_s / time_s:.2f} × PyTorch, and within {error:.1g} of its result"
    )
    return {"note": note, "time_s": time_s, "pytorch_s": theirs_s}


def main() -> None:
    device, given = start()
    attempt("the signs of zeros", partial(signs, device, given["signs"]))
    for name, case in given["cases"].items():
        attempt(name, partial(race, device, case))


if __name__ == "__main__":
    main()
