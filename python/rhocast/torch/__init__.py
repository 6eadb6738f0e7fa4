"""What rhocast has for PyTorch. No other part of the package imports that.

fast = torch.compile(model, backend="rhocast")

Import this module to load a traced or exported model that calls a kernel.
"""

from rhocast.torch import _calls  # noqa: F401  (It registers the operators.)
from rhocast.torch._backend import backend

__all__ = ["backend"]
