"""The sites that a map predicts worst, traced to the rows of the user's tables."""

import pandas as pd

from isoscape.mapping.result import Build

SUSPECT_SHARE = 0.5
"""A site with this share of the squared error, outside its interval, is more often a slip."""

_PLACE = ["lon", "lat", "background"]
_SHOWN = ["lon", "lat", "sr87_sr86", "random_mean", "random_lower95", "random_upper95"]


def worst_sites(build: Build, count: int) -> pd.DataFrame:
    """The scored sites with the largest errors in the random folds, and their first sample."""
    sites = build.scored_sites
    squares = (sites["sr87_sr86"] - sites["random_mean"]) ** 2
    worst = sites.assign(share_of_error=squares / squares.sum()).nlargest(count, "share_of_error")
    first = build.inputs.samples.rows.drop_duplicates(_PLACE)[[*_PLACE, "table", "line", "id"]]
    return worst[[*_SHOWN, "background", "share_of_error"]].merge(first)[
        ["table", "line", "id", *_SHOWN, "share_of_error"]
    ]


def suspect_site(build: Build) -> list[str]:
    """A sentence on a site that spoils the scores by itself, if there is one."""
    (site,) = worst_sites(build, 1).to_dict("records")
    inside = site["random_lower95"] <= site["sr87_sr86"] <= site["random_upper95"]
    if inside or not site["share_of_error"] >= SUSPECT_SHARE:
        return []
    name = f" ({site['id']})" if site["id"] else ""
    return [
        f"Check {site['table']}, {site['line']}{name}: its site reads {site['sr87_sr86']:.5f} "
        f"where the others predict {site['random_mean']:.5f}, and makes "
        f"{site['share_of_error']:.0%} of the squared error. If that is a slip, it distorts the "
        "map too; correct it, or list the row under exclude in the recipe."
    ]
