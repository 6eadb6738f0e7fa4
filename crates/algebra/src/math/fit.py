"""Fits the programs' polynomials. Needs mpmath: `python fit.py > coefficients.rs`."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 60
NODES = 120
REWEIGHTINGS = 12
PRECISIONS = (24, 53)
# The digits of 1/2π that the greatest f32 and f64 need.
DIGITS = (9, 23)
Curve = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    """A polynomial near `target`; `weight` turns its error into the function's relative error."""

    name: str
    meaning: str
    target: Curve
    weight: Curve
    low: float
    high: tuple[float, float]  # for f32, for f64
    terms: tuple[int, int]


FITS = [
    Fit(
        "EXP",
        "(eʳ − 1) / r, for |r| ≤ ln 2",
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / mp.exp(r),
        -0.6932,
        (0.6932, 0.6932),
        (7, 13),
    ),
    Fit(
        "EXPM1",
        "(eʳ − 1 − r) / r², for |r| ≤ ½ ln 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        -0.3466,
        (0.3466, 0.3466),
        (5, 11),
    ),
    Fit(
        "LOG",
        "(2s − 2 atanh s) / s³ in z = s², for |s| ≤ 3 − 2√2",
        lambda z: (2 - 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)) / z,
        lambda z: z / 2,
        0,
        (0.02944, 0.02944),
        (3, 7),
    ),
    Fit(
        "ERF",
        "1 + ln(erfc a) / a, from 0 to where erf a rounds to 1",
        lambda a: 1 + mp.log(mp.erfc(a)) / a,
        lambda a: a * mp.erfc(a) / mp.erf(a),
        0,
        (4, 6),
        (9, 23),
    ),
    Fit(
        "SIN",
        "(sin r − r) / r³ in z = r², for |r| ≤ 0.792",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.sinc(mp.sqrt(z)),
        0,
        (0.6273, 0.6173),
        (3, 6),
    ),
    Fit(
        "COS",
        "(cos r − 1) / r² in z = r², for |r| ≤ 0.792",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        0,
        (0.6273, 0.6173),
        (4, 7),
    ),
    Fit(
        "ATAN",
        "(atan t − t) / t³ in z = t², for |t| ≤ 1",
        lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / mp.atan(mp.sqrt(z)),
        0,
        (1, 1),
        (9, 20),
    ),
    Fit(
        "ATANH",
        "(atanh s − s − s³/3) / s⁵ in z = s², for |s| ≤ 3 − 2√2",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        0,
        (0.02944, 0.02944),
        (3, 7),
    ),
]


def solve(
    xs: list[mp.mpf], ys: list[mp.mpf], ws: list[mp.mpf], terms: int, bits: int
) -> list[mp.mpf]:
    """Weighted least squares, highest power first. Each coefficient is rounded to `bits` before
    the higher ones are solved for, so that they make up for its rounding."""
    rows = [
        [w * x**power for power in reversed(range(terms))] + [w * y]
        for x, y, w in zip(xs, ys, ws, strict=True)
    ]
    _, r = mp.qr(mp.matrix(rows), mode="skinny")
    found = [mp.mpf(0)] * terms
    for i in reversed(range(terms)):
        exact = (r[i, terms] - sum(r[i, j] * found[j] for j in range(i + 1, terms))) / r[i, i]
        found[i] = mp.fadd(exact, 0, prec=bits)
    return found


def minimax(fit: Fit, high: float, terms: int, bits: int) -> tuple[mp.mpf, list[mp.mpf]]:
    """The least worst error that Lawson's reweighting reaches, and its coefficients."""
    xs = [
        fit.low + (high - fit.low) * mp.sin(mp.pi * (i + 0.5) / NODES / 2) ** 2
        for i in range(NODES)
    ]
    ys, ws = [fit.target(x) for x in xs], [fit.weight(x) for x in xs]
    emphasis, tries = [mp.mpf(1)] * NODES, []
    for _ in range(REWEIGHTINGS):
        found = solve(
            xs, ys, [w * mp.sqrt(e) for w, e in zip(ws, emphasis, strict=True)], terms, bits
        )
        errors = [w * abs(mp.polyval(found, x) - y) for x, y, w in zip(xs, ys, ws, strict=True)]
        worst = max(errors)
        emphasis = [e * (error / worst + 0.05) for e, error in zip(emphasis, errors, strict=True)]
        tries.append((worst, found))
    return min(tries)


def parts(x: mp.mpf, bits: int, count: int) -> list[mp.mpf]:
    """Numbers of `bits` bits, each the nearest to what those before it leave of `x`."""
    found: list[mp.mpf] = []
    for _ in range(count):
        found.append(mp.fadd(x - sum(found), 0, prec=bits))
    return found


def digits(bits: int, count: int) -> list[mp.mpf]:
    """The first digits of 1/2π in base 2 ** `bits`."""
    with mp.workprec(bits * (count + 2)):
        return [mp.floor(2 ** (bits * (at + 1)) / (2 * mp.pi)) % 2**bits for at in range(count)]


def print_table(name: str, meaning: str, rows: list[list[mp.mpf]]) -> None:
    print(f"\n/// {meaning}.")
    print(f"#[rustfmt::skip]\npub const {name}: [&[f64]; 2] = [")
    for row in rows:
        print("    &[")
        for at in range(0, len(row), 3):
            print("       ", *(f"{float(c)!r}," for c in row[at : at + 3]))
        print("    ],")
    print("];")


def main() -> None:
    print(
        "//! Written by fit.py. Each polynomial is given for f32 and for f64, highest power first."
    )
    for fit in FITS:
        fitted = [minimax(fit, *size) for size in zip(fit.high, fit.terms, PRECISIONS, strict=True)]
        errors = " and ".join(f"{float(error):.1e}" for error, _ in fitted)
        meaning = f"{fit.meaning}. Adds relative errors of {errors}"
        print_table(fit.name, meaning, [found for _, found in fitted])
    print_table(
        "HALF_PI_TAIL",
        "Not a polynomial: two numbers whose sum is what rounding π/2 loses",
        [parts(mp.pi / 2, bits, 3)[1:] for bits in PRECISIONS],
    )
    print_table(
        "TURNS_PER_RADIAN",
        "Not a polynomial: the digits of 1/2π after the point, in bases 2²⁴ and 2⁵³",
        [digits(*size) for size in zip(PRECISIONS, DIGITS, strict=True)],
    )


if __name__ == "__main__":
    main()
