"""The page that a person reads first."""

from collections import Counter

from .check import Check

ORIGINS = {
    "probe": "as it was probed in this run",
    "driver": "as its driver tells it. It was not probed, so nothing is predicted",
    "given": "which --machine named. It was not probed, and need not be this device",
}


def summary(check: Check) -> str:
    def number(value: float | None, scale: float = 1.0) -> str:
        return "unknown" if value is None else f"{value * scale:.3g}"

    rows = check.rows
    counts = Counter(row["status"] for row in rows)
    lines = ["# " + ", ".join(f"{counts[s]} {s}" for s in ("passed", "failed", "skipped")), ""]
    if check.machine:
        card, machine = check.gpu, check.machine
        lines += [f"On {check.options.device}: {card['name']}, with {card['driver']}."]
        lines += [f"Derived for {machine['name']}, {ORIGINS[machine['origin']]}.", ""]
    lines += ["| Race | ms | predicted | J | predicted | × PyTorch | × copy | Target |"]
    lines += ["|---|--:|--:|--:|--:|--:|--:|---|"]
    for row in (row for row in rows if "race" in row):
        predicted = row["answer"]["predicted"] if check.has_rates else {}
        found, sides = row["race"], [row["answer"]["measured"], predicted]
        cells = [row["name"], *(number(side.get("time_s"), 1e3) for side in sides)]
        cells += [number(side.get("energy_j")) for side in sides]
        cells += [number(found["PyTorch"]), number(found["copy"])]
        verdict = {True: "met", False: "missed", None: "not judged"}[found["met"]]
        target = f"{found['target']} × {found['against']}: {verdict}" if found["target"] else ""
        lines.append(f"| {' | '.join(cells)} | {target} |")
    lines.append("")
    for row in (row for row in rows if "windows" in row):
        lines += [
            "| NVML during a window | counter, W | × the first | polled, W |",
            "|---|--:|--:|--:|",
        ]
        for window in row["windows"]:
            cells = [number(window[key]) for key in ("counter_w", "ratio", "polled_w")]
            lines.append(f"| {window['method']} | {' | '.join(cells)} |")
        lines.append("")
    for row in rows:
        if row["status"] != "passed" or (row["step"] != "verify" and "race" not in row):
            lines.append(f"- {row['status']}: {row['step']} {row['name']}. {row.get('note', '')}")
    return "\n".join(lines) + "\n"
