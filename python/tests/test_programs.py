"""The example programs give what NumPy and SciPy give."""

from pathlib import Path

import numpy as np
import pytest
from programs import with_numpy
from programs.inputs import INPUTS, sizes_of

import rhocast

FOLDER = Path(__file__).parents[2] / "examples" / "programs"
SIZES = {
    "jacobi": {"N": 403, "STEPS": 37},
    "fdtd": {"M": 301, "N": 355, "STEPS": 35},
    "gauss_seidel": {"N": 61, "STEPS": 3},
    "thomas": {"B": 77, "N": 45},
    "cholesky": {"N": 411},
    "lu": {"N": 333},
    "floyd_warshall": {"N": 75},
    "edit_distance": {"M": 51, "N": 87},
    "conjugate_gradients": {"N": 99},
    "csr": {"M": 500, "NNZ": 70_000},
    "histogram": {"N": 10_007, "B": 50},
    "mandelbrot": {"H": 21, "W": 35, "MOST": 20},
    "fft": {"B": 3, "L": 7},
    "cumsum": {"N": 1001},
    "selective_scan": {"T": 33, "D": 70, "S": 5},
    "embedding_loss": {"T": 13, "V": 301, "D": 24},
    "paged_attention": {"B": 3, "H": 2, "D": 24, "P": 8, "MOST": 7},
    "int8_weights": {"M": 37, "K": 301},
    "int4_weights": {"M": 37, "K": 302},
    "decoder": {"L": 3, "H": 4, "G": 2, "E": 8, "F": 50, "T": 20, "V": 99, "past": 11},
}


def test_every_program_is_checked():
    assert set(SIZES) == {path.stem for path in FOLDER.glob("*.moa")}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", SIZES)
def test_a_program_gives_what_numpy_gives(name, threads):
    sizes, peer = SIZES[name], getattr(with_numpy, name)
    ours, theirs = (INPUTS[name](np.random.default_rng(1), **sizes) for _ in range(2))
    found = rhocast.compile(str(FOLDER / f"{name}.moa"), threads=threads, **sizes)(*ours)
    expected = peer(*theirs, **sizes_of(peer, sizes))
    for own, wanted in zip(found if isinstance(found, tuple) else (found,), expected, strict=True):
        error = 0 if own.dtype.kind == "i" else 200 * np.finfo(own.dtype).eps
        np.testing.assert_allclose(own, wanted, rtol=0, atol=error * np.abs(wanted).max())
