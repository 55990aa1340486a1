"""The one way to save a figure: into a report, and into a file for a paper if that is wanted."""

import io
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import matplotlib
import numpy as np
from isal import isal_zlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import putchunk

from isoscape.errors import IsoscapeError, option
from isoscape.export.figures.layout import (
    DRAWING_LOCK,
    PRINT_DPI,
    REPORT_DPI,
    laid_out,
    make_ready,
    print_style,
)
from isoscape.runtime.files import write_bytes, write_text

FOLDER = "figures"
_RGBA = 6
FORMATS = ("pdf", "svg", "png")
_TEXT_STAYS_TEXT: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "isoscape",
}


def check_format(figures: str | None) -> str | None:
    """A format's usual spelling."""
    if figures is not None and figures.lower().lstrip(".") not in FORMATS:
        raise IsoscapeError(f"{option('figures')} is one of {', '.join(FORMATS)}, not {figures!r}.")
    return figures and figures.lower().lstrip(".")


def rendered(figure: Figure, suffix: str, dpi: int) -> bytes:
    """A figure as the content of a file."""
    with DRAWING_LOCK, matplotlib.rc_context(_TEXT_STAYS_TEXT):
        make_ready(figure)
        if suffix == "png":
            return _png(figure, dpi)
        figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=dpi)
    return buffer.getvalue()


def _png(figure: Figure, dpi: int) -> bytes:
    """`savefig` would draw everything twice, the first time only to lay it out."""
    own_dpi, own_canvas, figure.dpi = figure.dpi, figure.canvas, dpi
    try:
        with laid_out(figure, (canvas := FigureCanvasAgg(figure)).get_renderer()):
            canvas.draw()
        return _encoded(np.asarray(canvas.buffer_rgba()), dpi)
    finally:
        figure.dpi = own_dpi
        figure.set_canvas(own_canvas)


def halved(png: bytes) -> bytes:
    """A picture with half as many pixels a side."""
    with Image.open(io.BytesIO(png)) as picture:
        return _encoded(np.asarray(picture.reduce(2)), picture.info["dpi"][0] / 2)


def _encoded(pixels: np.ndarray, dpi: float) -> bytes:
    """Pillow would try five filters on each row, which takes 15 times as long and gains nothing."""
    height, width, _ = pixels.shape
    unfiltered = np.pad(pixels.reshape(height, -1), [(0, 0), (1, 0)])
    per_metre, buffer = round(dpi / 0.0254), io.BytesIO()
    buffer.write(b"\x89PNG\r\n\x1a\n")
    putchunk(buffer, b"IHDR", struct.pack(">2I5B", width, height, 8, _RGBA, 0, 0, 0))
    putchunk(buffer, b"pHYs", struct.pack(">2IB", per_metre, per_metre, 1))
    putchunk(buffer, b"IDAT", isal_zlib.compress(unfiltered.data, 2))
    putchunk(buffer, b"IEND")
    return buffer.getvalue()


@dataclass(frozen=True)
class Picture:
    """A figure as PNG bytes, with its caption."""

    png: bytes
    caption: str

    @classmethod
    def of(cls, figure: Figure, caption: str, dpi: int = REPORT_DPI) -> Self:
        """Render a figure now, so that a long report holds no live figures."""
        return cls(rendered(figure, "png", dpi), caption)


@dataclass
class Gallery:
    """A job's figures. Files go into `folder` in the format `suffix`; with None there are none."""

    folder: Path
    suffix: str | None
    file_dpi: int = PRINT_DPI
    report_dpi: int = REPORT_DPI
    style: Callable[[], AbstractContextManager] = nullcontext
    captions: dict[str, str] = field(default_factory=dict)
    """Those of the files, by name."""

    @classmethod
    def for_print(cls, results: Path, suffix: str | None) -> Self:
        """For figures that are drawn at the size of a journal's columns."""
        return cls(results / FOLDER, suffix, 600, 170, print_style)

    def show(self, stem: str, figure: Figure, caption: str) -> Picture:
        """A figure for the report, which is saved too if files are wanted."""
        self._save(stem, figure, caption)
        return Picture.of(figure, caption, self.report_dpi)

    def add(
        self,
        stem: str,
        draw: Callable[[], Figure],
        caption: str,
        *,
        shown: bool,
        filed: bool = True,
    ) -> Picture | None:
        """Draw a figure only if it is wanted, and return it if it is `shown` in the report."""
        if not (shown or (filed and self.suffix)):
            return None
        with DRAWING_LOCK, self.style():
            figure = draw()
            if filed:
                self._save(stem, figure, caption)
            return Picture.of(figure, caption, self.report_dpi) if shown else None

    def write_words(self, methods: str) -> None:
        """Put the files' captions and the methods beside them."""
        if self.captions:
            captions = [f"{name}\n{it}" for name, it in sorted(self.captions.items())]
            write_text(self.folder / "captions.txt", "\n\n".join(captions) + "\n")
            write_text(self.folder / "methods.txt", methods + "\n")

    def _save(self, stem: str, figure: Figure, caption: str) -> None:
        if self.suffix:
            (path := self.folder / f"{stem}.{self.suffix}").parent.mkdir(
                parents=True, exist_ok=True
            )
            write_bytes(path, rendered(figure, self.suffix, self.file_dpi))
            self.captions[f"{stem}.{self.suffix}"] = caption
