"""Timing and memory, in one process."""

import ctypes
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from rhocast.torch import _backend, _piece

# Each library's idle threads spin for some milliseconds, on the cores that the next one needs.
PAUSE_S = 0.1


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds. They take turns, and each timed call follows one of its own."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(PAUSE_S)
            call()
            times[name].append(seconds(call))
    return {name: statistics.median(own) for name, own in times.items()}


@contextmanager
def own_compile_time() -> Iterator[tuple[list[float], list[float]]]:
    """The back end's seconds for taking each ATen graph, and for making each plan."""
    spent: tuple[list[float], list[float]] = [], []
    places: list[tuple[Any, str]] = [(_backend, "graph_of"), (_piece.Piece, "_compiled")]
    originals = [getattr(owner, name) for owner, name in places]

    def timed(function: Any, times: list[float]) -> Any:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*arguments)
            finally:
                times.append(time.perf_counter() - start)

        return call

    for (owner, name), function, times in zip(places, originals, spent, strict=True):
        setattr(owner, name, timed(function, times))
    yield spent
    for (owner, name), function in zip(places, originals, strict=True):
        setattr(owner, name, function)


def _resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def growth_of_memory(call: Callable[[], object]) -> int:
    """How far a call raises the resident set. A new thread has none of the memory that is kept."""

    def work() -> None:
        with torch.no_grad():
            call()

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, thread = _resident("VmRSS"), threading.Thread(target=work)
    thread.start()
    thread.join()
    return _resident("VmHWM") - before
