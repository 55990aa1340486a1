"""Where a job's figures go: into its report, and into files for a paper if those are wanted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from isoscape.errors import IsoscapeError, option
from isoscape.export.figures import DRAWING_LOCK, print_style, write_figure
from isoscape.export.html import Bullets, Picture, Section

FOLDER = "figures"
FORMATS = ("pdf", "svg", "png")

_REPORT_DPI, _PRINT_DPI = 170, 600


def check_format(figures: str | None) -> str | None:
    """A format's usual spelling."""
    if figures is not None and figures.lower().lstrip(".") not in FORMATS:
        raise IsoscapeError(f"{option('figures')} is one of {', '.join(FORMATS)}, not {figures!r}.")
    return figures and figures.lower().lstrip(".")


@dataclass
class Gallery:
    """`suffix` is the files' format, or None for no files. `captions` are those of the files."""

    folder: Path
    suffix: str | None
    captions: dict[str, str] = field(default_factory=dict)

    def add(
        self,
        stem: str,
        draw: Callable[[], Figure],
        caption: str,
        *,
        shown: bool,
        filed: bool = True,
    ) -> Picture | None:
        """Draw a figure if it is wanted, and return it if it is to be `shown` in the report."""
        if not (shown or (filed and self.suffix)):
            return None
        with DRAWING_LOCK, print_style():
            figure = draw()
            if filed and self.suffix:
                (path := self.folder / FOLDER / f"{stem}.{self.suffix}").parent.mkdir(
                    parents=True, exist_ok=True
                )
                write_figure(path, figure, _PRINT_DPI)
                self.captions[f"{stem}.{self.suffix}"] = caption
            return Picture.of(figure, caption, _REPORT_DPI) if shown else None

    def write_words(self, methods: Section) -> None:
        """Put the files' captions and the methods beside them."""
        if self.captions:
            captions = [f"{name}\n{it}" for name, it in sorted(self.captions.items())]
            blocks = [
                "\n".join(it.items) if isinstance(it, Bullets) else it for it in methods.blocks
            ]
            for stem, parts in (("captions", captions), ("methods", blocks)):
                text = "\n\n".join(map(str, parts)) + "\n"
                (self.folder / FOLDER / f"{stem}.txt").write_text(text, encoding="utf-8")
