import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import skip

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))


def pytest_configure(config):
    """Keeps the tests out of the user's own cache, unless RHOCAST_HOME says otherwise."""
    if not os.environ.get("RHOCAST_HOME"):
        home = tempfile.TemporaryDirectory(prefix="rhocast-test-")
        config.add_cleanup(home.cleanup)
        os.environ["RHOCAST_HOME"] = home.name


def pytest_terminal_summary(terminalreporter):
    """Tells scripts/test of every skip, even one that did not go through `support.skip`."""
    if path := os.environ.get("RHOCAST_SKIP_LOG"):
        with open(path, "a", encoding="utf-8") as log:
            for report in terminalreporter.stats.get("skipped", []):
                _file, _line, reason = report.longrepr
                reason = " ".join(reason.removeprefix("Skipped: ").split())
                log.write(f"{report.nodeid}\t{reason}\n")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def driver_settings(tmp_path_factory):
    """The environment of a driver that is built once, since a process loads only one."""
    builder = TARGET / "debug/examples/fake_cuda"
    if not builder.exists():
        skip("`cargo build -p rhocast-testkit --example fake_cuda`")
    folder = tmp_path_factory.mktemp("cuda")
    lines = subprocess.check_output([builder, folder], text=True).splitlines()
    if not lines:
        skip("clang 15 or later")
    return lines


@pytest.fixture(scope="module")
def cuda(driver_settings):
    """The library of fake_cuda.py. The machine of its device is a T4, so that none is probed."""
    machines = Path(os.environ["RHOCAST_HOME"]) / "machines"
    machines.mkdir(parents=True, exist_ok=True)
    t4 = (Path(__file__).parents[2] / "crates/machine/builtin/t4.toml").read_text()
    kept = machines / "cuda-fake-gpu-2c-1g.toml"
    kept.write_text(t4)
    with pytest.MonkeyPatch.context() as patch:
        for line in [*driver_settings, "FAKE_CUDA=devices=2"]:
            patch.setenv(*line.split("=", 1))
        import fake_cuda

        yield fake_cuda
    kept.unlink()
