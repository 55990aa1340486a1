"""Maps as figures, drawn from a raster's overviews."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.transforms import IdentityTransform

from isoscape.degrees import lattice, wrap_longitudes
from isoscape.export.figures.basemap import draw_base_map
from isoscape.export.figures.layout import WIDTH
from isoscape.export.figures.scales import Scale
from isoscape.export.framing import degrees_label, round_degrees, round_length
from isoscape.grid import Grid, apply_affine

_LONGEST_SIDE = 1600


@dataclass(frozen=True, eq=False)
class Preview:
    """A raster's first band, small enough to draw."""

    values: np.ndarray
    grid: Grid

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top, as `imshow` takes them."""
        rows, columns = self.grid.shape
        x, y = apply_affine(self.grid.transform, np.array([0, columns]), np.array([rows, 0]))
        return x[0], x[1], y[0], y[1]

    @property
    def aspect(self) -> float:
        """Height over width."""
        left, right, bottom, top = self.extent
        return abs((top - bottom) / (right - left))

    def project(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where points fall on the axes."""
        rows, columns = self.grid.from_lonlat(np.asarray(lon, float), np.asarray(lat, float))
        with np.errstate(invalid="ignore"):
            return apply_affine(self.grid.transform, columns, rows)


def preview(path: Path, longest: int = _LONGEST_SIDE) -> Preview:
    """Read a raster with at most so many cells on its longer side. No data is NaN."""
    with rasterio.open(path) as raster:
        return preview_of_dataset(raster, longest)


def preview_of_dataset(raster: Any, longest: int = _LONGEST_SIDE) -> Preview:
    """The same for a raster that is open."""
    step = max(max(raster.shape) / longest, 1)
    shape = (max(round(raster.height / step), 1), max(round(raster.width / step), 1))
    # A mask is a second reading, and NaN needs none.
    read = raster.read(1, out_shape=shape, masked=not np.isnan(raster.nodata or 0))
    values = np.ma.filled(read.astype(np.float32), np.nan)
    stretch = Affine.scale(raster.width / shape[1], raster.height / shape[0])
    return Preview(values, Grid(raster.crs.to_wkt(), raster.transform @ stretch, shape))


def draw_map(axes: Axes, shown: Preview, scale: Scale, label: str | None = None) -> None:
    """Draw a raster with its base map and graticule; with a `label`, also a colour bar below."""
    image = draw_cells(axes, shown, *scale.for_matplotlib())
    draw_base_map(axes, shown.grid)
    draw_graticule(axes, shown)
    if label is not None:
        draw_colour_bar(axes, image, shown, scale, label)


def draw_cells(
    axes: Axes, shown: Preview, colours: Colormap, norm: Normalize, in_files: str = "nearest"
) -> AxesImage:
    """Fill the axes with a raster. With `in_files` "none", a PDF or an SVG holds its own cells."""
    image = _Cells(axes, cmap=colours, norm=norm, interpolation=in_files, origin="upper", zorder=1)
    image.set_data(shown.values)
    image.set_extent(shown.extent)
    axes.add_image(image).set_clip_path(axes.patch)
    axes.set(aspect="equal", autoscale_on=False)
    return image


class _Cells(AxesImage):
    """Colours each cell that shows, once. Matplotlib would resample and colour every pixel."""

    def make_image(self, renderer: Any, magnification: float = 1, unsampled: bool = False) -> Any:
        if unsampled:
            return super().make_image(renderer, magnification, unsampled)
        left, right, bottom, top = self.get_extent()
        corners = magnification * self.get_transform().transform([(left, top), (right, bottom)])
        frame = magnification * self.axes.bbox.get_points()
        (x0, y0), (x1, y1) = np.sort(corners, axis=0).clip(*frame).round()
        if x0 == x1 or y0 == y1:
            return None, 0, 0, None
        values: Any = self.get_array()
        rows, down = _under_pixels(y0, y1, corners[:, 1], values.shape[0])
        columns, across = _under_pixels(x0, x1, corners[:, 0], values.shape[1])
        colours = self.to_rgba(values.take(rows, 0).take(columns, 1), bytes=True)
        pixels = colours.take(across, 1).take(down, 0)
        return pixels, x0 / magnification, y0 / magnification, IdentityTransform()


def _under_pixels(first: float, end: float, edges: np.ndarray, count: int) -> tuple:
    """The cells that hold the centres of some pixels, and each pixel's place among those."""
    cells = (np.arange(first, end) + 0.5 - edges[0]) / (edges[1] - edges[0]) * count
    return np.unique(cells.astype(int).clip(0, count - 1), return_inverse=True)


def plot_map(shown: Preview, scale: Scale, label: str, axes: Axes | None) -> Axes:
    """For a notebook: without `axes`, in a new figure that pyplot will show."""
    if axes is None:
        from matplotlib import pyplot

        size = WIDTH, min(shown.aspect, 1.2) * (WIDTH - 0.4) + 1.2
        axes = pyplot.figure(figsize=size, layout="compressed").add_subplot()
    draw_map(axes, shown, scale, label)
    return axes


