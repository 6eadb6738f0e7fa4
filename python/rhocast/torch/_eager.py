"""What eager PyTorch launches on a GPU: a kernel for each operator, through one queue."""

import operator
from collections.abc import Sequence

import torch
from torch.fx import Node

from rhocast.torch._builder import Builder
from rhocast.torch._kernels import Kernel, kernels
from rhocast.torch._memory import bytes_of
from rhocast.torch._operators import decompositions
from rhocast.torch._value import Array

# The host's time for one operator, as a fraction of `launch.eager`. That field was fitted to one
# call between two events, and recording those takes about as long as the call.
HOST_FRACTION = 0.5


def launches_nothing(node: Node) -> bool:
    return "empty" in str(node.target) or (node.target is operator.getitem and not node.users)


def is_scan(kernel: Kernel) -> bool:
    """Whether it loops along an axis, which a library does in one pass."""
    return any(it.text.startswith("for ") for it in kernel.statements)


def is_one_pass(node: Node) -> bool:
    """Whether its bytes are all that an operator costs."""
    if node.target in decompositions() or "norm" in str(node.target):
        return True
    return torch.Tag.pointwise in getattr(node.target, "tags", ())


def stand_in(node: Node) -> Kernel:
    """For an operator with no translation: a copy that moves as many bytes."""
    moved = sum(bytes_of(it.meta.get("val")) for it in (node, *node.all_input_nodes))
    # Each element is read once and written once.
    elements = max(moved // (2 * torch.float32.itemsize), 1)
    b, source = Builder(), Array.dense((elements,), "f32", [0])
    b.node, source.position = node, 0
    b.store(b.value(source))
    b.statements[-1].array.position = 1
    return kernels(b, None)[0]


def waiting_s(operators_s: Sequence[float], launch_s: float) -> float:
    """The seconds for which the GPU waits. The host runs ahead of it as far as it can."""
    issued = done = 0.0
    for operator_s in operators_s:
        issued += HOST_FRACTION * launch_s
        done = max(done, issued) + operator_s
    return done - sum(operators_s)
