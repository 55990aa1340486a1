"""The local ranges of a table's places at several radii, and the real samples nearest to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from isoscape.assignment.locality.distributions import RANGES
from isoscape.assignment.locality.judge import Judge, SiteRules
from isoscape.assignment.locality.neighbourhood import advice_off_the_map
from isoscape.assignment.locality.sites import in_turn
from isoscape.assignment.measurements.specimens import Site
from isoscape.builds.cells import nearest_sites
from isoscape.errors import IsoscapeError
from isoscape.isotopes import TABLE_DECIMALS
from isoscape.runtime.progress import Progress
from isoscape.tables import label_key
from isoscape.tables.roles import merge_rows

NEAREST = 10


@dataclass(frozen=True, eq=False)
class DistinctPlaces:
    """A table's distinct `id`, `lon` and `lat`, with `input_rows`; and its own columns."""

    rows: pd.DataFrame
    own: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame, details: pd.DataFrame) -> "DistinctPlaces":
        """From the `id`, `lon` and `lat` of every row, and its other columns."""
        # A table of burials names its cemetery in every row.
        keys = rows.groupby([rows["id"].map(label_key), "lon", "lat"]).ngroup()
        counted = rows.assign(input_rows=keys.map(keys.value_counts()))
        return cls(counted[~keys.duplicated()].reset_index(drop=True), merge_rows(details, keys))

    @property
    def sites(self) -> list[Site]:
        """Each one's longitude and latitude."""
        return [*zip(self.rows["lon"], self.rows["lat"], strict=True)]


def range_tables(
    judge: Judge,
    places: DistinctPlaces | None,
    radii: Sequence[float],
    real: pd.DataFrame,
    progress: Progress,
) -> dict[str, pd.DataFrame]:
    """The tables `ranges` and `nearest`, indexed by the place's position."""
    if places is None:
        rows = [
            {"id": it.name} | _row(judge.rules(it), it.place, math.nan) for it in judge.finds.sites
        ]
        return {"ranges": pd.DataFrame(rows)}
    site_at = {one.site: it.site.name for it in judge.finds.individuals for one in it.specimens}
    order, found = sorted(set(places.sites), key=in_turn), {}
    for done, place in enumerate(order, start=1):
        found[place] = [
            _row(judge.rules_at(site_at.get(place, ""), place, km), place, km) for km in radii
        ]
        progress("Local ranges", done, len(order))
    named = zip(places.rows["id"], places.sites, strict=True)
    ranges = pd.DataFrame([{"id": name} | row for name, place in named for row in found[place]])
    if not ranges["area_km2"].any():
        raise IsoscapeError(
            f"No site lies on the map; {advice_off_the_map(judge.landscape, order)}."
        )
    ranges = ranges.set_axis(places.rows.index.repeat(len(radii)))
    nearest = nearest_sites(real.drop(columns="background", errors="ignore"), places.rows, NEAREST)
    ranges["nearest_sample_km"] = nearest["km"].groupby(level=0).min()
    ranges["input_rows"] = places.rows["input_rows"]
    nearest.insert(0, "id", places.rows["id"].to_numpy()[nearest.index.astype(int)])
    unused = [] if judge.finds.asked.has_baseline else ["baseline_samples"]
    return {"ranges": ranges.drop(columns=unused), "nearest": nearest}


def _row(rules: SiteRules, place: Site | None, km: float) -> dict[str, float]:
    ranges = dict(zip(RANGES, rules.ours.ranges().round(TABLE_DECIMALS), strict=True))
    (lon, lat), near = place or (math.nan, math.nan), rules.near
    has_mean = near and near.cells and not rules.baseline_samples
    return {
        "lon": lon,
        "lat": lat,
        "km": km,
        "mean": round(near.mean(), TABLE_DECIMALS) if near and has_mean else math.nan,
        **{name: ranges[name] for name in ("median", "lower95", "upper95", "lower68", "upper68")},
        "baseline_samples": rules.baseline_samples,
        "area_km2": float(f"{near.area_km2:.7g}") if near else math.nan,
        "beyond_edge_share": round(near.beyond_share, 4) if near else math.nan,
        "extrapolating_share": round(near.veiled_share, 4) if near else math.nan,
    }
