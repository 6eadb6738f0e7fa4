"""scripts/check_gpu.py, on the driver that the tests build."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def check(folder, *words):
    command = Path(sys.executable).with_name("rhocast")
    script = [sys.executable, ROOT / "scripts/check_gpu.py", folder, "--rhocast", command]
    done = subprocess.run([*script, "--small", *words], capture_output=True, text=True)
    assert not done.stderr
    rows = json.loads((folder / "results.json").read_text())["checks"]
    return done.returncode, {f"{row['step']} {row['name']}": row for row in rows}


def test_a_race_is_timed_and_what_lacks_its_tool_is_skipped(cuda, tmp_path, monkeypatch):
    monkeypatch.setenv("RHOCAST_NVML", "/nowhere")
    status, rows = check(tmp_path, "--steps", "race", "--kernels", "gemv")
    race = rows["race gemv M=131 N=1027 --dtype f32"]
    assert (status, race["status"], race["race"]["met"]) == (0, "passed", None)
    assert rows["race PyTorch, before"]["status"] == "skipped"
    assert str(race["answer"]["measured"]["time_s"]) in (tmp_path / "times.csv").read_text()
    assert "0.85 × copy: not judged" in (tmp_path / "summary.md").read_text()


def test_no_failure_stops_the_steps_after_it(cuda, tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA", "crash=1")
    words = ["--machine", "t4", "--steps", "race", "validate", "--kernels", "triad"]
    status, rows = check(tmp_path, *words)
    failed = [row for row in rows.values() if row["status"] == "failed"]
    assert (status, [row["step"] for row in failed]) == (1, ["race", "validate"])
    assert all("ILLEGAL_ADDRESS" in row["note"] for row in failed)


def test_with_no_device_it_exits_3(tmp_path, monkeypatch):
    monkeypatch.setenv("RHOCAST_CUDA_DRIVER", "/nowhere")
    status, rows = check(tmp_path)
    assert (status, list(rows)) == (3, ["start cuda"])


def test_with_no_probe_the_code_is_for_the_card_at_hand(cuda, tmp_path, monkeypatch):
    """A T4's blocks have more threads than this card allows."""
    monkeypatch.setenv("FAKE_CUDA", "threads=128")
    monkeypatch.setenv("RHOCAST_NVML", "/nowhere")
    words = ["--steps", "race", "validate", "--kernels", "triad"]
    status, rows = check(tmp_path, *words)
    assert (status, rows["validate a random suite"]["status"]) == (0, "skipped")
    summary = (tmp_path / "summary.md").read_text()
    assert "Derived for Fake GPU, as its driver tells it" in summary
    assert next(line for line in summary.splitlines() if "triad" in line).count("unknown") >= 3

    assert check(tmp_path, "--machine", "t4", *words)[0] == 1
    assert "Derived for t4, which --machine named" in (tmp_path / "summary.md").read_text()


def test_an_import_of_pytorch_that_never_ends_fails_nothing(cuda, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import signal\nsignal.pause()\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    status, rows = check(tmp_path, "--steps", "triton", "--seconds", "12")
    assert (status, rows["triton entry points"]["note"]) == (0, "PyTorch was still being imported")


@pytest.mark.parametrize(("told", "verdict"), [(250, "passed"), (125, "failed")])
def test_rhocasts_power_is_held_to_the_undisturbed_counter(told, verdict, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from gpu_check.energy import judge

    windows = [{"counter_w": watts, "polled_w": 125} for watts in (248, 249, 125, 125, 125, 252)]
    assert judge(windows, {"power_w": told})["status"] == verdict
    windows[-1]["counter_w"] = 300
    assert "not steady" in judge(windows, {"power_w": told})["note"]


def test_the_methods_that_lose_energy_are_found(cuda, tmp_path, monkeypatch):
    library, results = tmp_path / "nvml.so", tmp_path / "results"
    source = Path(__file__).with_name("lossy_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    monkeypatch.setenv("RHOCAST_NVML", str(library))
    _, rows = check(results, "--steps", "energy")
    row = rows["energy NVML's methods under a steady load"]
    windows = {window["method"]: window for window in row["windows"]}
    assert windows["PowerUsage at 50 Hz"]["polled_w"] == 250
    assert windows["instant power at 50 Hz"]["polled_w"] == 260
    lossy = {method for method, window in windows.items() if window["ratio"] < 0.5}
    assert lossy == {"the counter at 50 Hz", "instant power at 50 Hz"}
    assert row["answer"]["name"].startswith("nvidia")
    assert rows["energy of a command"]["status"] == "passed"
    assert "| the counter at 50 Hz | " in (results / "summary.md").read_text()
