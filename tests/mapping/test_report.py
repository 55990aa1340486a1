import re
import shutil
from dataclasses import replace

import pytest

from isoscape.export.citations import references
from isoscape.isotopes import STRONTIUM
from isoscape.mapping.reporting.figures import draw_figures
from isoscape.mapping.reporting.findings import suspect_site, where_to_use
from isoscape.mapping.reporting.methods import data_credits, methods_paragraph
from isoscape.mapping.reporting.project import scales_of
from isoscape.mapping.reporting.report import write_build_report
from isoscape.runtime.runner import Threads


def changed(build, table, **keys):
    recipe = build.inputs.recipe
    recipe = recipe.model_copy(update={table: getattr(recipe, table).model_copy(update=keys)})
    return replace(build, inputs=replace(build.inputs, recipe=recipe))


def test_the_report_needs_no_other_file_and_keeps_users_text_as_text(small_build, tmp_path):
    samples = small_build.inputs.samples
    samples = samples.without(samples.rows["id"][:1].map(lambda _: "<script>lost</script>"))
    build = changed(small_build, "samples", credit="Smith & <b>Jones</b>")
    folder = shutil.copytree(small_build.folder, tmp_path / "copy")
    build = replace(build, folder=folder, inputs=replace(build.inputs, samples=samples))
    write_build_report(build, draw_figures(build, scales_of(folder, STRONTIUM), Threads(2)))
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 6
    assert page.index(where_to_use(small_build.metrics, STRONTIUM)) < page.index(" not used")
    assert "<script" not in page
    assert "&lt;script&gt;lost" in page
    assert "Smith &amp; &lt;b&gt;Jones" in page
    share = small_build.metrics["map"]["extrapolating_share"]
    assert f"{share:.1%} of the map is marked as extrapolation" in page


@pytest.mark.parametrize(
    ("veiled", "r2", "words"),
    [
        (0.2, 0.6, "80% of this map that lies within 460 km"),
        (0, 0.6, r"^You can use the whole of this map\.$"),
        (0.2, 0, "only for the range"),
        (1, 0.6, "Do not rely"),
    ],
)
def test_the_opening_sentence_follows_the_veil_and_the_skill(veiled, r2, words):
    metrics = {"map": {"extrapolating_share": veiled}, "applicability": {"reach_km": 456}}
    assert re.search(words, where_to_use(metrics | {"random": {"r2": r2}}, STRONTIUM))


def test_a_map_with_skill_is_not_judged_by_a_few_sites_of_one_valley():
    metrics = {"map": {"extrapolating_share": 0.2}, "applicability": {"reach_km": 40}}
    metrics |= {"random": {"r2": -0.1}, "background": {"r2_on_map": {"random": 0.5}}}
    assert where_to_use(metrics, STRONTIUM).endswith("on ground like that of the sites.")


def test_a_slip_in_one_ratio_is_named_by_its_row(small_build):
    assert suspect_site(small_build) == []
    rows, sites = small_build.inputs.samples.rows, small_build.sites.copy()
    number, row = next(rows.drop_duplicates(["lon", "lat"]).iloc[5:].iterrows())
    sites.loc[(sites["lon"] == row["lon"]) & (sites["lat"] == row["lat"]), "sr87_sr86"] = 0.7912
    (sentence,) = suspect_site(replace(small_build, sites=sites))
    assert f"samples.csv, row {number} ({row['id']}): its site has 0.79120" in sentence


def test_the_methods_give_the_real_settings_and_scores(small_build):
    paragraph, spatial = methods_paragraph(small_build), small_build.metrics["spatial"]
    for part in ("of 20 trees", "1000-metre cells", f"{spatial['rmse']:.5f}", "at 400 sites"):
        assert part in paragraph
    assert "VSURF" not in "".join([paragraph, *references(paragraph)])
    selected = methods_paragraph(changed(small_build, "model", select="vsurf"))
    assert "within every cross-validation fold" in selected
    assert len(references(selected)) == len(references(paragraph)) + 1


def test_a_source_without_a_credit_is_named_by_its_file_alone(small_build):
    credits = data_credits(small_build.inputs.recipe).set_index("Used for")["Source"]
    assert credits["geology"] == "geology.gpkg"
