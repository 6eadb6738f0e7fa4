"""Transformers' `generate`, token by token, with its own forward pass and with ours."""

import functools
import statistics
import time
from itertools import pairwise
from typing import Any

import torch
import transformers

import rhocast
from models.forward import table
from models.measure import own_compile_time
from models.zoo import LANGUAGE_MODELS, TOKENS, language_model

COLUMNS = (
    "weights | rhocast | Transformers | speed-up | over its f32 | same tokens | plans"
    " | forward pass | predicted | error"
)
NEW_TOKENS, RACED_TOKENS = 200, 24
PROMPT = "Describe how a compiler turns an array program into fast loops, step by step. " * 16


class Clock:
    """A streamer that notes when each token comes."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def _generate(
    model: Any, forward: Any, ids: Any, count: int
) -> tuple[Any, list[float], list[float]]:
    """The new tokens, and the seconds of each later one and of its forward pass."""
    clock, passes = Clock(), []

    @functools.wraps(forward)
    def timed(*args: Any, **kwargs: Any) -> Any:
        start, result = time.perf_counter(), forward(*args, **kwargs)
        passes.append(time.perf_counter() - start)
        return result

    model.forward = timed
    options = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False}
    tokens = model.generate(ids, attention_mask=torch.ones_like(ids), streamer=clock, **options)
    return tokens[0, -count:], [b - a for a, b in pairwise(clock.times[1:])], passes[1:]


def _rows(name: str, rounds: int) -> list[list[str]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODELS[name])
    ids, rows, plain_s = tokenizer(PROMPT, return_tensors="pt").input_ids[:, :TOKENS], [], []
    for label, dtype in {"f32": torch.float32, "bf16": torch.bfloat16}.items():
        torch._dynamo.reset()
        model = language_model(name, dtype)
        cache = model(ids).past_key_values
        cost = rhocast.predict(model, ids[:, :1], past_key_values=cache)
        forwards = torch.compile(model.forward, backend="rhocast"), model.forward
        with own_compile_time() as (_, plans):
            tokens = [_generate(model, it, ids, NEW_TOKENS)[0] for it in forwards]
        runs = [[_generate(model, it, ids, RACED_TOKENS) for it in forwards] for _ in range(rounds)]
        ours_s, pass_s, theirs_s = (
            statistics.median(it for pair in runs for it in pair[side][column])
            for side, column in [(0, 1), (0, 2), (1, 1)]
        )
        plain_s.append(theirs_s)
        rows.append(
            [
                name,
                label,
                *(f"{it * 1e3:.1f} ms" for it in (ours_s, theirs_s)),
                *(f"{it / ours_s:.2f}×" for it in (theirs_s, plain_s[0])),
                f"{(tokens[0] == tokens[1]).cumprod(0).sum()} of {NEW_TOKENS}",
                str(len(plans)),
                *(f"{it * 1e3:.1f} ms" for it in (pass_s, cost.time_s)),
                f"{cost.time_s / pass_s - 1:+.1%}",
            ]
        )
    return rows


def report(names: list[str], rounds: int) -> str:
    rows = (row for name in names if name in LANGUAGE_MODELS for row in _rows(name, rounds))
    return table(COLUMNS, rows)
