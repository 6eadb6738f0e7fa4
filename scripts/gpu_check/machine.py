"""The machine that the code is derived for, and how well the model predicts it."""

import json
import math

from .check import NO_SENSOR, Check, Row, Skipped


def identify(check: Check) -> Row:
    """Finds the device. Until a probe succeeds, its machine is what its driver tells."""
    answer = check.ask("doctor", "--device", check.options.device, limit=120)
    check.gpu, given = answer["gpu"], check.options.machine
    if given:
        check.ask("machine", given)
        check.machine = {"file": given, "name": given, "origin": "given"}
    else:
        file = check.scratch / "unprobed.toml"
        file.write_text(check.gpu["unprobed_machine"], encoding="utf-8")
        check.machine = {"file": str(file), "name": check.gpu["name"], "origin": "driver"}
    return {"note": answer["device"], "answer": answer}


def probe(check: Check) -> None:
    def measure() -> Row:
        file = check.folder / "machine.toml"
        found = check.ask("probe", "--device", check.options.device, "-o", file, limit=120)
        check.machine = {"file": str(file), "name": check.gpu["name"], "origin": "probe"}
        check.copy_rate = found["memory"]["copy"]["value"]
        peak = found["peak"]["f32"]["value"]
        return {"note": f"{peak / 1e9:.0f} GFLOP/s in f32, copy {check.copy_rate / 1e9:.0f} GB/s"}

    check.attempt("machine.toml", measure)


def validate(check: Check) -> None:
    def suite() -> Row:
        if not check.has_rates:
            raise Skipped("the device was not probed")
        cases, longest = (2, 1e-4) if check.options.small else (40, 0.01)
        how = ["--seed", 1, "--cases", cases, "--rounds", 2, "--longest", longest]
        found = check.ask("validate", *how, *check.on, limit=math.inf, env=NO_SENSOR)
        check.write("validate.json", json.dumps(found, indent=1))
        errors = f"{found['median_error']:.1%} at the median, {found['p90_error']:.1%} at the 90th"
        return {"note": f"off by {errors} percentile"}

    check.attempt("a random suite", suite)
