"""Where a specimen comes from: posterior maps, regions, and the tests that go with them."""

from importlib import import_module
from typing import Any

# Loaded on first use: a build needs only `distribution`.
_HOMES = {
    "Assignment": "job",
    "Assumptions": "reading",
    "FindSite": "travel",
    "Isotope": "rasters",
    "Landscape": "landscape",
    "Posterior": "posterior",
    "Questions": "answers",
    "Specimen": "specimens",
    "Tissue": "tissue",
    "assign": "job",
    "calibrate": "validation",
    "open_landscape": "reading",
    "read_specimens": "specimens",
    "summarise": "answers",
    "union": "posterior",
    "validate": "validation",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
