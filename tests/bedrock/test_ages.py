import pyogrio
import pytest

from isoscape.bedrock import age_range
from isoscape.bedrock.legend_text import LANGUAGES, standard_table


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Late Jurassic", (143.1, 161.5)),
        ("UPPER JURASSIC (Portlandian)", (143.1, 161.5)),
        ("Jurrassic?", (143.1, 201.4)),
        ("Jurassic, undivided", (143.1, 201.4)),
        ("Lower Palaeozoic", (419.62, 538.8)),
        ("Early - Middle Triassic", (237, 251.902)),
        ("Anisian", (241.464, 246.7)),
        ("Ludlow", (422.7, 426.7)),
        ("Paleozoico Jurasico", (143.1, 538.8)),
        ("Jurásico superior", (143.1, 161.5)),
        ("Dévonien inférieur à moyen", (382.31, 419.62)),
        ("Unter- bis Mitteldevon", (382.31, 419.62)),
        ("Unter-Jura", (174.7, 201.4)),
        ("Oberkreide", (66, 100.5)),
        ("Alb", (100.5, 113.2)),
        ("Neoarqueano", (2500, 2800)),
        ("Sabbie oloceniche", (0, 0.0117)),
        ("Jurassic sandstone, shale", (143.1, 201.4)),
        ("Triassic sedimentary and volcanic rocks", (201.4, 251.902)),
        ("Upper Limestone of Jurassic age", (143.1, 201.4)),
        ("Miocene basalt over Jurassic limestone", (5.333, 23.04)),
        ("Hill Granite (Devonian, 380-400 Ma)", (380, 400)),
        ("380 ± 5 Ma", (375, 385)),
        ("1,800-1,600 Ma", (1600, 1800)),
        ("2,5 Ga", (2500, 2500)),
        ("500 ka to 2 Ma", (0.5, 2)),
        ("Oligocene to Eocene", (23.04, 56)),
        ("Permo-Triassic", (201.4, 298.9)),
        ("Cretaceous Albian", (100.5, 113.2)),
        ("Jurassic Cretaceous", (66, 201.4)),
        ("Early Albian", (106.85, 113.2)),
        ("Pre-Cambrian", (538.8, 4567)),
        ("Proterozoic II - Proterozoic III", (538.8, 1600)),
        (
            "http://inspire.ec.europa.eu/codelist/GeochronologicEraValue/upperCretaceous",
            (66, 100.5),
        ),
        ("cambrianSeries2", (506.5, 521)),
        ("Ludfordian", (422.7, 425)),
        ("2.5-3 Ga", (2500, 3000)),
        ("2 700 Ma", (2700, 2700)),
        ("1'600 - 1'800 Ma", (1600, 1800)),
        ("12 000 years", (0.012, 0.012)),
        ("12.000 years", (0.012, 0.012)),
        ("0,012-2,588 Ma", (0.012, 2.588)),
        ("5.333-2.588 Ma", (2.588, 5.333)),
        ("Paleoproterozoico (2.050 Ma)", (2050, 2050)),
        ("Pliocene (3.600 Ma)", (3.6, 3.6)),
        ("Gneiss of about 1,852 Ma", (1852, 1852)),
        ("Granite (Cretaceous) with Precambrian gneiss xenoliths", (66, 143.1)),
        ("Sandstone (Triassic). Rests unconformably on Devonian limestone", (201.4, 251.902)),
        ("Basalt over Jurassic limestone; Miocene", (5.333, 23.04)),
        ("Sandstone with shale (Jurassic)", (143.1, 201.4)),
        ("Calizas con margas del Jurásico", (143.1, 201.4)),
        ("Sandstone in thick beds, Jurassic", (143.1, 201.4)),
        ("Orthogneiss derived from Ordovician granite", (443.1, 486.85)),
        ("Crétacé du Jura", (66, 143.1)),
        ("Late Quaternary", (0, 0.129)),
        ("Ordovicien moyen à supérieur", (443.1, 471.3)),
    ],
)
def test_names(name, expected):
    assert age_range(name) == pytest.approx(expected)


@pytest.mark.parametrize(
    "name",
    [
        *("", "late", "pre-Devonian", "Triassic and older", "9000 Ma", ">2500 Ma", "Oxford Clay"),
        *("Ordian", "Eocambrian", "Paleozoic Zorb", "Granite, Devonian to Zorb", "Ton"),
        *("Ordian and Devonian limestone", "Jurassic (900 Ma)"),
        *("1.850 Ma", "2.100 - 1.800 Ma", "2,588 Ma", "Middle Ordovician to Late"),
        *("Basalt on Jurassic limestone", "Granite. Intrudes the Devonian", "Moraine du Jura"),
        *("Basalt overlying 300 Ma granite", "Granite with Archean gneiss xenoliths"),
    ],
)
def test_open_or_unknown_ages_are_not_guessed(name):
    assert age_range(name) is None


def test_every_name_of_the_chart_in_every_language():
    for row in standard_table("ics_chart.csv"):
        names = [row["concept"], *(it for key in LANGUAGES for it in row[key].split("|") if it)]
        span = float(row["top"]), float(row["base"])
        assert {name: age_range(name) for name in names} == dict.fromkeys(names, span)


def test_names_agree_with_the_numbers_of_a_real_map(shared):
    units = pyogrio.read_dataframe(shared / "data/geology/chorlton_world.gpkg", read_geometry=False)
    units = units[units["age"] != ""].dropna(subset="best_age_top")
    spans = units["age"].map(age_range)
    assert spans.notna().all()
    tolerance = 0.05 * units["best_age_bottom"]
    close = ((spans.str[0] - units["best_age_top"]).abs() <= tolerance) & (
        (spans.str[1] - units["best_age_bottom"]).abs() <= tolerance
    )
    # The rest are informal names, such as "Early Paleoproterozoic", that have no agreed limits.
    assert close.mean() > 0.8
