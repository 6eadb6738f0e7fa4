"""Kernels: compiling them, and asking about them."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

from numpy import ndarray

from rhocast import _fortran, _native
from rhocast._answer import build
from rhocast._generation import generation_of, is_config, job_of
from rhocast._measured import Run
from rhocast._prediction import Prediction, Roofline, prediction_of
from rhocast._reach import Reach
from rhocast._settings import KernelSource, settings_of, text_of
from rhocast._tensors import as_tensor, is_recorded, tensors_among

# An integer, or what the command line would take as one, such as 1e6 or "4Ki".
Size = int | float | str
# A module of PyTorch, or a function of tensors.
Model = Callable[..., Any]

T = TypeVar("T")


class Kernel(_native.Kernel):
    """A kernel to call on arrays: `k(a, b)`, `k(A=a, B=b, out=c)` or `k(q, past=17)`.

    `rhocast.compile` makes one. It is compiled once for each set of shapes that it is called with,
    and any number of threads may call it at once.

    `predict`, `explain` and `emit` take arrays as a call does, or sizes, and compile nothing.
    With neither, the sizes and run-time integers are those of the last call, or else the kernel's
    own.
    """

    __slots__ = ("_is_fortran", "_recipe", "_traits")
    _is_fortran: bool
    _recipe: tuple[KernelSource, dict[str, Any]]
    # What a tracer needs of it, as plain values: its text and settings, the names and types of its
    # arguments and of its results, and the names of its run-time integers.
    _traits: tuple[Any, ...]

    def __call__(self, /, *arrays: Any, **keywords: Any) -> Any:
        if self._is_fortran:
            return _fortran.call(self._call_on, arrays, keywords)
        for it in arrays:
            if type(it) is not ndarray:
                return self._call_on(arrays, keywords)
        for name in keywords:
            if type(keywords[name]) is not ndarray and type(keywords[name]) is not int:
                return self._call_on(arrays, keywords)
        return self._call(arrays, keywords)

    def _call_on(self, arrays: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A call that may have tensors."""
        if not (tensors := tensors_among((*arrays, *keywords.values()))):
            return self._call(arrays, keywords)
        if is_recorded(tensors):
            from rhocast.torch._calls import kernel_call

            return kernel_call(self._traits, arrays, keywords)
        made, results = self._call(arrays, keywords), self._traits[2]
        out = keywords.get("out")
        given = {
            *map(id, (*arrays, *keywords.values(), *(out if isinstance(out, tuple | list) else ())))
        }
        delivered = [
            it if id(it) in given else as_tensor(it, dtype == "f8")
            for it, (_, dtype) in zip(made if len(results) > 1 else [made], results, strict=True)
        ]
        return tuple(delivered) if len(results) > 1 else delivered[0]

    def _ask(
        self, method: Callable[..., T], arrays: tuple[Any, ...], keywords: dict[str, Any]
    ) -> T:
        """The answer of `_derive` or `_run`, for arrays as the caller has them."""
        if self._is_fortran:
            return _fortran.ask(method, arrays, keywords)
        return method(arrays, keywords)

    def predict(self, /, *arrays: Any, **keywords: Any) -> Prediction:
        """The cost of one call."""
        return prediction_of(self._ask(self._derive, arrays, keywords).predict())

    def run(self, /, *arrays: Any, seed: int = 0, **keywords: Any) -> Run:
        """Verifies one call on copies of `arrays`, or on generated ones, and times more calls."""
        answer = self._ask(partial(self._run, seed=seed), arrays, keywords)
        return build(Run, answer, predicted=prediction_of(answer))

    def roofline(self, /, *arrays: Any, **keywords: Any) -> Roofline:
        """The machine's ceilings, and where the modelled traffic places the kernel under them."""
        return build(Roofline, self._ask(self._derive, arrays, keywords).roofline())

    def reach(self, /, *arrays: Any, **keywords: Any) -> Reach:
        """The units that the compiled code reaches, and for the others, why not and what would."""
        return build(Reach, self._ask(self._derive, arrays, keywords).reach())

    def explain(self, /, *arrays: Any, **keywords: Any) -> str:
        """Both normal forms, and the reason for each number in them."""
        return self._ask(self._derive, arrays, keywords).explain()

    def emit(
        self,
        /,
        *arrays: Any,
        target: str = "c",
        main: bool = False,
        autotune: bool = False,
        **keywords: Any,
    ) -> str:
        """Source that stands alone. With `main` it is a program that checks and times itself.

        `target` is "c" or "asm" for a CPU, and "cuda", "hip", "opencl", "openmp", "openacc" or
        "triton" for a GPU. Where the machine is no GPU, those are derived for a built-in one, which
        their first comment names. Assembly has no `main`.
        With `autotune`, Triton's autotuner chooses the tiles and warps.
        """
        return self._ask(self._derive, arrays, keywords).emit(target, main, autotune)

    def __reduce__(self) -> tuple[Callable[..., "Kernel"], tuple[KernelSource]]:
        kernel, keywords = self._recipe
        return partial(compile, **keywords), (kernel,)

    def __repr__(self) -> str:
        return f"<rhocast.Kernel {self.name}>"


