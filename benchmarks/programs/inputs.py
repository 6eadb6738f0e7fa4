"""Inputs for each program. The sizes are those of its file."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arguments = tuple[Any, ...]
Random = np.random.Generator


def _single(random: Random, *shape: int) -> Array:
    """Normal values in f32, whose rows have a length of about 1."""
    return random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)


def _positive_definite(random: Random, N: int) -> Arguments:
    noise = random.standard_normal((N, N))
    return ((noise + noise.T) / (4 * N**0.5) + np.eye(N),)


def _grid(random: Random, N: int, STEPS: int) -> Arguments:
    return (random.random((N, N)),)


def _fields(random: Random, M: int, N: int, STEPS: int) -> Arguments:
    return (*(random.random((M, N)) for _ in range(3)), np.sin(np.arange(STEPS) / 3))


def _tridiagonal(random: Random, B: int, N: int) -> Arguments:
    a, b, c, d = (random.random((B, N)) for _ in range(4))
    return a, b + 2, c, d


def _dominant(random: Random, N: int) -> Arguments:
    return (random.random((N, N)) + N * np.eye(N),)


def _sparse(random: Random, M: int, NNZ: int) -> Arguments:
    start = np.sort(np.append(random.integers(0, NNZ, M - 1), [0, NNZ])).astype(np.int32)
    return start, random.integers(0, M, NNZ, np.int32), random.random(NNZ), random.random(M)


def _signals(random: Random, B: int, L: int) -> Arguments:
    return (random.standard_normal((B, 2 << L), np.float32).view(np.complex64),)


def _state_space(random: Random, T: int, D: int, S: int) -> Arguments:
    steps, decays = random.random((T, D), np.float32), -random.random((D, S), np.float32)
    return _single(random, T, D), steps, decays, _single(random, T, S), _single(random, T, S)


def _tokens(random: Random, T: int, V: int, D: int) -> Arguments:
    return _single(random, V, D), random.integers(0, V, T), random.integers(0, V, T)


def _pages(random: Random, B: int, H: int, D: int, P: int, MOST: int) -> Arguments:
    keys, values = (_single(random, B * MOST, H, P, D) for _ in range(2))
    table = random.permutation(B * MOST).astype(np.int32).reshape(B, MOST)
    lengths = random.integers(MOST * P // 2, MOST * P + 1, B, np.int32)
    return _single(random, B, H, D), keys, values, table, lengths


def _weights(dtype: type, per_byte: int) -> Callable[..., Arguments]:
    def make(random: Random, M: int, K: int) -> Arguments:
        weights: Array = random.integers(0, 256, (M, K // per_byte), np.uint8).view(dtype)
        return weights, random.random(M, np.float32), _single(random, K)

    return make


def _model(
    random: Random, L: int, H: int, G: int, E: int, F: int, T: int, V: int, past: int
) -> Arguments:
    D = H * E
    cache = [_single(random, L, G, T, E) for _ in range(2)]
    gains = 1 + _single(random, 2 * L + 1, D)
    attention = [_single(random, L, heads, E, D) for heads in (H, G, G)]
    attention.append(_single(random, L, D, D).reshape(L, D, H, E))
    network = [_single(random, L, *shape) for shape in ((F, D), (F, D), (D, F))]
    return (
        np.array(V // 3),
        *cache,
        _single(random, V, D),
        gains,
        *attention,
        *network,
    )


def sizes_of(function: Callable[..., Arguments], sizes: Mapping[str, int]) -> dict[str, int]:
    """The sizes that a peer takes after its arrays, since no array shows them."""
    parameters = inspect.signature(function).parameters.values()
    return {it.name: sizes[it.name] for it in parameters if it.annotation is int}


INPUTS: Mapping[str, Callable[..., Arguments]] = {
    "jacobi": _grid,
    "fdtd": _fields,
    "gauss_seidel": _grid,
    "thomas": _tridiagonal,
    "cholesky": _positive_definite,
    "lu": _dominant,
    "floyd_warshall": lambda random, N: (random.integers(1, 1000, (N, N), np.int32),),
    "edit_distance": lambda random, M, N: tuple(random.integers(0, 4, n, np.uint8) for n in (M, N)),
    "conjugate_gradients": lambda random, N: (*_positive_definite(random, N), random.random(N)),
    "csr": _sparse,
    "histogram": lambda random, N, B: tuple(random.random((2, N), np.float32)),
    "mandelbrot": lambda _, H, W, MOST: (np.linspace(-2, 0.5, W), np.linspace(-1.25, 1.25, H)),
    "fft": _signals,
    "cumsum": lambda random, N: (random.random(N),),
    "selective_scan": _state_space,
    "embedding_loss": _tokens,
    "paged_attention": _pages,
    "int8_weights": _weights(np.int8, 1),
    "int4_weights": _weights(np.uint8, 2),
    "decoder": _model,
}
