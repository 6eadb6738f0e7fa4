"""`rhocast.audit`."""

import json
from pathlib import Path

import pytest

import rhocast


def test_a_folder_gives_typed_findings(tmp_path: Path) -> None:
    (tmp_path / "build.sh").write_text("#!/bin/sh\ngcc -Ofast -c k.c\n")
    (tmp_path / "k.c").write_bytes(b"\0\1")
    result = rhocast.audit(tmp_path)
    [finding] = result.findings
    assert (result.verdict, finding.line, finding.directive) == ("excluded", 2, "-Ofast")
    assert finding.fails == [1, 2]
    assert result.skipped == {str(tmp_path / "k.c"): "it is a binary file"}
    assert json.loads(result.sarif)["runs"][0]["results"][0]["ruleId"] == finding.rule


def test_a_text_takes_the_options() -> None:
    command = "mpicc -O2 -c k.c"
    assert rhocast.audit(text=command).findings[-1].unresolved
    assert rhocast.audit(text=command, compiler="gcc").verdict == "admissible"
    assert rhocast.audit("b.sh", text=command, compiler="gcc", strict=True).verdict == "excluded"


def test_macros_decide_conditions() -> None:
    source = "#if defined(QUICK) || LANES > 4\n#pragma omp simd\n#endif\n"
    assert rhocast.audit("k.c", text=source, macros={"LANES": 4}).verdict == "excluded"
    assert rhocast.audit("k.c", text=source, macros={"LANES": 4, "QUICK": None}).findings == []


def test_bad_input_is_a_value_error(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="no such file"):
        rhocast.audit(tmp_path / "missing.c")
    with pytest.raises(ValueError, match="not a language"):
        rhocast.audit(text="x", language="cobol")
