"""`river`: from a network and water samples to a folder of results."""

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas
import joblib
import numpy as np
import pandas as pd
import shapely
from scipy.special import ndtri

from isoscape.builds.river import LAYER, REACHES, RIVER_FORMAT, river_doubts
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, check_format
from isoscape.formats import layout
from isoscape.isotopes import DEFAULT, TABLE_DECIMALS
from isoscape.rasters.lines import write_lines
from isoscape.rivers import simulation
from isoscape.rivers.fitting import Survey, read_prior, scores
from isoscape.rivers.network import GAP_METRES, Network, WrongWay, read_network
from isoscape.rivers.report import write_river_project, write_river_report
from isoscape.rivers.result import River
from isoscape.rivers.water import SNAP_KM, read_outlets, read_water
from isoscape.runtime.describing import some
from isoscape.runtime.files import PathLike, local_path, write_text
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.samples import Samples
from isoscape.tables import TableSource, write_table
from isoscape.tables.table import with_row_numbers

_TABLES = ("sites", "pieces", "outlets", "sources", "dropped", "remarks", "columns")
_OUTPUTS = (
    *(f"{name}.csv" for name in _TABLES),
    *(REACHES, layout.METRICS, layout.REPORT, layout.PROJECT, FOLDER),
)
_READING = {"sheet", "where", "encoding", "id", "lon", "lat", "crs", "ratio"}
_STAGES = {"reaches": "Leaving out reaches", "spatial": "Leaving out blocks"}
_HELD_OUT = ["fold", "mean", "lower95", "upper95"]


def river(
    network: TableSource,
    samples: TableSource,
    output: PathLike,
    *,
    prior: PathLike | None = None,
    weight: str | Sequence[str] = (),
    concentration: str | None = None,
    outlets: TableSource | None = None,
    layer: str | None = None,
    gap: float = GAP_METRES,
    wrong_way: WrongWay = "refuse",
    mouth: tuple[float, float] | None = None,
    min_area: float | None = None,
    reach: str | None = None,
    snap_km: float = SNAP_KM,
    figures: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **table: Any,
) -> River:
    """Map 87Sr/86Sr along a river, and write the reaches, a report and a QGIS project.

    Parameters
    ----------
    network
        The river's lines, as a file or a GeoDataFrame; or a raster of flow directions.
    samples
        A table of water samples.
    output
        The folder to write to.
    prior
        A build or a raster of the land's ratio, on which the mean of the inputs depends.
    weight
        The network's column of what each reach adds, or several to multiply. "length" is the
        lines' own. By default its areas, runoff and concentrations serve.
    concentration
        The samples' column of concentrations, if its heading is unusual; or "none".
    outlets
        A table of tributaries' names and mouths. Their end members go into ``sources.csv``.
    layer
        The layer of the network's file.
    gap
        Plain lines that end within so many metres of another are joined to it.
    wrong_way
        For plain lines that run against the flow: "refuse", "turn" or "keep".
    mouth
        The longitude and latitude of the river's end. Plain lines are then turned towards it.
    min_area
        For a grid, the km² that must drain through a cell to make it a stream.
    reach
        The samples' column of reaches' ids. A sample with an empty cell takes the nearest.
    snap_km
        A sample that lies farther from every line is not used.
    figures
        "pdf", "svg" or "png", to write the figures as files too.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **table
        How to read the samples: ``sheet``, ``where``, ``encoding``, ``id``, ``lon``, ``lat``,
        ``crs`` and ``ratio``, as in a recipe.

    Returns
    -------
    River
        The ``reaches``, the ``metrics`` and the tables that were written.

    Examples
    --------
    >>> inputs = isoscape.river_demo("basin").folder / "inputs"
    >>> lines, water = inputs / "simulated_lines.gpkg", inputs / "simulated_water.csv"
    >>> mapped = isoscape.river(lines, water, "river", weight="length", concentration="none")
    >>> len(mapped.reaches), mapped.metrics["reaches"]["has_skill"]
    (600, True)
    """
    if unknown := table.keys() - _READING:
        raise TypeError(f"river() got an unexpected keyword argument {min(unknown)!r}")
    if not snap_km > 0:
        raise IsoscapeError(f"{option('snap_km')} is a distance above 0, not {snap_km:g}.")
    figures, weights = check_format(figures), [weight] if isinstance(weight, str) else weight
    given = (network, samples, prior, outlets)
    paths = [local_path(it) for it in given if isinstance(it, str | os.PathLike)]
    with open_output(output, "river", _OUTPUTS, overwrite=overwrite, inputs=paths) as folder:
        progress("Reading the network", 0, 1)
        lines = read_network(
            network,
            layer=layer,
            weight=weights,
            gap=gap,
            wrong_way=wrong_way,
            mouth=mouth,
            min_area=min_area,
        )
        progress("Reading the network", 1, 1)
        water = read_water(
            samples,
            lines,
            DEFAULT,
            table,
            concentration=concentration,
            reach=reach,
            snap_km=snap_km,
        )
        mouths = None if outlets is None else read_outlets(outlets, lines, snap_km)
        result = _mapped(folder.path, lines, water, prior, mouths, progress)
        folder.produce(
            lambda results: _write(results, result, lines, figures, paths, progress),
            lambda: joblib.hash((vars(result), figures)),
        )
    for doubt in river_doubts(result.metrics):
        warnings.warn(doubt, IsoscapeWarning, stacklevel=2)
    return result


