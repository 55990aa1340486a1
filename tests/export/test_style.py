import numpy as np
import pytest
from matplotlib.colors import to_rgba_array
from PIL import Image

from isoscape.export.style import write_style

NAMES = {10: 'Sand & <gravel> "é"'}


def cases():
    skewed = np.random.default_rng(0).lognormal(size=(40, 50))
    skewed[:4] = np.nan
    return {
        "ratio": ("ratio", 0.707 + skewed / 500),
        "spread": ("spread", skewed / 1000),
        "veil": ("applicability", np.round(skewed, 1)),
        "flag": ("flag", np.floor(skewed).clip(0, 1)),
        "posterior": ("posterior", skewed**3 * 1e-12),
        "spike": ("posterior", np.where(skewed == np.nanmax(skewed), 1, skewed * 1e-30)),
        "signed": ("amount", (skewed - 2) * 1e4),
        "outliers": ("amount", skewed**12),
        "classes": ("classes", np.floor(skewed) * 10),
        "constant": ("ratio", skewed * 0 + 0.709),
        "empty": ("ratio", skewed * np.nan),
        "dotted.name": ("amount", skewed),
    }


@pytest.fixture(scope="module")
def styled(tmp_path_factory, write_raster, in_qgis):
    """Each case's path, scale, and what QGIS found when it opened the raster alone."""
    folder, paths, scales = tmp_path_factory.mktemp("styles"), {}, {}
    for name, (kind, values) in cases().items():
        paths[name] = write_raster(folder / f"{name}.tif", values.astype("float32"))
        scales[name] = write_style(paths[name], kind, NAMES)
    found = dict(zip(paths, in_qgis(*paths.values()), strict=True))
    return {name: (paths[name], scales[name], found[name]) for name in paths}


@pytest.mark.parametrize("name", cases())
def test_qgis_loads_the_style_by_itself(styled, name):
    _, scale, found = styled[name]
    assert (found["renderer"], found["crs"]) == ("singlebandpseudocolor", "ESRI:54012")
    assert [label for label, _ in found["legend"]] == list(scale.labels)


@pytest.mark.parametrize("name", cases())
def test_qgis_paints_every_cell_in_its_class_colour(styled, name):
    path, scale, _ = styled[name]
    values = cases()[name][1].astype("float32").astype(float)
    expected = 255 * to_rgba_array(scale.colours)[np.searchsorted(scale.breaks, values)]
    expected[np.isnan(values) | (expected[..., 3] == 0)] = 0
    drawn = np.array(Image.open(f"{path}.png").convert("RGBA"))
    np.testing.assert_allclose(drawn, expected, atol=2)


def test_the_veil_starts_above_one(styled):
    alpha = np.array(Image.open(f"{styled['veil'][0]}.png").convert("RGBA"))[..., 3]
    values = cases()["veil"][1]
    assert (values == 1).any()
    np.testing.assert_array_equal(alpha > 0, values > 1)


def test_class_names_stay_text(styled):
    assert styled["classes"][2]["legend"][1][0] == NAMES[10]


def test_a_class_that_the_overviews_miss_is_drawn_as_other(tmp_path, write_raster):
    codes = np.full((1400, 1500), 10, "uint8")
    codes[700:] = 30
    codes[:2, :6] = [[10, 10, 10, 10, 10, 10], [5, 10, 20, 10, 40, 10]]
    options = {"dtype": "uint8", "nodata": 0, "overviews": "nearest"}
    scale = write_style(write_raster(tmp_path / "cover.tif", codes, **options), "classes")
    labels = np.array(scale.labels)[np.searchsorted(scale.breaks, [5, 10, 20, 30, 40])]
    assert labels.tolist() == ["other", "10", "other", "30", "other"]
