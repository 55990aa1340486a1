"""Strontium isoscapes with honest uncertainty, origin assignment and sediment unmixing."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from isoscape.errors import IsoscapeError, IsoscapeWarning

__version__ = version("isoscape")

# Loaded on first use: the scientific stack takes seconds to import.
_HOMES = {
    "Forest": "isoscape.forest",
    "Grid": "isoscape.grid",
    "Stack": "isoscape.stack",
    "assign": "isoscape.assignment",
    "bedrock_ratio": "isoscape.bedrock",
    "build": "isoscape.pipeline",
    "check": "isoscape.checking",
    "fetch": "isoscape.stack.catalogue",
    "init": "isoscape.starting",
    "sources": "isoscape.stack.catalogue",
    "demo": "isoscape.demonstration",
    "evaluate": "isoscape.evaluation.job",
    "gather": "isoscape.inputs",
    "read_recipe": "isoscape.recipe",
    "write_stack": "isoscape.pipeline",
    "open_maps": "isoscape.results",
}

__all__ = ["IsoscapeError", "IsoscapeWarning", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "unmix":
        return import_module("isoscape.unmix")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'isoscape' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "unmix"]
