"""Each program in NumPy or SciPy. A function returns the kernel's results, its `inout`s first.

The sizes that no array shows come by keyword.
"""

import numpy as np
import scipy

from .inputs import Arguments, Array


def jacobi(U: Array, STEPS: int) -> Arguments:
    for _ in range(STEPS):
        U[1:-1, 1:-1] = (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:]) / 4
    return (U,)


def fdtd(Ex: Array, Ey: Array, Hz: Array, source: Array) -> Arguments:
    for value in source:
        Ey[0] = value
        Ey[1:] -= 0.5 * (Hz[1:] - Hz[:-1])
        Ex[:, 1:] -= 0.5 * (Hz[:, 1:] - Hz[:, :-1])
        Hz[:-1, :-1] -= 0.7 * (Ex[:-1, 1:] - Ex[:-1, :-1] + Ey[1:, :-1] - Ey[:-1, :-1])
    return Ex, Ey, Hz


def gauss_seidel(U: Array, STEPS: int) -> Arguments:
    for _ in range(STEPS):
        for i in range(1, len(U) - 1):
            known = U[i - 1, 1:-1] + U[i + 1, 1:-1] + U[i, 2:]
            U[i, 1:-1] = scipy.signal.lfilter([0.25], [1, -0.25], known, zi=[U[i, 0] / 4])[0]
    return (U,)


def thomas(a: Array, b: Array, c: Array, d: Array) -> Arguments:
    # The systems end to end are one system, once nothing joins them.
    lower, upper = a.copy(), c.copy()
    lower[:, 0] = upper[:, -1] = 0
    solved = scipy.linalg.lapack.dgtsv(lower.ravel()[1:], b.ravel(), upper.ravel()[:-1], d.ravel())
    return (solved[3].reshape(d.shape),)


def cholesky(A: Array) -> Arguments:
    return (scipy.linalg.cholesky(A.T, check_finite=False).T,)


def lu(A: Array) -> Arguments:
    # LAPACK looks for pivots, and finds them on the diagonal.
    return (scipy.linalg.lu_factor(A, check_finite=False)[0],)


def floyd_warshall(D: Array) -> Arguments:
    for k in range(len(D)):
        np.minimum(D, D[:, k, None] + D[k], out=D)
    return (D,)


def edit_distance(a: Array, b: Array) -> Arguments:
    D = np.empty((len(a) + 1, len(b) + 1), np.int32)
    D[0] = columns = np.arange(len(b) + 1, dtype=np.int32)
    for i, letter in enumerate(a, 1):
        D[i, 0] = i
        np.minimum(D[i - 1, 1:] + 1, D[i - 1, :-1] + (b != letter), out=D[i, 1:])
        D[i] = np.minimum.accumulate(D[i] - columns) + columns
    return (D,)


def conjugate_gradients(A: Array, b: Array) -> Arguments:
    x, r, p, steps = np.zeros_like(b), b.copy(), b.copy(), 0
    rr = first = b @ b
    while steps < 100 and rr > 1e-20 * first:
        q = A @ p
        alpha = rr / (p @ q)
        x += alpha * p
        r -= alpha * q
        rr, before = r @ r, rr
        p = r + rr / before * p
        steps += 1
    return x, steps


def csr(start: Array, column: Array, value: Array, x: Array) -> Arguments:
    return (scipy.sparse.csr_array((value, column, start), (len(start) - 1, len(x))) @ x,)


def histogram(x: Array, w: Array, B: int) -> Arguments:
    bins = (x * B).astype(np.intp)
    return np.bincount(bins, minlength=B), np.bincount(bins, w, B)


def mandelbrot(x: Array, y: Array, MOST: int) -> Arguments:
    c = x + 1j * y[:, None]
    z, steps = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(MOST):
        inside = z.real**2 + z.imag**2 < 4
        z[inside] = z[inside] ** 2 + c[inside]
        steps += inside
    return (steps,)


def fft(X: Array) -> Arguments:
    return (scipy.fft.fft(X),)


def cumsum(x: Array) -> Arguments:
    return (np.cumsum(x),)


def selective_scan(x: Array, dt: Array, A: Array, B: Array, C: Array) -> Arguments:
    h, y = np.zeros_like(A), np.empty_like(x)
    for t in range(len(x)):
        h = np.exp(dt[t, :, None] * A) * h + (dt[t] * x[t])[:, None] * B[t]
        y[t] = h @ C[t]
    return (y,)


def embedding_loss(E: Array, ids: Array, following: Array) -> Arguments:
    score = E[ids] @ E.T
    top = score.max(1)
    total = np.exp(score - top[:, None]).sum(1)
    return np.log(total) + top - score[np.arange(len(ids)), following], score.argmax(1)


def _softmax(score: Array) -> Array:
    weight = np.exp(score - score.max(-1, keepdims=True))
    return np.asarray(weight / weight.sum(-1, keepdims=True))


def paged_attention(Q: Array, K: Array, V: Array, table: Array, length: Array) -> Arguments:
    (_, H, P, D), out = K.shape, np.empty_like(Q)
    for b, count in enumerate(length):
        pages = table[b, : -(-count // P)]
        k, v = (it[pages].swapaxes(0, 1).reshape(H, -1, D)[:, :count] for it in (K, V))
        out[b] = (_softmax(Q[b, :, None] @ k.swapaxes(1, 2) / np.float32(D**0.5)) @ v)[:, 0]
    return (out,)


def int8_weights(W: Array, scale: Array, x: Array) -> Arguments:
    return (scale * (W @ x),)


def int4_weights(W: Array, scale: Array, x: Array) -> Arguments:
    signed = W.view(np.int8)
    return (scale * ((signed << 4 >> 4) @ x[::2] + (signed >> 4) @ x[1::2]),)


def decoder(token: Array, keys: Array, values: Array, *weights: Array, past: int) -> Arguments:
    embedding, gains, *layers = weights
    _, G, _, E = keys.shape
    angle = (past * 10_000 ** (-2 * (np.arange(E) % (E // 2)) / E)).astype(np.float32)
    cos, sin = np.cos(angle), np.sin(angle)

    def norm(x: Array, gain: Array) -> Array:
        return np.asarray(gain * x / np.sqrt(x @ x / len(x) + 1e-5))

    def rotated(p: Array) -> Array:
        return np.asarray(p * cos + np.hstack([-p[:, E // 2 :], p[:, : E // 2]]) * sin)

    x = embedding[token]
    for at, (Wq, Wk, Wv, Wo, gate, up, down) in enumerate(zip(*layers, strict=True)):
        a = norm(x, gains[2 * at])
        keys[at, :, past], values[at, :, past] = rotated(Wk @ a), Wv @ a
        score = rotated(Wq @ a).reshape(G, -1, E) @ keys[at, :, : past + 1].swapaxes(1, 2)
        o = _softmax(score / np.float32(E**0.5)) @ values[at, :, : past + 1]
        x = x + Wo.reshape(len(x), -1) @ o.ravel()
        b = norm(x, gains[2 * at + 1])
        opened = gate @ b
        x = x + down @ (opened / (1 + np.exp(-opened)) * (up @ b))
    logits = embedding @ norm(x, gains[-1])
    return keys, values, logits, logits.argmax()
