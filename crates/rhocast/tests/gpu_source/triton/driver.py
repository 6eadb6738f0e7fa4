"""`driver.py run MODULE...` calls each emitted module once in Triton's interpreter, on the arrays
in MODULE.in, and writes them all to MODULE.out. `driver.py ARCHITECTURE MODULE...` compiles each
one's launches, and writes their assembly there. A failure goes to MODULE.err."""

import ctypes
import importlib.util
import itertools
import os
import sys
import traceback
from pathlib import Path

if sys.argv[1] == "run":
    os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder

POINTERS = {"float64": "*fp64", "float32": "*fp32", "float16": "*fp16", "bfloat16": "*bf16"}
POINTERS |= {"int64": "*i64", "int32": "*i32", "int8": "*i8", "uint8": "*u8"}
# The first byte of each array of the call at hand, and the one after its last.
SPANS = []


def size(tensor):
    return tensor.numel() * tensor.element_size()


def inside_arrays(access, mask_at):
    """The interpreter itself reads and writes wherever it is told to."""

    def checked(builder, pointers, *rest):
        at, mask = np.broadcast_arrays(pointers.data, rest[mask_at].data)
        inside = ~mask
        for first, end in SPANS:
            inside = inside | ((at >= first) & (at < end))
        assert inside.all(), "an access lies outside the arrays"
        return access(builder, pointers, *rest)

    return checked


def run(module, path):
    with path.with_suffix(".in").open("rb") as given:
        integers = [int(word) for word in given.readline().split()]
        arrays = [torch.empty(shape, dtype=dtype) for _, dtype, shape, _ in module.RC_ARRAYS]
        for array in arrays:
            ctypes.memmove(array.data_ptr(), given.read(size(array)), size(array))
    arguments = module.rc_arguments(arrays, integers)
    scratch = arguments[len(arrays)]
    ctypes.memset(scratch.data_ptr(), 0xFF, size(scratch))
    SPANS[:] = [(it.data_ptr(), it.data_ptr() + size(it)) for it in [*arrays, scratch]]
    module.rc_start(*module.rc_stored(arguments))
    return b"".join(ctypes.string_at(array.data_ptr(), size(array)) for array in arrays)


class Compiler:
    """It stands where a kernel does, and compiles that in place of starting it."""

    def __init__(self, kernel, target, listings):
        self.kernel, self.target, self.listings, self.seen = kernel, target, listings, []

    def __getitem__(self, _grid):
        return self.compile

    def compile(self, *given, **options):
        types = [it if isinstance(it, str) else "i32" for it in given]
        if types in self.seen:
            return
        self.seen.append(types)
        aligned = {(at,): [["tt.divisibility", 16]] for at, it in enumerate(types) if "*" in it}
        signature = dict(zip(self.kernel.arg_names, types, strict=True))
        source = triton.compiler.ASTSource(self.kernel, signature, attrs=aligned)
        compiled = triton.compile(source, target=self.target, options=options)
        assembly = compiled.asm["ptx" if self.target.backend == "cuda" else "amdgcn"]
        self.listings.append(f"shared {compiled.metadata.shared}\n{assembly}")


def compile_for(module, architecture):
    target, listings = GPUTarget("hip", architecture, 64), []
    if architecture.startswith("sm_"):
        target = GPUTarget("cuda", int(architecture[3:]), 32)
    for name, kernel in list(vars(module).items()):
        if name.startswith("rhocast_") and isinstance(kernel, triton.JITFunction):
            setattr(module, name, Compiler(kernel, target, listings))
    # A loop that the host would wait for takes one step.
    module.rc_look = lambda _scratch: next(answers)
    answers = itertools.cycle([True, False])
    dtypes = [*module.RC_STORED, torch.uint8]
    pointers = [POINTERS[str(dtype).removeprefix("torch.")] for dtype in dtypes]
    module.rc_start(*pointers, *["i32"] * len(module.RC_INTEGERS))
    return "".join(listings).encode()


def unpatched(call):
    """The interpreter patches its language again for each call of a helper, which is slow."""

    def quick(function, *arguments, **keywords):
        is_ours = function.fn.__name__.startswith("rc_")
        return function.rewrite()(*arguments) if is_ours else call(function, *arguments, **keywords)

    return quick


np.seterr(all="ignore")
InterpretedFunction.__call__ = unpatched(InterpretedFunction.__call__)
InterpreterBuilder.create_masked_load = inside_arrays(InterpreterBuilder.create_masked_load, 0)
InterpreterBuilder.create_masked_store = inside_arrays(InterpreterBuilder.create_masked_store, 1)
for path in map(Path, sys.argv[2:]):
    try:
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        result = run(module, path) if sys.argv[1] == "run" else compile_for(module, sys.argv[1])
        path.with_suffix(".out").write_bytes(result)
    except Exception:
        path.with_suffix(".err").write_text(traceback.format_exc(limit=-4))
