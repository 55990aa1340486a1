"""Sphinx's settings. `make docs` builds the manual."""

import re
import subprocess
import sys
from pathlib import Path

import isoscape

project, release = "isoscape", isoscape.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_default_options = {
    "members": True,
    "exclude-members": "model_config, set_fit_request, set_score_request",
}
autodoc_member_order = "bysource"
autodoc_typehints, autodoc_typehints_description_target = "description", "documented_params"
napoleon_use_ivar = True


def setup(app):
    """Write every command's options, from the command line itself."""
    command = [sys.executable, "-m", "typer", "isoscape.cli", "utils", "docs", "--name=isoscape"]
    text = subprocess.check_output(command, encoding="utf-8")
    (folder := Path(__file__).with_name("_generated")).mkdir(exist_ok=True)
    commands = text[re.search("^## ", text, re.MULTILINE).start() :]
    (folder / "options.txt").write_text(commands, encoding="utf-8")
