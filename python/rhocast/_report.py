"""One page of HTML about a kernel, or about the saved answer of a command."""

import html
import os
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from rhocast import _native
from rhocast._generation import is_config, job_of
from rhocast._kernel import _open
from rhocast._settings import KernelSource, text_of

# One more than a sweep may have, so that a longer one is refused without being listed.
_MOST_VALUES = 1001


class Report:
    """A page that needs no network and runs no script. A notebook displays it."""

    headline: str
    """Its answer, in one sentence."""
    html: str
    plots: dict[str, str]
    """Each plot by its name, as SVG that stands alone."""
    warnings: list[str]

    def __init__(self, page: _native.Report) -> None:
        self._page = page
        fields = page.fields()
        vars(self).update(fields, plots=dict(fields["plots"]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, atomically."""
        self._page.save(path)

    def __repr__(self) -> str:
        return f"<rhocast.Report: {self.headline}>"

    def _repr_html_(self) -> str:
        # In a frame, its styles and the notebook's leave each other alone.
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox="" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(
    subject: KernelSource,
    /,
    *arrays: Any,
    machine: KernelSource | Iterable[KernelSource] | None = None,
    sweep: str | Mapping[str, Iterable[int]] | None = None,
    run: bool = True,
    **options: Any,
) -> Report:
    """The page of `rhocast report`.

    `subject` is a kernel, which takes `compile`'s keywords and one `machine` or several. `sweep`
    names the size to vary, or gives its values too: `{"N": range(64, 4096, 64)}`. On the machine
    `local` the kernel is also run, unless `run` is false.

    A language model's `config.json` takes the same, and `predict`'s keywords.

    Or it is a file: a plan, or what `rhocast validate` or `compare` printed with `--json`.
    """
    path = text_of(subject)
    is_model = is_config(subject, among_saved=True)
    if not is_model and (saved := _native.Report.of_saved(path)):
        if arrays or options or machine or sweep:
            raise ValueError(f"{path} is no kernel, so it takes no other argument")
        return Report(saved)
    name, values = sweep if isinstance(sweep, str) else None, None
    if isinstance(sweep, Mapping):
        if len(sweep) != 1:
            raise ValueError("a report varies one size")
        [(name, given)] = sweep.items()
        values = list(islice(given, _MOST_VALUES))
    machines = [machine] if machine is None or isinstance(machine, str | os.PathLike) else machine
    if is_model:
        jobs = [job_of(subject, arrays, machine=one, **options) for one in machines]
        return Report(_native.Report.of_model(jobs, name, values))
    kernels = (_open(subject, machine=one, **options) for one in machines)
    derivations = [it._ask(it._derive, arrays, {}) for it in kernels]
    return Report(_native.Report.of(derivations, name, values, run and not options.get("set")))
