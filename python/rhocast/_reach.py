"""The execution units that code reaches."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class UnitReach(NamedTuple):
    """What is known of one unit. What is not known is `None`."""

    reached: bool | None
    degree: float | None
    """From 0 to 1: its fraction of the arithmetic instructions, or of the cycles in a profile."""
    evidence: Literal["profiler", "disassembly", "construction"] | None
    """An instruction that disassembly finds may never run."""
    why: str | None = None
    """The proof, or the cause."""
    fix: str | None = None
    """For a kernel of rhocast's: what would reach it."""
    width_bits: int | None = None
    """For a CPU's vector unit: the widest register that its arithmetic uses."""


class Units(NamedTuple):
    """What is known of each unit."""

    vector: UnitReach
    fma: UnitReach
    matrix: UnitReach


class FunctionReach(NamedTuple):
    """What one function, kernel or profiled launch reaches."""

    name: str
    architecture: str | None
    units: Units


@dataclass(frozen=True)
class Reach:
    """What `reach` found."""

    units: Units
    """Over all of `functions`."""
    functions: list[FunctionReach] = field(repr=False)
    architectures: list[str]
    """All that there is code for, such as "x86-64" and "sm_90"."""
    runs_on_machine: bool | None
    """Whether any of a file's code runs on the machine that was given."""
    warnings: list[str]
