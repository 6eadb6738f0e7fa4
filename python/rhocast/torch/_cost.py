"""The cost of a whole model: the sum of its kernels', each with its arrays as cold as they are."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import torch
from torch.fx import Node

from rhocast import _native
from rhocast._prediction import Part, Prediction, prediction_of
from rhocast._settings import settings_of
from rhocast.torch._arena import arena
from rhocast.torch._capture import Captured, capture
from rhocast.torch._graph import Graph
from rhocast.torch._kernels import Kernel
from rhocast.torch._piece import Piece
from rhocast.torch._program import hint
from rhocast.torch._value import Array, Kind

# The keywords that are for rhocast. The others are the model's.
SETTINGS = ("threads", "machine", "set", "realization", "numerics", "launch", "target", "cold")


# What a call spends in PyTorch's guards and wrappers and in our own Python: once, and for each tensor
# that a graph takes or gives. The first of each pair holds while those are in a cache, and the second
# once a model's weights have swept the caches. They are from chains of 2 × 2 layers on a Zen 3.
CALL_S, TENSOR_S = (50e-6, 220e-6), (1.2e-6, 2.4e-6)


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


@dataclass
class Model:
    """One call of a model."""

    steps: list[Launch | tuple[Node, str]]
    """Kernels, and nodes that PyTorch runs, each with the reason."""
    graphs: int
    names: dict[Node, str]
    """Those of the parameters and the buffers."""
    setting: str
    prediction: Prediction


def priced(model: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Model:
    options = {name: keywords.pop(name) for name in SETTINGS if name in keywords}
    if options.get("machine") is None and options.get("threads") is None:
        options["threads"] = torch.get_num_threads()
    # A wrong setting is refused before the model is traced.
    machine = _derived("i->i", options | {"i": 1}, [])
    captured, steps, arenas = capture(model, args, keywords), list[Any](), [0]
    for graph, _ in captured:
        steps += _steps(graph, arenas)
    launches = [step for step in steps if isinstance(step, Launch)]
    scratch = _price(launches, options)

    named: dict[int, tuple[str, Any]] = {}
    if isinstance(model, torch.nn.Module):
        named = {
            id(it): (name, it) for name, it in (*model.named_parameters(), *model.named_buffers())
        }
    pairs = [pair for it in captured for pair in zip(it.graph.inputs, it.arguments, strict=False)]
    names = {node: named[id(it)][0] for node, it in pairs if id(it) in named}
    weights = sum(_bytes(it) for _, it in named.values())
    held = max((_held_bytes(it, set(named)) for it in captured), default=0)
    memory, usable = weights + held + max(arenas) + scratch, machine.usable_memory()
    summary = machine.predict()
    fits = None if usable is None else memory <= usable
    threads = options.get("threads")
    setting = f"{threads} thread{'s' * (threads > 1)} of " if threads else ""
    prediction = _total(steps, memory, fits, prediction_of(summary))
    if prediction.reached is None and prediction.traffic_bytes.get("L1") is not None:
        fetched = [it for it in prediction.traffic_bytes.values() if it is not None][-1]
        prediction = _with_python(prediction, captured, min(fetched / max(memory, 1) * 2, 1))
    return Model(steps, len(captured), names, setting + summary["machine"], prediction)


def _with_python(cost: Prediction, captured: list[Captured], cold: float) -> Prediction:
    """`cold` goes from 0 for a model that stays in the caches to 1 for one that comes from memory."""
    call_s, tensor_s = (warm + cold * (swept - warm) for warm, swept in (CALL_S, TENSOR_S))
    tensors = sum(len(graph.inputs) + len(graph.wanted) for graph, _ in captured)
    more = len(captured) * call_s + tensors * tensor_s
    return replace(
        cost,
        time_s=cost.time_s + more,
        time_low_s=cost.time_low_s + more / 2,
        time_high_s=cost.time_high_s + more * 2,
        overhead_s=cost.overhead_s + more,
        energy_j=cost.power_w and cost.power_w * (cost.time_s + more),
    )


def layer_of(node: Node) -> str:
    """The module that a node comes from, or else its operator."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^L\['\w+'\]|\._modules|\._orig_mod|'?\]", "", stack[-1][0]) if stack else ""
    return re.sub(r"\['?", ".", path).strip(".") or operator_of(node)


