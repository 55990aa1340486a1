"""`isoscape plan`."""

from pathlib import Path
from typing import Annotated

import typer

from isoscape.cli.console import Output, Overwrite
from isoscape.cli.options import with_groups
from isoscape.cli.table_options import PlaceOptions

Build = Annotated[Path, typer.Argument(metavar="BUILD", help="The folder of a finished build.")]
Sites = Annotated[int, typer.Option(metavar="N", help="How many new sites.")]
Within = Annotated[
    Path | None, typer.Option(metavar="POLYGONS", help="Plan only for the land inside these.")
]
Candidates = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="Choose among these places.")
]


@with_groups
def plan(
    build: Build,
    output: Output,
    sites: Sites,
    table: PlaceOptions,
    within: Within = None,
    candidates: Candidates = None,
    overwrite: Overwrite = False,
) -> None:
    """Say where to sample next."""
    from isoscape.planning import job, report

    chosen = job.plan(
        build,
        output,
        sites=sites,
        within=within,
        candidates=candidates,
        overwrite=overwrite,
        **table.keywords(),
    )
    print(f"Wrote {output}; open its report.html.")
    for line in report.summary(chosen):
        print(f"  {line}")