def compile(
    kernel: KernelSource,
    /,
    *,
    dtype: object = None,
    threads: int | None = None,
    machine: KernelSource | None = None,
    set: Mapping[str, object] | None = None,
    realization: Literal["derived", "single-row", "scalar", "library"] | None = None,
    order: str | Sequence[str] | None = None,
    numerics: Literal["exact", "relaxed"] | None = None,
    device: object = None,
    launch: Literal["stream", "graph", "eager"] | None = None,
    cold: bool = False,
    **sizes: Size,
) -> Kernel:
    """Makes a kernel of a built-in's name, a `.moa` file, source text or an einsum string.

    A file of C or Fortran stands for its one function with loops. A Fortran function takes arrays
    in their declared shapes, and is fastest on those in Fortran order.

    Sizes that are left out are taken from each call's arrays. With none left out, the code is
    compiled now. The other keywords are the command line's options: `dtype="f32"` (or a type of
    NumPy or PyTorch), `machine="name or file"`, `set={"cache.L1.size": "48KiB"}`, `order="i,k,j"`.
    `numerics` is "relaxed" by default where an array is f16 or bf16, and "exact" elsewhere.
    On x86-64 the code is rhocast's own, unless `target="c"` sends it through a C compiler.

    A call runs where its arrays are. `device`, such as "cuda:1" or "opencl", fixes the place, and
    arrays of the host then go through copies. `launch` is the overhead that a prediction assumes.
    With `cold`, `predict` and `run` are of a call whose arrays are in memory, and in no cache.
    """
    form = {"dtype": dtype, "realization": realization, "order": order, "numerics": numerics}
    place = {"threads": threads, "machine": machine, "set": set, "device": device, "launch": launch}
    made = _open(kernel, **form, **place, cold=cold, **sizes)
    made._prepare()
    return made


def predict(kernel: KernelSource | Model, /, *arrays: Any, **options: Any) -> Prediction:
    """The cost of one call. It takes `compile`'s keywords, and compiles and runs nothing.

    With `target`, such as "triton", it is the cost of the code that `emit` writes in that language.

    `kernel` may also be a PyTorch module or function, with example inputs, which may be meta
    tensors. That gives the cost under `torch.compile(kernel, backend="rhocast")` with no gradients,
    and a part for each layer. Keywords that are not about the machine or the code go to the model.
    With `realization="library", launch="eager"` it is the cost in eager PyTorch on a GPU.

    Or it is a language model's `config.json`, which gives a `Generation`. That takes the sizes
    `batch`, `prompt` and `generate`, and `weights` and `engine` as the command does.
    """
    if callable(kernel):
        from rhocast.torch._cost import priced

        return priced(kernel, arrays, options).prediction
    if is_config(kernel):
        return generation_of(job_of(kernel, arrays, **options))
    return _open(kernel, **options).predict(*arrays)


def run(kernel: KernelSource, /, *arrays: Any, seed: int = 0, **options: Any) -> Run:
    """Predicts, compiles, verifies and times a kernel. It takes `compile`'s keywords.

    With no `arrays`, `seed` generates the inputs. A wrong result raises RuntimeError.
    """
    return _open(kernel, **options).run(*arrays, seed=seed)


def roofline(kernel: KernelSource, /, *arrays: Any, **options: Any) -> Roofline:
    """The kernel under the machine's ceilings. It takes `compile`'s keywords."""
    return _open(kernel, **options).roofline(*arrays)


def reach(
    subject: KernelSource, /, *arrays: Any, function: str | Sequence[str] = (), **options: Any
) -> Reach:
    """Which of the vector, FMA and matrix units some code reaches. Nothing is run.

    `subject` is a kernel, which takes `compile`'s keywords. Or it is a file: a binary, a listing
    or a profile of ncu or rocprof. Of that, only the functions are read whose names hold
    `function`, as text or as a regular expression, and only the code that `machine` would load.
    """
    patterns = [function] if isinstance(function, str) else list(function)
    machine = options.get("machine")
    path = text_of(subject)
    fields = _native.reach(path, patterns, None if machine is None else os.fspath(machine))
    if fields is None:
        if patterns:
            raise ValueError("`function` chooses among a file's functions, and this is a kernel")
        return _open(subject, **options).reach(*arrays)
    if arrays or options.keys() - {"machine"}:
        raise ValueError(f"{path} is no kernel, so it takes only `function` and `machine`")
    return build(Reach, fields)


def ceiling(kernel: KernelSource, name: str, /, **options: Any) -> int | None:
    """The largest value of the size `name` that fits in memory. It takes `compile`'s keywords.

    It is 0 if none does, and `None` if the machine's capacity is not known.
    """
    if is_config(kernel):
        return job_of(kernel, (), **options).ceiling(name)
    return _open(kernel, **options)._ceiling(name)


def explain(kernel: KernelSource | Model, /, *arrays: Any, **options: Any) -> str:
    """Both normal forms, and the reason for each number in them. It takes `compile`'s keywords.

    For a PyTorch model, as `predict` takes one, it gives the kernels, their calls and their cost,
    and the operators that are left to PyTorch.
    """
    if callable(kernel):
        from rhocast.torch._cost import priced
        from rhocast.torch._explain import explanation

        return explanation(priced(kernel, arrays, options))
    if is_config(kernel):
        return job_of(kernel, arrays, **options).explain()
    return _open(kernel, **options).explain(*arrays)


def emit(
    kernel: KernelSource,
    /,
    *arrays: Any,
    target: str = "c",
    main: bool = False,
    autotune: bool = False,
    **options: Any,
) -> str:
    """Source that stands alone. It takes `compile`'s keywords."""
    return _open(kernel, target=target, **options).emit(
        *arrays, target=target, main=main, autotune=autotune
    )


def _open(kernel: KernelSource, /, **keywords: Any) -> Kernel:
    settings = settings_of(keywords)
    made = Kernel(text_of(kernel), settings)
    made._is_fortran = made._is_reversed()
    text, *arrays, integers = made._signature()
    # With a space in front, the text cannot be taken for a name or a path.
    recipe = json.dumps([f" {text}", *settings], default=str)
    made._traits = recipe, *(tuple(it[:2] for it in own) for own in arrays), tuple(integers)
    # The caller may change its own mapping later.
    made._recipe = (text_of(kernel), keywords | {"set": dict(keywords.get("set") or {})})
    return made
