"""A model's program and its cost, as text."""

import re
import textwrap
from typing import Any

from torch.fx import Node

from rhocast._prediction import words
from rhocast.torch._cost import Model, layer_of, operator_of
from rhocast.torch._memory import Launch

WIDTH = 100


def explanation(model: Model) -> str:
    launches = [step for step in model.steps if isinstance(step, Launch)]
    names: dict[str, str] = {}
    for launch in launches:
        names.setdefault(launch.kernel.text, f"step{len(names) + 1}")
    cost = model.prediction
    low, high = (words(end, "s") for end in (cost.time_low_s, cost.time_high_s))
    rows = {
        "derived for": model.setting,
        "graphs": str(model.graphs),
        "kernels": f"{len(names)}, in {len(launches)} calls",
        "work": words(cost.flops, "FLOP"),
        "memory": words(cost.memory_bytes, "B") + ", which does not fit" * (cost.fits is False),
        "predicted": f"{words(cost.time_s, 's')} (90%: {low} to {high}), bound by {cost.bound}",
    }
    left = [
        textwrap.fill(line, WIDTH, initial_indent="  ", subsequent_indent="    ")
        for line in cost.left_out
    ]
    kernels = [
        textwrap.indent(text.replace("kernel step", f"kernel {name}", 1), "  ").rstrip()
        for text, name in names.items()
    ]
    sections = [
        f"{words(cost.time_s, 's')} predicted",
        "\n".join(f"  {name:<13}{value}" for name, value in rows.items()),
        "Left out: what rhocast does not run, or cannot price",
        "\n".join(left) or "  nothing",
        "Time: modelled, with the layers that are alike taken together",
        _layers(model),
        "Kernels: `rhocast.explain` takes the text of each, and shows its loops",
        *kernels,
        "Calls: in order, with temporaries named by their offsets in the memory that they share",
        "\n".join(_call(step, names, model.names) for step in model.steps),
    ]
    return "\n\n".join(sections) + "\n"


def _layers(model: Model) -> str:
    alike: dict[str, list[Any]] = {}
    for part in model.prediction.parts:
        alike.setdefault(re.sub(r"(?<=\.)\d+\b", "*", part.title), []).append(part)
    lines = []
    for title, parts in alike.items():
        time_s, bound = sum(it.time_s for it in parts), max(parts, key=lambda it: it.time_s).bound
        share = time_s / model.prediction.time_s
        lines.append(f"  {words(time_s, 's'):>9} {share:4.0%}  {title}; bound by {bound}")
    return "\n".join(lines)


def _call(step: Any, kernels: dict[str, str], names: dict[Node, str]) -> str:
    def named(places: list[Any]) -> str:
        return ", ".join(
            names.get(it, it.name) if isinstance(it, Node) else f"@{it}" for it in places
        )

    if not isinstance(step, Launch):
        node = step[0]
        call = f"{node.name} = {operator_of(node)}({named(node.all_input_nodes)})"
        return f"  {call}  # {layer_of(node)}, in PyTorch"
    taken = len(step.places) - step.kernel.results
    results = f"{named(step.places[taken:])} = " * (step.kernel.results > 0)
    return f"  {results}{kernels[step.kernel.text]}({named(step.places[:taken])})  # {step.layer}"
