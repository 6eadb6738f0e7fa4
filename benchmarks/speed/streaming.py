"""Kernels that are bound by memory, each at a size for the caches and at one beyond them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import torch

import rhocast

from . import halide_peer
from .case import Array, Case, Peer, compiled, with_numpy, with_torch
from .protocol import Call


def _stencil(x: Array, out: Array) -> Array:
    np.add(x[:-2, 1:-1], x[1:-1, :-2], out=out)
    for neighbour in (x[1:-1, 1:-1], x[1:-1, 2:], x[2:, 1:-1]):
        out += neighbour
    out *= 0.2
    return out


def _copy(source: Array, out: Array) -> Array:
    np.copyto(out, source)
    return out


def _five_points(x: Any) -> Any:
    return 0.2 * (x[:-2, 1:-1] + x[1:-1, :-2] + x[1:-1, 1:-1] + x[1:-1, 2:] + x[2:, 1:-1])


def _layernorm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor, *_: object) -> torch.Tensor:
    return torch.nn.functional.layer_norm(x, gain.shape, gain, bias)


PEERS: Mapping[str, Mapping[str, Peer]] = {
    "softmax": {"PyTorch": with_torch(lambda x, out: torch.softmax(x, 1, out=out))},
    "layernorm": {"PyTorch": with_torch(_layernorm)},
    "transpose": {
        "NumPy": with_numpy(lambda x, out: _copy(x.T, out)),
        "PyTorch": with_torch(lambda x, out: out.copy_(x.T)),
    },
    "stencil": {"NumPy": with_numpy(_stencil), "Halide": halide_peer.stencil},
    "dot": {
        "OpenBLAS": with_numpy(lambda x, y, _: np.dot(x, y)),
        "PyTorch": with_torch(lambda x, y, out: torch.dot(x, y, out=out)),
    },
    "gemv": {
        "OpenBLAS": with_numpy(lambda a, x, out: np.matmul(a, x, out=out)),
        "PyTorch": with_torch(lambda a, x, out: torch.mv(a, x, out=out)),
    },
    "triad": {"PyTorch": with_torch(lambda x, y, z, out: torch.addcmul(x, y, z, out=out))},
}


COMPILED = {
    "softmax": compiled(lambda x: torch.softmax(x, 1), jax.nn.softmax),
    "layernorm": compiled(_layernorm, lambda x, gain, bias: jax.nn.standardize(x) * gain + bias),
    "transpose": compiled(lambda x: x.T.contiguous(), lambda x: x.T),
    "stencil": compiled(_five_points, _five_points),
    "dot": compiled(lambda x, y: x @ y, lambda x, y: x @ y),
    "gemv": compiled(lambda a, x: a @ x, lambda a, x: a @ x),
    "triad": compiled(lambda x, y, z: x + y * z, lambda x, y, z: x + y * z),
}


def _case(kernel: str, *inputs: tuple[int, ...]) -> Case:
    peers = {**PEERS[kernel], **COMPILED[kernel]}
    return Case(f"{kernel} {'×'.join(map(str, inputs[0]))}", kernel, list(inputs), peers)


def streaming() -> Iterator[Case]:
    """Softmax, layernorm, transposes, stencils, dot, gemv and triad."""
    for m, n in [(1000, 1000), (8192, 4096)]:
        yield _case("softmax", (m, n))
        yield _case("layernorm", (m, n), (n,), (n,))
        yield _case("transpose", (m, n))
        yield _case("stencil", (m, n))
        yield _case("dot", (m * n,), (m * n,))
        yield _case("gemv", (m, n), (n,))
        yield _case("triad", (m * n,), (m * n,), (m * n,))
    peers = {
        "NumPy": with_numpy(lambda x, out: _copy(x.transpose(0, 2, 3, 1), out)),
        "PyTorch": with_torch(lambda x, out: out.copy_(x.permute(0, 2, 3, 1))),
        **compiled(lambda x: x.permute(0, 2, 3, 1).contiguous(), lambda x: x.transpose(0, 2, 3, 1)),
    }
    yield Case("nchw->nhwc 64×96×56×56", "nchw->nhwc", [(64, 96, 56, 56)], peers)


def halves() -> Iterator[Case]:
    """The large cases in 16 bits. The peer is rhocast itself, in f32."""

    def single(kernel: str) -> Peer:
        def peer(*arrays: Array) -> Call:
            *inputs, out = (array.astype(np.float32) for array in arrays)
            compiled = rhocast.compile(kernel, threads=torch.get_num_threads())
            return lambda: compiled(*inputs, out=out)

        return peer

    decode = Case("decode T=65536", "decode", [(1, 4, 128), *[(1, 4, 65536, 128)] * 2])
    for case in [*list(streaming())[7:14], decode]:
        yield replace(case, dtype="float16", peers={"rhocast f32": single(case.kernel)})
