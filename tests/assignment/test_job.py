import json
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from rio_cogeo import cog_validate

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import (
    Isotope,
    Posterior,
    Questions,
    Tissue,
    job,
    open_landscape,
    read_specimens,
    summarise,
)
from isoscape.assignment.reporting.findings import findings
from isoscape.assignment.reporting.gis import open_regions
from isoscape.runtime.output.record import RECORD_NAME


def table(*ids, **columns):
    return pd.DataFrame({"id": ids, "sr87_sr86": np.linspace(0.708, 0.716, len(ids))} | columns)


def files(folder):
    return {it.relative_to(folder).as_posix() for it in folder.rglob("[!.]*") if it.is_file()}


def test_every_output_with_awkward_ids(isoscape_file, tmp_path):
    ids = ["=1+1", "../up", "twin", "twin", "<script>$\\x$ 骨"]
    specimens, out = table(*ids, sr87_sr86=[0.708, 0.71, 0.712, 0.714, 0.8]), tmp_path / "out"
    with pytest.warns(IsoscapeWarning, match="No place on the map fits 1 ") as caught:
        result = isoscape.assign(isoscape_file, specimens.assign(lon=10, lat=50), out)
    assert [it.category for it in caught if "font" not in str(it.message)] == [IsoscapeWarning]
    summary = pd.read_csv(out / "summary.csv")
    assert list(summary["id"]) == ["'=1+1", *ids[1:]]
    assert list(summary["fits"]) == [True] * 4 + [False]
    assert list(summary["local"][[0, 2]]) == ["not local", "compatible"]
    assert {it.name for it in tmp_path.iterdir()} == {"out", "isoscape.tif"}
    assert len(files(out / "posterior")) == 10
    regions = geopandas.read_file(out / "regions.gpkg", layer="by_probability").set_index("file")
    for specimen, row in zip(result.specimens, summary.itertuples(), strict=True):
        assert cog_validate(out / row.file, quiet=True)[0]
        with rasterio.open(out / row.file) as raster:
            expected = Posterior(result.landscape, specimen).to_xarray()
            np.testing.assert_allclose(raster.read(1), expected, rtol=1e-6, atol=1e-37)
            assert ("NO PLACE" in raster.descriptions[0]) != row.fits
        km2 = regions.to_crs(6933).area[row.file] / 1e6
        assert (regions["id"][row.file], km2) == (specimen.id, pytest.approx(row.region_km2))
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "NO PLACE FITS" in report and "<script>" not in report
    assert b"./posterior/twin_2.tif" in zipfile.ZipFile(out / "isoscape.qgz").read("isoscape.qgs")
    alone = summarise(result.landscape, result.specimens, workers=1)
    pd.testing.assert_frame_equal(alone, result.summary.drop(columns="file"))


def test_a_rerun_removes_its_own_old_files_and_no_others(isoscape_file, tmp_path):
    out = tmp_path / "out"
    isoscape.assign(isoscape_file, table("a", "b", "c"), out, questions=Questions(union=True))
    with pytest.raises(IsoscapeError, match="overwrite=True"):
        isoscape.assign(isoscape_file, table("a"), out)
    mine = ["posterior/mine.tif", "posterior/b.qml", "notes.txt", "posterior/d.tif"]
    for name in mine:
        (out / name).write_text("mine")
    with pytest.warns(IsoscapeWarning, match="d.kept1.tif"):
        isoscape.assign(isoscape_file, table("a", "d"), out, overwrite=True)
    stems = ["a.qml", "a.tif", "b.qml", "d.kept1.tif", "d.qml", "d.tif", "mine.tif"]
    assert sorted(files(out / "posterior")) == stems
    assert {(out / name).read_text() for name in [*mine[:3], "posterior/d.kept1.tif"]} == {"mine"}
    assert not (out / "union").exists()
    assert list(geopandas.read_file(out / "regions.gpkg", layer="by_area")["id"]) == ["a", "d"]
    assert json.loads((out / RECORD_NAME).read_text())["format_version"] == 1


