"""The cost of a whole model: the sum of its kernels', each with its arrays as cold as they are."""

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
from rhocast.torch import _eager
from rhocast.torch._arena import arena
from rhocast.torch._capture import Captured, capture
from rhocast.torch._graph import Graph
from rhocast.torch._memory import Launch, bytes_of, distances_of, held_bytes
from rhocast.torch._piece import Piece

# The keywords that are for rhocast. The others are the model's.
SETTINGS = ("threads", "machine", "set", "realization", "numerics", "launch", "target", "cold")


# What a call spends in PyTorch's guards and wrappers and in our own Python: once, and for each
# tensor that a graph takes or gives. The first of each pair holds while those are in a cache, and
# the second once weights have swept the caches. They are from chains of 2 × 2 layers on a Zen 3.
CALL_S, TENSOR_S = (50e-6, 220e-6), (1.2e-6, 2.4e-6)


Step = Launch | tuple[Node, str]


@dataclass
class Model:
    """One call of a model."""

    steps: list[Step]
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
    is_library = options.get("realization") == "library"
    is_eager = is_library and options.get("launch") == "eager"
    captured, is_whole = capture(model, args, keywords, is_eager)
    arenas = [0]
    steps = [step for graph, _ in captured for step in _steps(graph, arenas, is_library)]
    if is_eager:
        steps = [it for node, own in groupby(steps, _node_of) for it in _launched(node, [*own])]
    launches = [it for it in steps if isinstance(it, Launch)]
    launches = [it for it in launches if not it.kernel.statements[-1].is_rare]
    scratch = _price(launches, options | {"launch": "stream"} if is_eager else options)

    named: dict[int, tuple[str, Any]] = {}
    if isinstance(model, torch.nn.Module):
        named = {
            id(it): (name, it) for name, it in (*model.named_parameters(), *model.named_buffers())
        }
    pairs = [pair for it in captured for pair in zip(it.graph.inputs, it.arguments, strict=False)]
    names = {node: named[id(it)][0] for node, it in pairs if id(it) in named}
    weights = sum(bytes_of(it) for _, it in named.values())
    held = max((held_bytes(it, named) for it in captured), default=0)
    memory, usable = weights + held + max(arenas) + scratch, machine.usable_memory()
    summary = machine.predict()
    empty = prediction_of(summary)
    fits = None if usable is None else memory <= usable
    threads = options.get("threads")
    setting = f"{threads} thread{'s' * (threads > 1)} of " if threads else ""
    setting += summary["machine"] + ", as eager PyTorch launches it" * is_eager
    prediction = _total(steps, memory, fits, empty)
    if empty.reached is None and prediction.traffic_bytes.get("L1") is not None:
        fetched = [it for it in prediction.traffic_bytes.values() if it is not None][-1]
        # Once half of the bytes come from memory, the last cache keeps nothing of Python's.
        prediction = _with_python(prediction, captured, min(2 * fetched / max(memory, 1), 1))
    if is_eager:
        prediction = _with_host(prediction, launches, empty)
    if not is_whole:
        prediction.left_out.append(
            "whatever torch.compile cannot trace runs in PyTorch, between graphs"
        )
    return Model(steps, len(captured), names, setting, prediction)


def _with_python(cost: Prediction, captured: list[Captured], cold: float) -> Prediction:
    """`cold` goes from 0 for a model that stays in the caches to 1 for one from memory."""
    call_s, tensor_s = (warm + cold * (swept - warm) for warm, swept in (CALL_S, TENSOR_S))
    tensors = sum(len(graph.inputs) + len(graph.wanted) for graph, _ in captured)
    return _delayed(cost, len(captured) * call_s + tensors * tensor_s, cost.power_w)


def _with_host(cost: Prediction, launches: list[Launch], empty: Prediction) -> Prediction:
    """Adds the waits for the host. `empty` is an eager call that does nothing."""
    operators = groupby(launches, _node_of)
    times = [sum(it.cost.time_s for it in own if it.cost) for _, own in operators]
    more = _eager.waiting_s(times, empty.overhead_s)
    bound = empty.bound if more > cost.time_s else cost.bound
    return replace(_delayed(cost, more, empty.power_w), bound=bound)


