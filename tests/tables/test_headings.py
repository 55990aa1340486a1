# ruff: noqa: RUF001
import random

import pandas as pd
import pytest

from isoscape import IsoscapeError
from isoscape.assignment import read_specimens
from isoscape.tables import parse_heading
from isoscape.unmix import read_fingerprints

STRONTIUM = [
    *(
        "87Sr/86Sr",
        "sr87_sr86",
        "X87Sr.86Sr",
        "Sr87/86",
        "87/86Sr",
        "87Sr/86",
        "87/86",
        "⁸⁷Sr/⁸⁶Sr",
    ),
    *("Sr ratio", "Sr isotope ratio", "strontium ratio", "Sr iso", "87Sr:86Sr", "Sr8786"),
]
# Each statistic, and how many SDs it spans.
STATISTICS = {
    **dict.fromkeys(["SD", "s.d.", "Std Dev", "stdev", "1σ", "SE", "Std. Err.", "SEM", "±"], 1),
    **dict.fromkeys(["2SD", "2 SE", "2σ", "2 sigma", "±2 S.D.", "2SEM", "2s", "error (2σ)"], 2),
    **dict.fromkeys(["SD (2s)", "2 errore standard", "SE*2", "uncertainty k=2"], 2),
    **dict.fromkeys(["95% CI", "CI95", "95% confidence interval"], 1.959964),
}
RATIO, SD = 0.709312, 0.000012
# Each unit, and what an SD is multiplied by to be in it.
UNITS = {
    **{"": 1, "abs": 1, "%": 100 / RATIO, "per cent": 100 / RATIO, "ppm": 1e6 / RATIO},
    **{"x10-6": 1e6, "last digits": 1e6},
}


def written(rng, *parts):
    """A heading of these parts, in any order, case and punctuation."""
    parts = rng.sample([part for part in parts if part], k=sum(map(bool, parts)))
    if len(parts) > 1 and rng.random() < 0.4:
        parts[-1] = rng.choice(["({})", "[{}]"]).format(parts[-1])
    return rng.choice([str, str, str.lower, str.upper])(
        rng.choice([" ", "_", ".", ", "]).join(parts)
    )


def test_specimens_under_any_headings_are_read_rightly_or_refused():
    rng, refused = random.Random(0), 0
    for _ in range(80):
        ratio, (statistic, times) = rng.choice(STRONTIUM), rng.choice([*STATISTICS.items()])
        unit, factor = rng.choice([*UNITS.items()])
        notation, west = (
            rng.choice(["", "dd", "dec", "WGS84", "decimal degrees"]),
            rng.random() < 0.3,
        )
        columns = {
            written(rng, ratio, rng.choice(["", "carbonate", "herb", "enamel"])): RATIO,
            written(rng, statistic, unit, rng.choice(["", "", "Sr", ratio])): SD * times * factor,
            written(rng, rng.choice(["lon", "Long", "Longitude"]), notation, "W" * west): 3.5
            if west
            else -3.5,
            written(rng, rng.choice(["lat", "Latitude"]), notation): 45.25,
        }
        row = dict(rng.sample([*columns.items()], k=4))
        try:
            (specimen,) = read_specimens(pd.DataFrame([row])).used
        except IsoscapeError:
            refused += 1
            continue
        found = (*specimen.values.values(), *specimen.sds.values(), *specimen.site)
        assert found == pytest.approx((RATIO, SD, -3.5, 45.25), rel=1e-5), row
    assert refused <= 4


def test_sediments_under_any_headings_are_read_rightly_or_refused():
    rng, refused = random.Random(1), 0
    pairs = [
        *((ratio, "Sr") for ratio in STRONTIUM[:6]),
        *[("206Pb/207Pb", "Pb"), ("Pb206/204", "Pb"), ("143Nd/144Nd", "Nd"), ("δ66Zn", "Zn")],
        *[("d13C", "TOC"), ("δ13C", "organic carbon"), ("C13", "C"), ("delta15N", "TN")],
    ]
    others = ["D50", "UTM N", "Easting", "depth cm", "sampling date", "site no", "clay %", "SSA"]
    for _ in range(30):
        (ratio, element), (statistic, times) = rng.choice(pairs), rng.choice([*STATISTICS.items()])
        value = 0.51 if "Nd" in ratio else 0.71
        ratio, amount = written(rng, ratio), written(rng, element, rng.choice(["%", "mg/kg"]))
        columns = {
            "Class": ["Bank", "Bank", "Field", "Field", "Target"],
            ratio: [value + step / 1000 for step in range(5)],
            amount: [1, 3, 5, 9, 4],
            "Al": [50, 52, 70, 72, 60],
            written(rng, "Al", statistic): [1.5 * times] * 5,
            written(rng, *rng.choice(others).split()): [7, 8, 9, 10, 11],
            rng.choice(["C_N", "Sr.Ca", "Pb/Al"]): [11, 12, 13, 14, 15],
        }
        row = dict(rng.sample([*columns.items()], k=len(columns)))
        try:
            data = read_fingerprints(pd.DataFrame(row))
        except IsoscapeError:
            refused += 1
            continue
        assert {*data.tracers} == {ratio, amount, "Al", [*columns][-1]}, row
        assert data.concentrations.to_dict("list") == {ratio: [2, 7]}, row
        assert data.target_errors["Al"].item() == pytest.approx(1.5), row
    assert refused <= 1


@pytest.mark.parametrize(
    "heading",
    [
        *("Cs137", "210Pbex", "K40", "C_N", "Sr.Ca", "Rb/Sr ratio", "Fe2O3", "C16:0", "C27/C31"),
        *("Se", "Se (ppm)", "Sm", "Cl", "Y", "End", "L_star_D65", "Fe clay", "Long chain", "plate"),
    ],
)
def test_plain_measurements_are_nothing_else(heading):
    parsed = parse_heading(heading)
    assert (parsed.isotope, parsed.error, parsed.kind) == (None, None, "")


@pytest.mark.parametrize(
    ("heading", "weighted_by", "subject"),
    [
        ("87Rb/86Sr", "Sr", ()),
        ("εNd", "Nd", ()),
        ("δ13Corg (‰ VPDB)", "C", ("org",)),
        ("d13C24", "C", ("C24",)),
        ("dD_C29", "H", ("C29",)),
        ("X206Pb.204Pb", "Pb", ()),
    ],
)
def test_ratios_of_other_elements(heading, weighted_by, subject):
    parsed = parse_heading(heading)
    assert (parsed.isotope.below, parsed.subject) == (weighted_by, subject)
