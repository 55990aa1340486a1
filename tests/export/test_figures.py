import io

import matplotlib
import numpy as np
import pytest
from affine import Affine
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image

from isoscape import Grid, IsoscapeWarning
from isoscape.export.figures import layout as figures
from isoscape.export.figures.maps import Preview, draw_cells
from isoscape.export.figures.saving import rendered

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def fonts(monkeypatch):
    installed = []
    monkeypatch.setattr(figures, "_installed_fonts", lambda: installed)
    monkeypatch.setattr(figures, "_ADDED", [])
    figures._family_with.cache_clear()
    yield installed
    figures._family_with.cache_clear()


def draw(name):
    figure = Figure()
    figure.add_subplot().set_yticks([0], [label := figures.literal(name)])
    rendered(figure, "png", 50)
    return label


def test_a_name_that_no_font_has_is_spelt_in_latin_letters(fonts):
    with pytest.warns(IsoscapeWarning, match="No installed font"):
        assert draw("北京 Łąka δ") == "BeiJing Łąka δ"


def test_an_installed_font_draws_it(fonts, tmp_path):
    font, names = FontBuilder(1000), [".notdef", "north"]
    font.setupGlyphOrder(names)
    font.setupCharacterMap({ord("北"): "north"})
    font.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    font.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Made Up", "styleName": "Regular", "psName": "MadeUp"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "made-up.ttf")
    fonts.append(str(tmp_path / "made-up.ttf"))
    assert draw("北 wall") == "北 wall"


def test_a_png_has_the_pixels_and_the_size_that_matplotlib_would_save():
    figure = Figure((3.03, 2), facecolor="#ff000080")
    figure.add_subplot().plot([0, 2, 1])
    figure.savefig(theirs := io.BytesIO(), dpi=170)
    with Image.open(io.BytesIO(rendered(figure, "png", 170))) as ours, Image.open(theirs) as saved:
        assert (ours.size, ours.info["dpi"]) == (saved.size, saved.info["dpi"])
        assert ours.tobytes() == saved.tobytes()


def pixels(figure):
    return np.asarray(Image.open(io.BytesIO(rendered(figure, "png", 100))), int)


@pytest.mark.parametrize("down", [-1, 1])
@pytest.mark.parametrize("limits", [(0, 4), (3, 1)])
def test_cells_are_drawn_as_matplotlib_draws_them(down, limits):
    values = np.append(np.arange(7.0), np.nan).reshape(2, 4)
    shown = Preview(values, Grid("EPSG:3035", Affine.scale(1, down), values.shape))
    look = matplotlib.colormaps["viridis"], Normalize(0, 7)
    both = [Figure((2, 1)).add_axes((0, 0, 1, 1)) for _ in range(2)]
    draw_cells(both[0], shown, *look)
    both[1].imshow(values, *look, extent=shown.extent, interpolation="nearest")
    for axes in both:
        axes.set(xlim=limits)
    np.testing.assert_array_equal(*(pixels(it.figure) for it in both))


def test_fixed_labels_get_the_room_that_matplotlib_gives_them():
    ours, theirs = (figures.report_figure(3) for _ in range(2))
    for figure in (ours, theirs):
        axes = figure.add_subplot(xlabel="Share", ylabel="Layer", ylim=(-1, 2))
        axes.set_yticks([0, 1], ["A long name of a covariate", "Rain"])
    rendered(ours, "png", 100)
    theirs.savefig(io.BytesIO(), dpi=100)
    np.testing.assert_allclose(*(it.axes[0].get_position() for it in (ours, theirs)), atol=1e-3)
    assert ours.axes[0].yaxis.get_visible()
    assert not ours.axes[0].artists
