import ast
import enum
import json
import os
import zipfile
from pathlib import Path
from typing import Annotated

import pandas as pd
import pytest
import typer

import isoscape
from isoscape.cli import app
from isoscape.cli.qgis_plugin import definitions
from isoscape.unmix.simulation import simulate_core

FINDS = pd.DataFrame(
    {
        "id": ["a", "b", "hidden"],
        "site": "Łąka <b>",
        "x": -0.5,
        "y": -31.3,
        "87Sr/86Sr": [0.709, 0.729, 0.71],
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin") / "Zoë's maps"
    folder.mkdir()
    return folder


@pytest.fixture(scope="module")
def used(folder, small_recipe, qgis_python, run_isoscape):
    assert run_isoscape("qgis-plugin", "-o", folder / "isoscape.zip").returncode == 0
    FINDS.to_csv(folder / "finds.csv", index=False)
    core = simulate_core(0)[0]
    targets = core.index[core.iloc[:, 1].eq("Target")]
    core.drop(targets[2:]).to_csv(folder / "core.csv", index=False)
    samples = small_recipe.with_name("samples.csv").as_uri()
    points = "?type=csv&crs=EPSG:4326&xField={}&yField={}"
    samples = {"layer": "My samples", "source": samples + points.format("lon", "lat")}
    finds = {"layer": "finds", "source": (folder / "finds.csv").as_uri() + points.format("x", "y")}
    for layer in samples, finds:
        layer["provider"] = "delimitedtext"
    finds["filter"] = "id != 'hidden'"
    build = {"RECIPE": str(small_recipe), "OUTPUT": "map", "CHUNK": 32, "WORKERS": 1}
    mean, specimens = {"layer": "Mean"}, {"layer": "finds"}
    steps = {
        "init": {"SAMPLES": [samples], "BACKGROUND": 2, "RESOLUTION": 2500, "OUTPUT": "new.toml"},
        "build cancelled": build,
        "build": build,
        "build refused": build,
        "local": {"MAP": mean, "TABLE": finds, "KM": "5", "OUTPUT": "local"},
        "assign": {"ISOSCAPE": str(folder / "map"), "SPECIMENS": specimens, "OUTPUT": "origins"},
        "plan replaced": {"BUILD": mean, "SITES": 2, "OUTPUT": "plan"},
        "plan": {"BUILD": mean, "SITES": 3, "OUTPUT": "plan", "OVERWRITE": True},
        "plan mistyped": {"BUILD": mean, "SITES": 2.5, "OUTPUT": "other"},
        "unmix_fit": {"TABLE": str(folder / "core.csv"), "OUTPUT": "core"},
    }
    steps = {
        name: {"algorithm": f"isoscape:{name.split()[0]}", "values": values.copy()}
        for name, values in steps.items()
    }
    for step in steps.values():
        step["values"]["OUTPUT"] = str(folder / step["values"]["OUTPUT"])
    steps["assign"]["values"] |= {"ONLY": "a", "WORKERS": 1}
    steps["build cancelled"]["cancel_at"] = ["Computing chunks", 30]
    passed_on = ("ISOSCAPE_MIRROR", "XDG_STATE_HOME", "LOKY_MAX_CPU_COUNT", "NUMBA_CACHE_DIR")
    settings = {name: os.environ[name] for name in passed_on if name in os.environ}
    # As QGIS's launchers do. With these, isoscape's own Python would not even start.
    settings |= {"PYTHONHOME": "/usr", "PROJ_LIB": "/usr/share/proj", "HOME": str(folder.parent)}
    archive = folder / "isoscape.zip"
    return qgis_python("cli/plugin_probe.py", archive, json.dumps(steps), **settings)


def visible(step):
    assert not step["errors"]
    assert all(it["valid"] for it in step["layers"])
    return {it["name"]: it["renderer"] for it in step["layers"] if it["visible"]}


def test_qgis_installs_it_with_a_field_for_every_option(used):
    assert "installed successfully" in used["installed"]
    assert used["unloaded"]
    assert used["parameters"].keys() == {"init", "build", "local", "assign", "plan", "unmix_fit"}
    commands = typer.main.get_command(app).commands
    commands = commands | {"unmix_fit": commands["unmix"].commands["fit"]}
    for name, fields in used["parameters"].items():
        assert {it.name.upper() for it in commands[name].params} - fields.keys() <= {"FILES"}
    local = used["parameters"]["local"]
    kinds = [local[it] for it in ("MAP", "TABLE", "BASELINE", "BASELINE_CEMETERY", "LOCAL_KM")]
    assert kinds == ["layer", "layer", "layer", "boolean", "number"]


def test_init_keeps_a_layers_samples_beside_its_recipe(used, folder):
    assert used["steps"]["init"]["results"] == {"OUTPUT": str(folder / "new.toml")}
    recipe = isoscape.read_recipe(folder / "new.toml")
    assert [it.path for it in recipe.sample_tables.values()] == [folder / "My_samples.gpkg"]
    assert recipe.region.resolution == 2500
    assert "--no-background" in used["steps"]["init"]["info"][1]


def test_cancel_leaves_a_build_that_resumes(used, folder, small_build, assert_same_maps):
    cancelled, resumed = used["steps"]["build cancelled"], used["steps"]["build"]
    assert cancelled["kept"]
    assert not (cancelled["results"] or cancelled["layers"] or cancelled["errors"])
    assert "Fitting and validating" in cancelled["stages"]
    assert "Fitting and validating" not in resumed["stages"]
    assert max(resumed["percent"]) == 100
    assert_same_maps(folder / "map", small_build.folder)


def test_a_builds_layers_are_added_with_their_styles_and_credits(used, folder):
    built = used["steps"]["build"]
    assert visible(built) == {
        "Sites": "graduatedSymbol",
        "Extrapolation": "RuleRenderer",
        "Mean": "singlebandpseudocolor",
    }
    assert all(it["rights"] for it in built["layers"])
    assert built["results"]["REPORT"] == str(folder / "map/report.html")
    assert any(it.startswith("You can use") for it in built["info"])


def test_a_refusal_is_shown_as_its_message(used, folder):
    [refusal] = used["steps"]["build refused"]["errors"]
    assert refusal.startswith(f"{folder / 'map'} already holds ")
    assert refusal.endswith("choose another folder, or pass --overwrite.")
    assert not used["steps"]["build refused"]["layers"]
    [mistyped] = used["steps"]["plan mistyped"]["errors"]
    assert mistyped.startswith("Invalid value for '--sites'")


def test_local_takes_a_builds_layer_and_only_the_rows_that_a_filter_shows(used, folder, tmp_path):
    assert visible(used["steps"]["local"])["Find sites"] == "categorizedSymbol"
    table = FINDS[:2].rename(columns={"x": "lon", "y": "lat"})
    expected = isoscape.local(folder / "map", table, tmp_path, km=5).verdicts
    found = pd.read_csv(folder / "local/verdicts.csv")
    assert found["local"].tolist() == expected["local"].tolist()
    assert found["local_p"].tolist() == pytest.approx(expected["local_p"].tolist(), rel=1e-3)


def test_assign_plan_and_unmix_add_their_results(used, folder):
    steps = used["steps"]
    assert visible(steps["assign"])["Probability of origin"] == "singlebandpseudocolor"
    assert "New sites, by rank" in visible(steps["plan"])
    assert len(pd.read_csv(folder / "plan/plan.csv")) == 3
    assert "shares" in visible(steps["unmix_fit"])


def test_the_added_layers_survive_saving_the_users_project(used):
    added = sum(len(step["layers"]) for step in used["steps"].values())
    assert len(used["reopened"]) == added + 2 - len(used["steps"]["plan replaced"]["layers"])
    assert all(it["valid"] for it in used["reopened"])


def test_a_new_option_appears_by_itself(monkeypatch):
    class Rock(enum.StrEnum):
        chalk = "chalk"

    def dig(
        pits: Annotated[Path, typer.Argument(help="Where.")],
        output: Annotated[Path, typer.Option("--output", "-o")],
        rock: Rock | None = None,
        depth: Annotated[list[float] | None, typer.Option(help="How deep.")] = None,
    ):
        """Dig."""

    (other := typer.Typer()).command()(dig)
    other.command("second")(dig)
    monkeypatch.setattr(definitions, "OFFERED", {"dig": ("Dig a pit", "Pits")})
    [command] = definitions.describe_commands(other)
    assert [(it["flag"], it["kind"], it["repeated"]) for it in command["parameters"]] == [
        (None, "layer", False),
        ("--rock", "choice", False),
        ("--depth", "number", True),
        ("--output", "new folder", False),
    ]


def test_the_zip_suits_an_old_python_holds_no_login_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_MIRROR", "http://me:secret@127.0.0.1:9")
    with zipfile.ZipFile(path := isoscape.write_qgis_plugin(tmp_path / "a.zip")) as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    for name, text in texts.items():
        assert "secret" not in text
        if name.endswith(".py"):
            ast.parse(text, feature_version=(3, 7))
    with pytest.raises(isoscape.IsoscapeError, match="exists; choose another name"):
        isoscape.write_qgis_plugin(path)
