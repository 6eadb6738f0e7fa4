"""The kernels in `examples/` as array formulas. Each takes a library, then the inputs."""

import math
from typing import Any

from .libraries import Library


def attention_backward(xp: Library, q: Any, k: Any, v: Any, grad: Any) -> Any:
    root = math.sqrt(q.shape[-1])
    p, dp = xp.softmax(q @ k.mT / root), grad @ v.mT
    ds = p * (dp - (p * dp).sum(-1)[..., None]) / root
    return ds @ k, ds.mT @ q, p.mT @ grad


def batchnorm(xp: Library, x: Any, gain: Any, bias: Any) -> Any:
    mean = x.mean((0, 2, 3))
    centred = x - mean[:, None, None]
    variance = (centred * centred).mean((0, 2, 3))
    scale = gain / xp.sqrt(variance + 1e-5)
    return centred * scale[:, None, None] + bias[:, None, None], mean, variance


def blur(xp: Library, image: Any, taps: Any) -> Any:
    (h, w), n = image.shape, len(taps)
    wide = xp.padded(image, [(n // 2, n // 2)] * 2, edge=True)
    across = sum(taps[r] * wide[:, r : r + w] for r in range(1, n)) + taps[0] * wide[:, :w]
    return sum(taps[r] * across[r : r + h] for r in range(n))


def covariance(xp: Library, x: Any) -> Any:
    mean = x.mean(0)
    centred = x - mean
    return mean, centred.T @ centred / (len(x) - 1)


def cross_entropy(xp: Library, logits: Any, target: Any) -> Any:
    return (target * (xp.logsumexp(logits)[:, None] - logits)).sum() / len(logits)


def decode_step(xp: Library, q: Any, k: Any, v: Any) -> Any:
    """With the whole cache in use."""
    grouped = q.reshape(len(k), -1, q.shape[-1])
    return xp.attend(grouped, xp.single(k), xp.single(v)).reshape(q.shape)


def distances(xp: Library, x: Any, y: Any) -> Any:
    return xp.distances(x, y)


def fir(xp: Library, x: Any, taps: Any) -> Any:
    return xp.filtered(x, taps)


def gated_mlp(xp: Library, x: Any, gate: Any, up: Any, down: Any) -> Any:
    g = x @ gate.T
    return (g / (1 + xp.exp(-g)) * (x @ up.T)) @ down.T


def gaussian_mixture(xp: Library, x: Any, weight: Any, mean: Any, precision: Any) -> Any:
    offset = xp.log(weight) + 0.5 * xp.log(precision / math.tau).sum(1)
    each = xp.logsumexp(offset - 0.5 * ((x[:, None] - mean) ** 2 * precision).sum(2))
    return each, each.sum()


def gray_scott(xp: Library, u: Any, v: Any, feed: Any, kill: Any) -> Any:
    lu, lv = (
        sum(xp.roll(x, by, axis) for axis in (0, 1) for by in (1, -1)) - 4 * x for x in (u, v)
    )
    reaction = u * v * v
    return u + 0.16 * lu - reaction + feed * (1 - u), v + 0.08 * lv + reaction - (feed + kill) * v


def harris(xp: Library, image: Any) -> Any:
    def box(x: Any) -> Any:
        h, w = x.shape
        return sum(x[r : h - 2 + r, s : w - 2 + s] for r in range(3) for s in range(3))

    dx, dy = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    gx = (dx[:-2] + 2 * dx[1:-1] + dx[2:]) * 0.125
    gy = (dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]) * 0.125
    xx, yy, xy = box(gx * gx), box(gy * gy), box(gx * gy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def heat3d(xp: Library, u: Any, alpha: Any) -> Any:
    p, inner = xp.padded(u, [(1, 1)] * 3), slice(1, -1)
    around = p[:-2, inner, inner] + p[2:, inner, inner] + p[inner, :-2, inner]
    around = around + p[inner, 2:, inner] + p[inner, inner, :-2] + p[inner, inner, 2:]
    return u + alpha * (around - 6 * u)


def kmeans(xp: Library, x: Any, centre: Any, beta: Any) -> Any:
    squares = xp.distances(x, centre) ** 2
    share = xp.softmax(-beta * squares)
    return share.T @ x / share.sum(0)[:, None], xp.amin(squares, 1).sum()


def kronecker(xp: Library, a: Any, b: Any, x: Any) -> Any:
    return (a @ x.reshape(len(x), len(a), len(b)) @ b.T).reshape(x.shape)


def lattice_boltzmann(xp: Library, f: Any, rate: Any) -> Any:
    moves = [(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)]
    g = {(a, b): xp.roll(f[a + 1, b + 1], (a, b), (0, 1)) for a, b in moves}
    rho = sum(g.values())
    uy, ux = (sum(move[axis] * g[move] for move in moves if move[axis]) / rho for axis in (0, 1))
    rest = 1 - 1.5 * (uy * uy + ux * ux)

    def relaxed(a: int, b: int) -> Any:
        along, weight = 3 * (a * uy + b * ux), 4 / 9 / 4 ** (abs(a) + abs(b))
        return g[a, b] + rate * (weight * rho * (rest + along + 0.5 * along * along) - g[a, b])

    return xp.stack([relaxed(*move) for move in moves]).reshape(f.shape)


def maxpool(xp: Library, x: Any) -> Any:
    return xp.pooled(x)


def nbody(xp: Library, x: Any, y: Any, z: Any, mass: Any) -> Any:
    dx, dy, dz = (axis - axis[:, None] for axis in (x, y, z))
    squares = dx * dx + dy * dy + dz * dz + 1e-4
    pull = mass / (squares * xp.sqrt(squares))
    return (pull * dx).sum(1), (pull * dy).sum(1), (pull * dz).sum(1)


def pagerank(xp: Library, links: Any, rank: Any) -> Any:
    after = 0.15 / len(rank) + 0.85 * ((rank / links.sum(1)) @ links)
    return after, xp.abs(after - rank).sum()


def rmsnorm_rope(xp: Library, x: Any, gain: Any, cos: Any, sin: Any) -> Any:
    x = x / xp.sqrt((x * x).mean(-1) + 1e-6)[..., None] * gain
    a, b, cos, sin = x[..., : len(gain) // 2], x[..., len(gain) // 2 :], cos[:, None], sin[:, None]
    return xp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def shortest_paths(xp: Library, d: Any) -> Any:
    return xp.minimum(d, xp.amin(d[:, :, None] + d, 1))


def sliding_window(xp: Library, q: Any, k: Any, v: Any, window: int = 256) -> Any:
    """Each block of queries takes its own block of keys and the one before, as in Longformer."""
    heads, blocks = len(q), q.shape[1] // window

    def pairs(x: Any) -> Any:
        x = xp.padded(x, [(window, 0), (0, 0)]).reshape(heads, blocks + 1, window, -1)
        return xp.concatenate([x[:, :-1], x[:, 1:]], 2).reshape(heads * blocks, 2 * window, -1)

    i, t = xp.arange(window)[:, None] + window, xp.arange(2 * window)
    is_later = (xp.arange(heads * blocks) % blocks > 0)[:, None, None]
    mask = (t <= i) & (t > i - window) & (is_later | (t >= window))
    return xp.attend(q.reshape(heads * blocks, window, -1), pairs(k), pairs(v), mask).reshape(
        q.shape
    )


def transformer_block(xp: Library, x: Any, *weights: Any) -> Any:
    *projections, wo, w1, w2 = weights
    (n, d), y = x.shape, xp.normalized(x)
    heads = ((y @ w.reshape(d, d)).reshape(n, len(wo), -1) / math.sqrt(d) for w in projections)
    a = xp.causal(*(head.swapaxes(0, 1) for head in heads))
    r = x + a.swapaxes(0, 1).reshape(n, d) @ wo.reshape(d, d) / math.sqrt(d)
    u = xp.normalized(r) @ w1 / math.sqrt(d)
    return r + (0.5 * u * (1 + xp.erf(u * math.sqrt(0.5)))) @ w2 / math.sqrt(len(w2))


def triangular(xp: Library, lower: Any, b: Any) -> Any:
    return xp.tril(lower) @ b


def upsample(xp: Library, x: Any) -> Any:
    return xp.doubled(x)


def wave3d(xp: Library, u: Any, speed2: Any, c: Any, old: Any) -> Any:
    (z, y, x), own = old.shape, slice(len(c) // 2, -(len(c) // 2))
    laplacian = sum(
        c[r] * (u[r : r + z, own, own] + u[own, r : r + y, own] + u[own, own, r : r + x])
        for r in range(len(c))
    )
    return 2 * u[own, own, own] - old + speed2 * laplacian


def widest_path(xp: Library, c: Any) -> Any:
    return xp.maximum(c, xp.amax(xp.minimum(c[:, :, None], c), 1))
