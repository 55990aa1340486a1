"""The water samples and the outlets, each on its reach."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from isoscape.degrees import box_around, with_margin
from isoscape.errors import IsoscapeError, option
from isoscape.isotopes import Quantity
from isoscape.recipe import SamplesSpec
from isoscape.rivers.network import Network, called
from isoscape.samples import Samples, read_sites
from isoscape.samples.columns import labels, read_ids
from isoscape.samples.coordinates import likely_slips
from isoscape.samples.reading import screen_samples
from isoscape.samples.sites import LATITUDES, NAMES
from isoscape.tables import (
    SECOND_TABLE,
    Table,
    TableSource,
    label_key,
    parse_heading,
    read_table,
)
from isoscape.tables.cells import MISSING

FEWEST_REACHES, MOST_SAMPLED = 5, 1000
FAR_METRES, SNAP_KM = 500, 10.0
"""A place farther than the first from its line is named, and a sample beyond the second unused."""

_DOUBT_METRES, _UNLIKE = 100, 1.5
"""A place is doubtful if a line is about as near whose water differs by this factor."""
_NOT_WATER = re.compile(
    r"\b(?:plant|leaf|leave|wood|grass|soil|(?:bed)?rock|sediment|suspended|particul\w+|animal|"
    r"mammal|human|enamel|tooth|teeth|bone|otolith|fish|scale|shell|mussel|snail)(?:e?s)?\b"
)
_OTHER_WATER = re.compile(
    r"\b(?:rain|snow(?:melt)?|precipitation|ground|well|sea|ocean|marine|tap|bottled|effluent|waste)"
    r"(?:.?water)?s?\b"
)
_RIVER = re.compile(r"\b(?:river|stream|creek|brook|tributar)")
_PLAIN_WATER = re.compile(r"|(?:surface|fresh)?.?waters?")
_OTHER_UNIT = 100
"""A concentration so many times above or below the usual one is in another unit."""
_AMOUNT = re.compile(r"conc\w*|content|diss\w*|total|water|[mnuμ]?(?:g|mol|m)?(?:l|kg)?|8[68]|1")


def read_water(
    source: TableSource,
    network: Network,
    quantity: Quantity,
    how: dict[str, Any],
    *,
    concentration: str | None,
    reach: str | None,
    snap_km: float,
) -> Samples:
    """Its rows also have the `position` of their reach, `snap_m` and any `concentration`."""
    spec = SamplesSpec.model_construct(**how)
    expected = (spec.ratio or quantity.name,)
    table = read_table(source, spec.sheet, expected=expected, encoding=spec.encoding, tidy=True)
    if named := read_ids(table, spec.id, NAMES)[1]:
        spec = spec.model_copy(update={"id": next(iter(named))})
    samples = screen_samples(table, spec, quantity)
    samples = _of_river_water(samples)
    placed = _snapped(samples.rows, network, table, reach and table.column(reach))
    far = placed[(placed["snap_m"] > 1000 * snap_km) & ~placed["is_stated"]]
    basin = with_margin(box_around(*network.reaches.middles.to_numpy().T), snap_km)
    slips = likely_slips(samples.rows.loc[far.index], basin, None)
    reasons = (far["snap_m"] / 1000).map("{:,.1f} km from the nearest line".format).astype(str)
    samples = replace(samples, rows=samples.rows.join(placed)).without(reasons + slips)
    _check_count(samples, network)
    samples = samples.remarking(samples.rows["remark"][samples.rows["remark"] != ""])
    samples = _with_role(samples, reach and table.column(reach), "reach")
    heading = _concentration_column(table, samples, concentration)
    if concentration and heading and network.weights.concentrations is not None:
        raise IsoscapeError(f"{network.name} has concentrations too; leave out one or the other.")
    if heading and network.weights.concentrations is None:
        return _with_concentrations(samples, table, heading)
    return samples


def read_outlets(
    source: TableSource, network: Network, snap_km: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each one's `id`, place, `position`, `snap_m` and `remark`; and how the columns were read."""
    table = read_table(source, expected=(*LATITUDES, "reach"), section=SECOND_TABLE, tidy=True)
    reach = table.find(["reach"])
    name = table.find(["source", "tributary", "outlet", "name", "river"])
    if len(table.frame.columns) == 1:
        raise IsoscapeError(
            f"{table.name} has one column; give each outlet's name, and its place or its reach."
        )
    places = read_sites(table, id=name, optional=bool(reach))
    outlets = places.rows.join(_snapped(places.rows, network, table, reach))
    loose = outlets[~outlets["is_stated"]]
    fix = "move it onto its own stream, or give its reach's id in a column 'reach'"
    for rows, fault in (
        (outlets[outlets["id"].map(label_key).duplicated()], "is named twice; rename one"),
        (
            loose[~(loose["snap_m"] <= 1000 * snap_km)],
            f"is not within {snap_km:g} km of a line; {fix}",
        ),
        (loose[loose["is_tied"]], f"lies on a confluence; {fix}"),
        (outlets[outlets["position"].duplicated()], f"is on the reach of another outlet; {fix}"),
    ):
        if len(rows):
            raise IsoscapeError(
                f"{table.name}, {table.place(rows.index[0])}: {rows['id'].iloc[0]!r} {fault}."
            )
    columns = places.columns.copy()
    columns.loc[columns["column"] == reach, ["role", "how"]] = "reach", ""
    return outlets, columns


