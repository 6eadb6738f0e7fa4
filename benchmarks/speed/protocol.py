"""Paired, counterbalanced timing."""

import ctypes
import statistics
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

Call = Callable[[], object]


@dataclass(frozen=True)
class Protocol:
    """In each round every contender warms up and gives the median of its samples."""

    rounds: int
    warm_up_s: float
    samples: int
    sample_s: float

    def race(self, calls: Mapping[str, Call], brief: Container[str] = ()) -> dict[str, list[float]]:
        """Each contender's seconds a call, round by round. Every other round runs in reverse.

        Those in `brief` get the quick protocol's windows.
        """
        times: dict[str, list[float]] = {name: [] for name in calls}
        for number in range(self.rounds):
            for name in list(calls)[:: -1 if number % 2 else 1]:
                times[name].append((QUICK if name in brief else self).turn(calls[name]))
        return times

    def turn(self, call: Call) -> float:
        """The seconds of a call in one round."""
        _wait_for_idle_threads()
        each = _window(call, self.warm_up_s)
        if each > 2 * self.warm_up_s:
            # Nothing of so long a call stays in a cache, so the warm-up was a sample already.
            return each
        samples = min(self.samples, max(1, round(self.samples * self.sample_s / each)))
        return statistics.median(_window(call, self.sample_s) for _ in range(samples))


FULL = Protocol(rounds=4, warm_up_s=0.2, samples=7, sample_s=0.03)
QUICK = Protocol(rounds=4, warm_up_s=0.02, samples=3, sample_s=0.01)
# For two contenders that differ by a few percent, which many short turns tell best.
ALTERNATING = Protocol(rounds=12, warm_up_s=0.01, samples=3, sample_s=0.008)


def contenders(peers: Mapping[str, Call]) -> dict[str, Call]:
    """The peers that could be the fastest: those within twice its time in one short turn each."""
    times = {name: QUICK.turn(call) for name, call in peers.items()}
    return {name: call for name, call in peers.items() if times[name] <= 2 * min(times.values())}


def keep_freed_memory() -> None:
    """Lets a peer that allocates its result find its last call's pages, and not fault them in."""
    trim_threshold, mmap_max = -1, -4
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


def _window(call: Call, seconds: float) -> float:
    """The mean time of the calls that fill a window. The clock is read ever more rarely."""
    start, calls, batch = time.perf_counter(), 0, 1
    while True:
        for _ in range(batch):
            call()
        calls += batch
        elapsed = time.perf_counter() - start
        if elapsed >= seconds:
            return elapsed / calls
        batch = max(1, min(calls, int((seconds - elapsed) * calls / elapsed)))


def _wait_for_idle_threads() -> None:
    """A library's workers spin for a while after a call, and would take cores from the next one."""
    for _ in range(200):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return
