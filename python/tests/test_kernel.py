"""rhocast.compile, predict, explain and emit, and the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import LAYOUTS, assert_same, whole

import rhocast

UPDATE = """kernel update(x: f32[N], scale: f32[], y: inout f32[N]) -> total: f32[] {
  y[i] += scale * x[N-1-i]
  total = sum(i: y[i])
}"""
PREFIX = """kernel prefix(x: f32[N], last: 0..=N-1) -> total: f32[] {
  total = sum(i <= last: x[i])
}"""
TWO = """kernel two(x: f32[N]) -> double: f32[N], square: f32[N] {
  double[i] = 2 * x[i]
  square[i] = x[i] * x[i]
}"""


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "rhocast", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


def test_sizes_left_out_come_from_each_call(rng):
    kernel = rhocast.compile("matmul", K=4)
    for rows in (3, 0, 5, 3):
        a, b = whole(rng, (rows, 4)), whole(rng, (4, 2))
        assert_same(kernel(a, b), a @ b)
        assert kernel.predict().flops == 2 * rows * 4 * 2
    with pytest.raises(ValueError, match=r"K=4.*K=5"):
        kernel(whole(rng, (3, 5)), whole(rng, (5, 2)))


def test_a_prediction_is_for_the_last_calls_integers():
    kernel, x = rhocast.compile(PREFIX, last=500), np.ones(1000, "f4")
    for given, last in [({"last": 9}, 9), ({}, 500), ({"last": 99}, 99)]:
        kernel(x, **given)
        assert kernel.predict() == rhocast.predict(PREFIX, x, last=last)
        assert kernel.explain() == rhocast.explain(PREFIX, x, last=last)
    with pytest.raises(ValueError, match="last"):
        kernel(x, last=1000)
    flops = [kernel.predict(**sizes).flops for sizes in ({}, {"last": 4}, {"N": 2000})]
    assert flops == [100, 5, 501]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(rng, layout):
    a, b = whole(rng, (5, 7)), whole(rng, (7, 3))
    assert_same(rhocast.compile("matmul")(LAYOUTS[layout](a), LAYOUTS[layout](b)), a @ b)


def test_arrays_may_be_given_by_name(rng):
    kernel, a, b = rhocast.compile("matmul"), whole(rng, (3, 4)), whole(rng, (4, 2))
    assert_same(kernel(B=b, A=a), a @ b)
    assert_same(kernel(a, B=b, out=np.empty((3, 2), "f4")), a @ b)
    assert kernel.predict(B=a.T, A=a) == kernel.predict(a, a.T)
    assert rhocast.compile(PREFIX)(last=1, x=a[0]) == a[0, :2].sum()
    for arrays, keywords, message in [
        ((), {"B": b}, r"takes the arrays \(A, B\), but A is missing"),
        ((a, b), {"A": a}, "A is given by position and by name"),
        ((a, b, b), {}, "but was given 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            kernel(*arrays, **keywords)


def test_a_kernel_may_be_a_file_or_an_einsum(tmp_path, rng):
    path = tmp_path / "two"
    path.write_bytes(b"\xef\xbb\xbf" + TWO.replace("\n", "\r\n").encode())
    x = whole(rng, 5)
    assert_same(rhocast.compile(path)(x)[1], x * x)
    square = rhocast.compile("i,i->i", i=5)
    for dtype in ("f4", "f8"):
        assert_same(square(x.astype(dtype), x), (x * x).astype(dtype))


@pytest.mark.parametrize("layout", ["dense", "sliced", "unaligned"])
def test_an_inout_array_is_updated_in_place(rng, layout):
    x, y = whole(rng, 21), LAYOUTS[layout](whole(rng, 21))
    want = y + 2 * x[::-1]
    updated, total = rhocast.compile(UPDATE)(x, 2, y)
    assert updated is y
    assert_same(y, want)
    assert total == want.sum()


def test_an_inout_array_may_be_an_input_too_or_go_elsewhere(rng):
    kernel, y = rhocast.compile(UPDATE), whole(rng, 21)
    before, want = y.copy(), y + 0.5 * y[::-1]
    elsewhere, total = np.empty_like(y), np.empty((), "f4")
    kernel(y, 0.5, y, out=(elsewhere, None))
    assert_same(elsewhere, want)
    assert_same(y, before)
    kernel(y, 0.5, y, out=total)
    assert_same(y, want)
    assert total == want.sum()
    with pytest.raises(ValueError, match="y is read-only"):
        kernel(y, 1, LAYOUTS["read-only"](before))


def test_results_may_interleave_but_not_overlap(rng):
    kernel, x, memory = rhocast.compile(TWO), whole(rng, 5), np.empty(10, "f4")
    kernel(x, out=(memory[::2], memory[1::2]))
    assert_same(memory, np.stack([2 * x, x * x], axis=1).ravel())
    with pytest.raises(ValueError, match="overlap"):
        kernel(x, out=(memory[:5], memory[4:9]))
    with pytest.raises(ValueError, match=r"results are \(double, square\)"):
        kernel(x, out=memory[:5])


def test_a_run_time_integer_is_a_keyword(rng):
    kernel, x = rhocast.compile(PREFIX), whole(rng, 50)
    assert [kernel(x, last=last) for last in np.arange(50)] == list(np.cumsum(x))
    assert rhocast.compile(PREFIX, last=3)(x) == x[:4].sum()
    for keywords, message in [
        ({"last": 50}, r"last=50 is outside 0\.\.=49"),
        ({"last": -1}, "outside"),
        ({"last": 1.5}, "1.5"),
        ({}, "needs a value"),
        ({"last": 0, "first": 0}, "no run-time integer `first`"),
    ]:
        with pytest.raises(ValueError, match=message):
            kernel(x, **keywords)


def test_an_element_type_is_never_converted_silently():
    x = np.ones(4)
    with pytest.raises(TypeError, match='dtype="f64"'):
        rhocast.compile("dot")(x, x)
    for dtype in ("f64", "float64", np.float64, x.dtype, float):
        assert rhocast.compile("dot", dtype=dtype)(x, x) == 4
    for dtype in ("i32", np.int32):
        with pytest.raises(TypeError, match="not an element type"):
            rhocast.compile("dot", dtype=dtype)


def test_the_bits_do_not_depend_on_threads_machine_or_realization(rng):
    a, b = rng.standard_normal((2, 150, 150), np.float32)
    want = rhocast.compile("matmul", order="i,k,j")(a, b)
    for options in [
        {"threads": 1},
        {"threads": 5},
        {"realization": "single-row"},
        {"set": {"cache.L1.size": "4KiB"}},
    ]:
        assert_same(rhocast.compile("matmul", **options)(a, b), want)


def test_relaxed_numerics_rescale_blocks_and_are_the_default_for_half_types(rng):
    q = rng.standard_normal((1, 2, 16), np.float32)
    k, v = rng.standard_normal((2, 1, 2, 3000, 16), np.float32)
    exact, relaxed = (rhocast.compile("decode", numerics=mode) for mode in ("exact", "relaxed"))
    np.testing.assert_allclose(relaxed(q, k, v), exact(q, k, v), atol=1e-5)
    assert "online softmax" in relaxed.explain()
    assert "online softmax" in rhocast.explain("decode", dtype="f16")
    assert "online softmax" not in rhocast.explain("decode")


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        ("matmull", {}, "did you mean `matmul`"),
        ("matmul", {"Q": 3}, "unknown size `Q`"),
        ("matmul", {"M": -1}, "M"),
        ("matmul", {"M": True}, "True"),
        ("matmul", {"M": 2**70}, "M"),
        ("matmul", {"threads": 0}, "threads"),
        ("matmul", {"numerics": "loose"}, "relaxed"),
        ("matmul", {"machine": "no-such-machine"}, "no-such-machine"),
        ("matmul", {"realization": "derived", "order": "i"}, "scalar"),
        ("kernel broken(x: f32[3]) -> y: f32[3] {\n  y[i] = x[i+1]\n}", {}, r"x\[i\+1\]"),
    ],
)
def test_bad_input_is_a_value_error(kernel, options, message):
    for function in (rhocast.compile, rhocast.predict):
        with pytest.raises(ValueError, match=message):
            function(kernel, **options)


def test_a_prediction_is_the_commands():
    printed = json.loads(command("predict", "gemv", "M=4Ki", "N=1e3", "--json").stdout)
    prediction = rhocast.predict("gemv", M="4Ki", N=1e3)
    assert prediction.flops == printed["flops"] == 2 * 4096 * 1000
    for field in ("time_s", "time_low_s", "power_w", "memory_bytes", "fits", "bound"):
        assert getattr(prediction, field) == printed["predicted"][field]
    assert prediction.traffic_bytes == printed["predicted"]["traffic_bytes"]
    assert rhocast.predict("gemv", np.empty((4096, 1000), "f4"), np.empty(1000, "f4")) == prediction


def test_explain_emit_and_errors_are_the_commands():
    assert (
        rhocast.explain("dot", N=100).strip() == command("explain", "dot", "N=100").stdout.strip()
    )
    assert rhocast.emit("dot", N=100) == command("emit", "dot", "N=100", "--target", "c").stdout
    with pytest.raises(ValueError, match="unknown size") as raised:
        rhocast.predict("dot", Q=1)
    refusal = command("predict", "dot", "Q=1")
    assert refusal.returncode == 2
    assert str(raised.value).splitlines()[0] in refusal.stderr


def test_a_missing_compiler_stops_only_the_target_c(monkeypatch):
    rhocast.predict("dot")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert rhocast.predict("dot", N=77).time_s > 0
    assert rhocast.compile("dot")(np.ones(77, "f4"), np.ones(77, "f4")) == 77
    with pytest.raises(RuntimeError, match="Install gcc or clang"):
        rhocast.compile("dot", N=77, target="c")


def test_a_home_that_cannot_be_written_is_a_warning(monkeypatch, tmp_path):
    machine = tmp_path / "machine.toml"
    rhocast.predict("dot")
    machine.write_bytes(next(Path(os.environ["RHOCAST_HOME"]).glob("machines/*.toml")).read_bytes())
    monkeypatch.setenv("RHOCAST_HOME", str(machine))
    x = np.ones(3, "f4")
    with pytest.warns(RuntimeWarning, match="set RHOCAST_HOME"):
        assert rhocast.compile("dot", machine=machine, target="c")(x, x) == 3


def test_a_result_too_large_for_memory_is_a_memory_error():
    x = np.ones(1 << 16, "f4")
    with pytest.raises(MemoryError):
        rhocast.einsum("i,j,k->ijk", x, x, x)
