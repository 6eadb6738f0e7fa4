"""The table that the other modules fill.

A rule takes the builder and then its operator's arguments, with a `Value` for each tensor. PyTorch
has already checked them, and `b.dtype` is the type that it gives the result.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import torch
from torch._decomp import get_decompositions

from rhocast.torch._operators.layers import LAYERS

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
VIEWS: set[Any] = set()
"""The operators that compute no element. PyTorch repeats them where it needs their results."""

# Operators that PyTorch can restate in those that have rules.
DECOMPOSED = """
    _log_softmax_backward_data _prelu_kernel _softmax_backward_data _weight_norm_interface addcdiv
    addcmul addmv addr binary_cross_entropy_with_logits celu channel_shuffle count_nonzero elu
    elu_backward eye fill frac gelu_backward glu hardshrink hardsigmoid hardsigmoid_backward
    hardswish hardswish_backward hardtanh_backward huber_loss leaky_relu_backward lerp linspace
    log_sigmoid_forward logaddexp logit logsumexp mish mse_loss mse_loss_backward nan_to_num
    native_dropout_backward native_layer_norm_backward nll_loss_backward nll_loss_forward
    pixel_shuffle pixel_unshuffle select_backward sigmoid_backward silu_backward slice_backward
    smooth_l1_loss softplus softshrink stack tanh_backward threshold threshold_backward
"""


def rule(names: str, *, view: bool = False) -> Callable[[Rule], Rule]:
    """Enters a function for overloads such as `relu add.Tensor`."""

    def enter(function: Rule) -> Rule:
        for name in names.split():
            packet, _, overload = name.partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            RULES[operator] = function
            if view:
                VIEWS.add(operator)
        return function

    return enter


@cache
def decompositions() -> dict[Any, Any]:
    return LAYERS | dict(
        get_decompositions([getattr(torch.ops.aten, name) for name in DECOMPOSED.split()])
    )
