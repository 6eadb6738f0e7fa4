"""Programs that import PyTorch: `python -m gpu_check.in_torch.NAME DEVICE GIVEN.json`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

TYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def start() -> tuple[Any, Any]:
    """The device, which is now the current one, and what the program is given."""
    device, about = torch.device(sys.argv[1]), "the CPU"
    if device.type == "cuda":
        if not torch.cuda.is_available():
            say(lacks=f"PyTorch {torch.__version__} finds no CUDA device")
            sys.exit()
        torch.cuda.set_device(device)
        about = torch.cuda.get_device_name()
    # Otherwise PyTorch would round f32 to 10 bits.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    say(about=f"PyTorch {torch.__version__} on {about}")
    return device, json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def attempt(name: str, check: Callable[[], dict[str, object]]) -> None:
    try:
        say(name=name, **check())
    except Exception as fault:
        say(name=name, error=f"{type(fault).__name__}: {fault}"[-500:])


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
