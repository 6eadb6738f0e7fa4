"""What opt_einsum needs of a back end, besides `einsum`."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rhocast._casts import as_numpy
from rhocast._einsum import einsum

# Two arrays may have more axes than ASCII has letters.
FIRST_LETTER = ord("\N{CJK UNIFIED IDEOGRAPH-4E00}")


def tensordot(a: Any, b: Any, axes: int | Sequence[int | Iterable[int]] = 2) -> Any:
    """Sums products over pairs of axes, as `numpy.tensordot` does.

    `axes` is the axes of `a` and those of `b`, or else a number n: the last n of `a`, and the first
    n of `b`. The result is row-major, with the other axes of `a` and then those of `b`.
    """
    shapes = _shape(a), _shape(b)
    if isinstance(axes, Iterable):
        of_a, of_b = axes
    elif axes < 0:
        raise ValueError(f"the number of axes cannot be negative, and is {axes}")
    else:
        of_a, of_b = range(-axes, 0), range(axes)
    left, right = _axes(of_a, len(shapes[0]), "a"), _axes(of_b, len(shapes[1]), "b")
    lengths = [shapes[0][axis] for axis in left], [shapes[1][axis] for axis in right]
    if lengths[0] != lengths[1]:
        raise ValueError(
            f"the axes {left} of a have lengths {lengths[0]}, "
            f"but the axes {right} of b have {lengths[1]}"
        )
    first, paired = range(len(shapes[0])), dict(zip(right, left, strict=True))
    second = [paired.get(axis, len(first) + axis) for axis in range(len(shapes[1]))]
    kept = [label for label in (*first, *second) if label not in left]
    return einsum(f"{_spell(first)},{_spell(second)}->{_spell(kept)}", a, b, order="C")


def transpose(a: Any, axes: Iterable[int] | None = None) -> Any:
    """Permutes the axes, or reverses them, as `numpy.transpose` does.

    The result is a view of a NumPy array, and a copy of any other.
    """
    own = range(len(_shape(a)))
    order = list(reversed(own)) if axes is None else _axes(axes, len(own), "a")
    if len(order) != len(own):
        raise ValueError(f"a has {len(own)} axes, but {order} names {len(order)}")
    return einsum(f"{_spell(own)}->{_spell(order)}", a)


def _shape(array: Any) -> tuple[int, ...]:
    return tuple(array.shape) if hasattr(array, "shape") else np.shape(as_numpy(array))


def _axes(axes: int | Iterable[int], rank: int, name: str) -> list[int]:
    """Counted from the first, and each only once."""
    given = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    for axis in given:
        if not -rank <= axis < rank:
            raise ValueError(f"{name} has {rank} axes, and so no axis {axis}")
    counted = [axis % rank for axis in given]
    if len(set(counted)) < len(counted):
        raise ValueError(f"{given} names an axis of {name} twice")
    return counted


def _spell(labels: Iterable[int]) -> str:
    return "".join(chr(FIRST_LETTER + label) for label in labels)
