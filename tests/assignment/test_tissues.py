"""From maps of water to tissues."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import isoscape
from isoscape import IsoscapeError
from isoscape.assignment import Isotope, Questions, Tissue, open_landscape
from isoscape.assignment.measurements.tissues import CONVERSIONS, light_isotope
from isoscape.cli import app
from isoscape.cli.assign import _isotopes

SITE = {"lon": 9.25, "lat": 52.25}


@pytest.fixture
def rain(raster):
    """From -10 in the north to about -4 in the south, and -7 at the site."""
    return raster("rain", [np.indices((30, 40))[0] / 5 - 10, np.full((30, 40), 0.3)])


def assign(rain, folder, values, tissue, heading="d18o", **options):
    teeth = pd.DataFrame({heading: values} | SITE)
    return isoscape.assign(Isotope(rain, None, heading, tissue), teeth, folder, maps=0, **options)


def test_the_human_conversions_are_the_published_equations():
    carbonate = 26.0
    values = {
        "enamel-carbonate-vsmow": carbonate,
        "enamel-carbonate-vpdb": (carbonate - 30.92) / 1.03092,
        "enamel-phosphate": 1.0322 * carbonate - 9.6849,
    }
    for name, value in values.items():
        water = CONVERSIONS[name].tissue.on_map(value, 0)[0]
        assert water == pytest.approx(1.590 * carbonate - 48.634, abs=0.02)


def test_the_command_lists_them_all(capsys):
    app(["tissues"], standalone_mode=False)
    listed = capsys.readouterr().out
    assert all(name in listed for name in CONVERSIONS) and "Chenery et al. (2012)" in listed


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("d18O", ["d18o", "δ¹⁸O (VPDB)", "O18", "delta18Op", "oxygen", "d18O_H2O"]),
        ("d2H", ["d2h", "δ2H", "dD", "δD feather", "deuterium"]),
        (None, ["sr87_sr86", "206Pb/204Pb", "eNd", "208Pb"]),
    ],
)
def test_light_isotopes_are_known_by_name(kind, names):
    assert {light_isotope(name) for name in names} == {kind}


@pytest.mark.parametrize("name", ["d18o", "Oob"])
def test_a_light_isotope_needs_a_statement(rain, name):
    with pytest.raises(IsoscapeError, match=r"enamel-carbonate-vpdb.*as-mapped"):
        open_landscape(Isotope(rain, name=name))
    assert open_landscape(Isotope(rain, name=name, tissue="as-mapped")).count == 1200


def test_enamel_in_vpdb_is_local_once_converted(rain, tmp_path):
    result = assign(rain, tmp_path / "out", [-4.6, -6.6], "enamel-carbonate-vpdb")
    assert result.summary["local"].tolist() == ["compatible", "not local"]
    assert "Chenery et al. (2012). The oxygen" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("values", "tissue", "heading", "message"),
    [
        ([-4.5], "enamel-phosphate", "d18o", "suit enamel-carbonate-vpdb"),
        ([26.1], "enamel-carbonate-vpdb", "d18o", "suit enamel-carbonate-vsmow"),
        ([17.5, 17.9], "enamel-carbonate-vsmow", "d18o", "suit enamel-phosphate"),
        ([26.0, 26.3], "enamel-phosphate", "d18o", "suit enamel-carbonate-vsmow"),
        ([-4.5, -5, 26.1], "enamel-carbonate-vpdb", "d18o", "26.1 cannot be"),
        ([-6.0], "enamel-carbonate-vpdb", "d18O VSMOW", "is on VSMOW"),
        ([-6.0], "duck-feather", "d18o", "no tissue for d18o"),
    ],
)
def test_values_on_another_scale_are_refused(rain, tmp_path, values, tissue, heading, message):
    with pytest.raises(IsoscapeError, match=message):
        assign(rain, tmp_path / "out", values, tissue, heading)


def test_a_map_of_tissue_is_not_converted_again(raster):
    enamel = raster("e", np.full((2, 2, 2), [[[17.5]], [[0.5]]]))
    with pytest.raises(IsoscapeError, match=r"median of 17\.5"):
        open_landscape(Isotope(enamel, name="d18o", tissue="enamel-phosphate"))


def test_a_calibration_is_fitted_from_a_table(rain, tmp_path):
    rows = np.arange(0, 30, 3)
    known = pd.DataFrame({"d18o": 22 + 0.7 * (rows / 5 - 10), "lon": 12, "lat": 59.75 - rows / 2})
    result = assign(rain, tmp_path / "out", [17.1, 18], None, calibrate=known)
    (tissue,) = result.landscape.likelihood.tissues
    assert (tissue.intercept, tissue.slope) == pytest.approx((22, 0.7))
    assert result.summary["local"].tolist() == ["compatible", "not local"]
    with pytest.raises(IsoscapeError, match="has a map and no tissue"):
        assign(rain, tmp_path / "other", [17.1], "as-mapped", calibrate=known)


@pytest.mark.parametrize(("repeats", "place_sd"), [(1, 0.0), (6, 0.6)])
def test_a_small_calibration_keeps_its_level_beyond_its_places(repeats, place_sd):
    random, inside = np.random.default_rng(0), []
    water = np.linspace(-8, -5, 6)
    for _ in range(600):
        places = 22 + 0.7 * np.r_[water, -13] + random.normal(0, place_sd, 7)
        values = random.normal(places[:6].repeat(repeats), 0.4)
        if np.polyfit(water.repeat(repeats), values, 1)[0] > 0:
            fitted = Tissue.fit(values, water.repeat(repeats))
            error = fitted.intercept - 13 * fitted.slope - random.normal(places[6], 0.4)
            sd = fitted.slope * fitted.on_map(fitted.intercept - 13 * fitted.slope, 0)[1]
            inside.append(abs(error) < 1.96 * sd)
    assert np.mean(inside) == pytest.approx(0.95, abs=0.03)


def test_a_calibration_is_on_the_specimens_scale_and_does_not_test_itself(rain, tmp_path):
    rows = np.arange(0, 30, 3)
    known = pd.DataFrame({"d18o": 22 + 0.7 * (rows / 5 - 10), "lon": 12, "lat": 59.75 - rows / 2})
    oxygen, out = Isotope(rain, name="d18o"), tmp_path / "out"
    teeth = pd.DataFrame({"d18O VPDB": [-4.5]})
    with pytest.raises(IsoscapeError, match=r"is on VPDB, but .* is on VSMOW"):
        isoscape.assign(oxygen, teeth, out, calibrate=known.rename(columns={"d18o": "d18O VSMOW"}))
    with pytest.raises(IsoscapeError, match="none can test it"):
        isoscape.assign(oxygen, known, out, calibrate=known, questions=Questions(known_origin=True))


def test_the_only_light_isotope_need_not_be_named_again():
    _, oxygen = _isotopes("sr87_sr86", Path("map"), None, ["d18O=rain.tif"], ["enamel-phosphate"])
    assert oxygen.tissue == "enamel-phosphate"
