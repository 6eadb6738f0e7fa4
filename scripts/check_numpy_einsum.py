"""Runs the installed NumPy's own tests of einsum on rhocast.einsum.

It succeeds if only tests of object and long-double arrays fail. Arguments go to pytest.
"""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import rhocast

# The tests that name these types, and `test_different_paths` with their codes.
UNSUPPORTED = re.compile(r"object|longdouble|\[[gG]\]$")


class Swap:
    """A plugin that puts rhocast in NumPy's place, and keeps the outcomes."""

    def __init__(self) -> None:
        self.passed: list[str] = []
        self.failed: list[str] = []

    def pytest_configure(self) -> None:
        numpy: Any = np
        numpy.einsum = rhocast.einsum

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = report.nodeid.rpartition("::")[2]
        if report.failed:
            self.failed.append(name)
        elif report.passed and report.when == "call":
            self.passed.append(name)


def main() -> int:
    tests = Path(np.__file__).parent / "_core/tests/test_einsum.py"
    swap = Swap()
    # NumPy's conftest.py needs hypothesis, which these tests do not.
    options = ["-q", "--tb=line", "--noconftest", "-p", "no:cacheprovider", "-W", "ignore"]
    pytest.main([str(tests), *options, *sys.argv[1:]], plugins=[swap])
    unexpected = [name for name in swap.failed if not UNSUPPORTED.search(name)]
    print(
        f"NumPy {np.__version__}: {len(swap.passed)} of {len(swap.passed) + len(swap.failed)} pass,"
        f" {len(swap.failed) - len(unexpected)} fail on object or long-double arrays,"
        f" and {len(unexpected)} otherwise",
        *unexpected,
        sep="\n",
    )
    return int(bool(unexpected) or not swap.passed)


if __name__ == "__main__":
    sys.exit(main())
