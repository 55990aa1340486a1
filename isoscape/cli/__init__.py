"""The `isoscape` command. Each command parses, calls one function and shows its result."""

import atexit
import gc
import os
import sys
import warnings

import typer

from isoscape import __version__
from isoscape.cli import assign, build, catalogue, river, sharing, unmix
from isoscape.cli.console import accept_any_text, show_notices, show_warning
from isoscape.cli.options import flag, unfoldable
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


def _waste_no_time() -> None:
    """Settings for a process of our own, which a library must leave to its caller."""
    # The libraries' imports make many lasting objects. The collector would keep rereading them,
    # and at the exit would free them one by one. So its first round waits until they are done.
    gc.set_threshold(500_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))
    atexit.register(gc.freeze)
    # Each of OpenBLAS's threads would spin for a tenth of a second, at its start and after any use.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def main() -> None:
    """Run the command line. Bad input ends with one line and exit status 2."""
    warnings.showwarning = show_warning
    _waste_no_time()
    accept_any_text()
    show_notices()
    spell_options_with(flag)
    sys.argv[1:] = map(unfoldable, sys.argv[1:])
    try:
        app()
    except (IsoscapeError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2)
