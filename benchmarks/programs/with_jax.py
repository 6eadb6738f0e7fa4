"""The programs in JAX, to be compiled whole. Point-by-point recurrences are left out."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .inputs import Arguments


def jacobi(U: Array, STEPS: int) -> Arguments:
    def step(_: Array, U: Array) -> Array:
        return U.at[1:-1, 1:-1].set((U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:]) / 4)

    return (lax.fori_loop(0, STEPS, step, U),)


def fdtd(Ex: Array, Ey: Array, Hz: Array, source: Array) -> Arguments:
    def step(t: Array, fields: Arguments) -> Arguments:
        Ex, Ey, Hz = fields
        Ey = Ey.at[0].set(source[t]).at[1:].add(-0.5 * (Hz[1:] - Hz[:-1]))
        Ex = Ex.at[:, 1:].add(-0.5 * (Hz[:, 1:] - Hz[:, :-1]))
        curl = Ex[:-1, 1:] - Ex[:-1, :-1] + Ey[1:, :-1] - Ey[:-1, :-1]
        return Ex, Ey, Hz.at[:-1, :-1].add(-0.7 * curl)

    return tuple(lax.fori_loop(0, len(source), step, (Ex, Ey, Hz)))


def thomas(a: Array, b: Array, c: Array, d: Array) -> Arguments:
    solved = lax.linalg.tridiagonal_solve(a.at[:, 0].set(0), b, c.at[:, -1].set(0), d[..., None])
    return (solved[..., 0],)


def floyd_warshall(D: Array) -> Arguments:
    return (lax.fori_loop(0, len(D), lambda k, D: jnp.minimum(D, D[:, k, None] + D[k]), D),)


def conjugate_gradients(A: Array, b: Array) -> Arguments:
    return (jax.scipy.sparse.linalg.cg(A, b, tol=1e-10, maxiter=100)[0],)


def histogram(x: Array, w: Array, B: int) -> Arguments:
    bins = jnp.floor(x * B).astype(jnp.int32)
    return jnp.bincount(bins, length=B), jnp.bincount(bins, w, length=B)


def mandelbrot(x: Array, y: Array, MOST: int) -> Arguments:
    c = x + 1j * y[:, None]

    def step(_: Array, state: Arguments) -> Arguments:
        z, steps = state
        inside = z.real**2 + z.imag**2 < 4
        return jnp.where(inside, z * z + c, z), steps + inside

    return (lax.fori_loop(0, MOST, step, (jnp.zeros_like(c), jnp.zeros(c.shape, jnp.int32)))[1],)


def fft(X: Array) -> Arguments:
    return (jnp.fft.fft(X),)


def cumsum(x: Array) -> Arguments:
    return (jnp.cumsum(x),)


def selective_scan(x: Array, dt: Array, A: Array, B: Array, C: Array) -> Arguments:
    def step(h: Array, now: Arguments) -> tuple[Array, Array]:
        x, dt, B, C = now
        h = jnp.exp(dt[:, None] * A) * h + (dt * x)[:, None] * B
        return h, h @ C

    return (lax.scan(step, jnp.zeros_like(A), (x, dt, B, C))[1],)


def embedding_loss(E: Array, ids: Array, following: Array) -> Arguments:
    score = E[ids] @ E.T
    return jax.nn.logsumexp(score, 1) - score[jnp.arange(len(ids)), following], score.argmax(1)


def paged_attention(Q: Array, K: Array, V: Array, table: Array, length: Array) -> Arguments:
    score = jnp.einsum("bhd,bnhpd->bhnp", Q, K[table]) / Q.shape[-1] ** 0.5
    token = jnp.arange(score[0, 0].size).reshape(score.shape[2:])
    weight = jax.nn.softmax(score, (2, 3), token < length[:, None, None, None])
    return (jnp.einsum("bhnp,bnhpd->bhd", weight, V[table]),)


def int8_weights(W: Array, scale: Array, x: Array) -> Arguments:
    return (scale * (W * x).sum(1),)


def int4_weights(W: Array, scale: Array, x: Array) -> Arguments:
    signed = W.view(jnp.int8)
    return (scale * ((signed << 4 >> 4) * x[::2] + (signed >> 4) * x[1::2]).sum(1),)
