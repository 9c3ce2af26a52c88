"""The examples of the manual and of the docstrings, and Ray."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import colfmt

HERE = Path(__file__).parent
CLASSES = [name for name in colfmt.__all__ if inspect.isclass(getattr(colfmt, name))]
MANUAL = (HERE.parents[2] / "docs" / "python.md").read_text()
# test_torch.py runs the part between them.
BEFORE_TORCH, _, RAY = re.split(r"\n## (?:PyTorch|Ray)\n", MANUAL)


def code_in(text):
    return "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


def test_the_examples_run(python):
    assert "to_polars" in code_in(BEFORE_TORCH)
    assert python(code_in(BEFORE_TORCH)).wait() == 0


@pytest.mark.parametrize(
    "page", ["backfill.md", "delta.md", "encryption.md", "full-text.md", "indexes.md"]
)
def test_the_examples_of_other_pages_run(python, page):
    assert python(code_in((HERE.parents[2] / "docs" / page).read_text())).wait() == 0


def test_the_recipes_run(python, tmp_path):
    # test_torch.py runs the last one.
    recipes, _ = (HERE.parents[2] / "docs" / "recipes.md").read_text().split("## A training run")
    [daily_import] = re.findall(r"```sh\n(.*?)```", recipes, re.DOTALL)
    twice = f'colfmt() {{ "$COLFMT" "$@"; }}\n{daily_import * 2}'
    subprocess.run(["bash", "-ec", twice], cwd=tmp_path, check=True)
    programs = re.findall(r"```python\n(.*?)```", recipes, re.DOTALL)
    assert [python(program).wait() for program in programs] == [0, 0, 0]


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = getattr(colfmt, name).__doc__
    assert ">>>" in own
    text = f"{colfmt.__doc__}\n{inspect.cleandoc(own)}"
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's network namespaces")
def test_ray_on_a_cluster_that_has_only_loopback(tmp_path, shards):
    assert "colfmt.ray.write" in code_in(RAY)
    (tmp_path / "examples.py").write_text(code_in(BEFORE_TORCH + RAY))
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    # With a process namespace too, no part of the cluster outlives the test.
    namespaces = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    command = [*namespaces, sys.executable, HERE / "ray_cluster.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=570)
