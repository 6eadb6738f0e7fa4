"""One forward pass of each model, against eager mode, Inductor and ONNX Runtime."""

import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import onnxruntime
import torch

import rhocast
from models.measure import growth_of_memory, own_compile_time, race, seconds
from models.zoo import MODELS, with_length

COLUMNS = {
    "speed": "rhocast | eager | Inductor | ONNX Runtime | speed-up | predicted | error",
    "agreement": "graphs | operators left | difference | first call | our part | Inductor's"
    " | our part of new lengths",
    "memory": "rhocast | eager | ratio | predicted | error",
}
NEW_LENGTHS = (77, 200)


def _onnx(name: str, model: Any, inputs: tuple[Any, ...], folder: Path) -> Callable[[], object]:
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(model, inputs, path, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    feed = {it.name: x.numpy() for it, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)


def _case(name: str, rounds: int, folder: Path) -> tuple[float, dict[str, list[str]]]:
    """The speed-up over the fastest peer, and a row of each table."""
    torch._dynamo.reset()
    model, inputs = MODELS[name]()
    ours = torch.compile(model.eval(), backend="rhocast", fullgraph=True)
    inductor = torch.compile(lambda *it: model(*it), dynamic=False)
    calls = {
        "rhocast": lambda: ours(*inputs),
        "eager": lambda: model(*inputs),
        "Inductor": lambda: inductor(*inputs),
        "ONNX Runtime": _onnx(name, model, inputs, folder),
    }
    with own_compile_time() as (graphs, plans):
        first_s = seconds(calls["rhocast"])
    inductor_s, expected = seconds(calls["Inductor"]), model(*inputs)
    difference = (ours(*inputs) - expected).abs().max() / expected.abs().max()
    times, cost = race(calls, rounds), rhocast.predict(model, *inputs)
    ours_s, *peers = times.values()

    given = sum(it.nbytes for it in (*model.parameters(), *model.buffers(), *inputs))
    peak, eager_peak = (given + growth_of_memory(calls[it]) for it in ("rhocast", "eager"))
    lengths = []
    for count in NEW_LENGTHS if inputs[0].dtype == torch.int64 else ():
        with own_compile_time() as again:
            ours(*with_length(inputs, count))
        lengths.append(f"{sum(map(sum, again)):.2f} s")
    return min(peers) / ours_s, {
        "speed": [
            *(f"{it * 1e3:.1f} ms" for it in times.values()),
            f"{min(peers) / ours_s:.2f}×",
            f"{cost.time_s * 1e3:.1f} ms",
            f"{cost.time_s / ours_s - 1:+.1%}",
        ],
        "agreement": [
            str(len(graphs)),
            str(len(cost.left_out)),
            f"{difference:.0e}",
            *(f"{it:.2f} s" for it in (first_s, sum(graphs + plans), inductor_s)),
            ", ".join(lengths),
        ],
        "memory": [
            *(f"{it / 2**20:.0f} MiB" for it in (peak, eager_peak)),
            f"{peak / eager_peak:.2f}",
            f"{cost.memory_bytes / 2**20:.0f} MiB",
            f"{cost.memory_bytes / peak - 1:+.1%}",
        ],
    }


def table(columns: str, rows: Iterable[list[str]]) -> str:
    head = [f"| model | {columns} |", "|---" + "|--:" * (columns.count("|") + 1) + "|"]
    return "\n".join([*head, *(f"| {' | '.join(row)} |" for row in rows)])


def report(names: list[str], rounds: int, folder: Path) -> str:
    cases = {name: _case(name, rounds, folder) for name in names}
    gains = [gain for gain, _ in cases.values()]
    speed, *others = (
        table(columns, ([name, *rows[kind]] for name, (_, rows) in cases.items()))
        for kind, columns in COLUMNS.items()
    )
    mean = f"The geometric mean is {statistics.geometric_mean(gains):.2f}×."
    return "\n\n".join([speed, mean, *others])
