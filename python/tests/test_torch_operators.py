"""Each operator that has a rule, against PyTorch's own."""

import pytest
import torch
from aten_cases import CASES, OTHERS, PYTHON, Maker
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten
from torch_support import left_in

from rhocast.torch._backend import graph_of
from rhocast.torch._operators import RULES, VIEWS

pytestmark = pytest.mark.filterwarnings("error:rhocast", "ignore::UserWarning")

BY_NAME = {name: case for names, case in CASES.items() for name in names.split()}
STYLES = ["dense", "transposed", "sliced", "empty", "special"]
OTHER_TYPES = [torch.float64, torch.bfloat16, torch.int64, torch.int8, torch.bool]
# Relative to the largest finite element.
TOLERANCES = {torch.float64: 1e-13, torch.float32: 5e-6, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def overload(name):
    packet, _, kind = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), kind or "default")


def apply(operator, call):
    *args, options = call if isinstance(call[-1], dict) else (*call, {})
    results = operator(*args, **options)
    if "max_pool" in str(operator):
        return results[0]
    # A view that reaches the end of a graph is PyTorch's, so this reads it.
    return tree_map_only(torch.Tensor, torch.clone, results) if operator in VIEWS else results


def with_own_memory(call):
    """Copies that keep their gaps."""

    def copy(x):
        return (
            torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x)
            if all(x.stride())
            else x
        )

    return tree_map_only(torch.Tensor, copy, call)


def assert_close(ours, theirs, operands, what):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), what
    finite = theirs[theirs.isfinite()].double().abs()
    tolerance = TOLERANCES.get(theirs.dtype, 0)
    # PyTorch's own f32 statistics of 16-bit operands are no better than those.
    tolerance = tolerance and max(tolerance, TOLERANCES.get(operands, 0))
    # Special values differ by orders of magnitude, so most are judged by their own size.
    scale = float(finite.quantile(0.9)) if finite.numel() else 0
    torch.testing.assert_close(
        ours,
        theirs,
        rtol=tolerance,
        atol=tolerance * scale,
        equal_nan=True,
        msg=lambda it: f"{what}: {it}",
    )


def is_translated(operator, maker, case):
    """Compares the calls that PyTorch takes, as one graph. It tells if none was left to PyTorch."""
    calls, expected = [], []
    for call in case(maker):
        try:
            expected.append(apply(operator, with_own_memory(call)))
            calls.append(call)
        except (RuntimeError, IndexError, TypeError, ValueError):
            continue
    leaves, structure = tree_flatten(calls)
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = tree_unflatten([given.get(at, it) for at, it in enumerate(leaves)], structure)
        return tree_leaves([apply(operator, call) for call in filled])

    tensors = [leaves[at] for at in places]
    module = make_fx(function, tracing_mode="fake")(*tensors)
    module.graph.eliminate_dead_code()
    graph, constants = graph_of(module)
    results = graph([*tensors, *constants])
    for at, (ours, theirs) in enumerate(zip(results, tree_leaves(expected), strict=True)):
        assert_close(ours, theirs, maker.dtype, f"result {at}, {maker.style} {maker.dtype}")
    is_there = any(RULES.get(node.target) is RULES[operator] for node in module.graph.nodes)
    return bool(calls) and is_there and not left_in(graph)


def test_every_rule_has_cases():
    assert {*map(overload, [*BY_NAME, *OTHERS.split()]), *PYTHON} == set(RULES)


@pytest.mark.parametrize("name", BY_NAME)
def test_an_operator_agrees_with_pytorch(name):
    operator, case = overload(name), BY_NAME[name]
    is_integral = name.startswith(("bitwise", "floor_divide", "remainder", "div.Tensor_mode"))
    main = torch.int32 if is_integral else torch.float32
    translated = {style: is_translated(operator, Maker(main, style), case) for style in STYLES}
    assert translated["dense"]
    assert translated["transposed"]
    for dtype in OTHER_TYPES:
        try:
            case(Maker(dtype, "dense"))
        except RuntimeError:
            continue
        is_translated(operator, Maker(dtype, "dense"), case)
