import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

__all__ = [
    "VERSION",
    "CudaArray",
    "Derivation",
    "Kernel",
    "Plan",
    "Report",
    "audit",
    "command",
    "contract",
    "fit",
    "reach",
    "relabel_as_bfloat16",
    "split",
    "split_ceiling",
    "validate",
    "view",
]

VERSION: str

@final
class CudaArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def to_host(self) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...

@final
class Derivation:
    def predict(self) -> dict[str, Any]: ...
    def roofline(self) -> dict[str, Any]: ...
    def reach(self) -> dict[str, Any]: ...
    def explain(self) -> str: ...
    def emit(self, target: str, main: bool, autotune: bool) -> str: ...

@disjoint_base
class Kernel:
    def __new__(cls, text: str, settings: dict[str, Any], sizes: dict[str, Any]) -> Self: ...
    @property
    def name(self) -> str: ...
    def __call__(self, *arrays: Any, out: Any = None, **integers: int) -> Any: ...
    def _prepare(self) -> None: ...
    def _ceiling(self, name: str) -> int | None: ...
    def _derive(self, arrays: tuple[Any, ...], sizes: dict[str, Any]) -> Derivation: ...

@final
class Plan:
    def __new__(cls, path: str | os.PathLike[str], inputs: list[str]) -> Self: ...
    def fields(self) -> dict[str, Any]: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    def work(self, number: int, device: str | None) -> tuple[Any, ...]: ...
    def merge(
        self, outputs: list[str]
    ) -> tuple[list[tuple[Any, ...]], float | None, float | None, bool | None, list[str]]: ...
    def pack(self, shares: list[int], folder: str | os.PathLike[str]) -> Path: ...
    def replan(self, lost: list[int], on: list[str]) -> list[int]: ...

def audit(
    paths: list[str],
    text: str | None,
    strict: bool,
    compiler: str | None,
    language: str | None,
    macros: list[tuple[str, str | None]],
) -> tuple[str, str]: ...
def command(arguments: list[str]) -> int: ...

@final
class Report:
    @staticmethod
    def of(
        derivations: list[Derivation], name: str | None, values: list[int] | None, run: bool
    ) -> Report: ...
    @staticmethod
    def of_saved(subject: str | os.PathLike[str]) -> Report | None: ...
    def parts(self) -> tuple[str, str, list[tuple[str, str]], list[str]]: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...

def contract(
    subscripts: str, operands: tuple[Any, ...], out: Any, threads: int | None, device: object
) -> Any: ...
def fit(
    tables: Sequence[str | os.PathLike[str]],
    machine: str,
    changes: list[tuple[str, str]],
    credit: str | None,
    output: str | os.PathLike[str],
) -> dict[str, Any]: ...
def reach(
    subject: str | os.PathLike[str], functions: list[str], machine: str | None
) -> dict[str, Any] | None: ...
def relabel_as_bfloat16(capsule: object) -> object: ...
def split(
    kernel: str, request: dict[str, Any], settings: dict[str, Any], sizes: dict[str, Any]
) -> Plan: ...
def split_ceiling(
    kernel: str, name: str, request: dict[str, Any], settings: dict[str, Any], sizes: dict[str, Any]
) -> int | None: ...
def validate(
    kernels: list[str],
    seed: int,
    counts: tuple[int, int],
    longest_s: float,
    place: tuple[str | None, object],
    measurements: str | os.PathLike[str] | None,
) -> dict[str, Any]: ...
def view(array: object, name: str) -> NDArray[Any]: ...
