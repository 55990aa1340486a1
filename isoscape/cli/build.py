"""`isoscape demo`, `build` and `stack`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isoscape.cli.console import Output, Overwrite, RecipeName, Workers, progress_bars
from isoscape.runtime.describing import counted
from isoscape.runtime.parallel import DEFAULT_CHUNK

if TYPE_CHECKING:
    import pandas as pd

    from isoscape.mapping.result import Build

Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask cluster's workers.")
]
Chunk = Annotated[int, typer.Option(metavar="CELLS", help="A chunk's side. Maps do not change.")]


def demo(output: Output = Path("demo"), overwrite: Overwrite = False) -> None:
    """Build an isoscape of a simulated landscape, offline."""
    import isoscape

    start = time.monotonic()
    with progress_bars() as progress:
        result = isoscape.demo(output, overwrite=overwrite, progress=progress)
    _show(result.build, start)
    print(f"  Truth      simulated; the mean is off by RMSE {result.rmse:.5f}, R2 {result.r2:.2f}")
    print(f"To map your own data, start from a copy of {result.recipe}.")


def build(
    recipe: RecipeName,
    output: Output,
    workers: Workers = None,
    scheduler: Scheduler = None,
    chunk: Chunk = DEFAULT_CHUNK,
    overwrite: Overwrite = False,
) -> None:
    """Build an isoscape: maps, validation, a report and a QGIS project."""
    import isoscape

    start = time.monotonic()
    with progress_bars() as progress:
        result = isoscape.build(
            recipe,
            output,
            workers=workers,
            scheduler=scheduler,
            chunk=chunk,
            overwrite=overwrite,
            progress=progress,
        )
    _show(result, start)


def stack(
    recipe: RecipeName,
    output: Output,
    workers: Workers = None,
    scheduler: Scheduler = None,
    chunk: Chunk = DEFAULT_CHUNK,
    overwrite: Overwrite = False,
) -> None:
    """Write only the covariates, bedrock layers included."""
    import isoscape

    with progress_bars() as progress:
        result = isoscape.write_stack(
            recipe,
            output,
            workers=workers,
            scheduler=scheduler,
            chunk=chunk,
            overwrite=overwrite,
            progress=progress,
        )
    rows, columns = result.grid.shape
    print(f"Wrote {len(result.names)} layers of {rows:,} x {columns:,} cells to {output}.")
    for line in _unmodelled(result.unmodelled, most=20):
        print(line)


def _show(result: "Build", start: float) -> None:
    from isoscape.mapping import verdict
    from isoscape.mapping.misses import suspect_site
    from isoscape.samples.pooling import of_own_files
    from isoscape.tables import describe_columns

    print(f"Built {result.folder} in {time.monotonic() - start:.0f} s; open its report.html.")
    samples = result.inputs.samples
    for line in describe_columns(of_own_files(samples, samples.columns)):
        print(f"  {line}")
    for line in (*_sites(result), *_map(result), *_unmodelled(result.unmodelled, most=3)):
        print(line)
    print(verdict.where_to_use(result.metrics), *verdict.whose_scores(result.metrics))
    for line in suspect_site(result):
        print(line)


def _sites(result: "Build") -> Iterator[str]:
    for it in result.inputs.tallies:
        sites = f"Background {it.sites:,} sites" if it.background else f"Sites      {it.sites:,}"
        yield (
            f"  {sites} from {it.samples:,} samples; "
            f"{counted(it.dropped, 'row')} in dropped.csv, {it.remarks:,} in remarks.csv"
        )
    for scheme in ("random", "spatial", "surveys"):
        if not (scores := result.metrics.get(scheme)):
            continue
        if scheme == "spatial" and scores["folds"]["method"] == "random":
            yield "  Spatial    folds: the random ones, since the sites are not clustered"
            continue
        others = scores["sites"] != result.metrics["random"]["sites"]
        yield (
            f"  {scheme.removesuffix('s').capitalize():<10} folds: RMSE {scores['rmse']:.5f}, "
            f"R2 {scores['r2']:.2f}, {scores['coverage95']:.1%} within the 95% interval"
            + f" ({scores['sites']:,} sites)"
            * others
        )


def _map(result: "Build") -> Iterator[str]:
    mapped = result.metrics["map"]
    yield (
        f"  Map        {mapped['cells']:,} cells, {mapped['cells'] / mapped['mask_cells']:.1%} of "
        f"the mask; {mapped['extrapolating_share']:.1%} of it extrapolates"
    )
    if gaps := list(mapped["cells_without"].items())[:3]:
        yield "  Gaps       " + ", ".join(f"{count:,} cells lack {name}" for name, count in gaps)
    if unseen := mapped["unseen_class_cells"]:
        yield f"  Classes    {unseen:,} cells have a class that no site has: unseen_class.tif"


def _unmodelled(units: "pd.DataFrame", most: int) -> Iterator[str]:
    for unit in units.head(most).itertuples():
        named = f" ({unit.description[:60]!r})" if unit.description else ""
        yield f"  Geology    {unit.area_km2:,.0f} km2 is a gap: {unit.problem}{named}"
    if len(rest := units[most:]):
        yield f"  Geology    {rest['area_km2'].sum():,.0f} km2 more, of {len(rest):,} other kinds"
