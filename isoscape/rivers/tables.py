"""The tables that a river's job writes."""

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy.special import ndtri

from isoscape.formats import layout
from isoscape.isotopes import TABLE_DECIMALS
from isoscape.rivers.fitting import Survey
from isoscape.rivers.network import Network
from isoscape.runtime.describing import some
from isoscape.samples import Samples
from isoscape.tables.table import with_row_numbers

_HELD_OUT = ["fold", "mean", "lower95", "upper95"]


def reaches_table(survey: Survey) -> geopandas.GeoDataFrame:
    """Pieces are numbered from the one with the most samples, and then with the most water."""
    network, flow = survey.network, survey.network.flow
    water, ids = flow.gathered(network.weights.water), network.labels["reach"]
    counts = np.bincount(survey.rows["position"], minlength=len(flow))
    sizes = [np.bincount(flow.pieces, it) for it in (network.weights.water, counts)]
    about = {
        "flows_to": ids.iloc[flow.next_reaches].set_axis(ids.index).where(flow.outflows > 0),
        "piece": np.lexsort(sizes)[::-1].argsort()[flow.pieces] + 1,
        "length_km": network.reaches.km,
        "water_share": water / water.max(),
        "samples": counts,
    }
    maps = survey.everywhere()
    ratios = maps.columns[~maps.columns.str.startswith("concentration")]
    table = network.labels.assign(**about).join(maps.round(dict.fromkeys(ratios, TABLE_DECIMALS)))
    return geopandas.GeoDataFrame(table, geometry=network.reaches.shapes, crs=network.reaches.crs)


def sites_table(samples: Samples, network: Network, tests: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = samples.rows
    own = rows.filter(["id", "lon", "lat", samples.quantity.name, "concentration"])
    found = [
        network.labels.iloc[rows["position"]].rename(columns={"name": "reach_name"}),
        rows[["snap_m", "doubtful"]],
        tests["reaches"][_HELD_OUT].round(TABLE_DECIMALS),
        tests["spatial"][_HELD_OUT].round(TABLE_DECIMALS).add_prefix("spatial_"),
    ]
    return with_row_numbers(own.join([it.set_axis(rows.index) for it in found]), samples.sheets)


def pieces_table(network: Network, reaches: geopandas.GeoDataFrame) -> pd.DataFrame:
    """`gap_m` is how far a piece's lowest reach lies from the main river."""
    pieces = reaches.groupby("piece").agg(
        reaches=("reach", "size"), km=("length_km", "sum"), samples=("samples", "sum")
    )
    lowest = reaches[network.flow.outflows == 0].groupby("piece")["water_share"].idxmax().to_numpy()
    lines = network.reaches
    main = shapely.STRtree(lines.flat[reaches["piece"] == 1])
    gaps = main.query_nearest(lines.flat[lowest], return_distance=True, all_matches=False)[1]
    places = lines.along(1).iloc[lowest].round(5).set_axis(pieces.index)
    found = pieces.round(1).assign(outlet=reaches["reach"].to_numpy()[lowest], gap_m=gaps.round())
    return found.join(places).reset_index()


def outlets_table(placed: pd.DataFrame, network: Network, reaches: pd.DataFrame) -> pd.DataFrame:
    positions, names = placed["position"].to_numpy(), placed["id"].to_numpy()
    passes, remarks = network.flow.arriving(positions) > 0, []
    for at, remark in enumerate(placed["remark"]):
        above = names[passes[positions, at] & (positions != positions[at])]
        overlap = f"its water includes that of {some(above)}" * bool(len(above))
        remarks.append("; ".join(filter(None, [remark, overlap])))
    mapped = reaches.iloc[positions].set_axis(placed.index)
    middles = network.reaches.middles.iloc[positions].set_axis(placed.index)
    outlets = (
        placed[["id", "lon", "lat", "snap_m"]].fillna(middles).rename(columns={"id": "source"})
    )
    outlets = outlets.join(mapped[["reach", "water_share", "mean", "lower95", "upper95"]])
    upstream = reaches["samples"].to_numpy() @ passes
    return outlets.assign(samples_upstream=upstream, remark=remarks).reset_index(drop=True)


def sources_table(placed: pd.DataFrame, samples: Samples, reaches: pd.DataFrame) -> pd.DataFrame:
    """For `unmix`. `n` says from how many values the SDs were learnt."""
    mapped, name = reaches.iloc[placed["position"]].set_axis(placed.index), samples.quantity.name
    sources = {
        "source": placed["id"],
        "n": samples.rows["position"].nunique(),
        name: mapped["mean"],
    }
    # A normal distribution with this SD has as wide a 95% interval as the heavier-tailed map.
    sources[f"{name}_SD"] = (mapped["width95"] / (2 * ndtri(0.975))).round(TABLE_DECIMALS)
    amounts = mapped.filter(regex="^concentration").astype("float32")
    if "concentration" in amounts:
        sources[f"cont_{name}"] = amounts["concentration"]
    # Under the samples' own heading, it is a tracer only for targets in the same unit.
    for heading in samples.columns.query("role == 'concentration'")["column"]:
        sources |= {heading: amounts["concentration"], f"{heading} SD": amounts["concentration_sd"]}
    return pd.DataFrame(sources | {layout.MODELLED_FROM: layout.RIVER_WATER}).reset_index(drop=True)


def far_out(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Of samples twice as far from their prediction as the end of its interval; the worst first."""
    gaps = values - rows["mean"]
    times = gaps / (rows["upper95"].where(gaps > 0, rows["lower95"]) - rows["mean"])
    return times[times > 2].sort_values(ascending=False)
