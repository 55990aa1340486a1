"""The `isoscape` command. Each command parses, calls one function and shows its result."""

import sys
import warnings

import typer

from isoscape import __version__
from isoscape.cli import assign, build, catalogue, river, sharing, unmix
from isoscape.cli.console import accept_any_text, outlast_readers, show_notices, show_warning
from isoscape.cli.options import flag, unfoldable
from isoscape.cli.process import waste_no_time
from isoscape.errors import IsoscapeError, spell_options_with

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(build.demo)
app.command()(catalogue.init)
app.command()(catalogue.check)
app.command()(build.build)
app.command()(build.stack)
app.command()(build.evaluate)
app.command()(build.plan)
app.command()(river.river)
app.command()(assign.local)
app.command()(assign.assign)
app.command()(assign.tissues)
app.command()(sharing.page)
app.command()(sharing.qgis_plugin)
app.command()(catalogue.sources)
app.command()(catalogue.fetch)
app.add_typer(unmix.app, name="unmix")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"isoscape {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Strontium isoscapes with honest uncertainty, origin assignment and sediment unmixing."""


def main() -> None:
    """Run the command line. Bad input ends with one line and exit status 2."""
    warnings.showwarning = show_warning
    waste_no_time()
    outlast_readers()
    accept_any_text()
    show_notices()
    spell_options_with(flag)
    sys.argv[1:] = map(unfoldable, sys.argv[1:])
    try:
        app()
    except (IsoscapeError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2)