def _delayed(cost: Prediction, more: float, power_w: float | None) -> Prediction:
    """With so many more seconds of overhead, at this power. They are known to a factor of 2."""
    time_s = cost.time_s + more
    energy_j = cost.energy_j and power_w and cost.energy_j + power_w * more
    return replace(
        cost,
        time_s=time_s,
        time_low_s=cost.time_low_s + more / 2,
        time_high_s=cost.time_high_s + more * 2,
        overhead_s=cost.overhead_s + more,
        energy_j=energy_j,
        power_w=energy_j and energy_j / time_s,
        reached=cost.reached and cost.reached * cost.time_s / time_s,
    )


def _node_of(step: Step) -> Node:
    node: Node = step.kernel.node if isinstance(step, Launch) else step[0]
    return node


def _launched(node: Node, steps: list[Step]) -> Iterator[Step]:
    """What eager mode makes of the steps of one operator."""
    if _eager.launches_nothing(node):
        return
    launches = [it for it in steps if isinstance(it, Launch)]
    if launches and not any(_eager.is_scan(it.kernel) for it in launches):
        yield from launches
        return
    yield Launch(_eager.stand_in(node), [[*node.all_input_nodes, node][0], node], layer_of(node))
    if not launches and not _eager.is_one_pass(node):
        yield node, "is priced by its bytes alone"


def layer_of(node: Node) -> str:
    """The module that a node comes from, or else its operator."""
    modules = (node.meta.get("nn_module_stack") or {}).values()
    stack = [it for it in modules if not it[0].startswith("G[")]
    path = re.sub(r"^L\['\w+'\]|\._modules|\._orig_mod|'?\]", "", stack[-1][0]) if stack else ""
    return re.sub(r"\['?", ".", path).strip(".") or operator_of(node)


def operator_of(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", node.target)).removeprefix("aten.")


def _derived(text: str, options: dict[str, Any], between: list[float]) -> _native.Derivation:
    return _native.Kernel(text, settings_of(options))._derive_step(between)


def _steps(graph: Graph, arenas: list[int], is_library: bool) -> Iterator[Step]:
    """It adds the bytes of each piece's arena to `arenas`."""
    for step in graph.steps:
        if not isinstance(step, Piece):
            if step in graph.left:
                yield step, f"runs in PyTorch, because {graph.left[step]}"
        elif (program := step.as_traced(is_library)) is None:
            yield from _steps(step.replacement, arenas, is_library)
        else:
            offsets, size = arena(program)
            arenas.append(size)
            nodes = [*step.inputs[: len(program.inputs)], *step.outputs]
            for kernel in program.kernels:
                places = [
                    offsets[it] if it.position is None else nodes[it.position]
                    for it in kernel.arrays
                ]
                yield Launch(kernel, places, layer_of(kernel.node))


def _price(launches: list[Launch], options: dict[str, Any]) -> int:
    """Gives each launch its cost, and returns the most scratch that one needs."""
    known: dict[Any, Prediction | str] = {}
    scratch = 0
    for launch, between in zip(launches, distances_of(launches), strict=True):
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


def _total(steps: list[Step], memory: int, fits: bool | None, example: Prediction) -> Prediction:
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
            "roofline_s",
        )
    }
    has_power = sums["energy_j"] is not None and sums["time_s"] > 0
    reached = total(cost.reached and cost.reached * cost.time_s for cost in costs)
    layers = []
    for layer, group in groupby(launches, key=lambda launch: launch.layer):
        parts = [part for launch in group if launch.cost for part in launch.cost.parts]
        time_s, core_s = sum(it.time_s for it in parts), sum(it.core_s for it in parts)
        layers.append(
            Part(layer, time_s, core_s, sum(it.transfer_s for it in parts), _bound(parts))
        )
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


def _left_out(steps: list[Step]) -> list[str]:
    counts = Counter[tuple[str, str]]()
    for step in steps:
        if not isinstance(step, Launch):
            counts[operator_of(step[0]), step[1]] += 1
        elif step.refusal:
            name = operator_of(step.kernel.node)
            counts[f"the kernel of {name}", f"is not priced: {step.refusal}"] += 1
    return [f"{name}{f' ({n} times)' * (n > 1)} {why}" for (name, why), n in counts.items()]
