import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from isoscape import simulation
from isoscape.unmix.simulation import simulate_core

TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/trace-a-tooth.md"


@pytest.fixture
def after_the_tutorials(small_recipe, small_build, quick_selection, tmp_path, monkeypatch):
    """Work in a folder that holds what the tutorials leave, with fewer trees."""
    shutil.copytree(small_build.folder, tmp_path / "demo")
    shutil.copytree(small_recipe.parent, tmp_path / "demo/inputs")
    teeth = re.findall("```text\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL)[0]
    (tmp_path / "teeth.csv").write_text(teeth)
    (tmp_path / "core").mkdir()
    simulate_core()[0].to_csv(tmp_path / "core/simulated_core.csv", index=False)
    monkeypatch.setattr(simulation, "_RECIPE", simulation._RECIPE.replace("= 200", "= 10"))
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield tmp_path
    plt.close("all")
