"""Times PyTorch on the cases of the race.

The method is that of `rhocast run`: a warm-up, and the median of windows between two events.
"""

import math
import statistics
from collections.abc import Callable
from typing import Any

import torch

from . import TYPES, say, start

WARM_UP_S, WINDOW_S, WINDOWS = 0.25, 0.02, 9
# No cache holds 5% of a copy of this many f32.
COPIED = 1 << 29


def functions() -> dict[str, Callable[..., Any]]:
    """The built-in kernels, as one would write them in PyTorch."""
    f = torch.nn.functional

    def attend(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
        grouped = {"enable_gqa": True} if q.shape[1] != k.shape[1] else {}
        queries, keys = q.shape[2], k.shape[2]
        if causal and queries != keys:
            # PyTorch's own mask would give the first query the first key, not the last the last.
            mask = q.new_ones((queries, keys), dtype=torch.bool).tril(keys - queries)
            return f.scaled_dot_product_attention(q, k, v, attn_mask=mask, **grouped)
        return f.scaled_dot_product_attention(q, k, v, is_causal=causal, **grouped)

    return {
        "matmul": torch.mm,
        "bmm": torch.bmm,
        "gemv": torch.mv,
        "dot": torch.dot,
        "triad": torch.addcmul,
        "transpose": lambda x: x.t().contiguous(),
        "softmax": lambda x: torch.softmax(x, 1),
        "layernorm": lambda x, gain, bias: f.layer_norm(x, gain.shape, gain, bias),
        "stencil": lambda x: (
            0.2 * (x[:-2, 1:-1] + x[1:-1, :-2] + x[1:-1, 1:-1] + x[1:-1, 2:] + x[2:, 1:-1])
        ),
        "conv": lambda x, filters: f.conv2d(x[None], filters, padding=1)[0],
        "attention": attend,
        "causal": lambda q, k, v: attend(q, k, v, causal=True),
        "decode": lambda q, k, v: attend(q[:, :, None], k, v)[:, :, 0],
    }


def seconds(function: Callable[..., object], *arrays: Any) -> float:
    def window(calls: int) -> float:
        first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        first.record()
        for _ in range(calls):
            function(*arrays)
        last.record()
        last.synchronize()
        return float(first.elapsed_time(last)) / 1e3 / calls

    window(1)
    each = window(math.ceil(WARM_UP_S / window(3)))
    return statistics.median(window(math.ceil(WINDOW_S / each)) for _ in range(WINDOWS))


def filled(shape: list[int], dtype: str, device: Any) -> Any:
    return torch.empty(shape, dtype=TYPES[dtype], device=device).uniform_(-1, 1)


def inputs(case: Any, device: Any) -> list[Any]:
    arrays = (array for array in case["arrays"] if array["role"] == "input")
    return [filled(array["shape"], array["dtype"], device) for array in arrays]


def main() -> None:
    device, cases = start()
    if device.type == "cpu":
        return say(lacks="PyTorch is raced only on CUDA")
    for name, case in cases.items():
        try:
            say(name=name, time_s=seconds(functions()[case["kernel"]], *inputs(case, device)))
        except RuntimeError as error:
            say(name=name, error=str(error))
    source, copy = filled([COPIED], "f32", device), filled([COPIED], "f32", device)
    say(copy_rate=2 * source.nbytes / seconds(copy.copy_, source))


if __name__ == "__main__":
    main()
