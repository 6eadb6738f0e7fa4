"""The Python blocks of the manual's pages run as written.

crates/rhocast/tests/command/pages.rs reads the same pages, and saves the same files, for the shell.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / name for name in ("README.md", "ARCHITECTURE.md", "examples/README.md")]
PAGES += [*ROOT.glob("CONTRIBUTING.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(
    r"^ *(?P<fence>`{3,})(?P<info>[^`\n]*)\n(?P<text>.*?)^ *(?P=fence) *$", re.M | re.S
)

# Runs one page's code, which has the page's line numbers, without PyTorch unless it asks for that.
RUNNER = """
import sys
if sys.argv[2] != "torch":
    sys.modules["torch"] = None
exec(compile(sys.stdin.buffer.read(), sys.argv[1], "exec"), {"__name__": "__main__"})
"""


class Block(NamedTuple):
    info: list[str]
    fence_line: int
    text: str

    def is_python(self):
        return bool(self.info) and self.info[0].startswith("py")

    def file_name(self):
        """The name after `file=`, or that of a whole kernel."""
        for word in self.info:
            if word.startswith("file="):
                return word.removeprefix("file=")
        kernel = re.search(r"^kernel +(\w+)", self.text, re.M)
        is_whole = self.info == ["moa"] and kernel and "…" not in self.text
        return f"{kernel[1]}.moa" if is_whole else None


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(it["info"].split(), text.count("\n", 0, it.start()) + 1, textwrap.dedent(it["text"]))
        for it in FENCED.finditer(text)
    ]


def run_page(page, folder):
    """Compiles every Python block, and runs in `folder` those that need no GPU and are no file."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    sources = {"": "", "torch": ""}
    for block in blocks(page):
        if name := block.file_name():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(block.text, encoding="utf-8")
        if block.is_python():
            marks = ([], ["gpu"], ["torch"], [f"file={name}"])
            is_known = block.info[0] == "python" and block.info[1:] in marks
            assert is_known, f"{page}:{block.fence_line}: mark it `python` or `python gpu`"
            compile("\n" * block.fence_line + block.text, str(page), "exec")
        if block.is_python() and (mark := "".join(block.info[1:])) in sources:
            sources[mark] += "\n" * (block.fence_line - sources[mark].count("\n")) + block.text
    for mark, source in sources.items():
        done = subprocess.run(
            [sys.executable, "-c", RUNNER, page, mark],
            input=source,
            cwd=folder,
            env=os.environ | {"RHOCAST_CUDA_DRIVER": str(folder / "no-driver.so")},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.is_python() for block in blocks(page))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_python_of_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_the_manuals_blocks_are_found():
    counts = {page: [block.info for block in blocks(page)].count(["python"]) for page in PAGES}
    assert counts[ROOT / "README.md"] >= 1
    assert counts[ROOT / "docs/python.md"] >= 3


SAMPLE = """# A page

```python
import pathlib
x = 1
```

```csv file=logs/a.csv
a,b
```

```moa
kernel twice(x: f32[4]) -> y: f32[4] { y = 2 * x }
```

```python gpu
raise SystemExit("there is no GPU")
```

- In a list:

  ```python
  assert x == 1
  assert pathlib.Path("logs/a.csv").read_text() == "a,b\\n"
  assert pathlib.Path("twice.moa").exists() and pathlib.Path("examples/blur.moa").exists()
  pathlib.Path("ran").touch()
  ```
"""


def run_text(text, folder):
    (folder / "page.md").write_text(text)
    run_page(folder / "page.md", folder / "empty")


def test_blocks_share_their_names_and_see_the_saved_files(tmp_path):
    run_text(SAMPLE, tmp_path)
    assert (tmp_path / "empty/ran").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "error", "words"),
    [
        ("x = 1", "x = 2", AssertionError, 'page.md", line 23'),
        ("x = 1", "import torch", AssertionError, "ModuleNotFoundError"),
        ("python gpu", "python", AssertionError, "there is no GPU"),
        ("python gpu", "py", AssertionError, "page.md:16: mark it"),
        ("raise System", "raise raise System", SyntaxError, "line 17"),
    ],
)
def test_a_fault_in_a_block_is_found_at_its_line(right, wrong, error, words, tmp_path):
    with pytest.raises(error, match=words):
        run_text(SAMPLE.replace(right, wrong), tmp_path)
