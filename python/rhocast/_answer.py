"""The extension's answers, which have the keys of the command's JSON, as typed objects."""

import functools
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

_hints: Callable[[Any], dict[str, Any]] = functools.cache(get_type_hints)


def build(kind: type[T], answer: Mapping[str, Any], **others: Any) -> T:
    """Takes each field of `kind` from `others`, or else from the key of its name."""
    fields = _hints(kind).items()
    found = {
        name: _value(hint, answer[name])
        for name, hint in fields
        if name in answer and name not in others
    }
    return kind(**found, **others)


def _value(hint: Any, value: Any) -> Any:
    if isinstance(hint, types.UnionType):
        hint = get_args(hint)[0]
    if isinstance(value, list):
        return [_value(get_args(hint)[0], item) for item in value]
    return build(hint, value) if isinstance(value, dict) and get_origin(hint) is None else value
