"""`river`: from a network and water samples to a folder of results."""

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from isoscape.builds.river import LAYER, REACHES, RIVER_FORMAT, river_doubts
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, check_format
from isoscape.formats import layout
from isoscape.isotopes import DEFAULT
from isoscape.rasters.lines import write_lines
from isoscape.rivers import simulation
from isoscape.rivers.fitting import Survey, read_prior, scores
from isoscape.rivers.network import GAP_METRES, Network, WrongWay, read_network
from isoscape.rivers.report import write_river_project, write_river_report
from isoscape.rivers.result import River
from isoscape.rivers.tables import (
    far_out,
    outlets_table,
    pieces_table,
    reaches_table,
    sites_table,
    sources_table,
)
from isoscape.rivers.water import SNAP_KM, read_outlets, read_water
from isoscape.runtime.digests import hash_of
from isoscape.runtime.files import PathLike, local_path, write_text
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.storage.addresses import Address, Location, location
from isoscape.samples import Samples
from isoscape.tables import TableSource, write_table

_TABLES = ("sites", "pieces", "outlets", "sources", "dropped", "remarks", "columns")
_OUTPUTS = (
    *(f"{name}.csv" for name in _TABLES),
    *(REACHES, layout.METRICS, layout.REPORT, layout.PROJECT, FOLDER),
)
_READING = {"sheet", "where", "encoding", "id", "lon", "lat", "crs", "ratio"}
_STAGES = {"reaches": "Leaving out reaches", "spatial": "Leaving out blocks"}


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
    workers: int | None = None,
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
        The network's column of the water that each reach adds, or several to multiply.
        "length" is the lines' own. By default its areas, runoff and concentrations serve.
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
    workers
        How many cores to use; by default all.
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
    paths = [location(it) for it in given if isinstance(it, str | os.PathLike | Address)]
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
            concentrations=str(concentration).casefold() != "none",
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
        # The matrices are small, and BLAS's threads would only wait for each other.
        with threadpool_limits(1):
            result = _mapped(folder.path, lines, water, prior, mouths, workers, progress)
        folder.produce(
            lambda results: _write(results, result, lines, figures, paths, progress),
            lambda: hash_of((vars(result), figures)),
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
    workers: int | None,
    progress: Progress,
) -> River:
    quantity, path = samples.quantity, None if prior is None else location(prior)
    trend, notes = read_prior(path, network.reaches, quantity) if path else (None, [])
    survey = Survey.of(network, samples, trend)
    tests = {
        key: survey.held_out(it, workers, _STAGES[key], progress)
        for key, it in survey.folds().items()
    }
    progress("Mapping the reaches", 0, 1)
    reaches = reaches_table(survey)
    progress("Mapping the reaches", 1, 1)
    measured = " and by the concentration fitted to the samples" * ("concentration" in samples.rows)
    metrics = {
        "river_format": RIVER_FORMAT,
        "isotope": quantity.name,
        "weights": network.weights.words + measured,
        "prior": path and (path.resolve() if isinstance(path, Path) else path).name,
        **{key: scores(survey, it) for key, it in tests.items()},
        "notes": network.notes + notes,
    }
    placed, listed = mouths or (pd.DataFrame(), None)
    outlets = outlets_table(placed, network, reaches) if mouths else placed
    sources = sources_table(placed, samples, reaches) if mouths else placed
    sites, pieces = sites_table(samples, network, tests), pieces_table(network, reaches)
    odd = far_out(tests["reaches"].set_axis(samples.rows.index), samples.rows[quantity.name])
    samples = samples.remarking(pd.Series("far outside what the others predict", odd.index))
    columns = pd.concat([network.columns, samples.columns, listed], ignore_index=True)
    tables = sites, pieces, outlets, sources, samples.dropped, samples.remarks, columns
    return River(folder, quantity, reaches, metrics, *tables)


def _write(
    folder: Path,
    result: River,
    network: Network,
    figures: str | None,
    inputs: list[Location],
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
