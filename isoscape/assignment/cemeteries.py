"""Specimens by find site: the counts, and the figures that set them against the local ranges."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from isoscape.assignment.builds import MapRecord
from isoscape.assignment.gallery import Gallery
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.neighbourhood import Neighbourhood
from isoscape.assignment.range_figures import (
    PANELS_PER_FIGURE,
    SITES_PER_FIGURE,
    Cemetery,
    isotopes_figure,
    specimens_figure,
)
from isoscape.assignment.wording import symbol
from isoscape.export.html import Picture
from isoscape.runtime.names import file_stems

MOST_SHOWN = 3
"""The report holds so many figures of each kind. The files hold them all."""


def count_by_site(summary: pd.DataFrame, record: MapRecord) -> pd.DataFrame:
    """A row for each find site, with the place and the ranges of its first specimen."""
    if "local" not in summary:
        return pd.DataFrame()
    ranges = [name for name in summary if name.endswith(("local_lower95", "local_upper95"))]
    sites = pd.DataFrame(
        {
            "site": name,
            **rows[["lon", "lat"]].iloc[0],
            "specimens": len(rows),
            "compatible": (rows["local"] == "compatible").sum(),
            "not_local": (rows["local"] == "not local").sum(),
            **rows[ranges].iloc[0],
            "pass_share": rows["pass_share"].min(),
            "site_veiled": rows["site_veiled"].iloc[0],
        }
        for name, rows in summary.groupby("find_site", sort=False)
    )
    return sites.assign(nearest_sample_km=record.nearest(sites, 1)["km"].astype(float))


def draw_cemeteries(
    gallery: Gallery, landscape: Landscape, km: float, sites: pd.DataFrame, summary: pd.DataFrame
) -> list[Picture]:
    """The figures of all the sites that lie on the map."""
    if sites.empty or (sites := sites.dropna(subset="local_lower95")).empty:
        return []
    by_site, names = summary.groupby("find_site"), landscape.likelihood.names

    def draw(figure: Callable[[Sequence[Cemetery]], Figure], page: pd.DataFrame) -> Figure:
        places = zip(page["site"], zip(page["lon"], page["lat"], strict=True), strict=True)
        return figure(
            [
                Cemetery(name, Neighbourhood(landscape, site, km), by_site.get_group(name))
                for name, site in places
            ]
        )

    def pages(stem: str, figure: Callable, size: int, caption: str) -> Iterator[Picture]:
        for number, start in enumerate(range(0, len(sites), size), start=1):
            page = partial(draw, figure, sites[start : start + size])
            name = stem if len(sites) <= size else f"{stem}-{number}"
            if picture := gallery.add(name, page, caption, shown=number <= MOST_SHOWN):
                yield picture

    caption = (
        f"Each site's specimens against the range of a new sample from within "
        f"{km:g} km of it. A specimen is not local if it lies outside the 95% range, widened by "
        "its own error. A bar, where it is wider than its point, reaches two SDs of that error."
    )
    if len(names) > 1:
        caption += " An open diamond passes this isotope, but fails another or all together."
    pictures = [*pages("sites", specimens_figure, SITES_PER_FIGURE, caption)]
    for other, stem in enumerate(file_stems([f"{names[0]}-{it}" for it in names[1:]]), start=1):
        caption = (
            f"{symbol(names[0])} against {symbol(names[other])} at each site. The dashed box is "
            f"the 95% range of each, within {km:g} km; in the shaded part, the two pass together "
            "as well. Only specimens with both values are drawn."
        )
        pictures += pages(stem, partial(isotopes_figure, other=other), PANELS_PER_FIGURE, caption)
    return pictures
