"""Against JAGS on the Hayama core, and against the paper of Cooper et al."""

import pandas as pd
import pytest

from isoscape.unmix import Sampling, estimate, read_fingerprints
from tests.unmix.blackwater import simulate

TRACERS = ["TOC_PrC", "TN_PrC", "Q7.4", "Goethite_525nm_FstD"]


@pytest.mark.parametrize(
    ("model", "reference", "tolerance"),
    [
        ("mixsiar", "mixsiar_median_fixedeffect", 0.02),
        ("mixsiar-separate", "mixsiar_median_separate", 0.02),
        ("M8", "cooper_M8", 0.02),
        ("M12", "cooper_M12", 0.02),
        ("M1", "cooper_M1c", 0.03),
        ("M11", "cooper_M11c", 0.03),
    ],
)
def test_hayama_medians_match_jags(shared, model, reference, tolerance):
    data = read_fingerprints(shared / "data/sediment/hayama_full.csv").with_tracers(TRACERS)
    theirs = pd.read_csv(shared / f"reference/unmix/hayama_{reference}.csv")
    both = estimate(data, model).summary().merge(theirs, on=["sample", "source"])
    assert len(both) == 96
    assert (both["q50_x"] - both["q50_y"]).abs().max() < tolerance
    assert (both["sd_x"] / both["sd_y"]).mean() == pytest.approx(1, abs=0.05)


def test_full_bayes_finds_the_papers_shares(shared):
    data = simulate(shared / "data/sediment/blackwater_table2.csv", 0, "tabled")
    medians = estimate(data, "M12", sampling=Sampling(draws=1000)).medians().mean()
    paper = {"Topsoil": 0.115, "Verge": 0.229, "Subsurface": 0.65}
    assert medians.to_dict() == pytest.approx(paper, abs=0.04)
