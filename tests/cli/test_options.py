import re
from pathlib import Path

import isoscape
from isoscape.cli.options import flag
from isoscape.errors import option, spell_options_with
from isoscape.runtime.parallel import process_map
from isoscape.runtime.progress import silent


def test_an_option_is_spelt_for_its_caller_also_in_another_process():
    assert [option("overwrite", True), option("polygon_name")] == [
        "overwrite=True",
        "polygon_name=...",
    ]
    spell_options_with(flag)
    try:
        with process_map(2) as run:
            spelt = run(option, ["polygon_name", "output"], "", silent)
    finally:
        spell_options_with(None)
    assert spelt == ["--polygon-name", "-o"]


def test_the_command_names_the_flag(run_isoscape, tmp_path):
    (tmp_path / "shares.csv").touch()
    assert "pass --overwrite." in run_isoscape("unmix", "demo", "-o", tmp_path).stderr


def test_no_library_module_names_a_flag():
    package = Path(isoscape.__file__).parent
    modules = (it for it in package.rglob("*.py") if not it.is_relative_to(package / "cli"))
    # One message shows a command of rasterio's.
    flags = r"(?<!edit-info )(?<![\w-])--[a-z][a-z-]+"
    assert [it.name for it in modules if re.search(flags, it.read_text("utf-8"))] == []
