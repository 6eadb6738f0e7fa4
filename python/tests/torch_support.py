"""What the tests of the back end for `torch.compile` share."""

import torch

from rhocast.torch._piece import Piece


def left_in(graph):
    """The operators that PyTorch has computed in a graph's calls so far."""
    left = [str(node.target.overloadpacket).removeprefix("aten.") for node in graph.left]
    pieces = (step for step in graph.steps if isinstance(step, Piece) and step.replacement)
    return left + [name for piece in pieces for name in left_in(piece.replacement)]


def llama(**changes):
    import transformers

    sizes = {"hidden_size": 48, "intermediate_size": 80, "vocab_size": 97, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "initializer_range": 0.2}
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | heads | changes)).eval()
