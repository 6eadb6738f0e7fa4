"""`rhocast.run` and `rhocast.energy`."""

import time

import numpy as np
import pytest

import rhocast


def test_a_run_is_verified_and_timed_beside_its_prediction():
    run = rhocast.run("matmul", M=8, N=9, K=10, threads=1)
    assert (run.verified.ok, run.verified.method, run.verified.checked) == (True, "bits", 72)
    assert run.predicted == rhocast.predict("matmul", M=8, N=9, K=10, threads=1)
    assert run.measured.time_s == pytest.approx(np.median(run.measured.samples_s))
    assert run.prediction_error == pytest.approx(run.predicted.time_s / run.measured.time_s - 1)


def test_a_run_reads_the_given_arrays_and_leaves_them_alone():
    double = rhocast.compile("kernel k(y: inout f64[N]) {\n y[i] = 2 * y[i]\n}")
    y = np.arange(10.0)
    assert double.run(y[::2]).verified.elements == 5
    assert y.tolist() == list(range(10))
    # Only these very values can make the check one that could not have failed.
    assert double.run(np.full(5, np.nan)).verified.ok is None


def test_a_run_that_does_not_fit_is_refused():
    with pytest.raises(MemoryError, match="does not fit"):
        rhocast.run("triad", N=10**13)


def test_the_energy_of_a_log(tmp_path):
    rows = "".join(f"2026/01/01 00:00:{second:02}.000, 200 W\n" for second in range(11))
    (tmp_path / "smi.csv").write_text("timestamp, power.draw [W]\n" + rows)
    found = rhocast.energy(log=tmp_path / "smi.csv")
    assert (found.power_w, found.energy_j, found.devices[0]["samples"]) == (200, 2000, 11)


def test_the_energy_of_a_function_is_what_the_counter_gained(tmp_path, monkeypatch):
    zone = tmp_path / "sys/class/powercap/intel-rapl:0"
    zone.mkdir(parents=True)
    files = {"name": "package-0", "energy_uj": "1000000", "max_energy_range_uj": "262143328850"}
    for name, text in files.items():
        (zone / name).write_text(text)
    monkeypatch.setenv("RHOCAST_SENSOR_ROOT", str(tmp_path))

    def work():
        with (zone / "energy_uj").open("r+") as counter:
            counter.write("4000000")
        time.sleep(0.1)

    assert rhocast.energy(work).energy_j == pytest.approx(3)
    with pytest.raises(ZeroDivisionError):
        rhocast.energy(lambda: 1 / 0)
    with pytest.raises(ValueError, match="either"):
        rhocast.energy()
