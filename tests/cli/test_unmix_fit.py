import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from isoscape import IsoscapeError, IsoscapeWarning, unmix
from isoscape.cli.unmix import app
from isoscape.unmix.data.positions import target_positions
from isoscape.unmix.simulation import simulate_core

QUICK = unmix.Sampling(draws=500)


@pytest.fixture(scope="module")
def core():
    return simulate_core(layers=5)[0]


def test_the_demo_recovers_its_truth_and_its_files_agree(tmp_path):
    ran = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert "simulated" in ran.stdout
    shares = pd.read_csv(tmp_path / "shares.csv")
    assert " ".join(shares) == "sample source mean sd q2.5 q25 q50 q75 q97.5 ess rhat"
    truth = pd.read_csv(tmp_path / "simulated_truth.csv", index_col=0).to_numpy().ravel()
    assert np.sqrt(((shares["q50"] - truth) ** 2).mean()) < 0.1
    assert ((shares["q2.5"] < truth) & (truth < shares["q97.5"])).mean() > 0.9
    with xr.open_dataset(tmp_path / "draws.nc") as draws:
        medians = draws["share"].median(["chain", "draw"]).to_series()
        assert draws.attrs["format_version"] == 2
    np.testing.assert_allclose(
        medians, shares.set_index(["sample", "source"])["q50"][medians.index]
    )
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report.count('src="data:image/png') == report.count("src=") == 5


def test_the_command_selects_tracers_and_keeps_users_text_as_text(tmp_path, core):
    odd = core.replace({"Forest": "$\\nope$ <b>", "Layer 01": "=1+1", "Gullies": "_gully"})
    odd.assign(Note=[1] + [None] * (len(odd) - 1)).to_csv(tmp_path / "core.csv", index=False)
    arguments = ["fit", str(tmp_path / "core.csv"), "-o", str(tmp_path / "out"), "--errors", "2%"]
    ran = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "Kept" in ran.stdout
    assert "Note is not used" in ran.stdout
    assert "<b>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "out/shares.csv")["sample"][0] == "'=1+1"


def test_nothing_is_overwritten_or_written_without_convergence(tmp_path, core):
    (tmp_path / "shares.csv").write_text("mine")
    with pytest.raises(IsoscapeError, match="overwrite=True"):
        unmix.fit(core, tmp_path)
    with pytest.raises(unmix.NotConvergedError):
        unmix.fit(core, tmp_path, sampling=unmix.Sampling(budget=20), overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == {
        "shares.csv": "mine"
    }


def test_a_target_outside_is_flagged_even_with_two_sources_and_one_tracer(tmp_path, core):
    table = core[core["Class"] != "Gullies"].assign(TOC=core["TOC"].mask(core.index == 2, 40))
    with pytest.warns(IsoscapeWarning, match=r"1 of 5 targets \(Layer 03\), mostly in TOC"):
        unmix.fit(table, tmp_path, tracers="TOC", sampling=QUICK)
    assert list(pd.read_csv(tmp_path / "mixing_space.csv")["outside"]) == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0-2", "2-4,5"], [1, 3.25]),
        (["2021-03-01", "2020-01-02"], np.array(["2021-03-01", "2020-01-02"], "datetime64[D]")),
        (["01/02/2021", "03/02/2020"], [0, 1]),
    ],
)
def test_positions_are_read_only_where_they_are_not_ambiguous(cells, expected):
    table = simulate_core(layers=2)[0].assign(Depth_cm=pd.Series(cells))
    places = target_positions(unmix.read_fingerprints(table), "depth_cm")
    np.testing.assert_array_equal(places.values, expected)


def test_unmixing_imports_nothing_of_the_raster_side():
    program = (
        "import sys, isoscape.cli.unmix, isoscape.unmix as unmix;"
        "[getattr(unmix, name) for name in unmix.__all__]; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    raster = {"rasterio", "rioxarray", "geopandas", "pyproj", "shapely", "quantile_forest"}
    ours = {f"isoscape.{name}" for name in ("grid", "stack", "forest", "bedrock", "pipeline")}
    assert "isoscape.unmix.job" in loaded
    assert not loaded & (raster | ours)


def test_a_gap_that_the_residual_absorbs_is_reported(core):
    enriched = core.assign(K=core["K"].mask(core["Class"] == "Target", core["K"] + 3))
    with pytest.warns(IsoscapeWarning) as caught:
        unmix.fit(enriched, tracers=["TOC", "Ca", "K"], model="M6", sampling=QUICK)
    assert any("do not explain K" in str(warning.message) for warning in caught)
