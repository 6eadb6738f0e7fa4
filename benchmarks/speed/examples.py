"""The kernels in `examples/` at their own sizes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import formulas
from .case import Case, Peer, compiled, with_numpy, with_torch
from .command import answer
from .libraries import JAX, NUMPY, TORCH

FOLDER = Path(__file__).parents[2] / "examples"
TYPES = {"f16": "float16", "f32": "float32", "f64": "float64"}
# The value of each run-time integer that an example has.
INTEGERS = {"decode_step": {"past": 8191}}


def _peers(name: str) -> dict[str, Peer]:
    formula = getattr(formulas, name)
    in_numpy, in_torch, in_jax = (partial(formula, it) for it in (NUMPY, TORCH, JAX))
    return {
        "NumPy": with_numpy(lambda *arrays: in_numpy(*arrays[:-1])),
        "PyTorch": with_torch(lambda *arrays: in_torch(*arrays[:-1])),
        **compiled(in_torch, in_jax),
    }


def examples() -> Iterator[Case]:
    """Every example."""
    for path in sorted(FOLDER.glob("*.moa")):
        integers = INTEGERS.get(path.stem, {})
        arrays = answer("predict", str(path), *(f"{k}={v}" for k, v in integers.items()))["arrays"]
        inputs = [array for array in arrays if array["role"] != "result"]
        yield Case(
            path.stem,
            str(path),
            [tuple(array["shape"]) for array in inputs],
            _peers(path.stem),
            dtype=TYPES[arrays[-1]["dtype"]],
            types=[TYPES[array["dtype"]] for array in inputs],
            integers=integers,
            positive=True,
        )
