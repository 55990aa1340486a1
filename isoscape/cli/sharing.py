"""`isoscape page` and `qgis-plugin`, for people who do not write code."""

from pathlib import Path
from typing import Annotated

import typer

from isoscape.cli.build import BuildFolder
from isoscape.cli.console import Workers, progress_bars
from isoscape.runtime.files import show_bytes

File = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Replace = Annotated[bool, typer.Option("--overwrite", help="Replace that file.")]


def page(
    build: BuildFolder,
    output: File = Path("map.html"),
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    sites: Annotated[
        bool, typer.Option(help="Give the sampled sites, with their places and values.")
    ] = True,
    cell_km: Annotated[
        float | None,
        typer.Option(
            metavar="KM", help="About how wide its cells are.", show_default="small enough to mail"
        ),
    ] = None,
    workers: Workers = None,
    overwrite: Replace = False,
) -> None:
    """Write a map as one HTML file, to click on in any browser."""
    import isoscape

    with progress_bars() as progress:
        written = isoscape.write_page(
            build,
            output,
            title=title,
            sites=sites,
            cell_km=cell_km,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Wrote {output} ({show_bytes(written.size)}); open it in a browser.")
    print(f"  {written.resolution}")
    if written.sites:
        print(
            f"  It gives the places and values of {written.sites:,} sampled sites; --no-sites "
            "leaves them out."
        )
    for limit in written.limits:
        print(f"  {limit}.")


def qgis_plugin(output: File = Path("isoscape.zip"), overwrite: Replace = False) -> None:
    """Write a plugin that puts these commands into QGIS's Processing toolbox."""
    import isoscape

    path = isoscape.write_qgis_plugin(output, overwrite=overwrite)
    print(f"Wrote {path.resolve()}.")
    print("In QGIS, choose Plugins, Manage and Install Plugins, Install from ZIP.")
