"""`isoscape evaluate`."""

from typing import Annotated

import typer

from isoscape.cli.console import Output, Overwrite, RecipeName, Workers, progress_bars

Methods = Annotated[
    str | None,
    typer.Option(metavar="A,B,C", help="Compare only these with the forest.", show_default="all"),
]
Repeats = Annotated[int, typer.Option(help="How many sets of ten random folds.")]
LeaveOut = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,C",
        help="Try the forest without each of these covariates.",
        show_default="dust and sea salt",
    ),
]


def evaluate(
    recipe: RecipeName,
    output: Output,
    methods: Methods = None,
    repeats: Repeats = 5,
    leave_out: LeaveOut = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Study a recipe: compare methods, select covariates and examine the residuals."""
    import isoscape
    from isoscape.study.report import summary

    with progress_bars() as progress:
        study = isoscape.evaluate(
            recipe,
            output,
            methods=_names(methods),
            repeats=repeats,
            leave_out=_names(leave_out),
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Wrote {output}; open its report.html.")
    for line in summary(study):
        print(f"  {line}")


def _names(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()
