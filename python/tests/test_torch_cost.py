"""`predict` and `explain` on PyTorch's models."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn
from torch_support import llama

import rhocast
from rhocast.torch._operators import views

IDS = torch.arange(16).view(1, 16)
PROBED = Path(__file__).parents[2] / "crates/rhocast/tests/hunt/machine.toml"


def stack(layers, width=512):
    with torch.device("meta"):
        return nn.Sequential(*(nn.Linear(width, width, bias=False) for _ in range(layers)))


def test_a_model_costs_its_layers():
    cost = rhocast.predict(stack(3), torch.empty(32, 512, device="meta"), threads=1)
    assert cost.flops == 3 * 2 * 32 * 512 * 512
    assert [part.title for part in cost.parts] == ["0", "1", "2"]
    assert sum(part.time_s for part in cost.parts) + cost.overhead_s == pytest.approx(cost.time_s)
    assert cost.time_low_s < cost.time_s < cost.time_high_s
    # The weights, the input, the output and two temporaries. The rest is scratch.
    assert 0 <= cost.memory_bytes - 4 * (3 * 512 * 512 + 4 * 32 * 512) < 300_000
    assert (cost.fits, cost.left_out) == (True, [])


def test_weights_are_as_cold_as_the_model_is_large():
    x = torch.empty(1, 512, device="meta")
    # A probe may find that L3 keeps a part of a working set that is many times its size. Here it
    # keeps all up to 16 MiB, and nothing from 32 MiB on.
    cache = {"cache.L3.size": "16MiB", "cache.L3.holds": 1, "cache.L3.spills": 2}
    options = {"machine": PROBED, "threads": 1, "set": cache}
    small, large = (rhocast.predict(stack(layers), x, **options) for layers in (2, 64))
    assert small.traffic_bytes["L3"] < 0.05 * 2 * 2**20
    assert large.traffic_bytes["L3"] > 0.95 * 64 * 2**20
    assert large.parts[1].time_s > small.parts[1].time_s


def test_meta_tensors_cost_what_real_ones_do():
    real = rhocast.predict(llama(), IDS, use_cache=False)
    with torch.device("meta"):
        model = llama()
    assert rhocast.predict(model, IDS.to("meta"), use_cache=False) == real
    assert "model.layers.1.mlp.down_proj" in [part.title for part in real.parts]


def test_a_mixture_of_experts_is_predicted_on_meta_tensors():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 97, "num_hidden_layers": 1}
    config = transformers.MixtralConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    with torch.device("meta"):
        model = transformers.MixtralForCausalLM(config).eval()
    cost = rhocast.predict(model, IDS.to("meta"), use_cache=False)
    assert "model.layers.0.self_attn.q_proj" in [part.title for part in cost.parts]
    assert any("grouped_mm" in it for it in cost.left_out)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x + 1 if x.sum() > 0 else x, "needs their values"),
        (lambda x: (x.int() if x.is_meta else x).histc(), "a path that a CPU lacks"),
    ],
)
def test_a_model_that_meta_tensors_cannot_stand_for_says_so(function, reason):
    with pytest.raises(ValueError, match=f"(?s){reason}.*inputs on the CPU"):
        rhocast.predict(function, torch.empty(4, device="meta"))


@pytest.mark.parametrize(
    "cut", [lambda w: w.view(-1, 4, 4).unbind(), lambda w: w.split(4), lambda w: w.split([4] * 30)]
)
def test_each_layer_makes_only_its_own_view_of_stacked_weights(cut, monkeypatch):
    def function(x, weights):
        for weight in cut(weights):
            x = (x @ weight).cumprod(0)
        return x

    made, replaced = [], views.replaced
    monkeypatch.setattr(views, "replaced", lambda *it: made.append(it) or replaced(*it))
    assert rhocast.predict(function, torch.ones(2, 4), torch.ones(120, 4)).flops == 30 * 64
    assert 30 <= len(made) < 30 * 10


def test_predicting_runs_nothing_and_changes_nothing():
    model = llama()
    with torch.no_grad():
        cache = model(IDS).past_key_values
    step = rhocast.predict(model, IDS[:, :1], past_key_values=cache)
    assert cache.get_seq_length() == 16
    assert step.flops < rhocast.predict(model, IDS).flops / 10


def test_a_model_that_branches_on_data_is_priced_along_its_path():
    def function(x):
        y = x.add_(1).exp()
        return y @ y if y.sum() > 100 else y

    x = torch.zeros(8, 8)
    long, short = (rhocast.predict(function, it) for it in (x, x - 9))
    assert long.flops - short.flops == 2 * 8**3
    assert not x.any()
    assert "cannot trace" in long.left_out[-1]
    assert {rhocast.predict(function, x).flops for _ in range(10)} == {long.flops}


def test_what_pytorch_runs_is_named_and_left_out():
    def function(x):
        return torch.sort(x * 2).values.cumprod(0).cumprod(1)

    cost = rhocast.predict(function, torch.ones(4, 5))
    assert cost.left_out == [
        "sort runs in PyTorch, because it has no translation",
        "cumprod (2 times) runs in PyTorch, because it has no translation",
    ]
    assert all(it in rhocast.explain(function, torch.ones(4, 5)) for it in cost.left_out)


def test_a_gpu_prices_every_kernel():
    model = llama(hidden_size=384, intermediate_size=1024).half()
    fast, slow = (rhocast.predict(model, IDS, machine=it, use_cache=False) for it in ("h100", "t4"))
    assert 0 < fast.time_s < slow.time_s
    assert fast.energy_j > 0
    assert fast.flops > 0.98 * rhocast.predict(model, IDS, use_cache=False).flops
    assert fast.left_out == []


def test_a_model_may_not_fit():
    cost = rhocast.predict(stack(5, 32768), torch.empty(1, 32768, device="meta"), machine="t4")
    assert cost.fits is False


def test_wrong_settings_and_inputs_are_refused():
    with pytest.raises(ValueError, match="h1000"):
        rhocast.predict(nn.Linear(4, 4), torch.ones(4), machine="h1000")
    with pytest.raises(RuntimeError, match="same reduction dim|shapes cannot"):
        rhocast.predict(nn.Linear(4, 4), torch.ones(2, 5))


def test_the_explained_kernels_are_in_the_language():
    text = rhocast.explain(llama(), IDS, use_cache=False)
    kernels = re.findall(r"^  kernel .*?^  }", text, re.M | re.S)
    assert len(kernels) == int(re.search(r"kernels +(\d+)", text)[1]) > 5
    assert all(rhocast.predict(kernel).time_s > 0 for kernel in kernels)
    assert re.search(r"= step\d+\(.*model.layers.1.mlp.up_proj.weight.*\)  # model.layers.1", text)
    assert text.count("model.layers.*.mlp.down_proj") == 1


def eager(function, *shapes, dtype=torch.float32, launch="eager"):
    inputs = (torch.empty(shape, dtype=dtype, device="meta") for shape in shapes)
    return rhocast.predict(function, *inputs, machine="h100", realization="library", launch=launch)


def test_eager_mode_makes_a_pass_for_each_operator_and_none_for_a_view():
    def chain(x):
        return nn.functional.dropout((x * 2).T.add_(1).relu().unsqueeze(0), training=False) - 3

    shape = (16384, 16384)
    one = eager(torch.relu, shape).time_s
    assert eager(chain, shape).time_s == pytest.approx(4 * one, rel=0.05)
    assert eager(chain, shape, launch="stream").time_s == pytest.approx(one, rel=0.05)
    # Neither a scan nor an operator with no translation is free, or a launch for each step.
    assert eager(lambda x: x.cumsum(1), shape).time_s == pytest.approx(one, rel=0.05)
    sorted_ = eager(lambda x: x.sort().values, shape)
    assert sorted_.time_s > one
    assert sorted_.left_out == ["sort is priced by its bytes alone"]


def test_the_host_binds_only_small_operators():
    def chain(x):
        return x.sin().cos().exp().tanh()

    small, large = eager(chain, (8,)), eager(chain, (1 << 28,))
    assert small.bound == "launch overhead"
    assert small.time_s > 2.5 * eager(torch.sin, (8,)).time_s
    assert large.overhead_s < small.overhead_s / 2


def test_eager_attention_is_the_fused_kernel_of_a_library():
    def attend(*inputs):
        q, k, v = (it.transpose(1, 2) for it in inputs)
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    cost = eager(attend, *[(4, 4096, 32, 128)] * 3, dtype=torch.float16)
    sizes = {"B": 4, "H": 32, "G": 32, "N": 4096, "T": 4096, "D": 128}
    alone = rhocast.predict("causal", dtype="f16", machine="h100", realization="library", **sizes)
    assert cost.time_s == pytest.approx(alone.time_s, rel=0.15)
