"""`isoscape unmix`: the share of a sediment that came from each source."""

import typer

app = typer.Typer(no_args_is_help=True, help="Estimate where a sediment came from.")
