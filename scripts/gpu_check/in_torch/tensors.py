"""Passes PyTorch's tensors to rhocast's Python package. Their elements are small whole numbers, so
every type and every order of a sum gives the same results."""

from functools import partial
from typing import Any

import torch

import rhocast

from . import TYPES, attempt, require, start

# About 50 ms, for which a stream is kept from writing an operand.
DELAY_CYCLES = 10**8

Found = dict[str, object]


class Calls:
    def __init__(self, device: Any, given: Any) -> None:
        # A CUDA tensor chooses the device itself.
        chosen = {"device": given["device"]} if device.type == "cpu" else {}
        self.product = rhocast.compile("ik,kj->ij", machine=given["machine"], **chosen)
        self.device = device
        self.a, self.b = torch.randint(-2, 3, (67, 45)), torch.randint(-2, 3, (45, 37))

    def operands(self, dtype: Any = torch.float32, device: Any = None) -> list[Any]:
        return [array.to(device or self.device, dtype) for array in (self.a, self.b)]

    def right(self, result: Any, device: Any = None) -> Found:
        if self.device.type == "cpu":
            result = torch.from_dlpack(result)
        require(isinstance(result, torch.Tensor), f"the result is a {type(result).__name__}")
        require(result.device == (device or self.device), f"the result is on {result.device}")
        require(torch.equal(result.cpu().double(), (self.a @ self.b).double()), "it is wrong")
        return {"note": "PyTorch's result"}

    def of_type(self, dtype: Any) -> Found:
        return self.right(self.product(*self.operands(dtype)))

    def into_out(self) -> Found:
        out = torch.full((67, 37), torch.nan, device=self.device)
        require(self.product(*self.operands(), out=out) is out, "it does not give `out` back")
        return self.right(out)

    def of_views(self) -> Found:
        a, b = self.operands()
        unaligned = torch.cat([b.new_zeros(1), b.flatten()])[1:].view(b.shape)
        return self.right(self.product(a.t().contiguous().t(), unaligned))

    def after_a_stream(self) -> Found:
        if self.device.type == "cpu":
            return {"skipped": "it is for CUDA"}
        a, b = self.operands()
        late = torch.zeros_like(a)
        # Compiling would outlast the delay.
        self.product(late, b)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(DELAY_CYCLES)
            return self.right(self.product(late.copy_(a), b))

    def on_another_device(self) -> Found:
        if self.device.type == "cpu" or torch.cuda.device_count() < 2:
            return {"skipped": "it needs two GPUs"}
        operands, other = self.operands(), int(self.device.index == 0)
        with torch.cuda.device(other):
            result = self.product(*operands)
            require(torch.cuda.current_device() == other, "the current device has changed")
        return self.right(result)


def main() -> None:
    calls = Calls(*start())
    for name, dtype in TYPES.items():
        attempt(f"a product in {name}", partial(calls.of_type, dtype))
    attempt("a result in `out`", calls.into_out)
    attempt("a transposed and an unaligned view", calls.of_views)
    attempt("an operand that another stream still writes", calls.after_a_stream)
    attempt("a device that is not the current one", calls.on_another_device)


if __name__ == "__main__":
    main()
