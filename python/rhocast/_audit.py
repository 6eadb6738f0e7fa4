"""The verdict on each directive in sources, build files and job scripts."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from rhocast import _native
from rhocast._answer import build

Verdict = Literal["admissible", "conditional", "excluded"]


@dataclass(frozen=True)
class Finding:
    """The verdict on one directive."""

    file: str
    line: int
    directive: str
    verdict: Verdict
    changes: Literal["results", "rounding"] | None
    """What it can change beside the time. Such findings come first."""
    why: str
    fix: str | None
    """The admissible replacement."""
    rule: str
    fails: list[int]
    """The tests that it fails: 1, a quantity of the hardware; 2, determinism."""
    whose: Literal["paper", "paper-class", "ours"]
    unresolved: bool
    """Whether something could not be resolved. The verdict is then conditional."""
    note: bool
    """Whether this is only a remark."""
    detail: str | None
    guard: str | None
    """The conditions, which could not be decided, under which it counts."""
    command: str | None
    """`FILE:LINE` of the command that uses it, if that is on another line."""
    macro: str | None
    """The macro that holds the directive. `file` and `line` are then those of its definition."""
    uses: list[str]
    """`FILE:LINE` of each use of that macro."""
    waiver: str | None


@dataclass(frozen=True)
class Audit:
    """What `audit` found."""

    verdict: Verdict
    """The worst among the findings."""
    findings: list[Finding]
    waived: list[Finding]
    files: int
    lines: int
    skipped: dict[str, str]
    """The files that were not read, each with the cause."""
    warnings: list[str]
    sarif: str = field(repr=False)
    """The same as a SARIF 2.1.0 log."""


def audit(
    *paths: str | os.PathLike[str],
    text: str | None = None,
    strict: bool = False,
    compiler: str | None = None,
    language: str | None = None,
    macros: Mapping[str, str | int | None] | None = None,
) -> Audit:
    """Audits files and folders together, and runs nothing that it reads.

    With `text`, that is audited instead, and one path may name it: `audit("k.c", text=source)`.
    `compiler` is the one behind `cc` and `mpicc`, and `language` replaces the guess from a name.
    `macros` gives each a value as `-D` does, or with None says that it is not defined, as `-U`.
    """
    if text is not None and len(paths) > 1:
        raise ValueError("a text can have only one name")
    names = [os.fspath(path) for path in paths]
    settings = [
        (name, value if value is None or isinstance(value, str) else f"{value:d}")
        for name, value in (macros or {}).items()
    ]
    report, sarif = _native.audit(names, text, strict, compiler, language, settings)
    fields = json.loads(report)
    skipped = {one["file"]: one["why"] for one in fields["skipped"]}
    return build(Audit, fields, skipped=skipped, sarif=sarif)
