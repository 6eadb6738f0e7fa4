"""Races whole models, and prints tables in Markdown."""

import argparse
import os
import warnings
from pathlib import Path

import onnxruntime
import torch
import transformers

from models import decoding, forward
from models.zoo import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(prog="run-models", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["forward", "decoding"], help="by default, both")
    parser.add_argument("--only", action="append", choices=MODELS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--onnx", type=Path, default="target/onnx", help="keeps exported models")
    options = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "rhocast")
    names = options.only or list(MODELS)
    versions = (f"{it.__name__} {it.__version__}" for it in (torch, transformers, onnxruntime))
    print(f"Threads: {options.threads}. With {', '.join(versions)}.")
    if options.part != "decoding":
        print(f"\n{forward.report(names, options.rounds, options.onnx)}", flush=True)
    if options.part != "forward":
        print(f"\n{decoding.report(names, (options.rounds + 1) // 2)}")


if __name__ == "__main__":
    main()
