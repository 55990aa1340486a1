"""`isoscape local`."""

from pathlib import Path
from typing import Annotated

import typer

from isoscape.cli.console import Figures, Output, Overwrite, progress_bars
from isoscape.cli.options import numbers, with_groups
from isoscape.cli.table_options import PlaceOptions


@with_groups
def local(
    isoscape: Annotated[
        Path, typer.Argument(help="A build folder, a mean raster, or two bands: mean and SD.")
    ],
    sites: Annotated[Path, typer.Argument(help="A table with a name, lon and lat for each site.")],
    output: Output,
    table: PlaceOptions,
    km: Annotated[str, typer.Option(help="The radii; 0 is the site's own cell.")] = "0,10,50",
    sd: Annotated[Path | None, typer.Option(help="The SD raster beside a mean raster.")] = None,
    figures: Figures = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the local range of 87Sr/86Sr around sites."""
    from isoscape import assignment
    from isoscape.assignment.local_report import local_findings
    from isoscape.tables import describe_columns

    radii = numbers("--km", "radii such as 0,10,50", km)
    with progress_bars() as progress:
        result = assignment.local(
            isoscape,
            sites,
            output,
            km=radii,
            sd=sd,
            figures=figures,
            overwrite=overwrite,
            progress=progress,
            **table.keywords(),
        )
    print(*describe_columns(result.columns), *local_findings(result.ranges), sep="\n")
    print(f"See {output / 'report.html'}")
