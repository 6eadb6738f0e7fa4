"""`reach`, on the OpenBLAS that NumPy ships and on kernels."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import skip

import rhocast


@pytest.fixture(scope="module")
def openblas():
    found = sorted((Path(np.__file__).parents[1] / "numpy.libs").glob("*openblas*"))
    if not found or platform.machine() != "x86_64":
        skip("a NumPy with OpenBLAS for x86-64")
    return found[0]


def reached(units):
    return [name for name, unit in units._asdict().items() if unit.reached]


def test_each_kernel_of_openblas_reaches_what_its_processor_has(openblas):
    found = rhocast.reach(openblas)
    assert found.architectures == ["x86-64"]
    assert found.warnings == []
    assert (found.units.vector.reached, found.units.fma.reached) == (True, True)
    assert found.units.fma.evidence == "disassembly"
    by_name = {function.name: function.units for function in found.functions}
    assert reached(by_name["dgemm_kernel_SANDYBRIDGE"]) == ["vector"]
    assert reached(by_name["dgemm_kernel_HASWELL"]) == ["vector", "fma"]
    assert by_name["sgemm_kernel_SKYLAKEX"].fma.degree > 0.5
    # Only the products of bf16 have code for AMX, in the builds that have them.
    assert all("sb" in name for name, units in by_name.items() if units.matrix.reached)


def test_a_function_of_openblas_has_the_fmas_that_objdump_lists(openblas):
    command = ["objdump", "--no-show-raw-insn", "--disassemble=dgemm_kernel_HASWELL", openblas]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    names = [line.split()[1] for line in listing.splitlines() if ":\t" in line]
    fused = sum(name.startswith("vfmadd") for name in names)
    found = rhocast.reach(openblas, function="^dgemm_kernel_HASWELL$")
    assert len(found.functions) == 1
    assert found.units.fma.why.startswith(f"{fused} of ")


def test_a_kernel_says_what_would_reach_a_unit():
    assert rhocast.reach("matmul", M=64, N=64, K=64).units.vector.degree == 1
    scalar = rhocast.compile("ik,kj->ij", realization="scalar")
    vector = scalar.reach(np.ones((64, 64)), np.ones((64, 64))).units.vector
    assert (vector.reached, vector.degree, vector.fix) == (False, 0, 'realization="derived"')


def test_a_file_is_held_against_a_machine(tmp_path):
    listing = tmp_path / "k.sass"
    listing.write_text("code for sm_80\nFunction : k\nHMMA.16816.F32 R4, R8, R12, R4 ;\n")
    assert rhocast.reach(listing, machine="a100").runs_on_machine
    found = rhocast.reach(str(listing), machine="h100")
    assert found.runs_on_machine is False
    assert "sm_90" in found.warnings[0]
    with pytest.raises(ValueError, match="no kernel"):
        rhocast.reach(listing, dtype="f16")
    with pytest.raises(ValueError, match="no such file"):
        rhocast.reach(tmp_path / "missing.so")
