"""The notebooks and the manual's Python examples run as they are."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["build-a-map", "assign-a-specimen", "unmix-a-core"])
def test_a_notebook_is_committed_clean_and_draws_its_figure(name, tmp_path):
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    nbformat.write(notebook, tmp_path / "executed.ipynb")


def test_the_python_page(small_recipe, small_build, tmp_path, monkeypatch):
    shutil.copytree(small_build.folder, tmp_path / "demo")
    shutil.copytree(small_recipe.parent, tmp_path / "demo/inputs")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall("```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(code, names)
    assert 0.7 < float(names["maps"]["mean"].mean()) < 0.73
    assert (names["quantiles"][0] < names["quantiles"][1]).all()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
