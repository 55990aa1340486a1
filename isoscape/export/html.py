"""Self-contained HTML reports, made of sections of paragraphs, lists, tables and figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from isoscape import __version__
from isoscape.export.figures.saving import Picture
from isoscape.export.templating import render
from isoscape.runtime.files import write_text


@dataclass(frozen=True)
class Listing:
    """A table without its index. `number_format` applies to floats; `folded` starts it closed."""

    frame: pd.DataFrame
    caption: str = ""
    number_format: str = "{:.4g}"
    folded: bool = False


@dataclass(frozen=True)
class Bullets:
    """A list of short statements."""

    items: Sequence[str]


Block: TypeAlias = str | Picture | Listing | Bullets


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A string is a paragraph of plain text."""

    heading: str
    blocks: Sequence[Block]

    @property
    def text(self) -> str:
        """Its paragraphs and lists, as plain text."""
        parts = ("\n".join(it.items) if isinstance(it, Bullets) else it for it in self.blocks)
        return "\n\n".join(it for it in parts if isinstance(it, str))


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write one HTML file that needs no other. All text is escaped."""
    page = render("report.html", title=title, sections=sections, version=__version__, table=_table)
    write_text(path, page)


def _table(listing: Listing) -> str:
    return listing.frame.to_html(
        index=False, border=0, na_rep="", float_format=listing.number_format.format, escape=True
    )
