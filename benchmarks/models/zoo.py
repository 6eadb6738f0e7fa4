"""The pretrained models, each as a module from tensors to one tensor, with its inputs."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

TOKENS = 128
LANGUAGE_MODELS = {
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilgpt2": "distilbert/distilgpt2",
}
Case = tuple[Any, tuple[Any, ...]]


class First(torch.nn.Module):  # type: ignore[misc]
    """A model's first output."""

    def __init__(self, model: Any, **options: Any) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs, **self.options)[0]


def load(kind: Any, name: str, dtype: Any = torch.float32) -> Any:
    return kind.from_pretrained(name, dtype=dtype).eval()


def tokens(count: int = TOKENS) -> Any:
    return torch.randint(1000, 20_000, (1, count), generator=torch.Generator().manual_seed(count))


def with_length(inputs: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """Other tokens, and a mask for them if there was one."""
    return tokens(count), *(mask.new_ones(1, count) for mask in inputs[1:])


def _noise(*shape: int) -> tuple[Any, ...]:
    return (torch.randn(shape, generator=torch.Generator().manual_seed(0)),)


def language_model(name: str, dtype: Any = torch.float32) -> Any:
    return load(transformers.AutoModelForCausalLM, LANGUAGE_MODELS[name], dtype)


def _minilm() -> Case:
    model = load(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2")
    return First(model), (tokens(), torch.ones(1, TOKENS, dtype=torch.int64))


def _classifier(name: str) -> Case:
    return First(load(transformers.AutoModelForImageClassification, name)), _noise(1, 3, 224, 224)


def _whisper() -> Case:
    return First(load(transformers.AutoModel, "openai/whisper-tiny").encoder), _noise(1, 80, 3000)


MODELS: dict[str, Callable[[], Case]] = {
    "SmolLM2-135M": lambda: (First(language_model("SmolLM2-135M"), use_cache=False), (tokens(),)),
    "distilgpt2": lambda: (First(language_model("distilgpt2"), use_cache=False), (tokens(),)),
    "MiniLM-L6": _minilm,
    "ResNet-50": lambda: _classifier("microsoft/resnet-50"),
    "ViT-base": lambda: _classifier("google/vit-base-patch16-224"),
    "whisper-tiny": _whisper,
}
