"""`isoscape unmix`: the share of a sediment that came from each source."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isoscape.cli import unmix_options as shared
from isoscape.cli import unmix_study
from isoscape.cli.console import Output, Overwrite, progress_bars
from isoscape.cli.options import with_groups

if TYPE_CHECKING:
    from isoscape.unmix.result import Fit

app = typer.Typer(no_args_is_help=True, help="Estimate where a sediment came from.")

_MODELS = (
    "default, mixsiar, mixsiar-separate, mixsiar-residual, mixsiar-process-residual, or M1 to M13."
)


def _question(text: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Questions")


@dataclass(frozen=True)
class ShareOptions:
    """What to ask beyond each target's shares."""

    by: Annotated[str | None, _question("A fixed effect, such as the season.")] = None
    random: Annotated[
        list[str] | None,
        _question("A random effect; repeatable. Site/Storm nests storms in sites."),
    ] = None
    covariate: Annotated[
        list[str] | None, _question("A continuous effect, such as the discharge; repeatable.")
    ] = None
    weight: Annotated[str | None, _question("Weights for the targets' mean, such as loads.")] = None
    combine: Annotated[list[str] | None, _question("A sum of sources; repeatable.", "NAME=A+B")] = (
        None
    )
    known: Annotated[
        Path | None, _question("True shares to score: `sample`, and a column per source.", "TABLE")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options as `unmix.fit` takes them."""
        sums = shared.parse_pairs(",".join(self.combine or ()), "--combine")
        lists = {"random": self.random or (), "covariate": self.covariate or ()}
        return vars(self) | lists | {"combine": sums}


@app.command()
@with_groups
def fit(
    table: shared.TablePath,
    output: Output,
    reading: shared.TableOptions,
    questions: ShareOptions,
    tracers: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="The columns to use.", show_default="selected"),
    ] = None,
    model: Annotated[str, typer.Option(help=_MODELS)] = "default",
    options: Annotated[
        str | None,
        typer.Option(
            metavar="KEY=VALUE,...", help="Changes to the model, such as proportions=clr."
        ),
    ] = None,
    prior: Annotated[
        str | None,
        typer.Option(metavar="SOURCE=WEIGHT,...", help="Dirichlet weights; flat is 1 for each."),
    ] = None,
    correct: Annotated[
        str | None,
        typer.Option(
            metavar="size=COLUMN,organic=COLUMN",
            help="Correct the sources for each target's grain size and organic matter, or: none.",
            show_default="size, if the targets are sorted",
        ),
    ] = None,
    unsampled: Annotated[
        bool,
        typer.Option(help="Discount a tracer that does not fit, or give a share to Unsampled."),
    ] = True,
    biplots: shared.Biplots = None,
    figures: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="Also save the figures, as pdf, svg or png."),
    ] = None,
    along: Annotated[
        str | None, typer.Option(help="The column of depth or time to draw the shares against.")
    ] = None,
    ess: Annotated[int, typer.Option(min=400, help="The effective draws each share needs.")] = 400,
    budget: Annotated[
        int, typer.Option(min=1, help="The evaluations of the likelihood that a chain may take.")
    ] = 2_000_000,
    seed: shared.Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Estimate the share of each source in each target."""
    from isoscape import unmix
    from isoscape.unmix.inference.models import find_model

    chosen = find_model(model).with_options(**shared.parse_pairs(options, "--options"))
    data = reading.read(table)
    with progress_bars() as progress:
        result = unmix.fit(
            data,
            output,
            tracers=tracers,
            model=chosen,
            prior=shared.parse_prior(prior),
            correct=shared.parse_pairs_or_word(correct, "--correct"),
            unsampled=unsampled,
            biplots=biplots or (),
            **questions.keywords(),
            figures=figures,
            along=along,
            seed=seed,
            sampling=unmix.Sampling(ess=ess, budget=budget),
            overwrite=overwrite,
            progress=progress,
        )
    _show(result, output)


@app.command()
def demo(
    output: Output = Path("unmix-demo"), seed: shared.Seed = 0, overwrite: Overwrite = False
) -> None:
    """Unmix a simulated lake core whose true shares are known. It needs no network."""
    from isoscape import unmix

    with progress_bars() as progress:
        result = unmix.demo(output, seed=seed, overwrite=overwrite, progress=progress)
    _show(result, output)


@app.command()
def compare(
    fits: Annotated[
        list[Path], typer.Argument(metavar="FIT...", help="Folders that `unmix fit` wrote.")
    ],
    output: Output = Path("unmix-comparison"),
    overwrite: Overwrite = False,
) -> None:
    """Rank fits of the same targets by how well they predict one that is left out."""
    from isoscape import unmix

    result = unmix.compare(fits, output, overwrite=overwrite)
    print(result.table.to_string(index=False, float_format="{:.2f}".format))
    print(result.verdict())
    print(f"Wrote {output / 'comparison.csv'} and {output / 'pointwise.csv'}.")


app.command()(unmix_study.select)
app.command()(unmix_study.study)


def _show(result: "Fit", output: Path) -> None:
    from isoscape.tables import describe_columns
    from isoscape.unmix.report import average_table, findings

    posterior = result.posterior
    sources = ", ".join(f"{source} ({count})" for source, count in result.data.counts.items())
    answers = ("shares", "groups", "effects", "scores")
    tables = [str(output / f"{x}.csv") for x in answers if getattr(result, x) is not None]
    lines = [
        *([] if result.columns is None else describe_columns(result.columns)),
        f"Sources: {sources}. Targets: {len(result.data.targets)}.",
        result.choice and result.choice.summary,
        *result.notes,
        f"{posterior.model.name} converged for {len(posterior.ess)} sample(s): R-hat at most "
        f"{posterior.rhat.max(axis=None):.3f}, ESS at least {posterior.ess.min(axis=None):,.0f}.",
        average_table(result).to_string(index=False),
        *findings(result),
        *result.limits,
        result.against_truth(),
        None if result.scores is None else result.scores.round(3).to_string(index=False),
        f"Wrote {', '.join(tables)} and {output / 'report.html'}.",
    ]
    print("\n".join(line for line in lines if isinstance(line, str)))
