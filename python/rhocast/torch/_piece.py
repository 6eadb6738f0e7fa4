"""A run of nodes that have rules, and its plan for each set of shapes that it is called with."""

import gc
import operator
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from rhocast.torch._growth import Line, Numbers
from rhocast.torch._index import Index, NotLinear, Size, Sizes, low
from rhocast.torch._plan import Plan
from rhocast.torch._program import Layout, Program, Refusal, hint, mutates, translate
from rhocast.torch._value import TYPES

# The plans that a piece keeps of each kind: for one set of shapes, and for a range of them.
KEPT_PLANS = 256
# Products whose rows grow take up to three times as long as those of one size. So lengths that are
# merely close get their own plans, and such a plan serves only after this many steps in a row.
STEADY_STEPS = 3
PRODUCTS = (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.convolution)

_DTYPE, _IS_CPU = operator.attrgetter("dtype"), operator.attrgetter("is_cpu")


class _Growing(NamedTuple):
    """A plan for a range of a line, or else the knowledge that the line has none."""

    frame: Any
    line: Line
    growth: Index | None
    plan: Plan | None
    is_slow: bool = False

    def serves(self, frame: Any, numbers: Numbers) -> bool:
        n = numbers[self.line.leader]
        is_within = self.growth is not None and self.growth.low <= n <= self.growth.high
        return is_within and self.line.at(n) == numbers and self.frame == frame


