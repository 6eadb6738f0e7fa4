"""The rival that searches: Halide, scheduled by its Adams2019 autoscheduler."""

from functools import cache
from pathlib import Path
from typing import Any

import halide as hl
import torch

from .case import Array
from .protocol import Call


@cache
def _load_autoscheduler() -> None:
    hl.load_plugin(str(next(Path(hl.install_dir()).glob("lib*/libautoschedule_adams2019.*"))))


def _input(array: Array) -> Any:
    """Halide lists dimensions from the contiguous one, so subscripts here are reversed."""
    parameter = hl.ImageParam(hl.Float(32), array.ndim)
    parameter.set_estimates([hl.Range(0, extent) for extent in array.shape[::-1]])
    return parameter


def _scheduled(result: Any, parameters: list[Any], arrays: list[Array], out: Array) -> Call:
    _load_autoscheduler()
    result.set_estimates([hl.Range(0, extent) for extent in out.shape[::-1]])
    target = hl.get_host_target()
    pipeline = hl.Pipeline(result)
    settings = {"parallelism": str(torch.get_num_threads())}
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams("Adams2019", settings))
    compiled = pipeline.compile_to_callable(parameters, target)
    buffers = [hl.Buffer(array) for array in [*arrays, out]]

    def call() -> Array:
        compiled(*buffers)
        return out

    return call


def matmul(a: Array, b: Array, out: Array) -> Call:
    """The product of two matrices."""
    left, right, i, j = _input(a), _input(b), hl.Var(), hl.Var()
    k = hl.RDom([hl.Range(0, a.shape[1])])
    total, result = hl.Func(), hl.Func()
    total[j, i] = hl.f32(0)
    total[j, i] += left[k.x, i] * right[j, k.x]
    result[j, i] = total[j, i]
    return _scheduled(result, [left, right], [a, b], out)


def stencil(x: Array, out: Array) -> Call:
    """The mean of five points."""
    grid, i, j, result = _input(x), hl.Var(), hl.Var(), hl.Func()
    points = [
        grid[j + across, i + down] for down, across in [(0, 1), (1, 0), (1, 1), (1, 2), (2, 1)]
    ]
    result[j, i] = hl.f32(0.2) * sum(points[1:], points[0])
    return _scheduled(result, [grid], [x], out)
