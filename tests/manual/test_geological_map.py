"""docs/how-to/geological-map.md, followed on the simulated landscape with a Polish legend."""

import re
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import isoscape
from isoscape.bedrock.simulated import UNITS

PAGE = (Path(__file__).parents[2] / "docs/how-to/geological-map.md").read_text("utf-8")
FIRST, CORRECTED, _ = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
CHECK, BUILD = (it.split()[1:] for it in re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL))
HEADINGS, *ROWS = (it.split(" | ") for it in re.findall(r"^\| (.*) \|$", PAGE, re.MULTILINE))
EDITS = pd.DataFrame(ROWS, [unit.lithology for unit in UNITS], HEADINGS)


@pytest.fixture
def folder(small_recipe, tmp_path):
    folder = shutil.copytree(small_recipe.parent, tmp_path / "work")
    units = gpd.read_file(folder / "geology.gpkg")
    words = EDITS.loc[units["lithology"], ["text", "age_text"]].to_numpy().T
    units[["geometry"]].assign(litologia=words[0], wiek=words[1]).to_file(folder / "mapa.gpkg")
    name_map(folder, FIRST)
    return folder


def name_map(folder, table):
    recipe = (folder / "recipe.toml").read_text("utf-8")
    (folder / "recipe.toml").write_text(
        re.sub(r"(?s)\[geology\].*?\n\n", f"{table}\n", recipe), "utf-8"
    )


def test_from_the_refusal_to_a_build(folder, run_isoscape):
    refused = run_isoscape(*CHECK, cwd=folder)
    assert refused.returncode == 2
    assert re.search(r"```text\n(.*)\n```", PAGE)[1] in refused.stderr
    assert "'wapienie i margle'" in refused.stderr and "--legend legend.csv" in refused.stderr

    legend = pd.read_csv(folder / "legend.csv", dtype=str).set_index("text")
    legend[HEADINGS[2:]] = EDITS.set_index("text")[HEADINGS[2:]]
    legend.to_csv(folder / "legend.csv", sep=";", encoding="utf-8-sig")
    name_map(folder, CORRECTED)
    built = run_isoscape(*BUILD, cwd=folder)
    assert (built.returncode, "Warning" in built.stderr) == (0, False), built.stderr

    written = pd.read_csv(folder / "out/legend.csv").set_index("text")
    right = isoscape.bedrock_ratio("chalk", "Late Cretaceous").median
    assert written.at["kreda pisząca", "ratio"] == pytest.approx(right, abs=1e-5)
    assert written["problem"].isna().all()
    assert np.isclose(pd.read_csv(folder / "out/sites.csv")["bedrock_median"], right).any()


def test_a_build_stops_too_and_a_legend_is_not_replaced_unasked(folder):
    with pytest.raises(isoscape.IsoscapeError, match="of the mapped land would have no geology"):
        isoscape.build(folder / "recipe.toml", folder / "out")
    (folder / "legend.csv").write_text("my work")
    with pytest.raises(isoscape.IsoscapeError, match=r"legend\.csv exists"):
        isoscape.check(folder / "recipe.toml", legend=folder / "legend.csv")
    name_map(folder, CORRECTED)
    with pytest.raises(isoscape.IsoscapeError, match="holds your corrections"):
        isoscape.check(folder / "recipe.toml", legend=folder / "legend.csv", overwrite=True)
    assert (folder / "legend.csv").read_text() == "my work"


def test_sites_on_a_small_unit_that_is_not_understood_stop_it(small_recipe, tmp_path):
    folder = shutil.copytree(small_recipe.parent, tmp_path / "work")
    units, samples = gpd.read_file(folder / "geology.gpkg"), pd.read_csv(folder / "samples.csv")
    places = gpd.GeoSeries.from_xy(samples["lon"], samples["lat"], crs=4326).to_crs(units.crs)
    patches = places.drop_duplicates()[::10].buffer(900).to_frame("geometry")
    pd.concat([units, patches.assign(lithology="zorb")]).to_file(folder / "geology.gpkg")
    with pytest.raises(isoscape.IsoscapeError, match=r"(?s)% of the sites would.*'zorb'"):
        isoscape.check(folder / "recipe.toml")
