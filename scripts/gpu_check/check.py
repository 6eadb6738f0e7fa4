"""The commands of one run, each within its time, and what they found."""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# Reading the power takes 3 s of each run, so the steps that only verify go without.
NO_SENSOR = {"RHOCAST_NVML": os.devnull}

Row = dict[str, Any]
Checks = list[tuple[str, Callable[[], Row]]]


class Stopped(Exception):
    """A check that ended early. `said` is its command's output so far."""

    def __init__(self, why: str, said: str = "") -> None:
        super().__init__(why)
        self.said = said


class Failed(Stopped):
    """A check that did not pass."""


class Skipped(Stopped):
    """A check that could not be made."""


class Check:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.folder = options, scratch, Path(options.folder)
        self.deadline = time.monotonic() + options.seconds
        self.step = "start"
        self.rows: list[Row] = []
        self.gpu: Row = {}
        """What `rhocast doctor` says of the device."""
        self.machine: Row = {}
        """What the code is derived for: its `file`, its `name`, and its `origin`."""
        self.importing: subprocess.Popen[str] | None = None
        """The process that imports PyTorch for the first time."""
        self.copy_rate = 0.0

    @property
    def on(self) -> list[str]:
        return ["--device", self.options.device, "--machine", self.machine["file"]]

    @property
    def has_rates(self) -> bool:
        return bool(self.machine["origin"] != "driver")

    def left_s(self) -> float:
        return float(self.deadline - time.monotonic())

    @contextlib.contextmanager
    def started(
        self, *words: object, env: Mapping[str, str] = {}
    ) -> Iterator[subprocess.Popen[str]]:
        """A command in the background. In the end it is killed, with all that it has started."""
        command = [str(word) for word in words]
        if self.left_s() < 1:
            raise Skipped("the step's time was up")
        if not shutil.which(command[0]):
            raise Skipped(f"there is no {command[0]}")
        environment = {**os.environ, "RHOCAST_HOME": str(self.scratch / "home"), **env}
        pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as child:
            try:
                yield child
            finally:
                kill(child)

    def run(self, *words: object, limit: float = 60, env: Mapping[str, str] = {}) -> str:
        """What a command prints. It fails past its `limit`, and is skipped past the step's."""
        start, left = time.monotonic(), self.left_s()
        ending: type[Stopped] = Failed
        with self.started(*words, env=env) as child:
            try:
                said, complaint = child.communicate(timeout=min(limit, left))
            except subprocess.TimeoutExpired:
                kill(child)
                said, complaint = child.communicate()
                complaint += f"\nerror: stopped after {time.monotonic() - start:.0f} s"
                if left < limit:
                    ending, complaint = Skipped, complaint + ", when the step's time was up"
        took = f"exit {child.returncode} after {time.monotonic() - start:.1f} s"
        with (self.folder / "log.txt").open("a", encoding="utf-8") as log:
            shown = said[-4000:] if child.returncode else ""
            log.write(f"$ {shlex.join(map(str, words))}\n{shown}{complaint[-4000:]}\n[{took}]\n\n")
        if child.returncode != 0:
            raise ending(cause(f"{complaint}\n{said}") or took, said)
        return said

    def ask(self, command: str, *words: object, **how: Any) -> Any:
        """The JSON of one of rhocast's commands."""
        return json.loads(self.run(self.options.rhocast, command, "--json", *words, **how))

    def attempt(self, name: str, check: Callable[[], Row]) -> Row:
        """Makes one check, and keeps what comes of it."""
        try:
            found = {"status": "passed", **check()}
        except Skipped as why:
            found = {"status": "skipped", "note": str(why)}
        except Failed as why:
            found = {"status": "failed", "note": str(why)}
        except Exception as fault:
            found = {"status": "failed", "note": repr(fault)}
        row = {"step": self.step, "name": name, **found}
        self.rows.append(row)
        print(f"{row['status']:8}{self.step} {name}: {row.get('note', '')}", flush=True)
        return row

    def together(self, checks: Checks) -> None:
        """For checks whose times do not count. Most of their time is the host's."""
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(lambda check: self.attempt(*check), checks))

    def takes(self, kernel: str) -> bool:
        return not self.options.kernels or Path(kernel).stem in self.options.kernels

    def needs_cuda(self) -> None:
        if not self.options.device.startswith("cuda"):
            raise Skipped("it is for CUDA")

    def write(self, name: str, text: str) -> None:
        aside = self.folder / f".{name}"
        aside.write_text(text, encoding="utf-8")
        aside.replace(self.folder / name)


def kill(child: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def cause(output: str) -> str:
    """The line that tells why a command failed. Python's is the last, and rhocast's the first."""
    lines = [line.strip() for line in output.splitlines() if not line.startswith(("{", " "))]
    telling = [line for line in lines if "error" in line.lower() or line.startswith("wrong:")]
    return (telling or [""])[-1 if "Traceback" in output else 0]
