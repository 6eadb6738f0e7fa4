"""The roofline: the measured FMA peak, and a plain copy that races with the kernel."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from .command import answer
from .protocol import Call

Pair = Callable[[Any, Any], object]


@cache
def _peak(path: str) -> float:
    return float(answer("machine", "local", path)["value"])


def computing_time(flops: int, double: bool, threads: int) -> float:
    """Seconds for `flops` at the FMA peak."""
    core = _peak(f"peak.core_{'f64' if double else 'f32'}")
    return flops / min(core * threads, _peak(f"peak.{'f64' if double else 'f32'}"))


def movers(read: int, written: int) -> dict[str, Call]:
    """Calls that only read and write so many bytes: a copy, and a dot product or a fill.

    Which library does that fastest depends on the processor and the threads, so each has one.
    """
    # NumPy's allocator puts these on the same kind of pages as the kernel's own arrays.
    source, target = (np.ones(size // 8, np.float64) for size in (read, written))
    both = min(len(source), len(target))
    half = (len(source) - both) // 2
    parts = [source[:both], target[:both], source[both:][:half], source[both + half :][:half]]
    parts.append(target[both:])

    def mover(copy: Pair, dot: Pair, parts: Sequence[Any]) -> Call:
        outof, into, x, y, rest = parts
        steps = [partial(copy, into, outof)] * (both > 1) + [partial(dot, x, y)] * (half > 1)
        steps += [partial(rest.__setitem__, ..., 0)] * (len(rest) > 0)
        return lambda: [step() for step in steps]

    tensors = [torch.from_numpy(part) for part in parts]
    return {
        "NumPy's copy": mover(np.copyto, np.dot, parts),
        "PyTorch's copy": mover(torch.Tensor.copy_, torch.dot, tensors),
    }