def river_demo(
    output: PathLike = "river",
    *,
    figures: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> River:
    """Write a simulated basin's lines, samples, outlets and otoliths to `output/inputs`; map it.

    Parameters
    ----------
    output
        The folder to write to.
    figures
        "pdf", "svg" or "png", to write the figures as files too.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    River
        As `river` gives it.

    Examples
    --------
    >>> isoscape.river_demo("basin").sources["source"].tolist()
    ['Main stem', 'Tributary']
    """
    inputs = local_path(output) / "inputs"
    with (
        open_output(output, "river", _OUTPUTS, overwrite=overwrite),
        open_output(inputs, "river demo", simulation.FILES, overwrite=overwrite) as folder,
    ):
        folder.produce(simulation.write_basin, str)
    lines, water, outlets, _ = (inputs / name for name in simulation.FILES)
    return river(
        lines,
        water,
        output,
        outlets=outlets,
        figures=figures,
        overwrite=overwrite,
        progress=progress,
    )


def _mapped(
    folder: Path,
    network: Network,
    samples: Samples,
    prior: PathLike | None,
    mouths: tuple[pd.DataFrame, pd.DataFrame] | None,
    progress: Progress,
) -> River:
    quantity, path = samples.quantity, None if prior is None else local_path(prior)
    trend, notes = read_prior(path, network.reaches, quantity) if path else (None, [])
    survey = Survey.of(network, samples, trend)
    tests = {key: survey.held_out(it, _STAGES[key], progress) for key, it in survey.folds().items()}
    progress("Mapping the reaches", 0, 1)
    reaches = _reaches(survey)
    progress("Mapping the reaches", 1, 1)
    measured = " times the concentration that the samples imply" * ("concentration" in samples.rows)
    metrics = {
        "river_format": RIVER_FORMAT,
        "isotope": quantity.name,
        "weights": network.weights.words + measured,
        "prior": path and path.resolve().name,
        **{key: scores(survey, it) for key, it in tests.items()},
        "notes": network.notes + notes,
    }
    placed, listed = mouths or (pd.DataFrame(), None)
    outlets = _outlets(placed, network, reaches) if mouths else placed
    sources = _sources(placed, samples, reaches) if mouths else placed
    sites, pieces = _sites(samples, network, tests), _pieces(network, reaches)
    columns = pd.concat([network.columns, samples.columns, listed], ignore_index=True)
    tables = sites, pieces, outlets, sources, samples.dropped, samples.remarks, columns
    return River(folder, quantity, reaches, metrics, *tables)


def _reaches(survey: Survey) -> geopandas.GeoDataFrame:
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


def _sites(samples: Samples, network: Network, tests: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = samples.rows
    own = rows.filter(["id", "lon", "lat", samples.quantity.name, "concentration"])
    found = [
        network.labels.iloc[rows["position"]].rename(columns={"name": "reach_name"}),
        rows[["snap_m", "doubtful"]],
        tests["reaches"][_HELD_OUT].round(TABLE_DECIMALS),
        tests["spatial"][_HELD_OUT].round(TABLE_DECIMALS).add_prefix("spatial_"),
    ]
    return with_row_numbers(own.join([it.set_axis(rows.index) for it in found]), samples.sheets)


def _pieces(network: Network, reaches: geopandas.GeoDataFrame) -> pd.DataFrame:
    """`gap_m` is how far a piece's lowest reach lies from the main river."""
    pieces = reaches.groupby("piece").agg(
        reaches=("reach", "size"), km=("length_km", "sum"), samples=("samples", "sum")
    )
    lowest = reaches[network.flow.outflows == 0].groupby("piece")["water_share"].idxmax().to_numpy()
    lines = network.reaches
    main = shapely.STRtree(lines.flat[reaches["piece"] == 1])
    gaps = main.query_nearest(lines.flat[lowest], return_distance=True, all_matches=False)[1]
    places = lines.middles.iloc[lowest].round(5).set_axis(pieces.index)
    found = pieces.round(1).assign(outlet=reaches["reach"].to_numpy()[lowest], gap_m=gaps.round())
    return found.join(places).reset_index()


def _outlets(placed: pd.DataFrame, network: Network, reaches: pd.DataFrame) -> pd.DataFrame:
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


def _sources(placed: pd.DataFrame, samples: Samples, reaches: pd.DataFrame) -> pd.DataFrame:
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
    return pd.DataFrame(sources).reset_index(drop=True)


def _write(
    folder: Path,
    result: River,
    network: Network,
    figures: str | None,
    inputs: list[Path],
    progress: Progress,
) -> None:
    progress("Writing the results", 0, 1)
    write_lines(folder / REACHES, result.reaches, LAYER)
    write_text(folder / layout.METRICS, json.dumps(result.metrics, indent=2) + "\n")
    for name in _TABLES:
        if len(table := getattr(result, name)):
            write_table(table, folder / f"{name}.csv")
    write_river_project(folder, result, tuple(it.name for it in inputs))
    write_river_report(folder, result, network.reaches, figures)
    progress("Writing the results", 1, 1)
