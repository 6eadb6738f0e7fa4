"""The kernels that are checked, at their sizes."""

from typing import NamedTuple

BYTES = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2}

# Sizes with a tail on every axis.
TAILS = {
    "matmul": "M=259 N=133 K=77",
    "bmm": "B=3 M=70 N=37 K=45",
    "gemv": "M=131 N=1027",
    "transpose": "M=131 N=77",
    "softmax": "M=37 N=1027",
    "layernorm": "M=37 N=1027",
    "dot": "N=100003",
    "triad": "N=100003",
    "stencil": "M=131 N=77",
    "conv": "C=5 O=19 H=13 W=21",
    "attention": "H=4 G=2 N=67 T=133 D=64",
    "causal": "H=4 G=2 N=67 T=133 D=64",
    "decode": "H=4 G=2 T=4099 D=128",
}


class Race(NamedTuple):
    kernel: str
    sizes: str
    dtype: str
    against: str
    """What the target is a part of: "copy" bandwidth, or the speed of "PyTorch"."""
    target: float | None

    def words(self, small: bool) -> str:
        return f"{self.kernel} {TAILS[self.kernel] if small else self.sizes} --dtype {self.dtype}"


# In the order of what is most worth knowing, since the time may run out.
RACES = [
    Race("matmul", "M=4096 N=4096 K=4096", "f16", "PyTorch", 0.6),
    Race("matmul", "M=4096 N=4096 K=4096", "f32", "PyTorch", 0.85),
    Race("decode", "B=4 H=32 T=8192 D=128", "f16", "copy", 0.85),
    Race("attention", "B=2 H=16 N=4096 D=128", "f16", "PyTorch", 0.6),
    Race("triad", "N=64Mi", "f32", "copy", 0.85),
    Race("softmax", "M=32Ki N=4096", "f32", "copy", 0.85),
    Race("causal", "B=2 H=16 N=4096 D=128", "f16", "PyTorch", 0.6),
    Race("layernorm", "M=32Ki N=4096", "f32", "copy", 0.85),
    Race("transpose", "M=8192 N=8192", "f32", "copy", 0.85),
    Race("gemv", "M=16Ki N=16Ki", "f32", "copy", 0.85),
    Race("dot", "N=128Mi", "f32", "copy", 0.85),
    Race("stencil", "M=8192 N=8192", "f32", "copy", 0.85),
    Race("decode", "B=4 H=32 T=8192 D=128", "f32", "copy", 0.85),
    Race("bmm", "B=64 M=1024 N=1024 K=1024", "bf16", "PyTorch", 0.6),
    Race("bmm", "B=64 M=512 N=512 K=512", "f32", "PyTorch", 0.85),
    Race("conv", "C=256 O=256 H=256 W=256", "f32", "PyTorch", None),
]
