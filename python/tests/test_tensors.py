"""Kernels and einsums on PyTorch's tensors, also while PyTorch records them."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

# Newer releases have the tracer under these names alone.
from torch.jit import _serialization as jit_files
from torch.jit import _trace as jit_trace

import rhocast

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

UPDATE = """kernel update(x: f32[N], y: inout f32[N]) -> z: f32[N] {
  y[i] += x[i]
  z[i] = x[i]
}"""
PREFIX = """kernel prefix(scale: f32[], X: f32[M,N], last: 0..=3) -> y: f32[M], steps: f32[N-1] {
  y[i] = scale * sum(j <= last: X[i,j])
  steps[j] = X[0,j+1] - X[0,j]
}"""


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.complex64])
def test_tensors_in_give_tensors_out(dtype):
    x = torch.tensor([[1, 2], [0, 3]]).to(dtype)
    for result, expected in [
        (rhocast.einsum("ij->ji", x), [[1, 0], [2, 3]]),
        (rhocast.einsum("ii", x), 4),
        (rhocast.compile("ik,kj->ij", dtype=dtype)(x, x), [[1, 8], [0, 9]]),
        (rhocast.tensordot(x, x, 1), [[1, 8], [0, 9]]),
    ]:
        assert result.dtype == dtype
        assert result.to(torch.complex64).tolist() == expected


def test_a_result_in_f8_is_a_tensor_of_that_type():
    y = rhocast.compile("kernel k(x: f32[N]) -> y: f8[N] { y = 2 * x }")(torch.tensor([1.5, -8]))
    assert (y.dtype, y.float().tolist()) == (torch.float8_e4m3fn, [3, -16])


def test_one_tensor_among_arrays_decides_and_given_arrays_come_back():
    y = np.ones(4, np.float32)
    same, z = rhocast.compile(UPDATE)(torch.ones(4), y)
    assert same is y
    assert isinstance(z, torch.Tensor)
    assert isinstance(rhocast.einsum("i->i", torch.ones(4), dtype="f8"), torch.Tensor)


def test_parameters_are_accepted_and_no_gradient_is_lost_silently():
    w, kernel = torch.nn.Parameter(torch.ones(3, 3)), rhocast.compile("matmul")
    assert kernel.predict(w, w).flops == 54
    for product in (kernel, lambda a, b: rhocast.einsum("ik,kj", a, b)):
        with torch.no_grad():
            assert not product(w, w).requires_grad
        for run in (product, torch.compile(product, backend="rhocast", fullgraph=True)):
            y = run(w, w)
            assert (y == 3).all()
            with pytest.raises(RuntimeError, match="no gradient"):
                (y + w).sum().backward()


@pytest.mark.parametrize("keywords", [{}, {"order": "C"}, {"dtype": "f8", "casting": "same_kind"}])
def test_a_write_into_a_saved_tensor_makes_backward_raise(keywords):
    w, saved = torch.ones(4, requires_grad=True), torch.zeros(8)[::2]
    loss = (w * saved).sum()
    rhocast.einsum("i->i", torch.ones(4), out=saved, **keywords)
    assert (saved == 1).all()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_a_kernel_marks_what_it_writes_and_nothing_else():
    kernel = rhocast.compile(UPDATE)
    x, y, z, other = tensors = [torch.ones(4) for _ in range(4)]
    kernel(x, y)
    assert [tensor._version for tensor in tensors] == [0, 1, 0, 0]
    kernel(x, y, out=(other, z))
    assert [tensor._version for tensor in tensors] == [0, 1, 1, 1]
    with pytest.raises(ValueError, match="shape"):
        kernel(x, y, out=torch.ones(5))
    assert y._version == 1


def test_a_parameter_is_written_only_where_pytorch_would_write_it():
    kernel, w = rhocast.compile(UPDATE), torch.nn.Parameter(torch.ones(4))
    with pytest.raises(RuntimeError, match="leaf"):
        kernel(torch.ones(4), w)
    with torch.no_grad():
        assert kernel(torch.ones(4), w)[0] is w
    assert (w == 2).all()


def test_an_inference_tensor_is_written_and_a_dual_one_is_refused():
    with torch.inference_mode():
        assert rhocast.einsum("i->i", torch.ones(4), out=torch.zeros(4)).all()
    with forward_ad.dual_level(), pytest.raises(ValueError, match="tangent"):
        rhocast.einsum("i->i", forward_ad.make_dual(torch.ones(4), torch.ones(4)))


class Caller(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(5, 5))
        self.prefix, self.update = rhocast.compile(PREFIX), rhocast.compile(UPDATE)

    def forward(self, x):
        y, steps = self.prefix(2.0, X=rhocast.einsum("ik,jk", x.sin(), self.w), last=2)
        total = y * 3
        self.update(y, total)
        return total, steps

    def expected(self, x):
        rows = x.sin() @ self.w.T
        return 8 * rows[:, :3].sum(1), rows[0].diff()


def reloaded(module, saved):
    file = io.BytesIO()
    module.save(saved, file)
    return module.load(io.BytesIO(file.getvalue()))


RECORDERS = {
    "compile": lambda model, x: torch.compile(model, backend="rhocast", fullgraph=True),
    "compile with AOTAutograd": lambda model, x: torch.compile(
        model, backend="aot_eager", fullgraph=True
    ),
    "export": lambda model, x: reloaded(torch.export, torch.export.export(model, (x,))).module(),
    "strict export": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
    "trace": lambda model, x: reloaded(jit_files, jit_trace.trace(model, x)),
    "make_fx": lambda model, x: make_fx(model)(x),
}


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recorded_call_computes_on_new_inputs(recorder):
    model = Caller()
    recorded = RECORDERS[recorder](model, torch.randn(4, 5))
    for x in torch.randn(2, 4, 5):
        torch.testing.assert_close(tuple(recorded(x)), model.expected(x))


def test_a_recorded_call_keeps_its_shapes_symbolic():
    softmax, graphs = rhocast.compile("softmax"), []
    fast = torch.compile(
        lambda x: softmax(x) + 1, backend=lambda it, _: graphs.append(it) or it, dynamic=True
    )
    for rows in (3, 4, 9):
        x = torch.randn(rows, 7)
        torch.testing.assert_close(fast(x), x.softmax(1) + 1)
    assert len(graphs) == 1


def test_a_shape_that_is_computed_is_traced_for_each_size():
    prefix = rhocast.compile(PREFIX)
    fast = torch.compile(lambda x: prefix(1.0, x, last=0)[1] * 2, backend="rhocast", dynamic=True)
    for columns in (5, 8):
        x = torch.randn(3, columns)
        torch.testing.assert_close(fast(x), 2 * x[0].diff())


def test_torch_is_never_imported(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit(1)")
    program = (
        "import rhocast, numpy as np; x = rhocast.BFloat16Array(np.ones(2, 'u2'));"
        "rhocast.einsum('i->i', x, out=x); rhocast.compile('dot')(*np.ones((2, 3), 'f4'))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
