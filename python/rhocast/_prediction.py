"""The cost of a call, before anything runs."""

import html
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rhocast._answer import build


class Part(NamedTuple):
    """The modelled time of one stage, of the packing of one operand, or of one layer of a model."""

    title: str
    time_s: float
    core_s: float
    """What it would take with all its data in L1."""
    transfer_s: float
    """What moving its data would take alone."""
    bound: str


class Advice(NamedTuple):
    """A stage that costs far more than necessary, and why."""

    stage: str
    message: str
    spelling: list[str]
    """Statements to write instead, if there are any. They round differently."""


class Roof(NamedTuple):
    """The roof that one level's bandwidth sets."""

    source: str
    """Such as `L2` or `memory`."""
    bandwidth: float
    ridge: float
    """The FLOP per byte at which it meets the peak."""
    intensity: float | None
    """The kernel's FLOP per byte from here or beyond, unless no bytes come from there."""
    attainable: float


@dataclass(frozen=True)
class Roofline:
    """A kernel under its machine's ceilings. Rates are in FLOP/s."""

    peak: float
    attainable: float
    gain_over_scalar: float | None
    """The most that can be gained over the plain loop nest."""
    roofs: list[Roof]
    emulated: bool = False
    """Whether the peak and the bandwidths are artifacts of an emulator."""


@dataclass(frozen=True)
class Prediction:
    """The modelled cost of one call, as in `rhocast predict --json`. `None` means unknown."""

    flops: int
    """A fused multiply-add counts as two."""
    time_s: float
    time_low_s: float
    """With `time_high_s`, a 90% interval."""
    time_high_s: float
    power_w: float | None
    energy_j: float | None
    power_source: str | None
    """`measured` by an earlier `rhocast run`, `modelled` from energy terms, or `declared`."""
    memory_bytes: int
    """All arrays and scratch."""
    fits: bool | None
    """Whether the machine has that much memory."""
    bound: str
    """The resource that limits the time."""
    traffic_bytes: dict[str, float | None]
    """The bytes read into each cache: `L1`, `L2` and `L3`."""
    parts: list[Part]
    """Where the time goes. These and `overhead_s` add up to `time_s`."""
    overhead_s: float
    """Calling, forking and joining, or launching."""
    least_s: float | None = None
    """On a CPU, the lower bound, from the needed arithmetic and the bytes that must move."""
    roofline_s: float | None = None
    """On a CPU, that arithmetic at the FMA peak, or all those bytes from one level."""
    advice: list[Advice] = field(default_factory=list)
    """The stages that cost far more than necessary."""
    cold: bool = False
    """Whether the arrays are taken to be in no cache. Otherwise a call on them came just before."""
    assumed: list[str] = field(default_factory=list)
    """Where the time depends on the data, what that was taken to be."""
    reached: float | None = None
    """On a GPU, the fraction of the time in which its matrix units would work at their peak."""
    basis: str | None = None
    """On a GPU, what the prediction rests on."""
    borrowed: dict[str, str | None] = field(default_factory=dict)
    """Each field that a GPU lacks for this prediction, with the built-in machine that lends it."""
    left_out: list[str] = field(default_factory=list)
    """For a PyTorch model, the operators whose time is not in `time_s`, and why."""

    def _repr_html_(self) -> str:
        low, high = (words(end, "s") for end in (self.time_low_s, self.time_high_s))
        misfit = ", which does not fit" if self.fits is False else ""
        rows = [
            ("time", f"{words(self.time_s, 's')} (90%: {low} to {high})"),
            ("bound by", self.bound),
            ("caches", "cold" if self.cold else "warm"),
            ("power", words(self.power_w, "W")),
            ("energy", words(self.energy_j, "J")),
            ("memory", words(self.memory_bytes, "B") + misfit),
            ("work", words(self.flops, "FLOP")),
            *(("assumed", sentence) for sentence in self.assumed),
            *(("left out", sentence) for sentence in self.left_out),
            *([("basis", self.basis)] if self.basis else []),
            *(("advice", " ".join([it.message, "; ".join(it.spelling)])) for it in self.advice),
            *((part.title, words(part.time_s, "s")) for part in self.parts),
        ]
        cells = (f"<tr><th>{html.escape(a)}</th><td>{html.escape(b)}</td></tr>" for a, b in rows)
        return f"<table><caption>Modelled, for one call</caption>{''.join(cells)}</table>"


def prediction_of(summary: dict[str, Any]) -> Prediction:
    return build(Prediction, summary | summary["predicted"] | summary["breakdown"])


def words(value: float | None, unit: str) -> str:
    """Three digits, and a decimal prefix on the unit."""
    if value is None:
        return "unknown"
    prefixes = ["n", "µ", "m", "", "k", "M", "G", "T", "P", "E"]
    power = min(max(int(f"{value:.2e}".partition("e")[2]) // 3, -3), 6)
    return f"{value / 1000**power:.3g} {prefixes[power + 3]}{unit}"
