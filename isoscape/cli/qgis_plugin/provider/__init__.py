"""isoscape in QGIS's Processing toolbox.

This folder runs in QGIS's Python, which may be as old as 3.7 and has no isoscape. All that it knows
of the commands is in `isoscape.json`.
"""

from __future__ import annotations

from typing import Any


def classFactory(interface: Any) -> Any:
    """What QGIS calls to load a plugin."""
    from .toolbox import Plugin

    return Plugin()
