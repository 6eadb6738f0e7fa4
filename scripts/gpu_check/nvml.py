"""One card's sensors in NVIDIA's management library, read with nothing of rhocast's in between."""

import ctypes
import os
from typing import Any

from .check import Skipped

POWER_INSTANT = 186
UNSIGNED_INT = 1


class FieldValue(ctypes.Structure):
    """`nvmlFieldValue_t`, whose value is a union of 8 bytes."""

    _fields_ = [
        ("field", ctypes.c_uint),
        ("scope", ctypes.c_uint),
        ("timestamp", ctypes.c_longlong),
        ("latency", ctypes.c_longlong),
        ("type", ctypes.c_int),
        ("status", ctypes.c_int),
        ("value", ctypes.c_uint * 2),
    ]


class Card:
    """A reading that the card or its driver does not offer is None."""

    def __init__(self, pci_address: str | None) -> None:
        try:
            self.library = ctypes.CDLL(os.environ.get("RHOCAST_NVML") or "libnvidia-ml.so.1")
        except OSError as why:
            raise Skipped(f"there is no NVML: {why}") from None
        if not self.call("nvmlInit_v2"):
            raise Skipped("NVML does not start")
        self.handle, address = ctypes.c_void_p(), (pci_address or "").encode()
        if not self.call("nvmlDeviceGetHandleByPciBusId_v2", address, ctypes.byref(self.handle)):
            raise Skipped(f"NVML has no card at {pci_address}")

    def call(self, name: str, *arguments: Any) -> bool:
        function = getattr(self.library, name, None)
        return function is not None and function(*arguments) == 0

    def get(self, name: str, value: Any) -> Any:
        return value if self.call(name, self.handle, ctypes.byref(value)) else None

    def thousandths(self, name: str, value: Any) -> float | None:
        return None if self.get(name, value) is None else float(value.value) / 1e3

    def index(self) -> int | None:
        index = self.get("nvmlDeviceGetIndex", ctypes.c_uint())
        return None if index is None else int(index.value)

    def percent_busy(self) -> int | None:
        rates = self.get("nvmlDeviceGetUtilizationRates", (ctypes.c_uint * 2)())
        return None if rates is None else int(rates[0])

    def counter_j(self) -> float | None:
        return self.thousandths("nvmlDeviceGetTotalEnergyConsumption", ctypes.c_ulonglong())

    def usage_w(self) -> float | None:
        return self.thousandths("nvmlDeviceGetPowerUsage", ctypes.c_uint())

    def instant_w(self) -> float | None:
        field = FieldValue(field=POWER_INSTANT)
        answered = self.call("nvmlDeviceGetFieldValues", self.handle, 1, ctypes.byref(field))
        is_sound = answered and field.status == 0 and field.type == UNSIGNED_INT
        return float(field.value[0]) / 1e3 if is_sound else None