def test_an_interrupted_rerun_leaves_the_earlier_results(isoscape_file, tmp_path):
    out = tmp_path / "out"
    isoscape.assign(isoscape_file, table("a"), out)
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    def interrupt(stage, done, total):
        if (stage, done) == ("Assigning", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        isoscape.assign(isoscape_file, table(*"bcdef"), out, overwrite=True, progress=interrupt)
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


def test_inputs_and_builds_are_never_written_over(isoscape_file, tmp_path):
    table("a").to_csv(tmp_path / "summary.csv")
    with pytest.raises(IsoscapeError, match="is an input"):
        isoscape.assign(isoscape_file, tmp_path / "summary.csv", tmp_path, overwrite=True)
    for name in ("model.npz", "mean.tif"):
        (tmp_path / name).touch()
    with pytest.raises(IsoscapeError, match="results of `isoscape build`"):
        isoscape.assign(isoscape_file, table("a"), tmp_path, overwrite=True)


def test_a_long_series_has_every_row_but_only_so_many_maps(isoscape_file, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MOST_MAPS", 2)
    result = isoscape.assign(isoscape_file, table(*"abcd"), tmp_path / "few")
    assert list(result.summary["file"]) == ["posterior/a.tif", "posterior/b.tif", "", ""]
    assert "regions: 2 of 4" in (tmp_path / "few/report.html").read_text(encoding="utf-8")
    isoscape.assign(isoscape_file, table(*"abcd"), tmp_path / "none", maps=0)
    assert files(tmp_path / "none") == {"summary.csv", "columns.csv", "report.html"}
    assert "<img" not in (tmp_path / "none/report.html").read_text(encoding="utf-8")


def test_the_command_gives_what_python_does(run_isoscape, raster, fields, tmp_path):
    mean, sd = raster("mean", fields[0]), raster("sd", fields[1])
    oxygen = raster("o", [np.indices((30, 40))[0] / -3, np.ones((30, 40))])
    specimens = table(*"abc", d18o=[17, 18, None], herd=["x", "x", "y"], lon=10, lat=50)
    specimens.to_csv(tmp_path / "s.csv", index=False)
    done = run_isoscape(
        *("assign", mean, tmp_path / "s.csv", "--sd", sd, "-o", tmp_path / "out"),
        *("--isotope", f"d18o={oxygen}", "--tissue", "d18o=22,0.7,0.3", "--correlation", "-0.3"),
        *("--joint", "--union", "--group", "herd", "--known-origin", "--probability", "0.8"),
    )
    assert done.returncode == 0, done.stderr
    assert "fits: 3 of 3" in done.stdout
    assert {"joint/x.tif", "union/y.qml", "joint.csv", "validation.csv"} <= files(tmp_path / "out")
    options = {
        "isotopes": [Isotope(oxygen, None, "d18o", Tissue(22, 0.7, 0.3))],
        "correlation": -0.3,
    }
    ours = isoscape.assign(
        mean, specimens, tmp_path / "python", sd=sd, questions=Questions(0.8), maps=0, **options
    )
    theirs = pd.read_csv(tmp_path / "out/summary.csv")
    np.testing.assert_allclose(theirs["region_km2"], ours.summary["region_km2"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--probability", "90"], "at most 1"),
        (["--tissue", "d2h=1,2"], "maps are of sr87_sr86"),
        (["--site", "3;50"], "LON,LAT"),
        (["--known-origin"], "no known origin"),
    ],
)
def test_bad_options(isoscape_file, tmp_path, options, message):
    from isoscape.cli import app

    table("a").to_csv(tmp_path / "s.csv")
    arguments = ["assign", isoscape_file, tmp_path / "s.csv", "-o", tmp_path / "out", *options]
    with pytest.raises(IsoscapeError, match=message):
        app(list(map(str, arguments)), standalone_mode=False)
    assert not files(tmp_path / "out")


@pytest.mark.parametrize(
    ("transform", "crs", "site"),
    [
        (Affine(0.5, 0, 170, 0, 0.5, -20), "EPSG:4326", (-179.9, -10)),
        (Affine(2e4, 0, -4e5, 0, -2e4, 3e5), "EPSG:3413", (0, 89.9)),
    ],
)
def test_south_up_across_the_antimeridian_and_over_the_pole(
    raster, fields, tmp_path, transform, crs, site
):
    halves = [shapely.box(-180, -90, 0, 90), shapely.box(0, -90, 180, 90)]
    polygons = geopandas.GeoDataFrame({"name": ["west", "east"]}, geometry=halves, crs=4326)
    specimens = table("a", sr87_sr86=0.712, lon=site[0], lat=site[1])
    maps = raster("m", fields, transform, crs)
    result = isoscape.assign(maps, specimens, tmp_path / "out", polygons=polygons)
    assert result.polygons["probability"].sum() == pytest.approx(1)
    assert result.polygons["probability"].min() > 0.3
    assert result.summary["local"][0] == "compatible"
    assert 100 < result.summary["distance_km"][0] < 600


def test_a_map_with_no_measurement_is_refused(isoscape_file, tmp_path):
    oxygen = [Isotope(isoscape_file, name="d18o")]
    with pytest.raises(IsoscapeError, match="no value of d18o"):
        isoscape.assign(isoscape_file, table("a", d18o=None), tmp_path / "out", isotopes=oxygen)


def test_a_value_that_only_a_sliver_fits_is_pointed_out(raster, tmp_path):
    means = np.r_[0.73, np.full(199, 0.71)].reshape(10, 20)
    maps = raster("m", [means, np.full(means.shape, 0.001)])
    result = isoscape.assign(maps, table("odd", "usual", sr87_sr86=[0.73, 0.71]), tmp_path / "out")
    assert "Under 1% of the map fits 'odd';" in findings(result)[1]


def test_labels_that_differ_in_case_spaces_or_zeros_are_one_group_and_one_site(
    isoscape_file, tmp_path
):
    pits, lon = ["Pit 1", "pit 01", "PIT1", "?", "-"], [10, 14, 10.0001, 14.0001, 10.0002]
    graves = table(*"abcde", pit=pits, cemetery=["St Mary", "ST MARY"] * 2 + ["st mary"], lon=lon)
    specimens = read_specimens(graves.assign(lat=50), group="pit")
    asked = {"questions": Questions(joint=True), "only": "pit 1"}
    result = isoscape.assign(isoscape_file, specimens, tmp_path / "out", **asked)
    assert result.joint[["id", "specimens"]].to_numpy().tolist() == [["Pit 1", 3]]
    assert result.sites[["site", "specimens"]].to_numpy().tolist() == [
        ["St Mary", 3],
        ["St Mary (2)", 2],
    ]
    assert "names none: 'd', 'e'" in " ".join(findings(result))


@pytest.mark.parametrize("job", [isoscape.assign, isoscape.local])
def test_a_map_that_is_replaced_while_it_is_read_stops_the_job(job, raster, fields, tmp_path):
    def replace_it(stage, done, total):
        if stage == "Reading the maps":
            raster("other", fields).replace(path)

    path = raster("map", fields)
    with pytest.raises(IsoscapeError, match="was replaced while it was being read"):
        job(path, table("a", lon=10, lat=50), tmp_path / "out", progress=replace_it)
    assert not files(tmp_path / "out")


def test_a_large_posterior_is_stored_to_one_part_in_4000(raster, tmp_path):
    random = np.random.default_rng(0)
    mean, sd = random.uniform(0.708, 0.712, (2, 150, 1100)) * [[[1]], [[0.002]]]
    mean[:10] = np.nan
    source = raster("large", [mean, sd], Affine(0.01, 0, 0, 0, -0.01, 60))
    result = isoscape.assign(source, table("a", sr87_sr86=0.71), tmp_path / "out")
    exact = Posterior(result.landscape, result.specimens[0]).to_xarray()
    path = tmp_path / "out/posterior/a.tif"
    assert cog_validate(path, quiet=True)[0]
    with rasterio.open(path) as stored:
        np.testing.assert_allclose(values := stored.read(1), exact, rtol=1 / 4000)
    assert np.nansum(values, dtype=float) == pytest.approx(1, abs=1e-5)
    assert not (values.view(np.uint32) % 2**12).any()


def test_regions_come_in_the_tables_order_whichever_is_ready_first(isoscape_file, tmp_path):
    with open_regions(tmp_path / "regions.gpkg", open_landscape(isoscape_file)) as regions:
        for turn in (2, 0, 3, 1):
            with regions.turn(turn):
                shapes = [shapely.MultiPolygon([shapely.box(0, 0, 1, 1)])] * (turn != 1)
                regions.put("by_area", shapes, {"id": f"tooth {turn}"})
    written = geopandas.read_file(tmp_path / "regions.gpkg")["id"]
    assert list(written) == ["tooth 0", "tooth 2", "tooth 3"]
