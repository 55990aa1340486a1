import io

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.figure import Figure
from PIL import Image

from isoscape import IsoscapeWarning
from isoscape.export.figures import layout as figures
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
