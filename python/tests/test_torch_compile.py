"""`torch.compile(…, backend="rhocast")` on whole functions and small models, against eager mode."""

import copy
import itertools
import threading

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch_support import left_in, llama

from rhocast.torch import _backend, _piece, _plan

pytestmark = pytest.mark.filterwarnings("error:rhocast")


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """Those that the back end has made in this test."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    made, graph_of = [], _backend.graph_of
    monkeypatch.setattr(_backend, "graph_of", lambda it: made.append(graph_of(it)) or made[-1])
    with torch.no_grad():
        yield made


@pytest.fixture
def plans(monkeypatch):
    made, plan = [], _piece.Plan
    monkeypatch.setattr(_piece, "Plan", lambda *it: made.append(it[0]) or plan(*it))
    return made


def compiled(function, **options):
    return torch.compile(function, backend="rhocast", **options)


def left(graphs):
    return [name for graph, _ in graphs for name in left_in(graph)]


def assert_close(ours, theirs, tolerance=2e-5):
    pairs = zip(*map(torch.utils._pytree.tree_leaves, (ours, theirs)), strict=True)
    for mine, wanted in pairs:
        scale = float(wanted.double().abs().max()) if wanted.numel() else 0
        torch.testing.assert_close(mine, wanted, rtol=0, atol=tolerance * scale)
        steps = zip(mine.shape, mine.stride(), wanted.stride(), strict=True)
        assert all(size < 2 or a == b for size, a, b in steps)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 24, 5, 2, 2), nn.BatchNorm2d(24), nn.ReLU6())
        self.depthwise = nn.Conv2d(24, 24, 3, padding=1, groups=24)
        self.mix, self.norm = nn.Conv2d(24, 24, 3, padding=1), nn.GroupNorm(4, 24)
        self.up, self.head = nn.ConvTranspose2d(24, 8, 2, 2), nn.Linear(32 * 4, 10)
        self.stem[1].running_mean.normal_()

    def forward(self, x):
        x = F.max_pool2d(self.stem(x), 3, 2, 1)
        x = F.hardswish(x + self.norm(self.mix(F.silu(self.depthwise(x)))))
        x = torch.cat([self.up(x), F.interpolate(x, scale_factor=2, mode="bilinear")], 1)
        return self.head(F.adaptive_avg_pool2d(x, 2).flatten(1))


class Attention(nn.Module):
    """Written out, as many models have it."""

    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        q, k, v = (it.unflatten(-1, (4, 8)).transpose(1, 2) for it in self.qkv(x).chunk(3, -1))
        allowed = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        weights = (q @ k.mT / 8**0.5).masked_fill(~allowed, -torch.inf).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).flatten(2))


def tokens(*shape):
    return torch.randint(0, 97, shape)


def bert():
    sizes = {"hidden_size": 32, "intermediate_size": 50, "vocab_size": 97, "num_hidden_layers": 2}
    config = transformers.BertConfig(num_attention_heads=4, **sizes)
    return transformers.BertModel(config), tokens(2, 16), (torch.arange(32) < 27).view(2, 16).long()


def gpt2():
    config = transformers.GPT2Config(n_embd=32, n_head=4, n_layer=2, vocab_size=97, use_cache=False)
    return transformers.GPT2LMHeadModel(config), tokens(2, 9)


def encoder_layer(**options):
    return nn.TransformerEncoderLayer(32, 4, 50, batch_first=True, **options), torch.randn(2, 9, 32)


MODELS = {
    "llama": lambda: (llama(use_cache=False), tokens(1, 16)),
    "bert": bert,
    "gpt2": gpt2,
    "convolutions": lambda: (Residual(), torch.randn(2, 3, 29, 26)),
    "channels last": lambda: (
        Residual().to(memory_format=torch.channels_last),
        torch.randn(1, 3, 20, 20).contiguous(memory_format=torch.channels_last),
    ),
    "attention": lambda: (Attention(), torch.randn(2, 19, 32)),
    "encoder layer": encoder_layer,
    "encoder layer, norm first": lambda: encoder_layer(norm_first=True, activation="gelu"),
    "multi-head": lambda: (
        nn.MultiheadAttention(32, 4, batch_first=True),
        *[torch.randn(2, 9, 32)] * 3,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_one_graph_with_nothing_left_to_pytorch(name, graphs):
    model, *inputs = MODELS[name]()
    assert_close(compiled(model.eval(), fullgraph=True)(*inputs), model(*inputs))
    assert left(graphs) == []


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_a_model_keeps_its_type(dtype):
    model, ids = llama(use_cache=False).to(dtype), tokens(2, 7)
    tolerance = {torch.float64: 1e-6, torch.bfloat16: 0.05, torch.float16: 0.01}[dtype]
    assert_close(compiled(model)(ids), model(ids), tolerance)


def test_layers_share_their_code_and_temporaries_their_memory(plans):
    for layers in (3, 9):
        torch._dynamo.reset()
        compiled(llama(num_hidden_layers=layers, use_cache=False))(tokens(1, 16))
    shallow, deep = ({kernel.text for kernel in program.kernels} for program in plans)
    assert len(plans[1].kernels) > 2 * len(plans[0].kernels)
    assert shallow == deep
    assert _plan.arena(plans[0])[1] == _plan.arena(plans[1])[1]


def test_attention_that_is_written_out_is_one_kernel(plans):
    compiled(Attention())(torch.randn(2, 19, 32))
    [text] = [kernel.text for kernel in plans[0].kernels if "exp(" in kernel.text]
    assert text.count("sum(") == 3
    assert ",19,19]" not in text.partition("{")[0]


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "one element, past autograd": lambda layer: layer.weight.data[3, 5].add_(9),
    "through NumPy": lambda layer: layer.weight.detach().numpy().fill(0.5),
    "other memory": lambda layer: setattr(layer.weight, "data", torch.randn(40, 24)),
    "other strides": lambda layer: setattr(layer.weight, "data", torch.randn(24, 40).T),
    "another parameter": lambda layer: setattr(layer, "weight", nn.Parameter(torch.randn(40, 24))),
    "unaligned": lambda layer: setattr(layer.weight, "data", unaligned(torch.randn(40, 24))),
}


def unaligned(x):
    raw = bytearray(1) + bytearray(x.numpy().tobytes())
    return torch.frombuffer(raw, dtype=x.dtype, offset=1).view(x.shape)


@pytest.mark.parametrize("change", CHANGES)
def test_a_weight_that_changes_is_noticed(change):
    layer, x = nn.Linear(24, 40), torch.randn(16, 24)
    fast = compiled(layer)
    before = fast(x)
    CHANGES[change](layer)
    assert_close(fast(x), layer(x))
    assert not torch.equal(fast(x), before)


def test_code_from_a_c_compiler_takes_unaligned_tensors_through_copies(monkeypatch):
    monkeypatch.setenv("RHOCAST_TARGET", "c")
    x = unaligned(torch.randn(13, 23))[:, ::2]
    assert_close(compiled(lambda x: x * 1.25 + 7.0)(x), x * 1.25 + 7.0)


def test_inputs_change_and_results_alias_as_in_eager_mode():
    def function(x, y):
        x[1:].mul_(2)
        z = x + y
        y.add_(z)
        return z, z.T[1:], x[0], z.clone(), z.sum(0, keepdim=True).expand(3, -1)

    ours, theirs = ([torch.ones(4, 5), torch.arange(20.0).view(4, 5)] for _ in range(2))
    results = [compiled(function)(*ours), function(*theirs)]
    for z, _, row, *_ in results:
        z.neg_(), row.fill_(7)
    assert_close((ours, results[0]), (theirs, results[1]), 0)


def test_arguments_that_overlap_are_changed_as_in_eager_mode():
    def function(a, b):
        a.add_(1)
        return b * 2

    ours, theirs = torch.arange(9.0), torch.arange(9.0)
    assert_close(compiled(function)(ours[:6], ours[3:]), function(theirs[:6], theirs[3:]), 0)
    assert_close(ours, theirs, 0)


def test_a_cache_is_appended_to_in_place(graphs, plans):
    def append(cache, place, new):
        return cache.index_copy_(1, place, new).sum(1)

    ours, theirs, fast = torch.zeros(2, 9, 5), torch.zeros(2, 9, 5), compiled(append)
    for at in (3, 8):
        step = torch.tensor([at]), torch.randn(2, 1, 5)
        assert_close(fast(ours, *step), append(theirs, *step))
    assert torch.equal(ours, theirs)
    assert (left(graphs), _plan.arena(plans[0])[1]) == ([], 0)
    assert ours._version >= 2


def test_each_precision_and_width_rounds_as_in_eager_mode():
    def function(x, bytes):
        wide = (x.double() + 1e-12 - x.double()).float()
        steps = (torch.arange(50) * 0.1).long()
        return (
            wide,
            steps,
            x.bfloat16().float(),
            x.double() > 0.1,
            (bytes + 200) // 2,
            (x * 3).half(),
        )

    inputs = torch.tensor([0.1, 1.00390625, -3.3]), torch.tensor([0, 99, 255], dtype=torch.uint8)
    assert_close(compiled(function)(*inputs), function(*inputs), 0)


def test_what_has_no_rule_runs_in_pytorch(graphs):
    def function(x):
        y = torch.sort(x.exp()).values + 1
        z = torch.fft.rfft(y).abs()
        return (
            z[z > 3].sum() * F.max_pool2d(y[None], 2, return_indices=True)[1] + y.new_empty(0).sum()
        )

    x = torch.randn(6, 8)
    assert_close(compiled(function, fullgraph=True)(x), function(x))
    assert {"sort", "_fft_r2c", "index", "max_pool2d_with_indices"} <= set(left(graphs))
    assert {"exp", "add", "mul"}.isdisjoint(left(graphs))


def test_random_numbers_are_those_of_eager_mode():
    def function(x):
        return F.dropout(x * 2, 0.5) + torch.rand_like(x)

    results = []
    for run in (compiled(function), function):
        torch.manual_seed(3)
        results.append(run(torch.ones(40)))
    assert_close(*results)


def test_tensors_of_another_device_are_left_to_pytorch(graphs):
    assert compiled(lambda x: x + 1)(torch.empty(3, device="meta")).is_meta
    assert list(graphs[0][0].left.values()) == ["its tensors are on meta"]


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("wrong", [5, -1])
def test_a_subscript_that_is_out_of_range_raises(rows, wrong):
    with pytest.raises(IndexError):
        compiled(lambda table, ids: F.embedding(ids, table[:rows]))(
            torch.ones(9, 4), torch.tensor([0, wrong])
        )


def test_options_are_refused():
    with pytest.raises(Exception, match="no options"):
        compiled(torch.neg, options={"freezing": True})(torch.ones(2))


@pytest.mark.parametrize("name", ["llama", "convolutions", "attention"])
def test_gradients_are_those_of_eager_mode(name):
    model, *inputs = MODELS[name]()
    twin = copy.deepcopy(model.train())
    with torch.enable_grad():
        for run in (compiled(model), twin):
            y = run(*inputs)[0]
            F.cross_entropy(
                y.reshape(-1, y.shape[-1]), torch.ones(y.shape[:-1]).long().flatten()
            ).backward()
    for (key, ours), theirs in zip(model.named_parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-5, msg=key)
    assert_close(list(model.buffers()), list(twin.buffers()))


def test_shapes_may_change_from_call_to_call(graphs):
    model = Attention()
    fast = compiled(model, dynamic=True)
    for shape in [(2, 19), (3, 40), (2, 19), (2, 20), (2, 21), (5, 2), (2, 22)]:
        x = torch.randn(*shape, 32)
        assert_close(fast(x), model(x))
    assert len(graphs) == 1


def test_sizes_are_computed_from_sizes():
    def function(x):
        n = torch.cat([x, x]).shape[0]
        return (
            torch.cat([x[: n // 3], -x[-(n % 3) - 1 :]]) * (n - 1)
            + torch.empty_like(x).fill_(n).sum()
        )

    fast = compiled(function, dynamic=True)
    for count in (20, 21, 22, 40):
        assert_close(fast(torch.arange(float(count))), function(torch.arange(float(count))))


@pytest.mark.parametrize(
    ("batch", "options"),
    [(1, {}), (2, {}), (2, {"cache_implementation": "static"}), (1, {"use_cache": False})],
)
def test_generating_gives_the_same_tokens_from_a_few_plans(batch, options, plans):
    model, ids = llama(), tokens(batch, 230)
    mask = torch.ones_like(ids)
    mask[1:, :3] = 0
    options |= {"max_new_tokens": 60, "min_new_tokens": 60, "do_sample": False, "pad_token_id": 0}
    expected = model.generate(ids, attention_mask=mask, **options)
    model.forward = compiled(model.forward)
    assert torch.equal(model.generate(ids, attention_mask=mask, **options), expected)
    # The prompt, the steps that show the growth, and the ranges below and above 256.
    assert len(plans) <= (5 if options.get("use_cache", True) else 6)


def test_lengths_that_are_merely_close_get_plans_of_their_own(plans):
    layer = nn.Linear(8, 8)
    fast = compiled(layer, dynamic=True)
    for count in [10, 12, 11, 13, 9, *range(20, 30), 17]:
        x = torch.randn(count, 8)
        assert_close(fast(x), layer(x))
    grows = [program.outputs[0].grows for program in plans]
    assert grows == [False] * 8 + [True, False]


def test_a_growing_size_stops_at_the_end_of_its_table(plans):
    table = torch.randn(70, 4)

    def function(x, ids):
        y = (x + table[: x.shape[0]]).softmax(0)
        return y.T * x.shape[0], y[ids], y[-1]

    fast = compiled(function, dynamic=True)
    for count in range(10, 71):
        x, ids = torch.randn(count, 8)[:, ::2], torch.tensor([-1, count - 1, 0])
        assert_close(fast(x, ids), function(x, ids))
    assert len(plans) <= 10
    with pytest.raises(IndexError):
        fast(torch.randn(12, 8)[:, ::2], torch.tensor([0, 12, 0]))


def test_threads_may_call_at_once():
    model = Attention()
    fast, inputs = compiled(model), torch.randn(4, 2, 19, 32)
    expected, results = [fast(x) for x in inputs], {}

    def work(at):
        with torch.no_grad():
            results[at] = [fast(inputs[at]) for _ in range(30)]

    threads = [threading.Thread(target=work, args=[at]) for at in range(4)]
    for step, thread in itertools.product(("start", "join"), threads):
        getattr(thread, step)()
    assert all(torch.equal(y, expected[at]) for at in range(4) for y in results[at])


def test_pytorchs_threads_give_the_bits_of_one_thread():
    def step(cache, new, w):
        cache = torch.cat([cache, (new @ w).view(8, 1, 64)], 1)
        return cache, cache.sum(1)

    w, news, before = torch.randn(512, 512), torch.randn(6, 1, 512), torch.get_num_threads()
    start, results = torch.randn(8, 100, 64), []
    for threads, function in [
        (1, compiled(step, dynamic=True)),
        (3, compiled(step, dynamic=True)),
        (before, step),
    ]:
        torch.set_num_threads(threads)
        cache = start
        for new in news:
            cache, total = function(cache, new, w)
        results.append((cache, total))
    assert_close(results[1], results[0], 0)
    assert_close(results[0], results[2])


def test_a_result_that_grows_may_be_appended_to():
    def function(cache, new, w):
        longer = torch.cat([cache, new])
        return longer, torch.cat([longer, -new]), longer.sum(0) @ w, (longer.T @ longer).sum()

    fast, w = compiled(function, dynamic=True), torch.randn(8, 8)
    for count in range(10, 17):
        cache, new = torch.randn(count, 8), torch.randn(1, 8)
        assert_close(fast(cache, new, w), function(cache, new, w))


def test_cuda_tensors_are_left_to_pytorch_with_a_warning(monkeypatch):
    with torch._subclasses.FakeTensorMode():
        on_gpu = torch.empty(2, device="cuda")
    monkeypatch.setattr(_backend, "lowered", lambda module, *_: module)
    with pytest.warns(UserWarning, match="CUDA tensors run in PyTorch"):
        _backend.backend(torch.fx.symbolic_trace(torch.nn.ReLU()), [on_gpu])
