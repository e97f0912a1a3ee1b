import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import deap_policy as dp
from deap_policy.algorithms.choice import settings_of
from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def execute(notebook):
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": "."}}).execute()
    return "".join(
        output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())
    )


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_notebooks_run_and_are_committed_with_outputs(path):
    notebook = nbformat.read(path, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert "Warning" not in execute(notebook)


def test_a_notebook_shows_a_bar_and_an_interrupt_leaves_the_results():
    cell = """
import os, signal, time
import deap_policy as dp

toolbox, calls = dp.make_toolbox("CartPole-v1"), []

def evaluate(individual):
    calls.append(1)
    time.sleep(1.2 if len(calls) == 1 else 0)
    if len(calls) == 11:
        os.kill(os.getpid(), signal.SIGINT)
    return (1.0,)

toolbox.register("evaluate", evaluate)
population, logbook = dp.eaSimple(toolbox.population(4), toolbox, 0.5, 0.5, 99)
print("kept", len(logbook), all(each.fitness.valid for each in population))
"""
    text = execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)]))
    assert "generation 0:" in text
    assert "interrupted" in text
    assert "kept 2 True" in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_lead_somewhere(page):
    text, names = page.read_text(), {"__name__": "example"}
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL)):
        source = Path(f"example_{number}.py").absolute()  # The compiler reads a class's source.
        source.write_text(example)
        exec(compile(example, source, "exec"), names)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_site_builds_strictly_with_every_public_name_and_setting():
    result = python(
        "-m", "mkdocs", "build", "--strict", "--site-dir", Path("site").absolute(), cwd=ROOT
    )
    assert result.returncode == 0, result.stderr
    names, settings = (
        Path(f"site/{page}/index.html").read_text() for page in ("reference", "settings")
    )
    assert [name for name in dp.__all__ if not getattr(dp, name).__doc__] == []
    assert [name for name in dp.__all__ if f'.{name}"' not in names] == []
    assert [name for name in [*dp.Config().flat(), *settings_of()] if name not in settings] == []
