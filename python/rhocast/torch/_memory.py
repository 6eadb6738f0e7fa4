"""What a model's call holds in memory, and how long each array waits between its uses."""

import math
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from rhocast._prediction import Prediction
from rhocast.torch._capture import Captured
from rhocast.torch._graph import operands_of
from rhocast.torch._kernels import Kernel
from rhocast.torch._piece import Piece
from rhocast.torch._program import hint
from rhocast.torch._value import Array, Kind


@dataclass
class Launch:
    """One call of a kernel."""

    kernel: Kernel
    places: list[Any]
    """For each of its arrays, the node that has it, or else its offset in the arena."""
    layer: str
    cost: Prediction | None = None
    refusal: str = ""
    """Why the machine has no code for it, if there is no `cost`."""


def distances_of(launches: list[Launch]) -> list[tuple[float, ...]]:
    """For each array of each launch, the bytes that other launches touch since its last use.

    The call follows one like it, so weights have waited for the whole model. A launch uses an array
    in its middle, on average. Distances are rounded to powers of 2, so that layers share them.
    """

    def touched(launch: Launch, array: Array) -> int:
        last = launch.kernel.statements[-1]
        is_gather = last.kind == Kind.CHECKED and last.axes is not None
        return min(array.bytes, last.array.bytes) if is_gather else array.bytes

    uses = [
        list(zip(it.places, (touched(it, a) for a in it.kernel.arrays), strict=True))
        for it in launches
    ]
    largest: dict[Any, int] = {}
    for place, size in (use for own in uses for use in own):
        largest[place] = max(largest.get(place, 0), size)
    footprint, clock, distances = sum(largest.values()), 0, []
    used: dict[Any, float] = {}
    for own in uses * 2:
        size = sum(size for _, size in own)
        waits = (min(clock - used.get(place, 0), footprint - size) for place, _ in own)
        distances.append(tuple(2.0 ** round(math.log2(it)) if it >= 1 else 0.0 for it in waits))
        used.update((place, clock + size / 2) for place, _ in own)
        clock += size
    return distances[len(uses) :]


def bytes_of(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(bytes_of, value))
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return 0
    axes = zip(value.shape, value.stride(), strict=True)
    return int(
        math.prod(hint(size) or 0 for size, step in axes if hint(step) != 0) * value.itemsize
    )


def held_bytes(captured: Captured, counted: Container[int]) -> int:
    """The arguments that are not yet `counted`, and the most that results take at once."""
    graph, arguments = captured
    given = {id(it): bytes_of(it) for it in arguments if id(it) not in counted}
    owner: dict[Node, Node] = {}
    last: dict[Node, int] = {}
    first: dict[Node, int] = {}
    for at, step in enumerate(graph.steps):
        for node in operands_of(step):
            last[owner.get(node, node)] = at
        if isinstance(step, Piece):
            first.update(dict.fromkeys(step.outputs, at))
        elif step in graph.left:
            first[step] = at
        elif step.all_input_nodes:
            owner[step] = owner.get(step.all_input_nodes[0], step.all_input_nodes[0])
    last.update((owner.get(node, node), len(graph.steps)) for node in graph.wanted)
    changes = Counter[int]()
    for node, at in first.items():
        changes[at] += bytes_of(node.meta.get("val"))
        changes[last.get(node, at) + 1] -= bytes_of(node.meta.get("val"))
    live = most = 0
    for at in sorted(changes):
        live += changes[at]
        most = max(most, live)
    return sum(given.values()) + most
