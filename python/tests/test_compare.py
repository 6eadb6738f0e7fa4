import signal
import subprocess

import numpy as np
import pytest

import rhocast


def test_two_realizations_race_and_give_the_same_bits():
    b = {"realization": "scalar", "order": ["i", "k", "j"]}
    found = rhocast.compare("ik,kj->ij", b=b, rounds=4, dtype=np.float64, i=9, j=20, k=7)
    assert found.bits_changed is False
    assert [round["a_first"] for round in found.rounds] == [True, False] * 2
    epsilons = [
        np.median(round["b_samples_s"]) / np.median(round["a_samples_s"]) - 1
        for round in found.rounds
    ]
    assert [round["epsilon"] for round in found.rounds] == pytest.approx(epsilons)
    assert found.epsilon == pytest.approx(np.median(epsilons))
    assert (found.epsilon_low, found.epsilon_high) == pytest.approx((min(epsilons), max(epsilons)))


def test_bad_input_has_the_commands_message():
    with pytest.raises(ValueError, match="`turbo` is not a lever"):
        rhocast.compare("dot", b={"lever": "turbo"})


def test_no_command_is_started_and_each_side_wins_over_the_common_keywords(monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    found = rhocast.compare("dot", b={"N": 65, "dtype": "f64"}, rounds=2, N=64, dtype="f32")
    assert found.bits_changed is None


def test_a_signal_stops_a_long_comparison():
    def interrupt(*_):
        raise InterruptedError

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 2)
    try:
        with pytest.raises(InterruptedError):
            rhocast.compare("dot", b={"realization": "scalar"}, rounds=1000, N=64)
    finally:
        signal.signal(signal.SIGALRM, before)
