"""What the model tells without running anything, and its validation."""

from pathlib import Path

import numpy as np
import pytest

import rhocast


def test_the_parts_add_up_to_the_time() -> None:
    prediction = rhocast.predict("softmax", M=64, N=1000)
    parts = sum(part.time_s for part in prediction.parts)
    assert parts + prediction.overhead_s == pytest.approx(prediction.time_s)


def test_a_cold_call_takes_longer_and_says_so() -> None:
    warm, cold = (rhocast.predict("gemv", M=128, N=128, cold=it) for it in (False, True))
    assert (warm.cold, cold.cold) == (False, True)
    assert cold.time_s > 1.5 * warm.time_s
    run = rhocast.run("gemv", M=128, N=128, cold=True)
    assert run.verified.ok
    assert run.predicted.cold


def test_a_prediction_is_for_the_strides_of_its_arguments() -> None:
    wide, x = np.ones((300, 4800), np.float32), np.ones(300, np.float32)
    dense = rhocast.predict("gemv", wide[:, :300].copy(), x)
    sparse = rhocast.predict("gemv", wide[:, ::16], x)
    assert sparse.traffic_bytes["L1"] > 8 * dense.traffic_bytes["L1"]
    assert sparse.flops == dense.flops
    assert rhocast.run("gemv", wide[:, ::16], x).predicted == sparse


def test_the_ceiling_fits_and_the_next_size_does_not() -> None:
    small = {"memory.capacity": "1GiB"}
    n = rhocast.ceiling("triad", "N", set=small)
    assert n == 2**30 // 16
    assert [rhocast.predict("triad", N=n + more, set=small).fits for more in (0, 1)] == [
        True,
        False,
    ]
    with pytest.raises(ValueError, match="no size `X`"):
        rhocast.ceiling("triad", "X")


def test_a_stream_lies_under_the_roof_of_memory() -> None:
    roofline = rhocast.roofline("dot", N=10**9, threads=1)
    memory = roofline.roofs[-1]
    assert (memory.source, memory.intensity) == ("memory", pytest.approx(0.25, rel=0.01))
    assert roofline.attainable == pytest.approx(memory.bandwidth / 4, rel=0.01)


def test_validate_takes_a_seed_or_a_table(tmp_path: Path) -> None:
    drawn = rhocast.validate(seed=1, cases=2, rounds=1, longest_s=1e-4)
    assert [row.measured_s > 0 for row in drawn.rows] == [True, True]
    table = tmp_path / "times.csv"
    table.write_text(f"kernel,sizes,time_s\ndot,N=9,{2 * rhocast.predict('dot', N=9).time_s}\n")
    assert rhocast.validate(measurements=table).median_error == pytest.approx(0.5)


def test_a_gpu_says_what_its_prediction_rests_on() -> None:
    library = rhocast.predict("matmul", machine="mi210", realization="library", dtype="f16")
    assert library.reached > 0
    assert "mi100" in library.basis
    assert "mi100" in library.borrowed.values()
    assert rhocast.predict("matmul", machine="mi210", dtype="f16").reached == 0


def test_fit_writes_a_machine_that_predicts_its_table(tmp_path: Path) -> None:
    table, mine = tmp_path / "times.csv", tmp_path / "mine.toml"
    table.write_text("machine,kernel,sizes,time_s\nx,triad,N=1e9,0.008\nx,dot,N=1e9,0.004\n")
    assert rhocast.validate(measurements=table, machine="h100").median_error > 0.25
    fitted = rhocast.fit(table, machine="h100", output=mine, set={"launch.stream": "4us"})
    assert fitted.median_error < 0.1
    assert rhocast.validate(measurements=table, machine=mine).median_error == fitted.median_error
    with pytest.raises(ValueError, match="needs a table"):
        rhocast.fit(machine="h100", output=mine)


def test_a_target_is_predicted_and_emitted():
    options = {"machine": "mi100", "dtype": "f16", "M": 4096, "N": 4096, "K": 4096}
    triton, openmp = (rhocast.predict("matmul", target=t, **options) for t in ["triton", "openmp"])
    assert triton.time_s < openmp.time_s / 2
    assert "@triton.autotune" in rhocast.emit("matmul", target="triton", autotune=True)
    assert "@triton.autotune" not in rhocast.emit("matmul", target="triton")
    with pytest.raises(ValueError, match="OpenACC has no autotuner"):
        rhocast.emit("matmul", target="openacc", autotune=True)