class Piece:
    """`graph` makes a `Graph`. If a rule refuses a node, such a graph takes the piece's place."""

    def __init__(
        self, nodes: list[Node], inputs: list[Node], outputs: list[Node], graph: Callable[..., Any]
    ) -> None:
        traced = {node: node.meta["val"] for node in inputs}
        tensors = [node for node in inputs if isinstance(traced[node], torch.Tensor)]
        varying = {node: None for node in tensors if traced[node]._has_symbolic_sizes_strides}
        integers = [node for node in inputs if not isinstance(traced[node], torch.Tensor)]
        self.nodes, self.outputs, self._graph = nodes, outputs, graph
        self.inputs = [*(node for node in tensors if node not in varying), *varying, *integers]
        self._varying = slice(len(tensors) - len(varying), len(tensors))
        self._dtypes = tuple(traced[node].dtype for node in self.inputs[: len(tensors)])
        # A plan for a range takes dense copies, so it cannot change one of these.
        self._may_grow = varying.keys().isdisjoint(it.args[0] for it in nodes if mutates(it))
        products = (it for it in nodes if getattr(it.target, "overloadpacket", None) in PRODUCTS)
        self._may_be_slow = any(it.meta["val"]._has_symbolic_sizes_strides for it in products)
        self._steady: tuple[Line | None, int] = None, 0
        """The line of the last calls that had no plan of their own, and their steps on it."""
        self._plans: dict[Any, Plan] = {}
        self._growing: list[_Growing] = []
        self._last: tuple[Any, Numbers] = None, ()
        self._lock = threading.Lock()
        self.replacement: Any = None

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        if self.replacement:
            return self.replacement(arguments)  # type: ignore[no-any-return]
        first, end = self._varying.start, self._varying.stop
        tensors, integers = arguments[:end], tuple(arguments[end:])
        # A plan takes addresses, and PyTorch's guards miss a parameter whose `.data` is replaced.
        if tuple(map(_DTYPE, tensors)) != self._dtypes or not all(map(_IS_CPU, tensors)):
            return self._without(self.nodes, "its tensors have changed")(arguments)  # type: ignore[no-any-return]
        shapes = tuple(map(torch.Tensor.size, tensors))
        strides = tuple(map(torch.Tensor.stride, tensors))
        frame = shapes[:first], strides[:first], torch.get_num_threads()
        numbers = (*(size for shape in shapes[first:] for size in shape), *integers)
        last, self._last = self._last, (frame, numbers)
        key = frame, numbers, strides[first:]
        if plan := self._plans.get(key):
            return plan(tensors)
        with self._lock:
            growing = self._growing_plan(frame, numbers, last, tensors)
            plan = None if growing else self._exact_plan(key, arguments)
        if growing and growing.plan:
            tensors[first:] = map(torch.Tensor.contiguous, tensors[first:])
            return growing.plan(tensors, numbers[growing.line.leader])
        return plan(tensors) if plan else self(arguments)

    def as_traced(self, is_library: bool) -> Program | None:
        """For the shapes that the graph was traced with. If there is none, see `replacement`."""
        try:
            given = {node: _given(node.meta["val"]) for node in self.inputs}
            return translate(self.nodes, given, self.outputs, is_library=is_library)
        except Refusal as refusal:
            self._replace(refusal)
            return None

    def _exact_plan(self, key: Any, arguments: list[Any]) -> Plan | None:
        try:
            plan = self._compiled([_given(it) for it in arguments])
        except Refusal as refusal:
            self._replace(refusal)
            return None
        except (ValueError, NotLinear) as error:
            # Such as a subscript that is out of range, for which PyTorch has its own error.
            message = f"rhocast leaves {len(self.nodes)} operators to PyTorch: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            self.replacement = self._without(self.nodes, str(error).partition("\n")[0])
            return None
        if len(self._plans) >= KEPT_PLANS:
            del self._plans[next(iter(self._plans))]
        self._plans[key] = plan
        return plan

    def _growing_plan(
        self, frame: Any, numbers: Numbers, last: tuple[Any, Numbers], tensors: list[Any]
    ) -> _Growing | None:
        line = Line.through(last[1], numbers) if self._may_grow and last[0] == frame else None
        self._steady = line, 0 if line is None else 1 + self._steady[1] * (line == self._steady[0])
        is_steady = self._steady[1] >= STEADY_STEPS
        if known := next((it for it in self._growing if it.serves(frame, numbers)), None):
            return known if is_steady or not known.is_slow else None
        if line is None or (self._may_be_slow and not is_steady):
            return None
        if (found := _Growing(frame, line, None, None)) in self._growing:
            return None
        for growth in line.ranges(numbers[line.leader]):
            try:
                plan = self._compiled(self._grown(tensors, line.at(growth)), growth)
                found = _Growing(frame, line, growth, plan, plan.products_grow)
                break
            except (NotLinear, Refusal, ValueError):
                continue
        self._growing = [found, *self._growing[: KEPT_PLANS - 1]]
        return found if found.plan else None

    def _grown(self, tensors: list[Any], numbers: Sizes) -> list[Layout | Size]:
        given, sizes = [_given(it) for it in tensors[: self._varying.start]], iter(numbers)
        for tensor in tensors[self._varying]:
            shape = tuple(next(sizes) for _ in tensor.shape)
            # PyTorch traces anew for a size of 0 or 1, since those broadcast and have no strides.
            if any(isinstance(size, Index) and low(size) < 2 for size in shape):
                raise NotLinear
            given.append(Layout(TYPES[tensor.dtype], shape, None))
        return [*given, *sizes]

    def _compiled(self, given: list[Layout | Size], growth: Index | None = None) -> Plan:
        traced = [node.meta["val"] for node in self.outputs]
        # Each full collection would walk all that PyTorch's tracing has left, for about 0.3 s.
        collects = gc.isenabled()
        gc.disable()
        try:
            inputs = dict(zip(self.inputs, given, strict=True))
            program = translate(self.nodes, inputs, self.outputs, growth)
            return Plan(program, traced, torch.get_num_threads())
        finally:
            if collects:
                gc.enable()

    def _replace(self, refusal: Refusal) -> None:
        """Nodes that differ from the refused one only in their tensors' names go with it."""

        def likeness(node: Node) -> Any:
            described = torch.fx.node.map_arg(
                (node, node.args, node.kwargs), lambda it: getattr(it.meta["val"], "shape", None)
            )
            return repr(described)

        same = (node for node in self.nodes if node.target is refusal.node.target)
        refused = likeness(refusal.node)
        alike = [node for node in same if likeness(node) == refused]
        self.replacement = self._without(alike, refusal.reason)

    def _without(self, nodes: list[Node], reason: str) -> Any:
        return self._graph(self.nodes, self.inputs, self.outputs, dict.fromkeys(nodes, reason))


def _given(value: Any) -> Layout | Size:
    """A call's argument, or a traced one."""
    return Layout.of(value) if isinstance(value, torch.Tensor) else int(hint(value))
