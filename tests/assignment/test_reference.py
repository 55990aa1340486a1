"""Against assignR's own results, with options that match its assumptions."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio

import isoscape
from isoscape.assignment import FindSite, Isotope, Posterior, Specimen, open_landscape, union
from isoscape.assignment.inference.posterior import mosaic

RATIOS = (0.7085, 0.7105, 0.7130)
SPECIMENS = [Specimen(f"sr_{ratio:.4f}", {"sr87_sr86": ratio}) for ratio in RATIOS]


@pytest.fixture(scope="module")
def reference(shared):
    return shared / "reference/isoscape/assignR"


@pytest.fixture(scope="module")
def maps(shared):
    return shared / "data/isoscapes/rf_AK.tif", shared / "data/isoscapes/srsd.tif"


@pytest.fixture(scope="module")
def alaska(maps):
    return open_landscape(*maps, area_weights=False)


def read(path, band=1):
    with rasterio.open(path) as raster:
        return raster.read(band)


@pytest.mark.parametrize("band", [1, 2, 3])
def test_posterior(alaska, reference, band):
    ours = Posterior(alaska, SPECIMENS[band - 1]).to_xarray()
    np.testing.assert_allclose(ours, read(reference / "pd.tif", band), rtol=1e-12)


@pytest.mark.parametrize("correlation", ["maps", -0.402292514491581])
def test_two_isotopes(maps, reference, correlation):
    oxygen = Isotope(reference / "input_d18o_alaska.tif", name="d18o", tissue="as-mapped")
    with pytest.warns(isoscape.IsoscapeWarning, match="51 cells have no d18o"):
        both = open_landscape(*maps, isotopes=[oxygen], correlation=correlation, area_weights=False)
    ours = Posterior(both, Specimen("tusk", {"sr87_sr86": 0.7119725, "d18o": -17.79690452}))
    np.testing.assert_allclose(ours.to_xarray(), read(reference / "pd_two_isotope.tif"), rtol=1e-11)


@pytest.mark.filterwarnings("ignore::isoscape.IsoscapeWarning")
def test_a_world_map_of_oxygen_is_resampled_as_terra_does(maps, shared, reference):
    oxygen = Isotope(
        shared / "data/isoscapes/d18o_precip_growing_season.tif", name="d18o", tissue="as-mapped"
    )
    (cells,) = open_landscape(*maps, isotopes=[oxygen]).chunks
    theirs = read(reference / "input_d18o_alaska.tif").ravel()[cells.index]
    assert np.nanquantile(np.abs(cells.layers[1].rows[0] - theirs), 0.99) < 1e-4


def test_joint_and_union(alaska, reference):
    joint = Posterior(alaska, SPECIMENS, independent=True).to_xarray()
    np.testing.assert_allclose(joint, read(reference / "joint.tif"), rtol=1e-12)
    either = mosaic(alaska.grid, union(alaska, SPECIMENS), "union")
    np.testing.assert_allclose(either, read(reference / "union.tif"), rtol=1e-9)


@pytest.mark.parametrize("band", [1, 2, 3])
@pytest.mark.parametrize(
    ("by", "level", "file"), [("area", 0.1, "qtl_area_0.1"), ("probability", 0.9, "qtl_prob_0.9")]
)
def test_regions_differ_only_at_the_cut(alaska, reference, band, by, level, file):
    posterior = Posterior(alaska, SPECIMENS[band - 1])
    ((_, ours),) = posterior.inside(posterior.region(level, by))
    theirs, values = read(reference / f"{file}.tif", band) == 1, posterior.to_xarray().values
    assert not (theirs & ~ours).any()
    assert 1 <= (ours & ~theirs).sum() <= 2
    assert values[ours & ~theirs].max() <= values[theirs].min()
    if by == "probability":
        assert ours.sum() == (6520, 12814, 9815)[band - 1]


def test_files_and_odds(maps, reference, tmp_path):
    table = pd.DataFrame({"id": [it.id for it in SPECIMENS], "sr87_sr86": RATIOS})
    options = {"sd": maps[1], "polygons": reference / "polygons.geojson", "area_weights": False}
    result = isoscape.assign(maps[0], table, tmp_path, **options)
    theirs = json.loads((reference / "summary.json").read_text("utf-8"))["odds_ratio"]["odds_ratio"]
    np.testing.assert_allclose(result.odds["odds_ratio"], list(theirs.values()), rtol=1e-12)
    written = read(tmp_path / "posterior/sr_0.7130.tif")
    np.testing.assert_allclose(written, read(reference / "pd.tif", 3), rtol=1e-6)


def test_distances_and_bearings(alaska, reference):
    site = FindSite(alaska, (-156.5, 69.0))
    means = json.loads((reference / "summary.json").read_text("utf-8"))["wdist_check"][
        "mean_geodesic_m"
    ]
    theirs = pd.read_csv(reference / "wdist.csv", index_col=0)
    for specimen in SPECIMENS:
        journey, row = site.journey(Posterior(alaska, specimen)), theirs.loc[specimen.id]
        assert journey.km == pytest.approx(means[specimen.id] / 1000, rel=1e-9)
        np.testing.assert_allclose(journey.km_quantiles, row.iloc[1:8] / 1000, rtol=0.004)
        # assignR cuts the circle elsewhere, which moves a little probability from end to end.
        assert (journey.bearing_quantiles[3] + 180) % 360 - 180 == pytest.approx(
            row["w50Bear"], abs=3
        )
