"""`rhocast energy`, and the ways of reading NVML.

On some cards, polling the energy counter or the instant power loses about half of the counted
energy (https://github.com/ml-energy/zeus/issues/181). So under one steady product, the counter is
read at the ends of six windows, which hold: nothing, a poll of `nvmlDeviceGetPowerUsage`, `rhocast
energy`, a poll of the counter, a poll of the instant power, and nothing again. rhocast's figure
must be within 10% of the first and last windows', unless those two differ by more. `RHOCAST_NVML`
names the library here too.
"""

import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from .cases import RACES
from .check import NO_SENSOR, Check, Failed, Row, Skipped, cause
from .nvml import Card

# The counter moves each 100 ms, so a window is good to 3%. rhocast takes none under 2 s.
WINDOW_S, SMALL_WINDOW_S, LEAST_WINDOW_S = 3.5, 1.0, 2.5
POLL_S = 1 / 50
# The driver's power is the mean of the last second.
SETTLE_S = 2.0
BUSY_PERCENT = 50
# The load is compiled and verified in this time. It serves where a card does not tell its use.
START_S = 8.0
TOLERANCE = 0.1


def energy(check: Check) -> None:
    # A product in f32 keeps every core busy, and has long calls.
    product = next(entry for entry in RACES if entry.dtype == "f32")
    load = [*product.words(check.options.small).split(), *check.on]

    def of_a_command() -> Row:
        command = ["env", *(f"{name}={value}" for name, value in NO_SENSOR.items())]
        command += [check.options.rhocast, "compare", *load, "--b=--launch stream", "--rounds=4"]
        found = check.ask("energy", "--", *command)
        if found["energy_j"] is None:
            raise Skipped(" ".join(found["warnings"]))
        note = f"{found['energy_j']:.3g} J in {found['duration_s']:.3g} s, {found['method']}"
        return {"note": note, "answer": found}

    def methods() -> Row:
        card = Card(check.gpu["pci_address"])
        endless = ["compare", *load, "--b=--launch stream", "--rounds=1000"]
        with check.started(check.options.rhocast, *endless, env=NO_SENSOR) as child:
            settle(check, card, child)
            windows, said = compare(check, card)
            require_running(child)
        return judge(windows, said)

    check.attempt("of a command", of_a_command)
    check.attempt("NVML's methods under a steady load", methods)


def settle(check: Check, card: Card, load: subprocess.Popen[str]) -> None:
    """Waits until the card has been busy for a while without a break."""
    start = idle_at = time.monotonic()
    while (now := time.monotonic()) - idle_at < SETTLE_S:
        require_running(load)
        if check.left_s() < 1:
            raise Skipped("the step's time was up before NVML showed the load")
        percent = card.percent_busy()
        if now - start < START_S if percent is None else percent < BUSY_PERCENT:
            idle_at = now
        time.sleep(0.2)


def require_running(load: subprocess.Popen[str]) -> None:
    if load.poll() is not None:
        raise Failed(f"the load ended early: {cause(load.communicate()[1])}")


def compare(check: Check, card: Card) -> tuple[list[Row], Any]:
    """The counter is read at each window's ends. The last repeats the first, to show drift."""
    seconds = SMALL_WINDOW_S if check.options.small else WINDOW_S
    its_seconds, said = max(seconds, LEAST_WINDOW_S), {}
    if check.left_s() < 5 * seconds + its_seconds + 1:
        raise Skipped("the step's time was up")

    def polling(read: Callable[[], float | None], is_power: bool = True) -> float | None:
        start, values = time.monotonic(), list[float | None]()
        while (now := time.monotonic() - start) < seconds:
            values.append(read())
            time.sleep(POLL_S - now % POLL_S)
        known = [value for value in values if value is not None]
        return statistics.mean(known) if known and is_power else None

    def rhocast() -> None:
        said.update(check.ask("energy", "--", "sleep", its_seconds))

    def window(method: str, between: Callable[[], float | None]) -> Row:
        first, start = card.counter_j(), time.monotonic()
        polled_w = between()
        last, took = card.counter_j(), time.monotonic() - start
        counter_w = None if first is None or last is None else (last - first) / took
        return {"method": method, "counter_w": counter_w, "polled_w": polled_w}

    windows = [
        window("nothing", lambda: time.sleep(seconds)),
        window("PowerUsage at 50 Hz", lambda: polling(card.usage_w)),
        window("`rhocast energy`", rhocast),
        window("the counter at 50 Hz", lambda: polling(card.counter_j, is_power=False)),
        window("instant power at 50 Hz", lambda: polling(card.instant_w)),
        window("nothing again", lambda: time.sleep(seconds)),
    ]
    first = windows[0]["counter_w"]
    for row in windows:
        row["ratio"] = row["counter_w"] / first if first and row["counter_w"] is not None else None
    cards = [device for device in said["devices"] if device["name"].startswith("nvidia")]
    names = (f" {card.index()}", f" {check.gpu['pci_address']}")
    own = [device for device in cards if len(cards) == 1 or device["name"].endswith(names)]
    return windows, own[0] if own else None


def judge(windows: list[Row], said: Any) -> Row:
    """rhocast must agree with the undisturbed counter, or with PowerUsage where there is none."""
    ends = [windows[at]["counter_w"] for at in (0, -1)]
    wanted = ends if all(ends) else [windows[1]["polled_w"]]
    found = {"windows": windows, "answer": said}
    if not all(wanted):
        return {**found, "status": "skipped", "note": "NVML tells neither energy nor power"}
    if said is None or said["power_w"] is None:
        return {**found, "status": "failed", "note": "`rhocast energy` has no figure for the card"}
    least, most = min(wanted), max(wanted)
    note = f"`rhocast energy` says {said['power_w']:.3g} W, and NVML {least:.3g} to {most:.3g} W"
    if most > (1 + TOLERANCE) * least:
        return {**found, "status": "skipped", "note": f"{note}: the load was not steady"}
    agrees = (1 - TOLERANCE) * least <= said["power_w"] <= (1 + TOLERANCE) * most
    return {**found, "status": "passed" if agrees else "failed", "note": note}
