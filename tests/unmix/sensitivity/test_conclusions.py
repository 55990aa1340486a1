from dataclasses import replace

import numpy as np
import pandas as pd

from isoscape.unmix.selection.choices import compare_selections
from isoscape.unmix.sensitivity.conclusions import average_means, conclude, outcomes
from isoscape.unmix.sensitivity.trials import QUANTILES, Plan, Study
from tests.unmix.catchments import simulated

SELECTION = compare_selections(simulated(targets=9), consensus=False)
RISING = np.linspace(-0.01, 0.01, 9)


def study_of(averages, trends=None):
    """A study whose selections give these average shares, which rise or fall along the core."""
    rows = [
        (
            name,
            "default",
            sample,
            source,
            *[share + (trends or {}).get((name, source), 1) * step] * 6,
        )
        for name, shares in averages.items()
        for source, share in zip("ABC", shares, strict=True)
        for sample, step in enumerate(RISING)
    ]
    shares = pd.DataFrame(
        rows, columns=["selection", "model", "sample", "source", "mean", *QUANTILES]
    )
    empty = pd.DataFrame(columns=["selection", "model", "inside", "samples"])
    return Study(SELECTION, Plan(), shares, empty, empty, empty, empty)


def test_a_flip_is_named_and_what_survives_it_too():
    averages = {"wide": [0.12, 0.83, 0.05], "middle": [0.5, 0.4, 0.08], "strict": [0.7, 0.2, 0.1]}
    study = study_of(averages, {("wide", "A"): -1})
    assert list(outcomes(average_means(study))) == [
        "B dominates",
        "no source dominates",
        "A dominates",
    ]
    found = conclude(study)
    assert {"A gives more than C.", "B gives more than C.", "C gives 5% to 10% on average."} < set(
        found.hold
    )
    assert "Whether B gives more than A: it leads by 5 points under 1 of 3 choices." in found.vary
    assert "How much A gives: from 12% to 70% on average." in found.vary
    assert found.vary[0].startswith("Which source dominates")
    assert found.vary[-1].startswith("Which samples are rich in A")
    assert sum(text.startswith("The same samples") for text in found.hold) == 2


def test_agreement_leaves_nothing_open():
    found = conclude(study_of({"wide": [0.7, 0.2, 0.1], "strict": [0.75, 0.2, 0.05]}))
    assert found.hold[0].startswith("A dominates")
    assert not found.vary


def test_one_point_is_no_lead():
    found = conclude(study_of({"wide": [0.65, 0.18, 0.17], "strict": [0.63, 0.19, 0.18]}))
    assert "A gives more than B or C." in found.hold
    assert not any(text.startswith("B gives more") for text in found.hold)
    assert "Neither B nor C leads the other by 5 points." in found.hold
    assert not found.vary


def test_targets_outside_the_mixing_space_come_before_any_conclusion():
    study = study_of({"wide": [0.7, 0.2, 0.1], "strict": [0.75, 0.2, 0.05]})
    for outside, opening in ((True, "Read this first"), (False, "Holds under all 2 choices")):
        misfits = replace(SELECTION.misfits, table=SELECTION.misfits.table.assign(outside=outside))
        found = conclude(replace(study, selection=replace(SELECTION, misfits=misfits)))
        heading, statements = found.groups()[0]
        assert heading == opening
        assert ("mixing space: 9 of 9 targets" in statements[0]) == outside


def test_one_choice_supports_no_claim():
    found = conclude(study_of({"wide": [0.7, 0.2, 0.1]}))
    assert not found.hold
    assert [heading for heading, _ in found.groups()] == ["Cautions"]
