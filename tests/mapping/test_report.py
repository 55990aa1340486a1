import re
import shutil
from dataclasses import replace

from isoscape.mapping.methods_paragraph import data_credits, methods_paragraph, references
from isoscape.mapping.report import write_build_report


def changed(build, table, **keys):
    recipe = build.inputs.recipe
    recipe = recipe.model_copy(update={table: getattr(recipe, table).model_copy(update=keys)})
    return replace(build, inputs=replace(build.inputs, recipe=recipe))


def test_the_report_needs_no_other_file_and_keeps_users_text_as_text(small_build, tmp_path):
    samples = small_build.inputs.samples
    samples = samples.without(samples.rows["id"][:1].map(lambda _: "<script>lost</script>"))
    build = changed(small_build, "samples", credit="Smith & <b>Jones</b>")
    folder = shutil.copytree(small_build.folder, tmp_path / "copy")
    write_build_report(replace(build, folder=folder, inputs=replace(build.inputs, samples=samples)))
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 6
    assert "<script" not in page
    assert "&lt;script&gt;lost" in page
    assert "Smith &amp; &lt;b&gt;Jones" in page
    assert (
        f"{small_build.metrics['map']['extrapolating_share']:.1%} of the map extrapolates" in page
    )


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