def draw_colour_bar(
    axes: Axes, image: ScalarMappable, shown: Preview, scale: Scale, label: str
) -> None:
    """Below a map."""
    bar = axes.figure.colorbar(
        image,
        ax=axes,
        location="bottom",
        ticks=scale.breaks,
        format=f"%.{scale.decimals}f",
        extend="both",
        shrink=0.95 if shown.aspect > 0.55 else 0.6,
        aspect=32,
        pad=0.02,
    )
    bar.set_label(label, fontsize=8)
    bar.ax.minorticks_off()
    bar.ax.tick_params(labelsize=6, labelrotation=55, length=2, pad=1)


def draw_sites(
    axes: Axes, shown: Preview, sites: pd.DataFrame, label: str | None = None, colour: str = "white"
) -> None:
    """Mark the `lon` and `lat` of a table's rows."""
    size = 2.5 if len(sites) > 500 else 6 if len(sites) > 100 else 14
    x, y = shown.project(sites["lon"], sites["lat"])
    axes.scatter(x, y, size, colour, edgecolors="black", linewidths=0.25, label=label, zorder=3)


def draw_scale_bar(
    axes: Axes, corner: str = "lower left", *, note: str = "", scale: float = 1.0
) -> None:
    """A bar of a round length, on axes where a metre of ground is `scale` units long."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    km = round_length(abs(np.diff(axes.get_xlim())[0]) / 3500)
    thickness = 0.02 * np.ptp(axes.get_ylim()) / axes.get_position().height
    bar = AnchoredSizeBar(
        axes.transData,
        1000 * km * scale,
        f"{km:,g} km{note}",
        corner,
        pad=0.25,
        borderpad=0.4,
        sep=1.5,
        size_vertical=thickness / axes.figure.bbox.height * axes.figure.dpi,
        label_top=True,
        fontproperties=FontProperties(size=6),
    )
    bar.patch.set(linewidth=0, alpha=0.85)
    axes.add_artist(bar).set_zorder(7)


def draw_graticule(axes: Axes, shown: Preview, *, above: bool = False) -> None:
    """Meridians and parallels with their labels, under the map unless they are to be `above`."""
    drawn = len(axes.lines)
    lon, lat = shown.grid.to_lonlat(*lattice((0, 0, *shown.grid.shape), 41))
    lon, lat = lon[np.isfinite(lon)], lat[np.isfinite(lon)]
    if not len(lon):
        return
    lon = wrap_longitudes(lon, centre=np.angle(np.exp(1j * np.radians(lon)).sum(), deg=True))
    if np.ptp(lon) > 300:
        lon = np.array([-180.0, 180.0])
    along = np.linspace(0, 1, 400)
    lons = lon.min() + np.ptp(lon) * along
    lats = np.clip(lat.min() + np.ptp(lat) * (1.2 * along - 0.1), -90, 90)
    meridians = {it: _draw_line(axes, shown, 0 * lats + it, lats) for it in _round_degrees(lon)}
    parallels = {it: _draw_line(axes, shown, lons, 0 * lons + it) for it in _round_degrees(lat)}
    for line in axes.lines[drawn:] if above else ():
        line.set(zorder=2, color="0.3", alpha=0.3, linewidth=0.3)
    left, right, bottom, top = shown.extent
    # A meridian is labelled where it meets the bottom edge, a parallel at its left end.
    across = {
        x[y.argmin()]: degrees_label(float(wrap_longitudes(np.array(it))), "WE")
        for it, (x, y) in meridians.items()
        if len(x) and abs(y.min() - bottom) < abs(top - bottom) / 20
    }
    down = {y[x.argmin()]: degrees_label(it, "SN") for it, (x, y) in parallels.items() if len(x)}
    axes.set_xticks(list(across), list(across.values()))
    axes.set_yticks(list(down), list(down.values()))
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.tick_params(labelsize=6, length=2, pad=1)


def _draw_line(
    axes: Axes, shown: Preview, lon: np.ndarray, lat: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a line of the graticule, and return its points that are within the frame."""
    x, y = shown.project(lon, lat)
    left, right = shown.extent[:2]
    with np.errstate(invalid="ignore"):
        leaps = np.abs(np.diff(x, prepend=x[0])) > abs(right - left) / 2
    axes.plot(np.where(leaps, np.nan, x), y, color="0.82", linewidth=0.4, zorder=0)
    inside = shown.grid.holds(*shown.grid.from_lonlat(lon, lat))
    return x[inside], y[inside]


def _round_degrees(degrees: np.ndarray) -> list[float]:
    ticks = round_degrees(degrees.min(), degrees.max())
    return [float(tick) for tick in ticks if degrees.min() <= tick <= degrees.max()]


def map_panels(shown: Preview, count: int) -> tuple[Figure, list[Axes]]:
    """Axes for maps of one shape: two abreast, or one above the other if they are wide."""
    columns = 2 if shown.aspect > 0.55 and count > 1 else 1
    rows = -(-count // columns)
    height = rows * (min(min(shown.aspect, 2.2) * (WIDTH / columns - 0.4), 7) + 1.2)
    figure = Figure((WIDTH, height), layout="compressed")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def draw_land(axes: Axes, shown: Preview) -> None:
    """The mapped area in grey, to draw sites on."""
    draw_map(axes, shown, Scale((0.0,), ("#e6e6e6", "#e6e6e6"), ("", "")))
