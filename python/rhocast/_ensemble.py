"""One kernel over unlike machines."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rhocast import _native
from rhocast._answer import build
from rhocast._settings import KernelSource, Keywords, settings_of, text_of

File = str | os.PathLike[str]
Files = File | Iterable[File] | Mapping[str, File]
"""One file, several in the order of the kernel's arrays, or each by the name of its array."""
Devices = File | Iterable[File] | Mapping[str, int]
"""Each of `"h100"`, `"h100:4"`, a machine file or an ensemble file; or machines with counts."""


class Share(NamedTuple):
    """A stretch of the axis on one device, with its predicted cost."""

    number: int
    device: int
    """The position of its device in the ensemble."""
    machine: str
    start: int
    steps: int
    """`count` in the command's JSON."""
    time_s: float
    energy_j: float | None
    memory_bytes: int
    room_bytes: int | None
    """The memory that the device has for it."""
    interpolated: bool
    """Whether its cost was read off a curve through those of other shares."""


class Worked(NamedTuple):
    """A share that has been run, with what was measured."""

    share: Share
    file: Path
    was_done: bool
    """Whether its result was there already, so that nothing was written now."""
    ran_on: str
    time_s: float | None
    is_warm: bool
    """Whether that is the median of warm calls. A long share is called once."""
    energy_j: float | None
    warnings: list[str]
    verified: bool | None
    """`True` if its result was found right, by a check that could have failed."""


class Merged(NamedTuple):
    """What the shares of a plan took."""

    shares: list[Worked]
    time_s: float | None
    """That of the busiest device."""
    energy_j: float | None
    """What workers drew at the same time on one sensor counts once."""
    verified: bool | None
    """`True` if every share and their join were found right, by checks that could have failed."""
    warnings: list[str]


class Plan:
    """Who takes which share. `split` makes one, and `Plan(path)` reads one that was saved."""

    axis: str | None
    numerics: Literal["exact", "relaxed"]
    """Under "exact", the merged results have the bits of a single run."""
    time_s: float
    energy_j: float | None
    shares: list[Share]
    equal_time_s: float | None
    """The time of equal shares, if they fit. A plan's file does not keep it."""
    single: tuple[str, float] | None
    """The fastest machine that holds the whole problem, and its time. Nor does it keep this."""
    warnings: list[str]

    def __init__(self, path: File, inputs: Files = ()) -> None:
        """`inputs` says where input files are now, if they have moved."""
        self._adopt(_native.Plan(path, _words(inputs, "=")))

    def __repr__(self) -> str:
        return f"Plan(axis={self.axis!r}, time_s={self.time_s:.3g}, {len(self.shares)} shares)"

    def _adopt(self, plan: _native.Plan) -> None:
        self._plan = plan
        answer = plan.summary()
        self.shares = [_share(share) for share in answer["shares"]]
        self.single = answer["single"] and (answer["single"]["machine"], answer["single"]["time_s"])
        for name in ("axis", "numerics", "time_s", "energy_j", "equal_time_s", "warnings"):
            setattr(self, name, answer[name])

    def save(self, path: File) -> None:
        """Writes a new plan, with the hashes of its inputs, and launcher scripts beside it.

        Files must give all of its inputs, or none. It is refused where another plan has finished
        shares.
        """
        self._plan.save(path)

    def work(self, share: int, *, device: str | None = None) -> Worked:
        """Runs a share of a saved plan and writes its result, unless that is there already."""
        return _worked(self._plan.work(_number(share), device))

    def merge(self, out: Files = ()) -> Merged:
        """Checks the results of all shares, and joins them into .npy or .safetensors files."""
        answer = self._plan.merge(_words(out, "="))
        shares = [_worked({"was_done": True} | share) for share in answer["shares"]]
        return build(
            Merged, answer | answer["measured"], shares=shares, verified=answer["verified"]["ok"]
        )

    def pack(self, shares: Iterable[int], folder: File) -> Path:
        """Copies the plan with the slices of input that these shares read, and gives its path."""
        return self._plan.pack([_number(share) for share in shares], folder)

    def replan(self, lost: Iterable[int], *, on: Devices = ()) -> list[Share]:
        """Plans what the devices of the shares `lost` have not finished over the others and `on`.

        It rewrites the plan's file, and gives the new shares.
        """
        new = self._plan.replan([_number(share) for share in lost], _words(on, ":"))
        self._adopt(self._plan)
        return [share for share in self.shares if share.number in new]


def split(
    kernel: KernelSource,
    /,
    *,
    on: Devices,
    inputs: Files = (),
    axis: str | None = None,
    granule: int | None = None,
    objective: Literal["time", "energy"] = "time",
    deadline: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Plan:
    """Shares a kernel out so that all devices finish together. Nothing is compiled or run.

    It takes sizes, `dtype`, `threads`, `realization` and `numerics` as `compile` does. `deadline`
    is in seconds. A problem that fits nowhere raises `MemoryError`, with a size that does.
    """
    request = _request(on, inputs, axis, granule, objective, deadline, seed)
    plan = Plan.__new__(Plan)
    plan._adopt(_native.split(text_of(kernel), request, _settings(options)))
    return plan


def split_ceiling(
    kernel: KernelSource, name: str, /, *, on: Devices, axis: str | None = None, **options: Any
) -> int | None:
    """The largest value of the size `name` that the devices can hold together.

    It is 0 if they hold none, and `None` if some machine's capacity is not known.
    """
    request = _request(on, (), axis, None, "time", None, 0)
    return _native.split_ceiling(text_of(kernel), name, request, _settings(options))


def _request(on: Devices, inputs: Files, *others: Any) -> dict[str, Any]:
    names = ("axis", "granule", "objective", "deadline", "seed")
    request = dict(zip(names, others, strict=True))
    return request | {"on": _words(on, ":"), "inputs": _words(inputs, "=")}


def _settings(options: dict[str, Any]) -> Keywords:
    if options.keys() & {"machine", "set", "device"}:
        raise ValueError("a split takes its machines from `on`; an ensemble file can change them")
    return settings_of(options)


def _words(items: Files | Devices, separator: str) -> list[str]:
    """As the command line spells them."""
    if isinstance(items, str | os.PathLike):
        return [os.fspath(items)]
    if isinstance(items, Mapping):
        return [f"{key}{separator}{value}" for key, value in items.items()]
    return [os.fspath(item) for item in items]


def _number(share: int) -> int:
    if share < 0:
        raise ValueError(f"the plan has no share {share}")
    return share


def _share(answer: dict[str, Any]) -> Share:
    return build(Share, answer, number=answer["share"], steps=answer["count"])


def _worked(answer: dict[str, Any]) -> Worked:
    measured, verified = answer["measured"], answer["verified"]["ok"]
    own = {"share": _share(answer), "file": Path(answer["file"]), "is_warm": measured["warm"]}
    return build(Worked, answer | measured, verified=verified, **own)
