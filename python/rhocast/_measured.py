"""What a run took, and what the power sensors showed."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rhocast import _native
from rhocast._answer import build
from rhocast._prediction import Prediction
from rhocast._reach import Units


@dataclass(frozen=True)
class Measured:
    """The cost of one call. `None` means unknown."""

    time_s: float | None
    """The median of `samples_s`."""
    samples_s: list[float]
    power_w: float | None
    energy_j: float | None
    power_note: str | None
    """The sensors behind those, or why there are none."""
    emulated: bool = False


@dataclass(frozen=True)
class Verification:
    """How a result compares with the kernel's definition."""

    ok: bool | None
    """`None` if the check could not have failed."""
    method: Literal["bits", "bound"]
    elements: int
    checked: int
    error: float
    """Relative, against a computation in f64. It is NaN where there was none."""
    reference: Literal["definition", "scalar"] = "definition"
    """A program that is too long to evaluate is compared with its compiled plain loop nest."""


@dataclass(frozen=True)
class Run:
    """A prediction beside a verified, timed run, as in `rhocast run --json`."""

    predicted: Prediction
    measured: Measured
    prediction_error: float | None
    """(predicted − measured) / measured."""
    verified: Verification
    units: Units | None
    warnings: list[str]


@dataclass(frozen=True)
class Energy:
    """What the power sensors showed, as in `rhocast energy --json`. `None` means unknown."""

    power_w: float | None
    active_power_w: float | None
    """The mean while the devices were seen to be under load."""
    energy_j: float | None
    duration_s: float | None
    method: str | None
    devices: list[dict[str, Any]]
    warnings: list[str]
    warning_kinds: list[str]


def energy(
    work: Callable[[], object] | None = None, /, *, log: str | os.PathLike[str] | None = None
) -> Energy:
    """Reads every sensor of this machine while `work` is called once, or else a recorded `log`."""
    if work is not None and log is None:
        return build(Energy, _native.energy_during(work))
    if log is not None and work is None:
        return build(Energy, _native.energy_of_log(log))
    raise ValueError("energy takes either a function to call or log=")