def operator_of(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", node.target)).removeprefix("aten.")


def _derived(text: str, options: dict[str, Any], between: list[float]) -> _native.Derivation:
    return _native.Kernel(text, settings_of(options))._derive_step(between)


def _steps(graph: Graph, arenas: list[int]) -> Iterator[Launch | tuple[Node, str]]:
    """It adds the bytes of each piece's arena to `arenas`."""
    for step in graph.steps:
        if not isinstance(step, Piece):
            yield from [(step, graph.left[step])] if step in graph.left else []
        elif (program := step.as_traced()) is None:
            yield from _steps(step.replacement, arenas)
        else:
            offsets, size = arena(program)
            arenas.append(size)
            nodes = [*step.inputs[: len(program.inputs)], *step.outputs]
            for kernel in program.kernels:
                places = [
                    offsets[it] if it.position is None else nodes[it.position]
                    for it in kernel.arrays
                ]
                main = max(reversed(kernel.statements), key=lambda it: it.kind)
                yield Launch(kernel, places, layer_of(main.node))


def _price(launches: list[Launch], options: dict[str, Any]) -> int:
    """Gives each launch its cost, and returns the most scratch that one needs."""
    known: dict[Any, Prediction | str] = {}
    scratch = 0
    for launch, between in zip(launches, _distances(launches), strict=True):
        key = launch.kernel.text, between
        if key not in known:
            try:
                known[key] = prediction_of(_derived(key[0], options, list(between)).predict())
            except ValueError as error:
                known[key] = str(error).partition("\n")[0]
        cost = known[key]
        if isinstance(cost, str):
            launch.refusal = cost
        else:
            launch.cost = cost
            scratch = max(scratch, cost.memory_bytes - sum(it.bytes for it in launch.kernel.arrays))
    return scratch


def _distances(launches: list[Launch]) -> list[tuple[float, ...]]:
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


def _bytes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_bytes, value))
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return 0
    axes = zip(value.shape, value.stride(), strict=True)
    return int(
        math.prod(hint(size) or 0 for size, step in axes if hint(step) != 0) * value.itemsize
    )


def _held_bytes(captured: Captured, counted: set[int]) -> int:
    """The arguments that are not yet `counted`, and the most that the steps' results take at once."""
    graph, arguments = captured
    given = {id(it): _bytes(it) for it in arguments if id(it) not in counted}
    owner: dict[Node, Node] = {}
    last: dict[Node, int] = {}
    first: dict[Node, int] = {}
    for at, step in enumerate(graph.steps):
        is_piece = isinstance(step, Piece)
        for node in step.inputs if is_piece else step.all_input_nodes:
            last[owner.get(node, node)] = at
        if is_piece or step in graph.left:
            first.update(dict.fromkeys(step.outputs if is_piece else [step], at))
        elif step.all_input_nodes:
            owner[step] = owner.get(step.all_input_nodes[0], step.all_input_nodes[0])
    last.update((owner.get(node, node), len(graph.steps)) for node in graph.wanted)
    changes = Counter[int]()
    for node, at in first.items():
        changes[at] += _bytes(node.meta.get("val"))
        changes[last.get(node, at) + 1] -= _bytes(node.meta.get("val"))
    live = most = 0
    for at in sorted(changes):
        live += changes[at]
        most = max(most, live)
    return sum(given.values()) + most


def _total(steps: list[Any], memory: int, fits: bool | None, example: Prediction) -> Prediction:
    """The interval is the sum of the kernels', since layers that are alike err alike."""
    launches = [step for step in steps if isinstance(step, Launch) and step.cost]
    costs = [launch.cost for launch in launches if launch.cost]

    def total(values: Iterable[Any]) -> Any:
        return None if None in (values := list(values)) else sum(values)

    sums = {
        name: total(getattr(cost, name) for cost in costs)
        for name in (
            "flops",
            "time_s",
            "time_low_s",
            "time_high_s",
            "energy_j",
            "overhead_s",
            "least_s",
        )
    }
    has_power = sums["energy_j"] is not None and sums["time_s"] > 0
    reached = total(cost.reached and cost.reached * cost.time_s for cost in costs)
    layers = []
    for layer, group in groupby(launches, key=lambda launch: launch.layer):
        parts = [part for launch in group if launch.cost for part in launch.cost.parts]
        times = (sum(part[at] for part in parts) for at in (1, 2, 3))
        layers.append(Part(layer, *times, _bound(parts)))
    return Prediction(
        **sums,
        power_w=sums["energy_j"] / sums["time_s"] if has_power else None,
        power_source=costs[0].power_source if has_power else None,
        memory_bytes=memory,
        fits=fits,
        bound=_bound(costs),
        traffic_bytes={
            it: total(cost.traffic_bytes[it] for cost in costs) for it in example.traffic_bytes
        },
        parts=layers,
        cold=example.cold,
        assumed=sorted(
            {re.sub(r"\b[xya]\d+\b", "an array", it) for cost in costs for it in cost.assumed}
        ),
        reached=reached / sums["time_s"] if costs and reached is not None else None,
        basis=max(costs, key=lambda cost: cost.time_s, default=example).basis,
        borrowed={name: lender for cost in costs for name, lender in cost.borrowed.items()},
        left_out=_left_out(steps),
    )


def _bound(costs: Iterable[Part | Prediction]) -> str:
    times: dict[str, float] = {}
    for cost in costs:
        times[cost.bound] = times.get(cost.bound, 0) + cost.time_s
    return max(times, key=times.__getitem__, default="call overhead")


def _left_out(steps: list[Any]) -> list[str]:
    counts = Counter[tuple[str, str]]()
    for step in steps:
        if not isinstance(step, Launch):
            counts[operator_of(step[0]), f"runs in PyTorch, because {step[1]}"] += 1
        elif step.refusal:
            main = max(reversed(step.kernel.statements), key=lambda it: it.kind)
            counts[f"the kernel of {operator_of(main.node)}", f"is not priced: {step.refusal}"] += 1
    return [f"{name}{f' ({n} times)' * (n > 1)} {why}" for (name, why), n in counts.items()]
