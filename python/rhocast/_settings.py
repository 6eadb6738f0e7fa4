"""Keywords as the command line spells them. The extension checks them, as it does the command's."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

KernelSource = str | os.PathLike[str]
Keywords = tuple[dict[str, Any], dict[str, Any]]
"""The settings, and the sizes."""


def _dtype(dtype: object) -> str:
    return str(np.dtype(dtype) if isinstance(dtype, type) else dtype).removeprefix("torch.")


_SETTINGS: dict[str, Callable[[Any], object]] = {
    "dtype": _dtype,
    "threads": lambda threads: threads,
    "cold": bool,
    "machine": os.fspath,
    "set": lambda fields: [f"{path}={value}" for path, value in dict(fields).items()],
    "order": lambda order: order if isinstance(order, str) else ",".join(order),
    **dict.fromkeys(["realization", "numerics", "device", "launch", "target"], str),
}


def settings_of(keywords: Mapping[str, Any], *lists: str) -> Keywords:
    """Tells the settings from the sizes. Each of `lists` is a setting too, of one word."""
    spell = _SETTINGS | dict.fromkeys(lists, lambda word: [str(word)])
    given = {name: value for name, value in keywords.items() if name in spell and value is not None}
    sizes = {name: value for name, value in keywords.items() if name not in spell}
    return {name: spell[name](value) for name, value in given.items()}, sizes


def text_of(kernel: KernelSource) -> str:
    """With a folder in front, a path cannot be taken for a name or an einsum."""
    return os.path.join(os.curdir, kernel) if isinstance(kernel, os.PathLike) else kernel
