"""What `isoscape qgis-plugin` wrote down, and the one thing that a user can set."""

import json
from pathlib import Path

WRITTEN = json.loads(Path(__file__).with_name("isoscape.json").read_text(encoding="utf-8"))
PROGRAM = "ISOSCAPE_PROGRAM"
"""The name of the setting under Options, Processing, Providers."""
