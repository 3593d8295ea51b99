"""Docstrings, the README, the docs and the examples all run."""

import doctest
import re
import shutil
import subprocess
import sys

import polars as pl
import polars.io.plugins
import pytest
from reference import CALLS, FLIGHTS, ROOT

import polars_regerr as rg

PUBLIC = {name: getattr(rg, name) for name in rg.__all__ if name != "RegerrNamespace"}
EXAMPLES = [path for path in (ROOT / "examples").glob("*.py") if not path.name.startswith("make_")]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class ToPrintedDigits(doctest.OutputChecker):
    """Compares decimals to as many digits as the example shows."""

    def check_output(self, want, got, optionflags):
        decimal = re.compile(r"-?\d+\.(\d+)")
        digits = (len(shown) for shown in decimal.findall(want))
        rounded = decimal.sub(lambda found: f"{float(found[0]):.{next(digits, 9)}f}", got)
        return super().check_output(want, rounded, doctest.NORMALIZE_WHITESPACE)


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_project(tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    shutil.copy(FLIGHTS, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples(name):
    runner = doctest.DocTestRunner(ToPrintedDigits())
    for test in doctest.DocTestFinder().find(PUBLIC[name], extraglobs={"pl": pl, "rg": rg}):
        runner.run(test)
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_and_links_in_pages(page):
    """Blocks marked `python` run in order; those marked `py` are fragments."""
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    names = {"pl": pl, "rg": rg}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)


def test_the_reference_lists_every_metric():
    reference = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")
    assert [name for name in CALLS if f"\n| `{name}` " not in reference] == []


@pytest.mark.parametrize("example", sorted(EXAMPLES), ids=lambda path: path.name)
def test_examples(example):
    assert subprocess.check_output([sys.executable, "-X", "utf8", example])


def test_importing_loads_nothing_heavy():
    code = "import sys, polars_regerr; print(*{'numpy', 'pyarrow', 'jinja2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_the_docs_list_every_unstable_function_of_polars_that_is_used():
    source = "".join(
        path.read_text(encoding="utf-8") for path in (ROOT / "polars_regerr").rglob("*.py")
    )
    expression = pl.col("x")
    spaces = (getattr(expression, name) for name in ("arr", "dt", "list", "meta", "str", "struct"))
    unstable = {
        name
        for owner in (pl, pl.io.plugins, pl.Expr, pl.LazyFrame, *map(type, spaces))
        for name, member in vars(owner).items()
        if "**unstable**" in (member.__doc__ or "").partition("Parameters\n")[0]
        and re.search(rf"[. ]{name}\(", source)
        and name not in ("is_empty", "plot", "update")  # Names of other types too.
    }
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert {name for name in unstable if f"{name}`" not in page} == set()
    assert "pipe_with_dtype" in unstable
