"""The validation's curves."""

import pandas as pd
from matplotlib.figure import Figure

from isoscape.export.figures import panels


def validation_figure(curve: pd.DataFrame) -> Figure:
    """Whether the regions are honest, and whether they are small."""
    figure, (honest, small) = panels(2, 2, 3.3, sharey=True)
    rows = curve[curve["by"] == "probability"]
    honest.plot(rows["level"], rows["inside"], "o-", label="regions by probability")
    for by, rows in curve.groupby("by", sort=False):
        small.plot(rows["map_share"], rows["inside"], "o-", label=f"regions by {by}")
    for axes, diagonal in ((honest, "as promised"), (small, "chance")):
        axes.plot([0, 1], [0, 1], "--", color="0.6", label=diagonal)
        axes.legend(loc="lower right", frameon=False)
    honest.set(xlabel="Probability that the region holds", ylabel="True sites inside the region")
    small.set(xlabel="Share of the map that the region covers")
    return figure
