"""The programs as loops for Numba, which may reorder sums. Library calls are left out."""

import numba
import numpy as np

from .inputs import Arguments, Array

compiled = numba.njit(fastmath=True, error_model="numpy")


@compiled
def jacobi(U: Array, STEPS: int) -> Arguments:
    old, new = U, U.copy()
    for _ in range(STEPS):
        for i in range(1, len(U) - 1):
            for j in range(1, len(U) - 1):
                new[i, j] = (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]) / 4
        old, new = new, old
    return (old,)


@compiled
def fdtd(Ex: Array, Ey: Array, Hz: Array, source: Array) -> Arguments:
    M, N = Hz.shape
    for value in source:
        Ey[0] = value
        for i in range(1, M):
            for j in range(N):
                Ey[i, j] -= 0.5 * (Hz[i, j] - Hz[i - 1, j])
        for i in range(M):
            for j in range(1, N):
                Ex[i, j] -= 0.5 * (Hz[i, j] - Hz[i, j - 1])
        for i in range(M - 1):
            for j in range(N - 1):
                Hz[i, j] -= 0.7 * (Ex[i, j + 1] - Ex[i, j] + Ey[i + 1, j] - Ey[i, j])
    return Ex, Ey, Hz


@compiled
def gauss_seidel(U: Array, STEPS: int) -> Arguments:
    for _ in range(STEPS):
        for i in range(1, len(U) - 1):
            for j in range(1, len(U) - 1):
                U[i, j] = (U[i - 1, j] + U[i + 1, j] + U[i, j + 1] + U[i, j - 1]) / 4
    return (U,)


@compiled
def thomas(a: Array, b: Array, c: Array, d: Array) -> Arguments:
    (B, N), x = d.shape, np.empty_like(d)
    upper = np.empty(N)
    for s in range(B):
        upper[0], x[s, 0] = c[s, 0] / b[s, 0], d[s, 0] / b[s, 0]
        for i in range(1, N):
            pivot = b[s, i] - a[s, i] * upper[i - 1]
            upper[i] = c[s, i] / pivot
            x[s, i] = (d[s, i] - a[s, i] * x[s, i - 1]) / pivot
        for i in range(N - 2, -1, -1):
            x[s, i] -= upper[i] * x[s, i + 1]
    return (x,)


@compiled
def floyd_warshall(D: Array) -> Arguments:
    for k in range(len(D)):
        through = D[k].copy()
        for i in range(len(D)):
            first = D[i, k]
            for j in range(len(D)):
                D[i, j] = min(D[i, j], np.int32(first + through[j]))
    return (D,)


@compiled
def edit_distance(a: Array, b: Array) -> Arguments:
    D = np.empty((len(a) + 1, len(b) + 1), np.int32)
    D[0], D[:, 0] = np.arange(len(b) + 1), np.arange(len(a) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            changed = D[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            D[i, j] = min(min(D[i - 1, j], D[i, j - 1]) + 1, changed)
    return (D,)


@compiled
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


@compiled
def csr(start: Array, column: Array, value: Array, x: Array) -> Arguments:
    y = np.empty(len(start) - 1)
    for i in range(len(y)):
        total = 0.0
        for p in range(start[i], start[i + 1]):
            total += value[p] * x[column[p]]
        y[i] = total
    return (y,)


@compiled
def histogram(x: Array, w: Array, B: int) -> Arguments:
    count, weight = np.zeros(B, np.int32), np.zeros(B)
    for i in range(len(x)):
        b = int(np.floor(x[i] * np.float32(B)))
        if 0 <= b < B:
            count[b] += 1
            weight[b] += w[i]
    return count, weight


@compiled
def mandelbrot(x: Array, y: Array, MOST: int) -> Arguments:
    steps = np.empty((len(y), len(x)), np.int32)
    for i in range(len(y)):
        for j in range(len(x)):
            z, n = 0j, 0
            while n < MOST and z.real**2 + z.imag**2 < 4:
                z, n = z * z + complex(x[j], y[i]), n + 1
            steps[i, j] = n
    return (steps,)


@compiled
def cumsum(x: Array) -> Arguments:
    y, total = np.empty_like(x), 0.0
    for i in range(len(x)):
        total += x[i]
        y[i] = total
    return (y,)


@compiled
def selective_scan(x: Array, dt: Array, A: Array, B: Array, C: Array) -> Arguments:
    h, y = np.zeros_like(A), np.empty_like(x)
    for t in range(len(x)):
        for d in range(len(A)):
            total = np.float32(0)
            for s in range(A.shape[1]):
                h[d, s] = np.exp(dt[t, d] * A[d, s]) * h[d, s] + dt[t, d] * x[t, d] * B[t, s]
                total += C[t, s] * h[d, s]
            y[t, d] = total
    return (y,)


@compiled
def paged_attention(Q: Array, K: Array, V: Array, table: Array, length: Array) -> Arguments:
    (_, H, P, D), out = K.shape, np.zeros_like(Q)
    for b in range(len(Q)):
        score = np.empty(length[b], np.float32)
        for h in range(H):
            for t in range(length[b]):
                key, total = K[table[b, t // P], h, t % P], np.float32(0)
                for d in range(D):
                    total += Q[b, h, d] * key[d]
                score[t] = total / np.float32(D**0.5)
            weight = np.exp(score - score.max())
            weight /= weight.sum()
            for t in range(length[b]):
                value = V[table[b, t // P], h, t % P]
                for d in range(D):
                    out[b, h, d] += weight[t] * value[d]
    return (out,)


@compiled
def int8_weights(W: Array, scale: Array, x: Array) -> Arguments:
    y = np.empty_like(scale)
    for i in range(len(W)):
        total = np.float32(0)
        for k in range(len(x)):
            total += np.float32(W[i, k]) * x[k]
        y[i] = scale[i] * total
    return (y,)


@compiled
def int4_weights(W: Array, scale: Array, x: Array) -> Arguments:
    y, even, odd = np.empty_like(scale), x[::2].copy(), x[1::2].copy()
    for i in range(len(W)):
        total = np.float32(0)
        for k in range(len(even)):
            low, high = np.int8(W[i, k] << 4) >> 4, np.int8(W[i, k]) >> 4
            total += np.float32(np.int32(low)) * even[k] + np.float32(np.int32(high)) * odd[k]
        y[i] = scale[i] * total
    return (y,)