def _snapped(
    places: pd.DataFrame, network: Network, table: Table, column: str | None
) -> pd.DataFrame:
    """The nearest reach to each place, unless a `column` of the table names another."""
    reaches, flows = network.reaches, network.flow.gathered(network.weights.water)
    points = reaches.points(places)
    stated = labels(table, column)[places.index]
    positions = pd.Index(network.labels["reach"].astype(str)).get_indexer(stated)
    table.refuse(stated[(stated != "") & (positions < 0)], f"is no reach of {network.name}")
    positions = np.where(positions < 0, reaches.nearest(points)[0], positions)
    metres = np.where(
        places["lon"].isna(), np.nan, shapely.distance(points, reaches.flat[positions])
    )
    found = pd.DataFrame({"position": positions, "snap_m": metres.round()}, places.index)
    found = found.assign(is_stated=stated != "", doubtful=False, is_tied=False, remark="")
    for row, point, own, away in zip(places.index, points, positions, metres, strict=True):
        if away > FAR_METRES:
            name = called(network.labels.iloc[[own]]).item()
            found.loc[row, "remark"] = f"{away:,.0f} m from its reach, {name}"
        elif not stated[row] and away >= 0:
            near = reaches.within(point, away + max(away, _DOUBT_METRES))
            rivals = near[np.abs(np.log(flows[near] / flows[own])) > np.log(_UNLIKE)]
            if len(gaps := shapely.distance(point, reaches.flat[rivals])):
                mine, other = called(network.labels.iloc[[own, rivals[gaps.argmin()]]])
                found.loc[row, ["doubtful", "is_tied"]] = True, gaps.min() - away < 2
                found.loc[row, "remark"] = (
                    f"doubtful at a confluence: put on reach {mine}, {away:.0f} m away, but reach "
                    f"{other} is {gaps.min():.0f} m away"
                )
    return found


def _of_river_water(samples: Samples) -> Samples:
    """Without what is no river water, unless the user chose the rows by their substrate."""
    substrates, columns = samples.rows["substrate"], samples.columns
    if columns.loc[columns["role"] == "substrate", "how"].any():
        return samples
    is_river, named = substrates.str.contains(_RIVER), "the substrate '" + substrates + "' is "
    is_other = substrates.str.contains(_NOT_WATER) | (
        substrates.str.contains(_OTHER_WATER) & ~is_river
    )
    is_unknown = ~(is_other | is_river | substrates.str.fullmatch(_PLAIN_WATER))
    samples = samples.without(named[is_other] + "not river water")
    return samples.remarking(named[is_unknown] + "taken as river water")


def _check_count(samples: Samples, network: Network) -> None:
    if (count := samples.rows["position"].nunique()) < FEWEST_REACHES:
        reasons = samples.dropped["reason"]
        why = "".join(f" Rows not used: {len(reasons):,}; the first: {it}." for it in reasons[:1])
        raise IsoscapeError(
            f"{samples.name} has samples on {count} reaches of {network.name}, and a map needs "
            f"{FEWEST_REACHES}.{why}"
        )
    if count > MOST_SAMPLED:
        raise IsoscapeError(
            f"{samples.name} has samples on {count:,} reaches and the limit is {MOST_SAMPLED:,}; "
            "map one basin at a time."
        )
    if not np.ptp(samples.rows[samples.quantity.name]):
        raise IsoscapeError(f"{samples.name}: all its samples have one value; check the column.")


def _concentration_column(table: Table, samples: Samples, given: str | None) -> str | None:
    if given:
        return None if given.casefold() == "none" else table.column(given)
    unused, found = samples.columns.loc[samples.columns["role"] == "unused", "column"], []
    for heading in map(parse_heading, unused):
        words = [it.casefold() for it in heading.subject]
        first = words[0].removesuffix("88") if words else ""
        is_element = first in {*samples.quantity.words, "concentration"}
        if (
            is_element
            and not (heading.error or heading.isotope)
            and all(map(_AMOUNT.fullmatch, words[1:]))
        ):
            found.append(heading.text)
    if len(found) > 1:
        raise table.ambiguity(found, "the concentration", option("concentration"))
    return found[0] if found else None


def _with_concentrations(samples: Samples, table: Table, heading: str) -> Samples:
    cells, amounts = table.frame[heading], table.numbers(heading, strict=False)
    amounts = amounts.where(amounts > 0)[samples.rows.index]
    times = amounts / amounts.quantile(0.5, interpolation="lower")
    is_odd = (times > _OTHER_UNIT) | (times < 1 / _OTHER_UNIT)
    rows = samples.rows.assign(concentration=amounts.mask(is_odd))
    if (count := rows.dropna(subset="concentration")["position"].nunique()) < FEWEST_REACHES:
        return _with_role(
            samples,
            heading,
            "unused",
            f"looks like a concentration, but only {count} reaches have one",
        )
    odd = cells[rows.index][rows["concentration"].isna() & ~cells.str.lower().isin(MISSING)]
    why = is_odd[odd.index].map({True: ", since it seems to be in another unit", False: ""})
    samples = samples.remarking(
        "the concentration '" + odd.str[:30] + "' is not used" + why.astype(str)
    )
    return _with_role(replace(samples, rows=rows), heading, "concentration")


def _with_role(samples: Samples, heading: str | None, role: str, how: str = "") -> Samples:
    columns = samples.columns.copy()
    columns.loc[columns["column"] == heading, ["role", "how"]] = role, how
    return replace(samples, columns=columns)
