"""The graphs of one call with no gradients: those for our back end, or those of eager mode."""

import contextlib
import copy
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Interpreter, traceback
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from rhocast.torch._backend import graph_of, lowered
from rhocast.torch._graph import Graph
from rhocast.torch._operators import RULES
from rhocast.torch._operators.layers import LAYERS


class Captured(NamedTuple):
    graph: Graph
    arguments: Sequence[Any]
    """The caller's tensors, in the order of the graph's first inputs."""


class _Stop(Exception):
    """Ends a call before its graph runs, and so before the call has changed any object."""


def capture(
    model: Callable[..., Any], args: Any, kwargs: dict[str, Any], is_eager: bool
) -> tuple[list[Captured], bool]:
    """With whether it is one graph, and so has not run. Any other runs once, for its path."""
    try:
        return _whole_or_run(model, args, kwargs, is_eager)
    except RuntimeError as error:
        weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
        if _has_meta([*tree_leaves((args, kwargs)), *weights]) and (why := _fault_of_meta(error)):
            raise ValueError(
                f"this model cannot be predicted on meta tensors: {why}\n"
                "hint: give it weights and inputs on the CPU, or predict a language model from its"
                " config.json"
            ) from error
        raise


def _has_meta(values: Iterable[Any]) -> bool:
    return any(isinstance(it, torch.Tensor) and it.is_meta for it in values)


def _fault_of_meta(error: RuntimeError) -> str | None:
    """Why meta tensors caused this error, if they did."""
    if isinstance(error, torch._dynamo.exc.BackendCompilerFailed):
        return f"for them it takes a path that a CPU lacks ({_headline(error.inner_exception)})"
    return f"it needs their values ({_headline(error)})" if "meta" in _headline(error) else None


def _headline(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _whole_or_run(
    model: Any, args: Any, kwargs: dict[str, Any], is_eager: bool
) -> tuple[list[Captured], bool]:
    try:
        return _graphs(model, args, kwargs, is_eager, is_whole=True), True
    except (torch._dynamo.exc.Unsupported, torch._dynamo.exc.UserError):
        pass
    try:
        args, kwargs = copy.deepcopy(args), copy.deepcopy(kwargs)
        return _graphs(model, args, kwargs, is_eager, is_whole=False), False
    finally:
        # Its pieces stay with the model's own code, of which PyTorch compiles only a few versions.
        torch._dynamo.reset()


def _graphs(
    model: Any, args: Any, kwargs: dict[str, Any], is_eager: bool, is_whole: bool
) -> list[Captured]:
    captured: list[Captured] = []

    def backend(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        graphs: list[Graph] = []

        def compiler(aten: GraphModule, _: Any) -> Any:
            graphs.append(graph_of(aten)[0])
            return torch._functorch.aot_autograd.make_boxed_func(aten)

        if is_eager:
            graphs.append(graph_of(_as_eager(*_on_cpu(module, inputs)), fuses=False)[0])
        else:
            lowered(*_on_cpu(module, inputs), compiler)

        def run(*arguments: Any) -> Any:
            captured.append(Captured(graphs[0], arguments))
            if is_whole:
                raise _Stop
            return module(*arguments)

        return run

    def call(model: Any, args: Any, kwargs: Any) -> Any:
        return model(*args, **kwargs)

    # PyTorch keeps what it has compiled with the code, and limits how often that is compiled.
    fresh = types.FunctionType(call.__code__.replace(), call.__globals__)
    compiled = torch.compile(fresh, backend=backend, dynamic=False, fullgraph=is_whole)
    with torch.no_grad(), torch.random.fork_rng(devices=[]), contextlib.suppress(_Stop):
        compiled(model, args, kwargs)
    return captured


def _on_cpu(module: GraphModule, inputs: Sequence[Any]) -> tuple[GraphModule, Sequence[Any]]:
    """PyTorch chooses some operators by device, so meta tensors are lowered as a CPU's would be."""
    if not _has_meta(inputs):
        return module, inputs

    def moved(value: Any) -> Any:
        return torch.device("cpu") if str(value) == "meta" else value

    graph = copy.deepcopy(module.graph)
    for node in graph.nodes:
        both = node.args, node.kwargs
        node.args, node.kwargs = tree_map_only((torch.device, str), moved, both)
        if node.target is torch.histc:
            node.target = _histc

    def fake(tensor: Any) -> Any:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")

    with detect_fake_mode():
        inputs = tree_map_only(torch.Tensor, fake, list(inputs))
    return GraphModule(module, graph), inputs


def _histc(input: Any, *args: Any, **kwargs: Any) -> Any:
    """A CPU counts only reals. Transformers' experts pass integers on every other device."""
    reals = input if input.is_floating_point() else input.float()
    return torch.histc(reals, *args, **kwargs).to(input.dtype)


def _as_eager(module: GraphModule, inputs: Sequence[Any]) -> GraphModule:
    """The operators that reach a kernel. One that works in place stands as one that does not."""
    with detect_fake_mode() as mode, traceback.preserve_node_meta():

        def fake(tensor: Any) -> Any:
            return tensor if isinstance(tensor, FakeTensor) else mode.from_tensor(tensor)

        fakes = tree_map_only(torch.Tensor, fake, list(inputs))
        aten: GraphModule = make_fx(Interpreter(module).run, LAYERS)(*fakes)
    for node in aten.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and node.target not in RULES:
            name, _, overload = node.target.__name__.partition("_.")
            plain = getattr(getattr(torch.ops.aten, name, None), overload, None)
            node.target = plain if plain in RULES else node.target
    return aten
